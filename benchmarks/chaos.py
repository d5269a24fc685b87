"""Conversations on both platforms while things break, judged by what the simulators show at the end.

python -m benchmarks.chaos [--seed 1 2 3]
"""

import argparse
import asyncio
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from chinwag.service.worker import BUSY
from chinwag.store.connection import Store
from tests.sims.chat import Sent
from tests.sims.discord import DiscordSim
from tests.sims.model import Answer, ModelSim, text_of
from tests.sims.slack import SlackSim
from tests.stage import Stage
from tests.support import RedisServer, is_idle, until

VERDICTS = ("lost", "doubled", "out of order", "unfinished", "tools repeated")
FAILING_SHARE, LATENCY = 0.05, 0.05
PATIENCE = 120  # seconds for which anyone waits for anything


@dataclass(frozen=True)
class Load:
    conversations: int = 100
    messages: int = 10  # in each
    pause: float = 24  # the longest between two of them
    rounds: int = 3  # of every fault
    calm: float = 10  # the longest between two faults
    longest_outage: float = 25  # of Redis; past 20 s the workers give their turns up


@dataclass
class Question:
    number: int
    sent: Sent
    is_order: bool


def answer_to(number):
    """One answer in twenty takes several messages."""
    return " ".join([f"a{number}", *(f"w{n}" for n in range(900 if number % 20 == 0 else 30)), f"z{number}."])


def script(request):
    asked = text_of(next(message for message in reversed(request.messages) if message["role"] == "user"))
    numbers = [int(number) for number in re.findall(r"\bq(\d+)\b", asked)]
    if "order" in asked and not request.after_tools:
        return Answer(tools=[("shop__order", {"wait_for": f"served-{numbers[-1]}"})], wait=0.3)
    text = "\n\n".join(map(answer_to, numbers))
    return Answer(text, wait=0.3, rate=len(text.split()) / 2)


class WatchedSlack(SlackSim):
    """Slack resends what is not acknowledged, so a message can be accepted after a later one."""

    def __init__(self, **options):
        super().__init__(**options)
        self.accepted_at = {}

    async def _by_socket(self, kind, payload, attempt):
        await super()._by_socket(kind, payload, attempt)
        self.accepted_at.setdefault(payload.get("event", {}).get("ts"), time.monotonic())


