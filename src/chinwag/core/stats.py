"""What a session has used."""

from collections.abc import Mapping
from dataclasses import dataclass

from chinwag.core.compaction import WARN_AT
from chinwag.core.model import Usage


@dataclass(frozen=True)
class ToolStats:
    calls: int
    failures: int
    seconds: float


@dataclass(frozen=True)
class Stats:
    model_calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float | None
    """In dollars, or None if any call had no known price."""
    context_tokens: int
    context_limit: int
    tools: Mapping[str, ToolStats]

    def approaching_limit(self) -> bool:
        return self.context_tokens >= self.context_limit * WARN_AT

    @classmethod
    def from_figures(cls, figures: Mapping[str, float], context_tokens: int, context_limit: int) -> "Stats":
        def whole(name: str) -> int:
            return int(figures.get(name, 0))

        names = sorted(name.removeprefix("calls:") for name in figures if name.startswith("calls:"))
        tools = {n: ToolStats(whole(f"calls:{n}"), whole(f"failures:{n}"), figures[f"seconds:{n}"]) for n in names}
        return cls(
            model_calls=whole("model_calls"),
            input_tokens=whole("input_tokens"),
            cached_tokens=whole("cached_tokens"),
            output_tokens=whole("output_tokens"),
            cost=None if whole("unpriced_calls") else figures.get("cost", 0.0),
            context_tokens=context_tokens,
            context_limit=context_limit,
            tools=tools,
        )


def usage_figures(usage: Usage) -> dict[str, float]:
    return {
        "model_calls": 1,
        "input_tokens": usage.input_tokens,
        "cached_tokens": usage.cached_tokens,
        "output_tokens": usage.output_tokens,
        **({"unpriced_calls": 1} if usage.cost is None else {"cost": usage.cost}),
    }


def tool_figures(tool: str, failed: bool, seconds: float) -> dict[str, float]:
    return {f"calls:{tool}": 1, f"failures:{tool}": int(failed), f"seconds:{tool}": seconds}
