"""Carries out a command that came from a platform, and puts its answer where it belongs."""

from dataclasses import dataclass

from chinwag.core.errors import RefusedError
from chinwag.core.events import Command
from chinwag.features.audit import audited
from chinwag.service.admission import Door
from chinwag.service.answering import Answering
from chinwag.service.approvals import Approvals
from chinwag.service.commands.picker import offer_threads
from chinwag.service.commands.table import CommandSpec, find_command
from chinwag.service.outbox import Outbox
from chinwag.service.visit import Visit

NEVER_A_FLOOD = ("stop", "approve", "deny")


@dataclass(frozen=True)
class Commands:
    door: Door
    outbox: Outbox

    async def on_command(self, command: Command) -> None:
        door, spec = self.door, find_command(command.name, pressed=command.via == "button")
        # A command that interrupts arrives twice: at once, to clear the way, and then in its turn.
        clears_the_way = spec is not None and spec.interrupts and door.lease.is_aside
        if not (visit := await door.admit(command.address, quietly=clears_the_way)):
            return
        try:
            if spec is None:
                raise RefusedError(f"There is no such command. `{door.platform.slash_form('help')}` lists them.")
            if clears_the_way:
                spec.check_caller(visit, command.args)
                await visit.inboxes.clear_before(command)
            elif spec.name in NEVER_A_FLOOD or await door.allowance([command]):
                with audited("command", command.address, command=spec.name, admin=visit.is_admin):
                    spec.check_caller(visit, command.args)
                    await self._carry_out(visit, spec, command)
        except RefusedError as error:
            if not clears_the_way:
                await door.platform.tell(command.address, str(error))

    async def _carry_out(self, visit: Visit, spec: CommandSpec, command: Command) -> None:
        address, platform, is_change = command.address, self.door.platform, spec.is_change(command.args)
        # Where slash commands reach threads there is no other way to answer one person alone.
        if spec.confidential and command.via == "typed" and platform.slash_reaches_threads and not address.place.is_dm:
            raise RefusedError(f"Use `{platform.slash_form(spec.name)}` here, so that only you see the answer.")
        if spec.is_about_a_thread(command.args) and (choice := await offer_threads(visit, command)):
            await platform.tell(address, choice.text, choice.buttons)
            return
        if spec.denies_approvals and is_change:
            await Approvals(visit, self.outbox.show).withdraw()
        answer = await spec.run(visit, command.args)
        if spec.resumes:
            if command.via == "slash":
                await platform.tell(address, "Answering again.")
            last = (visit.state.latest or address).model_copy(update={"person": address.person})
            again = self.door.visit(address if command.via == "typed" else last, visit.turn.asker)
            await Answering(self.door, self.outbox).answer(again)
        elif answer and command.via == "typed" and is_change:
            await self.outbox.show(visit.turn.id, address, answer)
        elif answer:
            await platform.tell(address, answer.text, answer.buttons)
