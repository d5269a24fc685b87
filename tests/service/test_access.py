import pytest

from tests.support import until


async def test_an_outsider_is_told_once_and_never_reaches_the_model(stage, caplog):
    caplog.set_level("INFO", "chinwag")
    await stage.start()
    sent = await stage.shows(await stage.chat.dm("q1", user="outsider"), "only answer members")
    await stage.chat.dm("q2", user="outsider")
    await until(lambda: caplog.text.count("Refused") == 2)
    await stage.stop()
    assert len(stage.chat.replies(sent)) == 1
    assert stage.model.requests == []


@pytest.mark.parametrize("stage", ["slack"], indirect=True)
async def test_guests_and_shared_channels_get_in_only_when_listed(stage):
    chat = stage.chat
    await stage.start(access={"guests": [chat.user_id("guest-bo")], "shared_channels": [chat.channel_id("shared-a")]})
    await stage.shows(await chat.dm("q1", user="guest-bo"), "a1.")
    await stage.shows(await chat.mention("q2", channel="shared-a"), "a2.")
    await stage.shows(await chat.dm("q3", user="guest-cy"), "only answer members")
    await chat.mention("q4", channel="shared-b")
    await until(lambda: any("shared with another" in posted.text for posted in chat.posted))
    assert len(stage.model.requests) == 2


async def test_deny_beats_allow_and_a_denied_channel_hears_nothing(stage):
    chat = stage.chat
    allow = {"groups": [chat.group_id("staff", members=["ada", "bo"])]}
    deny = {"people": [chat.user_id("bo")], "channels": [chat.channel_id("quiet")]}
    await stage.start(access={"allow": allow, "deny": deny})
    await chat.mention("q1", channel="quiet")
    await stage.shows(await chat.dm("q2", user="bo"), "not among")
    await stage.shows(await chat.dm("q3", user="cy"), "not among")
    await stage.shows(await chat.mention("q4"), "a4.")
    await stage.stop()
    assert len(stage.model.requests) == 1
    assert len(chat.posted) == 3


async def test_a_flood_is_cut_off_for_that_person_only(stage):
    await stage.start(limits={"user_messages_per_minute": 2})
    for n in (1, 2):
        await stage.shows(await stage.chat.dm(f"q{n}"), f"a{n}.")
    await stage.shows(await stage.chat.dm("q3"), "2 messages a minute")
    await stage.shows(await stage.chat.dm("q4", user="bo"), "a4.")
    await stage.stop()
    assert len(stage.model.requests) == 3


async def test_a_message_past_the_size_limit_is_refused(stage):
    await stage.start(limits={"message_characters": 50})
    await stage.shows(await stage.chat.dm("x" * 51), "over 50 characters")
    await stage.shows(await stage.chat.dm("q1"), "a1.")
    assert "xxx" not in stage.asked("q1").text


async def test_a_failed_look_up_is_retried_rather_than_refused(stage):
    await stage.start()
    stage.chat.fail("look_up", times=4)
    await stage.shows(await stage.chat.dm("q1"), "a1.")
