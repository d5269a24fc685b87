"""Tasks that run at set times. Each has one timer, which its run sets again, so downtime piles up no runs."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice, pairwise
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import BaseModel, Field, ValidationError

from chinwag.core.errors import ToolError
from chinwag.core.events import Address, ScheduledRun
from chinwag.core.log import derived_id
from chinwag.core.model import Json
from chinwag.core.tools import Tool, caller
from chinwag.core.turn import Turn
from chinwag.store.connection import Store, store_errors
from chinwag.store.conversations import DAY
from chinwag.store.inbox import Inboxes
from chinwag.store.records import Record, Shelf

TOOL = "schedule"
MOST_SCHEDULES, TASK_CHARACTERS = 20, 1000
LEAST_MINUTES = 15
REST_SECONDS = 600  # after a run, so that a late one is not followed at once by the next
ZONE_SECONDS = 400 * DAY
DESCRIPTION = "Run a task here at a 5-field cron's local times. Omit timezone (IANA) unless told."
PARAMETERS = {
    "type": "object",
    "properties": {
        "cron": {"type": "string"},
        "task": {"type": "string"},
        "timezone": {"type": "string"},
        "once": {"type": "boolean"},
    },
    "required": ["cron", "task"],
}


class Request(BaseModel, str_strip_whitespace=True):
    cron: str = Field(max_length=200)
    task: str = Field(min_length=1, max_length=TASK_CHARACTERS)
    timezone: str | None = None
    once: bool | None = False


class Schedule(Record, frozen=True):
    address: Address
    cron: str
    zone: str
    task: str
    once: bool = False

    def times(self, after: float) -> Iterator[float]:
        """A clock time that daylight saving skips runs at the jump, and one that it repeats runs the first time."""
        for due in CronSim(self.cron, datetime.fromtimestamp(after, ZoneInfo(self.zone))):
            if due.timestamp() > after:
                yield (after := due.timestamp())

    def local(self, at: float) -> str:
        return f"{datetime.fromtimestamp(at, ZoneInfo(self.zone)):%a %d %b %Y %H:%M}"

    @property
    def when(self) -> str:
        if self.once:
            return f"Once, on {self.local(next(self.times(self.at)))} ({self.zone})"
        return f"{CronSim(self.cron, datetime.now()).explain()} ({self.zone})"


@dataclass(frozen=True)
class Schedules:
    store: Store

    @property
    def shelf(self) -> Shelf[Schedule]:
        return Shelf(self.store, Schedule, "schedules")

    async def begin(self, run: ScheduledRun) -> Schedule | None:
        """Set the timer for the run after this one, and give the schedule unless it was cancelled."""
        schedules = await self.shelf.of(run.address.place.audience)
        schedule = next((each for each in schedules if each.id == run.schedule), None)
        if schedule and not schedule.once:
            await self._set_timer(schedule, next(schedule.times(max(time.time(), run.at) + REST_SECONDS)))
        return schedule

    async def cancel(self, schedule: Schedule) -> None:
        await self.shelf.remove(schedule.address.place.audience, schedule)
        await Inboxes(self.store).cancel_timer(_timer(schedule))

    async def erase(self, person: str) -> int:
        """A person's schedules and time zone. Gives how many schedules there were."""
        for _, schedule in (theirs := await self.shelf.made_by(person)):
            await self.cancel(schedule)
        with store_errors():
            await self.store.redis.delete(self.store.key("timezone", person))
        return len(theirs)

    def tool(self, turn: Turn) -> Tool:
        async def checked(arguments: Json) -> Schedule:
            try:
                asked = Request.model_validate(arguments)
            except ValidationError:
                raise ToolError(f"Give `cron`, and a `task` of at most {TASK_CHARACTERS:,} characters.") from None
            schedule = Schedule(
                id=derived_id(turn.id, asked.model_dump_json())[:8],
                person=turn.address.person_key,
                at=time.time(),
                address=turn.address.model_copy(update={"reply_token": None}),
                cron=asked.cron,
                zone=await self._zone(turn, asked.timezone),
                task=asked.task,
                once=bool(asked.once),
            )
            _check_cron(schedule)
            return schedule

        async def add(arguments: Json) -> str:
            schedule = await checked(arguments)
            # A timer with no schedule does nothing, while a schedule with no timer would never run.
            await self._set_timer(schedule, first := next(schedule.times(schedule.at)))
            if not await self.shelf.add(turn.place.audience, schedule, MOST_SCHEDULES):
                await self.cancel(schedule)
                raise ToolError(f"There are {MOST_SCHEDULES} schedules here. The `schedules` command cancels one.")
            if not turn.asker.timezone:
                key = self.store.key("timezone", schedule.person)
                with store_errors():
                    await self.store.redis.set(key, schedule.zone, ex=ZONE_SECONDS)
            caller.get().frontend.add_note(f"Scheduled: {schedule.when}.")
            return f"First run: {schedule.local(first)}. The `schedules` command lists and cancels."

        return Tool(TOOL, DESCRIPTION, PARAMETERS, add, check=checked, own_words=True)

    async def _zone(self, turn: Turn, named: str | None) -> str:
        with store_errors():
            name = (
                named or turn.asker.timezone or await self.store.redis.get(self.store.key("timezone", turn.speaker.id))
            )
        if not name:
            raise ToolError("This person's time zone is unknown. Ask them for it, then call again with `timezone`.")
        if name.lower() not in _zones():
            raise ToolError("That is no IANA time zone. Give one such as Europe/Oslo.")
        return _zones()[name.lower()]

    async def _set_timer(self, schedule: Schedule, due: float) -> None:
        """The id is the same on every worker, so the queue takes each run once."""
        run = ScheduledRun(id=f"run:{schedule.id}:{due:.0f}", address=schedule.address, at=due, schedule=schedule.id)
        await Inboxes(self.store).set_timer(_timer(schedule), due, run)


def _check_cron(schedule: Schedule) -> None:
    if len(schedule.cron.split()) != 5:
        raise ToolError("A cron line has five fields: minute, hour, day of month, month and day of week.")
    try:
        times = list(islice(schedule.times(schedule.at), 1 if schedule.once else 10))
    except CronSimError as error:
        raise ToolError(f"That cron line is invalid or never fires: {error}.") from None
    if not times:
        raise ToolError("That cron line never fires.")
    if any(later - earlier < LEAST_MINUTES * 60 for earlier, later in pairwise(times)):
        raise ToolError(f"Runs must be at least {LEAST_MINUTES} minutes apart.")


def _timer(schedule: Schedule) -> str:
    return f"schedule:{schedule.address.place.audience}:{schedule.id}"


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
