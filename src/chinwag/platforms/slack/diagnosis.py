"""Checks of a Slack set-up, for `chinwag doctor` and `chinwag init`."""

from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

from chinwag.config import Config, ConfigError
from chinwag.core.errors import ChinwagError
from chinwag.platforms.slack import credentials
from chinwag.platforms.slack.client import Client
from chinwag.platforms.slack.incoming import Reader
from chinwag.platforms.slack.sockets import Socket


async def diagnose(config: Config) -> list[tuple[str, str | None]]:
    """Each check's name, and its problem with the fix or None. The others need a bot token that works."""
    results: list[tuple[str, str | None]] = []

    @contextmanager
    def check(name: str) -> Iterator[None]:
        try:
            yield
            results.append((name, None))
        except (ConfigError, ChinwagError) as error:
            results.append((name, str(error)))

    async with AsyncExitStack() as stack:
        with check("Slack bot token"):
            client = await stack.enter_async_context(
                Client.open(config.env.slack_api_url, credentials.bot_token(config))
            )
            identity = await credentials.identify(client)
        if results[0][1]:
            return results
        with check("Slack scopes"):
            credentials.check_scopes(config, identity)
        if config.env.slack_app_token:
            with check("Slack app token and Socket Mode"):
                # Only a socket shows whether Socket Mode is on. It acknowledges no one's message, so none is lost.
                socket = Socket(client, credentials.app_token(config), Reader(identity))
                stack.push_async_callback(socket.close)
                await socket.open()
        else:
            with check("Slack signing secret"):
                credentials.signing_secret(config)
    return results
