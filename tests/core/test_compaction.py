import re

import pytest

from chinwag import Entry, ModelError, ToolRegistry
from tests.sims.model import Answer

SMALL = {"context_window": 8000}
FILLER = "lorem ipsum " * 150


def is_summary(request):
    return request.messages[0]["content"].startswith("Summarise")


def keeping_venues(request):
    """Its summaries keep every venue that it is shown, and nothing else."""
    if is_summary(request):
        return Answer("Venues: " + " ".join(sorted(set(re.findall(r"Hall \d+", request.text)))))
    return Answer([FILLER])


@pytest.fixture(autouse=True)
def small_window(model):
    model.script, model.context_window = keeping_venues, 8000


async def test_a_fact_survives_many_summaries_and_the_full_log_stays(make_agent, model, screen):
    agent = make_agent(llm=SMALL)
    await (session := agent.new_session()).chat("the venue is Hall 9", screen)
    for n in range(40):
        session = await agent.load_session(session.session_id)
        await session.chat(f"question {n}", screen)
        assert model.requests[-1].new_text.endswith(f"question {n}")
    summaries = sum(entry.kind == "summary" for entry in await session.read_log())
    assert 2 <= summaries <= 4  # about one for each windowful
    assert "Hall 9" in model.requests[-1].text
    assert sum("80%" in note for note in screen.notes) in (summaries, summaries + 1)
    assert len(session.entries) < 40
    assert len(await session.history_store.get_messages(session.session_id)) == 82
    assert (await session.get_stats()).model_calls == len(model.requests)


@pytest.mark.parametrize("failure", [Answer("boom", status=500), Answer("")])
async def test_a_failed_summary_loses_nothing(make_agent, model, screen, failure):
    session = make_agent(llm=SMALL).new_session()
    await session.chat("the venue is Hall 9", screen)
    before = session.messages
    model.script = lambda _: failure
    with pytest.raises(ModelError):
        await session.compact()
    assert (await session.agent.load_session(session.session_id)).messages == before
    model.script = keeping_venues
    assert await session.compact()
    assert not await session.compact()
    assert session.messages[0]["content"].endswith("Venues: Hall 9")


async def test_a_turn_goes_on_when_its_summary_fails_and_the_next_one_tries_again(make_agent, model, screen):
    model.script = lambda request: Answer("") if is_summary(request) else Answer([FILLER])
    session = make_agent(llm=SMALL, context_tokens=2000).new_session()
    for _ in range(7):
        assert await session.chat("more", screen) == FILLER
    assert sum(map(is_summary, model.requests)) >= 2


async def test_a_prompt_that_fills_the_window_alone_is_named_once_and_not_summarised(make_agent, model, screen):
    model.script = lambda _: Answer("ok")
    session = make_agent(context_tokens=2000, system_prompt="rule " * 1600).new_session()
    for _ in range(5):
        await session.chat("hi", screen)
    assert len(model.requests) == 5
    assert sum("would not help" in note for note in screen.notes) == 1


async def test_many_calls_in_one_turn_are_usage_and_not_context(make_agent, model, screen):
    model.script = lambda _: Answer("done") if len(model.requests) == 8 else Answer(tools=[("missing", {})])
    session = make_agent(llm=SMALL).new_session()
    await session.chat(FILLER * 3, screen)
    stats = await session.get_stats()
    assert (stats.input_tokens > 10_000, stats.context_tokens < 2000, stats.approaching_limit()) == (True, True, False)
    assert not any(map(is_summary, model.requests))


async def test_an_overflow_compacts_and_retries_once(make_agent, model, screen):
    session = make_agent().new_session()  # which believes in a far larger window
    await session.chat("the venue is Hall 9", screen)
    model.context_window = 10**6
    for _ in range(5):
        await session.chat("more", screen)
    model.context_window = model.requests[-1].prompt_tokens + 600
    assert await session.chat("last " * 300, screen) == FILLER
    assert "Venues: Hall 9" in model.requests[-1].text


async def test_a_log_larger_than_the_window_is_summarised_in_pieces(make_agent, model, screen):
    session = make_agent(llm=SMALL).new_session()
    for n in range(10):
        await session.add_message(
            {"role": "user", "content": f"Hall {n}"}, {"role": "assistant", "content": FILLER * 4}
        )
    await session.chat("where?", screen)
    assert all(f"Hall {n}" in model.requests[-1].text for n in range(10))


async def test_neither_a_huge_file_nor_many_tool_results_overflow_a_turn(make_agent, model, screen):
    tools = ToolRegistry()

    @tools.tool(read_only=True)
    def dump() -> str:
        return FILLER * 100

    model.script = lambda _: Answer("done") if len(model.requests) > 12 else Answer(tools=[("dump", {})])
    question = Entry(message={"role": "user", "content": "why?"}, attached=[{"type": "text", "text": FILLER * 500}])
    assert await make_agent(tools, llm=SMALL).new_session().chat(question, screen) == "done"
    assert "why?" in model.requests[-1].text
