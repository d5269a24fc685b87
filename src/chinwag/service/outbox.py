"""The messages that we write during one job."""

import logging

from chinwag.core.errors import DeliveryError
from chinwag.core.events import Address
from chinwag.core.platform import Platform, Reply, ReplyOptions
from chinwag.core.turn import Answer
from chinwag.store.lease import Lease

log = logging.getLogger(__name__)


class Outbox:
    """Each message has a key, under which a worker that takes over edits it instead of posting it again."""

    def __init__(self, platform: Platform, lease: Lease) -> None:
        self._platform, self._lease = platform, lease
        self.opened: list[Reply] = []

    async def open(self, key: str, address: Address, options: ReplyOptions) -> Reply:
        self.opened.append(self._platform.open_reply(address, await self._lease.ledger(key, address), options))
        return self.opened[-1]

    async def show(self, key: str, address: Address, answer: Answer) -> None:
        try:
            await (await self.open(key, address, ReplyOptions(buttons=answer.buttons))).finish(answer.text)
        except DeliveryError as error:
            log.warning("Could not post in %s: %s", self._lease.conversation, error)

    async def close_orphan(self, address: Address) -> None:
        """End a draft from an earlier worker that this one did not carry on, as when its asker has lost access."""
        if self._lease.saved_reply and not self.opened:
            reply = await self.open(self._lease.turn, address, ReplyOptions())
            if not reply.was_finished:
                reply.add_note("This reply was interrupted, and can no longer be finished.")
                await reply.finish("")

    async def abandon(self) -> None:
        for reply in self.opened:
            await reply.abandon()
