"""What every command starts with: the settings, an event loop and a model."""

from __future__ import annotations

import atexit
import gc
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from chinwag.config import Config
    from chinwag.store.connection import Store

T = TypeVar("T")


def program() -> str:
    """How this person starts Chinwag, for advice that they can paste."""
    return os.environ.get("CHINWAG_PROGRAM", "chinwag")


def _remember_path(ctx: click.Context, _: click.Parameter, path: str | None) -> None:
    if path:
        ctx.meta["config_path"] = path


config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False),
    expose_value=False,
    callback=_remember_path,
    help="The settings file. Default: CHINWAG_CONFIG, else config.yaml if there is one.",
)


def config_path() -> str | None:
    """What `--config` names, before or after the command's name."""
    return click.get_current_context().meta.get("config_path")


def load_config() -> Config:
    from chinwag.config import Config

    return Config.load(config_path())


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """For work that has an end, which a script must not take as reached when SIGTERM cuts it short."""
    import uvloop

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return uvloop.run(work)


def run(work: Coroutine[Any, Any, T], *, reads_keys: bool = False) -> T | None:
    """Run `work` to its end. SIGTERM cancels it, until it sets a handler of its own."""
    import asyncio

    import uvloop

    async def until_terminated() -> T | None:
        task = asyncio.ensure_future(work)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    # The SDKs load hundreds of thousands of objects, and collecting among them would cost a second of each run.
    gc.set_threshold(20_000, 20, 20)
    atexit.register(gc.freeze)
    # uvloop makes a terminal that it reads non-blocking, and writing more than its buffer holds would then fail.
    return asyncio.run(until_terminated()) if reads_keys else uvloop.run(until_terminated())


def with_store(work: Callable[[Store], Awaitable[T]]) -> T:
    from chinwag.store.connection import Store

    config = load_config()

    async def opened() -> T:
        async with Store.from_config(config) as store:
            return await work(store)

    return run_to_end(opened())


@asynccontextmanager
async def with_model(config: Config) -> AsyncIterator[Config]:
    """The same settings, with the small local model running if they name no other."""
    if config.llm.model:
        yield config
        return
    from chinwag.llm.local import SHORT_PROMPT, local_model

    agent = config.agent
    if "system_prompt" not in agent.model_fields_set:
        agent = agent.model_copy(update={"system_prompt": SHORT_PROMPT})
    async with local_model(config.env.chinwag_local_model) as llm:
        yield config.model_copy(update={"llm": llm, "agent": agent})
