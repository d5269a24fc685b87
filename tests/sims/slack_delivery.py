"""How Slack reaches a bot: by Socket Mode or, once `request_url` is set, by signed HTTP."""

import asyncio
import contextlib
import hmac
import itertools
import json
import time
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from tests.sims.chat import ChatSim

SIGNING_SECRET = "8f742231b10e8888abcd99aaabbb85a5"


def signed(body, secret=SIGNING_SECRET, age=0):
    now = str(int(time.time()) - age)
    digest = hmac.new(secret.encode(), f"v0:{now}:{body}".encode(), "sha256").hexdigest()
    return {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={digest}"}


class SlackDelivery(ChatSim):
    def __init__(self, **options):
        super().__init__(**options)
        self.request_url = None
        self.socket_mode = True
        self.ack_seconds = 3
        self.retry_delays = (0, 2, 5, 10, 20, 40)  # Slack's own are 0, 60 and 300
        self.unacknowledged = 0  # deliveries that reached the bot and were not acknowledged in time
        self._sockets, self._acks, self._deliveries = [], {}, set()
        self._serial = itertools.count(1)

    async def __aenter__(self):
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True))
        return await super().__aenter__()

    async def __aexit__(self, *_):
        await super().__aexit__()
        for delivery in self._deliveries:
            delivery.cancel()
        await asyncio.gather(*self._deliveries, return_exceptions=True)
        await self._http.close()

    @property
    def sockets(self):
        return len(self._sockets)

    async def drop_sockets(self, reason=None):
        """Close them, or with a `reason` ask the bot to move on."""
        sockets, self._sockets = self._sockets, []
        notice = {"type": "disconnect", "reason": reason}
        endings = (socket.send_json(notice) if reason else socket.close(code=1001) for socket in sockets)
        await asyncio.gather(*endings, return_exceptions=True)

    async def delivered(self):
        """Wait until all that was sent is acknowledged, or given up on."""
        while self._deliveries:
            await asyncio.wait(self._deliveries)

    def deliver(self, kind, payload):
        self._deliveries.add(delivery := asyncio.create_task(self._deliver(kind, payload)))
        delivery.add_done_callback(self._deliveries.discard)

    async def _deliver(self, kind, payload):
        for attempt, delay in enumerate((0, *self.retry_delays) if kind == "events_api" else (0,)):
            if delay:
                await asyncio.sleep(delay)
            try:
                async with asyncio.timeout(self.ack_seconds):
                    return await (self._by_http if self.request_url else self._by_socket)(kind, payload, attempt)
            except (TimeoutError, aiohttp.ClientResponseError):
                self.unacknowledged += 1
            except (ConnectionError, aiohttp.ClientError):
                pass
        return None

    async def _by_socket(self, kind, payload, attempt):
        if not self._sockets:
            raise ConnectionError
        number = next(self._serial)
        socket, envelope = self._sockets[hash((number,)) % len(self._sockets)], f"envelope-{number}"
        self._acks[envelope] = ack = asyncio.Event()
        try:
            await socket.send_json(
                {"envelope_id": envelope, "type": kind, "payload": payload, "retry_attempt": attempt}
            )
            await ack.wait()
        finally:
            del self._acks[envelope]

    async def _by_http(self, kind, payload, attempt):
        body, media = json.dumps(payload), "application/json"
        if kind != "events_api":
            body = urlencode({"payload": body} if kind == "interactive" else payload)
            media = "application/x-www-form-urlencoded"
        headers = signed(body) | {"Content-Type": media} | ({"X-Slack-Retry-Num": str(attempt)} if attempt else {})
        async with self._http.post(self.request_url, data=body, headers=headers, raise_for_status=True):
            pass

    async def _serve_socket(self, request):
        socket = web.WebSocketResponse(compress=False, timeout=1)
        await socket.prepare(request)
        if not self.socket_mode or len(self._sockets) >= 10:
            reason = "too_many_websockets" if self.socket_mode else "link_disabled"
            await socket.send_json({"type": "disconnect", "reason": reason})
            await socket.close()
            return socket
        await socket.send_json({"type": "hello", "num_connections": len(self._sockets) + 1})
        self._sockets.append(socket)
        try:
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT and (ack := self._acks.get(frame.json()["envelope_id"])):
                    ack.set()
        finally:
            with contextlib.suppress(ValueError):
                self._sockets.remove(socket)
        return socket
