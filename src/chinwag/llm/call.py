"""One request to one model, from sending it to the whole answer."""

import asyncio
from typing import Any, Literal

import openai

from chinwag.config.llm import LLMConfig
from chinwag.core.errors import ModelError
from chinwag.core.log import text_of
from chinwag.core.model import Completion, Json, ModelRequest, Usage
from chinwag.llm.answer import ThinkFilter, ToolCalls, join_reasoning_details
from chinwag.llm.endpoint import Endpoint
from chinwag.llm.failures import Failure, explain
from chinwag.llm.history import adapt
from chinwag.llm.sdk import litellm
from chinwag.llm.tap import Tap

CHARACTERS_A_TOKEN = 4
ENDINGS: dict[str, Literal["length", "filtered"]] = {"length": "length", "content_filter": "filtered"}
SENT_BACK = ("reasoning_content", "thinking_blocks", "reasoning_items", "provider_specific_fields")


class Call:
    def __init__(self, endpoint: Endpoint, request: ModelRequest, config: LLMConfig) -> None:
        self._endpoint, self._request, self._config = endpoint, request, config
        self._name = endpoint.spec.name
        self._prompt: Json = {"messages": adapt(request.messages, endpoint.spec, endpoint.provider)}
        if request.tools and endpoint.spec.tools:
            self._prompt["tools"] = list(request.tools)
        self._filter = ThinkFilter()
        self._tool_calls = ToolCalls()
        self._shown: list[str] = []
        self._chunks: list[Any] = []
        self._written = 0  # characters, hidden ones too
        self._finish_reason = ""
        self._usage: Usage | None = None
        self._reader_error: Exception | None = None

    async def run(self) -> Completion:
        """Raises `Failure` only while nothing has been shown, so that the call can be made again."""
        billed = True
        try:
            if failure := await self._stream():
                billed = failure.may_be_billed or self._written > 0
                if self._shown:
                    return Completion({"role": "assistant", "content": "".join(self._shown)}, self._name, "cut")
                raise failure
            await self._show(self._filter.flush())
            return Completion(self._message(), self._name, ENDINGS.get(self._finish_reason, "finished"))
        finally:
            if billed:
                self._request.on_usage(self._usage or self._estimate())

    async def _stream(self) -> Failure | None:
        failure = Failure(ModelError(f"{self._name} hung up before it answered. Try again."), True, may_be_billed=True)
        try:
            async with asyncio.timeout(self._config.first_token_seconds) as self._deadline:
                await self._read()
        except Exception as error:
            failure = self._too_slow() if self._deadline.expired() else explain(error, self._name)
        if self._reader_error:  # it may have been raised beneath litellm, which wraps or swallows it
            raise self._reader_error
        return None if self._finish_reason else failure

    async def _read(self) -> None:
        tap = Tap(self._hear)
        # litellm's own timeout only backs ours up, since keep-alives reset it.
        patience = self._config.first_token_seconds + self._config.silence_seconds
        with tap.attached():
            stream: Any = await litellm.acompletion(**{"timeout": patience} | self._endpoint.arguments | self._prompt)
            try:
                async for chunk in stream:
                    if usage := getattr(chunk, "usage", None):
                        self._count(usage, stream.chunks)
                    if chunk.choices:
                        await self._take(chunk, tap)
                    if chunk.choices and chunk.choices[0].finish_reason and _provider_finished(stream):
                        self._finish_reason = chunk.choices[0].finish_reason
                        await self._count_from_tail(stream.completion_stream)
                    if self._finish_reason and self._usage:
                        break  # all that is left is litellm's own logging, which is costly
            finally:
                await stream.aclose()

    async def _take(self, chunk: Any, tap: Tap) -> None:
        self._chunks.append(chunk)
        delta = chunk.choices[0].delta
        hidden = len(getattr(delta, "reasoning_content", None) or "")
        for fragment in delta.tool_calls or ():
            self._tool_calls.add(fragment)
            hidden += len(fragment.function.name or "") + len(fragment.function.arguments or "")
        text = tap.unheard(delta.content or "") or getattr(delta, "refusal", None) or ""
        if text or hidden:
            await self._hear(text, hidden)

    async def _hear(self, text: str, hidden: int) -> bool:
        self._written += len(text) + hidden
        self._deadline.reschedule(None)  # a slow reader is not the model's silence
        await self._show(self._filter.feed(text))
        self._deadline.reschedule(asyncio.get_running_loop().time() + self._config.silence_seconds)
        return bool(self._shown)

    async def _show(self, text: str) -> None:
        if text:
            self._shown.append(text)
            try:
                await self._request.on_text(text)
            except Exception as error:
                self._reader_error = error
                raise

    def _message(self) -> Json:
        message: Json = {"role": "assistant", "content": "".join(self._shown) or None}
        deltas = [chunk.choices[0].delta for chunk in self._chunks]
        if any(getattr(delta, field, None) for delta in deltas for field in SENT_BACK):
            whole: Any = litellm.stream_chunk_builder(self._chunks)
            fields = whole.choices[0].message.model_dump(exclude_none=True)
            message |= {field: fields[field] for field in SENT_BACK if fields.get(field)}
        if details := join_reasoning_details(deltas):
            message["reasoning_details"] = details
        if calls := self._tool_calls.finish():
            message["tool_calls"] = calls
        return message

    def _count(self, usage: Any, received: list[Any]) -> None:
        # litellm writes its own price into the total, so the provider's is read from the chunks as they came.
        costs = [getattr(getattr(chunk, "usage", None), "cost", None) for chunk in reversed(received)]
        if usage.prompt_tokens:
            self._usage = self._endpoint.usage(usage, next((c for c in costs if isinstance(c, int | float)), None))

    async def _count_from_tail(self, upstream: Any) -> None:
        """OpenAI's usage follows the finish. litellm would rebuild and price the whole answer before passing it on."""
        if isinstance(upstream, openai.AsyncStream):
            async for chunk in upstream:
                if chunk.usage:
                    self._count(litellm.types.utils.Usage(**chunk.usage.model_dump(exclude_none=True)), [chunk])

    def _estimate(self) -> Usage:
        sent = sum(len(text_of(m.get("content"))) + len(str(m.get("tool_calls", ""))) for m in self._prompt["messages"])
        sent += len(str(self._prompt.get("tools", "")))
        prompt, completion = (-(-characters // CHARACTERS_A_TOKEN) for characters in (sent, self._written))
        return self._endpoint.usage(litellm.types.utils.Usage(prompt_tokens=prompt, completion_tokens=completion))

    def _too_slow(self) -> Failure:
        setting = "silence_seconds" if self._written else "first_token_seconds"
        text = (
            f"{self._name} timed out: it sent nothing for {getattr(self._config, setting):g} seconds. Try again; "
            f"if the model is just slow, an admin can raise llm.{setting}."
        )
        return Failure(ModelError(text), may_be_billed=True)


def _provider_finished(stream: Any) -> bool:
    """litellm makes up a "stop" when some streams break off, Ollama's for one."""
    return (stream.received_finish_reason or stream.intermittent_finish_reason) not in (None, "error")
