import asyncio
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from chinwag.config import Config
from chinwag.core.errors import StoreError
from chinwag.core.events import Address, Place
from chinwag.platforms.slack.platform import open_platform
from chinwag.store.rates import RedisRateBudget
from tests.sims.slack import SlackSim
from tests.support import until


class Inbox:
    """A `Receiver` that keeps every delivery."""

    commands = ()

    def __init__(self):
        self.items, self.routes, self.is_down = [], {}, False

    async def accept(self, item):
        if self.is_down:
            raise StoreError("Redis is unreachable.")
        self.items.append(item)

    def add_route(self, path, handler):
        self.routes[path] = handler


@pytest.fixture
async def sim():
    async with SlackSim() as slack:
        yield slack


@pytest.fixture
def configure(sim):
    def config(env=None, **settings):
        variables = {name.lower(): value for name, value in sim.env.items()}
        return Config.model_validate({"env": variables | (env or {}), **settings})

    return config


@pytest.fixture
async def stack(sim, store):
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def open_slack(stack, configure, store):
    return lambda **settings: stack.enter_async_context(open_platform(configure(**settings), RedisRateBudget(store)))


@pytest.fixture
async def slack(open_slack, sim):
    yield await open_slack()
    assert not sim.violations


@pytest.fixture
def listen(stack, sim):
    """Have a platform listen, over HTTP if it asks for a route, and give its inbox."""

    async def start(platform):
        inbox = Inbox()
        task = asyncio.create_task(platform.listen(inbox))
        stack.push_async_callback(asyncio.wait, [task])
        stack.callback(task.cancel)
        await asyncio.sleep(0)
        for path, handler in inbox.routes.items():
            app = web.Application()
            app.router.add_post(path, handler)
            runner = web.AppRunner(app)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            sim.request_url = f"http://127.0.0.1:{runner.addresses[0][1]}{path}"
        await until(lambda: task.done() or (platform.connected and (sim.request_url or sim.sockets == 2)))
        if task.done():
            task.result()
        return inbox

    return start


@pytest.fixture
async def inbox(slack, listen):
    return await listen(slack)


@pytest.fixture
def hear(sim, inbox):
    """Do something in Slack, and give the items that come of it."""

    async def heard(action):
        await sim.delivered()
        inbox.items.clear()
        await action
        await sim.delivered()
        return list(inbox.items)

    return heard


@pytest.fixture
def address_of():
    def address(sent):
        is_dm = sent.channel.startswith("D")
        place = Place(platform="slack", workspace="T0HOME", channel=sent.channel, thread=sent.thread, is_dm=is_dm)
        return Address(place=place, person=sent.user, message_id=sent.id, in_thread=sent.thread not in (None, sent.id))

    return address
