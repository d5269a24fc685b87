"""The one owner of Redis connections, key names and scripts."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any
from urllib.parse import unquote, urlsplit

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis, Sentinel
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import SentinelConnectionPool
from redis.backoff import ExponentialBackoff

from chinwag.config import Config
from chinwag.core.errors import ConfigError, LeaseLostError, StoreError
from chinwag.store.embedded import embedded_redis

FORMAT = 1
CONNECTIONS = 32
SCRIPTS = files("chinwag.store") / "lua"
# A server that answers but takes no write for now: it lacks replicas or disk, runs a slow script, or was demoted.
PASSING_REFUSALS = ("NOREPLICAS", "MISCONF", "BUSY ", "UNBLOCKED force")
UNREACHABLE = "Redis cannot be reached. Try again in a moment."


class Store:
    """Commands are retried for about half a minute, so every one of them must be safe to run twice."""

    def __init__(self, url: str, prefix: str, retries: int) -> None:
        # redis-py types each reply as "awaitable or not", and copies a bound method together with its object.
        self.redis: Any = _client(url, retries, lambda error: self._note(error))
        self.failed_at = 0.0
        """When a command last found Redis away. A server that came back may lack the writes before then."""
        self._tag = f"{{{prefix}}}"

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, prefix: str = "chinwag") -> AsyncIterator["Store"]:
        probe, store = cls(url, prefix, retries=0), cls(url, prefix, retries=60)
        async with probe.redis:
            await probe._check_format(url)
        async with store.redis:
            yield store

    @classmethod
    @asynccontextmanager
    async def from_config(cls, config: Config) -> AsyncIterator["Store"]:
        """Open `REDIS_URL`, or else the embedded server."""
        url = config.env.redis_url
        server = nullcontext(url.get_secret_value()) if url else embedded_redis(config.env.chinwag_data_dir)
        async with server as address, cls.open(address, config.key_prefix) as store:
            yield store

    def key(self, *parts: str) -> str:
        return f"{self._tag}:v{FORMAT}:{':'.join(parts)}"

    async def run(self, script: str, *args: str | bytes | float) -> Any:
        """Run `lua/<script>.lua`. It names its keys as `P .. 'name'`; the hash tag keeps them on one node."""
        source, digest = _script(script)
        with store_errors():
            try:
                return await self.redis.evalsha(digest, 1, self.key(), *args)
            except exceptions.NoScriptError:  # loading it first would fail if the server restarted in between
                return await self.redis.eval(source, 1, self.key(), *args)

    async def check(self) -> None:
        """Raise `StoreError` unless Redis takes a write right now."""
        try:
            with store_errors():
                async with asyncio.timeout(1.5):
                    await self.redis.set(self.key("probe"), 1, ex=10)
        except TimeoutError:
            raise StoreError(UNREACHABLE) from None

    async def warnings(self) -> list[str]:
        """Server settings that can lose our data, each with its fix."""
        try:
            info = await self.redis.info()
        except exceptions.ResponseError:
            return ["Redis does not allow INFO. Check that it has appendonly yes and maxmemory-policy noeviction."]
        found = []
        if info.get("maxmemory") and info.get("maxmemory_policy", "noeviction") != "noeviction":
            found.append(
                f"Redis evicts keys when it is full (maxmemory-policy {info['maxmemory_policy']}), which can lose "
                "conversations or double replies. Set maxmemory-policy to noeviction."
            )
        if not info.get("aof_enabled"):
            found.append(
                "Redis keeps no append-only file, so a restart loses everything since its last snapshot, if it takes "
                "any. Set appendonly to yes."
            )
        return found

    def _note(self, error: Exception) -> bool:
        """Tell whether to try again."""
        if passing := _is_passing(error):
            self.failed_at = time.time()
        return passing

    async def _check_format(self, url: str) -> None:
        address = urlsplit(url).netloc.rpartition("@")[2] or urlsplit(url).path
        key = f"{self._tag}:format"
        try:
            async with asyncio.timeout(10):
                while (stored := await self._read_when_loaded(key)) == "":
                    await asyncio.sleep(0.2)
                if stored is None:
                    with suppress(exceptions.OutOfMemoryError):  # `check` reports that, for as long as it lasts
                        await self.redis.set(key, FORMAT, nx=True)
        except exceptions.AuthenticationError:
            raise ConfigError(
                f"Redis at {address} refused the password. Give REDIS_URL as redis://:PASSWORD@HOST:PORT."
            ) from None
        except TypeError as error:
            raise ConfigError(f"REDIS_URL has an option after its `?` that is not known ({error}).") from None
        except (exceptions.RedisError, OSError) as error:
            raise ConfigError(
                f"Cannot reach Redis at {address} ({str(error) or 'no answer'}). Start it, or correct REDIS_URL."
            ) from None
        if stored and int(stored) > FORMAT:
            raise ConfigError(
                f"The data in Redis has format {stored}, and this Chinwag knows only format {FORMAT}. "
                "Nothing was changed. Upgrade Chinwag."
            )

    async def _read_when_loaded(self, key: str) -> Any:
        try:
            return await self.redis.get(key)
        except exceptions.BusyLoadingError:
            return ""


@contextmanager
def store_errors() -> Iterator[None]:
    """Turn redis-py's errors into ours."""
    try:
        yield
    except exceptions.OutOfMemoryError:
        raise StoreError("Redis is full. An operator must raise its maxmemory, or set retention_days.") from None
    except exceptions.RedisError as error:
        if _is_passing(error):
            raise StoreError(UNREACHABLE) from error
        if str(error).startswith("FENCED"):
            raise LeaseLostError from None
        raise


