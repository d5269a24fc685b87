"""Starts a process's roles, and stops them in good order."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack
from importlib import import_module

from chinwag.config import Config
from chinwag.core.platform import Platform
from chinwag.service.context import SharedContext
from chinwag.service.endpoints import Endpoints
from chinwag.service.gateway import Gateway
from chinwag.service.metrics import MeteredBudget

log = logging.getLogger(__name__)


def platforms_in_use(config: Config) -> list[str]:
    """Each is a folder of `chinwag.platforms`, whose SDK is loaded only if it is on."""
    env = config.env
    tokens = {
        "slack": env.slack_bot_token or env.slack_app_token or env.slack_signing_secret,
        "discord": env.discord_bot_token,
    }
    return [name for name, token in tokens.items() if token]


async def run(config: Config, roles: Collection[str]) -> None:
    """Serve until SIGTERM or SIGINT. During start-up there is nothing to finish, so those are left to the caller."""
    leaving = asyncio.Event()

    def leave_on_signals() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, leaving.set)

    await serve(config, roles, leaving, leave_on_signals)


async def serve(
    config: Config, roles: Collection[str], leaving: asyncio.Event, on_started: Callable[[], None] = lambda: None
) -> None:
    async with AsyncExitStack() as stack:
        context = await stack.enter_async_context(SharedContext.open(config))
        for warning in await context.store.warnings():
            log.warning(warning)
        endpoints = Endpoints(context)
        await stack.enter_async_context(endpoints.serve())
        budget = MeteredBudget(context.store)
        platforms: dict[str, Platform] = {}
        for name in platforms_in_use(config):
            adapter = import_module(f"chinwag.platforms.{name}.platform")
            platforms[name] = await stack.enter_async_context(adapter.open_platform(config, budget))

        worker = None
        if "worker" in roles:
            from chinwag.service.kit import Kit  # litellm, which a gateway never loads
            from chinwag.service.worker import Worker

            kit = await stack.enter_async_context(Kit.open(context))
            await kit.llm.warm_up()
            worker = Worker(kit, platforms)
        on_started()
        # Collections would otherwise walk the SDKs' hundreds of thousands of objects, pausing every reply.
        gc.freeze()
        gc.set_threshold(20_000, 1, 1)  # full ones are cheap from here on, and free what long turns leave behind

        endpoints.listening = list(platforms.values()) if "gateway" in roles else []
        async with asyncio.TaskGroup() as group:
            listeners = [
                group.create_task(platform.listen(Gateway(context, platform, endpoints.routes)))
                for platform in endpoints.listening
            ]
            if worker:
                group.create_task(worker.run(leaving))
            endpoints.not_ready = None
            log.info("Running as %s for %s", " and ".join(sorted(roles)), " and ".join(platforms))
            await leaving.wait()
            endpoints.not_ready = "stopping"
            log.info("Stopping")
            for listener in listeners:
                listener.cancel()
