"""How much later than the model writes them words reach the screen, and what that costs."""

import asyncio
import random
import re
from dataclasses import dataclass
from statistics import mean, median

from benchmarks.measuring import ask_anew, cpu_seconds, fresh_stage, megabytes
from tests.sims.model import Answer
from tests.stage import SIMULATORS

THINKING_SECONDS = 0.4
PLATFORM_SECONDS = 0.1


@dataclass(frozen=True)
class Load:
    replies: int
    gap: float  # seconds between questions, on average
    words: int = 240
    words_a_second: int = 60
    rate_limits: bool = True


LOADS = {
    "1 at a time": Load(3, gap=5),
    "5 at once": Load(20, gap=0.8),
    "40 at once": Load(80, gap=0.1),
    "200 at once, no rate limits": Load(400, gap=0.02, rate_limits=False),
    "100,000 characters, no rate limits": Load(1, gap=0, words=15_900, words_a_second=2000, rate_limits=False),
}


def delays(chat, sent, load):
    """For each word, from when a bot that took no time would have shown it."""
    first_seen = {}
    for version in (version for posted in chat.replies(sent) for version in posted.versions):
        for word in version.text.split():
            first_seen.setdefault(word, version.at)
    written = (sent.at + THINKING_SECONDS + number / load.words_a_second for number in range(load.words))
    return [first_seen[f"w{number}"] - at for number, at in enumerate(written)]


async def measure(platform, load):
    words = [f"w{number}" for number in range(load.words)]
    answer = Answer(" ".join(words), wait=THINKING_SECONDS, rate=load.words_a_second)
    chance = random.Random(1)

    async def converse(person):
        await asyncio.sleep((person + chance.random() / 2) * load.gap)
        sent = await ask_anew(stage, "Tell me a story", person)
        await asyncio.sleep(load.words / load.words_a_second)
        async with asyncio.timeout(120):
            while words[-1] not in stage.chat.screen(sent):
                await asyncio.sleep(0.5)
        return sent

    async with fresh_stage(platform, rate_limits=load.rate_limits, latency=PLATFORM_SECONDS) as stage:
        bot = await stage.launch()
        await stage.chat.wait_connected()
        await stage.shows(await ask_anew(stage, "q1", -1), "a1.")
        stage.model.script = lambda _: answer
        cpu, memory = cpu_seconds(bot, stage.redis), 0
        asking = asyncio.gather(*map(converse, range(load.replies)))
        while not (await asyncio.wait([asking], timeout=0.25))[0]:
            memory = max(memory, megabytes(bot, stage.redis))
        await asyncio.sleep(0.5)
        cpu = cpu_seconds(bot, stage.redis) - cpu
    assert all(re.findall(r"w\d+", stage.chat.screen(sent)) == words for sent in asking.result()), (
        "a reply is not whole"
    )
    late = [delays(stage.chat, sent, load) for sent in asking.result()]
    return {
        "First word, s": f"{median(each[0] for each in late):.2f}",
        "Mean word, s": f"{mean(map(mean, late)):.2f}",
        "Last word, s": f"{median(each[-1] for each in late):.2f}",
        "429s": stage.chat.rate_limited,
        "CPU a reply, ms": f"{1000 * cpu / load.replies:,.0f}",
        "Peak MB": f"{memory:.0f}",
    }


async def table():
    for platform in SIMULATORS:
        for name, load in LOADS.items():
            yield {"Platform": platform.capitalize(), "Replies": name} | await measure(platform, load)
