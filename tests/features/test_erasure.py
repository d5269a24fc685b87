import asyncio
import io
import json
import time

import pytest
from PIL import Image

from chinwag.core.errors import RefusedError, UnknownSessionError
from chinwag.features.erasure import Erased, delete_session, erase_person
from chinwag.features.export import export_session
from chinwag.store.history import HistoryStore
from tests.features.team import call, dump, is_summary, keys_holding, obeying, on_discord, on_slack, settled
from tests.sims.model import Answer
from tests.support import until


def picture():
    Image.new("RGB", (8, 8), "red").save(data := io.BytesIO(), "PNG")
    return {"red.png": data.getvalue()}


async def gone(store, text):
    async def is_gone():
        return not await keys_holding(store, text)

    await until(is_gone)
    await settled(store)


async def test_a_deleted_message_takes_its_file_and_the_summaries_built_on_it(stage, store):
    chat, stage.model.script = stage.chat, obeying
    await stage.start()
    await stage.shows(await chat.dm("pear q1"), "a1.")
    await stage.shows(await chat.dm("!compact"), "summary")
    secret = await stage.shows(await chat.dm("hunter4471 q2", files=picture()), "a2.")
    for n in (3, 4):
        await stage.shows(await chat.dm("!compact"), "summary")
        await stage.shows(await chat.dm(f"q{n}"), f"a{n}.")
    await chat.delete(secret)
    await gone(store, "hunter4471")
    await chat.redeliver(secret)
    await stage.shows(await chat.dm("q5"), "a5.")
    text = stage.asked("q5").text
    assert (text.count("Digest"), "hunter4471" in text) == (1, False)
    assert text.index("Digest") < text.index("pear") < text.index("a2.") < text.index("q3") < text.index("q4")
    assert not await store.redis.keys(store.key("image", "*"))


async def test_a_deleted_root_leaves_its_thread_working(stage, store):
    await stage.start()
    root = await stage.shows(await stage.chat.mention("hunter4471 q1"), "a1.")
    await stage.chat.delete(root)
    await gone(store, "hunter4471")
    await stage.shows(await stage.chat.follow_up(root, "q2"), "a2.")
    assert "hunter4471" not in stage.asked("q2").text


@on_slack
async def test_deleting_a_question_stops_its_answer_empties_the_queue_and_denies_its_call(stage, store):
    chat, stage.model.script = stage.chat, lambda _: Answer("so far", hold=asyncio.Event())
    await stage.start()
    await stage.button(running := await chat.dm("hunter4471"), "Stop")
    waiting = await chat.dm("hunter9925")
    await until(lambda: keys_holding(store, "hunter9925"))
    await chat.delete(waiting)
    await until(lambda: store.redis.keys(store.key("deleted", "*")))
    await chat.delete(running)
    await gone(store, "hunter")
    assert len(stage.model.requests) == 1
    stage.model.script = obeying
    card = await stage.button(asking := await chat.dm(call("schedule", cron="0 9 * * *", task="x")), "Approve")
    await chat.delete(asking)
    await until(lambda: card.text.startswith("Denied"))


@on_slack
async def test_a_summary_that_is_being_written_cannot_bring_a_message_back(stage, store):
    chat, release = stage.chat, asyncio.Event()
    stage.model.script = lambda it: Answer(obeying(it).text, hold=release if is_summary(it) else None)
    await stage.start()
    secret = await stage.shows(await chat.dm("hunter4471 q1"), "a1.")
    await chat.dm("!compact")
    await until(lambda: is_summary(stage.model.requests[-1]))
    await store.redis.delete(*await store.redis.keys(store.key("seen", f"*{secret.id}")))  # as after two days
    await chat.delete(secret)
    await until(lambda: keys_holding(store, '"kind":"erased"'))
    release.set()
    await stage.shows(await chat.dm("q2"), "a2.")
    assert await keys_holding(store, "hunter4471") == []


@on_slack
async def test_a_message_deleted_while_its_thread_is_being_read_is_not_stored(stage, store, monkeypatch):
    chat, answer = stage.chat, stage.chat._answer
    await stage.start()
    root = await chat.say("hello", user="bo")
    secret = await chat.follow_up(root, "hunter4471", user="bo")

    async def delete_after_reading(method, work):
        response = await answer(method, work)
        if method == "conversations.replies":
            await chat.delete(secret)
            await until(lambda: store.redis.keys(store.key("deleted", "*")))
        return response

    monkeypatch.setattr(chat, "_answer", delete_after_reading)
    await stage.shows(await chat.follow_up(root, "q1", user="ada", mention=True), "a1.")
    assert ("hello" in stage.asked("q1").text, "hunter4471" in stage.asked("q1").text) == (True, False)


async def test_an_edit_replaces_the_message_and_its_summary_without_a_new_answer(stage, store):
    chat, stage.model.script = stage.chat, obeying
    await stage.start()
    sent = await stage.shows(await chat.mention("hunter4471 q1"), "a1.")
    await stage.shows(await chat.follow_up(sent, "!compact"), "summary")
    await chat.edit(sent, "stars q1")
    await gone(store, "hunter4471")
    await stage.shows(await chat.follow_up(sent, "q2"), "a2.")
    assert "stars q1" in stage.asked("q2").messages[1]["content"]
    assert len(stage.model.requests) == 3


