"""`read_channel` and `send_file`, which act only where the question was asked."""

import re
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache

from chinwag.core.errors import DeliveryError, PlatformUnavailableError, RefusedError, ToolError
from chinwag.core.events import Address, Message, Place
from chinwag.core.model import Json
from chinwag.core.platform import Platform
from chinwag.core.tools import Tool

Visible = Callable[[list[Message]], Awaitable[list[tuple[Message, str, str]]]]
"""Gives the messages that may be shown, each with its speaker's name and its plain text."""

LATEST_MESSAGES, MAX_MESSAGES = 50, 300
MESSAGE_CHARACTERS, MAX_CHARACTERS = 4_000, 30_000
MAX_FILE_BYTES = 8 * 2**20
SPREADSHEETS = (".csv", ".tsv", ".xls")
# The start of a cell that is a formula and not just a number, under any of the separators that spreadsheets use.
FORMULA = re.compile(
    r"""(?:^|(?<=[,;\t\r\n\ufeff]))
    (?![-+][\d.]*(?:[eE][-+]?\d+)?%?(?:[,;\t\r\n]|$) | "[-+][\d.,]*%?"(?:[,;\t\r\n]|$))
    "?(?=[-+=@])""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class _Chat:
    platform: Platform
    address: Address
    not_before: float
    visible: Visible

    def was_reset_away(self, message: Message, read: Place) -> bool:
        here = self.address.place
        conversations = (read.conversation, message.address.place.conversation)
        is_ours = here.is_dm or here.conversation in conversations or message.id == here.thread
        return is_ours and message.at <= self.not_before


_chat: ContextVar[_Chat] = ContextVar("chat")


def chat_tools(platform: Platform, address: Address, *, not_before: float, visible: Visible) -> list[Tool]:
    """The tools for one turn. `not_before` is when its conversation was last reset."""
    chat = _Chat(platform, address, not_before, visible)

    def bound(tool: Tool) -> Tool:
        async def run(arguments: Json) -> str:
            token = _chat.set(chat)
            try:
                return await tool.run(arguments)
            except (DeliveryError, PlatformUnavailableError, RefusedError) as error:
                raise ToolError(str(error)) from None
            finally:
                _chat.reset(token)

        return replace(tool, run=run)

    return [bound(tool) for tool in _unbound_tools()]


@cache
def _unbound_tools() -> list[Tool]:
    """Making a schema takes a millisecond, which no turn should pay."""
    return [
        Tool.from_function(read_channel, read_only=True),
        Tool.from_function(send_file, needs_approval=lambda _: False),
    ]


async def read_channel(hours: float = 0, thread_link: str = "") -> str:
    """Read this channel's latest messages, its last hours, or one of its threads."""
    chat = _chat.get()
    here = chat.address.place
    # Each thread of a DM is a conversation of its own.
    place: Place | None = here if here.is_dm else here.model_copy(update={"thread": None})
    if thread_link:
        place = await chat.platform.linked_thread(thread_link, here)
    if place is None:
        raise ToolError("That is no link to a thread of this channel, and no other channel can be read.")
    after = max(time.time() - hours * 3600, 0) if hours > 0 else 0
    limit = MAX_MESSAGES if hours > 0 or thread_link else LATEST_MESSAGES
    found = await chat.platform.read(place, after=after, limit=limit)
    shown = await chat.visible([message for message in found if not chat.was_reset_away(message, place)])
    lines, room = [], MAX_CHARACTERS
    for message, name, text in reversed(shown):
        line = _line(message, name, text)
        if (room := room - len(line)) < 0:
            break
        lines.append(line)
    if room < 0 or len(found) >= limit:
        lines.append("[Earlier messages are left out.]")
    return "\n".join(reversed(lines)) or "There are no messages to show."


async def send_file(name: str, text: str) -> str:
    """Attach a text file, such as a CSV or a script."""
    chat, data = _chat.get(), text.encode(errors="replace")
    if not 0 < len(data) <= MAX_FILE_BYTES:
        raise ToolError(f"A file must hold some text, and at most {MAX_FILE_BYTES // 2**20} MB.")
    name = re.sub(r"[^\w .()+-]", "_", re.split(r"[/\\]", name)[-1])[-100:].strip() or "file.txt"
    if name.lower().rstrip(". ").endswith(SPREADSHEETS):
        data = FORMULA.sub(r"\g<0>'", text).encode(errors="replace")
    await chat.platform.send_file(chat.address, name, data)
    return f"Sent {name}."


def _line(message: Message, name: str, text: str) -> str:
    if len(text) > MESSAGE_CHARACTERS:
        text = f"{text[:MESSAGE_CHARACTERS]} [cut]"
    extras = [f"[file: {each.name}]" for each in message.attachments]
    said = " ".join(filter(None, [text, *extras, message.unreadable and f"[{message.unreadable}]"]))
    # Indented, so that no line of one message can pass for another person's.
    return "\n  ".join(f"[{datetime.fromtimestamp(message.at, UTC):%Y-%m-%d %H:%M} UTC] {name}: {said}".splitlines())
