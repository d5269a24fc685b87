"""Lets a job's person in, or tells them why not."""

import logging
from collections.abc import Sequence
from functools import partial

from chinwag.core.events import Address, Item, Message
from chinwag.core.log import derived_id
from chinwag.core.platform import Person, Platform
from chinwag.core.turn import Turn
from chinwag.features.audit import audit
from chinwag.service import metrics
from chinwag.service.access import Refusal, refusal
from chinwag.service.kit import Kit
from chinwag.service.reading import patiently
from chinwag.service.visit import Visit
from chinwag.store.conversations import Conversation
from chinwag.store.inbox import Inboxes
from chinwag.store.lease import Lease

log = logging.getLogger(__name__)

RETELL_SECONDS = 600


class Door:
    """Every `Visit` of a job starts here."""

    def __init__(self, kit: Kit, platform: Platform, lease: Lease) -> None:
        self.platform, self.lease = platform, lease
        self.config, self.store = kit.context.config, kit.context.store
        self.state = Conversation.parse(lease.saved_conversation)
        self._kit = kit
        self._inboxes = Inboxes(self.store)

    async def admit(self, address: Address, *, quietly: bool = False) -> Visit | None:
        visit = await self.look_up(address)
        if not (refused := refusal(self.config.access, visit.turn.asker, visit.turn.place)):
            return visit
        if not quietly:
            await self._turn_away(address, refused)
        return None

    async def look_up(self, address: Address) -> Visit:
        """With no check of access."""
        # Only a message says whether its channel is shared by now. What is put aside gets no public answer.
        if not (self.lease.is_aside or isinstance(self.lease.items[0], Message)):
            shared = await patiently(partial(self.platform.is_shared, address.place))
            address = address.model_copy(update={"place": address.place.model_copy(update={"shared": shared})})
        return self.visit(address, await patiently(partial(self.platform.look_up, address.person, address.place)))

    def visit(self, address: Address, person: Person) -> Visit:
        return Visit(self._kit, Turn(self.lease.turn, person, address, self.platform), self.state, self.lease)

    async def within_limits(self, asked: Sequence[Message]) -> list[Message]:
        limit, kept = self.config.limits.message_characters, []
        for message in asked[: await self.allowance(asked)]:
            if message.unreadable:
                await self._tell_once(message.address, message.unreadable)
            elif len(message.text) > limit:
                audit("refusal", message.address, "refused", setting="limits.message_characters")
                await self.platform.tell(message.address, f"That is over {limit:,} characters. Attach it as a file.")
            else:
                kept.append(message)
        return kept

    async def allowance(self, items: Sequence[Item]) -> int:
        """How many of one person's items are within their flood limit."""
        per_minute = self.config.limits.user_messages_per_minute
        if (allowed := await self._inboxes.within_allowance(items, per_minute)) < len(items):
            told = f"You have reached the limit of {per_minute} messages a minute. Wait a minute, then ask again."
            await self._turn_away(items[-1].address, Refusal("limits.user_messages_per_minute", told), seconds=60)
        return allowed

    async def _turn_away(self, address: Address, refused: Refusal, seconds: int = RETELL_SECONDS) -> None:
        metrics.TURNS.labels("refused").inc()
        log.info("Refused %s in %s. See %s.", address.person, address.place.channel, refused.setting)
        audit("refusal", address, "refused", setting=refused.setting)
        if address.reply_token:
            await self.platform.tell(address, refused.told or "I am turned off in this channel.")
        elif refused.told:
            await self._tell_once(address, refused.told, seconds)

    async def _tell_once(self, address: Address, text: str, seconds: int = RETELL_SECONDS) -> None:
        if await self._inboxes.first_in_a_while(f"{address.person_key}:{derived_id(text)}", seconds):
            await self.platform.tell(address, text)
