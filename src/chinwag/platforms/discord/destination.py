"""Where the messages for an address go: its thread, a new thread, or the channel."""

import asyncio
import logging
import secrets

from discord.http import Route

from chinwag.core.errors import PlatformUnavailableError
from chinwag.core.events import Address
from chinwag.core.model import Json
from chinwag.core.rates import Limit, ResettingLimit
from chinwag.platforms.discord.directory import if_visible
from chinwag.platforms.discord.markup import clip
from chinwag.platforms.discord.rest import Code, RejectedError, Rest

logger = logging.getLogger(__name__)

THREAD_SECONDS = 2.5  # starting threads has a slow limit of its own


class Destination:
    def __init__(self, rest: Rest, to: Address) -> None:
        self._rest, self._question, self._parent = rest, to.message_id, to.place.channel
        self.channel = to.place.thread if to.in_thread and to.place.thread else self._parent
        self.root = to.place.thread if not to.in_thread and to.place.thread == to.message_id else None
        """The message in the channel from which a thread is to be started, and so that thread's id."""
        self._quotes = not (to.in_thread or to.place.is_dm or to.message_id is None)

    def limit(self, call: str) -> Limit:
        return self._rest.limit(f"{call}:{self.channel}", 5, 5, ResettingLimit)

    async def start_thread(self, title: str) -> None:
        """Stays in the channel if no thread can be had soon."""
        if not self.root:
            return
        route = Route("POST", f"/channels/{self._parent}/messages/{self.root}/threads")
        body = {"name": clip(" ".join(title.split()), 100) or "Chat", "auto_archive_duration": 1440}
        try:
            async with asyncio.timeout(THREAD_SECONDS):
                await self._rest.request(route, json=body)
        except (RejectedError, PlatformUnavailableError, TimeoutError) as error:
            if getattr(error, "code", None) != Code.THREAD_EXISTS and not await self.join_thread():
                logger.warning("Answering in channel %s, with no thread. %s", self.channel, str(error) or "Too slow.")
                return
        self.channel = self.root

    async def join_thread(self) -> bool:
        """Move to the root's thread, if there is one."""
        if self.root and await if_visible(self._rest.get_channel(self.root)):
            self.channel = self.root
        return self.channel == self.root

    def posting(self, body: Json, key: str) -> tuple[Route, Json]:
        """Posting again under the same key, within a few minutes, gives the first message back."""
        body = {**body, "nonce": key, "enforce_nonce": True}
        if self._quotes and self.channel == self._parent:
            body["message_reference"] = {"message_id": self._question, "fail_if_not_exists": False}
        return Route("POST", f"/channels/{self.channel}/messages"), body

    def fall_back(self, error: RejectedError) -> bool:
        """Go from the root's thread to a reply, and from that to a plain post, if that may get past `error`.

        A question asked inside a thread is never answered outside it, where more people may read.
        """
        if self.channel == self.root and error.code in (Code.NO_ACCESS, Code.NO_PERMISSION):
            self.channel = self._parent
        elif self._quotes and error.code in (Code.NO_HISTORY, Code.NO_PERMISSION, Code.INVALID_BODY):
            self._quotes = False
        else:
            return False
        logger.warning("Trying a plainer post in channel %s. %s", self.channel, error)
        return True

    async def send(self, body: Json, file: tuple[str, bytes] | None = None) -> None:
        """A message that is no part of a reply."""
        key = secrets.token_hex(10)
        while True:
            route, json = self.posting(body, key)
            try:
                await self._rest.request(route, json=json, file=file, limit=self.limit("post"))
                return
            except RejectedError as error:
                if not self.fall_back(error):
                    raise
