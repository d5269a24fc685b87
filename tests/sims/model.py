"""A scripted OpenAI-compatible provider that refuses what real providers refuse, and counts tokens."""

import asyncio
import inspect
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import orjson
from aiohttp import web

TOKENS_AN_IMAGE = 1000
FIELDS = {
    "system": {"role", "content", "name"},
    "user": {"role", "content", "name"},
    "assistant": {"role", "content", "name", "tool_calls", "reasoning_content", "reasoning_details"},
    "tool": {"role", "content", "name", "tool_call_id"},
}


@dataclass
class Answer:
    text: str | Sequence[str] = ""
    """Sent a word at a time, or in exactly the pieces given."""
    tools: Sequence = ()  # (name, arguments as a dict or as raw text)
    wait: float = 0  # seconds before the first token
    rate: float = 0  # tokens a second; 0 is all at once
    status: int = 200  # any other is an error, with `text` as its message
    finish: str | None = "stop"  # None ends the stream without a finish reason
    reasoning: str = ""
    deltas: Sequence[dict] = ()  # sent as they are, after the text
    stall: bool = False  # send only keep-alives after the text
    hold: asyncio.Event | None = None  # wait for this after the text
    headers: dict = field(default_factory=dict)
    usage: dict | None = None  # replaces the count; {} sends none


@dataclass
class Request:
    body: dict
    headers: dict
    at: float = field(default_factory=time.monotonic)
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    abandoned: bool = False  # the client hung up before the end

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tool_names(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @property
    def text(self):
        return "\n".join(map(text_of, self.messages))

    @property
    def new_text(self):
        """What follows the last assistant message."""
        fresh = []
        for message in reversed(self.messages):
            if message["role"] in ("assistant", "system"):
                break
            fresh.append(text_of(message))
        return "\n".join(reversed(fresh))

    @property
    def after_tools(self):
        return self.messages[-1]["role"] == "tool"


def parts_of(message):
    content = message.get("content")
    return content if isinstance(content, list) else [] if content is None else [{"type": "text", "text": content}]


def text_of(message):
    return "\n".join(part["text"] for part in parts_of(message) if part["type"] == "text")


def tokens_in(message):
    images = sum(part["type"] == "image_url" for part in parts_of(message))
    return 4 + (len(text_of(message)) + len(str(message.get("tool_calls", "")))) // 4 + images * TOKENS_AN_IMAGE


def faults(body):
    """Each reason for which a major provider would refuse this request."""
    names = [tool["function"]["name"] for tool in body.get("tools", ())]
    if body.get("tools") == [] or len(names) != len(set(names)):
        yield "tools must be left out, or have distinct names"
    yield from (f"illegal tool name {name}" for name in names if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.A))
    roles = [message["role"] for message in body["messages"]]
    spoken = [role for role in roles if role != "system"]
    if not spoken or spoken[0] != "user" or spoken[-1] == "assistant":
        yield "the conversation must start with a user message and must not end with the assistant's"
    if spoken and "system" in roles[roles.index(spoken[0]) :]:
        yield "system messages must come first"
    waiting, seen = set(), set()
    for number, message in enumerate(body["messages"]):
        yield from (f"message {number}: {fault}" for fault in message_faults(message, waiting, seen))
    if waiting:
        yield "the last tool calls have no results"


def message_faults(message, waiting, seen):
    if unknown := message.keys() - FIELDS[message["role"]]:
        yield f"unknown fields {sorted(unknown)}"
    if not re.fullmatch(r"[\w-]{1,64}", message.get("name", "x"), re.A):
        yield "illegal name"
    parts, calls = parts_of(message), message.get("tool_calls")
    if calls == [] or (not calls and (not parts or any(not part.get("text", "x").strip() for part in parts))):
        yield "empty content or tool_calls"
    if message["role"] != "user" and any(part["type"] != "text" for part in parts):
        yield "only user messages may hold images"
    if message["role"] == "tool":
        if message.get("tool_call_id") not in waiting:
            yield "a result that answers no open call"
        waiting.discard(message.get("tool_call_id"))
    elif waiting:
        yield "tool calls before it have no results"
    for call in calls or ():
        if call["id"] in seen or not 0 < len(call["id"]) <= 40:
            yield "a call id is repeated, empty or too long"
        try:
            orjson.loads(call["function"]["arguments"]).keys()
        except (ValueError, AttributeError):
            yield "arguments are not a JSON object"
        seen.add(call["id"])
        waiting.add(call["id"])


def event(payload):
    return b"data: " + orjson.dumps(payload) + b"\n\n"


