import pytest
import redis

from chinwag.core.errors import DeliveryError
from chinwag.core.platform import Button, ReplyOptions
from chinwag.platforms.slack.rendering import GAP, JOINER, paginate
from tests.platforms.ledger import Ledger
from tests.support import until

pytestmark = pytest.mark.filterwarnings("ignore:assistant.threads.setStatus is deprecated")

STOP = ReplyOptions(stop=Button("Stop", "stop"))


@pytest.fixture
async def sent(sim):
    return await sim.mention("hello")


@pytest.fixture
def draft(sim, slack, sent, address_of):
    """Open a reply and wait until its first words show."""

    async def started(text="One", ledger=None, to=sent):
        reply = slack.open_reply(address_of(to), ledger or Ledger(), STOP)
        await reply.update(text)
        await until(lambda: text in sim.screen(to))
        return reply

    return started


@pytest.fixture
async def allow_edits(slack, redis_url):
    """Leaves no edits in the budget until it is called."""
    await slack._api.budget.pause(slack._api.limits("chat.update")[0], 3600)
    with redis.Redis.from_url(redis_url) as client:
        yield client.flushall


async def test_a_reply_grows_in_one_message_and_ends_without_its_button(sim, sent, draft):
    reply = await draft()
    reply.add_note("Skipped <!here> a & b")
    await reply.finish("One **two**")

    (posted,) = sim.replies(sent)
    assert [(each.text, each.buttons) for each in posted.versions] == [("One", ("Stop",)), ("One **two**", ())]
    assert (posted.thread, posted.small_print, posted.pings) == (sent.id, "Skipped <!here> a & b", set())


async def test_a_slow_start_shows_a_status_in_the_thread(sim, slack, sent, address_of):
    reply = slack.open_reply(address_of(sent), Ledger(), STOP)
    await until(lambda: sim.calls["assistant.threads.setStatus"])
    await reply.finish("Done")

    assert not sim.statuses


@pytest.mark.parametrize(
    ("answer", "messages"),
    [
        ("日本語" * 500, 1),
        ("&<>" * 3000, 1),
        ("🙂" * 7000, 2),
        ("\n\n".join(f"## Part {n}\n\nSome text." for n in range(40)), 2),
        ("```python\n" + "# a comment, not a heading\nx = 1\n" * 100 + "```", 1),
    ],
    ids=["japanese", "escaped", "emoji", "headings", "comments"],
)
async def test_an_answer_takes_as_few_messages_as_slack_allows(sim, sent, draft, answer, messages):
    await (await draft()).finish(answer)

    assert len(sim.replies(sent)) == messages
    assert "".join(sim.screen(sent).split()) == "".join(answer.split())


async def test_nothing_that_the_model_writes_notifies_anyone(sim, sent, draft):
    loud = "<!channel> <!here|here> <!everyone> <!subteam^S1> <@U2> `<!here>`"
    await (await draft()).finish(f"{loud}\n\n" + "word " * 2500 + loud)

    assert [posted.pings for posted in sim.replies(sent)] == [set(), set()]
    assert sim.screen(sent).replace(JOINER, "").count(loud) == 2


@pytest.mark.parametrize(
    "markdown",
    [
        "**done**, *maybe*, [docs](https://example.com), <mailto:a@example.com>",
        "```\nVec<std::string::String>; a[0](x:1); は**事**で; <!doctype html>\n```",
        "| a | b |\n|---|---|\n| | 1 |",
    ],
)
def test_markdown_that_slack_renders_is_left_alone(markdown):
    assert paginate(markdown) == [markdown]


def test_emphasis_is_set_apart_from_japanese():
    assert paginate("これは**大事**です") == [f"これは{GAP}**大事**{GAP}です"]


@pytest.mark.parametrize(
    "link", ["[x](javascript:alert(1))", "[x]( <DATA:text/html,1>)", "<ftp://h>", "[x]: file:/etc"]
)
def test_only_web_and_mail_links_stay_links(link):
    assert paginate(link)[0].count(f"{JOINER}:") == 1


@pytest.mark.parametrize("method", ["chat.postMessage", "chat.update"])
async def test_refused_blocks_are_sent_again_as_text(sim, slack, sent, address_of, draft, method):
    tables = f"| a | b |\n|---|---|\n| | {'long ' * 900}|\n\n| c |\n|---|\n| <!here> |"
    reply = await draft() if method == "chat.update" else slack.open_reply(address_of(sent), Ledger(), STOP)
    sim.refuse(method, "only_one_table_allowed")
    await reply.finish(tables)

    (posted,) = sim.replies(sent)
    assert posted.text.count("long") == 900 and "| c |" in posted.text and not posted.pings


