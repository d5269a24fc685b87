"""The messages of one reply on Discord."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from discord.http import Route

from chinwag.core.errors import ChinwagError, DeliveryError
from chinwag.core.events import Address
from chinwag.core.model import Json
from chinwag.core.platform import Ledger
from chinwag.core.rates import Limit
from chinwag.platforms.canvas import Call, Page, RateLimitedError, UneditableError
from chinwag.platforms.discord import markup
from chinwag.platforms.discord.destination import Destination
from chinwag.platforms.discord.events import time_of
from chinwag.platforms.discord.rest import Code, RejectedError, Rest

NONCE_SECONDS = 60  # Discord promises "a few minutes"
BLOCKED = "This server's AutoMod or link filter blocked the reply. Ask for it in other words, or in a DM."


class DiscordCanvas:
    """A message in a thread has the id `thread/message`, so that whoever takes the reply over finds it."""

    draft_seconds = 1.0
    stream = None

    def __init__(self, rest: Rest, to: Address, ledger: Ledger, title: str) -> None:
        self._rest, self._to, self._ledger, self._title = rest, to, ledger, title
        self._where = Destination(rest, to)
        self._prepared = False
        self._posted: dict[str, str] = {}  # by key
        self._earlier: dict[str, str] = {}  # by text: messages of ours that a nonce may no longer find

    @property
    def inline(self) -> bool:
        return self._to.place.thread not in (None, self._where.channel)

    def paginate(self, markdown: str) -> list[str]:
        return markup.paginate(markdown)

    def limits(self, call: Call) -> Sequence[Limit]:
        return self._where.limit(call), self._rest.global_limit

    async def prepare(self) -> None:
        if self._prepared:
            return
        if self._ledger.state:  # an earlier worker has chosen between thread and channel
            await self._where.join_thread()
        else:
            await self._where.start_thread(self._title)
        self._prepared = True

    async def show_typing(self) -> None:
        with suppress(ChinwagError, RateLimitedError):
            await self._rest.budget.spend(self._rest.global_limit)
            await self._rest.attempt(Route("POST", f"/channels/{self._where.channel}/typing"))

    async def post(self, page: Page, key: str) -> str:
        body = markup.message_body(page, key, markup.SILENT if self._posted else 0)
        if not page.buttons and (earlier := self._earlier.pop(_text_of(body), None)):
            return earlier
        try:
            sent = await self._write("post", *self._where.posting(body, key))
        except RejectedError as error:
            if not self._where.fall_back(error):
                raise
            await self._pay("post")
            return await self.post(page, key)
        self._posted[key] = self._id_of(sent)
        return self._posted[key]

    async def find(self, key: str) -> str | None:
        """History keeps no nonces, so a post is known by the mark on its buttons.

        One without buttons is a finished page, which `post` knows by its nonce at first and by its text later on.
        """
        if found := await self._search(self._where.channel, key):
            return found
        if self._ledger.inherited and self._where.channel == self._where.root:  # it may have answered with no thread
            await self._pay("find")
            return await self._search(self._to.place.channel, key)
        return None

    async def edit(self, message_id: str, page: Page) -> None:
        key = next((key for key, posted in self._posted.items() if posted == message_id), "")
        try:
            await self._write("edit", self._route("PATCH", message_id), markup.message_body(page, key))
        except RejectedError as error:
            if error.code == Code.ARCHIVED:
                raise UneditableError from None
            raise
        self._where.channel = message_id.rpartition("/")[0] or self._to.place.channel  # further pages follow it

    async def delete(self, message_id: str) -> None:
        try:
            await self._rest.attempt(self._route("DELETE", message_id), limit=self._where.limit("delete"))
        except RejectedError as error:
            if error.status != 404:
                raise

    async def _search(self, channel: str, key: str) -> str | None:
        route, question = Route("GET", f"/channels/{channel}/messages"), self._to.message_id
        for data in await self._rest.attempt(route, params={"limit": 100}, limit=self._where.limit("find")):
            if data["author"]["id"] != self._rest.me:
                continue
            if any(row.get("id") == markup.mark(key) for row in data.get("components", ())):
                return self._posted.setdefault(key, self._id_of(data))
            if quoted := data.get("message_reference", {}).get("message_id"):
                may_be_ours = quoted == question
            else:
                may_be_ours = time_of(question or "0") < time_of(data["id"]) < time.time() - NONCE_SECONDS
            if question and may_be_ours:
                self._earlier[_text_of(data)] = self._id_of(data)
        return None

    async def _write(self, call: Call, route: Route, body: Json) -> Any:
        try:
            return await self._rest.attempt(route, json=body, limit=self._where.limit(call))
        except RejectedError as error:
            if error.code not in (Code.AUTOMOD, Code.LINK_FILTER):
                raise
        # The reply ends here: each further draft would alert the moderators again.
        await self._pay(call)
        notice = body | markup.message_body(Page("", (BLOCKED,)))
        await self._rest.attempt(route, json=notice, limit=self._where.limit(call))
        raise DeliveryError(BLOCKED)

    async def _pay(self, call: Call) -> None:
        await self._rest.budget.spend(*self.limits(call))
        await self._ledger.hold()

    def _id_of(self, data: Json) -> str:
        return str(data["id"] if data["channel_id"] == self._to.place.channel else f"{data['channel_id']}/{data['id']}")

    def _route(self, method: str, message_id: str) -> Route:
        thread, _, message = message_id.rpartition("/")
        return Route(method, f"/channels/{thread or self._to.place.channel}/messages/{message}")


def _text_of(message: Json) -> str:
    """Without the small print, which the next worker may not have."""
    return str(message["content"]).partition("\n-# ")[0]
