"""Offers a choice of threads when a command about one was given outside any."""

from chinwag.core.events import Command
from chinwag.core.log import in_context
from chinwag.core.platform import Button
from chinwag.core.turn import Answer
from chinwag.service.commands.conversation import RECENT_THREADS
from chinwag.service.visit import Visit

LONGEST_BUTTON = 80


async def offer_threads(visit: Visit, command: Command) -> Answer | None:
    """None if the command already has its conversation."""
    address, place = command.address, command.address.place
    inline = visit.config.channel(place.channel).reply == "inline"
    starts_one = command.via == "typed" and command.args  # such as a mention with `!agent poet`
    if place.is_dm or inline or address.in_thread or (place.thread and (visit.state.session or starts_one)):
        return None
    typed = f"type `{visit.config.prefix}{command.name}` inside the thread"
    buttons = []
    for state in await visit.conversations.recent(address, RECENT_THREADS):
        assert state.latest
        if state.latest.place.private_thread:  # the choice may be shown to the whole channel
            continue
        args = f"@{state.latest.place.thread} {command.args}".strip()
        stored = await visit.context.history_store.load(state.session)
        asked = [entry.text for entry in in_context(stored[1] if stored else []) if entry.is_question]
        if asked and state.latest.place.thread and len(command.name + args) < LONGEST_BUTTON:
            buttons.append(Button(" ".join(asked[0].split())[:40] or "A file", command.name, args))
    if not buttons:
        return Answer(f"You have no recent thread with me in this channel. To use this command, {typed}.")
    return Answer(f"Which thread? You can also {typed}.", buttons)
