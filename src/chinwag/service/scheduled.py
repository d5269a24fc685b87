"""A schedule's run: its task is asked as its owner would ask it, under their access rules and budget."""

import time

from chinwag.core.events import ScheduledRun
from chinwag.core.frontend import Frontend
from chinwag.core.log import Entry
from chinwag.core.session import Session
from chinwag.core.turn import Answer
from chinwag.features.audit import audit
from chinwag.features.schedules import TOOL, Schedule, Schedules
from chinwag.service.access import Refusal, refusal
from chinwag.service.admission import Door
from chinwag.service.answering import Answering
from chinwag.service.outbox import Outbox
from chinwag.store.conversations import DAY

LATE_SECONDS = 600
NO_LONGER = "its owner is no longer allowed to run it here"


async def on_run(door: Door, outbox: Outbox, run: ScheduledRun, schedule: Schedule) -> None:
    visit = await door.look_up(schedule.address)

    async def listen(session: Session, frontend: Frontend) -> None:
        late = f", which was due on {schedule.local(run.at)}" if time.time() > run.at + LATE_SECONDS else ""
        frontend.add_note(f"Schedule {schedule.id}{late}: {schedule.task}")
        message = {"role": "user", "content": f"[A scheduled task is due. Do it now.] {schedule.task}"}
        await session.add_message(Entry(id=run.id, turn=visit.turn.id, message=message, speaker=visit.turn.speaker))

    refused = refusal(door.config.access, visit.turn.asker, visit.turn.place)
    if not (refused or visit.roles.permit_tool(TOOL)):
        refused = Refusal("access.tools", NO_LONGER)
    if not refused:
        await Answering(door, outbox).answer(visit, listen, title=schedule.task)
    else:
        audit("refusal", schedule.address, "refused", setting=refused.setting, schedule=schedule.id)
        if refused.told and await visit.inboxes.first_in_a_while(f"schedule:{schedule.id}", DAY - 3600):
            told = f"Schedule `{schedule.id}` did not run, as {NO_LONGER}. The `schedules` command cancels it."
            await outbox.show(visit.turn.id, schedule.address, Answer(told))
    if schedule.once:
        await Schedules(door.store).cancel(schedule)
