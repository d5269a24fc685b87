import asyncio
import os
import signal
import sys

import psutil
import pytest
from redis import Redis

from chinwag.core.errors import ConfigError
from chinwag.store.connection import Store
from chinwag.store.embedded import embedded_redis, find_server
from tests.support import until

HOLD = """
import asyncio, pathlib, sys
from chinwag.store.embedded import embedded_redis

async def hold():
    async with embedded_redis(pathlib.Path(sys.argv[1])):
        print("up", flush=True)
        sys.stdin.read()

asyncio.run(hold())
"""


def ask(url, *command):
    with Redis.from_url(url, decode_responses=True) as client:
        return client.execute_command(*command)


def server_of(url):
    return psutil.Process(ask(url, "INFO")["process_id"])


async def another_command(data_dir):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", HOLD, data_dir, stdin=pipe, stdout=pipe)
    assert await process.stdout.readline() == b"up\n"
    return process


def stand_in(folder, version):
    program = folder / "valkey-server"
    program.write_text(f"#!/bin/sh\necho Valkey server v={version}\nexit 1\n")
    program.chmod(0o755)
    return program


@pytest.mark.parametrize("name", ["d", "a folder with 100% of #?é" + "x" * 120])
async def test_data_outlives_the_server_which_stops_with_its_last_user(tmp_path, name):
    async with embedded_redis(tmp_path / name) as url, Store.open(url) as store:
        await store.redis.set("word", "plum")
        assert await store.warnings() == []
        server = server_of(url)
    await until(lambda: not server.is_running())
    async with embedded_redis(tmp_path / name) as url:
        assert ask(url, "GET", "word") == "plum"
        assert ask(url, "INFO")["tcp_port"] == 0


async def test_commands_that_start_together_share_one_server(tmp_path):
    async def count():
        async with embedded_redis(tmp_path) as url:
            return ask(url, "INCR", "visits")

    assert sorted(await asyncio.gather(*(count() for _ in range(5)))) == [1, 2, 3, 4, 5]


async def test_the_server_outlasts_the_command_that_started_it_but_not_a_killed_last_one(tmp_path):
    first = await another_command(tmp_path)
    async with embedded_redis(tmp_path) as url:
        server = server_of(url)
        first.stdin.close()
        await first.wait()
        last = await another_command(tmp_path)
        assert server_of(url) == server
    last.kill()
    await last.wait()
    await until(lambda: not server.is_running())


async def test_a_killed_server_comes_back_with_its_data(tmp_path):
    async with embedded_redis(tmp_path) as url, Store.open(url) as store:
        await store.redis.set("word", "plum")
        server_of(url).send_signal(signal.SIGKILL)
        assert await store.redis.get("word") == "plum"


async def test_a_server_that_cannot_start_is_reported_with_its_log(tmp_path, monkeypatch):
    stand_in(tmp_path, "9.0.0")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(ConfigError, match=r"server\.log says why"):
        async with embedded_redis(tmp_path):
            pass


async def test_a_data_folder_that_cannot_be_made_names_its_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="CHINWAG_DATA_DIR"):
        async with embedded_redis(tmp_path / "file"):
            pass


async def test_with_only_an_old_server_on_path_valkey_comes_from_conda_forge(tmp_path, monkeypatch):
    old = stand_in(tmp_path, "6.0.16")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert await find_server() != old
    async with embedded_redis(tmp_path) as url:
        assert ask(url, "INFO")["server_name"] == "valkey"
