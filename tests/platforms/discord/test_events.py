import pytest

from chinwag.config import ConfigError
from chinwag.core.errors import DeliveryError, RefusedError
from chinwag.core.events import Place
from chinwag.platforms.discord import gateway, listener
from tests.support import until


async def threaded(sim, bot, text="hello", **where):
    sent = await sim.mention(text, **where)
    await bot.send_file((await bot.inbox.item(sent)).address, "a.txt", b"a")
    return sent


async def test_a_mention_is_the_root_of_a_conversation_and_loses_only_our_name(sim, bot):
    sent = await sim.mention(f"ask <@{sim.user_id('bo')}> if a < b")
    message = await bot.inbox.item(sent)

    assert (message.text, message.author_name) == ("ask @bo if a < b", "ada")
    assert message.mentions_us and message.mentions_others and not message.address.in_thread
    assert message.address.place == Place(
        platform="discord", workspace=sim.server_id, channel=sim.channel_id("general"), thread=sent.id
    )


async def test_a_dm_is_one_flat_conversation(sim, bot):
    place = (await bot.inbox.item(await sim.dm("hello"))).address.place

    assert (place.workspace, place.thread, place.is_dm) == ("dm", None, True)


async def test_the_bots_role_addresses_it_and_everyone_does_not(sim, bot):
    by_role = await bot.inbox.item(await sim.say(f"<@&{sim.bot_role_id}> hello"))
    crowd = await bot.inbox.item(await sim.say("@everyone lunch"))

    assert (by_role.text, by_role.mentions_us, by_role.mentions_others) == ("hello", True, False)
    assert (crowd.mentions_us, crowd.mentions_others) == (False, True)


async def test_a_thread_keeps_its_parent_channel_and_our_own_doings_are_not_passed_on(sim, bot):
    root = await threaded(sim, bot)
    later = await bot.inbox.item(await sim.follow_up(root, "and then?"))

    assert later.address.in_thread and later.address.place == bot.inbox.items[0].address.place
    assert [item.text for item in bot.inbox.items] == ["hello", "and then?"]


async def test_a_deletion_in_a_thread_that_was_archived_before_we_connected_finds_its_channel(sim, bot, start):
    root = await threaded(sim, bot)
    secret = await sim.follow_up(root, "hunter2")
    await sim.archive(root)
    newcomer = await start()
    await sim.delete(secret)

    (deletion,) = await until(lambda: newcomer.inbox.items)
    assert deletion.address.place == (await bot.inbox.item(secret)).address.place
    assert deletion.address.message_id == secret.id != deletion.id


async def test_a_reply_says_whom_it_answers(sim, bot):
    question = await sim.say("lunch?", user="bo")
    await bot.tell((await bot.inbox.item(question)).address, "At noon.")
    to_us = await bot.inbox.item(await sim.reply(sim.posted[0], "where?"))
    to_bo = await bot.inbox.item(await sim.reply(question, "yes"))

    assert (to_us.replies_to, to_us.replies_to_us, to_us.mentions_others) == (sim.posted[0].id, True, False)
    assert (to_bo.replies_to, to_bo.replies_to_us, to_bo.mentions_others) == (question.id, False, True)
    assert (await bot.read_one(to_bo.address, question.id)).text == "lunch?"


async def test_each_edit_and_each_message_of_a_purge_is_an_item_of_its_own(sim, bot):
    one, two = await sim.mention("frist"), await sim.say("second")
    await sim.edit(one, "first")
    await sim.edit(one, "first!")
    purge = {"ids": [one.id, two.id], "channel_id": one.channel, "guild_id": sim.server_id}
    sim.gateway.dispatch("MESSAGE_DELETE_BULK", purge)

    await until(lambda: len({item.id for item in bot.inbox.items}) == 6)
    edits, deletions = bot.inbox.items[2:4], bot.inbox.items[4:]
    assert [edit.message.text for edit in edits] == ["first", "first!"]
    assert [(it.kind, it.address.message_id) for it in deletions] == [("deletion", one.id), ("deletion", two.id)]


