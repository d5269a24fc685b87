"""Each feature through each interface, small and large, with a model and a platform that answer at once."""

import asyncio
import io
import json
import random
import re
import sys
import time
from collections import defaultdict
from itertools import count
from pathlib import Path
from statistics import median

import pypdfium2

from benchmarks.interfaces import InChat, InLibrary, InTerminal, start_command
from benchmarks.measuring import NO_FLOOD_LIMIT, fresh_redis, fresh_stage, stage_on
from chinwag.core.history import SessionHead
from chinwag.core.log import Entry, Speaker, new_id
from chinwag.store.connection import Store
from chinwag.store.history import HistoryStore
from tests.sims.model import Answer, text_of

TESTS = Path(__file__).parent.parent / "tests"
INTERFACES = {"Slack": InChat, "Discord": InChat, "Terminal": InTerminal, "Library": InLibrary}
SMALL, LARGE = (5, 100), (500, 100_000)  # MCP tools and stored sessions
RUNS = 5
WINDOW = 1_000_000  # so that no summary shortens the long session
WORDS = "the build failed on staging because a migration timed out and nobody saw its alert until Monday".split()  # noqa: SIM905


def prose(words):
    return " ".join(random.choices(WORDS, k=words))


def markdown(characters):
    blocks = []
    while sum(map(len, blocks)) < characters:
        code = "".join(f"print({prose(4)!r})\n" for _ in range(8))
        blocks += [
            f"{prose(60)} **{prose(2)}**.",
            f"## {prose(3)}",
            f"- {prose(9)}\n- `{prose(1)}`",
            f"```py\n{code}```",
        ]
    text = "\n\n".join(blocks)[:characters]
    return text + "\n```" * (text.count("```") % 2)


def pdf(pages):
    document, page = pypdfium2.PdfDocument.new(), pypdfium2.PdfDocument(TESTS / "features/files/page.pdf")
    for _ in range(pages):
        document.import_pages(page)
    document.save(file := io.BytesIO())
    return file.getvalue()


def script(request):
    """Answers "q7" with "a7.", after doing what the question says."""
    question = next(text_of(message) for message in reversed(request.messages) if message["role"] == "user")
    if not (asked := re.search(r"\bq(\d+) (\w+) ?(\d*)", question)) or not request.tool_names:
        return Answer(prose(200))
    number, task, size = asked.groups()
    if task == "recall" and not request.after_tools:
        return Answer(tools=[("recall", {"query": "migration alert"})])
    if task == "use" and not request.after_tools:
        return Answer(tools=[(request.tool_names[-1], {"query": "x"})])
    return Answer(f"{markdown(int(size or 0))}\n\na{number}.".lstrip())


def mcp_server(folder, tools):
    def tool(number):
        properties = {name: {"type": "string", "description": prose(10)} for name in ("query", "owner", "since")}
        about = {"name": f"tool_{number}", "description": prose(30), "annotations": {"readOnlyHint": True}}
        return about | {"inputSchema": {"type": "object", "properties": properties, "required": ["query"]}}

    (folder / "tools.json").write_text(json.dumps([tool(number) for number in range(tools)]))
    return {"command": sys.executable, "args": [str(TESTS / "tools/stdio_server.py"), str(folder)]}


