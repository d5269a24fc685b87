"""A worker's side of the queue, on Redis Streams: whoever holds a conversation's pending entry owns it."""

import time
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from redis.exceptions import ResponseError

from chinwag.core.events import Edit, Item, Message
from chinwag.core.log import new_id
from chinwag.store.connection import Store, store_errors
from chinwag.store.inbox import ITEM, Inboxes
from chinwag.store.lease import LEASE_SECONDS, Lease

GROUP = "workers"
READY, URGENT = "ready", "urgent"
SUSPECT_AFTER_DEATHS = 2
SETTLE_SECONDS = 3  # after an outage, for the living to renew their leases


@dataclass(frozen=True)
class Offer:
    stream: str  # a line and a platform, as in `ready:slack`
    entry: str
    conversation: str


class Queue:
    def __init__(self, store: Store, platforms: Collection[str]) -> None:
        self._store, self._platforms = store, platforms
        self._worker = new_id()

    async def join(self) -> None:
        """Safe to repeat, as is needed after Redis comes back empty."""
        for key in self._streams(READY) | self._streams(URGENT):
            with suppress(ResponseError), store_errors():  # the group exists
                await self._store.redis.xgroup_create(key, GROUP, id="0", mkstream=True)

    async def wait_for_offers(self, line: str, most: int) -> list[Offer]:
        """At least one from each platform that has any, even if that makes more than `most`."""
        streams = self._streams(line)
        new, each = dict.fromkeys(streams, ">"), max(most // len(streams), 1)
        with store_errors():
            read = await self._store.redis.xreadgroup(GROUP, self._worker, new, each, 2000)
        return [Offer(streams[key], entry, it["conversation"]) for key, entries in read or () for entry, it in entries]

    async def claim_abandoned(self, line: str, most: int) -> list[Offer]:
        redis, idle = self._store.redis, LEASE_SECONDS * 1000
        offers: list[Offer] = []
        with store_errors():
            for key, stream in self._streams(line).items():
                stale = await redis.xpending_range(key, GROUP, "-", "+", most - len(offers), idle=idle)
                if stale and time.time() > self._store.failed_at + SETTLE_SECONDS:
                    claimed = await redis.xclaim(key, GROUP, self._worker, idle, [it["message_id"] for it in stale])
                    offers += [Offer(stream, entry, it["conversation"]) for entry, it in claimed if it]
        return offers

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
        outcomes = await self._store.run("queue_renew", self._worker, *_held(leases))
        for lease, outcome in zip(leases, outcomes, strict=True):
            if outcome == "lost":
                lease.lost = True
            else:
                lease.renewed_at, lease.unanswered = began, 0
            if outcome == "stopped":
                lease.stop()

    async def finish(self, lease: Lease, keep_replies_seconds: int) -> None:
        # A renewal that ran just after it will have called the lease lost.
        lease.lost = not await self._store.run("queue_finish", lease.stream, *lease.fence, keep_replies_seconds)

    async def release(self, leases: Sequence[Lease]) -> None:
        """Let any worker take these turns at once, without counting a death against them."""
        await self._store.run("queue_release", self._worker, *_held(leases))
        for item in (item for lease in leases if lease.lost for item in lease.items if isinstance(item, Message)):
            await Inboxes(self._store).put(item)  # a duplicate, unless a failover made Redis forget it

    async def tick(self, long_wait_seconds: float) -> list[Item]:
        """Fire the timers that are due, and give the items that have just waited long for a worker."""
        late = await self._store.run("queue_tick", long_wait_seconds, *self._platforms)
        return [ITEM.validate_json(item) for item in late]

    async def stopped_turns(self) -> AsyncIterator[str]:
        """Prompt but lossy. `renew` reports the same stops reliably."""
        with store_errors():
            async with self._store.redis.pubsub(ignore_subscribe_messages=True) as channel:
                await channel.subscribe(self._store.key("stops"))
                async for event in channel.listen():
                    yield event["data"]

    def _streams(self, line: str) -> dict[str, str]:
        """By key."""
        return {self._store.key(line, platform): f"{line}:{platform}" for platform in self._platforms}


def _held(leases: Iterable[Lease]) -> list[str]:
    return [field for lease in leases for field in (lease.stream, *lease.fence)]
