import asyncio
import json
import os
import sys
from contextlib import suppress

import pytest

from tests.sims.model import ModelSim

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
