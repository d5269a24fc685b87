"""Socket Mode: connections that replace themselves."""

import asyncio
import json
import logging
import random

from slack_bolt.adapter.socket_mode.async_internals import run_async_bolt_app, send_async_response
from slack_bolt.async_app import AsyncApp
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest

from chinwag.core.errors import ConfigError, PlatformUnavailableError
from chinwag.platforms.slack import credentials
from chinwag.platforms.slack.client import Client, ThrottledError, sdk_log
from chinwag.platforms.slack.incoming import Reader

log = logging.getLogger(__name__)

GREETING_SECONDS = 15
LONGEST_WAIT_SECONDS = 20


class Socket(SocketModeClient):
    """One connection, used once: left alone, the SDK would try an expired address for ever."""

    def __init__(self, client: Client, token: str, reader: Reader) -> None:
        super().__init__(token, logger=sdk_log, web_client=client.sdk, ping_interval=10)
        self._client, self._reader = client, reader
        self._answered = asyncio.Event()
        self.ended: str | None = None  # why

    @property
    def is_live(self) -> bool:
        session = self.current_session
        return self._answered.is_set() and not self.ended and session is not None and not session.closed

    async def open(self) -> None:
        self.wss_uri = await credentials.socket_url(self._client, self.app_token)
        try:
            async with asyncio.timeout(GREETING_SECONDS):
                await self.connect()  # type: ignore[no-untyped-call]
                await self._answered.wait()
        except TimeoutError:
            raise PlatformUnavailableError("Slack's socket did not answer. Allow WebSockets to Slack.") from None
        if self.ended == "link_disabled":
            raise ConfigError(credentials.SOCKET_MODE_OFF)
        if self.ended:
            raise PlatformUnavailableError(f"Slack closed the socket at once ({self.ended}).")

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        self._end("closed")

    async def enqueue_message(self, message: str) -> None:
        envelope = json.loads(message) if message.startswith("{") else {}
        match envelope.get("type"):
            case "hello":
                self._answered.set()
            case "disconnect":
                self._end(envelope.get("reason", "closed"))
            case "events_api" if self._reader.is_echo(envelope["payload"]):
                await self.send_socket_mode_response({"envelope_id": envelope["envelope_id"]})
            case _:
                await super().enqueue_message(message)

    def _end(self, reason: str) -> None:
        self.ended = self.ended or reason
        self._answered.set()


class Sockets:
    def __init__(self, client: Client, token: str, reader: Reader, app: AsyncApp) -> None:
        self._client, self._token, self._reader, self._app = client, token, reader, app
        self._open: set[Socket] = set()

    @property
    def connected(self) -> bool:
        return any(socket.is_live for socket in self._open)

    async def run(self) -> None:
        """Two, since Slack recycles each now and then, and retries no command or click that finds none open."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_one_open())
                group.create_task(self._keep_one_open())
        except* ConfigError as errors:
            raise errors.exceptions[0] from None

    async def _keep_one_open(self) -> None:
        wait = 0.0
        while True:
            try:
                await self._use_one()
                wait = 0
            except PlatformUnavailableError as error:
                wait = error.seconds if isinstance(error, ThrottledError) else min(2 * wait + 1, LONGEST_WAIT_SECONDS)
                log.warning("Connecting again in %d s. %s", wait, error)
            await asyncio.sleep(wait + random.uniform(0, 0.2))

    async def _use_one(self) -> None:
        socket = Socket(self._client, self._token, self._reader)
        socket.socket_mode_request_listeners.append(self._dispatch)
        self._open.add(socket)
        try:
            await socket.open()
            while socket.is_live:  # the SDK tells nobody when a connection is cut
                await asyncio.sleep(0.2)
        finally:
            self._open.remove(socket)
            await socket.close()  # type: ignore[no-untyped-call]

    async def _dispatch(self, socket: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
        await send_async_response(socket, request, await run_async_bolt_app(self._app, request), start_time=0)
