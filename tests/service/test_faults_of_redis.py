"""The whole bot while Redis restarts, fills up, fails over or forgets."""

from contextlib import ExitStack

import pytest
from redis.asyncio import Redis

from chinwag.service import worker
from chinwag.store import queue
from chinwag.store.connection import Store
from tests.service.test_faults import half_answered, on_discord, on_slack, visible
from tests.sims.model import Answer
from tests.stage import echo
from tests.support import RedisServer, is_idle, sentinel_for, until


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path) as started:
        yield started


@pytest.fixture
def redis_url(server, monkeypatch):
    monkeypatch.setattr(queue, "SETTLE_SECONDS", 0)  # these tests have one worker
    return server.url


async def test_a_restart_loses_neither_the_running_reply_nor_what_is_sent_meanwhile(stage, server, store):
    await stage.start()
    sent, _, release = await half_answered(stage)
    server.kill()
    release.set()
    during = await stage.chat.dm("q2")
    assert await stage.get("/readyz") == (503, "Redis cannot be reached. Try again in a moment.\n")
    if stage.chat.name == "slack":
        await until(lambda: stage.chat.unacknowledged)
    server.start()
    await stage.shows(during, "a2.")
    await until(lambda: is_idle(store))
    assert len(stage.chat.replies(sent)) == 1
    assert visible(stage)[1:] == [("a2.", "", ())]
    assert visible(stage)[0] in [("so far", "", ()), ("a1.", "", ())]  # the second, if the outage outlasted the lease


@on_discord
async def test_outages_that_outlast_the_lease_are_no_deaths_and_show_no_failure(stage, server, monkeypatch):
    await stage.start()
    sent, draft, _ = await half_answered(stage)
    for outage in (1, 2, 3):
        stage.model.script = echo if outage == 3 else lambda _: Answer("so far", stall=True)
        server.kill()
        with monkeypatch.context() as patch:
            patch.setattr(worker, "LET_GO_SECONDS", 0)
            await until(lambda: stage.model.requests[-1].abandoned)
        server.start()
        await until(lambda: len(stage.model.requests) > outage)  # noqa: B023
    await stage.shows(sent, "a1.")
    assert visible(stage) == [("a1.", "", ())]
    assert not any("Redis" in version.text + version.small_print for version in draft.versions)


async def test_a_full_redis_is_named_and_what_it_refused_is_answered_once_there_is_room(stage, store, caplog):
    await stage.start()
    sent, _, release = await half_answered(stage)
    await store.redis.config_set("maxmemory", 1)
    release.set()
    await stage.shows(sent, "Redis is full")
    status, body = await stage.get("/readyz")
    assert (status, "maxmemory" in body) == (503, True)
    caplog.clear()
    during = await stage.chat.dm("q2")
    await until(lambda: "Redis is full" in caplog.text)
    await store.redis.config_set("maxmemory", 0)
    await stage.shows(during, "a2.")
    assert [text for text, *_ in visible(stage)] == ["so far", "a2."]


@pytest.mark.parametrize("kept", ["nothing", "the question"])
async def test_a_server_that_has_forgotten_a_running_turn_still_leaves_one_answer(stage, server, store, kept):
    await stage.start(["gateway"])
    stage.model.script = lambda _: Answer("so far", stall=True)
    sent = await stage.chat.mention("q1")
    await until(lambda: store.redis.exists(store.key("waiting")))
    if kept == "the question":
        await store.redis.save()
    await stage.start(["worker"])
    await stage.button(sent, "Stop")
    stage.model.script = echo
    server.kill()
    server.options = "--appendonly", "no"
    server.start()
    await stage.shows(sent, "a1.")
    await until(lambda: is_idle(store))
    assert visible(stage) == [("a1.", "", ())]


@on_slack
async def test_a_reply_outlives_a_failover_by_sentinel(stage, server, tmp_path):
    (tmp_path / "replica").mkdir()
    with ExitStack() as stack:
        async with Redis.from_url(server.url) as primary:
            await primary.config_set("repl-diskless-sync-delay", 0)
            stack.enter_context(RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", str(server.port)))
            await until(lambda: primary.wait(1, 100))
            sentinel = stack.enter_context(sentinel_for(server, tmp_path))
            async with Redis.from_url(sentinel.url) as client:

                async def knows_the_replica():
                    return any(it.get("master-link-status") == "ok" for it in await client.sentinel_slaves("main"))

                await until(knows_the_replica)
        stage.env["REDIS_URL"] = url = f"redis+sentinel://127.0.0.1:{sentinel.port}/main"
        await stage.start()
        sent, _, release = await half_answered(stage)
        async with Redis.from_url(server.url) as primary:
            await primary.set("synced", 2)
            await until(lambda: primary.wait(1, 100))
        server.kill()
        release.set()
        await stage.shows(await stage.chat.follow_up(sent, "q2"), "a2.", 90)
        async with Store.open(url) as store:
            await until(lambda: is_idle(store))
        await stage.stop()
    assert [(small_print, buttons) for _, small_print, buttons in visible(stage)] == [("", ())] * 2


@on_slack
async def test_a_server_that_lacks_its_replicas_is_waited_for(stage, store):
    await stage.start()
    sent, _, release = await half_answered(stage)
    await store.redis.config_set("min-replicas-to-write", 1)
    release.set()
    assert (await stage.get("/readyz"))[0] == 503
    await store.redis.config_set("min-replicas-to-write", 0)
    await stage.shows(sent, "so far")
    assert visible(stage) == [("so far", "", ())]
