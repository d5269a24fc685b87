"""Many turns through one worker, to show that it keeps nothing of them, and that Redis keeps only what it should.

python -m benchmarks.soak [--turns 10000]
"""

import argparse
import asyncio
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from chinwag.store.connection import Store
from tests.sims.discord import DiscordSim
from tests.sims.model import Answer, ModelSim
from tests.sims.slack import SlackSim
from tests.stage import Stage, echo
from tests.support import RedisServer, free_port, is_idle, until

AT_ONCE, TURNS_EACH, SAMPLES, PEOPLE = 50, 10, 10, 200
FOR_GOOD = re.compile(r"format|(ready|urgent):\w+|conversation|sessions?(:\w+)?|sessions-of")


def script(request):
    """The last turn of each conversation calls a tool first."""
    if request.after_tools:
        return Answer(f"a{TURNS_EACH}.")
    if f"q{TURNS_EACH}" in request.new_text:
        return Answer(tools=[("read_channel", {})])
    return Answer("word " * 40 + echo(request).text)


async def talk(chat, index):
    user = f"person{index % PEOPLE}"
    first = await chat.mention("q1", user, f"channel{index % 20}")
    for turn in range(1, TURNS_EACH + 1):
        sent = first if turn == 1 else await chat.follow_up(first, f"q{turn}")
        await until(lambda: f"a{turn}." in chat.screen(sent), 120)  # noqa: B023


async def sample(stage, worker, metrics_port):
    _, metrics = await stage.get("/metrics", metrics_port)
    tasks = float(re.search(r"^chinwag_tasks (\S+)", metrics, re.M)[1])
    return round(worker.memory_info().rss / 2**20), round(tasks), len(worker.net_connections())


async def kinds_of_keys(store):
    """How many there are of each kind, and whether they expire."""
    kinds = Counter()
    async for key in store.redis.scan_iter(count=1000):
        kind, *rest = key.removeprefix(store.key()).removeprefix("{chinwag}:").split(":")
        part = rest[-1:] if kind in ("ready", "urgent") or (kind == "session" and len(rest) > 1) else []
        kinds[":".join([kind, *part]), await store.redis.ttl(key) != -1] += 1
    return kinds


async def run(turns, folder):
    """Print the figures, and give what is wrong with them."""
    async with AsyncExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder))
        store = await stack.enter_async_context(Store.open(redis.url))
        chats = [await stack.enter_async_context(kind()) for kind in (SlackSim, DiscordSim)]
        model = await stack.enter_async_context(ModelSim())
        model.script = script
        stage = Stage(chats[0], model, redis.url, folder)
        stack.push_async_callback(stage.close)
        stage.env |= chats[1].env
        stage.settings |= {"discord": stage.settings["slack"], "limits": {"user_messages_per_minute": 10_000}}
        await stage.launch("gateway")
        stage.env["METRICS_PORT"] = str(metrics_port := free_port())
        worker = psutil.Process((await stage.launch("worker")).pid)

        print("turns\tMB\ttasks\tconnections")
        samples, began, batch = [], time.monotonic(), turns // TURNS_EACH // SAMPLES
        for done in range(0, batch * SAMPLES, batch):
            indexes = range(done, done + batch)
            for start in range(0, batch, AT_ONCE):
                await asyncio.gather(*(talk(chats[index % 2], index) for index in indexes[start : start + AT_ONCE]))
            await until(lambda: is_idle(store))
            model.requests.clear()
            samples.append(await sample(stage, worker, metrics_port))
            print(indexes.stop * TURNS_EACH, *samples[-1], sep="\t", flush=True)
        print(f"{time.monotonic() - began:.0f} s. Keys left in Redis:")
        kinds = await kinds_of_keys(store)
        for (kind, expires), amount in sorted(kinds.items()):
            print(f"  {kind:20}{amount:7,}  {'expire' if expires else 'kept'}")

    # Caches and pools fill during the first half.
    halves = zip(*samples[: SAMPLES // 2], strict=True), zip(*samples[SAMPLES // 2 :], strict=True)
    allowed = zip(("memory", "tasks", "connections"), (1.03, 1.2, 1.2), *halves, strict=True)
    problems = [f"{name} grew" for name, growth, early, late in allowed if max(late) > max(early) * growth]
    return problems + [f"{kind} is kept" for kind, expires in kinds if not (expires or FOR_GOOD.fullmatch(kind))]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=10_000)
    turns = max(parser.parse_args().turns, TURNS_EACH * SAMPLES)
    with tempfile.TemporaryDirectory(prefix="chinwag-soak-") as folder:
        sys.exit(", ".join(asyncio.run(run(turns, Path(folder)))) or 0)


if __name__ == "__main__":
    main()
