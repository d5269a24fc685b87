"""What each process spends on a turn, and what a turn leaves in Redis."""

import asyncio
import time

from benchmarks.features import prose
from benchmarks.measuring import NO_FLOOD_LIMIT, ask_anew, cpu_seconds, fresh_stage, megabytes
from chinwag.store.connection import Store
from tests.sims.model import Answer

BURST = 1000
PEOPLE, TURNS = 100, 10


def answer(_):
    return Answer([f"{prose(240)} Done."])


async def answered(stage, questions):
    for sent in questions:
        await stage.shows(sent, "Done.", timeout=120)


async def workers():
    for count in (1, 2):
        async with fresh_stage("discord") as stage:
            stage.model.script = answer
            gateway, pool = await stage.launch("gateway"), [await stage.launch("worker") for _ in range(count)]
            await stage.chat.wait_connected()
            await answered(stage, [await ask_anew(stage, "Hello", -person) for person in range(1, 50)])
            roles = {"Gateway": [gateway], "Workers": pool, "Redis": [stage.redis]}
            before, started = {role: cpu_seconds(*them) for role, them in roles.items()}, time.monotonic()
            await answered(stage, [await ask_anew(stage, prose(20), person) for person in range(BURST)])
            row = {"Workers": count, "Turns a second": f"{BURST / (time.monotonic() - started):.0f}"}
            for role, them in roles.items():
                row[f"{role}, ms a turn"] = f"{(cpu_seconds(*them) - before[role]) * 1000 / BURST:.1f}"
            yield row | {
                "Gateway, MB": f"{megabytes(gateway):.0f}",
                "Each worker, MB": f"{megabytes(*pool) / count:.0f}",
            }


async def stored_bytes(redis):
    """What is kept, and what expires by itself."""
    sizes = {False: 0, True: 0}
    async for key in redis.scan_iter(count=1000):
        sizes[await redis.ttl(key) > 0] += await redis.memory_usage(key, samples=0) or 0
    return sizes[False], sizes[True]


async def storage():
    async with fresh_stage("slack") as stage, Store.open(stage.redis_url) as store:
        stage.model.script = answer
        await stage.launch(limits=NO_FLOOD_LIMIT)
        await stage.chat.wait_connected()

        async def settled():
            await asyncio.sleep(1)  # a turn is cleared away after its reply
            return await stored_bytes(store.redis)

        sizes = [await settled()]
        await answered(stage, threads := [await ask_anew(stage, prose(20), person) for person in range(PEOPLE)])
        sizes.append(await settled())
        for _ in range(TURNS):
            await answered(stage, await asyncio.gather(*(stage.chat.follow_up(sent, prose(20)) for sent in threads)))
        sizes.append(await settled())
    cases = {"The first of a conversation": PEOPLE, "Each further one": PEOPLE * TURNS}
    for (case, turns), before, after in zip(cases.items(), sizes, sizes[1:], strict=False):
        kept, expiring = (f"{(new - old) / turns:,.0f}" for old, new in zip(before, after, strict=True))
        yield {"Turn": case, "Bytes kept": kept, "Bytes that expire": expiring}
