"""`recall`: the whole session, including what the prompt has summarised or clipped."""

import asyncio
import heapq
from collections.abc import Iterator
from datetime import UTC, datetime

from chinwag.core.errors import ToolError
from chinwag.core.log import Entry, text_of
from chinwag.core.tools import caller

PAGE = 8_000
PASSAGE, OVERLAP = 600, 150
MAX_HITS, MAX_WORDS = 10, 16


async def recall(query: str = "", message: int = 1, offset: int = 0) -> str:
    """Search this chat's full history and files, or with no query read on from a message."""
    entries = _worth_recalling(await caller.get().session.read_log())
    if words := set(query.lower().replace('"', " ").split()[:MAX_WORDS]):
        return await asyncio.to_thread(_search, entries, words)
    if message > len(entries) or offset < 0:
        raise ToolError(f"There are {len(entries)} messages, and offsets start at 0.")
    return _read(entries, max(message, 1), offset)


def _worth_recalling(log: list[Entry]) -> list[Entry]:
    """Leaves out this tool's own calls and results, which would crowd out what they quote."""
    kept, own_calls = [], set()
    for entry in log:
        if entry.tool_calls:
            own_calls = {call["id"] for call in entry.tool_calls if call["function"]["name"] == "recall"}
        is_said = entry.kind in ("message", "overheard") and entry.message.get("tool_call_id") not in own_calls
        if is_said and (entry.text or entry.attached or _calls(entry)):
            kept.append(entry)
    return kept


def _search(entries: list[Entry], words: set[str]) -> str:
    def passages() -> Iterator[tuple[int, int, int, str]]:
        for number, entry in enumerate(entries, 1):
            text = _whole_text(entry)
            for offset in range(0, max(len(text) - OVERLAP, 1), PASSAGE - OVERLAP):
                passage = text[offset : offset + PASSAGE]
                if found := sum(map(passage.lower().__contains__, words)):
                    yield found, number, -offset, passage

    hits = heapq.nlargest(MAX_HITS, passages())
    shown = (f"{_heading(entries, number, -offset)}\n{passage}" for _, number, offset, passage in hits)
    return "\n\n".join(shown) or f"None of the {len(entries)} messages holds any of those words."


def _read(entries: list[Entry], first: int, offset: int) -> str:
    shown, room = [], PAGE
    for number in range(first, len(entries) + 1):
        text, heading = _whole_text(entries[number - 1]), _heading(entries, number, offset)
        end = offset + max(room - len(heading), 0)
        shown.append(f"{heading}\n{text[offset:end]}")
        if end < len(text):
            shown.append(f"[Read on with message={number}, offset={end}. It has {len(text)} characters.]")
            break
        room, offset = room - len(shown[-1]), 0
    return "\n\n".join(shown)


def _heading(entries: list[Entry], number: int, offset: int) -> str:
    entry = entries[number - 1]
    who = entry.speaker.name if entry.speaker else entry.role
    return f"[message={number}, offset={offset}: {who}, {datetime.fromtimestamp(entry.at, UTC):%Y-%m-%d %H:%M} UTC]"


def _whole_text(entry: Entry) -> str:
    return "\n".join(filter(None, [entry.text, text_of([*entry.attached]), *_calls(entry)]))


def _calls(entry: Entry) -> list[str]:
    functions = (call["function"] for call in entry.tool_calls)
    return [f"{each['name']}({each['arguments']})" for each in functions if each["name"] != "recall"]
