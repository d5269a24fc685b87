"""From messages, or a decision on a tool call, to the model's reply."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from chinwag.core.errors import ChinwagError, RefusedError
from chinwag.core.events import Address, Decision, Message
from chinwag.core.frontend import Frontend
from chinwag.core.platform import Button, Person, ReplyOptions
from chinwag.core.session import Session
from chinwag.service import metrics, questions
from chinwag.service.admission import Door
from chinwag.service.approvals import Approvals
from chinwag.service.outbox import Outbox
from chinwag.service.visit import Visit
from chinwag.store.conversations import Conversations

log = logging.getLogger(__name__)

Listen = Callable[[Session, Frontend], Awaitable[None]]
"""Puts what is to be answered in the session."""


@dataclass(frozen=True)
class Answering:
    door: Door
    outbox: Outbox

    async def on_messages(self, messages: list[Message]) -> None:
        door = self.door
        edited = {edit.message.id: {"text": edit.message.text} for edit in door.lease.waiting_edits}
        messages = [message.model_copy(update=edited.get(message.id)) for message in messages]
        asked = questions.pick_questions(messages, door.state.partner, door.config)
        chatter = [message for message in messages if message not in asked]
        visit = await door.admit(asked[-1].address) if asked else None
        if visit and (asked := await door.within_limits(asked)):
            await self._on_questions(visit, [each for each in messages if each in asked or each in chatter], asked)
        elif door.state.session:
            await self._on_chatter(chatter)

    async def on_decision(self, decision: Decision) -> None:
        if not (approval := self.door.state.approvals.get(decision.approval)):
            return
        if not (visit := await self.door.admit(approval.asker)):
            await self.withdraw(approval.asker)
        elif await Approvals(visit, self.outbox.show).settle(decision):
            await self.answer(visit)

    async def withdraw(self, asker: Address) -> None:
        """Deny every call that waits."""
        await Approvals(self.door.visit(asker, Person(asker.person, "")), self.outbox.show).withdraw()

    async def answer(self, visit: Visit, listen: Listen | None = None, title: str = "") -> None:
        """Reply to what `listen` adds, or else carry on from the end of the log."""
        approvals, lease = Approvals(visit, self.outbox.show), self.door.lease
        options = ReplyOptions(
            title=title,
            stop=Button("Stop", "stop", lease.turn),
            approver=approvals.ask,
            on_first_word=lambda: metrics.FIRST_WORD.observe(max(time.time() - lease.items[0].at, 0)),
        )
        reply = await self.outbox.open(lease.turn, visit.turn.address, options)
        session = await visit.session()
        if listen:
            await approvals.withdraw()
            visit.state.latest, visit.state.partner = visit.turn.address, visit.turn.asker.id
            await visit.save()
            await listen(session, reply)
        lease.when_stopped(session.stop)
        try:
            await session.resume(reply, lease.turn)
            outcome = "stopped" if lease.stopped else "waiting" if approvals.waiting else "finished"
        except ChinwagError as error:  # the reply already says why
            log.warning("The turn ended early: %s", error)
            outcome = "refused" if isinstance(error, RefusedError) else "failed"
        metrics.TURNS.labels(outcome).inc()
        log.info("Turn %s in %s", outcome, lease.conversation)
        await approvals.post_cards()
        await approvals.forget_settled()

    async def _on_questions(self, visit: Visit, messages: Sequence[Message], asked: Sequence[Message]) -> None:
        async def listen(session: Session, frontend: Frontend) -> None:
            for message in messages:
                if message in asked:
                    await questions.hear_what_came_before(visit, session, message, frontend)
                    await questions.add_question(visit, session, message, frontend)
                else:
                    await questions.overhear(visit, session, [message])

        visit.state.asked_at = asked[-1].at
        await self.answer(visit, listen, title=asked[0].text)

    async def _on_chatter(self, messages: Sequence[Message]) -> None:
        """Keep messages as context. Once someone else has written, the next question needs a mention."""
        door, address = self.door, self.door.lease.items[0].address
        # Slack can deliver a message after the question that followed it.
        if door.state.partner not in ("", address.person) and door.lease.items[-1].at > door.state.asked_at:
            door.state.partner = ""
            await Conversations(door.store, door.lease.token).save(door.state, address, listed=False)
        if messages:
            visit = door.visit(address, Person(address.person, ""))
            await questions.overhear(visit, await visit.session(), messages)
