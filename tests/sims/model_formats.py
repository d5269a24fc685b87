"""One answer (some reasoning, words and a tool call) in each provider's wire format, and a server that replays it."""

import asyncio
import random
import struct
import zlib

import orjson
from aiohttp import web

from tests.sims.model import LocalServer, event

THOUGHTS = ["Oslo", " is", " north."]
WORDS = ["Let", " me", " check:", "\n\n", '"data: ', "天気", '"', *(f" w{number}" for number in range(40))]
ARGUMENTS = ['{"city"', ': "Oslo"}']
SIGNATURE = "c2lnbmVkIGJ5IHRoZSBtb2RlbA=="
INPUT, CACHED, OUTPUT = 1000, 900, 50


def named(kind, **fields):
    return f"event: {kind}\n".encode() + event({"type": kind, **fields})


def openai():
    def chunk(delta=None, finish=None, **fields):
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        return event(
            {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices} | fields
        )

    yield chunk({"role": "assistant", "content": "", "refusal": None})
    yield from (chunk({"reasoning_content": thought, "content": None}) for thought in THOUGHTS)
    yield b": keep-alive\n\n"
    yield from (chunk({"content": word, "tool_calls": []}) for word in WORDS)
    yield chunk({"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": {"name": "weather"}}]})
    yield from (chunk({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}) for piece in ARGUMENTS)
    yield chunk({}, "tool_calls")
    usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    yield chunk(usage=usage | {"prompt_tokens_details": {"cached_tokens": CACHED}})
    yield b"data: [DONE]\n\n"


def responses():
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5-codex", "output": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "in_progress", "content": []}
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "weather", "arguments": ""}
    yield named("response.created", response=response | {"status": "in_progress"})
    yield named("response.output_item.added", output_index=0, item=message)
    for word in WORDS:
        yield named("response.output_text.delta", item_id="msg_1", output_index=0, content_index=0, delta=word)
    message |= {"status": "completed", "content": [{"type": "output_text", "text": "".join(WORDS), "annotations": []}]}
    yield named("response.output_item.done", output_index=0, item=message)
    yield named("response.output_item.added", output_index=1, item=call)
    for piece in ARGUMENTS:
        yield named("response.function_call_arguments.delta", item_id="fc_1", output_index=1, delta=piece)
    call |= {"arguments": "".join(ARGUMENTS), "status": "completed"}
    yield named("response.output_item.done", output_index=1, item=call)
    usage = {"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    yield named(
        "response.completed", response=response | {"status": "completed", "output": [message, call], "usage": usage}
    )


def anthropic():
    def block(index, start, deltas):
        yield named("content_block_start", index=index, content_block=start)
        yield from (named("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield named("content_block_stop", index=index)

    usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    yield named("message_start", message={"id": "m", "role": "assistant", "model": "m", "content": [], "usage": usage})
    thinking = [{"type": "thinking_delta", "thinking": thought} for thought in THOUGHTS]
    signature = {"type": "signature_delta", "signature": SIGNATURE}
    yield from block(0, {"type": "thinking", "thinking": ""}, [*thinking, signature])
    yield named("ping")
    yield from block(1, {"type": "text", "text": ""}, [{"type": "text_delta", "text": word} for word in WORDS])
    arguments = [{"type": "input_json_delta", "partial_json": piece} for piece in ARGUMENTS]
    yield from block(2, {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {}}, arguments)
    yield named("message_delta", delta={"stop_reason": "tool_use"}, usage={"output_tokens": OUTPUT})
    yield named("message_stop")


def gemini():
    def chunk(part, written, **fields):
        usage = {"promptTokenCount": INPUT, "cachedContentTokenCount": CACHED, "candidatesTokenCount": written}
        candidate = {"content": {"role": "model", "parts": [part]}, "index": 0} | fields
        body = {"candidates": [candidate], "usageMetadata": usage | {"totalTokenCount": INPUT + written}}
        return event(body | {"responseId": "r"}).replace(b"\n", b"\r\n")

    yield from (chunk({"text": thought, "thought": True}, 0) for thought in THOUGHTS)
    yield from (chunk({"text": word}, written) for written, word in enumerate(WORDS))
    call = {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}, "thoughtSignature": SIGNATURE}
    yield chunk(call, OUTPUT, finishReason="STOP")


def ollama():
    def line(message, **fields):
        body = {"model": "qwen3", "message": {"role": "assistant", "content": ""} | message, "done": False} | fields
        return orjson.dumps(body) + b"\n"

    yield from (line({"thinking": thought}) for thought in THOUGHTS)
    yield from (line({"content": word}) for word in WORDS)
    yield line({"tool_calls": [{"function": {"name": "weather", "arguments": {"city": "Oslo"}}}]})
    yield line({}, done=True, done_reason="stop", prompt_eval_count=INPUT, eval_count=OUTPUT)


def bedrock():
    def frame(kind, **body):
        fields = {":event-type": kind, ":message-type": "event", ":content-type": "application/json"}
        head = b"".join(
            bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for k, v in fields.items()
        )
        payload = orjson.dumps(body)
        sizes = struct.pack(">II", len(head) + len(payload) + 16, len(head))
        message = sizes + struct.pack(">I", zlib.crc32(sizes)) + head + payload
        return message + struct.pack(">I", zlib.crc32(message))

    yield frame("messageStart", role="assistant")
    yield from (frame("contentBlockDelta", contentBlockIndex=0, delta={"text": word}) for word in WORDS)
    yield frame("contentBlockStop", contentBlockIndex=0)
    yield frame("contentBlockStart", contentBlockIndex=1, start={"toolUse": {"toolUseId": "use_1", "name": "weather"}})
    yield from (frame("contentBlockDelta", contentBlockIndex=1, delta={"toolUse": {"input": it}}) for it in ARGUMENTS)
    yield frame("contentBlockStop", contentBlockIndex=1)
    yield frame("messageStop", stopReason="tool_use")
    usage = {"inputTokens": INPUT - CACHED, "cacheReadInputTokens": CACHED, "outputTokens": OUTPUT}
    yield frame("metadata", usage=usage | {"totalTokens": INPUT + OUTPUT}, metrics={"latencyMs": 1})


CONTENT_TYPES = {ollama: "application/x-ndjson", bedrock: "application/vnd.amazon.eventstream"}


class ReplaySim(LocalServer):
    """Sends a format's first `length` events, split at arbitrary bytes."""

    def __init__(self, wire_format, length=None):
        self.wire_format, self.length = wire_format, length
        self.errors = []  # responses to give first
        self.bodies = []

    async def handle(self, http):
        self.bodies.append(await http.json())
        if self.errors:
            return self.errors.pop(0)
        response = web.StreamResponse(
            headers={"Content-Type": CONTENT_TYPES.get(self.wire_format, "text/event-stream")}
        )
        await response.prepare(http)
        data, chance = b"".join(list(self.wire_format())[: self.length]), random.Random(1)
        while data:
            size = chance.randint(1, 300)
            await response.write(data[:size])
            await asyncio.sleep(0.001)
            data = data[size:]
        return response
