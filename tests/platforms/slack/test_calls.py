import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from chinwag.core.errors import DeliveryError, PlatformUnavailableError, RefusedError
from chinwag.core.events import Attachment
from chinwag.core.platform import Button


@pytest.fixture
async def place(sim, address_of):
    return address_of(await sim.say("a topic")).place


async def test_people_are_told_apart(sim, slack, place):
    people = [await slack.look_up(sim.user_id(name), place) for name in ("owner", "ada", "guest", "outsider")]

    assert [(each.name, each.standing, each.is_admin) for each in people] == [
        ("owner", "member", True),
        ("ada", "member", False),
        ("guest", "guest", False),
        ("outsider", "outsider", False),
    ]
    assert people[1].timezone == "Europe/Oslo"
    assert (await slack.look_up("U404", place)).standing == "outsider"


async def test_one_person_is_looked_up_once(sim, slack, place):
    await asyncio.gather(*(slack.look_up(sim.user_id("ada"), place) for _ in range(20)))
    await slack.look_up(sim.user_id("ada"), place)

    assert sim.calls["users.info"] == 1


async def test_a_look_up_outlasts_a_brief_failure_and_a_long_one_is_not_remembered(sim, slack, place):
    sim.fail("look_up", times=5)
    sim.fail("look_up", status=429)
    with pytest.raises(PlatformUnavailableError):
        await slack.look_up(sim.user_id("ada"), place)

    assert (await slack.look_up(sim.user_id("ada"), place)).standing == "member"


async def test_only_the_groups_in_the_settings_are_looked_up(sim, open_slack, place):
    ops, _ = sim.group_id("ops", members=["ada"]), sim.group_id("sales", members=["ada"])
    slack = await open_slack(access={"admins": [ops, "U123", "1234567890123456789"], "deny": {"groups": ["S404"]}})

    assert (await slack.look_up(sim.user_id("ada"), place)).groups == {ops}
    assert (await slack.look_up(sim.user_id("bo"), place)).groups == set()
    assert sim.calls["usergroups.users.list"] == 2


@pytest.mark.parametrize("in_thread", [True, False])
async def test_reading_gives_the_newest_messages_oldest_first(sim, slack, address_of, in_thread):
    sim.page_size = 2
    first = await sim.say("0")
    sent = [first] + [await (sim.follow_up(first, text) if in_thread else sim.say(text)) for text in "12345"]
    place = address_of(first).place.model_copy(update={"thread": first.id if in_thread else None})

    async def texts(**window):
        return "".join(message.text for message in await slack.read(place, **window))

    assert await texts() == "012345"
    assert await texts(limit=3) == "345"
    assert await texts(after=float(sent[1].id), before=float(sent[5].id)) == "234"
    assert (await slack.read_one(address_of(sent[5]), sent[2].id)).text == "2"


async def test_our_own_message_is_read_back_whole(sim, slack, address_of):
    to = address_of(await sim.dm("hello"))
    await slack.tell(to, "a < b " * 200)
    _, ours = await slack.read(to.place)

    assert ours.from_us and await slack.spell_out(ours) == ("a < b " * 200).strip()


async def test_reading_without_the_scope_names_it(sim, slack, place):
    sim.scopes.remove("channels:history")
    with pytest.raises(DeliveryError, match="Add the channels:history scope"):
        await slack.read(place)


async def test_a_link_leads_only_to_a_thread_of_the_same_channel(slack, place):
    link = f"https://acme.slack.com/archives/{place.channel}/p1700000000000200"

    assert (await slack.linked_thread(link, place)).thread == "1700000000.000200"
    assert (await slack.linked_thread(f"{link}?thread_ts=1600000000.000100&cid=C", place)).thread == "1600000000.000100"
    assert await slack.linked_thread(link.replace(place.channel, "C0OTHER"), place) is None
    assert await slack.linked_thread("the one from Monday", place) is None


@pytest.fixture
async def page(sim, slack, address_of):
    sent = await sim.dm("", files={"page.html": b"<html>" + b"x" * 994})
    return (await slack.read(address_of(sent).place))[0].attachments[0]


async def test_a_file_is_downloaded_even_from_a_stub(slack, page):
    stub = Attachment(name="file", size=0, source=page.source.rpartition("/")[2])

    assert len(await slack.download(page, 1000)) == len(await slack.download(stub, 1000)) == 1000


@pytest.mark.parametrize("announced", [1000, 10])
async def test_a_large_file_is_refused_whatever_size_it_claims(slack, page, announced):
    with pytest.raises(RefusedError, match="larger than"):
        await slack.download(page.model_copy(update={"size": announced}), 999)


async def test_the_sign_in_page_is_never_taken_for_the_file(sim, slack, page):
    sim.scopes.remove("files:read")
    with pytest.raises(RefusedError, match="files:read"):
        await slack.download(page, 1000)


async def test_the_token_goes_to_no_other_server(slack, page):
    requests = []

    async def record(request):
        requests.append(request)
        return web.Response()

    async with RawTestServer(record) as elsewhere:
        with pytest.raises(RefusedError, match="outside Slack"):
            await slack.download(page.model_copy(update={"source": str(elsewhere.make_url("/file"))}), 1000)
    assert not requests


async def test_a_file_goes_to_the_thread_or_in_private_to_a_dm(sim, slack, address_of):
    sent, dm = await sim.mention("export"), await sim.dm("hello")
    await slack.send_file(address_of(sent), "a.csv", b"1,2")
    await slack.send_file(address_of(sent), "mine.md", b"secret", private=True)

    assert [posted.files for posted in sim.replies(sent)] == [{"a.csv": b"1,2"}]
    assert [posted.files for posted in sim.replies(dm)] == [{"mine.md": b"secret"}]


async def test_telling_is_private_where_it_will_be_seen(sim, slack, address_of):
    root = await sim.mention("hello")
    await slack.tell(address_of(root), "At the top")
    await slack.tell(address_of(await sim.follow_up(root, "more")), "In the thread")
    await slack.tell(address_of(await sim.dm("hello")), "In the DM")

    assert [(each.thread, each.private) for each in sim.posted] == [(None, True), (root.id, True), (None, False)]


async def test_a_long_answer_to_a_command_outlasts_its_response_url(sim, slack, hear):
    (command,) = await hear(sim.command("usage", at=await sim.dm("hello")))
    await slack.tell(command.address, "word " * 13_000, [Button("More", "usage")])

    assert sum(posted.text.count("word") for posted in sim.posted) == 13_000
    assert [(posted.private, posted.buttons) for posted in sim.posted] == [(True, ())] * 5 + [(True, ("More",))]
    assert sim.calls["response_url"] == 5


async def test_telling_falls_back_and_never_raises(sim, slack, hear):
    (command,) = await hear(sim.command("usage", at=await sim.say("hello")))
    sim.refuse("response_url", "expired_url", times=4)
    sim.refuse("chat.postEphemeral", "channel_not_found")
    await slack.tell(command.address, "Lost")
    sim.refuse("chat.postEphemeral", "invalid_blocks")
    await slack.tell(command.address, "Seen")

    assert [posted.text for posted in sim.posted] == ["Seen"]


@pytest.mark.parametrize("applied", [True, False])
async def test_an_unclear_notice_in_a_dm_is_shown_once(sim, slack, address_of, applied):
    sent = await sim.dm("hello")
    await slack.tell(address_of(sent), "Done")
    sim.fail("post", applied=applied)
    await slack.tell(address_of(sent), "Done")

    assert [posted.text for posted in sim.posted] == ["Done", "Done"]
