"""What a worker does with the items that it has taken from one conversation's inbox."""

import logging
from contextlib import suppress

from chinwag.core.errors import ChinwagError, DeliveryError, LeaseLostError
from chinwag.core.events import Command, Decision, Deletion, Edit, Message, Repaint, ScheduledRun
from chinwag.core.platform import Platform, ReplyOptions
from chinwag.features.schedules import Schedule, Schedules
from chinwag.service import amendments, metrics, scheduled
from chinwag.service.admission import Door
from chinwag.service.answering import Answering
from chinwag.service.commands.running import Commands
from chinwag.service.kit import Kit
from chinwag.service.outbox import Outbox
from chinwag.service.questions import pick_questions
from chinwag.store.lease import Lease

log = logging.getLogger(__name__)

BUG = "Something went wrong on my side. Ask again; if it repeats, the operator's log has the cause under turn {turn}."
POISON = "I crashed three times on this message and gave up on it. If the next one fails too, reset the conversation."


class Job:
    """One turn. Each step is safe to repeat, since a worker that takes it over starts again from the top."""

    def __init__(self, kit: Kit, platform: Platform, lease: Lease) -> None:
        self._lease = lease
        self._door = Door(kit, platform, lease)
        self._outbox = Outbox(platform, lease)
        self._messages = [item for item in lease.items if isinstance(item, Message)]

    async def run(self) -> None:
        # If this fails the job is left for another attempt, since the schedule would otherwise never run again.
        run = self._lease.items[0]
        schedule = await Schedules(self._door.store).begin(run) if isinstance(run, ScheduledRun) else None
        try:
            await self._dispatch(schedule)
            await self._outbox.close_orphan(run.address)
        except DeliveryError as error:
            log.warning("Nowhere to write in %s: %s", self._lease.conversation, error)
        except ChinwagError as error:
            await self._fail(str(error))
        except LeaseLostError:
            raise
        except Exception:
            log.exception("The turn failed")
            await self._fail(BUG.format(turn=self._lease.turn))
        finally:
            await self._outbox.abandon()

    async def give_up(self) -> None:
        log.error("Giving up on a turn in %s: it has killed three workers", self._lease.conversation)
        await self._fail(POISON)

    async def _dispatch(self, schedule: Schedule | None) -> None:
        door, outbox = self._door, self._outbox
        match self._lease.items[0]:
            case Message():
                await Answering(door, outbox).on_messages(self._messages)
            case Decision() as decision:
                await Answering(door, outbox).on_decision(decision)
            case Command() as command:
                await Commands(door, outbox).on_command(command)
            case ScheduledRun() as run if schedule:
                await scheduled.on_run(door, outbox, run, schedule)
            case Edit() as edit:
                await amendments.on_edit(door, edit)
            case Deletion() as deletion:
                await amendments.on_deletion(door, outbox, deletion)
            case Repaint(address=address, reply=key, stray=stray):
                await (await outbox.open(key, address, ReplyOptions())).repaint(stray)

    async def _fail(self, cause: str) -> None:
        """Show the cause, if anyone waits for an answer."""
        metrics.TURNS.labels("failed").inc()
        await self._outbox.abandon()
        door, lease, first = self._door, self._lease, self._lease.items[0]
        asked = pick_questions(self._messages, door.state.partner, door.config)
        if isinstance(first, Command) and not lease.saved_reply:
            await door.platform.tell(first.address, cause)
        elif asked or isinstance(first, ScheduledRun | Decision) or self._outbox.opened or lease.saved_reply:
            with suppress(DeliveryError):
                reply = await self._outbox.open(lease.turn, first.address, ReplyOptions())
                reply.add_note(cause)
                await reply.finish("")
