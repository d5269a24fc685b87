"""Rate budgets, shared by every reply and process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Limit:
    """`calls` in `seconds`: a bucket that holds `burst` of them or, without `burst`, a sliding window."""

    name: str  # with its platform and its workspace, channel or thread
    calls: float
    seconds: float
    burst: float | None = None


class ResettingLimit(Limit):
    """A window that opens with its first call and is empty again `seconds` later."""


@dataclass(frozen=True)
class Claim:
    """A running reply's hold on the call that will finish it. One that goes unused for minutes lapses."""

    reply: str
    final: Sequence[Limit]  # what that call spends; the first of them is held


class RateBudget(Protocol):
    async def spend(self, *limits: Limit) -> None:
        """Wait until every limit has room, and take one call from each."""

    async def pause(self, limit: Limit, seconds: float) -> None:
        """Hold every caller of `limit` back after a 429."""

    async def reserve(self, claim: Claim, *, within: float | None = None, opening: Sequence[Limit] = ()) -> bool:
        """Make the claim and spend `opening`, only if there is room right now.

        With `within`, the claimed limit must also afford each of its replies a draft that often.
        """

    async def spend_spare(self, claim: Claim, limits: Sequence[Limit], waited: float) -> None:
        """Like `spend`, for a draft `waited` seconds after the last: in its fair turn, from what no one else needs.

        Makes or renews the claim.
        """

    async def redeem(self, claim: Claim, *limits: Limit) -> None:
        """Like `spend`, and end the claim."""
