"""Checking an application's set-up, and the link that adds it to a server."""

from discord import Permissions
from discord.utils import oauth_url

from chinwag.config import Config, ConfigError
from chinwag.core.errors import ChinwagError
from chinwag.core.rates import Limit
from chinwag.platforms.discord.directory import Directory
from chinwag.platforms.discord.events import CONTENT_WITHHELD
from chinwag.platforms.discord.interactions import STRAY_ENDPOINT
from chinwag.platforms.discord.rest import Rest, log_in

PERMISSIONS = Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    create_public_threads=True,
    read_message_history=True,
    attach_files=True,
)


class _Unpaced:
    """These few calls must work without Redis."""

    async def spend(self, *limits: Limit) -> None: ...

    async def pause(self, limit: Limit, seconds: float) -> None: ...


async def diagnose(config: Config) -> list[tuple[str, str | None]]:
    """Each check's name, and its problem with the fix, if it has one."""
    try:
        async with log_in(config, _Unpaced()) as rest:
            endpoint = rest.application.get("interactions_endpoint_url")
            return [
                ("Discord token", None),
                ("Discord Message Content intent", None if rest.may_read_content else CONTENT_WITHHELD),
                ("Discord interactions URL", STRAY_ENDPOINT if endpoint else None),
                ("Discord servers", await _check_servers(rest, config)),
            ]
    except (ConfigError, ChinwagError) as error:
        return [("Discord token", str(error))]


async def invite_link(config: Config) -> str:
    """Raises `ConfigError` if the token is refused."""
    async with log_in(config, _Unpaced()) as rest:
        return _link(rest)


def _link(rest: Rest) -> str:
    return oauth_url(rest.application["id"], permissions=PERMISSIONS)


async def _check_servers(rest: Rest, config: Config) -> str | None:
    directory = Directory(rest, config.discord.servers)
    try:
        admitted = await directory.survey()
    except ChinwagError as error:
        return str(error)
    finally:
        await directory.close()
    if missing := sorted(set(config.discord.servers) - admitted):
        return f"The bot is not in {', '.join(missing)} of discord.servers. Check the id, or add it: {_link(rest)}"
    if admitted:
        return None
    return (
        "The bot is in no server that the application's owner owns or manages, so it answers nobody. "
        f"Put your server's id in discord.servers, or add the bot to it: {_link(rest)}"
    )
