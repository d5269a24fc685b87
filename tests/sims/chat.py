"""What the Slack and Discord simulators share. Times are `time.monotonic()`."""

import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from aiohttp import web

from tests.support import until


@dataclass(frozen=True)
class Sent:
    """Something that a person did: a message, a command or a click. `channel` and `user` are ids."""

    id: str
    channel: str
    thread: str | None  # the conversation's root message; None in a flat DM
    user: str
    at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Version:
    """One state of a bot's message, as a reader sees it."""

    at: float
    text: str
    small_print: str = ""
    buttons: tuple[str, ...] = ()  # their labels


@dataclass(eq=False)
class Posted:
    """A message of the bot's, with every edit since."""

    id: str
    channel: str
    thread: str | None
    versions: list[Version] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    pings: set[str] = field(default_factory=set)  # "everyone", "here", "channel", and ids of people and groups
    private: bool = False
    deleted: bool = False

    @property
    def text(self):
        return self.versions[-1].text

    @property
    def small_print(self):
        return self.versions[-1].small_print

    @property
    def buttons(self):
        return self.versions[-1].buttons

    def show(self, text, small_print="", buttons=()):
        self.versions.append(Version(time.monotonic(), text, small_print, tuple(buttons)))


class ChatSim:
    """A platform on loopback. A subclass gives `routes()`, `sockets`, `drop_sockets()` and `replies(sent)`."""

    def __init__(self, *, rate_limits=False, latency=0):
        self.rate_limits, self.latency = rate_limits, latency
        self.posted = []
        self.violations = []
        self.rate_limited = 0
        self.calls = Counter()  # by method or route
        self._failures = defaultdict(deque)
        self._chance = None
        self._buckets = {}

    async def __aenter__(self):
        app = web.Application(client_max_size=2**28)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self.drop_sockets()
        await self._runner.cleanup()

    async def wait_connected(self, count=1):
        await until(lambda: self.sockets >= count, timeout=120)

    def screen(self, sent):
        return "\n".join(message.text for message in self.replies(sent))

    def fail(self, action, times=1, status=500, applied=False):
        """Fail the next calls to "post", "edit" or "look_up"; with `applied`, after they took effect."""
        self._failures[action].extend([(status, applied)] * times)

    def fail_randomly(self, share, random):
        """Fail that share of those calls from now on, half of them after they took effect."""
        self._chance = share, random

    def next_failure(self, action):
        """The `(status, applied)` with which this call is to fail, if it is."""
        if self._failures[action]:
            return self._failures[action].popleft()
        if action and self._chance:
            share, random = self._chance
            if random.random() < share:
                return random.choice((500, 503)), random.random() < 0.5
        return None

    def throttle(self, bucket, per_second, burst):
        """Take a call from a token bucket and give 0, or count a refusal and give the seconds to wait."""
        if not self.rate_limits:
            return 0
        now = time.monotonic()
        tokens, then = self._buckets.get(bucket, (burst, now))
        tokens = min(burst, tokens + (now - then) * per_second)
        if tokens < 1:
            self.rate_limited += 1
            return (1 - tokens) / per_second
        self._buckets[bucket] = tokens - 1, now
        return 0
