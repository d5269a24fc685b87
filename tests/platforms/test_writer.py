import asyncio
import time
from collections import Counter

import pytest

from chinwag.core.errors import DeliveryError, LeaseLostError, PlatformUnavailableError
from chinwag.core.frontend import ApprovalRequest
from chinwag.core.platform import Button, ReplyOptions
from chinwag.core.rates import Limit
from chinwag.platforms import writer
from chinwag.platforms.canvas import Page, RateLimitedError, UneditableError
from chinwag.platforms.markdown import split
from chinwag.platforms.writer import LiveReply
from chinwag.store.connection import Store
from chinwag.store.rates import RedisRateBudget
from tests.platforms.ledger import Ledger
from tests.support import RedisServer, until

STOP = Button("Stop", "stop")
LONG = "\n\n".join(
    f"Paragraph {number} of a long answer, with enough words to fill its own message." for number in "123"
)


class Channel:
    """A canvas with its native stream. It refuses calls beyond `allowed`, and fails as the test scripts it."""

    draft_seconds = 0.01
    inline = False

    def __init__(self, streams=False, **allowed):
        self.stream = self if streams else None
        self.allowed = allowed  # calls an hour, all of which may come at once
        self.messages, self.keys, self.streaming = {}, {}, set()
        self.calls, self.faults, self.gates = [], {}, {}

    @property
    def pages(self):
        return list(self.messages.values())

    @property
    def texts(self):
        return [page.text for page in self.pages]

    def fail(self, call, error, applied=False, times=1):
        self.faults[call] = [(error, applied)] * times

    def stall(self, call):
        """The next such call hangs until the event is set."""
        return self.gates.setdefault(call, asyncio.Event())

    def paginate(self, markdown):
        return split(markdown, 100)

    def limits(self, call):
        allowed = self.allowed.get(call)
        return [Limit(call, allowed, 3600, burst=allowed + 0.1) if allowed else Limit(call, 10**6, 1)]

    async def attempt(self, call, effect=lambda: None):
        self.calls.append(call)
        assert self.calls.count(call) <= self.allowed.get(call, 10**6), f"too many calls of {call}"
        if gate := self.gates.pop(call, None):
            await gate.wait()
        error, applied = self.faults[call].pop() if self.faults.get(call) else (None, True)
        result = effect() if applied else None
        if error:
            raise error
        return result

    def create(self, page, key, streaming=False):
        assert len(key) <= 25
        assert page.text or page.small_print
        message_id = self.keys[key] = f"m{len(self.calls)}"
        self.messages[message_id] = page
        self.streaming |= {message_id} if streaming else set()
        return message_id

    def change(self, message_id, page):
        if message_id not in self.messages:
            raise DeliveryError("The reply was deleted.")
        assert message_id not in self.streaming, "an open stream was edited"
        self.messages[message_id] = page

    def grow(self, message_id, text, small_print=(), last=False):
        if message_id not in self.streaming:
            raise UneditableError
        self.streaming -= {message_id} if last else set()
        self.messages[message_id] = Page(self.messages[message_id].text + text, tuple(small_print))

    async def prepare(self):
        await self.attempt("prepare")

    async def show_typing(self):
        await self.attempt("typing")

    async def post(self, page, key):
        return await self.attempt("post", lambda: self.create(page, key))

    async def find(self, key):
        return await self.attempt("find", lambda: self.keys.get(key))

    async def edit(self, message_id, page):
        await self.attempt("edit", lambda: self.change(message_id, page))

    async def delete(self, message_id):
        await self.attempt("delete", lambda: self.messages.pop(message_id, None))

    async def start(self, text, key):
        return await self.attempt("start_stream", lambda: self.create(Page(text), key, streaming=True))

    async def append(self, message_id, text):
        await self.attempt("append_stream", lambda: self.grow(message_id, text))

    async def stop(self, message_id, text, small_print):
        await self.attempt("stop_stream", lambda: self.grow(message_id, text, small_print, last=True))


