"""A worker's side of the queue, on Redis Streams: whoever holds a conversation's pending entry owns it."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from redis.exceptions import ResponseError

from chinwag.core.events import Edit, Item
from chinwag.core.log import new_id
from chinwag.store.connection import Store, store_errors
from chinwag.store.inbox import ITEM
from chinwag.store.lease import LEASE_SECONDS, Lease

GROUP = "workers"
READY, URGENT = "ready", "urgent"
SUSPECT_AFTER_DEATHS = 2


@dataclass(frozen=True)
class Offer:
    stream: str
    entry: str
    conversation: str


class Queue:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._worker = new_id()

    async def join(self) -> None:
        """Safe to repeat, as is needed after Redis comes back empty."""
        for stream in (READY, URGENT):
            with suppress(ResponseError), store_errors():  # the group exists
                await self._store.redis.xgroup_create(self._store.key(stream), GROUP, id="0", mkstream=True)

    async def wait_for_offers(self, stream: str, most: int) -> list[Offer]:
        with store_errors():
            read = await self._store.redis.xreadgroup(GROUP, self._worker, {self._store.key(stream): ">"}, most, 2000)
        return [Offer(stream, entry, fields["conversation"]) for _, entries in read or () for entry, fields in entries]

    async def claim_abandoned(self, stream: str, most: int) -> list[Offer]:
        key, idle = self._store.key(stream), LEASE_SECONDS * 1000
        with store_errors():
            if not (stale := await self._store.redis.xpending_range(key, GROUP, "-", "+", most, idle=idle)):
                return []
            claimed = await self._store.redis.xclaim(key, GROUP, self._worker, idle, [s["message_id"] for s in stale])
        return [Offer(stream, entry, fields["conversation"]) for entry, fields in claimed if fields]

    async def take(self, offer: Offer) -> Lease | None:
        token, began = new_id(), time.monotonic()
        held = offer.stream, offer.entry, offer.conversation, self._worker
        if not (taken := await self._store.run("queue_take", *held, token, SUSPECT_AFTER_DEATHS)):
            return None
        turn, deaths, inherited, stopped, items, edits, conversation, reply = taken
        return Lease(
            store=self._store,
            stream=offer.stream,
            conversation=offer.conversation,
            token=token,
            turn=turn,
            items=[ITEM.validate_json(item) for item in items if item],
            waiting_edits=[edit for edit in map(ITEM.validate_json, edits) if isinstance(edit, Edit)],
            saved_conversation=conversation,
            saved_reply=reply,
            deaths=int(deaths),
            inherited=bool(inherited),
            renewed_at=began,
            stopped=bool(stopped),
        )

    async def renew(self, leases: Sequence[Lease]) -> None:
        began = time.monotonic()
        held = (field for lease in leases for field in (lease.stream, *lease.fence))
        for lease, outcome in zip(leases, await self._store.run("queue_renew", self._worker, *held), strict=True):
            lease.renewed_at, lease.lost = began, lease.lost or outcome == "lost"
            if outcome == "stopped":
                lease.stop()

    async def finish(self, lease: Lease, keep_replies_seconds: int) -> None:
        await self._store.run("queue_finish", lease.stream, *lease.fence, keep_replies_seconds)

    async def hand_over(self) -> None:
        await self._store.run("queue_hand_over", self._worker)

    async def tick(self, long_wait_seconds: float) -> list[Item]:
        """Fire the timers that are due, and give the items that have just waited long for a worker."""
        return [ITEM.validate_json(item) for item in await self._store.run("queue_tick", long_wait_seconds)]

    async def stopped_turns(self) -> AsyncIterator[str]:
        """Prompt but lossy. `renew` reports the same stops reliably."""
        with store_errors():
            async with self._store.redis.pubsub(ignore_subscribe_messages=True) as channel:
                await channel.subscribe(self._store.key("stops"))
                async for event in channel.listen():
                    yield event["data"]
