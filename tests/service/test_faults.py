"""Processes that die, freeze or leave, and platforms that refuse."""

import asyncio
import signal

import pytest

from chinwag.service import worker
from tests.sims.model import Answer
from tests.stage import calling, echo, open_stage
from tests.support import expire_leases, is_idle, until

on_slack = pytest.mark.parametrize("stage", ["slack"], indirect=True)
on_discord = pytest.mark.parametrize("stage", ["discord"], indirect=True)


async def half_answered(stage, text="slow q1"):
    """A question whose first attempt stalls after a few words, its draft, and the event that lets it go on."""
    release = asyncio.Event()
    stage.model.script = lambda _: Answer("so far", hold=release)
    sent = await stage.chat.mention(text)
    draft = await stage.button(sent, "Stop")
    await until(lambda: draft.text == "so far")
    stage.model.script = echo
    return sent, draft, release


async def kill(process, store):
    process.kill()
    await process.wait()
    await expire_leases(store)


def visible(stage):
    return [(it.text, it.small_print, it.buttons) for it in stage.chat.posted if not (it.deleted or it.private)]


async def test_a_restart_finishes_a_killed_reply_in_place_and_still_follows_the_thread(stage, store):
    process = await stage.launch()
    sent, draft, _ = await half_answered(stage)
    await kill(process, store)
    await stage.start()
    await stage.shows(sent, "a1.")
    await stage.shows(await stage.chat.follow_up(sent, "q2"), "a2.")
    assert visible(stage) == [("a1.", "", ()), ("a2.", "", ())]
    assert draft.text == "a1."
    assert stage.asked("q2").text.count("q1") == 1


@on_slack
async def test_a_frozen_worker_is_replaced_and_its_late_edit_is_repaired(stage, store, monkeypatch):
    chat, in_flight, land = stage.chat, asyncio.Event(), asyncio.Event()
    answer = chat._answer

    async def delay_first_edit(method, work):
        if method == "chat.update" and not in_flight.is_set():
            in_flight.set()
            await land.wait()
        return await answer(method, work)

    monkeypatch.setattr(chat, "_answer", delay_first_edit)
    frozen = await stage.launch()
    stage.model.script = lambda _: Answer("stale " * 50, rate=10, stall=True)
    sent = await chat.mention("q1")
    await until(in_flight.is_set)
    frozen.send_signal(signal.SIGSTOP)
    stage.model.script = echo
    await stage.start(["worker"])
    await stage.shows(sent, "a1.")
    land.set()
    await until(lambda: "stale" in chat.screen(sent))
    versions = len(chat.posted[0].versions)
    frozen.send_signal(signal.SIGCONT)
    await stage.shows(sent, "a1.")
    await until(lambda: stage.model.requests[0].abandoned)
    await stage.shows(await chat.follow_up(sent, "q2"), "a2.")
    assert visible(stage) == [("a1.", "", ()), ("a2.", "", ())]
    assert [version.text for version in chat.posted[0].versions[versions:]] == ["a1."]
    assert "stale" not in stage.asked("q2").text


@on_discord
async def test_a_writing_tool_that_may_have_run_is_not_run_again(stage, store):
    stage.offer_orders()
    stage.model.script = calling(("shop__order", {"wait_for": "served"}))
    process = await stage.launch()
    sent = await stage.chat.dm("go")
    await stage.chat.click(await stage.button(sent, "Approve"), "Approve")
    await until(lambda: stage.orders)
    await kill(process, store)
    (stage.folder / "served").touch()
    await stage.start()
    await stage.shows(sent, "finished.")
    assert len(stage.orders) == 1
    assert "outcome is unknown" in stage.model.requests[-1].messages[-1]["content"]


@on_slack
async def test_a_message_that_kills_three_workers_fails_visibly_and_spares_its_neighbour(stage, store):
    def attempts(marker):
        return sum(marker in request.new_text for request in stage.model.requests)

    def script(request):
        is_stuck = "poison" in request.new_text if attempts("q1") > 2 else True
        return Answer("so far", stall=True) if is_stuck and "q2" not in request.new_text else echo(request)

    stage.model.script = script
    await stage.start(["gateway"])
    poison, neighbour = await stage.chat.mention("poison"), await stage.chat.mention("q1", user="bo")
    for death in (1, 2, 3):
        process = await stage.launch("worker")
        await until(lambda: attempts("poison") == death and attempts("q1") >= death % 3)  # noqa: B023
        if attempts("q1") == 3:
            await stage.shows(neighbour, "a1.")
        await kill(process, store)
    await stage.start(["worker"])
    await stage.shows(poison, "crashed three times")
    await stage.shows(neighbour, "a1.")
    await stage.shows(await stage.chat.follow_up(poison, "q2"), "a2.")
    assert len(visible(stage)) == 3


