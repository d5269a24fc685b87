"""Takes conversations from the queue, keeps their leases, and takes over from workers that have died."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext, suppress

from redis.exceptions import ResponseError

from chinwag.core.errors import ChinwagError, LeaseLostError, StoreError
from chinwag.core.events import Item, Message
from chinwag.core.platform import Platform
from chinwag.features.erasure import expire_sessions
from chinwag.service import logs, metrics
from chinwag.service.access import refusal
from chinwag.service.job import Job
from chinwag.service.kit import Kit
from chinwag.service.questions import pick_questions
from chinwag.store.conversations import Conversations
from chinwag.store.inbox import Inboxes
from chinwag.store.lease import FRESH_SECONDS, LEASE_SECONDS, Lease
from chinwag.store.queue import READY, SUSPECT_AFTER_DEATHS, URGENT, Offer, Queue

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20  # leaves time to hand over within the usual 30 s grace period
LONG_WAIT_SECONDS = 15
LET_GO_SECONDS = 20  # without Redis; its commands give up at about 30, and the turn would show that as a failure
URGENT_SLOTS = 100
MOST_AT_ONCE = 16  # so that a burst spreads over the workers
BUSY = "I am busy with many conversations. Yours is in the queue, and I will answer it."


class Worker:
    def __init__(self, kit: Kit, platforms: Mapping[str, Platform]) -> None:
        self._kit, self._platforms = kit, platforms
        self._limits = kit.context.config.limits
        self._queue = Queue(kit.context.store, list(platforms))
        self._slots = {READY: self._limits.turns_per_worker, URGENT: URGENT_SLOTS}
        self._tasks: dict[str, dict[Offer, asyncio.Task[None]]] = {READY: {}, URGENT: {}}
        self._leases: dict[Lease, asyncio.Task[None]] = {}
        self._to_release: list[Lease] = []
        self._notices: set[asyncio.Task[None]] = set()
        self._slot_freed = {READY: asyncio.Event(), URGENT: asyncio.Event()}
        self._one_suspect_at_a_time = asyncio.Lock()

    async def run(self, leaving: asyncio.Event) -> None:
        with suppress(StoreError):  # `_repeat` joins as soon as it can
            await self._queue.join()
        async with asyncio.TaskGroup() as group:
            takers = [
                group.create_task(self._repeat(lambda: self._take_new(READY))),
                group.create_task(self._repeat(lambda: self._take_new(URGENT))),
                group.create_task(self._repeat(self._take_abandoned, 1)),
                group.create_task(self._repeat(self._tick, 1)),
                group.create_task(self._repeat(self._expire, 3600)),
            ]
            keepers = [
                group.create_task(self._repeat(self._renew, 1)),
                group.create_task(self._repeat(self._let_go_of_stale, 1)),
                group.create_task(self._repeat(self._hear_stops)),
            ]
            await leaving.wait()
            for task in takers:
                task.cancel()
            await self._drain()
            for task in (*keepers, *self._notices):
                task.cancel()
        try:
            async with asyncio.timeout(2):
                await self._release()
        except (StoreError, TimeoutError, ResponseError):
            log.warning("Could not hand over. Another worker takes over within %d s.", LEASE_SECONDS)

    async def _drain(self) -> None:
        if tasks := [task for line in self._tasks.values() for task in line.values()]:
            _, unfinished = await asyncio.wait(tasks, timeout=DRAIN_SECONDS)
            leases = list(self._leases)
            for task in unfinished:
                task.cancel()
            await asyncio.wait(tasks, timeout=3)
            self._to_release += leases

    async def _repeat(self, step: Callable[[], Awaitable[None]], pause: float = 0) -> None:
        while True:
            try:
                try:
                    await step()
                except ResponseError as error:  # as when Redis has come back without our streams
                    log.warning("Redis refused a command: %s", error)
                    await asyncio.sleep(1)
                    await self._queue.join()
            except StoreError as error:
                log.error("%s", error)
                await asyncio.sleep(1)
            await asyncio.sleep(pause)

    # Taking work

    def _room(self, line: str) -> int:
        return self._slots[line] - len(self._tasks[line])

    async def _take_new(self, line: str) -> None:
        while (room := self._room(line)) <= 0:
            self._slot_freed[line].clear()
            await self._slot_freed[line].wait()
        for offer in await self._queue.wait_for_offers(line, min(room, MOST_AT_ONCE)):
            self._start(line, offer)

    async def _take_abandoned(self) -> None:
        # Half-written replies come before new work, so they may go over the cap.
        for line, slots in self._slots.items():
            if (room := slots + self._room(line)) > 0:
                for offer in await self._queue.claim_abandoned(line, min(room, slots)):
                    self._start(line, offer)

    def _start(self, line: str, offer: Offer) -> None:
        tasks = self._tasks[line]

        def free(_: object) -> None:
            del tasks[offer]
            self._slot_freed[line].set()

        if offer not in tasks:
            tasks[offer] = asyncio.create_task(self._serve(offer))
            tasks[offer].add_done_callback(free)

    async def _serve(self, offer: Offer) -> None:
        """An entry that is not finished here stays pending, and a worker takes it again once its lease is over."""
        lease, task = None, asyncio.current_task()
        assert task
        try:
            if not (lease := await self._queue.take(offer)):
                return
            logs.turn.set(lease.turn)
            self._leases[lease] = task
            with metrics.RUNNING.track_inprogress():
                await self._work(lease)
            await self._queue.finish(lease, int(self._limits.approval_minutes * 60) + 3600)
        except LeaseLostError:
            assert lease
            lease.lost = True
        except StoreError as error:
            log.error("The turn was left for another attempt. %s", error)
            self._to_release += [lease] if lease else []
        except Exception:
            log.exception("The turn was left for another attempt")
        finally:
            if lease:
                self._leases.pop(lease, None)
            if lease and lease.lost:
                log.warning("The turn's lease ran out, so it is left to whichever worker takes it over")
                # With Redis there all along, this worker was frozen, and that may be the turn's doing.
                if lease.age < lease.unanswered + FRESH_SECONDS:
                    self._to_release.append(lease)

    async def _work(self, lease: Lease) -> None:
        if lease.inherited:
            metrics.TAKEOVERS.inc()
            log.info("Taking over a turn in %s", lease.conversation)
        if not lease.items or lease.deaths > SUSPECT_AFTER_DEATHS + 3:
            return
        first = lease.items[0]
        # Redis may have forgotten an earlier attempt, so look for its messages before posting any.
        lease.inherited |= first.at < self._kit.context.store.failed_at
        job = Job(self._kit, self._platforms[first.address.place.platform], lease)
        # Turns that died together run one by one, so that the next death points at the one to blame.
        suspect = lease.deaths >= SUSPECT_AFTER_DEATHS
        async with self._one_suspect_at_a_time if suspect else nullcontext():
            if suspect:
                await lease.mark_running()
            await (job.give_up() if lease.deaths > SUSPECT_AFTER_DEATHS else job.run())

    # Keeping it

    async def _renew(self) -> None:
        if self._leases:
            await self._queue.renew(list(self._leases))
        await self._release()

    async def _release(self) -> None:
        if leases := self._to_release[:]:
            await self._queue.release(leases)
            del self._to_release[: len(leases)]

    async def _let_go_of_stale(self) -> None:
        """Apart from `_renew`, which waits while Redis is away."""
        for lease, task in list(self._leases.items()):
            lease.unanswered += 1
            if lease.lost or lease.unanswered > LET_GO_SECONDS:
                lease.lost = True
                del self._leases[lease]
                task.cancel()

    async def _hear_stops(self) -> None:
        async for turn in self._queue.stopped_turns():
            for lease in self._leases:
                if lease.turn == turn:
                    lease.stop()

    async def _tick(self) -> None:
        for item in await self._queue.tick(LONG_WAIT_SECONDS):
            self._notices.add(notice := asyncio.create_task(self._tell_of_wait(item)))  # timers must not wait for it
            notice.add_done_callback(self._notices.discard)

    async def _expire(self) -> None:
        if days := self._kit.context.config.retention_days:
            await expire_sessions(self._kit.context.store, days)

    async def _tell_of_wait(self, item: Item) -> None:
        config, store, address = self._kit.context.config, self._kit.context.store, item.address
        platform = self._platforms[address.place.platform]
        with suppress(ChinwagError):
            (state,) = await Conversations(store).get(address.place.conversation)
            if (
                isinstance(item, Message)
                and pick_questions([item], state.partner, config)
                and not refusal(config.access, await platform.look_up(address.person, address.place), address.place)
                and await Inboxes(store).first_in_a_while(f"{address.person_key}:busy", 60)
            ):
                await platform.tell(address, BUSY)
