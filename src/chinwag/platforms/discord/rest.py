"""Discord's REST API, under rate budgets that all processes share."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from enum import IntEnum
from itertools import count
from typing import Any, Protocol

import aiohttp
import orjson
from discord import ApplicationFlags
from discord.http import HTTPClient, Route

from chinwag.config import Config, ConfigError
from chinwag.core.errors import DeliveryError, PlatformUnavailableError, RefusedError
from chinwag.core.model import Json
from chinwag.core.rates import Limit
from chinwag.platforms.canvas import RateLimitedError

PORTAL = "https://discord.com/developers/applications"
TIMEOUT = aiohttp.ClientTimeout(total=10)
FILE_TIMEOUT = aiohttp.ClientTimeout(total=60)
LONGEST_WAIT = 5


class Code(IntEnum):
    UNKNOWN_CHANNEL = 10003
    UNKNOWN_MESSAGE = 10008
    UNKNOWN_WEBHOOK = 10015
    TOO_LARGE = 40005
    ACKNOWLEDGED = 40060
    NO_ACCESS = 50001
    NO_DMS = 50007
    NO_PERMISSION = 50013
    INVALID_BODY = 50035
    ARCHIVED = 50083
    NO_SHARED_SERVER = 50278
    NO_HISTORY = 160002
    THREAD_EXISTS = 160004
    LOCKED = 160005
    AUTOMOD = 200000
    LINK_FILTER = 240000


FORBIDDEN = (
    "The bot lacks a permission in this channel. A server admin can give its role View Channel, Send Messages, "
    "Send Messages in Threads, Create Public Threads, Read Message History and Attach Files."
)
EXPLANATIONS: dict[int, str] = {
    Code.UNKNOWN_CHANNEL: "The channel or thread was deleted.",
    Code.UNKNOWN_MESSAGE: "The message was deleted.",
    Code.LOCKED: "The thread is locked. A moderator can unlock it.",
    Code.TOO_LARGE: "The file is larger than Discord takes here.",
    **dict.fromkeys((Code.NO_ACCESS, Code.NO_PERMISSION, Code.NO_HISTORY), FORBIDDEN),
    **dict.fromkeys((Code.NO_DMS, Code.NO_SHARED_SERVER), "That person's privacy settings allow no DMs from the bot."),
}


class RejectedError(DeliveryError):
    """Discord refused a call, and would refuse it again."""

    def __init__(self, status: int, code: int, message: str) -> None:
        super().__init__(EXPLANATIONS.get(code) or f"Discord refused the call: {message} ({code or status}).")
        self.status, self.code = status, code


class BadTokenError(PlatformUnavailableError):
    def __init__(self) -> None:
        super().__init__(
            f"Discord refused DISCORD_BOT_TOKEN. At {PORTAL}, open your application, choose Bot > Reset Token, "
            "and set DISCORD_BOT_TOKEN to the new token (not the client secret or the public key)."
        )


class Pacing(Protocol):
    """The part of a `RateBudget` that single calls need."""

    async def spend(self, *limits: Limit) -> None: ...

    async def pause(self, limit: Limit, seconds: float) -> None: ...


class Rest(HTTPClient):
    """discord.py's endpoints, without its pacing.

    That pacing knows of one process only, sleeps inside calls, counts posts and edits together, and hangs for good
    if a call is cancelled at the wrong moment.
    """

    me: str
    application: Json

    def __init__(self, budget: Pacing, scale: float) -> None:
        super().__init__(asyncio.get_running_loop(), aiohttp.TCPConnector(limit=0, keepalive_timeout=60))
        self.budget, self._scale = budget, scale
        self.global_limit = self.limit("global", 50, 1)
        self._windows: dict[str, tuple[int, float]] = {}  # calls and seconds, as the headers gave them for a route

    def limit(self, name: str, calls: int, seconds: float, kind: type[Limit] = Limit) -> Limit:
        return kind(f"discord:{name}", calls * self._scale, seconds)

    @property
    def may_read_content(self) -> bool:
        flags = ApplicationFlags._from_value(self.application.get("flags", 0))
        return flags.gateway_message_content or flags.gateway_message_content_limited

    @property
    def _session(self) -> aiohttp.ClientSession:
        return self._HTTPClient__session  # type: ignore[attr-defined,no-any-return]

    async def request(self, route: Route, **options: Any) -> Any:
        """Pay for a call, and repeat it a few times if it fails for now. Every endpoint of discord.py ends here."""
        for tries in count(1):
            if window := self._windows.get(route.key):
                # Sliding, since a resetting limit holds even a lone call back while the reset is near.
                options["limit"] = Limit(f"discord:{route.key}:{route.major_parameters}", *window)
            limits = [*filter(None, [options.get("limit")]), self.global_limit]
            if not route.webhook_token:  # interactions are outside the limits
                await self.budget.spend(*limits)
            try:
                return await self.attempt(route, **options)
            except RateLimitedError as error:
                if error.limit in limits:
                    await self.budget.pause(error.limit, error.seconds)
                if tries > 3 or error.seconds > LONGEST_WAIT:
                    raise PlatformUnavailableError("Discord is rate limiting the bot. Try again shortly.") from None
                await asyncio.sleep(error.seconds)
            except PlatformUnavailableError as error:
                if tries >= 3 or isinstance(error, BadTokenError):
                    raise
                await asyncio.sleep(0.2 * tries)
        return None

    async def attempt(
        self,
        route: Route,
        *,
        json: Any = None,
        params: Json | None = None,
        file: tuple[str, bytes] | None = None,
        limit: Limit | None = None,
    ) -> Any:
        """Make one call, already paid for. A 429 that is not global is laid to `limit`."""
        headers = {"Authorization": f"Bot {self.token}", "User-Agent": self.user_agent}
        data: Any = None
        if file:
            data = aiohttp.FormData(quote_fields=False)  # Discord does not unquote them
            data.add_field("payload_json", orjson.dumps(json).decode())
            data.add_field("files[0]", file[1], filename=file[0])
        elif json is not None:
            data, headers["Content-Type"] = orjson.dumps(json), "application/json"
        timeout = FILE_TIMEOUT if file else TIMEOUT
        try:
            async with self._session.request(
                route.method, route.url, data=data, params=params, headers=headers, timeout=timeout
            ) as response:
                raw = await response.read()
            body = orjson.loads(raw) if raw and response.content_type == "application/json" else {}
        except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as error:
            # The error's own text may hold an interaction's token.
            raise PlatformUnavailableError(f"Discord could not be reached ({type(error).__name__}).") from None
        if route.method == "GET" and not (limit or route.webhook_token):
            self._note_window(route, response.headers)
        if response.status < 300:
            return body
        if response.status == 429:
            # With no body it is Cloudflare, which has shut the whole address out.
            seconds = float(body.get("retry_after") or response.headers.get("Retry-After", 1))
            is_global = body.get("global", True) and not route.webhook_token
            raise RateLimitedError(self.global_limit if is_global else limit or self.limit(route.method, 1, 1), seconds)
        if response.status == 401 and not route.webhook_token:
            raise BadTokenError
        if response.status >= 500 or not body:
            raise PlatformUnavailableError(f"Discord answered with status {response.status}. Try again shortly.")
        raise RejectedError(response.status, body.get("code", 0), body.get("message", ""))

    def _note_window(self, route: Route, headers: Mapping[str, str]) -> None:
        """Discord publishes no limits for look-ups. The first call of a window is told its length."""
        calls, left, seconds = (
            float(headers.get(f"X-RateLimit-{it}", 0)) for it in ("Limit", "Remaining", "Reset-After")
        )
        if left == calls - 1 and 0 < seconds <= LONGEST_WAIT:
            self._windows[route.key] = int(calls), seconds

    async def download(self, url: str, max_bytes: int) -> bytes:
        """The link is signed, so the token stays at home."""
        data = bytearray()
        try:
            async with self._session.get(url, timeout=FILE_TIMEOUT) as response:
                if 400 <= response.status < 500:
                    raise RefusedError("Discord no longer has it. Attach it again.")
                response.raise_for_status()
                async for chunk in response.content.iter_any():
                    data += chunk
                    check_size(len(data), max_bytes)
        except (aiohttp.ClientError, TimeoutError):
            raise PlatformUnavailableError("Discord did not hand over the file. Try again shortly.") from None
        return bytes(data)


def check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise RefusedError(f"It is larger than {max_bytes / 2**20:.3g} MB.")


@asynccontextmanager
async def log_in(config: Config, budget: Pacing) -> AsyncIterator[Rest]:
    if not config.env.discord_bot_token:
        raise ConfigError(f"DISCORD_BOT_TOKEN is not set. Create an application at {PORTAL} and copy its bot token.")
    Route.BASE = (config.env.discord_api_url or "https://discord.com/api/v10").rstrip("/")
    rest = Rest(budget, config.discord.rate_limit_scale)
    try:
        try:
            rest.me = str((await rest.static_login(config.env.discord_bot_token.get_secret_value()))["id"])
            rest.application = dict(await rest.application_info())
        except BadTokenError as error:
            raise ConfigError(str(error)) from None
        except (PlatformUnavailableError, RejectedError) as error:
            raise PlatformUnavailableError(f"{error} Check the network, and DISCORD_API_URL if it is set.") from None
        yield rest
    finally:
        await rest.close()
