import time

import pytest

from chinwag.core.errors import LeaseLostError
from chinwag.core.events import Address, Command, Message, Place
from chinwag.store.inbox import Inboxes
from chinwag.store.queue import READY, URGENT, Queue
from tests.support import expire_leases


def message(number, thread="t", person="ada", channel="c"):
    address = Address(place=Place(platform="slack", workspace="w", channel=channel, thread=thread), person=person)
    return Message(id=f"m{number}", at=1_800_000_000 + number / 1e6, address=address, text="hello")


@pytest.fixture
async def workers(store):
    queues = Queue(store, ["slack"]), Queue(store, ["slack"])
    await queues[0].join()
    return queues


async def put(store, *items):
    return [await Inboxes(store).put(item) for item in items]


async def take(worker, line=READY):
    (offer,) = await worker.wait_for_offers(line, 1)
    return await worker.take(offer)


async def take_over(worker):
    (offer,) = await worker.claim_abandoned(READY, 1)
    return await worker.take(offer)


async def test_turns_follow_the_timestamps_and_join_what_one_person_piled_up(store, workers):
    queued = await put(store, message(4), message(2), message(1), message(3, person="bo"), message(2))
    assert queued == [True, True, True, True, False]
    for expected in (["m1", "m2"], ["m3"], ["m4"]):
        lease = await take(workers[0])
        assert [item.id for item in lease.items] == expected
        await workers[0].finish(lease, 60)
        await workers[0].finish(lease, 60)


async def test_a_takeover_gets_the_same_turn_and_fences_the_first_worker_out(store, workers):
    await put(store, message(1))
    first = await take(workers[0])
    assert await workers[1].claim_abandoned(READY, 1) == []
    await put(store, message(2))
    await expire_leases(store)
    second = await take_over(workers[1])
    assert (second.turn, second.items, second.deaths, second.inherited) == (first.turn, first.items, 1, True)
    with pytest.raises(LeaseLostError):
        await (await first.ledger(first.turn, first.items[0].address)).save("stale")
    await workers[0].renew([first])
    await workers[0].finish(first, 60)
    await workers[0].release([first])
    await workers[1].renew([second])
    assert (first.lost, second.lost) == (True, False)


async def test_only_attempts_that_were_never_released_count_as_deaths(store, workers):
    await put(store, message(1))
    await workers[0].release([await take(workers[0])])
    cut_off = await take_over(workers[1])
    await expire_leases(store)
    lease = await take_over(workers[0])
    assert (cut_off.deaths, lease.deaths) == (0, 1)
    await workers[1].release([cut_off])
    await workers[0].release([lease])
    assert (await take_over(workers[1])).deaths == 0


async def test_a_suspect_is_blamed_only_once_it_has_run_alone(store, workers):
    await put(store, message(1))
    deaths = [(await take(workers[0])).deaths]
    for attempt in range(4):
        await expire_leases(store)
        deaths.append((lease := await take_over(workers[1])).deaths)
        if attempt == 2:
            await lease.mark_running()
    assert deaths == [0, 1, 2, 2, 3]


async def test_a_busy_channel_starves_no_other_and_the_queue_leaves_nothing_behind(store, workers):
    await put(store, *(message(n, thread=f"t{n}", person=f"p{n % 3}") for n in range(30)))
    await put(store, message(99, person="bo", channel="quiet"))
    assert (await Inboxes(store).backlog())[0] == 31
    order = []
    for _ in range(31):
        order += (lease := await take(workers[0])).items
        await workers[0].finish(lease, 60)
    assert (order[4].id, len({item.id for item in order})) == ("m99", 31)
    kept = {key for key in await store.redis.keys(store.key("*")) if await store.redis.ttl(key) == -1}
    assert kept == {store.key("ready:slack"), store.key("urgent:slack")}
    assert await store.redis.xlen(store.key("ready:slack")) == 0


async def test_a_stop_passes_the_running_turn_and_reaches_only_the_turn_that_it_names(store, workers):
    inboxes, question = Inboxes(store), message(1)
    await put(store, question)
    lease = await take(workers[0])
    await inboxes.put(Command(id="c1", address=question.address, name="stop"), aside=True)
    assert (await take(workers[1], URGENT)).is_aside
    for turn, stopped in (("an earlier turn", False), (lease.turn, True)):
        await inboxes.stop(question.address.place, turn)
        await workers[0].renew([lease])
        assert lease.stopped == stopped
    await expire_leases(store)
    assert (await take_over(workers[1])).stopped


async def test_a_timer_fires_once_unless_it_is_cancelled(store, workers):
    inboxes = Inboxes(store)
    for number, due in ((1, 0), (2, 0), (3, 2**40)):
        await inboxes.set_timer(f"timer{number}", due, message(number))
    await inboxes.cancel_timer("timer2")
    for worker in workers:
        await worker.tick(15)
    assert [item.id for item in (await take(workers[0])).items] == ["m1"]


async def test_nothing_is_taken_over_until_the_living_have_had_time_to_renew(store, workers):
    await put(store, message(1))
    await take(workers[0])
    await expire_leases(store)
    store.failed_at = time.time() + 60
    assert await workers[1].claim_abandoned(READY, 1) == []
