"""Finding, rewriting and deleting stored sessions, from outside their conversations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import orjson

from chinwag.core.log import Entry
from chinwag.store.connection import Store, store_errors
from chinwag.store.history import HistoryStore, encode

Change = Callable[[Sequence[Entry]], dict[str, Entry]]
"""Gives the entries to put in a log, by the ids of those that they replace."""


def erased(entry: Entry) -> Entry:
    """Keeps the position and the id, so that nothing can add the entry again."""
    return Entry(id=entry.id, kind="erased", at=0, untrusted=entry.may_hold_instructions)


@dataclass(frozen=True)
class Sessions:
    store: Store

    async def holding(self, speaker_or_message: str) -> list[str]:
        with store_errors():
            return sorted(await self.store.redis.smembers(self.store.key("sessions-of", speaker_or_message)))

    async def idle_since(self, time: float, most: int) -> list[str]:
        with store_errors():
            return list(await self.store.redis.zrangebyscore(self.store.key("sessions"), 0, time, 0, most))

    async def conversation_of(self, session_id: str) -> str | None:
        """Empty for a session made through the library, and None if there is no such session."""
        with store_errors():
            if await self.store.redis.zscore(self.store.key("sessions"), session_id) is None:
                return None
            return str(await self.store.redis.hget(self.store.key("session", session_id), "conversation") or "")

    async def delete(self, session_id: str) -> None:
        await self.store.run("session_delete", session_id)

    async def rewrite(self, session_id: str, change: Change) -> None:
        """Also drops every summary that rests on a changed entry, and refuses any that is being written."""
        while True:
            with store_errors():
                revision = await self.store.redis.hget(self.store.key("session", session_id), "revision")
            log = await HistoryStore(self.store).read_log(session_id)
            if not (revision and (replacements := change(log))):
                return
            after, uncovered = _rewritten(log, replacements)
            changed = (it for i, entry in enumerate(after) if entry is not log[i] for it in (i, encode(entry)))
            stale = orjson.dumps(list(_indexes(log) - _indexes(after)))
            if await self.store.run("log_rewrite", session_id, revision, len(log), uncovered, stale, *changed):
                return


def _rewritten(log: Sequence[Entry], replacements: dict[str, Entry]) -> tuple[list[Entry], int]:
    """The new log, and the position of its first entry that no summary covers."""
    positions = {entry.id: i for i, entry in enumerate(log)}
    first = min(positions[each] for each in replacements)
    after, uncovered, dropped = [], 0, False
    for entry in log:
        entry = replacements.get(entry.id, entry)
        if entry.kind == "summary" and positions[entry.covers] >= first:
            entry, dropped = erased(entry), True
        elif entry.kind == "summary":
            uncovered = positions[entry.covers] + 1
        elif dropped and entry.tokens:  # counted with the summary in place of what it covered
            entry = entry.model_copy(update={"tokens": 0})
        after.append(entry)
    return after, uncovered


def _indexes(log: Sequence[Entry]) -> set[str]:
    return {index for entry in log for index in (entry.platform_id, entry.speaker and entry.speaker.id) if index}
