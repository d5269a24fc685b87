"""Commands that change a conversation or its running turn."""

from collections.abc import Iterable

from chinwag.core.errors import RefusedError
from chinwag.core.events import Decision, Place
from chinwag.core.session import STOPPED
from chinwag.core.turn import Answer
from chinwag.service.visit import Visit
from chinwag.store.conversations import Conversation

RECENT_THREADS = 5


async def reset(visit: Visit, _: str) -> Answer:
    await visit.start_afresh()
    return Answer("Starting afresh. I no longer see what was said here before.")


async def retry(visit: Visit, _: str) -> None:
    if not await (await visit.session()).undo(keep_question=True, entry_id=visit.turn.id):
        raise RefusedError("There is no question to answer again.")


async def undo(visit: Visit, _: str) -> Answer:
    undone = await (await visit.session()).undo(entry_id=visit.turn.id)
    return Answer("I no longer see the last question and its answer." if undone else "There is nothing to undo.")


async def compact(visit: Visit, _: str) -> Answer:
    if await visit.unless_stopped((await visit.session()).compact(), STOPPED):
        return Answer("The conversation so far is now a summary. I can still look up its messages.")
    return Answer("There is nothing new to summarise.")


async def model(visit: Visit, name: str) -> Answer:
    if name:
        if not visit.roles.permit_model(name := visit.kit.llm.select(name).spec.name):
            visit.roles.refuse("model", name)
        visit.state.model = name
        await visit.save()
        return Answer(f"This conversation now uses `{visit.state.model}`.")
    return Answer(_in_use(visit.agent().llm.spec.name, filter(visit.roles.permit_model, visit.kit.llm.names)))


async def agent(visit: Visit, name: str) -> Answer:
    names = visit.kit.agents.names_in(visit.turn.place)
    if not name:
        return Answer(_in_use(visit.agent().agent_config.name, names))
    if not (chosen := next((each for each in names if each.lower() == name.lower()), None)):
        raise RefusedError(f"There is no such agent here. Choose from: {', '.join(names)}.")
    visit.state.agent, visit.state.model = chosen, None
    await visit.save()
    return Answer(f"This conversation now uses `{chosen}`.")


async def stop(visit: Visit, turn: str) -> Answer | None:
    """A Stop button names its turn. Outside any thread, this stops the caller's own replies in the channel."""
    address = visit.turn.address
    places = {address.place: visit.state}
    if not (turn or address.in_thread or address.place.is_dm):
        recent = await visit.conversations.recent(address, RECENT_THREADS)
        places |= {it.latest.place: it for it in recent if it.latest and it.last_asker == address.person}
    if not any([await _stop_in(visit, place, state, turn) for place, state in places.items()]):
        return Answer("Nothing is running.")
    return Answer(STOPPED) if address.reply_token and not turn else None


def _in_use(current: str, choices: Iterable[str]) -> str:
    others = ", ".join(f"`{other}`" for other in choices if other != current)
    return f"This conversation uses `{current}`." + (f" You can switch to {others}." if others else "")


async def _stop_in(visit: Visit, place: Place, state: Conversation, turn: str) -> bool:
    running, asker = await visit.inboxes.running(place) or ("", "")
    waiting = [key for key, approval in state.approvals.items() if approval.outcome is None]
    if not (running or waiting) or turn not in ("", running):
        return False
    if visit.turn.asker.id not in (asker, state.owner, state.last_asker) and not visit.is_admin:
        raise RefusedError("Only the person I am answering, whoever started this thread, or an admin can stop it.")
    await visit.inboxes.stop(place, running)
    if waiting:
        address = visit.turn.address.model_copy(update={"place": place})
        await visit.inboxes.put(Decision(id=visit.turn.id, address=address, approval=waiting[0], outcome="stopped"))
    return True
