"""Slack, as the service sees it."""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from chinwag.config import Config
from chinwag.core.errors import ChinwagError, PlatformUnavailableError
from chinwag.core.events import Address, Attachment, Message, Place
from chinwag.core.model import Json
from chinwag.core.platform import Button, Ledger, Person, Platform, Receiver, Reply, ReplyOptions
from chinwag.core.rates import RateBudget
from chinwag.platforms.canvas import Page, RateLimitedError
from chinwag.platforms.slack import credentials, files, manifest, rendering, text
from chinwag.platforms.slack.api import Api
from chinwag.platforms.slack.canvas import SlackCanvas, mark
from chinwag.platforms.slack.client import Client, SlackError
from chinwag.platforms.slack.incoming import Reader
from chinwag.platforms.slack.listener import Listener
from chinwag.platforms.slack.people import People
from chinwag.platforms.slack.sockets import Sockets
from chinwag.platforms.writer import LiveReply

log = logging.getLogger(__name__)

NAMES_LOOKED_UP = 20  # in one message, so that a long list cannot use up the workspace's look-ups
PAGES_READ = 10
RESPONSE_URL_USES = 5
PERMALINK = re.compile(r"/archives/(\w+)/p(\d{10})(\d{6})(?:\S*?\bthread_ts=(\d+\.\d+))?")


@asynccontextmanager
async def open_platform(config: Config, budget: RateBudget) -> AsyncIterator[Platform]:
    async with Client.open(config.env.slack_api_url, credentials.bot_token(config)) as client:
        try:
            identity = await credentials.identify(client)
        except PlatformUnavailableError:
            await asyncio.sleep(1)
            identity = await credentials.identify(client)
        credentials.check_scopes(config, identity)
        yield SlackPlatform(config, Api(client, identity, budget, config.slack.rate_limit_scale))