@pytest.mark.parametrize("applied", [True, False])
@pytest.mark.parametrize("where", ["mention", "dm"])
async def test_an_unclear_post_ends_as_one_message_beside_the_last_answer(sim, draft, where, applied):
    sent = await getattr(sim, where)("hello")
    await (await draft("Earlier", Ledger("earlier"), sent)).finish("Earlier")
    sim.fail("post", applied=applied)
    await (await draft(to=sent)).finish("One two")

    assert [posted.text for posted in sim.replies(sent)] == ["Earlier", "One two"]


async def test_a_429_is_waited_out(sim, sent, draft):
    reply = await draft()
    sim.fail("edit", status=429)
    await reply.finish("One two")

    assert (sim.screen(sent), sim.calls["chat.update"]) == ("One two", 2)


async def test_a_message_that_takes_no_more_edits_is_replaced(sim, sent, draft):
    reply = await draft()
    sim.refuse("chat.update", "edit_window_closed")
    await reply.finish("One two")

    assert sim.screen(sent) == "One two"


async def test_a_deleted_reply_ends_the_turn(sim, draft):
    reply = await draft()
    await sim.delete(sim.posted[0])
    with pytest.raises(DeliveryError, match="message_not_found"):
        await reply.finish("One two")


async def test_nothing_is_left_in_the_channel_when_the_question_was_deleted(sim, slack, sent, address_of):
    await sim.delete(sent)
    with pytest.raises(DeliveryError, match="thread was deleted"):
        await slack.open_reply(address_of(sent), Ledger(), STOP).finish("One")

    assert [posted.deleted for posted in sim.posted] == [True]


async def test_a_scope_that_was_taken_away_is_named(sim, slack, sent, address_of, caplog):
    sim.scopes.remove("chat:write")
    with pytest.raises(DeliveryError, match="Add the chat:write scope"):
        await slack.open_reply(address_of(sent), Ledger(), STOP).finish("One")

    assert "Add the chat:write scope" in caplog.text


async def test_with_no_edits_left_a_reply_is_streamed(sim, sent, draft, allow_edits):
    reply = await draft()
    await reply.update("One two")
    await until(lambda: sim.screen(sent) == "One two")
    reply.add_note("A note")
    await reply.finish("One two <!here>")

    (posted,) = sim.replies(sent)
    assert (posted.text, posted.small_print, posted.pings) == (f"One two <{JOINER}!here>", "A note", set())
    assert (sim.calls["chat.stopStream"], sim.calls["chat.update"]) == (1, 0)


@pytest.mark.parametrize("applied", [True, False])
async def test_an_unclear_stream_start_ends_as_one_message_beside_the_last_stream(
    sim, slack, sent, address_of, draft, allow_edits, applied
):
    await (await draft("Earlier", Ledger("earlier"))).finish("Earlier")
    sim.fail("post", applied=applied)
    reply = slack.open_reply(address_of(sent), Ledger(), STOP)
    await reply.update("One")
    await until(lambda: sim.calls["chat.startStream"] == 2)
    allow_edits()
    await reply.finish("One two")

    assert [posted.text for posted in sim.replies(sent)] == ["Earlier", "One two"]


@pytest.mark.parametrize("saved", [True, False])
async def test_another_worker_finishes_a_stream_in_place(sim, slack, sent, address_of, draft, allow_edits, saved):
    ledger = Ledger()
    first = await draft(ledger=ledger)
    await until(lambda: ledger.state)
    await first.abandon()
    allow_edits()
    inherited = Ledger(state=ledger.state if saved else None, inherited=True)
    await slack.open_reply(address_of(sent), inherited, STOP).finish("Afresh")

    assert [posted.text for posted in sim.posted] == ["Afresh"]


async def test_where_streams_are_refused_the_reply_is_edited(sim, slack, sent, address_of, allow_edits):
    sim.refuse("chat.startStream", "channel_type_not_supported")
    reply = slack.open_reply(address_of(sent), Ledger(), STOP)
    await reply.update("One")
    await until(lambda: sim.calls["chat.startStream"])
    allow_edits()
    await until(lambda: sim.screen(sent) == "One")
    await reply.finish("One two")

    assert (sim.screen(sent), sim.calls["chat.startStream"]) == ("One two", 1)


async def test_the_last_answer_is_never_taken_for_an_open_stream(sim, slack, sent, address_of):
    sim.keeps_metadata = False
    await slack.open_reply(address_of(sent), Ledger("earlier"), STOP).finish("Earlier")
    await slack.open_reply(address_of(sent), Ledger(inherited=True), STOP).finish("Later")

    assert [posted.text for posted in sim.replies(sent)] == ["Earlier", "Later"]


@pytest.mark.parametrize("code", ["team_added_to_org", "org_login_required", "external_channel_migrating"])
async def test_a_reply_outlasts_a_migration(sim, sent, draft, code):
    reply = await draft()
    sim.refuse("chat.update", code)
    await reply.finish("One two")

    assert sim.screen(sent) == "One two"
