"""The socket to Discord's gateway, kept open."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import aiohttp
import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from yarl import URL

from chinwag.config import ConfigError
from chinwag.core.model import Json
from chinwag.core.rates import Limit
from chinwag.platforms.discord.events import CONTENT_WITHHELD, Translator
from chinwag.platforms.discord.rest import BadTokenError, Rest

logger = logging.getLogger(__name__)

IDENTIFIES = Limit("discord:identify", 800, 86_400, burst=100)  # past 1,000 a day, Discord resets the token
LONGEST_WAIT = 8
INTENT_REFUSED = 4014
SESSION_OVER = (4007, 4009)
FATAL = {4004: str(BadTokenError()), 4011: "The bot is in over 2,500 Discord servers. Remove it from unused ones."}

Handlers = dict[str, Callable[[Json], None]]


class Gateway(discord.Client):
    """discord.py speaks the protocol, and `handlers` get the raw payloads in place of its parsers.

    The loop is ours, because `Client.connect` waits up to 17 minutes after an outage and fails if it starts in one.
    """

    def __init__(self, rest: Rest, translator: Translator, url: str | None, handlers: Handlers) -> None:
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        logging.getLogger("discord.gateway").setLevel(logging.WARNING)  # below that, it logs what people write
        super().__init__(intents=discord.Intents(guilds=True, messages=True), max_messages=None)
        self.http = self._rest = rest
        self.loop = asyncio.get_running_loop()
        self._translator, self._url = translator, URL(url) if url else None
        self._connection.parsers = {**handlers, "RESUMED": self._on_live, "READY": self._on_ready}
        self._on_new_session = handlers["READY"]
        self._live_since: float | None = None
        self._identify_paid = False

    @property
    def connected(self) -> bool:
        return self._live_since is not None and self.ws.open

    async def stay_connected(self) -> None:
        failures = 0
        resume: dict[str, Any] = {}
        while True:
            try:
                await self._receive(resume)
            except discord.ConnectionClosed as error:
                self._judge(error.code)
                resume = {}
            except Exception as error:
                is_odd = not isinstance(error, ReconnectWebSocket | aiohttp.ClientError | OSError)
                level = logging.WARNING if failures or is_odd else logging.INFO
                logger.log(level, "Reconnecting to Discord (%s).", type(error).__name__, exc_info=is_odd)
                resume = {}
                if self.ws and self.ws.session_id and self.ws.socket.close_code not in SESSION_OVER:
                    # After a few failures, the address for resuming may be the thing that is down.
                    url = self.ws.gateway if failures < 3 else self._url
                    resume = {
                        "resume": True,
                        "session": self.ws.session_id,
                        "sequence": self.ws.sequence,
                        "gateway": url,
                    }
            finally:
                lasted = time.monotonic() - self._live_since if self._live_since else 0
                self._live_since = None
            failures = 0 if lasted > 5 else failures + 1
            await asyncio.sleep(min(0.1 * 2 ** min(failures, 10), LONGEST_WAIT) * random.uniform(0.5, 1))

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        self._identify_paid = False

    async def _receive(self, resume: dict[str, Any]) -> None:
        if not resume and not self._identify_paid:
            await self._rest.budget.spend(IDENTIFIES)
            self._identify_paid = True
        self._connection._intents.message_content = self._translator.sees_content
        async with asyncio.timeout(20):
            self.ws = await DiscordWebSocket.from_client(self, **{"gateway": self._url, **resume})
        try:
            while True:
                await self.ws.poll_event()
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await self.ws.close()

    def _judge(self, code: int) -> None:
        if code == INTENT_REFUSED and self._translator.sees_content:
            logger.warning(CONTENT_WITHHELD)
            self._translator.sees_content = False
        elif code != 1000:
            raise ConfigError(FATAL.get(code, f"Discord refused the connection for good (close code {code})."))

    def _on_ready(self, data: Json) -> None:
        self._on_live(data)
        self._on_new_session(data)

    def _on_live(self, _: Json) -> None:
        self._live_since = time.monotonic()
        logger.info("Connected to Discord.")