async def test_alerts_and_forwards_are_read_but_previews_and_system_notices_are_not(sim, bot):
    embeds = [{"title": "Disk full", "fields": [{"name": "Host", "value": "db1"}]}]
    forward = {"content": "!reset", "attachments": [{"filename": "log.txt", "size": 3, "url": "unused"}]}
    await sim.say("a thread's name", type=18)
    await sim.say("", user="alerts", bot=True, embeds=embeds)
    await sim.say("see https://example.com", embeds=embeds)
    last = await sim.say("", message_snapshots=[{"message": forward}], message_reference={"type": 1, "message_id": "1"})
    forwarded = await bot.inbox.item(last)

    assert [(item.text, item.from_bot) for item in bot.inbox.items] == [
        ("Disk full\nHost: db1", True),
        ("see https://example.com", False),
        ("[Forwarded message]\n!reset", False),
    ]
    assert forwarded.replies_to is None and forwarded.attachments[0].name == "log.txt"


async def test_roles_channels_emoji_and_times_are_spelt_out_but_not_another_servers_channel(sim, start):
    role, here, there = sim.group_id("on-call"), sim.channel_id("ops"), sim.channel_id("x", sim.other_server_id)
    bot = await start()
    message = await bot.inbox.item(await sim.mention(f"<@&{role}> <#{here}> <#{there}> <:wave:12> <t:0:R>"))

    assert await bot.spell_out(message) == f"@on-call #ops <#{there}> :wave: 1970-01-01 00:00 UTC"


async def test_a_malformed_event_does_not_stop_the_next(sim, bot):
    sim.gateway.dispatch("MESSAGE_CREATE", {"type": 0, "author": {"id": "1"}, "channel_id": "2"})
    sim.gateway.dispatch("MESSAGE_DELETE", {})

    assert (await bot.inbox.item(await sim.dm("hello"))).text == "hello"


async def test_a_worker_reads_the_same_messages_as_the_gateway_heard(sim, bot, start):
    root = await threaded(sim, bot)
    await sim.follow_up(root, f"<@&{sim.bot_role_id}> look", user="bo", files={"a.csv": b"1,2"})
    last = await bot.inbox.item(await sim.follow_up(root, "thanks"))
    worker, place = await start(listen=False), last.address.place

    read = await worker.read(place)
    assert [message for message in read if not message.from_us] == bot.inbox.items
    assert [message.from_us for message in read] == [False, True, False, False]
    assert await worker.read(place, after=read[1].at, before=last.at) == [read[2]]
    assert await worker.read(place, limit=1) == [last]
    assert sim.sockets == 1


async def test_reading_a_long_channel_gives_its_newest_messages_oldest_first(sim, bot):
    sents = [await sim.say(str(number)) for number in range(260)]
    channel = (await bot.inbox.item(sents[0])).address.place.model_copy(update={"thread": None})

    assert [message.text for message in await bot.read(channel, limit=250)] == list(map(str, range(10, 260)))


async def test_a_conversation_with_no_thread_is_its_root_until_that_is_gone(sim, bot):
    sent = await sim.mention("hello")
    message = await bot.inbox.item(sent)
    assert await bot.read(message.address.place) == [message]
    assert await bot.read(message.address.place, after=message.at) == []

    await sim.delete(sent)
    with pytest.raises(DeliveryError, match="deleted"):
        await bot.read(message.address.place)


async def test_a_channel_that_may_not_be_read_names_the_permission(sim, bot):
    place = (await bot.inbox.item(await sim.dm("hello"))).address.place
    sim.refuse("read", 50001)

    with pytest.raises(DeliveryError, match="Read Message History"):
        await bot.read(place)


async def test_a_link_leads_only_to_a_public_thread_of_the_same_channel(sim, bot):
    beside, private, far = await threaded(sim, bot), await threaded(sim, bot), await threaded(sim, bot, channel="hr")
    sim.channels[private.id]["type"] = 12
    place = (await bot.inbox.item(await sim.mention("read it"))).address.place

    async def follow(path):
        found = await bot.linked_thread(f"https://discord.com/channels/{sim.server_id}/{path}", place)
        return found and found.thread

    assert await follow(f"{beside.id}/123") == await follow(f"{beside.channel}/{beside.id}") == beside.id
    assert [await follow(path) for path in (private.id, far.id, f"{far.channel}/{far.id}", "99")] == [None] * 4


