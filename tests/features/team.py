"""What the tests of the team features share."""

import json
import re

import pytest

from tests.sims.model import Answer
from tests.stage import echo
from tests.support import is_idle, until

on_slack = pytest.mark.parametrize("stage", ["slack"], indirect=True)
on_discord = pytest.mark.parametrize("stage", ["discord"], indirect=True)


def call(tool, **arguments):
    """A message that makes `obeying` call a tool."""
    return f"call {tool} {json.dumps(arguments)}"


def obeying(request):
    """Calls the tool that it is told to and repeats the result, summarises by copying, and otherwise echoes."""
    if is_summary(request):
        return Answer(f"Digest: {request.new_text}")
    if request.after_tools:
        return Answer(f"result: {request.new_text}")
    told = re.findall(r"call (\w+) (\{.*\})", request.new_text)
    return Answer(tools=told[-1:]) if told else echo(request)


def is_summary(request):
    return request.text.startswith("Summarise this chat")


async def settled(store):
    await until(lambda: is_idle(store))


async def dump(store):
    """Every key with its whole value, as text."""
    read = {
        "string": store.redis.get,
        "hash": store.redis.hgetall,
        "set": store.redis.smembers,
        "list": lambda key: store.redis.lrange(key, 0, -1),
        "zset": lambda key: store.redis.zrange(key, 0, -1),
        "stream": store.redis.xrange,
    }
    kinds = {key: await store.redis.type(key) for key in await store.redis.keys()}
    return {key: str(await read[kind](key)) for key, kind in kinds.items() if kind != "none"}


async def keys_holding(store, text):
    return [key for key, value in (await dump(store)).items() if text in key + value]


def audited(caplog, event):
    return [record.fields for record in caplog.records if record.name == "chinwag.audit" and record.msg == event]