@pytest.fixture
async def open_reply(store):
    budget, opened = RedisRateBudget(store), []

    def opener(channel, ledger=None, **options):
        ledger = ledger or Ledger(f"reply{len(opened)}")
        opened.append(LiveReply(channel, budget, ledger, ReplyOptions(**options)))
        return opened[-1]

    yield opener
    for reply in opened:
        await reply.abandon()


@pytest.fixture(autouse=True)
def no_signs_or_long_waits(monkeypatch):
    monkeypatch.setattr("chinwag.store.rates.REDIS_PATIENCE", 60)
    for name, seconds in [("TYPING_AFTER", 600), ("PLACEHOLDER_AFTER", 600), ("FIRST_RETRY", 0.01)]:
        monkeypatch.setattr(writer, name, seconds)


def short_of_edits(**allowed):
    return Channel(streams=True, **{"edit": 3} | allowed)


async def show(reply, channel, draft, expected=None):
    await reply.update(draft)
    await until(lambda: channel.texts == (expected or channel.paginate(draft)))


async def test_a_reply_grows_in_one_message_and_ends_without_clutter(open_reply):
    channel, first_words = Channel(), []
    reply = open_reply(channel, stop=STOP, on_first_word=lambda: first_words.append(channel.texts))
    await reply.update("\n")
    await show(reply, channel, "\nHello")
    await show(reply, channel, "\nHello there")
    assert channel.pages == [Page("Hello there", (), (STOP,))]
    await reply.finish("Hello there.")
    assert channel.pages == [Page("Hello there.")]
    assert channel.calls == ["prepare", "post", "edit", "edit"]
    assert first_words == [["Hello"]]


async def test_drafts_that_go_stale_during_a_call_are_skipped(open_reply):
    channel = Channel()
    gate, reply = channel.stall("post"), open_reply(channel)
    await reply.update("one")
    await until(lambda: "post" in channel.calls)
    for draft in ("one two", "one two three"):
        await reply.update(draft)
    finishing = asyncio.create_task(reply.finish("one two three four"))
    await asyncio.sleep(0)
    gate.set()
    await finishing
    assert (channel.texts, channel.calls) == (["one two three four"], ["prepare", "post", "edit"])


async def test_cancelling_the_caller_does_not_cut_a_call_short(open_reply):
    channel = Channel()
    gate = channel.stall("post")
    finishing = asyncio.create_task(open_reply(channel).finish("Done."))
    await until(lambda: "post" in channel.calls)
    finishing.cancel()
    gate.set()
    await until(lambda: channel.texts == ["Done."])


async def test_silence_shows_typing_and_then_a_placeholder(open_reply, monkeypatch):
    monkeypatch.setattr(writer, "TYPING_AFTER", 0.01)
    monkeypatch.setattr(writer, "PLACEHOLDER_AFTER", 0.1)
    channel = Channel()
    reply = open_reply(channel, stop=STOP)
    await until(lambda: channel.pages == [Page("", ("Thinking…",), (STOP,))])
    assert channel.calls == ["prepare", "typing", "post"]
    await show(reply, channel, "At last")
    assert channel.pages == [Page("At last", (), (STOP,))]


async def test_statuses_come_and_go_while_notes_stay(open_reply):
    channel = Channel()
    reply = open_reply(channel)
    with reply.show_transient("Running search"), reply.show_transient("Running price"):
        await until(lambda: channel.pages == [Page("", ("Running search", "Running price"))])
    reply.add_note("A fallback answered.")
    reply.add_note("A fallback answered.")
    await reply.finish("Tea is 3.")
    assert channel.pages == [Page("Tea is 3.", ("A fallback answered.",))]


async def test_notes_stand_in_for_a_missing_reply(open_reply):
    channel = Channel()
    reply = open_reply(channel)
    reply.add_note("Check llm.api_key, not *this* [link](x).")
    await reply.finish("")
    assert channel.pages == [Page(r"Check llm.api_key, not \*this\* \[link](x).")]