def exchanges(messages):
    ada = Speaker(id="slack:U1", name="Ada")
    for _ in range(messages // 2):
        turn = new_id()
        yield Entry(turn=turn, message={"role": "user", "content": prose(12)}, speaker=ada)
        yield Entry(turn=turn, message={"role": "assistant", "content": prose(40)})


async def store_sessions(redis_url, sessions):
    entries = list(exchanges(2))
    async with Store.open(redis_url) as store:
        for _ in range(sessions // 100):
            heads = (SessionHead(new_id(), "chinwag", time.time()) for _ in range(100))
            await asyncio.gather(*(HistoryStore(store).append(head, entries, ()) for head in heads))


class Cases:
    """Each method times one case once."""

    def __init__(self, person, history):
        self._person, self._history = person, history
        self._numbers = count(1)

    async def ask(self, task="hello", **files):
        number = next(self._numbers)
        return await self._person.say(f"q{number} {task}", f"a{number}.", **files)

    async def start_session(self, messages):
        await self._person.command("reset", "afresh")
        await self.ask()
        store = self._history.store
        (newest,) = await store.redis.zrevrange(store.key("sessions"), 0, 0)
        head, _ = await self._history.load(newest)
        await self._history.append(head, list(exchanges(messages - 2)), ())

    async def by_size(self):
        for size in (10, 500, 5000):
            await self.start_session(size)
            yield f"A turn after {size:,} messages", await self.ask()
            yield f"A turn with `recall`, {size:,} messages", await self.ask("recall")
            yield f"`compact`, {size:,} messages", await self._person.command("compact", "summary")
        for size in (100, 10_000, 100_000):
            await self.start_session(2)
            yield f"A reply of {size:,} characters", await self.ask(f"write {size}")
        if self._person.takes_files:
            files = {
                "A text file of 1 kB": prose(180).encode(),
                "A PDF of 1 page": pdf(1),
                "A PDF of 300 pages": pdf(300),
            }
            for name, data in files.items():
                await self.start_session(2)
                yield name, await self.ask(files={"file": data})

    async def by_installation(self, tools, sessions):
        await self.start_session(10)
        yield f"A turn with a tool call, {tools} MCP tools", await self.ask("use")
        for name, ending in {"usage": "Context", "undo": "no longer"}.items():
            yield f"`{name}`, {sessions:,} stored sessions", await self._person.command(name, ending)


async def time_interface(name, redis_url, tools, sessions):
    platform = "discord" if name == "Discord" else "slack"
    async with stage_on(redis_url, platform) as stage, Store.open(redis_url) as store:
        stage.model.script, stage.model.context_window = script, WINDOW
        settings = {"llm": {"context_window": WINDOW}, "agent": {"context_tokens": WINDOW}, "limits": NO_FLOOD_LIMIT}
        settings["mcp_servers"] = {"wiki": mcp_server(stage.folder, tools)}
        async with INTERFACES[name].open(stage, settings) as person:
            cases = Cases(person, HistoryStore(store))
            await cases.ask()
            for _ in range(RUNS):
                async for timed in cases.by_installation(tools, sessions):
                    yield timed
                if (tools, sessions) == SMALL:
                    async for timed in cases.by_size():
                        yield timed
                stage.model.requests.clear()


async def table():
    random.seed(1)
    times = defaultdict(lambda: defaultdict(list))
    for tools, sessions in (SMALL, LARGE):
        with fresh_redis() as redis:
            await store_sessions(redis.url, sessions)
            for name in INTERFACES:
                async for case, seconds in time_interface(name, redis.url, tools, sessions):
                    times[case][name].append(seconds * 1000)
    for case in sorted(times, key=lambda case: re.sub(r"[\d,]+| pages?", "", case).lower().strip("`")):
        row = {name: f"{median(times[case][name]):,.0f}" if times[case][name] else "" for name in INTERFACES}
        yield {"Milliseconds": case} | row


async def start_up():
    async def command(*arguments, piped=b""):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        process = await start_command(stage, {}, *arguments, **pipes)
        printed, complaint = await process.communicate(piped)
        assert printed and not process.returncode, complaint

    async def seconds(work):
        started = time.monotonic()
        await work
        return time.monotonic() - started

    async with fresh_stage("slack") as stage:
        await store_sessions(stage.redis_url, 100_000)
        cases = {
            "`chinwag --help`": lambda: command("--help"),
            "`chinwag sessions list`, 100,000 stored": lambda: command("sessions", "list"),
            "`chinwag chat`, answering piped input": lambda: command("chat", piped=b"q1"),
            "`chinwag gateway`, until ready": lambda: stage.launch("gateway"),
            "`chinwag worker`, until ready": lambda: stage.launch("worker"),
        }
        for case, start in cases.items():
            yield {"Start": case, "Seconds": f"{median([await seconds(start()) for _ in range(3)]):.2f}"}
