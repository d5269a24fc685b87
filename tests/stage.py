"""The whole bot between a simulated platform, a scripted model and a real Redis."""

import asyncio
import json
import os
import re
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from chinwag.config import Config
from chinwag.service.main import serve
from tests.sims.discord import DiscordSim
from tests.sims.model import Answer, ModelSim
from tests.sims.slack import SlackSim
from tests.support import free_port, until

SIMULATORS = {"slack": SlackSim, "discord": DiscordSim}


def echo(request):
    """Answers "q7" with "a7."."""
    return Answer(" ".join(f"a{n}." for n in re.findall(r"\bq(\d+)\b", request.new_text)) or "ok")


def calling(*tools):
    """Calls `tools` when told to "go", then says "finished."; otherwise echoes."""

    def script(request):
        if request.after_tools:
            return Answer("finished.")
        return Answer(tools=tools) if re.search(r"\bgo\b", request.new_text) else echo(request)

    return script


class Stage:
    """`start` runs the bot inside the test's own process, and `launch` as a process that can be killed."""

    def __init__(self, chat, model, redis_url, folder):
        self.chat, self.model, self.redis_url, self.folder = chat, model, redis_url, folder
        self.settings = {chat.name: {"rate_limit_scale": 1 if chat.rate_limits else 1000}}
        self.env = {"REDIS_URL": redis_url, "HOST": "127.0.0.1", **chat.env}
        self.ports = []
        self._running = []
        self._processes = []

    async def start(self, roles=("gateway", "worker"), **settings):
        whole, env = self._prepare(settings)
        config = Config.model_validate(whole | {"env": {name.lower(): value for name, value in env.items()}})
        leaving = asyncio.Event()
        task = asyncio.create_task(serve(config, roles, leaving))
        self._running.append((task, leaving))
        await self._wait_until_ready(self.ports[-1], lambda: task.done() and (task.result(), "it ended"))
        return config

    async def launch(self, role="serve", **settings):
        whole, env = self._prepare(settings)
        port = self.ports[-1]
        (self.folder / f"{port}.yaml").write_text(json.dumps(whole))
        with (self.folder / "log").open("ab") as log:
            env |= {"PATH": os.environ["PATH"], "HOME": str(self.folder), "CHINWAG_CONFIG": f"{port}.yaml"}
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-m", "chinwag", role, cwd=self.folder, env=env, stdout=log, stderr=log
            )
        self._processes.append(process)
        await self._wait_until_ready(port, lambda: process.returncode is not None and self.log)
        return process

    async def stop(self):
        """Stop what `start` began, as SIGTERM would."""
        running, self._running = self._running, []
        for task, leaving in running:  # one by one, as they share litellm's connections
            leaving.set()
            await task

    async def close(self):
        for process in self._processes:
            if process.returncode is None:
                process.kill()
            await process.wait()
        await self.stop()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def offer_orders(self):
        """Offer the writing tool `shop__order`, whose call lasts until the file that its `wait_for` names exists."""
        (self.folder / "tools.json").write_text(json.dumps([{"name": "order", "inputSchema": {"type": "object"}}]))
        (self.folder / "calls").touch()
        script = Path(__file__).parent / "tools" / "stdio_server.py"
        self.settings["mcp_servers"] = {"shop": {"command": sys.executable, "args": [str(script), str(self.folder)]}}

    @property
    def orders(self):
        """The arguments of each call that has started."""
        return [json.loads(line)["arguments"] for line in (self.folder / "calls").read_text().splitlines()]

    def everything(self, sent):
        return "\n".join(f"{posted.text}\n{posted.small_print}" for posted in self.chat.replies(sent))

    async def shows(self, sent, text, timeout=30):
        """Wait for `text` in an answer to `sent`, small print included, with no Stop button left."""

        def is_shown():
            running = any("Stop" in posted.buttons for posted in self.chat.replies(sent))
            return text in self.everything(sent) and not running

        try:
            await until(is_shown, timeout)
        except AssertionError:
            raise AssertionError(f"{text!r} is not in {self.everything(sent)!r}") from None
        return sent

    async def button(self, sent, label):
        offered = await until(lambda: [p for p in self.chat.replies(sent) if any(label in b for b in p.buttons)])
        return offered[-1]

    def asked(self, marker):
        """The last request whose new text held `marker`."""
        return [request for request in self.model.requests if re.search(rf"\b{marker}\b", request.new_text)][-1]

    async def get(self, path, port=None):
        """The status and the body of a GET to the newest process."""
        reader, writer = await asyncio.open_connection("127.0.0.1", port or self.ports[-1])
        writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        head, _, body = (await reader.read()).decode().partition("\r\n\r\n")
        writer.close()
        return int(head.split()[1]), body

    def _prepare(self, settings):
        self.settings |= settings
        self.ports.append(free_port())
        llm = {"model": "openai/gpt-4o-mini", "api_base": self.model.url, "api_key": "sk-test"}
        return self.settings | {"llm": llm | self.settings.get("llm", {})}, self.env | {"PORT": str(self.ports[-1])}

    async def _wait_until_ready(self, port, ended):
        async def is_ready():
            assert not ended(), ended()
            try:
                return (await self.get("/readyz", port))[0] == 200
            except OSError:
                return False

        await until(is_ready, 120)


@asynccontextmanager
async def open_stage(platform, redis_url, folder, **options):
    async with AsyncExitStack() as stack:
        chat = await stack.enter_async_context(SIMULATORS[platform](**options))
        model = await stack.enter_async_context(ModelSim())
        model.script = echo
        stage = Stage(chat, model, redis_url, folder)
        stack.push_async_callback(stage.close)
        yield stage