async def test_finishing_with_nothing_leaves_no_message(open_reply):
    channel = Channel()
    reply = open_reply(channel)
    await show(reply, channel, "Never mind")
    await reply.finish("")
    assert channel.pages == []


async def test_a_long_reply_rolls_over_with_the_button_under_its_last_part(open_reply):
    channel, ledger = Channel(), Ledger()
    channel.inline = True
    reply = open_reply(channel, ledger, stop=STOP)
    await show(reply, channel, LONG[:60])
    await show(reply, channel, LONG)
    assert [page.buttons for page in channel.pages] == [(), (), (STOP,)]
    await reply.finish(LONG)
    assert channel.pages == [Page(text) for text in LONG.split("\n\n")]
    assert ledger.inline == list(channel.messages)


async def test_a_card_that_is_opened_again_changes_in_place(open_reply):
    channel, ledger, approve = Channel(), Ledger(), Button("Approve", "approve")
    await open_reply(channel, ledger, buttons=[approve]).finish("Order tea?")
    assert channel.pages == [Page("Order tea?", (), (approve,))]
    await open_reply(channel, ledger).finish("Approved.")
    assert channel.pages == [Page("Approved.")]
    assert channel.calls == ["prepare", "post", "prepare", "edit"]


async def test_without_an_approver_every_call_is_denied(open_reply):
    assert await open_reply(Channel()).ask_approval([ApprovalRequest("1", "order", {})]) == ["denied"]


@pytest.mark.parametrize("applied", [True, False])
@pytest.mark.parametrize("call", ["prepare", "post", "edit", "delete"])
async def test_an_unclear_failure_neither_loses_nor_doubles_the_reply(open_reply, call, applied):
    channel = Channel()
    channel.fail(call, PlatformUnavailableError(), applied, times=2)
    reply = open_reply(channel)
    await show(reply, channel, LONG)
    await reply.finish("Short after all.")
    assert channel.pages == [Page("Short after all.")]


async def test_the_last_edit_waits_out_a_429(open_reply):
    channel = Channel()
    reply = open_reply(channel)
    await show(reply, channel, "Half")
    channel.fail("edit", RateLimitedError(channel.limits("edit")[0], 0.3))
    started = time.monotonic()
    await reply.finish("Half and half")
    assert time.monotonic() - started >= 0.3
    assert (channel.texts, channel.calls) == (["Half and half"], ["prepare", "post", "edit", "edit"])


async def test_an_outage_without_end_fails_the_delivery(open_reply, monkeypatch):
    monkeypatch.setattr(writer, "OUTAGE_SECONDS", 0.1)
    channel = Channel()
    channel.fail("post", PlatformUnavailableError(), times=10_000)
    with pytest.raises(DeliveryError, match="kept failing"):
        await open_reply(channel).finish("Hello")


async def test_a_deleted_reply_stops_the_turn(open_reply):
    channel = Channel()
    reply = open_reply(channel)
    await show(reply, channel, "Hello")
    channel.messages.clear()
    with pytest.raises(DeliveryError):
        await until(lambda: reply.update("Hello again"))
    with pytest.raises(DeliveryError):
        await reply.finish("Hello again.")
    assert channel.pages == []


async def test_a_message_that_takes_no_edits_is_replaced_but_not_for_every_draft(open_reply):
    channel = Channel()
    channel.fail("edit", UneditableError(), times=1000)
    reply = open_reply(channel)
    for length in range(1, 20):
        await reply.update("word " * length)
        await asyncio.sleep(0.015)
    await reply.finish("The end.")
    assert channel.pages == [Page("The end.")]
    assert channel.calls.count("post") <= 3


