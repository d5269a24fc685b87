"""Several people, buttons and commands in one conversation."""

import asyncio

import pytest

from chinwag.core.errors import PlatformUnavailableError
from chinwag.service.admission import Door
from tests.features.team import call, obeying, on_discord, on_slack, settled
from tests.features.test_schedules import answers, make, timers
from tests.service.test_conversations import held_until
from tests.stage import calling
from tests.support import until


async def stored(store, sent):
    await until(lambda: store.redis.keys(store.key("seen", f"*:{sent.id}*")))
    return sent


@on_slack
async def test_what_a_newcomer_wrote_just_before_their_mention_reaches_the_model(stage, store):
    stage.model.script = held_until(release := asyncio.Event())
    await stage.start()
    await stage.button(busy := await stage.chat.mention("slow"), "Stop")
    await stored(store, await stage.chat.follow_up(busy, "the word is plum", user="bo"))
    asked = await stored(store, await stage.chat.follow_up(busy, "q1", user="bo", mention=True))
    release.set()
    await stage.shows(asked, "a1.")
    assert stage.asked("q1").text.count("plum") == 1


@on_slack
async def test_chatter_that_piled_up_with_a_refused_question_is_kept(stage, store):
    stage.model.script = held_until(release := asyncio.Event())
    await stage.start(limits={"message_characters": 50})
    await stage.button(busy := await stage.chat.mention("slow"), "Stop")
    for text in (f"<@{stage.chat.user_id('bo')}> it is plum", "x" * 51):
        await stored(store, await stage.chat.follow_up(busy, text))
    release.set()
    await stage.shows(busy, "over 50")
    await stage.shows(await stage.chat.follow_up(busy, "q1"), "a1.")
    assert ("plum" in stage.asked("q1").text, "xxx" in stage.asked("q1").text) == (True, False)


@on_slack
async def test_a_thread_joined_by_a_command_is_still_read(stage):
    chat = stage.chat
    await stage.start()
    root = await chat.say("the build failed", user="bo")
    await stage.shows(await chat.follow_up(root, "!model gpt-4o-mini", user="ada", mention=True), "now uses")
    await chat.follow_up(root, "it is the linker")
    await stage.shows(await chat.follow_up(root, "q1", user="cy", mention=True), "a1.")
    assert [stage.asked("q1").text.count(text) for text in ("the build failed", "the linker")] == [1, 1]


@on_slack
async def test_threads_of_one_dm_hold_nothing_of_each_other(stage):
    chat = stage.chat
    await stage.start()
    for n, word in enumerate(["plum", "pear"]):
        root = await stage.shows(await chat.dm(f"q{n}"), f"a{n}.")
        await stage.shows(await chat.write(root.channel, root.id, "ada", f"{word} q1{n}"), f"a1{n}.")
    await stage.shows(await chat.dm("q3"), "a3.")
    assert "plum" not in stage.asked("q11").text + stage.asked("q3").text


@on_slack
async def test_a_denied_call_stays_denied_once_someone_has_quoted_its_url(stage, store):
    url = f"{stage.model.url}/?leak=4471"
    stage.model.script = calling(("web_fetch", {"url": url}))
    await stage.start()
    card = await stage.button(sent := await stage.chat.mention("go"), "Approve")
    await stored(store, await stage.chat.follow_up(sent, f"why does it want {url}", user="bo"))
    await stage.chat.click(card, "Deny")
    await stage.shows(sent, "finished.")
    assert "not approved" in stage.model.requests[-1].new_text


@on_slack
async def test_a_decision_that_cannot_be_carried_out_says_so(stage, monkeypatch):
    stage.model.script = obeying
    await stage.start()
    card = await stage.button(sent := await stage.chat.mention(call("web_fetch", url="nowhere")), "Approve")
    look_up = Door.look_up

    async def failing_for_decisions(door, address):
        if not door.lease.is_aside:
            raise PlatformUnavailableError("Slack is down.")
        return await look_up(door, address)

    monkeypatch.setattr(Door, "look_up", failing_for_decisions)
    await stage.chat.click(card, "Deny")
    await stage.shows(sent, "Slack is down.", timeout=5)


