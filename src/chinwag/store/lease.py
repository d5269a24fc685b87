"""A worker's hold on one conversation for one turn, and the ledgers of the replies written under it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from chinwag.core.errors import LeaseLostError
from chinwag.core.events import Address, Edit, Item, Repaint
from chinwag.core.log import new_id
from chinwag.store.connection import Store, store_errors
from chinwag.store.conversations import Conversations
from chinwag.store.inbox import Inboxes

LEASE_SECONDS = 10
FRESH_SECONDS = 8  # short of the lease, so that a call started in time is under way before any takeover


@dataclass(eq=False)
class Lease:
    store: Store
    stream: str
    conversation: str
    token: str
    turn: str
    items: Sequence[Item]
    waiting_edits: Sequence[Edit]
    saved_conversation: str
    saved_reply: str
    deaths: int  # of workers, while they ran this turn
    inherited: bool
    renewed_at: float
    stopped: bool = False
    lost: bool = False
    unanswered: int = 0  # seconds for which this worker has been running, and Redis has not renewed the lease
    _on_stop: Callable[[], object] | None = field(default=None, init=False)

    @property
    def fence(self) -> tuple[str, str]:
        return self.conversation, self.token

    @property
    def is_aside(self) -> bool:
        """Whether the item bypassed its conversation's queue, so that another worker may own the conversation."""
        return "#" in self.conversation

    @property
    def age(self) -> float:
        return time.monotonic() - self.renewed_at

    @property
    def is_fresh(self) -> bool:
        return not self.lost and self.age < FRESH_SECONDS

    def stop(self) -> None:
        if not self.stopped and self._on_stop:
            self._on_stop()
        self.stopped = True

    def when_stopped(self, action: Callable[[], object]) -> None:
        self._on_stop = action
        if self.stopped:
            asyncio.get_running_loop().call_soon(action)

    async def mark_running(self) -> None:
        await self.store.run("job_note", *self.fence, f"attempt:{self.token}")

    async def ledger(self, key: str, address: Address) -> "ReplyLedger":
        with store_errors():
            state = self.saved_reply if key == self.turn else await self.store.redis.get(self.store.key("reply", key))
        return ReplyLedger(self, address, key, state or None)


@dataclass
class ReplyLedger:
    lease: Lease
    address: Address
    key: str
    state: str | None

    @property
    def inherited(self) -> bool:
        return self.lease.inherited

    @property
    def is_fresh(self) -> bool:
        return self.lease.is_fresh

    async def hold(self) -> None:
        while not self.lease.is_fresh:
            if self.lease.lost:
                raise LeaseLostError
            await asyncio.sleep(0.1)

    async def save(self, state: str) -> None:
        self.state = state
        if self.key == self.lease.turn:
            self.lease.saved_reply = state
        await self.lease.store.run("job_note", *self.lease.fence, f"reply:{self.key}", state)

    async def posted_inline(self, message_id: str) -> None:
        await Conversations(self.lease.store).note_reply(self.address.place, message_id)

    async def landed_late(self, stray: str | None) -> None:
        await Inboxes(self.lease.store).put(Repaint(id=new_id(), address=self.address, reply=self.key, stray=stray))
