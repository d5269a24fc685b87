"""What a session needs of storage."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from chinwag.core.log import Entry, new_id


@dataclass
class SessionHead:
    session_id: str
    agent_id: str
    started_at: float
    revision: int = 0  # 0 until it is stored; each erasure or edit raises it


@dataclass(frozen=True)
class Tally:
    """Figures to add to a session's, once however often the write is repeated."""

    figures: Mapping[str, float]
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class Draft:
    """A message as far as it has been written."""

    message_id: str
    text: str
    ended: bool = False


class History(Protocol):
    async def load(self, session_id: str) -> tuple[SessionHead, list[Entry]] | None:
        """A session with the entries that its latest summary does not cover."""

    async def read_log(self, session_id: str) -> list[Entry]: ...

    async def append(self, head: SessionHead, entries: Sequence[Entry], tallies: Sequence[Tally]) -> set[str]:
        """Give the ids that were refused: taken by another entry, or a summary of a log that has changed since."""

    async def get_figures(self, session_id: str) -> dict[str, float]: ...

    async def save_draft(self, session_id: str, draft: Draft) -> bool:
        """Save and publish it, and tell whether anyone is following."""

    def follow(self, session_id: str) -> AsyncIterator[Draft]: ...


class Context(Protocol):
    @property
    def history_store(self) -> History: ...