@on_discord
async def test_on_sigterm_a_process_finishes_its_reply_takes_no_other_and_exits_cleanly(stage, store):
    await stage.start(["gateway"])
    process = await stage.launch("worker")
    _, draft, release = await half_answered(stage)
    process.terminate()
    await until(lambda: "Stopping" in stage.log)
    assert await stage.get("/readyz") == (503, "stopping\n")
    await stage.chat.dm("q2")
    await until(lambda: store.redis.zcard(store.key("waiting")))
    release.set()
    assert await process.wait() == 0
    assert (draft.text, draft.buttons, len(stage.model.requests)) == ("so far", (), 1)


@on_slack
async def test_a_reply_that_outlasts_deploy_after_deploy_is_handed_over_each_time(stage, store, monkeypatch):
    monkeypatch.setattr(worker, "DRAIN_SECONDS", 0)
    monkeypatch.setattr("chinwag.store.queue.LEASE_SECONDS", 600)  # so that only a hand-over can pass it on
    await stage.start()
    sent, _, _ = await half_answered(stage)
    stage.model.script = lambda _: Answer("so far", stall=True)
    for deploys in (1, 2, 3):
        await stage.stop()
        await stage.start()
        await until(lambda: len(stage.model.requests) > deploys)  # noqa: B023
    await stage.stop()
    stage.model.script = echo
    await stage.start()
    await stage.shows(sent, "a1.")
    assert visible(stage) == [("a1.", "", ())]


async def test_two_gateways_and_two_workers_answer_once_and_pass_on_stops_and_clicks(stage, store):
    stage.offer_orders()
    for role in ("gateway", "gateway", "worker", "worker"):
        await stage.start([role], limits={"turns_per_worker": 1})
    sent, draft, _ = await half_answered(stage)
    stage.model.script = calling(("shop__order", {}))
    order = await stage.chat.dm("go", user="bo")
    await stage.chat.click(await stage.button(order, "Approve"), "Approve", user="bo")
    await stage.shows(order, "finished.")
    for n, other in enumerate([await stage.chat.mention(f"q{n}", user=f"u{n}") for n in range(6)]):
        await stage.shows(other, f"a{n}.")
    await stage.chat.click(draft, "Stop")
    await stage.shows(sent, "Stopped.")
    await until(lambda: is_idle(store))
    assert (len(visible(stage)), len(stage.model.requests), len(stage.orders)) == (9, 9, 1)


@on_slack
async def test_a_worker_leaves_alone_the_platform_for_which_it_has_no_token(stage, store):
    await stage.start(["gateway"])
    async with open_stage("discord", stage.redis_url, stage.folder) as discord:
        await discord.start()
        sent = await stage.chat.dm("q1")
        await stage.chat.delivered()
        await discord.shows(await discord.chat.dm("q2"), "a2.")
        assert await store.redis.zcard(store.key("waiting")) == 1
        await stage.start(["worker"])
        await stage.shows(sent, "a1.")


@on_discord
async def test_what_was_said_while_no_gateway_was_connected_is_caught_up_on(stage):
    await stage.start()
    thread = await stage.shows(await stage.chat.mention("q1"), "a1.")
    await stage.shows(await stage.chat.dm("q2"), "a2.")
    await stage.stop()
    missed = await stage.chat.follow_up(thread, "q3"), await stage.chat.dm("q4")
    await stage.start()
    await stage.shows(missed[0], "a3.")
    await stage.shows(missed[1], "a4.")
    await stage.chat.drop_sockets(resumable=False)
    await stage.shows(await stage.chat.dm("q5"), "a5.")
    assert sorted(text for text, *_ in visible(stage)) == ["a1.", "a2.", "a3.", "a4.", "a5."]


@pytest.mark.parametrize(
    ("action", "status", "applied"), [("post", 500, True), ("edit", 503, True), ("post", 429, False)]
)
async def test_a_failed_call_neither_loses_nor_doubles_the_reply(stage, store, action, status, applied):
    await stage.start()
    stage.chat.fail(action, status=status, applied=applied)
    sent, _, release = await half_answered(stage)
    release.set()
    await stage.shows(sent, "so far")
    await until(lambda: is_idle(store))
    assert visible(stage) == [("so far", "", ())]


