import asyncio
import copy
import random

import pytest

from chinwag.llm.answer import ThinkFilter
from tests.llm.asking import HELLO, Asker, ask, calls_in, provider
from tests.sims.model import Answer, ModelSim
from tests.support import until

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def fragment(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def tool_step(call_id, **fields):
    call = {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": call_id, "content": "Snow"}
    return [{"role": "assistant", "content": None, "tool_calls": [call], **fields}, result]


async def test_words_are_shown_before_the_answer_ends(model):
    rest, asker = asyncio.Event(), Asker()
    model.script = lambda request: Answer("Hello", hold=rest)
    asking = asyncio.create_task(asker.ask(provider(model)))
    await until(lambda: asker.shown == "Hello")
    rest.set()
    assert (await asking).message == {"role": "assistant", "content": "Hello"}


async def test_reasoning_is_never_shown(model):
    model.script = lambda request: Answer(["<thi", "nk>plan</th", "ink>\n\nHello"], reasoning="Let me see", rate=100)
    asker = Asker()
    answer = await asker.ask(provider(model))
    assert asker.shown == answer.message["content"] == "Hello"


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("\n<think>a < b</think> <think>more</think>\n\nHello <b>", "Hello <b>"),
        ("<think>never closed", ""),
        ("Use `<think>` tags", "Use `<think>` tags"),
        ("<thinker>", "<thinker>"),
        ("<", "<"),
        (" \n ", ""),
    ],
)
def test_think_blocks_are_dropped_however_the_text_is_split(written, shown):
    chance = random.Random(1)
    for _ in range(50):
        cuts = sorted(chance.choices(range(len(written)), k=6))
        pieces = [written[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        hider = ThinkFilter()
        assert "".join(map(hider.feed, pieces)) + hider.flush() == shown


@pytest.mark.parametrize(
    ("answer", "ending", "content"),
    [
        (Answer("Half a", finish="length"), "length", "Half a"),
        (Answer(reasoning="Thinking at length", finish="length"), "length", None),
        (Answer("Well", finish="content_filter"), "filtered", "Well"),
        (Answer("Well", finish="error"), "cut", "Well"),
        (Answer(" \n"), "finished", None),
        (Answer(), "finished", None),
        (Answer(deltas=[{"refusal": "I cannot."}]), "finished", "I cannot."),
    ],
)
async def test_the_ending_is_reported(model, answer, ending, content):
    model.script = lambda request: answer
    completion = await ask(provider(model))
    assert (completion.ending, completion.message["content"]) == (ending, content)


@pytest.mark.parametrize(
    "deltas",
    [
        [fragment("[1", "a", index=0, id="x"), fragment("]", index=0), fragment("[2]", "b", index=0, id="y")],
        [fragment("[1", "a", id="x"), fragment("]"), fragment("[2", "b", id="y"), fragment("]")],
        [fragment("[1", "a", index=0, id="x"), fragment("[2]", "b", index=1, id="y"), fragment("]", index=0)],
        [fragment("[1", "a", index=0, id="x"), fragment("[2]", "b", index=0, id="y"), fragment("]", index=0, id="x")],
        [
            fragment("[1", "a", index=0, id="x"),
            fragment("]", "a", index=0, id="x"),
            fragment("[2]", "b", index=1, id="x"),
        ],
        [fragment("[1]", "a", index=0, id=""), fragment("[2]", "b", index=0, id="")],
        [fragment("[1", "a", index=0, id="x"), fragment("]", "a", index=0), fragment("[2]", "b", index=1)],
    ],
    ids=["one index", "no index", "interleaved", "interleaved by id", "repeated id", "no ids", "repeated name"],
)
async def test_each_tool_call_has_its_own_id_and_arguments(model, deltas):
    model.script = lambda request: Answer(deltas=deltas, finish="stop")
    answer = await ask(provider(model))
    assert calls_in(answer) == [("a", "[1]"), ("b", "[2]")]
    assert len({call["id"] for call in answer.message["tool_calls"] if call["id"]}) == 2


async def test_arguments_stay_as_the_model_wrote_them(model):
    model.script = lambda request: Answer(tools=[("now", ""), ("weather", '{"city": "Os')], finish="length")
    assert calls_in(await ask(provider(model))) == [("now", ""), ("weather", '{"city": "Os')]


async def test_a_model_gets_its_own_reasoning_and_ids_back(model):
    step = tool_step("functions.weather:0", reasoning_content="Hmm", model="openai/gpt-4o-mini")
    await ask(provider(model), [*HELLO, *step])
    sent = model.requests[0].messages[1]
    assert (sent["reasoning_content"], sent["tool_calls"][0]["id"]) == ("Hmm", "functions.weather:0")


async def test_openrouters_reasoning_details_make_the_round_trip():
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "sealed"}
    fragments = [text | {"text": "Let me"}, text | {"text": " see"}, text | {"signature": "signed"}, sealed]
    details = [text | {"text": "Let me see", "signature": "signed"}, sealed]
    deltas = [{"reasoning": it.get("text"), "reasoning_details": [it]} for it in fragments]
    async with ModelSim() as server:
        server.script = lambda request: Answer(deltas=[*deltas, {"content": "Hi"}])
        llm = provider(server, model="openrouter/some/model")
        answer = await ask(llm)
        await ask(llm, [*HELLO, answer.message | {"model": answer.model}, *HELLO])
    assert server.requests[1].messages[1]["reasoning_details"] == details
    assert server.violations == []


async def test_another_models_history_is_made_to_fit_and_stays_cacheable(model):
    thinking = [{"type": "thinking", "thinking": "Hmm", "signature": "signed"}]
    history = [
        {"role": "user", "content": [{"type": "text", "text": "Look"}, IMAGE]},
        *tool_step("x" * 60, model="anthropic/claude", thinking_blocks=thinking, reasoning_content="Hmm"),
        *tool_step("call_0", model="openai/gpt-4o-mini"),
        *tool_step("call_0", model="openai/gpt-4o-mini"),
        {"role": "assistant", "content": None, "reasoning_content": "Hmm", "model": "anthropic/claude"},
        *HELLO,
    ]
    before, llm = copy.deepcopy(history), provider(model, vision=False)
    await ask(llm, history)
    await ask(llm, [*history, *tool_step("call_0"), *tool_step("y" * 60)])

    first, second = model.requests
    assert "Hmm" not in str(first.body) and "base64" not in str(first.body)
    assert "cannot see images" in first.text
    assert second.cached_tokens == first.prompt_tokens
    assert history == before


async def test_a_vision_model_gets_the_image(model):
    await ask(provider(model), [{"role": "user", "content": [IMAGE]}])
    assert model.requests[0].messages[0]["content"] == [IMAGE]


async def test_a_model_without_tools_reads_old_results_as_text(model):
    await ask(provider(model, tools=False), [*HELLO, *tool_step("call_1")])
    (request,) = model.requests
    assert "tools" not in request.body and "tool_call" not in str(request.body)
    assert "Snow" in request.new_text


USAGE = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 900}}
PRICES = {"input": 2, "cached": 0.5, "output": 10}


