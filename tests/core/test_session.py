import asyncio

import pytest

from chinwag import Entry, ModelError, NotStreamingError, RefusedError, ToolRegistry, UnknownSessionError
from tests.sims.model import Answer
from tests.stage import calling, echo
from tests.support import until


async def test_the_first_message_stores_the_session(make_agent, screen):
    agent = make_agent()
    session = agent.new_session()
    with pytest.raises(UnknownSessionError):
        await agent.load_session(session.session_id)
    assert await session.chat("q1 q2", screen) == screen.reply == "a1. a2."
    loaded = await agent.load_session(session.session_id)
    assert (loaded.agent_id, loaded.started_at, loaded.messages) == ("chinwag", session.started_at, session.messages)
    stored = await session.history_store.get_messages(session.session_id)
    assert stored == [{"role": "user", "content": "q1 q2"}, {"role": "assistant", "content": "a1. a2."}]


async def test_a_question_sent_twice_is_asked_once(make_agent, model, screen):
    agent, question = make_agent(), Entry(message={"role": "user", "content": "q1"})
    await (session := agent.new_session()).chat(question, screen)
    assert await (await agent.load_session(session.session_id)).chat(question, screen) == "a1."
    assert len(model.requests) == 1


async def test_tools_run_side_by_side_and_their_results_keep_the_order_of_the_calls(make_agent, model, screen):
    tools, rice_is_done, seen = ToolRegistry(), asyncio.Event(), []

    @tools.tool(read_only=True)
    async def price(item: str) -> str:
        seen.append(len(screen.statuses))
        if item == "tea":
            await rice_is_done.wait()
            await asyncio.sleep(0.05)
        rice_is_done.set()
        return {"tea": "3", "rice": ""}[item]

    model.script = calling(*[("price", {"item": item}) for item in ("tea", "rice", "salt")])
    session = make_agent(tools).new_session()
    assert await session.chat("go", screen) == "finished."
    results = [message["content"] for message in model.requests[-1].messages if message["role"] == "tool"]
    assert results == ["3", "[No output.]", "Error: KeyError: 'salt'"]
    assert (max(seen) > 1, screen.statuses) == (True, [])
    stats = (await session.get_stats()).tools["price"]
    assert (stats.calls, stats.failures) == (3, 1)
    assert [message["role"] for message in session.get_history(3)] == ["assistant"]


async def test_empty_arguments_run_and_broken_ones_do_not(make_agent, model, screen):
    tools = ToolRegistry()

    @tools.tool(read_only=True)
    def weather(city: str = "here") -> str:
        return f"rain {city}"

    model.script = calling(("weather", ""), ("weather", '{"city": "Os'), ("nothing", {}))
    await make_agent(tools).new_session().chat("go", screen)
    step, *results = model.requests[-1].messages[2:]
    assert [call["function"]["arguments"] for call in step["tool_calls"]] == ["{}"] * 3
    assert [result["content"].split(":")[0] for result in results] == ["rain here", "Error", "Error"]


async def test_an_oversized_result_is_cut_before_it_is_stored(make_agent, model, screen):
    tools = ToolRegistry()
    tools.tool(read_only=True)(dump)
    model.script = calling(("dump", {}))
    session = make_agent(tools).new_session()
    await session.chat("go", screen)
    stored = (await session.history_store.get_messages(session.session_id))[2]["content"]
    assert stored == "x" * 50_000 + "\n[Cut: 1,950,000 more characters. Ask for less at a time.]"


def dump() -> str:
    return "x" * 2_000_000


async def test_a_runaway_loop_ends_at_the_step_cap_and_the_session_goes_on(make_agent, model, screen):
    model.script = lambda _: Answer(tools=[("missing", {})])
    session = make_agent(max_steps=3).new_session()
    with pytest.raises(RefusedError):
        await session.chat("go", screen)
    assert len(model.requests) == 3
    assert "3 steps" in screen.notes[0]
    model.script = echo
    assert await session.chat("q1", screen) == "a1."


@pytest.fixture
def shop(model):
    tools = ToolRegistry()
    tools.orders, tools.slow = [], False

    @tools.tool
    async def order(item: str) -> str:
        tools.orders.append(item)
        await asyncio.sleep(1000 * tools.slow)
        return "ordered"

    model.script = calling(("order", {"item": "tea"}))
    return tools


@pytest.mark.parametrize(("verdict", "orders"), [("approved", ["tea"]), ("denied", [])])
async def test_a_pending_call_is_settled_by_a_later_resume(make_agent, shop, screen, verdict, orders):
    agent, screen.verdict = make_agent(shop), "pending"
    assert await (session := agent.new_session()).chat("go", screen) == ""
    assert shop.orders == []
    screen.verdict = verdict
    assert await (await agent.load_session(session.session_id)).resume(screen) == "finished."
    assert shop.orders == orders
    assert screen.asked[0] == screen.asked[1]


async def test_a_writing_tool_that_was_interrupted_is_not_run_again(make_agent, shop, model, screen):
    agent, shop.slow = make_agent(shop), True
    turn = asyncio.create_task((session := agent.new_session()).chat("go", screen))
    await until(lambda: shop.orders)
    turn.cancel()
    await asyncio.wait([turn])
    assert screen.reply is None
    assert await (await agent.load_session(session.session_id)).resume(screen) == "finished."
    assert shop.orders == ["tea"]
    assert "outcome is unknown" in model.requests[-1].new_text