async def test_a_takeover_replaces_the_draft_in_place_and_deletes_the_rest(open_reply):
    channel, ledger = Channel(), Ledger()
    first = open_reply(channel, ledger)
    await show(first, channel, LONG)
    await first.abandon()
    message_id = next(iter(channel.messages))
    second = open_reply(channel, ledger.taken_over())
    await show(second, channel, "Again")
    await second.finish("Again.")
    assert channel.messages == {message_id: Page("Again.")}
    with pytest.raises(LeaseLostError):
        await first.finish(LONG)


@pytest.mark.parametrize("make_channel", [Channel, short_of_edits])
async def test_a_takeover_finds_a_message_that_was_never_saved(open_reply, make_channel):
    channel = make_channel()
    first = open_reply(channel, Ledger())
    await show(first, channel, "Draft")
    await first.abandon()
    (message_id,) = channel.messages
    await open_reply(channel, Ledger(inherited=True)).finish("Final.")
    assert (channel.messages, channel.streaming) == ({message_id: Page("Final.")}, set())


@pytest.mark.parametrize("call", ["post", "edit"])
async def test_a_call_that_lands_after_a_takeover_is_repaired(open_reply, call):
    channel, ledger = Channel(), Ledger()
    frozen = open_reply(channel, ledger)
    if call == "edit":
        await show(frozen, channel, "Old")
        await until(lambda: ledger.state)
    gate = channel.stall(call)
    await frozen.update("Old draft")
    await until(lambda: call in channel.calls)
    heir = ledger.taken_over()
    await open_reply(channel, heir).finish("New.")
    gate.set()
    with pytest.raises(LeaseLostError):
        await frozen.finish("Old answer.")
    assert "Old draft" in channel.texts
    (stray,) = ledger.late
    await open_reply(channel, Ledger(state=heir.state)).repaint(stray)
    assert channel.pages == [Page("New.")]


async def test_a_call_that_outlasts_the_handover_is_reported(open_reply, monkeypatch):
    monkeypatch.setattr(writer, "ABANDON_SECONDS", 0.01)
    channel, ledger = Channel(), Ledger()
    gate, reply = channel.stall("post"), open_reply(channel, ledger)
    await reply.update("Slow")
    await until(lambda: "post" in channel.calls)
    await reply.abandon()
    gate.set()
    assert await until(lambda: ledger.late) == list(channel.messages)


async def test_a_repaint_leaves_an_unfinished_reply_to_its_next_worker(open_reply):
    channel, ledger = Channel(), Ledger()
    reply = open_reply(channel, ledger)
    await show(reply, channel, "Draft")
    await reply.abandon()
    state, stray = ledger.state, await channel.post(Page("Stray"), "other")
    await open_reply(channel, ledger).repaint(stray)
    assert (channel.texts, ledger.state) == (["Draft", "Stray"], state)


async def test_a_post_that_redis_has_forgotten_survives_its_repaint_and_is_finished(open_reply):
    channel = Channel()
    stray = await channel.post(Page("Draft"), "reply-0")
    await open_reply(channel, Ledger()).repaint(stray)
    await open_reply(channel, Ledger(inherited=True)).finish("Answer")
    assert (list(channel.messages), channel.texts) == ([stray], ["Answer"])


async def test_words_do_not_wait_for_the_ledger(open_reply):
    channel, ledger, gate = Channel(), Ledger(), asyncio.Event()
    ledger.save = lambda state: gate.wait()
    reply = open_reply(channel, ledger)
    await show(reply, channel, "One")
    await show(reply, channel, "One two")
    assert channel.calls == ["prepare", "post", "edit"]
    gate.set()


async def test_with_no_room_for_a_final_edit_a_reply_is_posted_whole(open_reply):
    channel = Channel(edit=3)
    replies = [open_reply(channel) for _ in range(5)]
    for reply in replies:
        await reply.update("Draft")
    await until(lambda: channel.texts == ["Draft"] * 3)
    for reply in replies:
        await reply.update("Draft that has to wait")
    await asyncio.gather(*(reply.finish("Final") for reply in replies))
    assert channel.texts == ["Final"] * 5
    assert Counter(channel.calls) == {"prepare": 5, "post": 5, "edit": 3}