def _is_passing(error: Exception) -> bool:
    away = exceptions.ConnectionError | exceptions.TimeoutError | exceptions.ReadOnlyError | exceptions.MasterDownError
    return isinstance(error, away) or str(error).startswith(PASSING_REFUSALS)


@cache
def _script(script: str) -> tuple[str, str]:
    """A script's text, after the files that its `-- uses NAME` lines name, and the digest that Redis knows it by."""
    text = (SCRIPTS / f"{script}.lua").read_text(encoding="utf-8")
    used = [line.split()[-1] for line in text.splitlines() if line.startswith("-- uses ")]
    source = "\n".join(["local P = KEYS[1]", *((SCRIPTS / f"{name}.lua").read_text("utf-8") for name in used), text])
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()


def _client(url: str, retries: int, is_retryable: Callable[[Exception], bool]) -> Redis:
    options: dict[str, Any] = {
        "decode_responses": True,
        "socket_timeout": 5,
        "socket_connect_timeout": 3,
        "retry": Retry(ExponentialBackoff(cap=0.5, base=0.02), retries, (exceptions.RedisError,), is_retryable),
    }
    try:
        if "+sentinel" in urlsplit(url).scheme:
            return _sentinel_client(url, options)
        settings: dict[str, Any] = dict(parse_url(url))
    except ValueError:
        raise ConfigError(
            "REDIS_URL is not a Redis address. Write it as redis://HOST:PORT, rediss://HOST:PORT for TLS, "
            "unix:///PATH, or redis+sentinel://HOST:PORT,HOST:PORT/NAME."
        ) from None
    # Either option would change the shape of replies.
    settings = {name: value for name, value in settings.items() if name not in ("protocol", "legacy_responses")}
    pool = BlockingConnectionPool(max_connections=CONNECTIONS, timeout=None, **settings | options)
    return _cancellable(Redis.from_pool(pool))


def _cancellable(client: Redis) -> Redis:
    """redis-py sends through `asyncio.wait_for`, which on Python 3.11 can swallow a cancellation, and so a stop."""

    class Connection(client.connection_pool.connection_class):  # type: ignore[name-defined, misc]
        socket_timeout: float | None

        async def send_packed_command(self, command: Any, check_health: bool = True) -> None:
            seconds, self.socket_timeout = self.socket_timeout, None
            try:
                async with asyncio.timeout(seconds):
                    await super().send_packed_command(command, check_health)
            except TimeoutError:
                raise exceptions.TimeoutError("Timeout writing to socket") from None
            finally:
                self.socket_timeout = seconds

    client.connection_pool.connection_class = Connection
    return client


class _WaitingSentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    """The Sentinel pool alone raises when every connection is in use."""


def _sentinel_client(url: str, options: dict[str, Any]) -> Redis:
    parts = urlsplit(url)
    name, _, database = parts.path.strip("/").partition("/")
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    if not name:
        raise ValueError("no service name")
    query: dict[str, Any] = dict(parse_url(f"redis://?{parts.query}"))
    tls = {key: value for key, value in query.items() if key.startswith("ssl_")}
    tls |= {"ssl": True} if parts.scheme.startswith("rediss") else {}
    sentinel = Sentinel(
        [(host.hostname or "", host.port or 26379) for host in hosts],
        sentinel_kwargs={"password": query.get("sentinel_password"), "socket_timeout": 1, "retry": None, **tls},
    )
    login = {"username": unquote(parts.username or "") or None, "password": unquote(parts.password or "") or None}
    options |= login | tls | {"db": int(database or 0), "max_connections": CONNECTIONS, "timeout": None}
    client = sentinel.master_for(name, connection_pool_class=_WaitingSentinelPool, **options)

    class Connection(client.connection_pool.connection_class):  # type: ignore[name-defined, misc]
        async def _connect(self) -> None:
            """redis-py alone would retry a command at the address of the primary that has died."""
            self.host, self.port = await self.connection_pool.get_master_address()
            await super()._connect()

    client.connection_pool.connection_class = Connection
    return _cancellable(client)
