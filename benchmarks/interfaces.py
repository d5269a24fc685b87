"""One person at each interface. `say` and `command` give the seconds until `ending` is there to read."""

import asyncio
import json
import os
import pty
import re
import sys
import termios
import time
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress

from chinwag import Agent, Config, LLMProvider, SharedContext, ToolRegistry
from chinwag.tools.mcp import MCPServers
from tests.support import until

PATIENCE = 60


class InChat:
    takes_files = True

    def __init__(self, stage):
        self._stage = stage
        self._last = None

    @classmethod
    @asynccontextmanager
    async def open(cls, stage, settings):
        await stage.launch(**settings)
        await stage.chat.wait_connected()
        yield cls(stage)

    async def say(self, text, ending, files=None):
        self._last = await self._stage.chat.dm(text, files=files)
        return await self._until_shown(self._last, ending)

    async def command(self, name, ending):
        return await self._until_shown(await self._stage.chat.command(name, at=self._last), ending)

    async def _until_shown(self, sent, ending):
        await self._stage.shows(sent, ending, PATIENCE)
        return max(posted.versions[-1].at for posted in self._stage.chat.replies(sent)) - sent.at


class InTerminal:
    takes_files = False

    def __init__(self, screen):
        self._screen = screen
        self._unread = []  # (when, what)

    @classmethod
    @asynccontextmanager
    async def open(cls, stage, settings):
        near, far = pty.openpty()
        termios.tcsetwinsize(far, (40, 120))
        person, loop = cls(near), asyncio.get_running_loop()
        loop.add_reader(near, person._read)
        process = await start_command(stage, settings, "chat", stdin=far, stdout=far, stderr=far)
        try:
            await person._until_shown(">")
            yield person
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
            loop.remove_reader(near)
            os.close(near)
            os.close(far)

    async def say(self, text, ending):
        started = time.monotonic()
        os.write(self._screen, f"{text}\r".encode())
        await self._until_shown(ending)
        return await self._until_shown("\x1b[?2004h") - started  # the next prompt switches pasting on

    async def command(self, name, ending):
        return await self.say(f"/{name}", ending)

    def _read(self):
        self._unread.append((time.monotonic(), os.read(self._screen, 65536).decode(errors="replace")))

    async def _until_shown(self, text):
        def find():
            seen = ""
            for number, (at, piece) in enumerate(self._unread):
                if text in (seen := seen[-100:] + re.sub(r"\x1b\[[\d;]*m", "", piece)):
                    self._unread[: number + 1] = [(at, seen.partition(text)[2])]
                    return at
            return None

        return await until(find, PATIENCE)


class InLibrary:
    """Loads the session for every turn, as a web application would. It is also its own `Frontend`."""

    takes_files = False

    def __init__(self, agent):
        self._agent = agent
        self._session_id = None

    @classmethod
    @asynccontextmanager
    async def open(cls, stage, settings):
        config = Config.model_validate(with_model(stage, settings) | {"env": {"redis_url": stage.redis_url}})
        async with (
            SharedContext.open(config) as context,
            aclosing(LLMProvider.from_config(config.llm)) as llm,
            MCPServers.open(config.mcp_servers) as servers,
        ):
            tools = ToolRegistry([*ToolRegistry.with_builtins(), *servers.tools])
            yield cls(Agent(agent_config=config.agent, llm=llm, tools=tools, context=context))

    async def say(self, text, ending):
        started = time.monotonic()
        assert ending in await (await self._session()).chat(text, self)
        return time.monotonic() - started

    async def command(self, name, ending):
        started = time.monotonic()
        if name == "reset":
            self._session_id = None
        else:
            session = await self._session()
            await {"compact": session.compact, "usage": session.get_stats, "undo": session.undo}[name]()
        return time.monotonic() - started

    async def _session(self):
        session = await self._agent.load_session(self._session_id) if self._session_id else self._agent.new_session()
        self._session_id = session.session_id
        return session

    async def update(self, draft):
        pass

    finish = update

    def add_note(self, note):
        raise AssertionError(note)

    def show_transient(self, status):
        return nullcontext()


def with_model(stage, settings):
    return settings | {"llm": stage.model.settings | settings.get("llm", {})}


async def start_command(stage, settings, *arguments, **streams):
    (stage.folder / "config.yaml").write_text(json.dumps(with_model(stage, settings)))
    env = {"PATH": os.environ["PATH"], "HOME": str(stage.folder), "REDIS_URL": stage.redis_url}
    env |= {"TERM": "xterm", "PYTHONUTF8": "1", "PROMPT_TOOLKIT_NO_CPR": "1"}
    command = (sys.executable, "-m", "chinwag", *arguments)
    return await asyncio.create_subprocess_exec(*command, cwd=stage.folder, env=env, **streams)
