import json
from urllib.parse import urlencode

import aiohttp
import pytest

from chinwag.core.errors import ConfigError
from chinwag.core.events import Deletion, Edit
from chinwag.core.platform import Button
from tests.sims.slack_delivery import signed
from tests.support import until

OVER_HTTP = {"slack_app_token": None}
either_way = pytest.mark.parametrize("env", [{}, OVER_HTTP], ids=["socket", "http"])


def cell(text):
    return {"type": "raw_text", "text": text}


@either_way
async def test_every_event_for_one_mention_gives_the_same_item(sim, open_slack, listen, address_of, env):
    inbox = await listen(await open_slack(env=env))
    sent = await sim.mention("read this", files={"plan.txt": b"hello"})
    await sim.redeliver(sent)
    await sim.delivered()

    message, *others = inbox.items
    assert others == [message] * 3
    assert (message.id, message.at, message.text, message.mentions_us) == (sent.id, float(sent.id), "read this", True)
    assert message.address == address_of(sent)
    assert [(each.name, each.size) for each in message.attachments] == [("plan.txt", 5)]
    assert sim.calls.keys() <= {"auth.test", "apps.connections.open"} and sim.calls["auth.test"] == 1


@either_way
async def test_an_event_that_was_not_stored_comes_again(sim, open_slack, listen, env):
    inbox = await listen(await open_slack(env=env))
    inbox.is_down, sim.ack_seconds, sim.retry_delays = True, 0.3, [0.1] * 200
    await sim.dm("hello")
    await until(lambda: sim.unacknowledged >= 2)
    inbox.is_down = False
    await sim.delivered()

    assert {item.text for item in inbox.items} == {"hello"}


@either_way
async def test_a_command_that_was_not_stored_asks_for_another_try(sim, open_slack, listen, env):
    inbox = await listen(await open_slack(env=env))
    dm = await sim.dm("hello")
    await sim.delivered()
    inbox.is_down = True
    sent = await sim.command("reset", at=dm)

    await until(lambda: "Try again" in sim.screen(sent))


@either_way
async def test_commands_clicks_and_the_shortcut_name_their_conversation(sim, open_slack, listen, address_of, env):
    slack = await open_slack(env=env)
    inbox = await listen(slack)
    root = await sim.say("a topic")
    reply = await sim.follow_up(root, "a reply")
    await slack.tell(address_of(reply), "Sure?", [Button("Yes", "approve", "call 7")])
    for act in (
        lambda: sim.command("Remember", "a & b", at=root),
        lambda: sim.command("", at=root),
        lambda: sim.click(sim.posted[0], "Yes"),
        lambda: sim.shortcut(reply),
        lambda: sim.shortcut(root),
    ):
        last = await act()
        await sim.delivered()
    await sim.redeliver(last)
    await sim.delivered()

    *commands, again = inbox.items[2:]
    assert [(c.name, c.args, c.via, c.address.place.thread, c.address.in_thread) for c in commands] == [
        ("remember", "a & b", "slash", None, False),
        ("help", "", "slash", None, False),
        ("approve", "call 7", "button", root.id, True),
        ("reset", "", "button", root.id, True),
        ("reset", "", "button", root.id, False),
    ]
    assert len({c.id for c in commands}) == 5 and again.id == commands[-1].id
    assert all(c.address.reply_token and c.address.person == root.user for c in commands)


async def test_a_dm_is_one_conversation_and_each_thread_in_it_another(sim, hear):
    (flat,) = await hear(sim.dm("plum"))
    (threaded,) = await hear(sim.write(flat.address.place.channel, flat.id, "ada", "pear"))

    assert (flat.address.place.is_dm, flat.address.place.thread) == (True, None)
    assert (threaded.address.place.thread, threaded.address.in_thread) == (flat.id, True)


async def test_a_shared_channel_is_marked(sim, hear):
    assert (await hear(sim.say("hi", channel="shared-with-a-client")))[0].address.place.shared
    assert not (await hear(sim.say("hi")))[0].address.place.shared


async def test_a_bare_file_and_a_broadcast_are_messages_but_a_join_is_not(sim, hear):
    root = await sim.say("a topic")
    (upload,) = await hear(sim.follow_up(root, "", files={"log.txt": b"x"}))
    (broadcast,) = await hear(sim.write(root.channel, root.id, "ada", "everyone", subtype="thread_broadcast"))

    assert (upload.text, upload.attachments[0].name, broadcast.text) == ("", "log.txt", "everyone")
    assert await hear(sim.write(root.channel, None, "bo", "has joined", subtype="channel_join")) == []
    assert not sim.unacknowledged


async def test_only_our_own_mention_is_removed_and_the_rest_is_spelt_out(sim, slack, hear):
    links = "<#C9|ops> <!here> <https://a.example/?x=1&amp;y|docs> <http://b.example|b.example>"
    message, _ = await hear(sim.mention(f"ask <@{sim.user_id('bo')}> if a < b && c &copy; <@U404> {links}"))

    assert message.mentions_others
    assert await slack.spell_out(message) == (
        "ask @bo if a < b && c &copy; @U404 #ops @here [docs](https://a.example/?x=1&y) http://b.example"
    )