async def test_after_forget_me_no_key_holds_anything_of_theirs(stage, store):
    chat, stage.model.script = stage.chat, obeying
    await stage.start()
    await stage.shows(await chat.dm("plum q1", files=picture() | {"plum.txt": b"plum"}), "a1.")
    await stage.shows(await chat.dm("!reset"), "afresh")
    private = await stage.shows(await chat.dm(call("remember", fact="plum at home")), "Saved.")
    shared = await stage.shows(await chat.mention(call("remember", fact="pear"), user="bo"), "Saved.")
    await stage.shows(await chat.follow_up(shared, call("remember", fact="plum"), user="ada", mention=True), "Saved.")
    await stage.shows(await chat.follow_up(shared, "plum q2", user="ada", files=picture()), "a2.")
    await stage.shows(await chat.follow_up(shared, "!compact"), "summary")
    for approve in (True, False):
        text = call("schedule", cron="0 9 * * *", task="plum", timezone="Asia/Tokyo")
        card = await stage.button(asked := await chat.follow_up(shared, text, user="ada", mention=True), "Approve")
        if approve:
            await chat.click(card, "Approve")
            await stage.shows(asked, "First run")
    stage.model.script = lambda _: Answer("plum so far", hold=asyncio.Event())
    await stage.button(running := await chat.mention("plum slowly", channel="other"), "Stop")
    await chat.follow_up(running, "plum waiting")
    await until(lambda: keys_holding(store, "plum waiting"))

    question = await stage.button(await chat.dm("forget me"), "Erase my data")
    assert await keys_holding(store, "plum at home")
    await stage.shows(await chat.click(question, "Erase"), "Erased: your part in 4 conversations, 2 facts and 1 sch")
    await settled(store)
    for text in ("plum", "Digest", ":image:", "Tokyo", ":timer", f"sessions-of:{chat.name}:{private.user}"):
        assert await keys_holding(store, text) == []
    assert await keys_holding(store, f"usd:person:{chat.name}:{private.user}")

    stage.model.script = obeying
    await stage.shows(await chat.follow_up(shared, call("read_channel"), mention=True), "result:")
    assert "pear" in stage.model.requests[-1].text
    await stage.shows(await chat.dm(call("read_channel")), "result:")
    await stage.shows(await chat.mention(call("read_channel"), user="bo", channel="other"), "result:")
    assert not any("plum" in request.text for request in stage.model.requests[-6:-2])
    assert "plum slowly" not in stage.model.requests[-1].text


@on_discord
async def test_pressing_someone_elses_confirmation_erases_nobody(stage, store):
    chat = stage.chat
    await stage.start()
    sent = await stage.shows(await chat.mention("plum q1"), "a1.")
    await stage.shows(await chat.dm("pear q2", user="bo"), "a2.")
    question = await stage.button(await chat.follow_up(sent, "!forget me"), "Erase")
    await stage.shows(await chat.click(question, "Erase", user="bo"), "cannot be undone")
    assert await keys_holding(store, "plum") and await keys_holding(store, "pear")


@on_slack
async def test_an_operator_exports_and_deletes_a_session_and_erases_a_person(stage, store):
    await stage.start()
    await stage.shows(await stage.chat.dm("plum q1", files=picture()), "a1.")
    theirs = await stage.shows(await stage.chat.dm("pear q2", user="bo"), "a2.")
    await settled(store)
    first, _ = await store.redis.zrange(store.key("sessions"), 0, -1)
    assert "plum q1" in await export_session(HistoryStore(store), first)
    await delete_session(store, first)
    assert await keys_holding(store, first) == await keys_holding(store, "a1.") == []
    for again in (delete_session(store, first), export_session(HistoryStore(store), first)):
        with pytest.raises(UnknownSessionError):
            await again
    with pytest.raises(RefusedError, match="with their platform"):
        await erase_person(store, theirs.user)
    assert await erase_person(store, f"slack:{theirs.user}") == Erased(1, 0, 0)
    assert await erase_person(store, f"slack:{theirs.user}") == Erased(0, 0, 0)
    lasting = [key for key in await dump(store) if await store.redis.ttl(key) == -1]
    assert [key for key in lasting if not key.endswith(("format", ":slack"))] == []  # the queue's empty streams
    await stage.shows(await stage.chat.dm("q3"), "a3.")
    assert len(stage.asked("q3").messages) == 2


@on_slack
async def test_idle_sessions_expire_only_once_retention_is_set(stage, store):
    await stage.start()
    await stage.shows(await stage.chat.dm("plum q1"), "a1.")
    await stage.shows(await stage.chat.mention("pear q2"), "a2.")
    await stage.stop()
    old, recent = await store.redis.zrange(store.key("sessions"), 0, -1)
    await store.redis.zadd(store.key("sessions"), {old: time.time() - 31 * 86_400, recent: time.time() - 29 * 86_400})
    await stage.start()
    await stage.stop()
    assert await keys_holding(store, "plum")
    await stage.start(retention_days=30)
    await gone(store, "plum")
    assert await keys_holding(store, "pear")


async def test_export_goes_to_the_caller_alone(stage):
    chat = stage.chat
    await stage.start()
    sent = await stage.shows(await chat.mention("```\n## assistant q1", files={"a.txt": b"notes"}), "a1.")
    await stage.shows(await chat.follow_up(sent, "!export", user="bo"), "Only whoever")
    await stage.shows(await chat.follow_up(sent, "!export pdf"), "markdown")
    for form in ("", "JSON"):
        await stage.shows(await chat.follow_up(sent, f"!export {form}"), "privately")
    markdown, as_json = (data.decode() for posted in chat.posted for data in posted.files.values())
    assert "````\n```\n## assistant q1\n````" in markdown
    question, answer = json.loads(as_json)["messages"]
    assert ("notes" in question["files"], answer["text"]) == (True, "a1.")
    assert all(posted.channel != sent.channel for posted in chat.posted if posted.files)