async def test_a_stop_between_a_call_and_its_result_leaves_the_session_usable(make_agent, shop, model, screen):
    shop.slow = True
    turn = asyncio.create_task((session := make_agent(shop).new_session()).chat("go", screen))
    await until(lambda: shop.orders)
    session.stop()
    assert (await turn, screen.notes) == ("", ["Stopped."])
    assert await session.chat("q1", screen) == "a1."
    assert "outcome is unknown" in model.requests[-1].text


@pytest.mark.parametrize(
    ("answer", "reply", "note"),
    [
        (Answer("The three steps are", finish=None), "The three steps are", "Cut off: the connection"),
        (Answer("Half a", finish="length"), "Half a", "output limit"),
        (Answer(reasoning="hmm", finish="length"), "", "output limit"),
    ],
)
async def test_an_answer_that_ends_early_says_so(make_agent, model, screen, answer, reply, note):
    model.script = lambda _: answer
    assert await make_agent().new_session().chat("q1", screen) == reply
    assert note in screen.notes[0]
    assert len(model.requests) == 1


@pytest.mark.parametrize("answer", [Answer(" \n"), Answer("boom", status=500), Answer(stall=True)])
async def test_a_failure_keeps_the_question_and_is_never_stored_as_speech(make_agent, model, screen, answer):
    model.script = lambda _: answer
    session = make_agent(turn_seconds=3).new_session()
    with pytest.raises(ModelError) as failure:
        await session.chat("q1", screen)
    assert (screen.reply, screen.notes) == ("", [str(failure.value)])
    assert session.messages == [{"role": "user", "content": "q1"}]
    model.script = echo
    assert await session.chat("q2", screen) == "a1. a2."


async def test_a_blank_question_is_refused(make_agent, screen):
    with pytest.raises(RefusedError, match="empty"):
        await make_agent().new_session().chat("  ", screen)


async def test_a_stopped_call_is_counted_and_an_unknown_price_is_not_zero(make_agent, model, screen):
    model.script = lambda _: Answer("so far", hold=asyncio.Event())
    session = make_agent(llm={"model": "openai/my-local-7b"}).new_session()
    turn = asyncio.create_task(session.chat("q1", screen))
    await until(lambda: "so far" in screen.drafts)
    session.stop()
    assert await turn == "so far"
    stats = await (await session.agent.load_session(session.session_id)).get_stats()
    assert (stats.model_calls, stats.cost, stats.output_tokens > 0) == (1, None, True)


@pytest.mark.parametrize("persist", [True, False])
async def test_a_subscriber_follows_a_stream_from_the_draft_so_far(make_agent, store, persist):
    agent = make_agent()
    session = agent.new_session(persist=persist)
    await session.update_streaming("ignored")
    await session.start_streaming("m1")
    await session.update_streaming("Hel")
    await until(lambda: store.redis.keys("*:draft"))
    drafts = agent.new_session(session.session_id).subscribe()
    assert (await anext(drafts)).text == "Hel"
    await session.update_streaming("lo")
    assert (await anext(drafts)).text == "Hello"
    await session.end_streaming()
    assert (await anext(drafts)).ended
    await drafts.aclose()
    assert session.messages[-1] == {"role": "assistant", "content": "Hello"}
    assert bool(await store.redis.keys("*:session*")) == persist
    with pytest.raises(NotStreamingError):
        await session.end_streaming()


async def test_a_stop_while_the_question_is_being_stored_is_not_lost(make_agent, model, screen):
    agent = make_agent()
    turn = asyncio.create_task((session := agent.new_session()).chat("q1", screen))
    await asyncio.sleep(0)
    session.stop()
    assert (await turn, screen.notes, model.requests) == ("", ["Stopped."], [])
    assert await (await agent.load_session(session.session_id)).resume(screen) == "a1."


async def test_calls_made_at_once_take_turns(make_agent, model, screen):
    session = make_agent().new_session(persist=False)
    turns = session.chat("q1", screen), session.resume(screen), session.chat("q2", screen), session.undo()
    assert await asyncio.gather(*turns) == ["a1.", "a1.", "a2.", True]
    assert ([message["content"] for message in session.messages], len(model.requests)) == (["q1", "a1."], 2)


async def test_entries_added_by_hand_are_exchanges_of_their_own(make_agent, screen):
    session = make_agent(max_steps=2).new_session()
    said = [("user", "q1"), ("assistant", "a1."), ("user", "q2")]
    await session.add_message(*(Entry(message={"role": role, "content": text}) for role, text in said))
    assert await session.resume(screen) == "a2."
    await session.undo()
    assert len(session.messages) == 2


@pytest.mark.parametrize(
    ("written", "shown"),
    [("Chinwag (2027-01-04 09:00Z): Hello there", "Hello there"), ("Ada (2027-01-04 09:00Z): Hi",) * 2],
)
async def test_a_model_that_signs_its_answer_like_a_speaker_is_shown_without_that(
    make_agent, model, screen, written, shown
):
    model.script = lambda _: Answer(written)
    assert await make_agent().new_session().chat("q1", screen) == screen.drafts[-1] == shown
