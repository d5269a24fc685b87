"""Commands about what is kept: memories, schedules, a session's export and a person's erasure."""

import os
from pathlib import Path

from chinwag.core.errors import RefusedError, UnknownSessionError
from chinwag.core.log import derived_id
from chinwag.core.platform import Button
from chinwag.core.turn import Answer
from chinwag.features.erasure import erase_person
from chinwag.features.export import Format, as_code, export_session
from chinwag.features.memory import Memory
from chinwag.features.schedules import Schedules
from chinwag.service.visit import Visit
from chinwag.store.records import Record

FORMATS: dict[str, Format] = {"": "md", "md": "md", "markdown": "md", "json": "json"}
ERASES = (
    "This erases what I keep of you, everywhere: our DMs, your messages in threads with my answers to them, and your "
    "files, memories and schedules. It cannot be undone. What is in the chat itself stays there."
)


async def memory(visit: Visit, _: str) -> Answer:
    if not (facts := await Memory(visit.store).facts.of(visit.turn.place.audience)):
        return Answer("I remember nothing here. Ask me to remember something.")
    lines = (f"- `{fact.id}` {as_code(fact.text)} from {as_code(fact.name)}" for fact in facts)
    return Answer("\n".join(["What I remember here:", "", *lines, "", f"`{visit.form('forget')} ID` removes one."]))


async def forget(visit: Visit, what: str) -> Answer:
    """`what` is a fact's id, some words of one, `all` or `me`."""
    words = what.casefold().replace("`", "").split()
    if words[:1] == ["me"]:
        return await _forget_me(visit, words[1:])
    memory, audience, wanted = Memory(visit.store), visit.turn.place.audience, " ".join(words)
    facts = await memory.facts.of(audience)
    if wanted != "all":
        facts = [it for it in facts if it.id == wanted] or [it for it in facts if wanted in it.text.casefold()]
        if not wanted or len(facts) != 1:
            raise RefusedError(f"Name one fact by the id that `{visit.form('memory')}` shows, or say `all` or `me`.")
    theirs = [fact for fact in facts if _may_remove(visit, fact)]
    if facts and not theirs:
        raise RefusedError("Only whoever had a fact saved, or an admin, can remove it.")
    for fact in theirs:
        await memory.forget(audience, fact)
    kept = f", and kept {len(facts) - len(theirs)} of other people's" if theirs != facts else ""
    return Answer(f"I forgot {_counted(len(theirs), 'fact')}{kept}. A conversation that mentions one still does.")


async def schedules(visit: Visit, what: str) -> Answer:
    """`what` is empty, or `cancel` and an id."""
    schedules, words = Schedules(visit.store), what.lower().replace("`", "").split()
    here, cancel = await schedules.shelf.of(visit.turn.place.audience), f"{visit.form('schedules')} cancel ID"
    if not words:
        lines = [f"- `{each.id}` {each.when}: {as_code(each.task)}" for each in here]
        return Answer("\n".join([*lines, "", f"`{cancel}` cancels one."]) if here else "Nothing is scheduled here.")
    if not (schedule := next((each for each in here if words == ["cancel", each.id]), None)):
        raise RefusedError(f"There is no such schedule here. Use `{cancel}`, with an id from the list.")
    if not _may_remove(visit, schedule):
        raise RefusedError("Only whoever made a schedule, or an admin, can cancel it.")
    await schedules.cancel(schedule)
    return Answer(f"Cancelled `{schedule.id}`.")


async def export(visit: Visit, name: str) -> Answer:
    state, turn = visit.state, visit.turn
    if not (form := FORMATS.get(name.lower())):
        raise RefusedError("I can export as `markdown` or as `json`.")
    # It holds tool results that the thread never saw.
    if state.session and turn.asker.id != state.owner and not visit.is_admin:
        raise RefusedError("Only whoever first addressed me in this thread, or an admin, can use export.")
    try:
        data = (await export_session(visit.context.history_store, state.session, form)).encode()
    except UnknownSessionError:
        raise RefusedError("There is nothing to export here yet.") from None
    file = Path(f"{state.session}.{form}")
    if turn.platform:
        await turn.platform.send_file(turn.address, file.name, data, private=True)
        return Answer("I sent you this conversation privately, as a file.")
    try:
        with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:  # noqa: ASYNC230
            out.write(data)
    except OSError as error:
        raise RefusedError(f"Cannot write {file}: {error.strerror}. Start Chinwag in another folder.") from None
    return Answer(f"Wrote `{file}`.")


async def _forget_me(visit: Visit, given: list[str]) -> Answer:
    """The confirmation differs for each person, so that a button pressed by someone else erases nobody."""
    address = visit.turn.address
    if given != [code := derived_id(address.person_key)[:6]]:
        text = f"{ERASES} To go on, use `{visit.form('forget')} me {code}`."
        return Answer(text, [Button("Erase my data", "forget", f"me {code}", "danger")])
    gone = await erase_person(visit.store, address.person_key, address)
    visit.state.session = ""  # the terminal holds on to its state
    kept = (
        _counted(gone.sessions, "conversation"),
        _counted(gone.memories, "fact"),
        _counted(gone.schedules, "schedule"),
    )
    return Answer("Erased: your part in {}, {} and {}.".format(*kept))


def _may_remove(visit: Visit, record: Record) -> bool:
    return record.person == visit.turn.address.person_key or visit.is_admin


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
