"""Slack's Web API for one workspace, within its rate limits."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from chinwag.core.errors import PlatformUnavailableError
from chinwag.core.model import Json
from chinwag.core.rates import Limit, RateBudget
from chinwag.platforms.canvas import RateLimitedError
from chinwag.platforms.slack.client import BAD_TOKEN, Client, SlackError, ThrottledError
from chinwag.platforms.slack.credentials import Identity

log = logging.getLogger(__name__)

CALLS_A_MINUTE = {
    "assistant.threads.setStatus": 600,
    "chat.appendStream": 100,
    "chat.delete": 50,
    "chat.postEphemeral": 100,
    "chat.postMessage": 300,
    "chat.startStream": 20,
    "chat.stopStream": 20,
    "chat.update": 50,
    "conversations.history": 50,
    "conversations.info": 50,
    "conversations.open": 50,
    "conversations.replies": 50,
    "files.completeUploadExternal": 100,
    "files.getUploadURLExternal": 100,
    "files.info": 100,
    "usergroups.users.list": 20,
    "users.info": 100,
}
POSTS_IN_A_BURST = 8  # a channel takes one post a second, and "short bursts"
ATTEMPTS = 4


@dataclass(frozen=True)
class Api:
    client: Client
    identity: Identity
    budget: RateBudget
    scale: float

    def limits(self, method: str, channel: str = "") -> list[Limit]:
        name, calls = f"slack:{self.identity.team}:{method}", CALLS_A_MINUTE[method] * self.scale
        # One call short of the minute's worth, because calls do not reach Slack as evenly as they leave.
        workspace = Limit(name, calls, 60, burst=max(1, calls - 1))
        if method != "chat.postMessage":
            return [workspace]
        return [Limit(f"{name}:{channel}", self.scale, 1, burst=max(1, POSTS_IN_A_BURST * self.scale)), workspace]

    async def attempt(self, method: str, **arguments: Any) -> Json:
        """Make a call that is already paid for, once."""
        try:
            return await self.client.call(method, **arguments)
        except ThrottledError as error:
            raise RateLimitedError(self.limits(method)[-1], error.seconds) from None
        except SlackError as error:
            if error.code == "missing_scope" or error.code in BAD_TOKEN:
                log.error("%s", error)  # only the operator can mend these
            raise

    async def call(
        self,
        method: str,
        *,
        attempts: int = ATTEMPTS,
        landed: Callable[[], Awaitable[bool]] | None = None,
        **arguments: Any,
    ) -> Json:
        """Pay for a call and see it through a brief failure. One that is not safe to repeat needs `landed`."""
        for attempt in range(1, attempts + 1):
            await self.budget.spend(*self.limits(method, arguments.get("channel", "")))
            try:
                return await self.attempt(method, **arguments)
            except RateLimitedError as error:
                await self.budget.pause(error.limit, error.seconds)
            except PlatformUnavailableError:
                if attempt == attempts:
                    raise
                await asyncio.sleep(0.1 * 2**attempt)
                if landed and await landed():
                    return {}
        raise ThrottledError(0)
