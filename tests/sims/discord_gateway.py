"""The socket side of the Discord simulator: sessions that can be resumed, or lost with their events."""

import asyncio
import secrets
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

import orjson
from aiohttp import WSMsgType, web

HEARTBEAT, IDENTIFY, RESUME = 1, 2, 6
MESSAGE_CONTENT = 1 << 15


@dataclass
class Session:
    sees_content: bool
    outbox: asyncio.Queue | None = None  # of frames, or a close code; None between sockets
    sequence: int = 0
    frames: deque = field(default_factory=lambda: deque(maxlen=10_000))

    def send(self, event, data):
        self.sequence += 1
        self.frames.append(orjson.dumps({"op": 0, "t": event, "s": self.sequence, "d": data}))
        if self.outbox:
            self.outbox.put_nowait(self.frames[-1])


class Gateway:
    def __init__(self, sim):
        self._sim = sim
        self.sessions = {}
        self.identifies = self.attempts = 0
        self.down = False  # refuses new sockets
        self.close_code = None  # answers every IDENTIFY
        self.resume_code = None  # answers every RESUME
        self.compresses = False  # as Discord does, at some cost
        self.heartbeat_ms, self.heartbeats = 41_250, 0

    def dispatch(self, event, data, without_content=None):
        for key, session in list(self.sessions.items()):
            session.send(event, data if session.sees_content else without_content or data)
            if not session.outbox and len(session.frames) == session.frames.maxlen:
                del self.sessions[key]

    def drop(self, resumable):
        for session in self.sessions.values():
            if session.outbox:
                session.outbox.put_nowait(4000)
            session.outbox = None
        if not resumable:
            self.sessions.clear()

    async def serve(self, request):
        self.attempts += 1
        if self.down:
            raise web.HTTPServiceUnavailable
        socket = web.WebSocketResponse(compress=False, timeout=1)
        await socket.prepare(request)
        outbox = asyncio.Queue()
        outbox.put_nowait(orjson.dumps({"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}}))
        if self.compresses and request.query["compress"] != "zlib-stream":
            self._sim.violations.append("gateway: a compression that is not simulated")
        writer = asyncio.create_task(self._write(socket, outbox, zlib.compressobj() if self.compresses else None))
        try:
            while (frame := await socket.receive()).type is WSMsgType.TEXT:
                self._answer(frame.json(), outbox)
            if frame.type is WSMsgType.CLOSING:
                await writer
        finally:
            writer.cancel()
            for session in self.sessions.values():
                session.outbox = None if session.outbox is outbox else session.outbox
        return socket

    async def _write(self, socket, outbox, stream):
        with suppress(ConnectionError):
            while isinstance(frame := await outbox.get(), bytes):
                if stream:
                    await socket.send_bytes(stream.compress(frame) + stream.flush(zlib.Z_SYNC_FLUSH))
                else:
                    await socket.send_frame(frame, WSMsgType.TEXT)
            await socket.close(code=frame)

    def _answer(self, frame, outbox):
        op, data = frame["op"], frame["d"]
        if op == HEARTBEAT:
            self.heartbeats += 1
            outbox.put_nowait(b'{"op":11}')
        elif op not in (IDENTIFY, RESUME):
            self._sim.violations.append(f"gateway: unknown op {op}")
        elif data["token"] != self._sim.token:
            outbox.put_nowait(4004)
        elif op == IDENTIFY:
            self._identify(bool(data["intents"] & MESSAGE_CONTENT), outbox)
        elif self.resume_code:
            outbox.put_nowait(self.resume_code)
        elif session := self.sessions.get(data["session_id"]):
            for missed in list(session.frames)[len(session.frames) - session.sequence + data["seq"] :]:
                outbox.put_nowait(missed)
            session.outbox = outbox
            session.send("RESUMED", {})
        else:
            outbox.put_nowait(b'{"op":9,"d":false}')

    def _identify(self, sees_content, outbox):
        self.identifies += 1
        if self.close_code or (sees_content and not self._sim.message_content):
            outbox.put_nowait(self.close_code or 4014)
            return
        key = secrets.token_hex(8)
        session = self.sessions[key] = Session(sees_content, outbox)
        session.send("READY", {"session_id": key, "resume_gateway_url": self._sim.env["DISCORD_GATEWAY_URL"]})
        for server in self._sim.servers:
            session.send("GUILD_CREATE", self._sim.describe_server(server, with_channels=True))