async def test_editing_is_preferred_while_it_keeps_replies_fresh(open_reply):
    channel = Channel(streams=True)
    await show(open_reply(channel), channel, "Hello")
    assert channel.calls == ["prepare", "post"]


async def test_a_reply_is_streamed_natively_when_edits_are_short(open_reply):
    channel = short_of_edits()
    reply = open_reply(channel, stop=STOP)
    await show(reply, channel, "Run:")
    await show(reply, channel, "Run:\n```sh\nls", ["Run:\n```sh\nls"])
    await show(reply, channel, "Run:\n```sh\nls -l\n```\nDone")
    reply.add_note("Stopped.")
    await reply.finish("Run:\n```sh\nls -l\n```\nDone.")
    assert channel.pages == [Page("Run:\n```sh\nls -l\n```\nDone.", ("Stopped.",))]
    assert channel.calls == ["prepare", "start_stream", "append_stream", "append_stream", "stop_stream"]


async def test_once_streams_run_out_replies_are_edited_and_then_posted_whole(open_reply):
    channel = short_of_edits(edit=2, start_stream=3, stop_stream=2)
    replies = [open_reply(channel) for _ in range(6)]
    for reply in replies:
        await reply.update("Draft")
    await until(lambda: len(channel.pages) == 4)
    await asyncio.gather(*(reply.finish("Draft, finished") for reply in replies))
    assert channel.texts == ["Draft, finished"] * 6
    assert Counter(channel.calls) == {"prepare": 6, "start_stream": 2, "stop_stream": 2, "post": 4, "edit": 2}


@pytest.mark.parametrize("final", ["Something else.", LONG, ""])
async def test_a_stream_that_cannot_be_extended_is_stopped_and_put_right(open_reply, final):
    channel = short_of_edits()
    reply = open_reply(channel)
    await show(reply, channel, LONG[:90])
    await reply.finish(final)
    assert (channel.texts, channel.streaming) == (channel.paginate(final), set())


@pytest.mark.parametrize("applied", [True, False])
@pytest.mark.parametrize("call", ["start_stream", "append_stream", "stop_stream"])
async def test_an_unclear_stream_call_is_never_repeated_with_its_text(open_reply, call, applied):
    channel = short_of_edits()
    channel.fail(call, PlatformUnavailableError(), applied)
    reply = open_reply(channel)
    await show(reply, channel, "One")
    await reply.update("One two")
    await until(lambda: call != "append_stream" or call in channel.calls)
    await reply.finish("One two three")
    assert (channel.texts, channel.streaming) == (["One two three"], set())


async def test_a_stream_that_ended_by_itself_is_finished_by_editing(open_reply):
    channel = short_of_edits()
    reply = open_reply(channel)
    await show(reply, channel, "One")
    channel.streaming.clear()
    await reply.finish("One two")
    assert channel.texts == ["One two"]


async def test_a_place_that_cannot_stream_gets_a_post(open_reply):
    channel = short_of_edits()
    channel.start = lambda text, key: channel.attempt("start_stream")
    await show(open_reply(channel), channel, "One")
    assert channel.calls == ["prepare", "start_stream", "post"]


async def test_a_reply_goes_on_while_redis_is_down(tmp_path, monkeypatch):
    monkeypatch.setattr("chinwag.store.rates.REDIS_PATIENCE", 0.1)
    with RedisServer(tmp_path) as server:
        async with Store.open(server.url) as store:
            channel = Channel()
            reply = LiveReply(channel, RedisRateBudget(store), Ledger(), ReplyOptions())
            await show(reply, channel, "Before")
            server.kill()
            await show(reply, channel, "Before and during")
            await reply.finish("Before, during and after")
    assert channel.texts == ["Before, during and after"]
