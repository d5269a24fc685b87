"""Turns what an adapter hears into inbox items. It makes no platform call before an event is stored."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from chinwag.core.errors import DeliveryError, PlatformUnavailableError, StoreError
from chinwag.core.events import Command, Deletion, Edit, Item, Message
from chinwag.core.platform import CommandInfo, Platform
from chinwag.features.audit import audit
from chinwag.service.access import CHANNEL_SETTINGS, answers_in
from chinwag.service.commands.table import LISTED, find_command
from chinwag.service.context import SharedContext
from chinwag.service.questions import is_addressed
from chinwag.service.reading import patiently
from chinwag.store.conversations import DAY, Conversation, Conversations
from chinwag.store.inbox import Inboxes

log = logging.getLogger(__name__)

STORE_SECONDS = 2.5  # Slack and Discord both want an answer within 3
CATCH_UP_CONVERSATIONS = 500
Routed = TypeVar("Routed", Message, Command)


class Gateway:
    """The `Receiver` of one platform."""

    commands: Sequence[CommandInfo] = LISTED

    def __init__(self, context: SharedContext, platform: Platform, routes: dict[str, Any]) -> None:
        self._config = context.config
        self._platform = platform
        self._routes = routes
        self._inboxes = Inboxes(context.store)
        self._conversations = Conversations(context.store)

    def add_route(self, path: str, handler: Callable[[Any], Awaitable[Any]]) -> None:
        self._routes[path] = handler

    async def accept(self, item: Item) -> None:
        try:
            async with asyncio.timeout(STORE_SECONDS):
                match item:
                    case Message():
                        await self._accept_message(await self._routed(item))
                    case Command():
                        await self._accept_command(await self._routed(item))
                    case Edit() | Deletion():
                        await self._inboxes.amend(item)
        except TimeoutError:
            raise StoreError("Redis cannot be reached. Try again in a moment.") from None

    async def catch_up(self) -> None:
        slots = asyncio.Semaphore(10)

        async def read_missed(state: Conversation) -> None:
            assert state.latest
            # Events are known as duplicates for longer than a day.
            place, after = state.latest.place, max(state.asked_at, state.reset_at, time.time() - DAY)
            async with slots:
                try:
                    missed = await patiently(lambda: self._platform.read(place, after=after))
                except (DeliveryError, PlatformUnavailableError) as error:
                    log.info("Could not catch up on %s: %s", place.conversation, error)
                    return
            for message in missed:
                if not message.from_us:
                    await self.accept(message)

        active = await self._conversations.active(self._platform.name, CATCH_UP_CONVERSATIONS)
        await asyncio.gather(*map(read_missed, active))

    async def _accept_message(self, message: Message) -> None:
        chatter = not is_addressed(message, self._config)
        if not answers_in(self._config.access, message.address.place):
            if not chatter:
                audit("refusal", message.address, "refused", setting=CHANNEL_SETTINGS)
        elif command := await self._typed_command(message):
            await self._accept_command(command, only_if_joined=chatter)
        else:
            await self._inboxes.put(message, only_if_joined=chatter)

    async def _accept_command(self, command: Command, *, only_if_joined: bool = False) -> None:
        spec = find_command(command.name, pressed=command.via == "button")
        if spec and not spec.argument and command.via != "button":  # as in "stop please"
            command = command.model_copy(update={"args": ""})
        in_turn = spec is not None and spec.is_change(command.args)
        if in_turn:
            await self._inboxes.put(command, only_if_joined=only_if_joined)
        if not in_turn or (spec and spec.interrupts):
            await self._inboxes.put(command, only_if_joined=only_if_joined, aside=True)

    async def _typed_command(self, message: Message) -> Command | None:
        text, prefix = message.text.strip(), self._config.prefix
        name, *args = text.removeprefix(prefix).split(maxsplit=1) or [""]
        if message.from_bot or not find_command(name):
            return None
        command = Command(
            id=message.id, address=message.address, at=message.at, name=name.lower(), args="".join(args), via="typed"
        )
        # The model could only pretend to forget someone.
        asks_for_erasure = text.lower() == "forget me" and is_addressed(message, self._config)
        if text.startswith(prefix) or (message.mentions_us and not args) or asks_for_erasure:
            return command
        # A second delivery of a bare "stop" must not pass for a question once the reply has ended.
        if text.lower() == "stop" and (
            await self._inboxes.running(message.address.place) or await self._inboxes.was_seen(command)
        ):
            return command
        return None

    async def _routed(self, item: Routed) -> Routed:
        """Move an item that was sent outside any thread to the conversation that it belongs to."""
        address, place = item.address, item.address.place
        if isinstance(item, Command) and item.via == "button" and item.args.startswith("@"):
            chosen, _, args = item.args[1:].partition(" ")
            return _in_thread(item.model_copy(update={"args": args}), chosen)
        if address.in_thread or place.is_dm:
            return item
        if self._config.channel(place.channel).reply == "inline":
            return _in_thread(item, None)
        if isinstance(item, Message) and not item.replies_to_us:
            return item
        ours = item.replies_to if isinstance(item, Message) else address.message_id
        (thread,) = await self._conversations.threads_of_replies(place.message_key(ours)) if ours else [None]
        return _in_thread(item, thread) if thread else item


def _in_thread(item: Routed, thread: str | None) -> Routed:
    place = item.address.place.model_copy(update={"thread": thread})
    return item.model_copy(update={"address": item.address.model_copy(update={"place": place})})
