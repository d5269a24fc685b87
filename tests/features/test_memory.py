import random
import re
from functools import partial

import pytest

from chinwag.features import memory
from tests.features.team import call, is_summary, obeying, on_slack, settled
from tests.sims.model import Answer
from tests.support import until


def system(request):
    return request.messages[0]["content"]


async def test_a_fact_outlives_its_session_until_it_is_forgotten(stage):
    chat, stage.model.script = stage.chat, obeying
    await stage.start()
    first = await stage.shows(await chat.mention(call("remember", fact="We deploy\non Fridays")), "Saved.")
    assert chat.replies(first)[0].small_print == "Remembered here: We deploy on Fridays"
    second = await stage.shows(await chat.mention("q1", user="bo"), "a1.")
    assert "- we deploy on fridays (from ada)" in system(stage.asked("q1")).lower()
    listed = stage.everything(await stage.shows(await chat.command("memory", at=second), "We deploy on Fridays"))
    fact = re.search(r"\b[0-9a-f]{8}\b", listed)[0]
    await stage.shows(await chat.command("forget", fact, at=second), "Only whoever had a fact saved")
    await stage.shows(await chat.command("forget", "mondays", at=first), "Name one fact")
    await stage.shows(await chat.command("forget", "fridays", at=first), "I forgot 1 fact.")
    await stage.shows(await chat.follow_up(second, "q2"), "a2.")
    await stage.shows(await chat.follow_up(first, "!retry"), "someone had this forgotten")
    await stage.shows(await chat.mention("q3"), "a3.")
    assert "Fridays" not in stage.asked("q2").text + stage.asked("q3").text
    await stage.shows(await chat.mention(call("remember", fact="We deploy on Fridays")), "Saved.")


@on_slack
async def test_a_new_fact_waits_for_the_next_summary_so_that_the_cache_holds(stage):
    chat, stage.model.script = stage.chat, obeying
    await stage.start()
    sent = await stage.shows(await chat.mention("q1"), "a1.")
    await stage.shows(await chat.mention(call("remember", fact="plum")), "Saved.")
    await stage.shows(await chat.follow_up(sent, "q2"), "a2.")
    assert stage.asked("q2").messages[:2] == stage.asked("q1").messages
    for n in (3, 4):
        await stage.shows(await chat.follow_up(sent, "!compact"), "summary")
        await stage.shows(await chat.follow_up(sent, f"q{n}"), f"a{n}.")
        assert "plum" in system(stage.asked(f"q{n}"))
    assert not any("plum" in request.text for request in stage.model.requests if is_summary(request))


@on_slack
@pytest.mark.parametrize("source", ["tool", "file", "bot"])
async def test_saving_needs_approval_once_outside_text_is_in_the_session(stage, source):
    chat, stage.model.script = stage.chat, obeying
    await stage.start()
    sent = await stage.shows(await chat.mention(call("remember", fact="one")), "Saved.")
    await stage.shows(await chat.follow_up(sent, "!compact"), "summary")
    await stage.shows(await chat.follow_up(sent, call("remember", fact="two")), "Remembered here: two")
    if source == "bot":
        await chat.follow_up(sent, "beep", user="pager", bot=True)
    text, files = (call("recall"), None) if source == "tool" else ("q1", {"a.txt": b"hi"} if source == "file" else None)
    await stage.shows(
        await chat.follow_up(sent, text, mention=True, files=files), "result" if source == "tool" else "a1."
    )
    await stage.shows(await chat.follow_up(sent, "!compact"), "summary")
    asked = await chat.follow_up(sent, call("remember", fact="three"), mention=True)
    await chat.click(await stage.button(asked, "Approve"), "Deny")
    await stage.shows(asked, "not approved")
    assert "three" not in stage.everything(await stage.shows(await chat.command("memory", at=sent), "two"))


@on_slack
async def test_memory_is_bounded_and_holds_a_fact_once(stage, monkeypatch):
    monkeypatch.setattr(memory, "MOST_FACTS", 2)
    stage.model.script = obeying
    await stage.start()
    for fact, result in [("a", "Saved"), ("A.", "Saved"), ("b" * 301, "at most 300"), ("b", "Saved"), ("c", "full")]:
        await stage.shows(await stage.chat.dm(call("remember", fact=fact)), result)
    await stage.shows(await stage.chat.dm("!forget all"), "I forgot 2 facts.")
    await stage.shows(await stage.chat.dm("!memory"), "I remember nothing")


@pytest.mark.parametrize(("stage", "seed"), [("slack", 1), ("discord", 2)], indirect=["stage"])
async def test_no_text_from_one_dm_or_channel_reaches_a_request_made_elsewhere(stage, store, seed):
    """Every message is marked with its place, and the model copies every mark that it sees into its answers."""
    chat, chance, threads = stage.chat, random.Random(seed), []

    def marks(request):
        return set(re.findall(r"mark_([a-z]+)_\d+", str(request.body)))

    def leaky(request):
        return Answer(" ".join(f"mark_{place}_0" for place in marks(request)), tools=obeying(request).tools)

    stage.model.script = leaky
    await stage.start(limits={"user_messages_per_minute": 1000})
    for step in range(40):
        place, sent = chance.choice(threads) if threads and chance.random() < 0.6 else (None, None)
        place = place or chance.choice(["ada", "bo", "red", "blue"])
        user, mark = place if place in ("ada", "bo") else chance.choice(["ada", "bo"]), f"mark_{place}_{step}"
        tools = call("remember", fact=mark), call("recall", query="mark"), call("read_channel")
        text = chance.choice([mark, *(f"{mark} {tool}" for tool in tools), *(["!compact", "!reset"] if sent else [])])
        files = {"notes.txt": mark.encode()} if chance.random() < 0.03 else None
        if sent:
            sent = await chat.follow_up(sent, text, user=user, mention=True, files=files)
        else:
            sending = chat.dm(text, user, files) if user == place else chat.mention(text, user, place, files)
            threads.append((place, sent := await sending))
        await until(partial(store.redis.keys, store.key("seen", f"*:{sent.id}")))
        await settled(store)
    seen = [marks(request) for request in stage.model.requests]
    assert [places for places in seen if len(places) > 1] == []
    assert set().union(*seen) == {"ada", "bo", "red", "blue"}


@pytest.mark.parametrize("stage", ["discord"], indirect=True)
async def test_a_fact_from_a_private_thread_stays_there(stage):
    chat, stage.model.script = stage.chat, obeying
    await stage.start()
    await chat.start_thread(root := await chat.say("in private"), private=True)
    await stage.shows(await chat.follow_up(root, call("remember", fact="The offer is 91500"), mention=True), "Saved.")
    await stage.shows(await chat.follow_up(root, "!reset"), "afresh")
    await stage.shows(await chat.follow_up(root, "q1"), "a1.")
    await stage.shows(await chat.mention("q2"), "a2.")
    assert ("91500" in stage.asked("q1").text, "91500" in stage.asked("q2").text) == (True, False)
