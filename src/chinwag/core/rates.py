"""Rate budgets, shared by every reply and process."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Limit:
    """`calls` in `seconds`: a bucket that holds `burst` of them or, without `burst`, a sliding window."""

    name: str  # with its platform and its workspace, channel or thread
    calls: float
    seconds: float
    burst: float | None = None


class RateBudget(Protocol):
    async def spend(self, *limits: Limit) -> None:
        """Wait until every limit has room, and take one call from each."""

    async def pause(self, limit: Limit, seconds: float) -> None:
        """Hold every caller of `limit` back after a 429."""
