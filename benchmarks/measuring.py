"""A stage for each measurement, and what its processes use."""

import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import psutil

from tests.stage import open_stage
from tests.support import RedisServer

NO_FLOOD_LIMIT = {"user_messages_per_minute": 100_000}


@contextmanager
def fresh_redis():
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as redis:
        yield redis


@asynccontextmanager
async def stage_on(redis_url, platform, **options):
    """A figure counts only if neither simulator had to refuse anything."""
    with tempfile.TemporaryDirectory() as folder:
        async with open_stage(platform, redis_url, Path(folder), **options) as stage:
            (stage.folder / "log").touch()
            try:
                yield stage
                assert not (violations := stage.chat.violations + stage.model.violations), violations
            except Exception as error:
                error.add_note(stage.log[-3000:])
                raise


@asynccontextmanager
async def fresh_stage(platform, **options):
    """With a server of its own, whose process is `stage.redis`."""
    with fresh_redis() as redis:
        async with stage_on(redis.url, platform, **options) as stage:
            stage.redis = redis.process
            yield stage


def cpu_seconds(*processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def megabytes(*processes):
    return sum(psutil.Process(process.pid).memory_info().rss for process in processes) / 1e6


async def ask_anew(stage, text, person):
    """Each question is from a new person, in a conversation of its own."""
    if stage.chat.name == "discord":
        return await stage.chat.dm(text, user=f"person{person}")
    return await stage.chat.mention(text, user=f"person{person}", channel=f"channel{person % 40}")
