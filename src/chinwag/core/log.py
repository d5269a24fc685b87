"""The entries of a session's log."""

import hashlib
import time
import uuid
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from chinwag.core.model import Json

Kind = Literal["message", "overheard", "started", "summary", "undo", "erased"]


def new_id() -> str:
    return uuid.uuid4().hex[:16]


def derived_id(*parts: str) -> str:
    """An id that every worker works out alike."""
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


class Speaker(BaseModel, frozen=True):
    id: str  # with its platform: `slack:U123`
    name: str


class Entry(BaseModel, frozen=True):
    """One line of the log, which only grows, erasure aside.

    `overheard` is a message kept as context, which asks for no answer. `started` marks a writing tool that is
    about to run. A `summary` stands for every entry up to the one that it `covers`. An `undo` takes the entries
    that it names out of the context. `erased` keeps the position of an entry that was removed.
    """

    id: str = Field(default_factory=new_id)
    kind: Kind = "message"
    turn: str = ""
    message: Json = Field(default_factory=dict)
    """In OpenAI form."""
    at: float = Field(default_factory=time.time)
    speaker: Speaker | None = None
    platform_id: str | None = None
    """The chat message that this came from, with its platform, workspace and channel."""
    attached: Sequence[Json] = ()
    """Content parts from the message's files, which follow its text in the prompt."""
    from_bot: bool = False
    model: str | None = None
    tokens: int = 0
    """The size of the context up to and with this answer, as the provider counted it."""
    ending: str = ""
    """Why an answer ends early, so that whoever shows it again can say so."""
    covers: str = ""
    undoes: Sequence[str] = ()
    untrusted: bool = False
    """Set on a summary of text from a tool, a file or a bot."""
    own_words: bool = False
    """Set on a tool's result that holds no text from outside the conversation."""

    @property
    def role(self) -> str:
        return str(self.message.get("role", ""))

    @property
    def text(self) -> str:
        """The message's own words, without its files."""
        return text_of(self.message.get("content"))

    @property
    def tool_calls(self) -> list[Json]:
        return self.message.get("tool_calls") or []

    @property
    def is_question(self) -> bool:
        return self.kind == "message" and self.role == "user"

    @property
    def may_hold_instructions(self) -> bool:
        """Whether the text came from a tool, a file or a bot, rather than from a person or the model."""
        return self.untrusted or self.from_bot or bool(self.attached) or (self.role == "tool" and not self.own_words)


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def standing(entries: Sequence[Entry]) -> list[Entry]:
    """The entries that were neither undone nor erased."""
    undone = {undone for entry in entries for undone in entry.undoes}
    return [entry for entry in entries if entry.kind not in ("undo", "erased") and entry.id not in undone]


def in_context(entries: Sequence[Entry]) -> list[Entry]:
    """What the model is told: the latest summary, then the standing entries that it does not cover."""
    summaries = [entry for entry in entries if entry.kind == "summary"][-1:]
    covered = (i + 1 for summary in summaries for i, entry in enumerate(entries) if entry.id == summary.covers)
    return summaries + [entry for entry in standing(entries[next(covered, 0) :]) if entry.kind != "summary"]


def last_exchange(context: Sequence[Entry]) -> int:
    """Where the newest question starts, with any that piled up in its turn. The length if there is none."""
    newest = next((entry for entry in reversed(context) if entry.is_question), None)
    starts = (i for i, entry in enumerate(context) if newest and entry.is_question and entry.turn == newest.turn)
    return next(starts, len(context))
