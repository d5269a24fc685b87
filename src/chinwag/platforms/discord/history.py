"""Reading what was said in a channel, a thread or a DM."""

import asyncio
import math
import re
from typing import Any

from chinwag.core.errors import DeliveryError
from chinwag.core.events import Address, Message, Place
from chinwag.core.model import Json
from chinwag.platforms.discord.directory import Directory, if_visible
from chinwag.platforms.discord.events import Translator, is_spoken, snowflake_after, time_of
from chinwag.platforms.discord.rest import EXPLANATIONS, Code, RejectedError, Rest

LINK = re.compile(r"https://(?:\w+\.)?discord(?:app)?\.com/channels/(\d+)/(\d{1,19})(?:/(\d{1,19}))?")
PUBLIC_THREADS = (10, 11)


class History:
    def __init__(self, rest: Rest, directory: Directory, translator: Translator) -> None:
        self._rest, self._directory, self._translator = rest, directory, translator

    async def read(self, place: Place, after: float, before: float | None, limit: int) -> list[Message]:
        end, key = before or math.inf, place.thread
        # A thread's root sits in the channel, and is all there is of a conversation whose thread was never made.
        if key and after < time_of(key) < end:
            found, root = await asyncio.gather(self._newest(place, after, end, limit), self._root(place, key))
        else:
            found = await self._newest(place, after, end, limit)
            root = await self._root(place, key) if key and found is None else []
        if found is None and not root:
            raise DeliveryError(EXPLANATIONS[Code.UNKNOWN_CHANNEL])
        return [message for message in (*root, *(found or ())) if after < message.at < end][-limit:]

    async def read_one(self, address: Address, message_id: str) -> Message | None:
        where = address.place if address.in_thread else address.place.model_copy(update={"thread": None})
        data = await if_visible(self._rest.get_message(where.thread or where.channel, message_id))
        return (await self._translate([data], where))[0] if data and is_spoken(data) else None

    async def linked_thread(self, link: str, place: Place) -> Place | None:
        if not (found := LINK.search(link)) or found[1] != place.workspace:
            return None
        _, channel, message = found.groups()
        if channel == place.channel:
            return place.model_copy(update={"thread": message}) if message else None
        if channel == place.thread:
            return place
        # A private thread has fewer readers than its channel.
        data = await self._directory.channel(channel)
        is_beside = data and data["type"] in PUBLIC_THREADS and data["parent_id"] == place.channel
        return place.model_copy(update={"thread": channel}) if is_beside else None

    async def _root(self, place: Place, key: str) -> list[Message]:
        """There is none for a forum post, or a thread that was not started from a message."""
        root = await self.read_one(Address(place=place, person=""), key)
        return [root] if root else []

    async def _newest(self, where: Place, after: float, end: float, limit: int) -> list[Message] | None:
        found: list[Json] = []
        cursor, batch = snowflake_after(end) if end < math.inf else None, min(limit + 10, 100)
        for _ in range(limit // 100 + 2):  # a channel may hold little but Discord's own notices
            try:
                page: list[Any] = await self._rest.logs_from(where.thread or where.channel, batch, before=cursor)
            except RejectedError as error:
                if error.code == Code.UNKNOWN_CHANNEL:
                    return None
                raise
            found += (data for data in page if is_spoken(data) and after < time_of(data["id"]) < end)
            if len(found) >= limit or len(page) < batch or time_of(page[-1]["id"]) <= after:
                break
            cursor = page[-1]["id"]
        return await self._translate(found[:limit][::-1], where)

    async def _translate(self, payloads: list[Json], where: Place) -> list[Message]:
        if not where.is_dm and any(data["mention_roles"] for data in payloads):
            await self._directory.server(where.workspace)  # which learns the bot's own role
        return [self._translator.message(data, where) for data in payloads]
