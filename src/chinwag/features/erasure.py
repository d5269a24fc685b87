"""Takes messages, sessions and people out of storage. Every step is safe to repeat."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import orjson

from chinwag.core.errors import RefusedError, UnknownSessionError
from chinwag.core.events import Address
from chinwag.core.log import Entry
from chinwag.features.attachments import delete_files
from chinwag.features.audit import audit
from chinwag.features.memory import Memory
from chinwag.features.schedules import Schedules
from chinwag.store.connection import Store, store_errors
from chinwag.store.conversations import DAY, Conversation, Conversations
from chinwag.store.history import HistoryStore
from chinwag.store.inbox import Inboxes
from chinwag.store.records import names_under
from chinwag.store.sessions import Sessions, erased

MARK_SECONDS = 400 * DAY  # of the times before which nothing is read from the platform again
STOP_SECONDS = 15
SWEEP_SIZE = 500


@dataclass(frozen=True)
class Erased:
    sessions: int  # deleted, or cleared of the person's part
    memories: int
    schedules: int


async def replace_message(store: Store, message_key: str, replacement: Callable[[Entry], Entry] = erased) -> None:
    """Erase or change a chat message in every session that holds it."""

    def change(log: Sequence[Entry]) -> dict[str, Entry]:
        found = (entry for entry in log if entry.platform_id == message_key)
        return {entry.id: new for entry in found if (new := replacement(entry)) != entry}

    for session_id in await Sessions(store).holding(message_key):
        log = await HistoryStore(store).read_log(session_id)
        changes = change(log)
        await delete_files(store, [it for it in log if it.id in changes and not changes[it.id].attached])
        await Sessions(store).rewrite(session_id, change)


async def delete_session(store: Store, session_id: str) -> None:
    """For the operator. Its conversation starts afresh."""
    if (conversation := await Sessions(store).conversation_of(session_id)) is None:
        raise UnknownSessionError(f"There is no session {session_id!r}. `chinwag sessions list` shows those stored.")
    await _delete(store, session_id, conversation)
    audit("erasure", None, "done", session=session_id)


async def expire_sessions(store: Store, idle_days: float) -> None:
    sessions = Sessions(store)
    while idle := await sessions.idle_since(time.time() - idle_days * DAY, SWEEP_SIZE):
        for session_id in idle:
            await _delete(store, session_id, await sessions.conversation_of(session_id) or "")
            audit("erasure", None, "expired", session=session_id)


async def erase_person(store: Store, person: str, by: Address | None = None) -> Erased:
    """`person` is an id with its platform, such as `slack:U123`. Without `by`, the operator asked."""
    platform, _, person_id = person.partition(":")
    if not (platform and person_id):
        raise RefusedError("Name the person with their platform, as in slack:U012ABCDEF or discord:112233445566778899.")
    sessions, memory = Sessions(store), Memory(store)
    with store_errors():
        await store.redis.set(store.key("erased", person), time.time(), ex=MARK_SECONDS)
    await _stop_their_work(store, platform, person_id)
    schedules = await Schedules(store).erase(person)
    for audience, fact in (facts := await memory.facts.made_by(person)):
        await memory.facts.remove(audience, fact)
    for session_id in (theirs := await sessions.holding(person)):
        conversation = await sessions.conversation_of(session_id) or ""
        await _scrub(store, conversation, partial(_without, person_id))
        log = await HistoryStore(store).read_log(session_id)
        if all(entry.speaker.id == person for entry in log if entry.speaker and not entry.from_bot):
            await _delete(store, session_id, conversation)
        else:
            gone = _their_part(person, log)
            await delete_files(store, [entry for entry in log if entry.id in gone])
            await sessions.rewrite(session_id, partial(_their_part, person))
    audit("erasure", by, "done", person=person)
    return Erased(len(theirs), len(facts), schedules)


async def erased_times(store: Store, people: Iterable[str]) -> dict[str, float]:
    """When each was last erased, or 0."""
    distinct = list(set(people))
    with store_errors():
        times = await store.redis.mget([store.key("erased", person) for person in distinct]) if distinct else []
    return {person: float(at or 0) for person, at in zip(distinct, times, strict=True)}


def _their_part(person: str, log: Sequence[Entry]) -> dict[str, Entry]:
    """Their messages, and the answers and tool calls that followed their questions."""
    gone, answering_them = {}, False
    for entry in log:
        theirs = entry.speaker is not None and entry.speaker.id == person
        answering_them = theirs if entry.is_question else answering_them
        if theirs or (answering_them and entry.kind in ("message", "started")):
            gone[entry.id] = erased(entry)
    return gone


async def _stop_their_work(store: Store, platform: str, person_id: str) -> None:
    """Waits for their turns to end, or those would write more afterwards."""
    running = {}
    async for inbox in names_under(store, "items"):
        if turn := await store.run("queue_drop", inbox, platform, person_id):
            running[inbox] = turn
    with suppress(TimeoutError), store_errors():
        async with asyncio.timeout(STOP_SECONDS):
            for inbox, turn in running.items():
                while await store.redis.hget(store.key("job", inbox), "turn") == turn:
                    await asyncio.sleep(0.05)


def _without(person_id: str, state: Conversation) -> Conversation:
    state.approvals = {key: each for key, each in state.approvals.items() if each.asker.person != person_id}
    state.owner, state.partner = (each if each != person_id else "" for each in (state.owner, state.partner))
    state.latest = state.latest if state.latest and state.latest.person != person_id else None
    return state


async def _delete(store: Store, session_id: str, conversation: str) -> None:
    """The session goes last, so that a crash leaves it to be found again."""
    (state,) = await Conversations(store).get(conversation)
    is_last = state.session == session_id or await Sessions(store).conversation_of(state.session) is None
    await _scrub(store, conversation, lambda state: Conversation(reset_at=time.time()) if is_last else state)
    await delete_files(store, await HistoryStore(store).read_log(session_id))
    await Sessions(store).delete(session_id)


async def _scrub(store: Store, conversation: str, change: Callable[[Conversation], Conversation]) -> None:
    """Change a conversation's state, and delete our copies of its replies."""
    with store_errors():
        while saved := await store.redis.get(store.key("conversation", conversation)):
            state = change(Conversation.parse(saved))
            for key in Conversation.parse(saved).approvals.keys() - state.approvals.keys():
                await Inboxes(store).cancel_timer(f"approval:{key}")
            kept = state.model_dump_json(exclude_defaults=True), 0 if state.session else MARK_SECONDS
            cards = orjson.dumps({f"reply:{key}": True for key in state.approvals})
            if await store.run("conversation_scrub", conversation, saved, *kept, cards):
                return
