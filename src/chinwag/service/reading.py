"""Which of a platform's messages the model may see, and in what words."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from chinwag.config.team import AccessConfig
from chinwag.core.errors import PlatformUnavailableError
from chinwag.core.events import Message
from chinwag.core.platform import Platform
from chinwag.features.erasure import erased_times
from chinwag.service.access import refusal
from chinwag.store.connection import Store
from chinwag.store.conversations import Conversations

T = TypeVar("T")
RETRY_SECONDS = (0.2, 1, 2, 5, 10, 20, 30, 60)


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Wait out a platform's bad spell, since a look-up that failed says nothing about the person."""
    for seconds in RETRY_SECONDS:
        try:
            return await call()
        except PlatformUnavailableError:
            await asyncio.sleep(seconds)
    return await call()


@dataclass(frozen=True)
class Reader:
    platform: Platform
    access: AccessConfig
    store: Store

    async def visible(self, messages: Sequence[Message]) -> list[tuple[Message, str, str]]:
        """Each with its speaker's name and plain text, less what a reset or an erasure hides, and what is refused."""
        homes = await self._conversations(messages)
        resets = await Conversations(self.store).reset_times(name for names in homes.values() for name in names)
        erasures = await erased_times(self.store, (each.address.person_key for each in messages))
        kept = [each for each in messages if all(each.at > resets[name] for name in homes[each.id])]
        kept = [each for each in kept if each.at > erasures[each.address.person_key]]
        return [seen for seen in await asyncio.gather(*map(self.seen, kept)) if seen]

    async def seen(self, message: Message) -> tuple[Message, str, str] | None:
        """None if its writer is not let in."""
        name, place = "you" if message.from_us else message.author_name or "bot", message.address.place
        if not (message.from_bot or message.from_us):
            person = await self.platform.look_up(message.address.person, place)
            if refusal(self.access, person, place):
                return None
            name = person.name
        elif message.address.person in self.access.deny.people:
            return None
        return message, name, await self.platform.spell_out(message)

    async def _conversations(self, messages: Sequence[Message]) -> dict[str, list[str]]:
        """By message id. A thread's root also belongs to the DM or the channel around it.

        Where no thread could be made, our answers and the replies to them sit in the channel too.
        """
        ours = (it.address.place.message_key((it.replies_to_us and it.replies_to) or it.id) for it in messages)
        homes = {}
        for message, inline in zip(messages, await Conversations(self.store).threads_of_replies(*ours), strict=True):
            place = message.address.place
            is_root = place.thread == message.id or not message.address.in_thread
            threads = {place.thread, None, inline} if is_root else {place.thread}
            homes[message.id] = [place.model_copy(update={"thread": thread}).conversation for thread in threads]
        return homes
