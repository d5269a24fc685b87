"""One attempt at one request to Slack, with its failures sorted by what to do about them."""

import json
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlencode

import aiohttp
import orjson
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from chinwag.core.errors import DeliveryError, PlatformUnavailableError, RefusedError
from chinwag.core.model import Json

# Below this level the SDK logs whole messages, and warns about choices that we made on purpose.
sdk_log = logging.getLogger("chinwag.platforms.slack.sdk")
sdk_log.setLevel(logging.ERROR)
sdk_log.addFilter(lambda record: record.funcName != "connect")  # it can name a socket's ticket; `Sockets` reports it

CALL_TIMEOUT = aiohttp.ClientTimeout(total=15)
FILE_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=15, sock_read=30)
SLACK_DOMAINS = (".slack.com", ".slack-gov.com")
PASSING = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", "update_failed"}
PASSING |= {"external_channel_migrating", "org_login_required", "team_added_to_org"}  # while a migration lasts
BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
REINSTALL = "under OAuth & Permissions in the app's settings, then reinstall the app."


class SlackError(DeliveryError):
    """Slack said no, and would say so again."""

    def __init__(self, method: str, code: str, needed: str = "") -> None:
        if code == "missing_scope":
            advice = f"Add the {needed or 'missing'} scope {REINSTALL}"
        elif code in BAD_TOKEN:
            advice = "The bot's token is no longer valid. Reinstall the app and set SLACK_BOT_TOKEN again."
        elif code in ("not_in_channel", "channel_not_found"):
            advice = "Invite the bot to the channel."
        else:
            advice = ""
        super().__init__(f"Slack refused {method} ({code}). {advice}".rstrip())
        self.code = code


class ThrottledError(PlatformUnavailableError):
    def __init__(self, seconds: float) -> None:
        super().__init__("Slack is limiting the app's calls. Try again in a minute.")
        self.seconds = seconds


class Client:
    def __init__(self, http: aiohttp.ClientSession, api_url: str, token: str) -> None:
        self._http, self._url, self._origin = http, URL(api_url), URL(api_url).origin()
        self.sdk = AsyncWebClient(token=token, base_url=api_url, session=http, retry_handlers=[], logger=sdk_log)

    @classmethod
    @asynccontextmanager
    async def open(cls, api_url: str, token: str) -> AsyncIterator["Client"]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=50),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=CALL_TIMEOUT,
        ) as http:
            yield cls(http, api_url, token)

    async def call(self, method: str, **arguments: Any) -> Json:
        return (await self.call_with_headers(method, **arguments))[0]

    async def call_with_headers(self, method: str, token: str = "", **arguments: Any) -> tuple[Json, Mapping[str, str]]:
        """Not through the SDK, which doubles the cost of a call."""
        given = {name: value for name, value in arguments.items() if value is not None}
        headers = {"Authorization": f"Bearer {token or self.sdk.token}"}
        if method.startswith("chat."):
            headers["Content-Type"], data = "application/json;charset=utf-8", json.dumps(given)
        else:  # the methods that read take no JSON body
            flat = {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
            headers["Content-Type"], data = "application/x-www-form-urlencoded", urlencode(flat)
        try:
            async with self._http.post(
                self._url / method, data=data, headers=headers, proxy=self.sdk.proxy
            ) as response:
                raw = await response.read()
            body = orjson.loads(raw) if response.content_type == "application/json" else {}
        except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as error:
            raise self._unreachable(error) from None
        if response.status != 200 or not body.get("ok"):
            raise _sorted(method, response, body)
        return body, response.headers

    @asynccontextmanager
    async def request(
        self, verb: str, url: str, *, with_token: bool = False, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """For the addresses that Slack hands out. Redirects are not followed, as they could lead anywhere."""
        target = URL(url)
        at_slack = target.scheme == "https" and f".{target.host}".endswith(SLACK_DOMAINS)
        if not at_slack and not (target.absolute and target.origin() == self._origin):
            raise RefusedError("it is kept outside Slack")
        headers = {"Authorization": f"Bearer {self.sdk.token}"} if with_token else {}
        try:
            async with self._http.request(
                verb, target, headers=headers, proxy=self.sdk.proxy, allow_redirects=False, **options
            ) as response:
                if response.status == 429 or response.status >= 500:
                    raise PlatformUnavailableError(f"Slack answered with HTTP {response.status}. Try again shortly.")
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: Exception) -> PlatformUnavailableError:
        return PlatformUnavailableError(
            f"Slack did not answer at {self._origin.host} ({type(error).__name__}). Check the network, or try again."
        )


def _sorted(method: str, response: aiohttp.ClientResponse, body: Json) -> Exception:
    code, status = body.get("error"), response.status
    if status == 429 or code in ("ratelimited", "rate_limited"):
        seconds = response.headers.get("Retry-After", "")
        return ThrottledError(int(seconds) if seconds.isdigit() else 5)
    if status < 500 and not code:
        return PlatformUnavailableError(f"That was not Slack's API (HTTP {status}). Check SLACK_API_URL and any proxy.")
    if status >= 500 or code in PASSING:
        return PlatformUnavailableError(f"Slack failed at {method} ({code or f'HTTP {status}'}). Try again shortly.")
    return SlackError(method, str(code), body.get("needed", ""))
