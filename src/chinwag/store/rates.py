"""Rate budgets in Redis. The policy is in `lua/rate_spend.lua`; here callers wait their turn."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any

import orjson

from chinwag.core.errors import StoreError
from chinwag.core.rates import Claim, Limit, ResettingLimit
from chinwag.store.connection import Store

log = logging.getLogger(__name__)

REDIS_PATIENCE = 1.5
REDIS_RETRY_SECONDS = 4.0
LOCAL_SHARE = 1 / 3  # of each limit while Redis is away, since other processes spend too
DRAFT_RECHECK_SECONDS = 1.0  # a draft's turn comes sooner when other replies finish

_Line = tuple[bool, str]  # whether drafts stand in it, and the limit that they wait for


class RedisRateBudget:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lines: dict[_Line, asyncio.Lock] = {}
        self._waiting: Counter[_Line] = Counter()
        self._batch: list[bytes] = []
        self._sending = asyncio.Lock()
        self._redis_away_until = 0.0
        self._ready_at: dict[str, float] = {}  # each limit's next call by this process's clock, for when Redis is away

    async def spend(self, *limits: Limit) -> None:
        if limits:
            await self._wait_for(limits, {"purpose": "spend"})

    async def pause(self, limit: Limit, seconds: float) -> None:
        self._hold_locally(limit, seconds)
        await self._run("rate_pause", orjson.dumps(_describe(limit)), seconds)

    async def reserve(self, claim: Claim, *, within: float | None = None, opening: Sequence[Limit] = ()) -> bool:
        # With a second's worth of calls in line already, one post for each reply is all that the platform can take.
        if any(self._waiting[False, limit.name] > max(1, limit.calls / limit.seconds) for limit in claim.final):
            return False
        seconds, _ = await self._try(opening, _request("reserve", claim) | ({"within": within} if within else {}))
        return not seconds

    async def spend_spare(self, claim: Claim, limits: Sequence[Limit], waited: float) -> None:
        await self._wait_for(limits, _request("spare", claim), waited)

    async def redeem(self, claim: Claim, *limits: Limit) -> None:
        await self._wait_for(limits, _request("redeem", claim))

    async def _wait_for(self, limits: Sequence[Limit], request: dict[str, Any], waited: float = 0) -> None:
        """Stand in line at the limit that is short, so that the longest waiter goes first and only it asks Redis."""
        is_draft, since = request["purpose"] == "spare", monotonic() - waited
        short = next((limit.name for limit in limits if (is_draft, limit.name) in self._lines), "")
        while True:
            async with self._first_in_line((is_draft, waits_at := short)):
                while short == waits_at:
                    seconds, short = await self._try(limits, request | {"waited": monotonic() - since})
                    if not seconds:
                        return
                    if short == waits_at:
                        await asyncio.sleep(min(seconds, DRAFT_RECHECK_SECONDS) if is_draft else seconds)

    @asynccontextmanager
    async def _first_in_line(self, line: _Line) -> AsyncIterator[None]:
        if not line[1]:
            yield
            return
        self._waiting[line] += 1
        try:
            async with self._lines.setdefault(line, asyncio.Lock()):
                yield
        finally:
            self._waiting[line] -= 1
            if not self._waiting[line]:
                del self._waiting[line], self._lines[line]

    async def _try(self, limits: Sequence[Limit], request: dict[str, Any]) -> tuple[float, str]:
        """Spend now and give 0, or give how long to wait and the name of the limit that is short."""
        if not self._batch:
            self._answers = asyncio.create_task(self._send_batch())
        place = len(self._batch)
        self._batch.append(orjson.dumps(request | {"limits": list(map(_describe, limits))}))
        if answers := await asyncio.shield(self._answers):
            return answers[place][0] / 1000, answers[place][1]
        for limit in limits:
            if (seconds := self._ready_at.get(limit.name, 0) - monotonic()) > 0:
                return seconds, limit.name
        for limit in limits:
            self._hold_locally(limit, limit.seconds / limit.calls / LOCAL_SHARE)
        return 0, ""

    async def _send_batch(self) -> Any:
        """Requests that come together, or while others are under way, share one round trip and keep their order."""
        async with self._sending:
            batch, self._batch = self._batch, []
            return await self._run("rate_spend", *batch)

    def _hold_locally(self, limit: Limit, seconds: float) -> None:
        now = monotonic()
        self._ready_at = {name: at for name, at in self._ready_at.items() if at > now}
        self._ready_at[limit.name] = max(self._ready_at.get(limit.name, 0), now + seconds)

    async def _run(self, script: str, *args: bytes | float) -> Any:
        """The script's answer, or None while Redis is away."""
        if monotonic() < self._redis_away_until:
            return None
        try:
            async with asyncio.timeout(REDIS_PATIENCE):
                return await self._store.run(script, *args)
        except (StoreError, TimeoutError):
            if monotonic() >= self._redis_away_until:
                log.warning("Redis does not answer, so platform calls go at a slower pace for now")
            self._redis_away_until = monotonic() + REDIS_RETRY_SECONDS
            return None


def _request(purpose: str, claim: Claim) -> dict[str, Any]:
    return {"purpose": purpose, "reply": claim.reply, "final": _describe(claim.final[0])}


def _describe(limit: Limit) -> dict[str, Any]:
    kind = "resetting" if isinstance(limit, ResettingLimit) else "sliding" if limit.burst is None else "bucket"
    return vars(limit) | {"kind": kind}