def refusal(status, message, code=None, headers=None):
    error = {"message": message, "type": "invalid_request_error" if status == 400 else "api_error", "code": code}
    return web.json_response({"error": error}, status=status, headers=headers)


class LocalServer:
    """Gives every request to `self.handle`, on a loopback port."""

    async def __aenter__(self):
        app = web.Application(client_max_size=100 << 20)
        app.router.add_route("*", "/{path:.*}", self.handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()


class ModelSim(LocalServer):
    def __init__(self, context_window=128_000):
        self.context_window = context_window
        self.script = lambda request: Answer("Hello.")
        self.requests = []
        self.violations = []
        self._cached = set()
        self._serial = count(1)

    @property
    def url(self):
        return f"{self.origin}/v1"

    @property
    def settings(self):
        """The `llm` section that reaches this server."""
        return {"model": "openai/gpt-4o-mini", "api_base": self.url, "api_key": "sk-test"}

    async def handle(self, http):
        if not http.path.endswith("/chat/completions"):
            self.violations.append(f"unknown path {http.path}")
            return refusal(404, "Not found")
        request = Request(orjson.loads(await http.read()), http.headers)
        self.requests.append(request)
        if found := list(faults(request.body)):
            self.violations += found
            return refusal(400, found[0])
        self._count(request)
        if request.prompt_tokens > self.context_window:
            text = f"This model's maximum context length is {self.context_window} tokens."
            return refusal(400, text, "context_length_exceeded")
        try:
            answer = self.script(request)
            answer = await answer if inspect.isawaitable(answer) else answer
            await asyncio.sleep(answer.wait)
            if answer.status != 200:
                return refusal(answer.status, answer.text or "Something failed.", headers=answer.headers)
            return await self._stream(http, request, answer)
        except (asyncio.CancelledError, ConnectionError):
            request.abandoned = True
            raise asyncio.CancelledError from None

    def _count(self, request):
        """A start of the prompt that an earlier request had too, byte for byte, counts as cached."""
        tools = orjson.dumps(request.body.get("tools", []))
        request.prompt_tokens, prefix = len(tools) // 4, hash(tools)
        for message in request.messages:
            request.prompt_tokens += tokens_in(message)
            prefix = hash((prefix, orjson.dumps(message)))
            if prefix in self._cached:
                request.cached_tokens = request.prompt_tokens
            self._cached.add(prefix)

    async def _stream(self, http, request, answer):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"} | answer.headers)
        await response.prepare(http)
        envelope = {"id": f"chatcmpl-{next(self._serial)}", "object": "chat.completion.chunk", "created": 1}
        envelope["model"] = request.body["model"]

        def chunk(delta, finish=None):
            return event(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        async def send(deltas):
            started = time.monotonic()
            for number, delta in enumerate(deltas):
                if answer.rate:
                    await asyncio.sleep(started + number / answer.rate - time.monotonic())
                await response.write(chunk(delta))
                request.completion_tokens += 1

        await response.write(chunk({"role": "assistant", "content": ""}))
        await send({"reasoning_content": word} for word in words_in(answer.reasoning))
        await send({"content": word} for word in words_in(answer.text))
        await send([*answer.deltas, *self._fragments(answer.tools)])
        while answer.stall:
            await response.write(b": keep-alive\n\n" + chunk({"content": ""}))
            await asyncio.sleep(0.05)
        if answer.hold:
            await answer.hold.wait()
        if answer.finish is None:
            return response
        usage = {
            "prompt_tokens": request.prompt_tokens,
            "completion_tokens": request.completion_tokens,
            "total_tokens": request.prompt_tokens + request.completion_tokens,
            "prompt_tokens_details": {"cached_tokens": request.cached_tokens},
        }
        ending = chunk({}, "tool_calls" if answer.tools and answer.finish == "stop" else answer.finish)
        if answer.usage != {} and request.body.get("stream_options", {}).get("include_usage"):
            ending += event(envelope | {"choices": [], "usage": answer.usage or usage})
        await response.write_eof(ending + b"data: [DONE]\n\n")
        return response

    def _fragments(self, tools):
        for index, (name, arguments) in enumerate(tools):
            text = arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
            opening = {"id": f"call_{next(self._serial)}", "type": "function"}
            middle = len(text) // 2
            yield {"tool_calls": [opening | {"index": index, "function": {"name": name, "arguments": ""}}]}
            for piece in filter(None, (text[:middle], text[middle:])):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def words_in(text):
    return re.findall(r"\s*\S{1,16}|\s+", text) if isinstance(text, str) else text
