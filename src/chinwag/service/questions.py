"""Which messages ask for an answer, and how messages enter a session's log."""

from collections.abc import Sequence
from functools import partial

from chinwag.config import Config
from chinwag.core.errors import DeliveryError, PlatformUnavailableError
from chinwag.core.events import Attachment, Message
from chinwag.core.frontend import Frontend
from chinwag.core.log import Entry, Speaker
from chinwag.core.session import Session
from chinwag.features.attachments import delete_files, read_attachments
from chinwag.service.reading import patiently
from chinwag.service.visit import Visit

THREAD_MESSAGES = 200
CONTEXT_MESSAGES_WITH_FILES = 3
BARE_MENTION = "[A mention of you, with no text.]"


def is_addressed(message: Message, config: Config) -> bool:
    """Whether a message is for the bot even in a conversation that it has not joined."""
    if message.from_bot:
        return False
    place = message.address.place
    everything = not config.channel(place.channel).require_mention and not message.mentions_others
    return place.is_dm or message.mentions_us or message.replies_to_us or everything


def pick_questions(messages: Sequence[Message], partner: str, config: Config) -> list[Message]:
    """Of one person's messages, those to answer. In a thread, one mention does for them all, and a partner needs none.

    A worker that takes the turn over picks the same, though by then this person has become the partner.
    """
    is_heeded = any(each.address.person == partner or is_addressed(each, config) for each in messages)
    questions = []
    for message in messages:
        follows_up = is_heeded and message.address.in_thread and not message.mentions_others
        says_something = message.text.strip() or message.attachments or message.mentions_us or message.unreadable
        if says_something and (follows_up or is_addressed(message, config)):
            questions.append(message)
    return questions


async def hear_what_came_before(visit: Visit, session: Session, question: Message, frontend: Frontend) -> None:
    """Read the thread that the bot was called into, and the message that a question replies to."""
    platform, address = visit.reader.platform, question.address
    earlier: list[Message] = []
    try:
        if address.in_thread and not visit.state.reset_at and all(it.kind == "overheard" for it in session.entries):
            read = partial(platform.read, address.place, before=question.at, limit=THREAD_MESSAGES)
            earlier += await patiently(read)
        if (replied_to := question.replies_to) and not question.replies_to_us:
            earlier += filter(None, [await patiently(partial(platform.read_one, address, replied_to))])
        known = {entry.platform_id for entry in session.entries}
        await overhear(visit, session, [each for each in earlier if address.place.message_key(each.id) not in known])
    except (DeliveryError, PlatformUnavailableError) as error:
        frontend.add_note(f"I could not read the earlier messages. {error}")


async def overhear(visit: Visit, session: Session, messages: Sequence[Message]) -> None:
    if not messages:
        return
    seen = await patiently(partial(visit.reader.visible, messages))
    with_files = [message.id for message, *_ in seen if message.attachments][-CONTEXT_MESSAGES_WITH_FILES:]
    entries = []
    for message, name, text in seen:
        if text.strip() or message.attachments:
            message = message if message.id in with_files else message.model_copy(update={"attachments": []})
            entry, _ = await _entry(visit, session, message, name, text[: visit.config.limits.message_characters])
            # An id of its own, so that a question which is read here before its event arrives is still answered.
            entries.append(entry.model_copy(update={"kind": "overheard", "id": f"heard:{entry.id}"}))
    await _add(visit, session, entries)


async def add_question(visit: Visit, session: Session, message: Message, frontend: Frontend) -> None:
    text = await patiently(partial(visit.reader.platform.spell_out, message))
    text = text if text.strip() or message.attachments else BARE_MENTION
    entry, notes = await _entry(visit, session, message, visit.turn.asker.name, text)
    for note in notes:
        frontend.add_note(note)
    await _add(visit, session, [entry])


async def _add(visit: Visit, session: Session, entries: Sequence[Entry]) -> None:
    await session.add_message(*entries)
    kept = {entry.id for entry in session.entries}
    # The log refuses a message that was deleted while its files were being read.
    await delete_files(visit.store, [entry for entry in entries if entry.id not in kept])


async def _entry(visit: Visit, session: Session, message: Message, name: str, text: str) -> tuple[Entry, list[str]]:
    async def download(attachment: Attachment, max_bytes: int) -> bytes:
        return await visit.unless_stopped(visit.reader.platform.download(attachment, max_bytes), "it was stopped")

    vision = session.agent.llm.spec.vision
    parts, notes = await read_attachments(message.attachments, download, visit.store, session.session_id, vision=vision)
    entry = Entry(
        id=message.id,
        turn=visit.turn.id,
        message={"role": "user", "content": text},
        at=message.at,
        speaker=Speaker(id=message.address.person_key, name=name),
        platform_id=message.address.place.message_key(message.id),
        attached=parts,
        from_bot=message.from_bot or message.from_us,
    )
    return entry, notes
