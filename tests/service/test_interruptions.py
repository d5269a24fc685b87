"""A stop, a deletion or a takeover that arrives at an awkward step of a turn."""

import asyncio

import pytest

from chinwag.platforms.slack.platform import SlackPlatform
from chinwag.service import worker
from chinwag.store.queue import Queue
from tests.features.team import call, is_summary, obeying, on_slack, settled
from tests.features.test_erasure import picture
from tests.sims.model import Answer
from tests.stage import echo
from tests.support import until

pytestmark = on_slack


@pytest.fixture
def downloads(monkeypatch):
    """Each file named "slow…" takes until this is set."""
    release, download = asyncio.Event(), SlackPlatform.download
    release.began = False

    async def slowly(platform, attachment, max_bytes):
        if attachment.name.startswith("slow"):
            release.began = True
            await release.wait()
        return await download(platform, attachment, max_bytes)

    monkeypatch.setattr(SlackPlatform, "download", slowly)
    yield release
    release.set()


async def hand_over(stage, monkeypatch):
    monkeypatch.setattr(worker, "DRAIN_SECONDS", 0)
    await stage.stop()
    await stage.start()


async def test_a_stop_does_not_wait_for_a_download_and_keeps_the_question(stage, downloads):
    await stage.start()
    sent = await stage.chat.dm("q1", files={"slow.txt": b"notes"})
    await until(lambda: downloads.began)
    await stage.chat.dm("stop")
    await stage.shows(sent, "Stopped.", timeout=5)
    assert stage.model.requests == []
    await stage.shows(await stage.chat.dm("!retry"), "a1.")
    assert "Skipped slow.txt" in stage.asked("q1").text


async def test_a_message_deleted_while_its_files_are_read_leaves_no_image(stage, store, downloads):
    await stage.start()
    sent = await stage.chat.dm("q1", files=picture() | {"slow.txt": b"notes"})
    await until(lambda: downloads.began)
    await stage.chat.delete(sent)
    await until(lambda: store.redis.keys(store.key("deleted", "*")))
    downloads.set()
    await settled(store)
    assert await store.redis.keys(store.key("image", "*")) == []


@pytest.mark.parametrize(("command", "said"), [("!stop", "Stopped."), ("!reset", "afresh")])
async def test_a_stop_or_a_reset_ends_a_summary_that_was_asked_for(stage, command, said):
    stage.model.script = lambda it: Answer("so far", stall=True) if is_summary(it) else echo(it)
    await stage.start()
    await stage.shows(await stage.chat.dm("q1"), "a1.")
    await stage.chat.dm("!compact")
    await until(lambda: is_summary(stage.model.requests[-1]))
    await stage.shows(await stage.chat.dm(command), said, timeout=5)
    await until(lambda: stage.model.requests[-1].abandoned)


async def test_a_retry_that_is_taken_over_repeats_no_writing_tool(stage, monkeypatch):
    await stage.start()
    stage.model.script = lambda _: Answer("Bad key", status=401)
    sent = await stage.shows(await stage.chat.dm(call("send_file", name="a.txt", text="a")), "key")
    stage.model.script = lambda it: Answer("so far", stall=True) if it.after_tools else obeying(it)
    await stage.chat.dm("!retry")
    await until(lambda: stage.model.requests[-1].after_tools)
    stage.model.script = obeying
    await hand_over(stage, monkeypatch)
    await stage.shows(sent, "result: Sent")
    assert sum(len(posted.files) for posted in stage.chat.posted) == 1


async def test_an_answer_that_was_cut_off_still_says_so_after_a_takeover(stage, store, monkeypatch):
    stage.model.script = lambda _: Answer("The three steps are", finish=None)
    await stage.start()
    with monkeypatch.context() as patch:
        patch.setattr(Queue, "finish", lambda *_: asyncio.Event().wait())
        sent = await stage.shows(await stage.chat.dm("q1"), "Cut off")
    await hand_over(stage, monkeypatch)
    await settled(store)
    assert "Cut off" in stage.everything(sent)
    assert len(stage.model.requests) == 1


async def test_a_long_turn_keeps_renewing_its_lease(stage, store):
    async def idle_milliseconds():
        (held,) = await store.redis.xpending_range(store.key("ready", "slack"), "workers", "-", "+", 1)
        return held["time_since_delivered"]

    async def was_renewed():
        seen.append(await idle_milliseconds())
        return seen[-1] < max(seen)

    seen, release = [], asyncio.Event()
    stage.model.script = lambda _: Answer("so far", hold=release)
    await stage.start()
    await stage.button(sent := await stage.chat.dm("q1"), "Stop")
    await until(was_renewed)
    release.set()
    await stage.shows(sent, "so far")
    assert len(stage.model.requests) == 1


async def test_a_draft_is_closed_if_its_asker_is_refused_by_the_worker_that_takes_over(stage, monkeypatch):
    stage.model.script = lambda _: Answer("so far", stall=True)
    await stage.start()
    draft = await stage.button(await stage.chat.mention("q1"), "Stop")
    stage.settings["access"] = {"deny": {"people": [stage.chat.user_id("ada")]}}
    await hand_over(stage, monkeypatch)
    await until(lambda: "interrupted" in draft.text and not draft.buttons)
    assert len(stage.model.requests) == 1
