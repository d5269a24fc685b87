"""Discord as a `Platform`."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from chinwag.config import Config, ConfigError
from chinwag.core.errors import ChinwagError
from chinwag.core.events import Address, Attachment, Message, Place
from chinwag.core.model import Json
from chinwag.core.platform import Button, Ledger, Person, Platform, Receiver, Reply, ReplyOptions
from chinwag.core.rates import RateBudget
from chinwag.platforms.canvas import Page
from chinwag.platforms.discord.canvas import DiscordCanvas
from chinwag.platforms.discord.destination import Destination
from chinwag.platforms.discord.directory import Directory
from chinwag.platforms.discord.events import CONTENT_WITHHELD, Translator, place_of
from chinwag.platforms.discord.gateway import Gateway
from chinwag.platforms.discord.history import History
from chinwag.platforms.discord.interactions import STRAY_ENDPOINT, Interaction, register_commands
from chinwag.platforms.discord.listener import Listener
from chinwag.platforms.discord.markup import message_body, paginate
from chinwag.platforms.discord.rest import RejectedError, Rest, check_size, log_in
from chinwag.platforms.writer import LiveReply

logger = logging.getLogger(__name__)

LARGEST_FILE = 10 * 2**20


@asynccontextmanager
async def open_platform(config: Config, budget: RateBudget) -> AsyncIterator[Platform]:
    async with log_in(config, budget) as rest:
        directory = Directory(rest, config.discord.servers)
        try:
            with suppress(ChinwagError, TimeoutError):  # a head start; the first look-up does whatever is left
                async with asyncio.timeout(5):
                    await directory.survey()
            yield DiscordPlatform(rest, budget, directory, config.env.discord_gateway_url)
        finally:
            await directory.close()


class DiscordPlatform:
    name = "discord"
    slash_reaches_threads = True

    def __init__(self, rest: Rest, budget: RateBudget, directory: Directory, gateway_url: str | None) -> None:
        self._rest, self._budget, self._directory, self._gateway_url = rest, budget, directory, gateway_url
        self._translator = Translator(rest, directory)
        self._history = History(rest, directory, self._translator)
        self._gateway: Gateway | None = None

    @property
    def connected(self) -> bool:
        return self._gateway is not None and self._gateway.connected

    def slash_form(self, command: str) -> str:
        return f"/{command}"

    async def listen(self, receiver: Receiver) -> None:
        if not self._translator.sees_content:
            logger.warning(CONTENT_WITHHELD)
        if self._rest.application.get("interactions_endpoint_url"):
            logger.warning(STRAY_ENDPOINT)
        try:
            async with asyncio.TaskGroup() as tasks:
                listener = Listener(self._rest, self._directory, self._translator, receiver, tasks)
                self._gateway = Gateway(self._rest, self._translator, self._gateway_url, listener.handlers)
                tasks.create_task(listener.pass_on())
                tasks.create_task(register_commands(self._rest, receiver.commands))
                await self._gateway.stay_connected()
        except* ConfigError as errors:
            raise errors.exceptions[0] from None

    async def look_up(self, person: str, place: Place) -> Person:
        return await self._directory.look_up(person, place)

    async def is_shared(self, place: Place) -> bool:
        return False

    async def spell_out(self, message: Message) -> str:
        return await self._directory.spell_out(message.text, message.address.place)

    async def read(
        self, place: Place, *, after: float = 0, before: float | None = None, limit: int = 100
    ) -> list[Message]:
        return await self._history.read(place, after, before, limit)

    async def read_one(self, address: Address, message_id: str) -> Message | None:
        return await self._history.read_one(address, message_id)

    async def linked_thread(self, link: str, place: Place) -> Place | None:
        return await self._history.linked_thread(link, place)

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        check_size(attachment.size, max_bytes)
        return await self._rest.download(attachment.source, max_bytes)

    async def send_file(self, to: Address, name: str, data: bytes, *, private: bool = False) -> None:
        check_size(len(data), LARGEST_FILE)
        name = re.sub(r'[\x00-\x1f\x7f"/\\]', "_", name) or "file"
        body = {**message_body(Page("")), "attachments": [{"id": 0, "filename": name}]}
        if private:
            await self._whisper(to, body, (name, data))
        else:
            where = Destination(self._rest, to)
            await where.start_thread(name)
            await where.send(body, (name, data))

    async def tell(self, to: Address, markdown: str, buttons: Sequence[Button] = ()) -> None:
        pages, where = paginate(markdown), Destination(self._rest, to)
        try:
            for number, text in enumerate(pages, 1):
                body = message_body(Page(text, buttons=tuple(buttons) if number == len(pages) else ()))
                await (self._whisper(to, body) if to.reply_token else where.send(body))
        except ChinwagError as error:
            logger.warning("A notice for %s was not delivered. %s", to.person_key, error)

    def open_reply(self, to: Address, ledger: Ledger, options: ReplyOptions) -> Reply:
        return LiveReply(DiscordCanvas(self._rest, to, ledger, options.title), self._budget, ledger, options)

    async def _whisper(self, to: Address, body: Json, file: tuple[str, bytes] | None = None) -> None:
        """As the answer to a command while its token lasts, else as a DM."""
        if to.reply_token:
            with suppress(RejectedError):
                return await Interaction(self._rest, to.reply_token).answer(body, file)
        channel = to.place.channel if to.place.is_dm else (await self._rest.start_private_message(to.person))["id"]
        dm = Address(place=place_of(None, str(channel), None), person=to.person)
        return await Destination(self._rest, dm).send(body, file)
