"""A real Redis or Valkey in the data folder, which runs for as long as any command uses it.

Each command holds a shared lock on `users.lock`. The keeper, a small process that belongs to none of them, stops the
server once it gets that lock for itself. The kernel drops a dead process's locks, so this holds after `kill -9` too.
"""

import asyncio
import fcntl
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote

from platformdirs import user_cache_path

from chinwag.core.errors import ConfigError

OLDEST_VERSION = 7
LONGEST_SOCKET_PATH = 100  # bytes; the kernel's limit is 104 or 108
START_SECONDS = 60
SETTINGS = {
    "port": "0",
    "unixsocket": "redis.sock",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "save": "",
    # Redis and Valkey cannot read each other's snapshots, and either may be the one on PATH next time.
    "aof-use-rdb-preamble": "no",
}


@asynccontextmanager
async def embedded_redis(data_dir: Path) -> AsyncIterator[str]:
    """Start the data folder's server or join it, and give its URL."""
    folder = data_dir.absolute() / "redis"
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            users = stack.enter_context((folder / "users.lock").open("a"))
        except OSError as error:
            raise ConfigError(
                f"Cannot keep data in {data_dir}: {error.strerror}. Set CHINWAG_DATA_DIR to a folder you can write to."
            ) from None
        address = folder / SETTINGS["unixsocket"]
        if len(bytes(address)) > LONGEST_SOCKET_PATH:
            shortcut = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))) / "redis"
            shortcut.symlink_to(folder)
            address = shortcut / address.name
        while not _try_lock(users, fcntl.LOCK_SH):  # a keeper is just stopping the server
            await asyncio.sleep(0.02)
        if not _listens(address):
            await _start(await find_server(), folder, address)
        yield f"unix://{quote(str(address))}"


async def find_server() -> Path:
    """The server's program: from PATH if it is recent enough, else from conda-forge."""
    for program in filter(None, map(shutil.which, ("valkey-server", "redis-server"))):
        banner = await asyncio.to_thread(subprocess.run, [program, "--version"], capture_output=True, text=True)
        if (version := re.search(r"v=(\d+)", banner.stdout)) and int(version[1]) >= OLDEST_VERSION:
            return Path(program).absolute()
    home = user_cache_path("chinwag") / "valkey"
    try:
        home.mkdir(parents=True, exist_ok=True)
        with (home / "install.lock").open("a") as lock:
            while not _try_lock(lock, fcntl.LOCK_EX):
                await asyncio.sleep(0.1)
            if not (home / "installed").exists():
                await _install(home)
                (home / "installed").touch()
    except Exception as error:  # rattler's errors share no base class
        raise ConfigError(
            f"Could not install Valkey from conda-forge ({str(error).strip().splitlines()[0]}). "
            f"Install Valkey or Redis {OLDEST_VERSION} or later yourself, or set REDIS_URL."
        ) from None
    return home / "env" / "bin" / "valkey-server"


async def _install(home: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    print("Downloading Valkey (about 20 MB) from conda-forge, to keep conversations in.", file=sys.stderr)
    records = await solve(
        ["conda-forge"],
        ["valkey-server >=9,<10"],
        gateway=Gateway(cache_dir=home / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, home / "env", cache_dir=home / "packages", show_progress=False)
    shutil.rmtree(home / "index", ignore_errors=True)


async def _start(program: Path, folder: Path, address: Path) -> None:
    log = folder / "server.log"
    started = False
    for _ in range(START_SECONDS * 50):
        if _listens(address):
            return
        # The keeper and the server inherit this lock: a second server on the same files would corrupt them.
        with (folder / "server.lock").open("a") as lock:
            if _try_lock(lock, fcntl.LOCK_EX):
                if started:
                    break
                await asyncio.to_thread(_launch_keeper, program, log, lock)
                started = True
        await asyncio.sleep(0.02)
    raise ConfigError(f"The embedded {program.name} did not start. {log} says why. Fix that, or set REDIS_URL.")


def _launch_keeper(program: Path, log: Path, lock: IO[str]) -> None:
    keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))]
    options = [word for name, value in SETTINGS.items() for word in (f"--{name}", value)]
    with log.open("w") as output:
        subprocess.run(
            [*keeper, program, *options],
            cwd=log.parent,
            stdin=lock,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _listens(address: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(address)) == 0


if __name__ == "__main__":
    try:
        print(asyncio.run(find_server()).parent)
    except ConfigError as error:
        sys.exit(str(error))
