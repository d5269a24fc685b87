"""Where one reply appears."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from chinwag.core.model import Json

Verdict = Literal["approved", "denied", "pending"]


@dataclass(frozen=True)
class ApprovalRequest:
    id: str  # the same whenever the same call is asked about
    tool: str
    arguments: Json


class Frontend(Protocol):
    """One reply. Takes Markdown; the adapter owns platform markup and limits."""

    async def update(self, draft: str) -> None:
        """Show the whole reply so far, without waiting for the screen. Raises `DeliveryError` once it is gone."""

    async def finish(self, reply: str) -> None:
        """Deliver the final reply in full, or raise `DeliveryError`. With no reply, the notes stand in for it."""

    def add_note(self, note: str) -> None:
        """Keep a line of plain small print under the reply. A repeated note shows once."""

    def show_transient(self, status: str) -> AbstractContextManager[None]:
        """Show a line of plain small print while the block runs. Several may be held at once."""

    async def ask_approval(self, requests: Sequence[ApprovalRequest]) -> Sequence[Verdict]:
        """Give a verdict on each tool call. `pending` ends the turn for now; `Session.resume` asks again."""
