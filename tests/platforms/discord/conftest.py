import asyncio
from contextlib import AsyncExitStack

import pytest

from chinwag.config import Config
from chinwag.core.errors import StoreError
from chinwag.core.platform import CommandInfo
from chinwag.platforms.discord.platform import open_platform
from chinwag.store.rates import RedisRateBudget
from tests.sims.discord import DiscordSim
from tests.support import until


class Inbox:
    """A `Receiver` that keeps what it is given."""

    commands = (CommandInfo("reset", "Start afresh"), CommandInfo("model", "Switch models", "name"))

    def __init__(self):
        self.items, self.catch_ups, self.refusals, self.is_down = [], [], 0, False

    async def accept(self, item):
        if self.is_down:
            self.refusals += 1
            raise StoreError("Redis is away.")
        self.items.append(item)

    async def catch_up(self):
        self.catch_ups.append(len(self.items))

    async def item(self, sent):
        return await until(lambda: next((item for item in self.items if item.id == sent.id), None))


@pytest.fixture
async def sim():
    async with DiscordSim() as simulator:
        yield simulator
    assert not simulator.violations


@pytest.fixture
def configure(sim):
    def make(token=None, **discord):
        env = {name.lower(): value for name, value in sim.env.items()} | ({"discord_bot_token": token} if token else {})
        return Config(env=env, discord={"rate_limit_scale": 100, **discord})

    return make


@pytest.fixture
async def start(sim, store, configure):
    """Opens a platform. Unless it is only a worker, it listens, and has an `inbox` and a `listening` task."""

    async def stop(task):
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    async def opener(listen=True, wait=True, **settings):
        platform = await stack.enter_async_context(open_platform(configure(**settings), RedisRateBudget(store)))
        if listen:
            platform.inbox = Inbox()
            platform.listening = asyncio.create_task(platform.listen(platform.inbox))
            stack.push_async_callback(stop, platform.listening)
            await until(lambda: platform.connected or not wait)
        return platform

    async with AsyncExitStack() as stack:
        yield opener


@pytest.fixture
async def bot(start):
    return await start()
