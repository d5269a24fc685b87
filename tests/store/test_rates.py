import asyncio
import time

import pytest

from chinwag.core.rates import Claim, Limit, ResettingLimit
from chinwag.store import rates
from chinwag.store.connection import Store
from chinwag.store.rates import RedisRateBudget
from tests.support import RedisServer, until

PLENTY = Limit("plenty", 10**6, 1)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(rates, "REDIS_PATIENCE", 60)


@pytest.fixture
def budget(store):
    return RedisRateBudget(store)


def bucket(size):
    """Refills too slowly for a test to notice."""
    return Limit("edits", 1, 3600, burst=size + 0.1)


async def room(budget, limit):
    """Spend all that there is of a limit, and say how much that was."""
    spent = 0
    while await budget.reserve(Claim("probe", [PLENTY]), opening=[limit]):
        spent += 1
    return spent


async def must_wait(store, call):
    """Whether Redis answers a call with a wait."""
    answers, run = [], store.run

    async def watched(*args):
        answers.append(await run(*args))
        return answers[-1]

    store.run, task = watched, asyncio.create_task(call)
    await until(lambda: answers)
    store.run = run
    task.cancel()
    return answers[0][0][0] > 0


@pytest.mark.parametrize("limit", [bucket(5), Limit("posts", 5, 3600), ResettingLimit("posts", 5, 3600)])
async def test_processes_share_a_limit(store, budget, limit):
    await asyncio.gather(budget.spend(limit), RedisRateBudget(store).spend(limit))
    assert await room(budget, limit) == 3


@pytest.mark.parametrize("limit", [bucket(5), Limit("posts", 5, 3600), ResettingLimit("posts", 5, 3600)])
async def test_requests_that_come_together_share_a_round_trip_and_each_get_their_own_answer(store, budget, limit):
    scripts, run = [], store.run
    store.run = lambda script, *args: scripts.append(script) or run(script, *args)
    granted = await asyncio.gather(*(budget.reserve(Claim(str(n), [PLENTY]), opening=[limit]) for n in range(8)))
    assert (granted, scripts) == ([True] * 5 + [False] * 3, ["rate_spend"])


@pytest.mark.parametrize("limit", [Limit("a", 4, 0.2, burst=4), Limit("a", 4, 0.2), ResettingLimit("a", 4, 0.2)])
async def test_calls_beyond_a_limit_wait_for_room(budget, limit):
    started = time.monotonic()
    await asyncio.gather(*(budget.spend(limit) for _ in range(12)))
    assert time.monotonic() - started >= 0.4


async def test_those_who_wait_go_in_order(budget):
    limit, order = Limit("a", 1, 0.05), []
    await budget.pause(limit, 1)

    async def call(number):
        await budget.spend(limit)
        order.append(number)

    calls = [asyncio.create_task(call(0))]
    await until(lambda: budget._lines or order)
    await asyncio.gather(*calls, *map(call, range(1, 6)))
    assert order == [0, 1, 2, 3, 4, 5]


async def test_nothing_is_taken_until_every_limit_has_room(store, budget):
    full = Limit("full", 1, 3600)
    await budget.spend(full)
    assert await must_wait(store, budget.spend(bucket(5), full))
    assert await room(budget, bucket(5)) == 5


async def test_a_429_holds_every_process_back_and_shrinks_the_limit_once(store, budget):
    limit, started = Limit("a", 10, 3600), time.monotonic()
    await asyncio.gather(*(budget.pause(limit, 1) for _ in range(3)))
    await RedisRateBudget(store).spend(limit)
    assert time.monotonic() - started >= 1
    assert await room(budget, limit) == 6


async def test_a_429_empties_a_bucket(budget):
    await budget.pause(bucket(50), 0)
    assert await room(budget, bucket(50)) == 1


async def test_no_more_finals_are_promised_than_there_is_room_for(budget):
    claims = [Claim(name, [bucket(2)]) for name in "abc"]
    assert [await budget.reserve(claim) for claim in [*claims, claims[0]]] == [True, True, False, True]
    await budget.redeem(claims[0])
    assert await budget.reserve(claims[2])


async def test_a_claim_lapses_when_its_worker_is_gone(store, budget):
    assert await budget.reserve(Claim("dead", [bucket(1)]))
    assert not await budget.reserve(Claim("alive", [bucket(1)]))
    await store.redis.zincrby(store.key("rate-claims", "edits"), -121, "dead")
    assert await budget.reserve(Claim("alive", [bucket(1)]))


@pytest.mark.parametrize("limit", [bucket(5), Limit("edits", 5, 3600), ResettingLimit("edits", 5, 3600)])
async def test_drafts_leave_room_for_the_final_edit(store, budget, limit):
    claim, drafts = Claim("a", [limit]), 0
    while not await must_wait(store, budget.spend_spare(claim, [limit], waited=10**6)):
        drafts += 1
    assert drafts >= 3
    assert not await must_wait(store, budget.redeem(claim, limit))


async def test_drafts_come_less_often_as_more_replies_run(store, budget):
    limit = Limit("edits", 50, 60, burst=50)
    claims = [Claim(str(number), [limit]) for number in range(20)]
    assert await budget.reserve(claims[0], within=1)
    assert not await must_wait(store, budget.spend_spare(claims[0], [limit], waited=1))
    assert all([await budget.reserve(claim) for claim in claims])
    assert not await budget.reserve(Claim("late", [limit]), within=1)
    assert await must_wait(store, budget.spend_spare(claims[0], [limit], waited=1))
    assert not await must_wait(store, budget.spend_spare(claims[0], [limit], waited=30))


async def test_every_key_expires(store, budget):
    limits = [bucket(5), Limit("a", 50_000, 60), ResettingLimit("b", 5, 60)]
    await budget.spend_spare(Claim("reply", limits), limits, waited=10**6)
    await budget.pause(Limit("c", 5, 5), 1)
    keys = await store.redis.keys(store.key("*"))
    assert len(keys) == 5
    assert all([await store.redis.ttl(key) > 0 for key in keys])


async def test_without_redis_calls_go_on_at_a_slower_pace(tmp_path, monkeypatch):
    monkeypatch.setattr(rates, "REDIS_PATIENCE", 0.01)
    with RedisServer(tmp_path) as server:
        async with Store.open(server.url) as store:
            server.kill()
            budget, started = RedisRateBudget(store), time.monotonic()
            for _ in range(4):
                await budget.spend(Limit("a", 30, 1, burst=30))
            assert time.monotonic() - started >= 0.3
