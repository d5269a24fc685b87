"""Slash commands and clicks: registering, acknowledging and answering them."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from discord.http import Route

from chinwag.core.errors import PlatformUnavailableError
from chinwag.core.model import Json
from chinwag.core.platform import CommandInfo
from chinwag.platforms.discord.events import SLASH
from chinwag.platforms.discord.markup import EPHEMERAL, clip
from chinwag.platforms.discord.rest import PORTAL, Code, RejectedError, Rest

logger = logging.getLogger(__name__)

LOADING = 1 << 7
THINKING, SILENTLY = {"type": 5, "data": {"flags": EPHEMERAL}}, {"type": 6}
ORIGINAL = "/messages/@original"
STRAY_ENDPOINT = (
    "The Discord application has an Interactions Endpoint URL, so slash commands and buttons go there and never reach "
    f"Chinwag. Open the application at {PORTAL} and clear it under General Information."
)


def reply_token(data: Json) -> str:
    return f"{data['type']}:{data['id']}:{data['token']}"


class Interaction:
    """Any process can answer one, for 15 minutes."""

    def __init__(self, rest: Rest, token: str) -> None:
        kind, self._id, self._token = token.split(":", 2)
        self._rest, self._is_slash = rest, int(kind) == SLASH

    async def acknowledge(self) -> None:
        route = Route("POST", "/interactions/{id}/{webhook_token}/callback", id=self._id, webhook_token=self._token)
        try:
            await self._rest.request(route, json=THINKING if self._is_slash else SILENTLY)
        except RejectedError as error:
            if error.code != Code.ACKNOWLEDGED:  # by another gateway, or by the worker
                raise

    async def answer(self, body: Json, file: tuple[str, bytes] | None = None) -> None:
        """To the caller alone. A slash command shows "thinking" until its first answer."""
        if self._is_slash and (await self._call("GET", ORIGINAL)).get("flags", 0) & LOADING:
            await self._call("PATCH", ORIGINAL, json=body, file=file)
        else:
            await self._call("POST", json={**body, "flags": body["flags"] | EPHEMERAL}, file=file)

    async def _call(self, method: str, path: str = "", **options: Any) -> Any:
        application = self._rest.application["id"]
        route = Route(method, f"/webhooks/{application}/{{webhook_token}}{path}", webhook_token=self._token)
        try:
            return await self._rest.request(route, **options)
        except RejectedError as error:
            if error.code != Code.UNKNOWN_WEBHOOK:
                raise
        await self.acknowledge()  # the worker was quicker than the gateway, or outlived it
        return await self._rest.request(route, **options)


async def register_commands(rest: Rest, commands: Sequence[CommandInfo]) -> None:
    """Discord allows few overwrites, so there is one only if something changed."""
    wanted = [_definition(command) for command in commands]
    while True:
        try:
            registered: list[Any] = await rest.get_global_commands(rest.application["id"])
            if sorted(map(_gist, registered)) != sorted(map(_gist, wanted)):
                await rest.bulk_upsert_global_commands(rest.application["id"], wanted)
            return
        except RejectedError as error:
            logger.error("The slash commands could not be registered; the typed ones still work. %s", error)
            return
        except PlatformUnavailableError as error:
            logger.warning("Registering the slash commands will be tried again in a minute. %s", error)
            await asyncio.sleep(60)


def _definition(command: CommandInfo) -> Json:
    option = {"type": 3, "name": command.argument.lower(), "description": command.argument}
    return {
        "name": command.name,
        "description": clip(command.summary, 100),
        "options": [option] if command.argument else [],
        "contexts": [0, 1],  # servers and the bot's DMs
        "integration_types": [0],
    }


def _gist(definition: Json) -> tuple[Any, ...]:
    options = [(option["name"], option["description"]) for option in definition.get("options") or ()]
    return definition["name"], definition["description"], options, definition.get("contexts") or []