@pytest.mark.parametrize(
    ("settings", "reported", "millionths"),
    [
        ({"prices": PRICES}, {}, 100 * 2 + 900 * 0.5 + 10 * 10),
        ({"prices": {"input": 2, "output": 10}}, {}, 1000 * 2 + 10 * 10),
        ({"prices": PRICES}, {"cost": 0.25}, 250_000),
        ({"prices": PRICES, "model": "openrouter/some/model"}, {"cost": 0.25}, 250_000),
        ({"prices": PRICES, "model": "openrouter/openai/gpt-4o-mini"}, {}, 750),
        ({}, {}, 100 * 0.15 + 900 * 0.075 + 10 * 0.6),
        ({"model": "openai/alias", "base_model": "gpt-4o-mini"}, {}, 100 * 0.15 + 900 * 0.075 + 10 * 0.6),
        ({"model": "openai/my-local-7b"}, {}, None),
    ],
)
async def test_a_call_is_priced_once(model, settings, reported, millionths):
    model.script = lambda request: Answer("Hi", usage=USAGE | reported)
    asker = Asker()
    await asker.ask(provider(model, **settings))
    (usage,) = asker.usages
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (1000, 900, 10)
    assert usage.cost == (millionths and pytest.approx(millionths / 1e6))


async def test_usage_is_estimated_when_the_server_sends_none(model):
    model.script = lambda request: Answer("word " * 80, usage={})
    asker = Asker()
    await asker.ask(provider(model), [{"role": "user", "content": "x" * 4000}], tools=[])
    assert [(usage.input_tokens, usage.output_tokens) for usage in asker.usages] == [(1000, 100)]


async def test_deepseek_finds_reasoning_on_every_answer_whoever_wrote_it(model):
    own = {"role": "assistant", "content": "Hi", "reasoning_content": "Hmm", "model": "deepseek/deepseek-flash"}
    history = [*HELLO, own, *HELLO, *tool_step("call_0", model="openai/gpt-4o-mini")]
    await ask(provider(model, model="deepseek/deepseek-flash"), history)

    answers = [message for message in model.requests[0].messages if message["role"] == "assistant"]
    assert [message.get("reasoning_content") for message in answers] == ["Hmm", " "]
