"""Follows an edit or a deletion of a chat message into the sessions that hold it."""

from functools import partial

from chinwag.core.events import Deletion, Edit
from chinwag.core.log import Entry
from chinwag.core.platform import Person
from chinwag.features.erasure import replace_message
from chinwag.service.admission import Door
from chinwag.service.answering import Answering
from chinwag.service.outbox import Outbox
from chinwag.service.reading import patiently
from chinwag.store.sessions import Sessions


async def on_deletion(door: Door, outbox: Outbox, deletion: Deletion) -> None:
    address = deletion.address
    await replace_message(door.store, address.place.message_key(address.message_id or ""))
    askers = [each.asker for each in door.state.approvals.values() if each.asker.message_id == address.message_id]
    if askers and not door.lease.is_aside:
        await Answering(door, outbox).withdraw(askers[0])


async def on_edit(door: Door, edit: Edit) -> None:
    """The model is not asked again. `retry` does that."""
    message = edit.message
    key = message.address.place.message_key(message.id)
    if message.unreadable or not await Sessions(door.store).holding(key):
        return
    reader = door.visit(message.address, Person(message.address.person, "")).reader
    if not (seen := await patiently(partial(reader.seen, message))):  # its writer is no longer let in
        await replace_message(door.store, key)
        return
    text = seen[2][: door.config.limits.message_characters]

    def edited(entry: Entry) -> Entry:
        attached = entry.attached if message.attachments else ()
        return entry.model_copy(update={"message": entry.message | {"content": text}, "attached": attached})

    await replace_message(door.store, key, edited)
