"""Each provider's wire format, through litellm, against a local server."""

import asyncio
import json

import pytest
from aiohttp import web

from chinwag.core.errors import ModelError
from chinwag.llm import call, tap
from chinwag.llm.sdk import litellm
from tests.llm.asking import HELLO, TOOLS, Asker, ask, calls_in, provider
from tests.sims import model_formats as wire
from tests.sims.model import Answer
from tests.sims.model_formats import ReplaySim

AWS = {"aws_access_key_id": "id", "aws_secret_access_key": "secret", "aws_region_name": "us-east-1"}
TAPPED = {
    "openai/gpt-4o-mini": wire.openai,
    "azure/gpt-4o-mini": wire.openai,
    "openrouter/openai/gpt-4o-mini": wire.openai,
    "litellm_proxy/team-model": wire.openai,
    "openai/gpt-5-codex": wire.responses,
    "anthropic/claude-sonnet-4-5": wire.anthropic,
    "gemini/gemini-3.5-flash": wire.gemini,
}
FORMATS = TAPPED | {"ollama/qwen3": wire.ollama, "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0": wire.bedrock}
TEXT = "".join(wire.WORDS)


def reaching(server, name, **settings):
    params = AWS if name.startswith("bedrock") else {}
    return provider(model=name, api_base=server.origin, api_key="sk-test", params=params, **settings)


def after_the_call(completion):
    result = {"role": "tool", "tool_call_id": completion.message["tool_calls"][0]["id"], "content": "Snow"}
    return [*HELLO, completion.message | {"model": completion.model}, result]


@pytest.mark.parametrize("name", FORMATS)
async def test_an_answer_is_the_same_as_plain_litellm_makes_it(name):
    asker = Asker()
    async with ReplaySim(FORMATS[name]) as server:
        llm = reaching(server, name)
        ours = await asker.ask(llm)
        chunks = [it async for it in await litellm.acompletion(messages=HELLO, tools=TOOLS, **llm._chosen.arguments)]
    plain = litellm.stream_chunk_builder(chunks)
    theirs = plain.choices[0].message.model_dump(exclude_none=True)

    assert asker.shown == ours.message["content"] == theirs["content"] == TEXT
    assert len(asker.pieces) > 1
    assert ours.ending == "finished"
    assert [(tool, json.loads(arguments)) for tool, arguments in calls_in(ours)] == [("weather", {"city": "Oslo"})]
    assert ours.message["tool_calls"][0]["function"] == theirs["tool_calls"][0]["function"]
    for field in ("reasoning_content", "thinking_blocks"):
        assert ours.message.get(field) == theirs.get(field)
    (usage,) = asker.usages
    assert (usage.input_tokens, usage.output_tokens) == (wire.INPUT, wire.OUTPUT)
    assert usage.cached_tokens == (0 if "ollama" in name else wire.CACHED)
    assert (usage.cost is None) == name.startswith(("ollama", "litellm_proxy"))
    if their_cost := getattr(chunks[-1].usage, "cost", None):
        assert usage.cost == pytest.approx(their_cost)


@pytest.mark.parametrize("name", TAPPED)
async def test_litellm_parses_only_a_few_of_the_events(name, monkeypatch):
    chunks, take = [], call.Call._take
    monkeypatch.setattr(call.Call, "_take", lambda self, chunk, tap: chunks.append(chunk) or take(self, chunk, tap))
    async with ReplaySim(FORMATS[name]) as server:
        await ask(reaching(server, name))
    assert 0 < len(chunks) < len(wire.WORDS) / 3


async def test_answers_still_stream_when_litellm_goes_round_the_tap(model, monkeypatch):
    monkeypatch.setattr(litellm, "disable_aiohttp_transport", True)
    model.script = lambda request: Answer("one two three")
    asker = Asker()
    await asker.ask(provider(model))
    assert asker.pieces == ["one", " two", " three"]


async def test_streams_pause_only_under_load_and_lose_nothing(model, monkeypatch):
    pauses, pause = [], tap.Tap._pause
    monkeypatch.setattr(tap.Tap, "_pause", lambda self, seconds: pauses.append(seconds) or pause(self, seconds))
    model.script = lambda request: Answer(request.new_text * 20, rate=200)
    llm = provider(model)

    async def crowd(size):
        questions = [f"word{number} " for number in range(size)]
        answers = await asyncio.gather(*(ask(llm, [{"role": "user", "content": it}]) for it in questions))
        assert [answer.message["content"] for answer in answers] == [it * 20 for it in questions]

    await crowd(8)
    assert not pauses
    await crowd(tap.UNPAUSED_STREAMS + 8)
    assert pauses


@pytest.mark.parametrize("name", FORMATS)
async def test_a_stream_that_breaks_off_is_cut(name):
    async with ReplaySim(FORMATS[name], length=20) as server:
        answer = await ask(reaching(server, name))
    assert answer.ending == "cut"
    assert TEXT.startswith(answer.message["content"])
    assert len(server.bodies) == 1


@pytest.mark.parametrize("name", FORMATS)
async def test_a_busy_provider_gets_one_request_an_attempt_and_its_retry_after_is_read(name):
    def busy(status, seconds):
        body = {"error": {"message": "Busy", "code": status}}
        return web.json_response(body, status=status, headers={"Retry-After": seconds})

    async with ReplaySim(FORMATS[name]) as server:
        server.errors = [busy(503, "0"), busy(429, "3600")]
        with pytest.raises(ModelError, match="rate limit"):
            await ask(reaching(server, name, retries=5))
    assert len(server.bodies) == 2


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4-5", "gemini/gemini-3.5-flash"])
async def test_signed_reasoning_goes_back_to_its_author_and_to_nobody_else(name, model):
    async with ReplaySim(FORMATS[name]) as server:
        llm = reaching(server, name)
        history = after_the_call(await ask(llm))
        await ask(llm, history)
    await ask(provider(model), history)
    assert wire.SIGNATURE in json.dumps(server.bodies[1])
    assert wire.SIGNATURE not in json.dumps(model.requests[0].body)
    assert "north" not in json.dumps(model.requests[0].body)


@pytest.mark.parametrize("name", FORMATS)
async def test_old_tool_calls_can_be_sent_when_no_tools_are_offered(name):
    async with ReplaySim(FORMATS[name]) as server:
        llm = reaching(server, name)
        await ask(llm, after_the_call(await ask(llm)), tools=[])
    assert "Snow" in json.dumps(server.bodies[1])


@pytest.mark.parametrize("name", [name for name in FORMATS if "claude" in name])
async def test_claude_gets_cache_markers_and_the_history_is_left_as_it_was(name):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
    ]
    before = json.dumps(messages)
    async with ReplaySim(FORMATS[name]) as server:
        await ask(reaching(server, name), messages)
    for part in (server.bodies[0]["system"], server.bodies[0]["messages"][-1]):
        assert "cache" in json.dumps(part)
    assert json.dumps(messages) == before


async def test_ollama_is_told_the_window_that_we_assume():
    async with ReplaySim(wire.ollama) as server:
        llm = reaching(server, "ollama/qwen3")
        await ask(llm)
    assert server.bodies[0]["options"]["num_ctx"] == llm.spec.context_window
    assert server.bodies[0]["tools"][0]["function"]["name"] == "weather"