class Chaos:
    def __init__(self, seed, load, stage, chats, redis):
        self.seed, self.load, self.stage, self.chats, self.redis = seed, load, stage, chats, redis
        self.conversations = []  # the chat and the questions of each
        self.processes = {}
        self.faults = Counter()
        self._begun = 0

    def dice(self, purpose):
        """One for each purpose, so that timing cannot change what a seed means."""
        return random.Random(f"{self.seed} {purpose}")

    async def run(self):
        await asyncio.gather(*(self.launch(role, n) for role in ("gateway", "worker") for n in (0, 1)))
        for chat in self.chats:
            chat.fail_randomly(FAILING_SHARE, self.dice(chat.name))
        await asyncio.gather(
            self.break_workers(), self.break_the_rest(), *map(self.talk, range(self.load.conversations))
        )
        await self.chats[0].delivered()

    # People

    async def talk(self, index):
        dice, chat, user = self.dice(index), self.chats[index % 2], f"person{index}"
        questions = []
        for turn in range(self.load.messages):
            await asyncio.sleep(dice.uniform(0, self.load.pause) * (dice.random() < 0.8))
            number = index * self.load.messages + turn + 1
            is_order = number % 7 == 0
            text = f"order q{number}" if is_order else f"q{number}"
            for earlier in questions if is_order else ():  # one that Slack resent later would deny the approval
                await self.wait_for(chat, earlier)
            if questions:
                sent = await chat.follow_up(questions[0].sent, text)
            elif index % 4 < 2:
                sent = await chat.dm(text, user)
            else:
                sent = await chat.mention(text, user, f"channel{index % 10}")
            questions.append(Question(number, sent, is_order))
            if is_order or len(questions) == 1 or turn == self.load.messages - 1:
                await self.wait_for(chat, questions[-1], user)
            if len(questions) == 1:
                self.conversations.append((chat, questions))
                if any(posted.thread != sent.thread for posted in chat.replies(sent)):
                    questions = []  # Discord gave no thread in time, so the next message opens another
                else:
                    self._begun += 1

    async def wait_for(self, chat, question, user=None):
        deadline, clicked_at = time.monotonic() + PATIENCE, 0
        while f"z{question.number}." not in chat.screen(question.sent) and time.monotonic() < deadline:
            await asyncio.sleep(0.25)
            cards = [posted for posted in chat.replies(question.sent) if "Approve" in posted.buttons]
            if user and cards and time.monotonic() > clicked_at + 5:  # no platform resends a click that was lost
                await chat.click(cards[0], "Approve", user)
                clicked_at = time.monotonic()
                asyncio.get_running_loop().call_later(2, (self.stage.folder / f"served-{question.number}").touch)

    # Faults

    async def launch(self, role, which):
        """As a supervisor would: a process that starts while Redis is away exits."""
        for tries_left in reversed(range(20)):
            try:
                self.processes[role, which] = await self.stage.launch(role)
                return
            except AssertionError:
                if not tries_left:
                    raise
                await asyncio.sleep(2)

    async def replace(self, role, which, how):
        self.processes[role, which].send_signal(how)
        self.faults[f"{role}s {'killed' if how == signal.SIGKILL else 'redeployed'}"] += 1
        await self.processes[role, which].wait()
        await self.launch(role, which)

    async def break_workers(self):
        dice = self.dice("workers")
        for round_ in range(self.load.rounds):
            await asyncio.sleep(dice.uniform(0.3, 1) * self.load.calm)
            victim = dice.randrange(2)
            killing = asyncio.create_task(self.replace("worker", victim, signal.SIGKILL))
            await asyncio.sleep(dice.uniform(0.3, 1) * self.load.calm)
            self.processes["worker", 1 - victim].send_signal(signal.SIGSTOP)
            self.faults["workers frozen"] += 1
            await asyncio.sleep(dice.uniform(11, 14))
            self.processes["worker", 1 - victim].send_signal(signal.SIGCONT)
            await killing
            if round_ < self.load.rounds - 1:  # a turn that met a third death would rightly be failed
                await asyncio.gather(asyncio.sleep(15), self.replace("worker", dice.randrange(2), signal.SIGTERM))

    async def break_the_rest(self):
        dice = self.dice("the rest")
        for round_ in range(self.load.rounds):
            for fault in dice.sample(["gateway", "redis", "sockets"], 3):
                await asyncio.sleep(dice.uniform(0.3, 1) * self.load.calm)
                if fault == "gateway":
                    await self.replace("gateway", dice.randrange(2), signal.SIGKILL)
                elif fault == "redis":
                    self.redis.kill()
                    self.faults["Redis restarts"] += 1
                    await asyncio.sleep(self.load.longest_outage if round_ == 1 else dice.uniform(0.5, 3))
                    self.redis.start()
                else:
                    # Discord replays nothing to a new session, and the bot catches up only where it has been before.
                    resumable = round_ == 0 or self._begun < self.load.conversations
                    await asyncio.gather(self.chats[0].drop_sockets(), self.chats[1].drop_sockets(resumable))
                    self.faults["socket drops"] += 1

    # The verdict

    def judge(self):
        """What went wrong, under each of `VERDICTS`."""
        found = {verdict: [] for verdict in VERDICTS}
        judged = set()
        for chat, questions in self.conversations:
            shown = [posted for posted in chat.replies(questions[0].sent) if not posted.private]
            judged.update(shown)
            accepted_at = chat.accepted_at if chat.name == "slack" else {it.sent.id: it.sent.at for it in questions}
            for verdict, what in judge_conversation(questions, shown, accepted_at):
                found[verdict].append(f"{chat.name}: {what}")
        everything = (posted for chat in self.chats for posted in chat.posted if not (posted.private or posted.deleted))
        found["doubled"] += [f"astray: {it.text[:80]!r}" for it in everything if it not in judged and it.text != BUSY]
        calls = Counter(order["wait_for"] for order in self.stage.orders)
        found["tools repeated"] = [name for name, times in calls.items() if times > 1]
        return found