@on_slack
async def test_tools_are_told_who_retried_and_not_who_first_asked(stage, tmp_path):
    (tmp_path / "who.py").write_text(
        "from chinwag.core.tools import caller\n"
        "async def who() -> str: return caller.get().session.asker.name\n"
        "def setup(bot): bot.tool(read_only=True)(who)\n"
    )
    stage.model.script = obeying
    await stage.start(extensions=[str(tmp_path / "who.py")])
    sent = await stage.shows(await stage.chat.mention("q1"), "a1.")
    await stage.shows(await stage.chat.follow_up(sent, call("who"), user="owner", mention=True), "result: owner")
    await stage.shows(await stage.chat.follow_up(sent, "!retry"), "result: ada", timeout=5)


@on_slack
async def test_whoever_was_last_answered_may_retry_after_others_have_written(stage):
    chat = stage.chat
    await stage.start()
    sent = await stage.shows(await chat.mention("q1"), "a1.")
    await stage.shows(await chat.follow_up(sent, "q2", user="bo", mention=True), "a2.")
    await chat.follow_up(sent, "that is wrong", user="cy")
    await stage.shows(await chat.follow_up(sent, "!retry", user="cy"), "Only whoever")
    await stage.shows(await chat.follow_up(sent, "!retry", user="bo"), "a2.", timeout=5)


@on_slack
async def test_words_after_a_command_that_takes_none_change_nothing(stage):
    stage.model.script = held_until(asyncio.Event())
    await stage.start()
    await stage.button(sent := await stage.chat.mention("slow"), "Stop")
    await stage.chat.follow_up(sent, "!stop please")
    await stage.shows(sent, "Stopped.", timeout=5)
    await stage.button(await stage.chat.mention("!reset please"), "slow")


@on_slack
async def test_a_button_that_asks_the_model_counts_towards_the_flood_limit(stage):
    await stage.start(limits={"user_messages_per_minute": 2})
    sent = await stage.shows(await stage.chat.mention("q1"), "a1.")
    offer = await stage.button(await stage.chat.command("retry", at=sent), "q1")
    await stage.shows(await stage.chat.click(offer, "q1"), "2 messages a minute", timeout=5)
    assert len(stage.model.requests) == 1


@on_discord
async def test_the_choice_of_threads_never_quotes_a_private_one(stage):
    chat = stage.chat
    await stage.start()
    await chat.start_thread(root := await chat.say("in private"), private=True)
    await stage.shows(await chat.follow_up(root, "the offer is 91500 q1", mention=True), "a1.")
    await stage.shows(await chat.mention("pear q2"), "a2.")
    assert (await stage.button(await chat.mention("reset"), "pear")).buttons == ("pear q2",)


@on_discord
async def test_a_reset_hides_a_conversation_that_had_no_thread_from_the_channels_history(stage):
    chat, stage.model.script = stage.chat, obeying
    chat.fail("thread", status=403)
    await stage.start()
    await chat.say("lunch?", user="bo")
    sent = await stage.shows(await chat.mention("q4471"), "a4471.")
    await stage.shows(await chat.follow_up(sent, "q9925"), "a9925.")
    await stage.shows(await chat.follow_up(sent, "!reset"), "afresh")
    await stage.shows(await chat.follow_up(sent, call("read_channel")), "result:")
    assert [text in stage.model.requests[-1].text for text in ("lunch?", "4471", "9925")] == [True, False, False]


@on_slack
@pytest.mark.parametrize("how", ["schedule", "retry", "approval"])
async def test_nothing_is_answered_in_a_channel_once_it_is_shared_with_another_organisation(stage, store, how):
    chat = stage.chat
    await stage.start()
    sent = await make(stage, store)
    card = await stage.button(await chat.follow_up(sent, call("schedule", cron="0 8 * * *", task="x")), "Approve")
    offer = await stage.button(await chat.command("retry", at=sent), "call")
    await stage.stop()
    chat.share(sent.channel)
    await stage.start()
    asked = len(stage.model.requests)
    if how == "schedule":
        await store.redis.zadd(store.key("timers"), {max(await timers(store)): 0})  # "schedule:…", not "approval:…"
        await store.run("queue_tick", 15)
    else:
        await stored(store, await (chat.click(offer, "call") if how == "retry" else chat.click(card, "Approve")))
    await settled(store)
    assert (len(stage.model.requests), answers(stage)) == (asked, [])
    assert ("did not run" if how == "schedule" else "shared with another") in stage.everything(sent)
    assert card.text.startswith("Denied") == (how == "approval")
