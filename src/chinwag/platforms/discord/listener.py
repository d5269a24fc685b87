"""Passes gateway events to the receiver in order, holding them while Redis is away."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import count

from chinwag.core.errors import DeliveryError, PlatformUnavailableError, StoreError
from chinwag.core.events import Item, Place
from chinwag.core.model import Json
from chinwag.core.platform import Receiver
from chinwag.platforms.discord import events
from chinwag.platforms.discord.directory import Directory
from chinwag.platforms.discord.gateway import Handlers
from chinwag.platforms.discord.interactions import Interaction, reply_token
from chinwag.platforms.discord.rest import Rest

logger = logging.getLogger(__name__)

BUFFER, MOST_CHANNELS = 10_000, 100_000
PRIVATE_THREAD = 12
THREADS = (10, 11, PRIVATE_THREAD)
ACKNOWLEDGE_BY = 1.5  # of Discord's three seconds


class Listener:
    def __init__(
        self,
        rest: Rest,
        directory: Directory,
        translator: events.Translator,
        receiver: Receiver,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._rest, self._directory, self._translator = rest, directory, translator
        self._receiver, self._tasks = receiver, tasks
        self._waiting: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()
        self._overflowed = False
        self._parents: dict[str, tuple[str | None, bool]] = {}  # with whether the thread is private

    @property
    def handlers(self) -> Handlers:
        return {
            "READY": lambda _: self._waiting.put_nowait(self._receiver.catch_up),
            "MESSAGE_CREATE": self._on_message,
            "MESSAGE_UPDATE": self._on_edit,
            "MESSAGE_DELETE": self._on_deletion,
            "MESSAGE_DELETE_BULK": self._on_deletion,
            "INTERACTION_CREATE": self._on_interaction,
            "GUILD_CREATE": self._on_server,
            "THREAD_LIST_SYNC": self._on_server,
            "GUILD_ROLE_CREATE": lambda data: self._directory.note_roles([data["role"]]),
            **dict.fromkeys(("CHANNEL_CREATE", "THREAD_CREATE", "THREAD_UPDATE"), lambda data: self._note([data])),
        }

    async def pass_on(self) -> None:
        while True:
            step = await self._waiting.get()
            for tries in count(1):
                try:
                    await step()
                except (StoreError, PlatformUnavailableError) as error:
                    # Redis is needed for every event, but one channel that Discord fails on must not hold up the rest.
                    retry = isinstance(error, StoreError) or tries < 5
                    if tries == 1 or not retry:
                        logger.warning("A Discord event %s: %s", "has to wait" if retry else "was dropped", error)
                    if retry:
                        await asyncio.sleep(min(0.1 * tries, 1))
                        continue
                except Exception:
                    logger.exception("A Discord event could not be read.")
                break

    def _on_message(self, data: Json) -> None:
        if events.is_spoken(data) and data["author"]["id"] != self._rest.me:
            self._queue(data, partial(self._translator.message, data))

    def _on_edit(self, data: Json) -> None:
        if events.is_spoken(data) and data["author"]["id"] != self._rest.me and data.get("edited_timestamp"):
            self._queue(data, partial(self._translator.edit, data))

    def _on_deletion(self, data: Json) -> None:
        for message_id in data["ids"] if "ids" in data else [data["id"]]:
            self._queue(data, partial(events.deletion, message_id))

    def _on_interaction(self, data: Json) -> None:
        if data["type"] in (events.SLASH, events.CLICK):
            self._note([data["channel"]] if "channel" in data else [])
            stored, token = asyncio.Event(), reply_token(data)
            if self._queue(data, partial(events.command, data, reply_token=token), stored):
                self._tasks.create_task(self._acknowledge(token, stored))

    def _on_server(self, data: Json) -> None:
        self._directory.note_roles(data.get("roles", ()))
        self._note([*data.get("channels", ()), *data.get("threads", ())])

    def _note(self, channels: Iterable[Json]) -> None:
        if len(self._parents) > MOST_CHANNELS:
            self._parents.clear()
        for it in channels:
            self._parents[it["id"]] = (
                it.get("parent_id") if it["type"] in THREADS else None,
                it["type"] == PRIVATE_THREAD,
            )

    def _queue(self, data: Json, build: Callable[[Place], Item], stored: asyncio.Event | None = None) -> bool:
        async def step() -> None:
            await self._receiver.accept(build(await self._locate(data)))
            if stored:
                stored.set()

        if self._overflowed:
            return False
        self._waiting.put_nowait(step)
        if self._waiting.qsize() >= BUFFER:
            logger.error("%d Discord events are waiting. Further ones are dropped, and caught up on later.", BUFFER)
            self._overflowed = True
            self._waiting.put_nowait(self._recover)
        return True

    async def _recover(self) -> None:
        self._overflowed = False
        await self._receiver.catch_up()

    async def _locate(self, data: Json) -> Place:
        server, channel = data.get("guild_id"), data["channel_id"]
        # Threads that were archived when we connected are not announced.
        if server and channel not in self._parents and data.get("channel_type") in (None, *THREADS):
            found = await self._directory.channel(channel)
            self._note([found] if found else [])
        return events.place_of(server, channel, *self._parents.get(channel, (None, False)))

    async def _acknowledge(self, token: str, stored: asyncio.Event) -> None:
        """Once it is stored, or else in time to keep the token alive while it waits."""
        with suppress(TimeoutError):
            async with asyncio.timeout(ACKNOWLEDGE_BY):
                await stored.wait()
        try:
            await Interaction(self._rest, token).acknowledge()
        except (DeliveryError, PlatformUnavailableError) as error:
            logger.warning("A Discord command could not be acknowledged: %s", error)
