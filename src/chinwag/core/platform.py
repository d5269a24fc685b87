"""What the service needs of a chat platform, and what it hands to one."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from chinwag.core.events import Address, Attachment, Item, Message, Place
from chinwag.core.frontend import ApprovalRequest, Frontend, Verdict


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    standing: Literal["member", "guest", "outsider"] = "member"
    is_admin: bool = False  # of this workspace or server
    groups: frozenset[str] = frozenset()
    timezone: str | None = None
    admitted_by: str = "access.guests"  # the setting that would let them in, if they are no member


@dataclass(frozen=True)
class Button:
    """Pressing it arrives as a `Command`. `command` and `args` together stay under 90 characters."""

    label: str
    command: str
    args: str = ""
    style: Literal["plain", "primary", "danger"] = "plain"


@dataclass(frozen=True)
class CommandInfo:
    name: str
    summary: str
    argument: str = ""  # the name of its one optional argument


class Ledger(Protocol):
    """What outlives a worker of one reply, and the lease under which it is written."""

    @property
    def key(self) -> str:
        """Names the reply, the same on every worker. At most 16 letters and digits."""

    @property
    def state(self) -> str | None:
        """What was last saved, by this worker or by one before it."""

    @property
    def inherited(self) -> bool:
        """Whether an earlier worker had this job, and so may have posted without saving."""

    @property
    def is_fresh(self) -> bool:
        """Whether the lease holds by this process's own clock."""

    async def hold(self) -> None:
        """Return once the lease is fresh, or raise `LeaseLostError`. Comes right before each platform call."""

    async def save(self, state: str) -> None: ...

    async def posted_inline(self, message_id: str) -> None:
        """Note a message of ours outside its thread, so that replies to it find their conversation."""

    async def landed_late(self, stray: str | None) -> None:
        """Report a call that ended after the lease went stale, with the message that it posted, if any."""


Approver = Callable[[Sequence[ApprovalRequest]], Awaitable[Sequence[Verdict]]]


@dataclass(frozen=True)
class ReplyOptions:
    title: str = ""  # names the thread, if one has to be started
    stop: Button | None = None  # shown until the reply is finished
    buttons: Sequence[Button] = ()  # shown under the finished reply
    approver: Approver | None = None  # without one, every call is denied
    on_first_word: Callable[[], None] | None = None


class Reply(Frontend, Protocol):
    """A `Frontend` on a platform. Finishing with no text and no notes leaves no message."""

    @property
    def was_finished(self) -> bool:
        """Whether the ledger held it as finished when it was opened."""

    async def abandon(self) -> None:
        """Start no further call, leaving the reply for another worker. Does nothing once it is finished."""

    async def repaint(self, stray: str | None) -> None:
        """Show again a finished reply, and delete `stray` if it is no part of it. Leaves any other alone."""


class Receiver(Protocol):
    """The gateway, as an adapter sees it."""

    @property
    def commands(self) -> Sequence[CommandInfo]: ...

    async def accept(self, item: Item) -> None:
        """Store an event, or raise `StoreError` within 2.5 s. Duplicates and chatter are dropped here."""

    async def catch_up(self) -> None:
        """Read what recently active conversations missed. For a platform that does not redeliver after a gap."""

    def add_route(self, path: str, handler: Callable[[Any], Awaitable[Any]]) -> None:
        """Serve POSTs to `path` with an aiohttp handler."""


class Platform(Protocol):
    """An adapter, apart from its replies. A call that fails for now raises `PlatformUnavailableError`."""

    @property
    def name(self) -> str: ...

    @property
    def connected(self) -> bool:
        """Whether events can reach `listen` right now."""

    @property
    def slash_reaches_threads(self) -> bool:
        """Whether a slash command can be run inside a thread."""

    def slash_form(self, command: str) -> str:
        """How a person types `command` as a slash command."""

    async def listen(self, receiver: Receiver) -> None:
        """Pass events on until cancelled, reconnecting alone. Raises `ConfigError` if that cannot help."""

    async def look_up(self, person: str, place: Place) -> Person:
        """Cached for minutes. A failure is never cached."""

    async def is_shared(self, place: Place) -> bool:
        """With another organisation. Cached for minutes."""

    async def spell_out(self, message: Message) -> str:
        """The message's text with names for mentions and no platform markup."""

    async def read(
        self, place: Place, *, after: float = 0, before: float | None = None, limit: int = 100
    ) -> list[Message]:
        """The newest `limit` messages of a thread (root included) or channel between two times, oldest first.

        Raises `DeliveryError`, naming the fix, if the place is gone or may not be read.
        """

    async def read_one(self, address: Address, message_id: str) -> Message | None:
        """A message that sits beside the one at `address`."""

    def linked_thread(self, link: str, place: Place) -> Awaitable[Place | None]:
        """The thread that a pasted link points to, only if it is in the channel of `place`."""

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        """Raises `RefusedError` with the reason if it is larger, or cannot be had."""

    async def send_file(self, to: Address, name: str, data: bytes, *, private: bool = False) -> None:
        """With `private`, only `to.person` gets it."""

    async def tell(self, to: Address, markdown: str, buttons: Sequence[Button] = ()) -> None:
        """Say something to `to.person` alone where the platform can, else where they wrote. Never raises."""

    def open_reply(self, to: Address, ledger: Ledger, options: ReplyOptions) -> Reply: ...
