"""Small things that many tests need."""

import asyncio
import inspect
import shutil
import socket
import subprocess
import time


def free_port():
    """Left in TIME_WAIT, so that for a minute the system gives it to no other test, yet a server can bind it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


async def until(condition, timeout=30):
    """Wait for `condition()`, which may be async, to be true, and give its value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"not within {timeout} s: {inspect.getsource(condition).strip()}"
        await asyncio.sleep(0.02)


class RedisServer:
    """A real server of the test's own, which keeps its data in `folder` across `kill` and `start`."""

    def __init__(self, folder, *options, launch_as=()):
        self.folder, self.options, self.launch_as, self.port = folder, options, launch_as, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    def start(self):
        binary = shutil.which("valkey-server") or shutil.which("redis-server")
        settings = ["--bind", "127.0.0.1", "--port", str(self.port), "--appendonly", "yes", "--save", ""]
        command = [binary, *self.launch_as, *settings, *self.options]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.01)
        raise AssertionError("Redis did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def sentinel_for(primary, folder, *settings):
    """A Sentinel that knows `primary` as "main". It is yet to be started."""
    lines = f"sentinel monitor main 127.0.0.1 {primary.port} 1", "sentinel down-after-milliseconds main 2000"
    (folder / "sentinel.conf").write_text("\n".join([*lines, "sentinel failover-timeout main 5000", *settings, ""]))
    return RedisServer(folder, "--appendonly", "no", launch_as=("sentinel.conf", "--sentinel"))


async def expire_leases(store):
    """Make every held conversation look abandoned, without the wait."""
    async for stream in store.redis.scan_iter(store.key("*"), _type="stream"):
        for held in await store.redis.xpending_range(stream, "workers", "-", "+", 1000):
            await store.redis.xclaim(stream, "workers", held["consumer"], 0, [held["message_id"]], idle=60_000)


async def is_idle(store):
    """Whether no turn waits or runs."""
    return not await store.redis.keys(store.key("job", "*"))