class SlackPlatform:
    name = "slack"
    slash_reaches_threads = False

    def __init__(self, config: Config, api: Api) -> None:
        self._config, self._api = config, api
        self._reader = Reader(api.identity)
        self._people = People(api, manifest.user_groups(config))
        self._sockets: Sockets | None = None
        self._serving_http = False

    @property
    def connected(self) -> bool:
        return self._sockets.connected if self._sockets else self._serving_http

    def slash_form(self, command: str) -> str:
        return f"{self._config.slack.command} {command}"

    async def listen(self, receiver: Receiver) -> None:
        if self._config.env.slack_app_token:
            app = Listener(self._api, self._reader, receiver, self.tell).app
            self._sockets = Sockets(self._api.client, credentials.app_token(self._config), self._reader, app)
            await self._sockets.run()
        else:
            listener = Listener(self._api, self._reader, receiver, self.tell, credentials.signing_secret(self._config))
            receiver.add_route(manifest.EVENTS_PATH, listener.serve)
            self._serving_http = True
            try:
                await asyncio.Event().wait()
            finally:
                self._serving_http = False

    async def look_up(self, person: str, place: Place) -> Person:
        return await self._people.look_up(person)

    async def is_shared(self, place: Place) -> bool:
        return not place.is_dm and await self._people.is_shared(place.channel)

    async def spell_out(self, message: Message) -> str:
        users = list(dict.fromkeys(text.USER.findall(message.text)))[:NAMES_LOOKED_UP]
        found = await asyncio.gather(*map(self._people.profile, users), return_exceptions=True)
        return text.spell_out(message.text, {each.id: each.name for each in found if isinstance(each, Person)})

    async def read(
        self, place: Place, *, after: float = 0, before: float | None = None, limit: int = 100
    ) -> list[Message]:
        # Given only `oldest`, Slack pages from the old end.
        before = before or time.time() + 3600
        method = "conversations.replies" if place.thread else "conversations.history"
        window: Json = {"oldest": f"{after:.6f}" if after else None, "latest": f"{before:.6f}"}
        window["limit"] = 999 if place.thread else min(limit, 999)
        found: dict[str, Message] = {}  # each page of a thread repeats its root
        for _ in range(PAGES_READ):  # a thread comes oldest first, a channel newest first
            page = await self._api.call(method, channel=place.channel, ts=place.thread, **window)
            messages = (self._reader.message(place, raw) for raw in page["messages"])
            found |= {each.id: each for each in messages if each and after < each.at < before}
            window["cursor"] = page.get("response_metadata", {}).get("next_cursor")
            if not window["cursor"] or (not place.thread and len(found) >= limit):
                break
        return sorted(found.values(), key=lambda each: each.at)[-limit:]

    async def read_one(self, address: Address, message_id: str) -> Message | None:
        place = address.place if address.in_thread else address.place.model_copy(update={"thread": None})
        near = await self.read(place, after=float(message_id) - 0.001, before=float(message_id) + 0.001)
        return next((each for each in near if each.id == message_id), None)

    async def linked_thread(self, link: str, place: Place) -> Place | None:
        found = PERMALINK.search(link)
        if not found or found[1] != place.channel:
            return None
        return place.model_copy(update={"thread": found[4] or f"{found[2]}.{found[3]}"})

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await files.download(self._api, attachment, max_bytes)

    async def send_file(self, to: Address, name: str, data: bytes, *, private: bool = False) -> None:
        await files.send(self._api, to, name, data, private)

    async def tell(self, to: Address, markdown: str, buttons: Sequence[Button] = ()) -> None:
        pieces = rendering.paginate(markdown)
        try:
            for number, piece in enumerate(pieces, 1):
                page = Page(piece, buttons=tuple(buttons) if number == len(pieces) else ())
                if number > RESPONSE_URL_USES or not await self._respond(to, page):
                    await self._post_for_one(to, page)
        except ChinwagError as error:
            log.warning("Could not answer %s in %s. %s", to.person, to.place.channel, error)

    async def _respond(self, to: Address, page: Page) -> bool:
        """A command's own address works even in a channel that the bot is not in."""
        if not to.reply_token:
            return False
        how = {"response_type": "ephemeral", "replace_original": False}
        where = {"thread_ts": to.place.thread} if to.in_thread else {}
        for plain in (False, True):
            body = rendering.content(page, plain=plain) | how | where
            with suppress(ChinwagError):
                async with self._api.client.request("POST", to.reply_token, json=body) as response:
                    if response.status == 200:
                        return True
        return False

    async def _post_for_one(self, to: Address, page: Page) -> None:
        where: Json
        if to.place.is_dm and not to.reply_token:
            method, key = "chat.postMessage", secrets.token_hex(8)
            where = {"thread_ts": to.place.thread, "metadata": mark(key), "landed": partial(self._has_posted, to, key)}
        else:  # Slack never shows an ephemeral message in a thread that has no replies
            thread = to.place.thread if to.in_thread else None
            method, where = "chat.postEphemeral", {"thread_ts": thread, "user": to.person}
        try:
            await self._api.call(method, channel=to.place.channel, **where, **rendering.content(page))
        except SlackError as error:
            if error.code not in rendering.CONTENT_REFUSED:
                raise
            await self._api.call(method, channel=to.place.channel, **where, **rendering.content(page, plain=True))

    async def _has_posted(self, to: Address, key: str) -> bool:
        canvas = SlackCanvas(self._api, to, native_streams=False, resumed=False)
        await self._api.budget.spend(*canvas.limits("find"))
        with suppress(ChinwagError, RateLimitedError):  # twice is better than never
            return await canvas.find(key) is not None
        return False

    def open_reply(self, to: Address, ledger: Ledger, options: ReplyOptions) -> Reply:
        streams = self._config.slack.native_streams
        canvas = SlackCanvas(self._api, to, native_streams=streams, resumed=ledger.state is not None)
        return LiveReply(canvas, self._api.budget, ledger, options)