async def test_deleting_a_question_stops_its_reply_and_a_waiting_one_is_never_answered(stage, store):
    await stage.start()
    root = await stage.shows(await stage.chat.mention("q1"), "a1.")
    stage.model.script = lambda _: Answer("so far", stall=True)
    running = await stage.chat.follow_up(root, "q2")
    await stage.button(running, "Stop")
    stage.model.script = echo
    waiting = await stage.chat.follow_up(root, "q3")
    for sent in (waiting, running):
        await until(lambda: store.redis.keys(store.key("seen", f"*{sent.id}")))  # noqa: B023
        await stage.chat.delete(sent)
        await until(lambda: store.redis.keys(store.key("seen", f"*{sent.id}*deletion")))  # noqa: B023
    await until(lambda: stage.model.requests[1].abandoned)
    await stage.shows(await stage.chat.follow_up(root, "q4"), "a4.")
    assert len(stage.model.requests) == 3
    assert "q3" not in stage.asked("q4").text


async def test_deleting_a_reply_ends_its_turn_without_posting_it_again(stage, store):
    await stage.start()
    stage.model.script = lambda _: Answer("word " * 5000, rate=50)
    sent = await stage.chat.mention("q1")
    await stage.chat.delete(await stage.button(sent, "Stop"))
    await until(lambda: stage.model.requests[0].abandoned)
    stage.model.script = echo
    await stage.shows(await stage.chat.follow_up(sent, "q2"), "a2.")
    assert visible(stage) == [("a2.", "", ())]


@on_slack
async def test_an_answer_to_a_deleted_thread_does_not_stay_in_the_channel(stage, store):
    async def delete_the_root(request):
        del stage.chat._messages[sent.id]  # the event is yet to come
        return echo(request)

    await stage.start()
    stage.model.script = delete_the_root
    sent = await stage.chat.mention("q1")
    await until(lambda: stage.chat.posted)
    await until(lambda: is_idle(store))
    assert visible(stage) == []


@on_discord
async def test_a_reply_whose_thread_is_deleted_ends_there(stage, store):
    await stage.start()
    sent, _, release = await half_answered(stage)
    del stage.chat.channels[sent.thread]
    release.set()
    await until(lambda: is_idle(store))
    await stage.shows(await stage.chat.mention("q2"), "a2.")
    assert len(stage.chat.posted) == 2


@on_discord
async def test_a_reply_whose_thread_is_archived_is_posted_anew_once(stage, store):
    await stage.start()
    sent, draft, release = await half_answered(stage)
    await stage.chat.archive(sent)
    release.set()
    await until(lambda: is_idle(store))
    assert (draft.deleted, visible(stage)) == (True, [("so far", "", ())])


async def test_a_lost_permission_ends_the_turn_and_the_log_names_the_fix(stage, store, caplog):
    await stage.start()
    sent = await stage.shows(await stage.chat.mention("q1"), "a1.")
    slack = stage.chat.name == "slack"
    stage.chat.refuse(*(("chat.postMessage", "not_in_channel") if slack else ("post", 50013)))
    await stage.chat.follow_up(sent, "q2")
    await until(lambda: ("Invite" if slack else "Send Messages") in caplog.text)
    await stage.shows(await stage.chat.follow_up(sent, "q3"), "a3.")
    assert len(visible(stage)) == 2


async def test_one_busy_person_starves_nobody_and_whoever_waits_long_is_told_once(stage, store, monkeypatch):
    monkeypatch.setattr(worker, "LONG_WAIT_SECONDS", 0)
    await stage.start(limits={"turns_per_worker": 1})
    _, _, release = await half_answered(stage, "slow")
    for n in range(12):
        await stage.chat.mention(f"q{n}", user="bo", channel=f"c{n}")
    await stage.chat.dm("q98", user="outsider")
    await until(lambda: store.redis.zrange(store.key("waiting"), 12, 12))
    late = await stage.shows(await stage.chat.dm("q99", user="cy"), "in the queue")
    await until(lambda: sum(posted.text == worker.BUSY for posted in stage.chat.posted) >= 2)
    assert len(stage.model.requests) == 1
    release.set()
    await stage.shows(late, "a99.")
    await until(lambda: is_idle(store))
    assert stage.model.requests.index(stage.asked("q99")) == 5  # after the running turn and four of the twelve
    assert len(stage.model.requests) == 14
    assert sum(it.text == worker.BUSY for it in stage.chat.posted) == 2