def judge_conversation(questions, shown, accepted_at):
    cards = [posted for posted in shown if "shop__order" in posted.text]
    text = " ".join(word for posted in shown if posted not in cards for word in posted.text.split())
    rest, positions = text.replace(BUSY, ""), {}
    for question in questions:
        number = question.number
        starts = [match.start() for match in re.finditer(rf"\ba{number}\b", text)]
        if not starts:
            yield "lost", f"q{number}"
            continue
        if len(starts) > 1 or sum(f'"served-{number}"' in card.text for card in cards) > 1:
            yield "doubled", f"q{number}"
        positions[number], rest = starts[0], rest.replace(answer_to(number), "")
    for first, second in combinations([it for it in questions if it.number in positions], 2):
        was_ahead = accepted_at.get(first.sent.id, float("inf")) <= second.sent.at
        if was_ahead and positions[first.number] > positions[second.number]:
            yield "out of order", f"q{second.number} before q{first.number}"
    if rest.strip():
        yield "unfinished", f"{rest.strip()[:80]!r} is no whole answer"
    for posted in shown:
        if posted.buttons or posted.small_print:
            yield "unfinished", f"{posted.text[:40]!r} still has {posted.buttons} {posted.small_print!r}"


async def run(seed, load, folder):
    """Give what went wrong, and the run's figures."""
    async with AsyncExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder))
        chats = [await stack.enter_async_context(kind(latency=LATENCY)) for kind in (WatchedSlack, DiscordSim)]
        model = await stack.enter_async_context(ModelSim())
        model.script = script
        stage = Stage(chats[0], model, redis.url, folder)
        stack.push_async_callback(stage.close)
        stage.env |= chats[1].env
        stage.settings["discord"] = stage.settings["slack"]
        stage.offer_orders()
        chaos, began = Chaos(seed, load, stage, chats, redis), time.monotonic()
        await chaos.run()
        async with Store.open(redis.url) as store:
            with suppress(AssertionError):  # what is left shows in the verdict
                await until(lambda: is_idle(store), PATIENCE)
                await asyncio.sleep(2)  # for anything that would come too late
                await until(lambda: is_idle(store), PATIENCE)
        figures = {
            "messages": sum(len(questions) for _, questions in chaos.conversations),
            "tool calls": len(stage.orders),
            **dict(sorted(chaos.faults.items())),
            "turns taken over": stage.log.count("Taking over a turn"),
            "seconds": round(time.monotonic() - began),
        }
        found = chaos.judge() | {"refused calls": [it for sim in (*chats, model) for it in sim.violations]}
        return found, figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, nargs="+", default=[1, 2, 3])
    failed = False
    for seed in parser.parse_args().seed:
        folder = Path(tempfile.mkdtemp(prefix=f"chinwag-chaos-{seed}-"))
        found, figures = asyncio.run(run(seed, Load(), folder))
        print(f"Seed {seed}: " + ", ".join(f"{amount:,} {name}" for name, amount in figures.items()))
        print("  " + ", ".join(f"{len(cases)} {verdict}" for verdict, cases in found.items()))
        for verdict, cases in found.items():
            print(*(f"  {verdict}: {case}\n" for case in cases[:20]), sep="", end="")
        print(f"  The bot's log is {folder / 'log'}", flush=True)
        failed |= any(found.values())
    sys.exit(failed)


if __name__ == "__main__":
    main()
