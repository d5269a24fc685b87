"""What the reply writer needs of a platform."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from chinwag.core.platform import Button
from chinwag.core.rates import Limit

Call = Literal["post", "find", "edit", "delete", "start_stream", "append_stream", "stop_stream"]


@dataclass(frozen=True)
class Page:
    """One message's worth of a reply."""

    text: str  # from `Canvas.paginate`; may be empty if there is small print
    small_print: tuple[str, ...] = ()  # plain and untrusted; the writer keeps it to 400 characters in all
    buttons: tuple[Button, ...] = ()


class RateLimitedError(Exception):
    def __init__(self, limit: Limit, seconds: float) -> None:
        self.limit, self.seconds = limit, seconds


class UneditableError(Exception):
    """The message takes no more edits or appends, but a new one can be posted."""


class Canvas(Protocol):
    """The messages of one reply. Each call is one attempt, which the writer has paid for.

    A call raises `RateLimitedError` on a 429, `PlatformUnavailableError` if it may or may not have taken effect, and
    `DeliveryError` if there is nowhere to write. Content that is refused is sent again in a plainer form.
    """

    @property
    def draft_seconds(self) -> float:
        """The shortest useful time between two drafts."""

    @property
    def inline(self) -> bool:
        """Whether the reply stands in the channel although its conversation has a thread id. Known once prepared."""

    @property
    def stream(self) -> "NativeStream | None": ...

    def paginate(self, markdown: str) -> list[str]:
        """Make Markdown safe and right for the platform, in pieces that leave room for small print."""

    def limits(self, call: Call) -> Sequence[Limit]:
        """What one such call spends, the scarcest limit first."""

    async def prepare(self) -> None:
        """Make the place ready, such as by starting its thread. Comes first, and is safe to repeat."""

    async def show_typing(self) -> None:
        """Pays for itself, and never raises."""

    async def post(self, page: Page, key: str) -> str:
        """Post a message marked with `key`, which has at most 25 characters, and give its id."""

    async def find(self, key: str) -> str | None:
        """The message that an unclear post or stream start left under `key`, if it took effect."""

    async def edit(self, message_id: str, page: Page) -> None: ...

    async def delete(self, message_id: str) -> None:
        """A message that is already gone is no error."""


class NativeStream(Protocol):
    """Grows one message by appending, on budgets apart from those of edits."""

    async def start(self, text: str, key: str) -> str | None:
        """Give the new message's id, or None if it cannot be streamed here."""

    async def append(self, message_id: str, text: str) -> None: ...

    async def stop(self, message_id: str, text: str, small_print: Sequence[str]) -> None:
        """Add the last text. Raises `UneditableError` if the stream had already ended."""
