import pytest

from chinwag.core.errors import DeliveryError, PlatformUnavailableError
from chinwag.core.platform import Button, ReplyOptions
from chinwag.platforms.canvas import Page, RateLimitedError
from chinwag.platforms.discord import canvas
from tests.platforms.test_writer import Ledger
from tests.support import until

STOP = Button("Stop", "stop", "turn")


@pytest.fixture(autouse=True)
def quick_drafts(monkeypatch):
    monkeypatch.setattr(canvas.DiscordCanvas, "draft_seconds", 0.01)


@pytest.fixture
async def answer(bot):
    opened = []

    async def opener(sent, ledger=None, title="A question", **changes):
        address = (await bot.inbox.item(sent)).address.model_copy(update=changes)
        ledger = ledger or Ledger(f"reply{len(opened)}")
        opened.append(bot.open_reply(address, ledger, ReplyOptions(title=title, stop=STOP)))
        return opened[-1]

    yield opener
    for reply in opened:
        await reply.abandon()


async def draft(sim, sent, reply, text):
    await reply.update(text)
    await until(lambda: sim.screen(sent) == text)
    return reply


async def test_a_mention_is_answered_in_one_message_in_a_new_thread(sim, answer):
    sent = await sim.mention("hello")
    reply = await draft(sim, sent, await answer(sent), "One")
    assert sim.posted[0].buttons == ("Stop",)
    reply.add_note("Used *read_channel*")
    await reply.finish("One, two.")

    (posted,) = sim.posted
    assert (posted.thread, posted.text, posted.buttons) == (sent.id, "One, two.", ())
    assert posted.small_print == "Used *read_channel*" and sim.channels[sent.id]["name"] == "A question"


@pytest.mark.parametrize(("title", "name"), [(" \n", "Chat"), ("🎉" * 300, "🎉" * 49 + "…")])
async def test_any_title_makes_a_thread_name(sim, answer, title, name):
    sent = await sim.mention("hello")
    await (await answer(sent, title=title)).finish("Hello.")

    assert sim.channels[sent.id]["name"] == name


async def test_a_thread_that_an_unclear_call_made_is_used(sim, answer):
    sim.fail("thread", applied=True)
    sent = await sim.mention("hello")
    await (await answer(sent)).finish("Hello.")

    assert sim.posted[0].thread == sent.id


@pytest.mark.parametrize(("action", "code"), [("thread", 50013), ("thread", 160006), ("thread", 429), ("post", 50001)])
async def test_with_no_thread_to_be_had_the_answer_is_a_reply(sim, answer, caplog, action, code):
    sim.refuse(action, code)
    sent, ledger = await sim.mention("hello"), Ledger()
    await sim.say("something else", user="bo")
    await (await answer(sent, ledger)).finish("Hello.")

    (posted,) = sim.replies(sent)
    assert posted.thread is None and ledger.inline == [posted.id] and sent.channel in caplog.text


async def test_a_reply_that_may_not_quote_is_a_plain_post(sim, answer):
    sim.refuse("thread", 50013)
    sim.refuse("post", 160002)
    sent = await sim.mention("hello")
    await (await answer(sent)).finish("Hello.")

    assert sim.screen(sent) == "Hello."


async def test_a_question_inside_a_thread_is_never_answered_outside_it(sim, answer):
    root = await sim.mention("hello")
    await (await answer(root)).finish("Hello.")
    sim.refuse("post", 50013)

    with pytest.raises(DeliveryError, match="Send Messages in Threads"):
        await (await answer(await sim.follow_up(root, "a secret"))).finish("Noted.")
    assert len(sim.posted) == 1


async def test_a_scheduled_run_is_a_plain_post(sim, answer):
    sent = await sim.mention("every day at nine")
    await (await answer(sent, message_id=None)).finish("Good morning.")

    assert (sim.posted[0].thread, sim.calls["thread"]) == (None, 0)


async def test_no_post_edit_or_further_page_notifies_anyone_or_fetches_a_link(sim, answer):
    loud = f"@everyone @here <@&{sim.group_id('all')}> <@{sim.user_id('bo')}> https://example.com"
    sent = await sim.mention("shout")
    reply = await draft(sim, sent, await answer(sent), loud)
    await reply.finish("\n\n".join([loud] * 40))

    assert len(sim.posted) > 1 and not any(posted.pings for posted in sim.posted)