async def test_an_alert_is_read_from_its_blocks_and_attachments(sim, slack, hear):
    blocks = [
        {"type": "header", "text": {"type": "plain_text", "text": "Disk <90%>"}},
        {"type": "section", "fields": [{"type": "mrkdwn", "text": "host db1"}]},
        {"type": "divider"},
    ]
    attachments = [{"title": "Runbook", "fields": [{"title": "Owner", "value": "ops"}]}, {"fallback": "a graph"}]
    said = sim.write(sim.channel_id("ops"), None, "pager", "ping", bot=True, blocks=blocks, attachments=attachments)
    (alert,) = await hear(said)

    assert (alert.from_bot, alert.author_name) == (True, "pager")
    assert await slack.spell_out(alert) == "Disk <90%>\nhost db1\n\nRunbook\nOwner: ops\n\na graph"


async def test_forwarded_messages_and_pasted_tables_are_included_but_previews_are_not(sim, hear):
    attachments = [
        {"blocks": [{"type": "table", "rows": [[cell("item"), cell("price")], [cell("tea"), None]]}]},
        {"is_share": True, "is_msg_unfurl": True, "author_name": "Bo", "text": "Ship it", "files": [{"id": "F1"}]},
        {"is_msg_unfurl": True, "text": "from another channel"},
    ]
    (message,) = await hear(sim.write(sim.channel_id("general"), None, "ada", "look", attachments=attachments))

    assert message.text == "look\n\n| item | price |\n| tea |  |\n\nForwarded from Bo:\nShip it"
    assert [each.source for each in message.attachments] == ["F1"]


async def test_each_edit_is_one_item_and_a_link_preview_is_none(sim, hear):
    sent = await sim.mention("see https://example.com")
    (first,) = await hear(sim.edit(sent, f"<@{sim.bot_id}> one"))
    (second,) = await hear(sim.edit(sent, f"<@{sim.bot_id}> two"))

    assert isinstance(first, Edit) and (first.message.id, first.message.text) == (sent.id, "one")
    assert len({sent.id, first.id, second.id}) == 3
    assert await hear(sim.unfurl(sent, "https://example.com")) == []


async def test_deleting_a_reply_or_a_root_with_replies_gives_a_deletion(sim, hear, address_of):
    root = await sim.say("a topic")
    reply, _ = await sim.follow_up(root, "one"), await sim.follow_up(root, "two")
    for sent in (reply, root):
        (deletion,) = await hear(sim.delete(sent))
        assert isinstance(deletion, Deletion) and deletion.address == address_of(sent) and deletion.id != sent.id


@either_way
async def test_our_own_post_is_only_acknowledged_but_its_deletion_is_passed_on(
    sim, open_slack, listen, address_of, env
):
    slack = await open_slack(env=env)
    inbox = await listen(slack)
    await slack.tell(address_of(await sim.dm("hello")), "Hello to you")
    await sim.delivered()
    await sim.delete(sim.posted[0])
    await sim.delivered()

    assert [item.kind for item in inbox.items] == ["message", "deletion"]
    assert not sim.unacknowledged


@pytest.mark.parametrize("reason", [None, "refresh_requested"])
async def test_lost_sockets_are_replaced_and_health_fails_meanwhile(sim, slack, hear, reason):
    sim.refuse("apps.connections.open", "internal_error", times=2)
    await sim.drop_sockets(reason)
    await until(lambda: not slack.connected)
    await until(lambda: slack.connected and sim.sockets == 2)

    assert [item.text for item in await hear(sim.dm("still there?"))] == ["still there?"]


async def test_socket_mode_being_off_is_named_rather_than_retried(sim, slack, listen):
    sim.socket_mode = False
    with pytest.raises(ConfigError, match="Turn it on under Socket Mode"):
        await listen(slack)


async def test_http_takes_only_what_slack_signed_just_now(sim, open_slack, listen):
    inbox = await listen(await open_slack(env=OVER_HTTP))
    event = {"type": "message", "channel": "D1", "user": "U1", "ts": "1.000001", "text": "hi"}
    message = json.dumps({"type": "event_callback", "event": event})
    challenge = json.dumps({"type": "url_verification", "challenge": "abc"})
    unknown = json.dumps({"type": "event_callback", "event": {"type": "app_home_opened"}})
    check = urlencode({"ssl_check": 1, "command": "/chinwag", "channel_id": "D1", "user_id": "U1", "trigger_id": "1"})

    async def post(body, headers, media="application/json"):
        async with aiohttp.request(
            "POST", sim.request_url, data=body, headers=headers | {"Content-Type": media}
        ) as got:
            return got.status, await got.text()

    assert (await post(message, {}))[0] == 401
    assert (await post(message, signed(message, secret="another")))[0] == 401
    assert (await post(message, signed(message, age=600)))[0] == 401
    assert [(await post(junk, {}))[0] for junk in ("{", "[]", '{"event": 1}')] == [400] * 3
    await post(check, {}, "application/x-www-form-urlencoded")
    assert (await post(unknown, signed(unknown)))[0] == 200
    assert not inbox.items
    assert "abc" in (await post(challenge, signed(challenge)))[1]
    assert (await post(message, signed(message)))[0] == 200 and len(inbox.items) == 1


@pytest.mark.parametrize("kind", ["table", "data_table"])
async def test_a_pasted_table_keeps_its_numbers(sim, hear, kind):
    row = [cell("tea"), {"type": "raw_number", "value": 0}, {"type": "raw_number", "value": 1200, "text": "$1,200"}]
    (message,) = await hear(
        sim.write(sim.channel_id("general"), None, "ada", "", blocks=[{"type": kind, "rows": [row]}])
    )

    assert message.text == "| tea | 0 | $1,200 |"


async def test_a_persons_message_with_a_null_bot_id_is_a_persons(sim, hear):
    (message,) = await hear(sim.write(sim.channel_id("general"), None, "ada", "look", bot_id=None))

    assert not message.from_bot