async def test_a_file_is_downloaded_unless_it_is_too_large_or_gone(sim, bot):
    (file,) = (await bot.inbox.item(await sim.dm("", files={"a.txt": b"12345"}))).attachments
    assert await bot.download(file, 5) == b"12345"
    with pytest.raises(RefusedError, match="larger"):
        await bot.download(file.model_copy(update={"size": 1}), 4)

    sim.files.clear()
    with pytest.raises(RefusedError, match="Attach it again"):
        await bot.download(file, 5)


@pytest.mark.parametrize("known_at_start", [True, False])
async def test_without_message_content_it_runs_and_says_what_is_lost(sim, start, caplog, known_at_start):
    sim.message_content = False
    sim.application = {} if known_at_start else {"flags": 1 << 19}
    bot = await start()
    root = await threaded(sim, bot)
    blank = await bot.inbox.item(await sim.follow_up(root, "and then?"))

    assert bot.inbox.items[0].unreadable is None
    assert blank.text == "" and "Message Content Intent" in blank.unreadable
    assert "Message Content Intent" in caplog.text
    assert sim.gateway.identifies == (1 if known_at_start else 2)


async def test_a_fatal_close_ends_listening_with_the_fix(sim, start):
    sim.gateway.close_code = 4004
    bot = await start(wait=False)

    with pytest.raises(ConfigError, match="Reset Token"):
        await bot.listening
    assert sim.gateway.identifies == 1 and not bot.connected


async def test_an_outage_heals_alone_and_what_was_said_meanwhile_is_replayed(sim, bot, monkeypatch):
    monkeypatch.setattr(gateway, "LONGEST_WAIT", 0.05)
    sim.gateway.down = True
    await sim.drop_sockets()
    missed = await sim.dm("anyone there?")
    await until(lambda: sim.gateway.attempts > 6)
    assert not bot.connected

    sim.gateway.down = False
    await bot.inbox.item(missed)
    await until(lambda: bot.connected)
    assert sim.gateway.identifies == 1 and bot.inbox.catch_ups == [0]


async def test_it_connects_once_a_gateway_that_was_down_at_the_start_is_back(sim, start):
    sim.gateway.down = True
    bot = await start(wait=False)
    await until(lambda: sim.gateway.attempts)
    sim.gateway.down = False

    assert await until(lambda: bot.connected)


async def test_after_a_lost_session_catching_up_comes_before_live_events(sim, bot):
    await bot.inbox.item(await sim.dm("before"))
    await sim.drop_sockets(resumable=False)
    await sim.dm("lost")
    await sim.wait_connected()
    await bot.inbox.item(await sim.dm("after"))

    assert [item.text for item in bot.inbox.items] == ["before", "after"]
    assert bot.inbox.catch_ups == [0, 1]


async def test_events_wait_in_order_for_redis_and_an_overflow_is_caught_up_on(sim, bot, monkeypatch):
    monkeypatch.setattr(listener, "BUFFER", 3)
    bot.inbox.is_down = True
    await sim.dm("0")
    await until(lambda: bot.inbox.refusals)
    for number in range(1, 9):
        await sim.dm(str(number))
    await until(lambda: bot._gateway.ws.sequence == next(iter(sim.gateway.sessions.values())).sequence)
    bot.inbox.is_down = False

    await until(lambda: bot.inbox.catch_ups == [0, 4])
    await bot.inbox.item(await sim.dm("later"))
    assert [item.text for item in bot.inbox.items] == ["0", "1", "2", "3", "later"]


async def test_a_compressed_socket_is_read_kept_alive_and_resumed(sim, start):
    sim.gateway.compresses, sim.gateway.heartbeat_ms = True, 20
    bot = await start()
    await until(lambda: sim.gateway.heartbeats > 2)
    await sim.drop_sockets()

    assert (await bot.inbox.item(await sim.dm("still there?"))).text == "still there?"
    assert sim.gateway.identifies == 1


@pytest.mark.parametrize("code", [4007, 4009])
async def test_a_session_that_discord_will_not_resume_is_started_afresh(sim, bot, code):
    sim.gateway.resume_code = code
    await sim.drop_sockets()

    assert await until(lambda: len(bot.inbox.catch_ups) == 2)


@pytest.mark.parametrize("kind", [20, 23])
async def test_another_bots_answer_to_a_command_is_read(sim, bot, kind):
    await sim.say("Build 7 failed", user="ci", bot=True, type=kind)
    await bot.inbox.item(await sim.say("why?"))

    assert [item.text for item in bot.inbox.items] == ["Build 7 failed", "why?"]
