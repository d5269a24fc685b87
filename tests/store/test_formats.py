"""What an earlier release stored opens whole. The files in formats/ are never changed: a new format gets a new one."""

import json
from datetime import date
from pathlib import Path

import pytest

from chinwag import Agent, Config, LLMProvider, SharedContext, ToolRegistry
from chinwag.core.model import ModelRequest
from chinwag.features import usage
from chinwag.features.attachments import WithImages
from chinwag.features.memory import Memory
from chinwag.features.schedules import Schedules
from chinwag.store.connection import FORMAT
from chinwag.store.conversations import Conversations
from chinwag.store.inbox import ITEM
from tests.sims.model import ModelSim

FORMATS = Path(__file__).parent / "formats"
CHANNEL, DM = "slack:T0HOME:C00000001", "slack:T0HOME:D00000046"


@pytest.fixture
async def format_1(redis_url, store):
    redis = store.redis
    for key, stored in json.loads((FORMATS / "1.json").read_bytes()).items():
        match stored:
            case {"string": value}:
                await redis.set(key, value)
            case {"hash": fields}:
                await redis.hset(key, mapping=fields)
            case {"list": items}:
                await redis.rpush(key, *items)
            case {"set": members}:
                await redis.sadd(key, *members)
            case {"zset": scores}:
                await redis.zadd(key, scores)
    async with SharedContext.open(Config.model_validate({"env": {"redis_url": redis_url}})) as context:
        yield context


def test_every_format_has_a_dump():
    assert {int(file.stem) for file in FORMATS.iterdir()} == set(range(1, FORMAT + 1))


async def test_a_session_of_format_1_opens_whole_and_reaches_the_model(format_1):
    (conversation,) = await Conversations(format_1.store).get(f"{CHANNEL}:1799064748.623427")
    assert conversation.owner == "U00000002"
    async with ModelSim() as model:
        config = Config.model_validate({"llm": model.settings})
        llm = WithImages(LLMProvider.from_config(config.llm), format_1.store)
        agent = Agent(agent_config=config.agent, llm=llm, tools=ToolRegistry(), context=format_1)
        session = await agent.load_session(conversation.session)

        async def ignore(_): ...

        await llm.complete(ModelRequest(session.messages[:-1], (), ignore, lambda _: None))
        await llm.model.aclose()
    log = await session.read_log()
    assert [entry.text for entry in log[3:]] == [
        "Saved.",
        "result: Saved.",
        "q1",
        "a1.",
        "Ada shared notes on a café and a red square.",
        "I was there too",
        "q3",
        "a3.",
    ]
    assert log[1].tool_calls[0]["function"] == {"name": "remember", "arguments": '{"fact": "We deploy on Fridays"}'}
    assert "Café opens at 07:45" in log[5].attached[0]["text"]
    (request,) = model.requests
    assert all(text in request.text for text in ("a red square", "bo (2027-01-04 12:12Z): I was there too", "q3"))
    assert "data:image/png;base64,iVBORw0KGgo" in json.dumps(request.messages)
    stats = await session.get_stats()
    assert (stats.input_tokens, stats.cached_tokens, stats.output_tokens, stats.cost) == (3727, 1455, 18, 0.000460725)
    assert stats.tools["remember"].calls == 1


async def test_the_facts_schedules_and_usage_of_format_1_open(format_1, monkeypatch):
    store, day = format_1.store, date(2027, 1, 4)
    (fact,) = await Memory(store).facts.of(CHANNEL)
    assert (fact.text, fact.person) == ("We deploy on Fridays", "slack:U00000002")
    (schedule,) = await Schedules(store).shelf.of(DM)
    assert (schedule.cron, schedule.task) == ("0 9 * * 1-5", "Summarise the alerts")
    (timer,) = await store.redis.hvals(store.key("timer-items"))
    assert ITEM.validate_json(json.loads(timer)[2]).schedule == schedule.id
    monkeypatch.setattr(usage, "today", lambda: day)
    assert sum(row.input_tokens for row in await usage.read_usage(store, day, day)) == 4750
