"""What a worker does with the items that it has taken from one conversation's inbox."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from chinwag.core.errors import ChinwagError, DeliveryError, LeaseLostError, RefusedError
from chinwag.core.events import Address, Command, Decision, Item, Message, Repaint
from chinwag.core.frontend import Frontend
from chinwag.core.log import derived_id
from chinwag.core.platform import Button, Person, Platform, Reply, ReplyOptions
from chinwag.core.session import Session
from chinwag.core.turn import Answer, Turn
from chinwag.service import metrics, questions
from chinwag.service.access import Refusal, refusal
from chinwag.service.approvals import Approvals
from chinwag.service.commands.picker import offer_threads
from chinwag.service.commands.table import CommandSpec, find_command
from chinwag.service.kit import Kit
from chinwag.service.reading import patiently
from chinwag.service.visit import Visit
from chinwag.store.conversations import Conversation, Conversations
from chinwag.store.inbox import Inboxes
from chinwag.store.lease import Lease

log = logging.getLogger(__name__)

RETELL_SECONDS = 600
BUG = "Something went wrong on my side. Ask again; if it repeats, the operator's log has the cause under turn {turn}."
POISON = "I crashed three times on this message and gave up on it. If the next one fails too, reset the conversation."


class Job:
    """One turn. Each step is safe to repeat, since a worker that takes it over starts again from the top."""

    def __init__(self, kit: Kit, platform: Platform, lease: Lease) -> None:
        self._kit, self._platform, self._lease = kit, platform, lease
        self._config = kit.context.config
        self._inboxes = Inboxes(kit.context.store)
        self._state = Conversation.parse(lease.saved_conversation)
        self._first = lease.items[0]
        self._replies: list[Reply] = []

    async def run(self) -> None:
        try:
            await self._dispatch()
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
            for reply in self._replies:
                await reply.abandon()

    async def give_up(self) -> None:
        log.error("Giving up on a turn in %s: it has killed three workers", self._lease.conversation)
        await self._fail(POISON)

    async def _dispatch(self) -> None:
        match self._first:
            case Message():
                await self._on_messages([item for item in self._lease.items if isinstance(item, Message)])
            case Command() as command:
                await self._on_command(command)
            case Decision() as decision:
                await self._on_decision(decision)
            case Repaint(address=address, reply=key, stray=stray):
                await (await self._open(key, address, ReplyOptions())).repaint(stray)

    # Questions

    async def _on_messages(self, messages: list[Message]) -> None:
        edited = {edit.message.id: {"text": edit.message.text} for edit in self._lease.waiting_edits}
        messages = [message.model_copy(update=edited.get(message.id)) for message in messages]
        asked = questions.pick_questions(messages, self._state.partner, self._config)
        visit = await self._admit(asked) if asked else None
        if visit and (asked := await self._within_limits(asked)):
            await self._on_questions(visit, messages, asked)
        elif self._state.session:
            await self._on_chatter([] if asked or visit else messages)

    async def _on_questions(self, visit: Visit, messages: Sequence[Message], asked: Sequence[Message]) -> None:
        async def listen(session: Session, frontend: Frontend) -> None:
            await Approvals(visit, self._show).withdraw()
            state = self._state
            state.latest, state.partner, state.asked_at = visit.turn.address, visit.turn.asker.id, asked[-1].at
            await visit.save()
            beside = questions.pick_questions(messages, state.partner, self._config)
            for message in messages:
                if message in asked:
                    await questions.hear_what_came_before(visit, session, message, frontend)
                    await questions.add_question(visit, session, message, frontend)
                elif message not in beside:
                    await questions.overhear(visit, session, [message])

        await self._answer(visit, listen, title=asked[0].text)

    async def _on_chatter(self, messages: Sequence[Message]) -> None:
        """Keep messages as context. Once someone else has written, the next question needs a mention."""
        address = self._first.address
        if self._state.partner not in ("", address.person):
            self._state.partner = ""
            await Conversations(self._kit.context.store, self._lease.token).save(self._state, address, listed=False)
        if messages:
            visit = self._visit(address, Person(address.person, ""))
            await questions.overhear(visit, await visit.session(), messages)

    async def _within_limits(self, asked: Sequence[Message]) -> list[Message]:
        limit, kept = self._config.limits.message_characters, []
        for message in asked[: await self._allowance(asked)]:
            if message.unreadable:
                await self._tell_once(message.address, message.unreadable)
            elif len(message.text) > limit:
                await self._platform.tell(message.address, f"That is over {limit:,} characters. Attach it as a file.")
            else:
                kept.append(message)
        return kept

    async def _answer(
        self, visit: Visit, listen: Callable[[Session, Frontend], Awaitable[None]] | None = None, title: str = ""
    ) -> None:
        approvals, lease = Approvals(visit, self._show), self._lease
        options = ReplyOptions(
            title=title,
            stop=Button("Stop", "stop", lease.turn),
            approver=approvals.ask,
            on_first_word=lambda: metrics.FIRST_WORD.observe(max(time.time() - self._first.at, 0)),
        )
        reply = await self._open(lease.turn, visit.turn.address, options)
        session = await visit.session()
        if listen:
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

    async def _on_decision(self, decision: Decision) -> None:
        if not (approval := self._state.approvals.get(decision.approval)):
            return
        visit = self._visit(approval.asker, await self._look_up(approval.asker))
        may_go_on = await Approvals(visit, self._show).settle(decision)
        if may_go_on and not refusal(self._config.access, visit.turn.asker, visit.turn.place):
            await self._answer(visit)

    # Commands

    async def _on_command(self, command: Command) -> None:
        spec = find_command(command.name, pressed=command.via == "button")
        clears_the_way = spec is not None and spec.interrupts and self._lease.is_aside
        if not (visit := await self._admit([command], quietly=clears_the_way)):
            return
        try:
            if spec is None:
                raise RefusedError(f"There is no such command. `{self._platform.slash_form('help')}` lists them.")
            spec.check_caller(visit, command.args)
            if clears_the_way:
                await self._inboxes.clear_before(command)
            elif command.via == "button" or spec.name == "stop" or await self._allowance([command]):
                await self._carry_out(visit, spec, command)
        except RefusedError as error:
            if not clears_the_way:
                await self._platform.tell(command.address, str(error))

    async def _carry_out(self, visit: Visit, spec: CommandSpec, command: Command) -> None:
        address, platform = command.address, self._platform
        # Where slash commands reach threads there is no other way to answer one person alone.
        if spec.confidential and command.via == "typed" and platform.slash_reaches_threads and not address.place.is_dm:
            raise RefusedError(f"Use `{platform.slash_form(spec.name)}` here, so that only you see the answer.")
        if spec.needs_thread and (choice := await offer_threads(visit, command)):
            await platform.tell(address, choice.text, choice.buttons)
            return
        if spec.denies_approvals:
            await Approvals(visit, self._show).withdraw()
        answer = await spec.run(visit, command.args)
        if spec.resumes:
            if command.via == "slash":
                await platform.tell(address, "Answering again.")
            last = (self._state.latest or address).model_copy(update={"person": address.person})
            await self._answer(self._visit(address if command.via == "typed" else last, visit.turn.asker))
        elif answer and command.via == "typed" and spec.is_change(command.args):
            await self._show(self._lease.turn, address, answer)
        elif answer:
            await platform.tell(address, answer.text, answer.buttons)

    # Who gets in

    async def _admit(self, items: Sequence[Item], *, quietly: bool = False) -> Visit | None:
        address = items[-1].address
        person = await self._look_up(address)
        if not (refused := refusal(self._config.access, person, address.place)):
            return self._visit(address, person)
        if not quietly:
            await self._turn_away(address, refused)
        return None

    async def _allowance(self, items: Sequence[Item]) -> int:
        per_minute = self._config.limits.user_messages_per_minute
        if (allowed := await self._inboxes.within_allowance(items, per_minute)) < len(items):
            told = f"You have reached the limit of {per_minute} messages a minute. Wait a minute, then ask again."
            await self._turn_away(items[-1].address, Refusal("limits.user_messages_per_minute", told), seconds=60)
        return allowed

    async def _turn_away(self, address: Address, refused: Refusal, seconds: int = RETELL_SECONDS) -> None:
        metrics.TURNS.labels("refused").inc()
        log.info("Refused %s in %s. See %s.", address.person, address.place.channel, refused.setting)
        if address.reply_token:
            await self._platform.tell(address, refused.told or "I am turned off in this channel.")
        elif refused.told:
            await self._tell_once(address, refused.told, seconds)

    async def _tell_once(self, address: Address, text: str, seconds: int = RETELL_SECONDS) -> None:
        if await self._inboxes.first_in_a_while(f"{address.person_key}:{derived_id(text)}", seconds):
            await self._platform.tell(address, text)

    async def _look_up(self, address: Address) -> Person:
        return await patiently(partial(self._platform.look_up, address.person, address.place))

    def _visit(self, address: Address, person: Person) -> Visit:
        return Visit(self._kit, Turn(self._lease.turn, person, address, self._platform), self._state, self._lease.token)

    # Messages of ours

    async def _open(self, key: str, address: Address, options: ReplyOptions) -> Reply:
        self._replies.append(self._platform.open_reply(address, await self._lease.ledger(key, address), options))
        return self._replies[-1]

    async def _show(self, key: str, address: Address, answer: Answer) -> None:
        try:
            await (await self._open(key, address, ReplyOptions(buttons=answer.buttons))).finish(answer.text)
        except DeliveryError as error:
            log.warning("Could not post in %s: %s", self._lease.conversation, error)

    async def _fail(self, cause: str) -> None:
        metrics.TURNS.labels("failed").inc()
        for reply in self._replies:
            await reply.abandon()
        first = self._first
        messages = [item for item in self._lease.items if isinstance(item, Message)]
        if isinstance(first, Command) and not self._lease.saved_reply:
            await self._platform.tell(first.address, cause)
        elif (
            self._replies
            or self._lease.saved_reply
            or questions.pick_questions(messages, self._state.partner, self._config)
        ):
            with suppress(DeliveryError):
                reply = await self._open(self._lease.turn, first.address, ReplyOptions())
                reply.add_note(cause)
                await reply.finish("")
