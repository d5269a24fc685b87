"""Takes plain text out of a provider's stream before litellm parses it, which costs ten times as much as reading it.

Events that hold only text go straight to the listener. litellm gets each run of them as one merged event, and every
other event untouched, so it stays in charge of tool calls, reasoning, usage and errors. A format that is not known
here, or a litellm whose insides have moved, simply goes through litellm at full cost.
"""

import asyncio
import contextlib
import importlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any, ClassVar

import httpx
import orjson

from chinwag.core.model import Json
from chinwag.llm.sdk import litellm

log = logging.getLogger(__name__)

# Under load each stream is read at intervals, so that the kernel gathers tokens and one wake-up serves several.
UNPAUSED_STREAMS = 32
PAUSE_PER_STREAM = 0.0015
LONGEST_PAUSE = 0.25
BEAT = 0.02  # pauses end together, on a beat, since many small wake-ups cost more than one large one

Listener = Callable[[str, int], Awaitable[bool]]
"""Gets answer text and the number of characters of reasoning, and says whether any words have been shown yet."""

_current: ContextVar["Tap | None"] = ContextVar("tap", default=None)


class Tap(httpx.AsyncByteStream):
    """Listens to the first event stream that litellm opens inside `attached()`."""

    active: ClassVar[int] = 0  # calls in this process

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._ahead = 0
        self.source: Any = None

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        token = _current.set(self)
        Tap.active += 1
        try:
            yield
        finally:
            Tap.active -= 1
            _current.reset(token)

    def unheard(self, text: str) -> str:
        """The part of litellm's text that the listener has not had already."""
        heard, self._ahead = self._ahead, max(0, self._ahead - len(text))
        return text[heard:]

    async def __aiter__(self) -> AsyncIterator[bytes]:
        run = _Run()
        unread = b""
        async for data in self.source:
            *events, unread = (unread + data).replace(b"\r\n", b"\n").split(b"\n\n")
            for event in events:
                found = _find_text(event)
                if run.pieces and (found is None or found.is_answer != run.last.is_answer):
                    await self._tell(run)
                    yield run.merged()
                    run = _Run()
                if found:
                    run.add(found)
                else:
                    yield event + b"\n\n"
            # A large read means that more is waiting already.
            if await self._tell(run) and Tap.active > UNPAUSED_STREAMS and len(data) < 16_000:
                await self._pause(min(LONGEST_PAUSE, Tap.active * PAUSE_PER_STREAM))
        yield (run.merged() if run.pieces else b"") + unread

    async def aclose(self) -> None:
        await self.source.aclose()

    async def _tell(self, run: "_Run") -> bool:
        text = run.take_new()
        if not text:
            return False
        if not run.last.is_answer:
            return await self._listener("", len(text))
        self._ahead += len(text)
        return await self._listener(text, 0)

    async def _pause(self, seconds: float) -> None:
        connection = getattr(getattr(self.source, "_aiohttp_response", None), "connection", None)
        transport = connection and connection.transport
        if transport and transport.is_reading():
            transport.pause_reading()
            try:
                await asyncio.sleep(seconds + -(asyncio.get_running_loop().time() + seconds) % BEAT)
            finally:
                if not transport.is_closing():
                    transport.resume_reading()


class _Text:
    """An event that holds only text, which is `holder[key]` somewhere inside `body`."""

    __slots__ = ("body", "head", "holder", "is_answer", "key")

    def __init__(self, head: bytes, body: Json, holder: Json, key: str, is_answer: bool) -> None:
        self.head, self.body, self.holder, self.key, self.is_answer = head, body, holder, key, is_answer


class _Run:
    """Text events of one kind that followed each other."""

    last: _Text

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._taken = 0

    def add(self, event: _Text) -> None:
        self.last = event
        self.pieces.append(event.holder[event.key])

    def take_new(self) -> str:
        start, self._taken = self._taken, len(self.pieces)
        return "".join(self.pieces[start:])

    def merged(self) -> bytes:
        # The last event carries the text, because some providers count tokens cumulatively.
        self.last.holder[self.last.key] = "".join(self.pieces)
        return self.last.head + b"data: " + orjson.dumps(self.last.body) + b"\n\n"


def _find_text(event: bytes) -> _Text | None:
    head, _, data = event.partition(b"data:")
    try:
        body = orjson.loads(data)
        holder, key, is_answer = _locate(body)
        return _Text(head, body, holder, key, is_answer) if isinstance(holder[key], str) else None
    except (ValueError, LookupError, TypeError, AttributeError):  # any other shape is litellm's to judge
        return None


def _locate(body: Json) -> tuple[Json, str, bool]:
    if "choices" in body and "error" not in body:  # OpenAI, and the many servers that copy it
        (choice,) = body["choices"]
        delta = choice["delta"]
        (key,) = [key for key, value in delta.items() if value and key != "role"] or ["content"]
        if key in ("content", "reasoning_content", "reasoning") and not choice.get("finish_reason"):
            return delta, key, key == "content"
    elif "candidates" in body:  # Gemini
        (candidate,) = body["candidates"]
        (part,) = candidate["content"]["parts"]
        if candidate.keys() <= {"content", "index", "safetyRatings"} and part.keys() <= {"text", "thought"}:
            return part, "text", not part.get("thought")
    elif body["type"] == "content_block_delta":  # Anthropic
        key = {"text_delta": "text", "thinking_delta": "thinking"}[body["delta"]["type"]]
        return body["delta"], key, key == "text"
    elif body["type"] == "response.output_text.delta":  # OpenAI's Responses API
        return body, "delta", True
    raise LookupError


def _install() -> None:
    try:
        module = importlib.import_module(".llms.custom_httpx.aiohttp_transport", litellm.__name__)
        transport = module.LiteLLMAiohttpTransport
        utils: Any = litellm.utils
        send, annotate = transport.handle_async_request, utils.update_response_metadata
    except (ImportError, AttributeError):
        log.warning("This version of litellm cannot be tapped, so streaming takes more CPU.")
        return

    async def send_tapped(self: Any, request: httpx.Request) -> httpx.Response:
        tap = _current.get()
        if tap is None or tap.source is not None:
            return await send(self, request)  # type: ignore[no-any-return]
        request.headers["Accept-Encoding"] = "identity"  # httpx inflates above this layer
        response: httpx.Response = await send(self, request)
        plain = response.headers.get("Content-Encoding", "identity") == "identity"
        if response.status_code == 200 and plain and "text/event-stream" in response.headers.get("Content-Type", ""):
            tap.source, response.stream = response.stream, tap
        return response

    def annotate_untapped(*arguments: Any, **named: Any) -> None:
        """litellm prices and times each stream as it opens, for nobody here."""
        if _current.get() is None:
            annotate(*arguments, **named)

    transport.handle_async_request, utils.update_response_metadata = send_tapped, annotate_untapped


_install()
