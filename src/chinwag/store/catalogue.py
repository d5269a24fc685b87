"""What the operator's listings need, without reading whole sessions."""

from collections.abc import Sequence
from dataclasses import dataclass

from chinwag.core.log import Entry
from chinwag.store.connection import Store, store_errors
from chinwag.store.history import ENTRIES, HistoryStore
from chinwag.store.sessions import Sessions

OPENING_ENTRIES = 5


@dataclass(frozen=True)
class Catalogue:
    store: Store

    async def newest(self, most: int | None = None, person: str | None = None) -> list[tuple[str, float]]:
        """Sessions' ids, each with the time of its last write."""
        redis, key = self.store.redis, self.store.key("sessions")
        with store_errors():
            if person is None:
                return [(name, at) for name, at in await redis.zrevrange(key, 0, (most or 0) - 1, withscores=True)]
            ids = await Sessions(self.store).holding(person)
            times = await redis.zmscore(key, ids) if ids else []
        return sorted(((name, at) for name, at in zip(ids, times, strict=True) if at), key=lambda it: -it[1])[:most]

    async def openings(self, session_ids: Sequence[str]) -> list[Entry | None]:
        """The first question of each or, where much was overheard before it, the first message."""
        pipeline = self.store.redis.pipeline(transaction=False)
        for session_id in session_ids:
            pipeline.lrange(self.store.key("session", session_id, "log"), 0, OPENING_ENTRIES - 1)
        with store_errors():
            starts = [ENTRIES.validate_json(f"[{','.join(saved)}]") for saved in await pipeline.execute()]
        spoken = ([entry for entry in start if entry.role == "user"] for start in starts)
        return [min(entries, key=lambda entry: not entry.is_question, default=None) for entries in spoken]

    async def name_of(self, person: str) -> str:
        """Names are kept only in sessions, so this is empty once none holds the person."""
        with store_errors():
            session_id = await self.store.redis.srandmember(self.store.key("sessions-of", person))
        log = await HistoryStore(self.store).read_log(session_id) if session_id else []
        return next((it.speaker.name for it in reversed(log) if it.speaker and it.speaker.id == person), "")
