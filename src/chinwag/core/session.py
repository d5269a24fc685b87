"""One conversation's log, and the loop that answers it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from chinwag.core.calls import ToolCalls
from chinwag.core.compaction import Compactor
from chinwag.core.drafts import OpenStream
from chinwag.core.errors import ChinwagError, ContextOverflowError, ModelError, NotStreamingError, RefusedError
from chinwag.core.frontend import Frontend
from chinwag.core.history import Draft, SessionHead
from chinwag.core.journal import Journal
from chinwag.core.log import Entry, Speaker, in_context, last_exchange, new_id, standing
from chinwag.core.model import Completion, Json, ModelRequest, Usage
from chinwag.core.prompt import Step, build_messages, steps_and_questions, unsigned
from chinwag.core.stats import Stats, usage_figures
from chinwag.core.tools import Caller, caller

if TYPE_CHECKING:
    from chinwag.core.agent import Agent

STOPPED = "Stopped."
ENDINGS = {
    "length": "Cut off: the model reached its output limit. Ask it to continue.",
    "filtered": "Cut off by the provider's content filter.",
    "cut": "Cut off: the connection to the model broke. Ask it to continue.",
}


class Session:
    def __init__(self, agent: Agent, head: SessionHead, entries: Iterable[Entry] = (), *, persist: bool = True) -> None:
        self.agent = agent
        self.session_id = head.session_id
        self.agent_id = head.agent_id
        self.started_at = datetime.fromtimestamp(head.started_at, UTC)
        self.history_store = agent.context.history_store
        self._config = agent.agent_config
        self._journal = Journal(head, entries, self.history_store if persist else None)
        self._compactor = Compactor(self._journal, agent.llm, self._config.context_tokens, self._count)
        self._one_turn_at_a_time = asyncio.Lock()
        self._turn = ""
        self._loop: asyncio.Task[None] | None = None
        self._stream: OpenStream | None = None
        self._counted_tokens = 0

    # The loop

    async def chat(self, message: str | Entry, frontend: Frontend) -> str:
        """Add a question, once for each entry id, and answer it."""
        question = _as_entry(message if isinstance(message, Entry) else {"role": "user", "content": message})
        if not (question.text.strip() or question.attached):
            raise RefusedError("The message is empty.")
        async with self._one_turn_at_a_time:
            self._journal.add(question)
            return await self._answer(frontend, question.turn)

    async def resume(self, frontend: Frontend, turn: str | None = None) -> str:
        """Carry on from the log's tail, and give the reply: all that the model has said in `turn`.

        A failure is shown on the frontend and then raised. Cancelling leaves the reply for another `resume`.
        """
        async with self._one_turn_at_a_time:
            return await self._answer(frontend, turn)

    def stop(self) -> None:
        """End the running turn, keeping what it has written."""
        if self._loop:
            self._loop.cancel()

    async def _answer(self, frontend: Frontend, turn: str | None) -> str:
        self._turn = turn or next((entry.turn for entry in reversed(self.entries) if entry.turn), new_id())
        for ending in (entry.ending for entry in self.entries if entry.turn == self._turn and entry.ending):
            frontend.add_note(ending)
        self._loop = asyncio.create_task(self._run(frontend))
        failure, ending = None, ""
        try:
            await self._loop
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            frontend.add_note(ending := STOPPED)
        except ChinwagError as error:
            failure = error
            frontend.add_note(ending := str(error))
        finally:
            unfinished, self._stream = self._stream, None
            if unfinished:
                unfinished.drop()
        with suppress(ChinwagError):  # what was written is shown even if it cannot be stored
            if unfinished:
                await self._end(unfinished, {"role": "assistant", "content": unfinished.text, "ending": ending})
            await self._journal.write()
        await frontend.finish(reply := self._said())
        if failure:
            raise failure
        return reply

    async def _run(self, frontend: Frontend) -> None:
        caller.set(Caller(self, frontend))
        await self._journal.write()
        try:
            async with asyncio.timeout(self._config.turn_seconds):
                while await self._take_step(frontend):
                    pass
        except TimeoutError:
            raise ModelError(f"The turn ran past {self._config.turn_seconds:g} s (agent.turn_seconds).") from None

    async def _take_step(self, frontend: Frontend) -> bool:
        """Run the unanswered tool calls, else ask the model. False once there is nothing more to do for now."""
        context = in_context(self.entries)
        exchange = steps_and_questions(context[last_exchange(context) :])
        last = exchange[-1] if exchange else None
        if last is None or (isinstance(last, Step) and not last.entry.tool_calls):
            return False
        if isinstance(last, Step) and last.unanswered:
            room = min(self._config.tool_result_characters, self._compactor.limit // len(last.entry.tool_calls))
            return await ToolCalls(last, self._turn, self.agent.tools, self._journal, frontend, room).run()
        if len(exchange) > self._config.max_steps:
            raise RefusedError(f"Stopped after {self._config.max_steps} steps with no answer. Ask again to carry on.")

        await self._compactor.make_room(self._size(), self._turn, frontend)
        await self.start_streaming(new_id())
        try:
            completion = await self._ask_model(frontend)
        except ContextOverflowError:
            if not await self._compactor.compact(keep_question=True):
                raise
            completion = await self._ask_model(frontend)
        ending = ENDINGS.get(completion.ending, "")
        for note in filter(None, (*completion.notes, ending)):
            frontend.add_note(note)
        self._compactor.warn_once(self._counted_tokens, frontend)
        answer = await self.end_streaming(completion.message | {"model": completion.model, "ending": ending})
        if answer is None and completion.ending == "finished":
            raise ModelError("The model gave an empty answer. Ask again.")
        return answer is not None and bool(answer.tool_calls)

    async def _ask_model(self, frontend: Frontend) -> Completion:
        said = self._said()
        earlier, draft = f"{said}\n\n" if said else "", ""

        async def show(chunk: str) -> None:
            nonlocal draft
            draft += chunk
            await self.update_streaming(chunk)
            await frontend.update(earlier + unsigned(draft, self._config.name))

        prompt = self._config.system_prompt
        messages = [*([{"role": "system", "content": prompt}] if prompt.strip() else []), *self.messages]
        return await self.agent.llm.complete(ModelRequest(messages, self._tool_schemas(), show, self._count))

    # Streaming

    async def start_streaming(self, message_id: str) -> None:
        if self._stream:
            await self.end_streaming()
        self._stream = OpenStream(self.history_store, self.session_id, message_id)
        self._counted_tokens = 0

    async def update_streaming(self, chunk: str) -> None:
        if self._stream:
            self._stream.add(chunk)

    async def end_streaming(self, message: Json | None = None) -> Entry | None:
        """Store the provider's whole message, or else the draft. Nothing is stored for an empty one."""
        stream, self._stream = self._stream, None
        if stream is None:
            raise NotStreamingError("No stream is open. Call start_streaming first.")
        return await self._end(stream, message)

    def subscribe(self) -> AsyncIterator[Draft]:
        """Follow this session's streams from any process, starting from the draft so far."""
        return self.history_store.follow(self.session_id)

    async def _end(self, stream: OpenStream, message: Json | None) -> Entry | None:
        stream.drop()
        message = dict(message or {"role": "assistant", "content": stream.text})
        beside = {name: message.pop(name) for name in ("model", "ending") if name in message}
        entry = Entry(id=stream.message_id, turn=self._turn, message=message, tokens=self._counted_tokens, **beside)
        kept = [entry] if entry.text.strip() or entry.tool_calls else []
        await self._journal.write(*kept)
        await stream.end(entry.text)
        return entry if kept else None

    # The log

    @property
    def entries(self) -> list[Entry]:
        """The log as loaded, which may start at what the last summary does not cover."""
        return self._journal.entries

    @property
    def messages(self) -> list[Json]:
        """The conversation as the model gets it."""
        return build_messages(in_context(self.entries), self._compactor.limit)

    @property
    def asker(self) -> Speaker | None:
        speakers = (entry.speaker for entry in reversed(in_context(self.entries)) if entry.is_question)
        return self.agent.asker or next(speakers, None)

    async def add_message(self, *messages: Json | Entry) -> None:
        """Append messages in OpenAI form, or whole entries, asking nothing of the model."""
        await self._journal.write(*map(_as_entry, messages))

    def get_history(self, max_messages: int | None = None) -> list[Json]:
        """The newest messages, never starting between a tool call and its result."""
        messages = self.messages
        start = 0 if max_messages is None else max(len(messages) - max_messages, 0)
        while start < len(messages) and messages[start]["role"] == "tool":
            start += 1
        return messages[start:]

    async def read_log(self) -> list[Entry]:
        """The whole log, with what summaries cover and without what was undone or erased."""
        return standing(await self._journal.read_all())

    async def undo(self, *, keep_question: bool = False, entry_id: str | None = None) -> bool:
        """Take the last exchange, or only its answer, out of the context, once for each id. False if there is none."""
        async with self._one_turn_at_a_time:
            context = in_context(self.entries)
            exchange = [entry for entry in context[last_exchange(context) :] if entry.kind != "overheard"]
            if exchange:  # written even if it undoes nothing, or a repeat would undo what has been answered since
                undone = [entry.id for entry in exchange if not (keep_question and entry.is_question)]
                await self._journal.write(Entry(id=entry_id or new_id(), kind="undo", undoes=undone))
            return bool(exchange)

    async def compact(self) -> bool:
        """Turn the conversation so far into a summary. False if there is nothing to summarise."""
        try:
            async with self._one_turn_at_a_time:
                return await self._compactor.compact(keep_question=False)
        finally:
            await self._journal.write()

    async def get_stats(self) -> Stats:
        return Stats.from_figures(await self._journal.figures(), self._size(), self._compactor.limit)

    def _said(self) -> str:
        said = (entry.text for entry in self.entries if entry.turn == self._turn and entry.role == "assistant")
        return "\n\n".join(unsigned(text, self._config.name) for text in said if text.strip())

    def _tool_schemas(self) -> Sequence[Json]:
        return self.agent.tools.get_tool_schemas() if self.agent.llm.spec.tools else ()

    def _size(self) -> int:
        return self._compactor.size(self._config.system_prompt, self._tool_schemas())

    def _count(self, usage: Usage) -> None:
        self._counted_tokens = usage.input_tokens + usage.output_tokens
        self._journal.count(usage_figures(usage))


def _as_entry(message: Json | Entry) -> Entry:
    entry = message if isinstance(message, Entry) else Entry(message=message)
    return entry if entry.turn else entry.model_copy(update={"turn": entry.id})