async def test_an_archived_thread_gets_the_answer_anew_and_a_locked_one_ends_the_reply(sim, answer):
    sent = await sim.mention("hello")
    reply = await draft(sim, sent, await answer(sent), "One")
    await sim.archive(sent)
    await reply.finish("One, two.")
    assert sim.screen(sent) == "One, two."

    reply = await answer(await sim.follow_up(sent, "more"))
    await sim.archive(sent, locked=True)
    with pytest.raises(DeliveryError, match="locked"):
        await reply.finish("Three.")


async def test_a_deleted_reply_is_not_posted_again(sim, answer):
    sent = await sim.dm("hello")
    reply = await draft(sim, sent, await answer(sent), "One")
    await sim.delete(sim.posted[0])

    with pytest.raises(DeliveryError, match="deleted"):
        await reply.finish("One, two.")
    assert not sim.replies(sent)


@pytest.mark.parametrize("midway", [False, True])
async def test_a_reply_that_automod_blocks_says_so(sim, answer, midway):
    sim.blocked_words = ["rhubarb"]
    sent = await sim.mention("hello")
    reply = await answer(sent)
    if midway:
        await draft(sim, sent, reply, "Try")

    with pytest.raises(DeliveryError, match="AutoMod"):
        await reply.finish("Try rhubarb.")
    (posted,) = sim.replies(sent)
    assert "AutoMod" in posted.small_print and not posted.buttons


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize("saved", [False, True])
async def test_a_takeover_long_after_finishes_the_same_message(sim, answer, inline, saved):
    sim.refuse("thread", 429, times=inline)
    sent, ledger = await sim.mention("hello"), Ledger()
    first = await draft(sim, sent, await answer(sent, ledger), "One")
    await until(lambda: ledger.state)
    await first.abandon()
    sim.nonces.clear()
    ledger.state = ledger.state if saved else None
    await (await answer(sent, ledger.taken_over())).finish("word " * 400)

    first_page, second_page = sim.posted
    assert first_page.thread == second_page.thread == (None if inline else sent.id)
    assert sim.screen(sent).split() == ["word"] * 400


@pytest.mark.parametrize("nonce_lapsed", [False, True])
async def test_a_takeover_does_not_repeat_an_answer_that_was_posted_whole_but_not_saved(
    sim, answer, monkeypatch, nonce_lapsed
):
    earlier, sent = await sim.dm("first"), await sim.dm("second")
    await (await answer(earlier)).finish("The first answer.")
    first = await answer(sent, Ledger())
    first.add_note("A note that only the first worker had")
    await first.finish("The second answer.")
    if nonce_lapsed:
        monkeypatch.setattr(canvas, "NONCE_SECONDS", 0)
        sim.nonces.clear()
    await (await answer(sent, Ledger(inherited=True))).finish("The second answer.")

    assert sim.screen(earlier) == "The first answer.\nThe second answer."


async def test_a_post_that_failed_after_taking_effect_is_not_doubled(sim, answer):
    sim.fail("post", applied=True)
    sim.fail("edit", status=503)
    sent = await sim.dm("hello")
    await (await draft(sim, sent, await answer(sent), "One")).finish("One, two.")

    assert [posted.text for posted in sim.posted] == ["One, two."]


async def test_each_call_is_one_attempt_and_posts_and_edits_are_limited_apart(sim, bot):
    address = (await bot.inbox.item(await sim.dm("hello"))).address
    page, surface = Page("Hello"), canvas.DiscordCanvas(bot._rest, address, Ledger(), "")
    sim.fail("post")
    with pytest.raises(PlatformUnavailableError):
        await surface.post(page, "key")
    posted = await surface.post(page, "key")
    sim.refuse("edit", 429)
    with pytest.raises(RateLimitedError) as raised:
        await surface.edit(posted, page)

    assert (sim.calls["post"], sim.calls["edit"], raised.value.seconds) == (2, 1, 200)
    assert raised.value.limit == surface.limits("edit")[0] != surface.limits("post")[0]
    assert surface.limits("edit")[1] == surface.limits("post")[1]
