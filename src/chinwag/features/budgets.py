"""Spending caps. A call's estimate is reserved before it starts, and swapped for its cost when it ends."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

import orjson

from chinwag.config.team import Limits
from chinwag.core.errors import RefusedError
from chinwag.core.events import Address
from chinwag.core.log import new_id
from chinwag.core.model import Completion, Model, ModelRequest, ModelSpec, Usage
from chinwag.core.prompt import BYTES_PER_TOKEN, estimate_tokens
from chinwag.core.tools import caller
from chinwag.core.turn import Turn
from chinwag.features.audit import audit
from chinwag.features.usage import Addition, model_record, record_soon, today
from chinwag.store.connection import Store, store_errors
from chinwag.store.conversations import DAY
from chinwag.store.inbox import Inboxes

log = logging.getLogger(__name__)

WARN_AT = 0.8
WAIT_SECONDS = 60
# The longest-lasting first, since a refusal says when it ends.
SETTINGS = (
    *(f"{scope}_{span}_usd" for span in ("monthly", "daily") for scope in ("user", "channel", "total")),
    "user_daily_tokens",
    "total_daily_tokens",
)
OWNERS = {"user": "Your", "channel": "This channel's", "total": "The team's"}
HELD = "Other replies are using what is left of the budget. Ask again in a few minutes."
UNPRICED = "{model} has no known price, so no cap in dollars can apply to it, only the token caps. Set its `prices`."


@dataclass(frozen=True)
class Cap:
    setting: str
    amount: float
    account: str  # a field of the hash `spent:<period>`
    period: str  # a day or a month
    lifts: date

    @property
    def name(self) -> str:
        scope, span, _ = self.setting.split("_")
        return f"{OWNERS[scope]} {span} budget"

    @property
    def until(self) -> str:
        hours = math.ceil((self.lifts - today()).days * 24 - (now := datetime.now(UTC)).hour - now.minute / 60)
        return f"midnight UTC, within {hours} h" if hours <= 24 else f"midnight UTC, as {self.lifts:%B} begins"


def caps_on(address: Address, limits: Limits) -> list[Cap]:
    day, accounts, caps = today(), _accounts(address), []
    spans = {
        "daily": (f"{day}", day + timedelta(1)),
        "monthly": (f"{day:%Y-%m}", (day.replace(day=1) + timedelta(32)).replace(day=1)),
    }
    for setting in SETTINGS:
        scope, span, unit = setting.split("_")
        if (amount := getattr(limits, setting)) is not None and scope in accounts:
            caps.append(Cap(setting, amount, f"{unit}:{accounts[scope]}", *spans[span]))
    return caps


async def spent_under(store: Store, cap: Cap) -> float:
    with store_errors():
        return float(await store.redis.hget(store.key("spent", cap.period), cap.account) or 0)


@dataclass(frozen=True)
class Budgeted:
    model: Model
    store: Store
    limits: Limits
    turn: Turn
    longest_call_seconds: float
    fallbacks: Sequence[ModelSpec] = ()

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    async def complete(self, request: ModelRequest) -> Completion:
        call, caps = new_id(), caps_on(self.turn.address, self.limits)
        used: list[Usage] = []

        def count(usage: Usage) -> None:
            used.append(usage)
            request.on_usage(usage)

        try:
            await self._admit(call, caps, request)
            return await self.model.complete(replace(request, on_usage=count))
        finally:
            await self._settle(call, caps, used)

    async def _admit(self, call: str, caps: Sequence[Cap], request: ModelRequest) -> None:
        """Waits while only reservations stand in the way, since calls mostly cost far less than their estimate."""
        address, deadline = self.turn.address, time.monotonic() + WAIT_SECONDS
        reservation = orjson.dumps({"id": call, "amounts": self._by_account(*self._estimate(request))})
        arguments = address.place.conversation, reservation, orjson.dumps(caps), math.ceil(self.longest_call_seconds)
        while (verdict := await self.store.run("budget_admit", *arguments)) < 0 and time.monotonic() < deadline:
            await asyncio.sleep(random.uniform(0.1, 0.4))
        if verdict:
            cap = caps[verdict - 1] if verdict > 0 else None
            audit("refusal", address, "refused", setting=f"limits.{cap.setting}" if cap else "limits")
            raise RefusedError(f"{cap.name} is used up. The limit lifts at {cap.until}." if cap else HELD)

    async def _settle(self, call: str, caps: Sequence[Cap], used: Sequence[Usage]) -> None:
        address, asking = self.turn.address, caller.get(None)  # the `compact` command has no reply to warn in
        unpriced = [usage for usage in used if usage.cost is None]
        tokens = sum(usage.input_tokens + usage.output_tokens for usage in unpriced)
        spent = self._by_account(sum(usage.cost or 0 for usage in used), tokens)
        additions = [Addition(f"spent:{today()}", 2 * DAY, spent), Addition(f"spent:{today():%Y-%m}", 32 * DAY, spent)]
        additions += [model_record(address, usage) for usage in used]
        reader = address.person_key if asking and used else ""
        arguments = address.place.conversation, call, orjson.dumps(additions), orjson.dumps(caps), reader, WARN_AT
        for number in await record_soon(self.store, "budget_settle", *arguments) or ():
            assert asking
            cap = caps[number - 1]
            asking.frontend.add_note(f"{cap.name} is over {WARN_AT:.0%} used. It starts again at {cap.until}.")
        for usage in unpriced:
            await self._tell_operator(usage.model)

    async def _tell_operator(self, model: str) -> None:
        if model not in _known_unpriced:
            _known_unpriced.add(model)
            if self.turn.platform:
                log.warning(UNPRICED.format(model=model))
            elif (asking := caller.get(None)) and await Inboxes(self.store).first_in_a_while(model, 30 * DAY):
                asking.frontend.add_note(UNPRICED.format(model=model))

    def _estimate(self, request: ModelRequest) -> tuple[float, int]:
        """The most that the call may come to, whichever model answers: in dollars, and in tokens with no price."""
        sent = sum(map(estimate_tokens, request.messages)) + len(orjson.dumps(request.tools)) // BYTES_PER_TOKEN
        specs = [self.spec, *self.fallbacks]
        dollars = max(sent * (it.input_price or 0) + it.max_output_tokens * (it.output_price or 0) for it in specs)
        return dollars, max((sent + it.max_output_tokens for it in specs if it.input_price is None), default=0)

    def _by_account(self, dollars: float, tokens: int) -> dict[str, float]:
        amounts = {"usd": dollars, "tokens": tokens}
        accounts = _accounts(self.turn.address).values()
        return {f"{unit}:{account}": amount for unit, amount in amounts.items() if amount for account in accounts}


_known_unpriced: set[str] = set()


def _accounts(address: Address) -> dict[str, str]:
    channel = {} if address.place.is_dm else {"channel": f"channel:{address.place.channel_key}"}
    return {"user": f"person:{address.person_key}", "total": "total"} | channel
