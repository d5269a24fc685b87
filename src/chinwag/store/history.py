"""Sessions in Redis: their logs, figures and drafts."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import orjson
from pydantic import TypeAdapter

from chinwag.config import Config
from chinwag.core.errors import UnknownSessionError
from chinwag.core.history import Draft, SessionHead, Tally
from chinwag.core.log import Entry, standing
from chinwag.core.model import Json
from chinwag.store.connection import Store, store_errors

ENTRIES = TypeAdapter(list[Entry])


@dataclass(frozen=True)
class HistoryStore:
    store: Store
    fence: tuple[str, str] = ("", "")
    """A conversation and its owner's token. Once another worker has it, writes raise `LeaseLostError`."""

    @classmethod
    @asynccontextmanager
    async def from_config(cls, config: Config) -> AsyncIterator["HistoryStore"]:
        async with Store.from_config(config) as store:
            yield cls(store)

    async def get_messages(self, session_id: str) -> list[Json]:
        """Every message of a session in OpenAI form, compacted ones included."""
        log = standing(await self.read_log(session_id))
        return [entry.message for entry in log if entry.kind in ("message", "overheard")]

    async def load(self, session_id: str) -> tuple[SessionHead, list[Entry]] | None:
        if not (found := await self.store.run("log_load", session_id)):
            return None
        agent, started_at, revision, entries = found
        return SessionHead(session_id, agent, float(started_at), int(revision)), ENTRIES.validate_json(entries)

    async def read_log(self, session_id: str, start: int = 0) -> list[Entry]:
        with store_errors():
            entries = await self.store.redis.lrange(self.store.key("session", session_id, "log"), start, -1)
        return ENTRIES.validate_json(f"[{','.join(entries)}]")

    async def append(self, head: SessionHead, entries: Sequence[Entry], tallies: Sequence[Tally]) -> set[str]:
        figures = {tally.id: {name: f"{value:.12f}" for name, value in tally.figures.items()} for tally in tallies}
        fields = (
            field
            for e in entries
            for field in (e.id, encode(e), e.covers, e.speaker.id if e.speaker else "", e.platform_id or "")
        )
        session = (head.session_id, head.agent_id, head.started_at, head.revision)
        result = await self.store.run("log_append", *self.fence, *session, time.time(), orjson.dumps(figures), *fields)
        if not result:
            raise UnknownSessionError("This conversation was erased. The next message starts a new one.")
        head.revision = int(result[0])
        return set(result[1])

    async def get_figures(self, session_id: str) -> dict[str, float]:
        with store_errors():
            figures = await self.store.redis.hgetall(self.store.key("session", session_id, "usage"))
        return {name: float(value) for name, value in figures.items()}

    async def save_draft(self, session_id: str, draft: Draft) -> bool:
        return bool(await self.store.run("draft_save", *self.fence, session_id, orjson.dumps(draft), int(draft.ended)))

    async def follow(self, session_id: str) -> AsyncIterator[Draft]:
        key = self.store.key("session", session_id, "draft")
        with store_errors():
            async with self.store.redis.pubsub() as channel:
                await channel.subscribe(key)
                shown = Draft("", "")
                async for event in channel.listen():
                    saved = await self.store.redis.get(key) if event["type"] == "subscribe" else event["data"]
                    draft = Draft(**orjson.loads(saved)) if saved else shown
                    # The saved draft can be newer than the first ones published.
                    if draft.ended or draft.message_id != shown.message_id or len(draft.text) > len(shown.text):
                        yield (shown := draft)


def encode(entry: Entry) -> str:
    return entry.model_dump_json(exclude_defaults=True)
