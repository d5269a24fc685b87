"""What was used each day, by person, channel, model and tool."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

import orjson

from chinwag.core.errors import StoreError
from chinwag.core.events import Address
from chinwag.core.log import new_id
from chinwag.core.model import Json, Usage
from chinwag.core.tools import Tool
from chinwag.store.connection import Store, store_errors
from chinwag.store.conversations import DAY

log = logging.getLogger(__name__)

KEPT_DAYS = 400
PATIENCE_SECONDS = 1

_writes: set[asyncio.Task[Any]] = set()


@dataclass(frozen=True)
class UsageRow:
    day: date  # in UTC
    person: str  # with the platform: `slack:U123`
    workspace: str  # likewise
    channel: str  # `dm` for every DM
    kind: Literal["model", "tool"]
    name: str
    calls: float = 0
    input_tokens: float = 0
    cached_tokens: float = 0
    output_tokens: float = 0
    cost: float = 0  # in dollars, of the calls that had a price
    unpriced_calls: float = 0
    failures: float = 0  # of a tool
    seconds: float = 0  # likewise


@dataclass(frozen=True)
class Addition:
    """To a hash, as `lua/count_once.lua` takes it."""

    key: str
    seconds: int
    amounts: Mapping[str, float]


def today() -> date:
    return datetime.now(UTC).date()


def workspace_of(address: Address) -> str:
    return f"{address.place.platform}:{address.place.workspace}"


async def read_usage(store: Store, first: date, last: date) -> list[UsageRow]:
    """The rows from `first` to `last`, both included, in the order of their days."""
    rows: list[UsageRow] = []
    day, last = max(first, today() - timedelta(KEPT_DAYS)), min(last, today())
    while day <= last:
        with store_errors():
            fields = await store.redis.hgetall(store.key("usage", day.isoformat()))
        figures: defaultdict[str, Json] = defaultdict(dict)
        for field, amount in sorted(fields.items()):
            labels, _, figure = field.rpartition(" ")
            figures[labels][figure] = float(amount)
        rows += [UsageRow(day, *orjson.loads(labels), **amounts) for labels, amounts in figures.items()]
        day += timedelta(1)
    return rows


def model_record(by: Address, usage: Usage) -> Addition:
    tokens = {name: getattr(usage, name) for name in ("input_tokens", "cached_tokens", "output_tokens")}
    price = {"unpriced_calls": 1.0} if usage.cost is None else {"cost": usage.cost}
    return _record(by, "model", usage.model, tokens | price)


def with_usage(tool: Tool, store: Store, by: Address) -> Tool:
    async def run(arguments: Json) -> str:
        began, failed = time.monotonic(), True
        try:
            result = await tool.run(arguments)
            failed = False
            return result
        finally:
            record = _record(by, "tool", tool.name, {"failures": int(failed), "seconds": time.monotonic() - began})
            await record_soon(store, "usage_add", new_id(), orjson.dumps([record]))

    return replace(tool, run=run)


async def record_soon(store: Store, script: str, *args: str | bytes | float) -> Any:
    """The script's answer if it comes soon. Otherwise, or if the turn is stopped, it is left to finish alone."""

    async def write() -> Any:
        try:
            return await store.run(script, *args)
        except StoreError as error:
            log.error("A call's usage was not recorded. %s", error)

    _writes.add(task := asyncio.create_task(write()))
    task.add_done_callback(_writes.discard)
    await asyncio.wait([task], timeout=PATIENCE_SECONDS)
    return task.result() if task.done() else None


def _record(by: Address, kind: str, name: str, figures: Mapping[str, float]) -> Addition:
    channel = "dm" if by.place.is_dm else by.place.channel
    labels = orjson.dumps([by.person_key, workspace_of(by), channel, kind, name]).decode()
    amounts = {f"{labels} {figure}": amount for figure, amount in {"calls": 1, **figures}.items() if amount}
    return Addition(f"usage:{today()}", KEPT_DAYS * DAY, amounts)
