import asyncio
import json
import logging
import os
import pty
import re
import signal
import sys
from contextlib import suppress
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from chinwag.cli.main import main
from tests.sims.model import ModelSim
from tests.support import until

PIPE = asyncio.subprocess.PIPE


@pytest.fixture
async def launch(tmp_path):
    """Start `chinwag` in an empty home, with only the variables given."""
    started = []

    async def start(*args, stdin=PIPE, stdout=PIPE, stderr=PIPE, **variables):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TERM": "xterm", "PYTHONUTF8": "1"} | variables
        streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        command = [sys.executable, "-m", "chinwag", *args]
        started.append(await asyncio.create_subprocess_exec(*command, cwd=tmp_path, env=env, **streams))
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@pytest.fixture
def chinwag(launch):
    """Run `chinwag` to its end, and give its status, output and errors."""

    async def run(*args, piped=b"", **variables):
        process = await launch(*args, **variables)
        out, err = await process.communicate(piped)
        assert b"Traceback" not in err, err.decode()
        return process.returncode, out.decode(), err.decode()

    return run


@pytest.fixture
async def model(tmp_path):
    async with ModelSim() as sim:
        (tmp_path / "config.yaml").write_text(json.dumps({"llm": sim.settings}))
        yield sim


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """The variables of an empty home, for commands that run inside the test's process."""
    monkeypatch.chdir(tmp_path)
    with patch.dict(os.environ, {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}, clear=True):
        yield os.environ


@pytest.fixture
def invoke(environment, monkeypatch):
    """Like `chinwag`, but quicker, on a thread of this process."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # only the main thread may
    monkeypatch.setattr(logging.root, "handlers", [])  # commands replace them

    async def run(*args, piped=None):
        with patch.dict(os.environ):
            result = await asyncio.to_thread(CliRunner().invoke, main, args, piped, catch_exceptions=False)
        logging.disable(logging.NOTSET)
        return result.exit_code, result.stdout, result.stderr

    return run


class Screen:
    def __init__(self):
        self.near, self.far = pty.openpty()
        self.unread = self.everything = ""
        asyncio.get_running_loop().add_reader(self.near, self._read)

    def _read(self):
        text = os.read(self.near, 65536).decode(errors="replace")
        self.unread += text
        self.everything += text

    def type(self, keys):
        os.write(self.near, keys.encode())

    async def shows(self, text):
        await until(lambda: text in re.sub(r"\x1b\[[\d;?]*\w", "", self.unread), timeout=90)
        self.unread = self.unread.partition(text)[2]


@pytest.fixture
async def screen():
    it = Screen()
    yield it
    asyncio.get_running_loop().remove_reader(it.near)
    os.close(it.near)
    os.close(it.far)
