"""What Prometheus is told."""

from dataclasses import dataclass, replace

from prometheus_client import Counter, Gauge, Histogram

from chinwag.core.model import Completion, Model, ModelRequest, ModelSpec, Usage
from chinwag.core.rates import Limit
from chinwag.store.rates import RedisRateBudget

QUEUE_DEPTH = Gauge("chinwag_queue_depth", "Conversations that wait for a worker")
QUEUE_AGE = Gauge("chinwag_queue_age_seconds", "How long the first of them has waited")
READY = Gauge("chinwag_ready", "1 while Redis and every platform socket of this process are alive")
RUNNING = Gauge("chinwag_running_turns", "Turns that this worker runs")
TASKS = Gauge("chinwag_tasks", "asyncio tasks in this process")
FIRST_WORD = Histogram(
    "chinwag_first_word_seconds",
    "From a question being sent to the first word on screen",
    buckets=(0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20, 60),
)
TURNS = Counter("chinwag_turns", "Turns, by how they ended", ["outcome"])
TOKENS = Counter("chinwag_tokens", "Tokens; `input` includes `cached`", ["model", "kind"])
COST = Counter("chinwag_cost_dollars", "Spent on models with a known price", ["model"])
RATE_LIMITED = Counter("chinwag_rate_limited", "Platform calls that were refused with a 429")
TAKEOVERS = Counter("chinwag_takeovers", "Turns taken over from another worker")

# A series that first appears at 1 shows no increase.
for _outcome in ("finished", "stopped", "waiting", "refused", "failed"):
    TURNS.labels(_outcome)


@dataclass(frozen=True)
class Metered:
    model: Model

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    async def complete(self, request: ModelRequest) -> Completion:
        def count(usage: Usage) -> None:
            TOKENS.labels(usage.model, "input").inc(usage.input_tokens)
            TOKENS.labels(usage.model, "cached").inc(usage.cached_tokens)
            TOKENS.labels(usage.model, "output").inc(usage.output_tokens)
            COST.labels(usage.model).inc(usage.cost or 0)
            request.on_usage(usage)

        return await self.model.complete(replace(request, on_usage=count))


class MeteredBudget(RedisRateBudget):
    async def pause(self, limit: Limit, seconds: float) -> None:
        RATE_LIMITED.inc()
        await super().pause(limit, seconds)
