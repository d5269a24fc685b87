"""What arrives from a platform or a timer, as it waits in a conversation's inbox."""

import time
from typing import Annotated, Literal

from pydantic import BaseModel, Field


class Place(BaseModel, frozen=True):
    """One conversation: a thread, a DM, or a channel that is answered inline."""

    platform: str
    workspace: str  # the Slack workspace or Discord server; "dm" for a Discord DM
    channel: str  # for a thread, the channel that holds it
    thread: str | None = None  # a message at the top of a channel is the root of a thread of its own
    is_dm: bool = False
    shared: bool = False  # with another organisation
    private_thread: bool = False  # has fewer readers than its channel

    @property
    def channel_key(self) -> str:
        return f"{self.platform}:{self.workspace}:{self.channel}"

    @property
    def audience(self) -> str:
        """The same for all places that have the same readers."""
        return self.conversation if self.private_thread else self.channel_key

    @property
    def conversation(self) -> str:
        return f"{self.channel_key}:{self.thread or ''}"

    def message_key(self, message_id: str) -> str:
        return f"{self.channel_key}:{message_id}"


class Address(BaseModel, frozen=True):
    """Who did something and where, which is also where the answer goes."""

    place: Place
    person: str
    message_id: str | None = None  # the person's message, or ours that holds the button they pressed
    in_thread: bool = False  # whether that message sits inside `place.thread`, rather than in the channel
    reply_token: str | None = None  # lets the adapter answer a slash command or a click in private

    @property
    def person_key(self) -> str:
        return f"{self.place.platform}:{self.person}"


class Attachment(BaseModel, frozen=True):
    name: str
    size: int
    source: str  # whatever the adapter needs to download it


class _Item(BaseModel, frozen=True):
    id: str  # the same on every delivery of the same event
    address: Address
    at: float = Field(default_factory=time.time)


class Message(_Item, frozen=True):
    """`id` is the platform's id of the message and `at` is its timestamp there. `text` lacks our own mention."""

    kind: Literal["message"] = "message"
    text: str
    author_name: str = ""  # if the event carries it
    from_bot: bool = False
    from_us: bool = False  # only in what `Platform.read` gives
    mentions_us: bool = False
    mentions_others: bool = False
    replies_to: str | None = None
    replies_to_us: bool = False
    attachments: list[Attachment] = []
    unreadable: str | None = None  # why the platform withheld the text, and what to do about it


class Command(_Item, frozen=True):
    """A slash command, a shortcut, a typed command or a pressed button."""

    kind: Literal["command"] = "command"
    name: str
    args: str = ""
    via: Literal["slash", "typed", "button"] = "slash"


class Edit(_Item, frozen=True):
    """`id` differs for each edit of a message."""

    kind: Literal["edit"] = "edit"
    message: Message


class Deletion(_Item, frozen=True):
    """Of `address.message_id`. `address.person` may be empty."""

    kind: Literal["deletion"] = "deletion"


class Decision(_Item, frozen=True):
    """On a tool call that waits for approval."""

    kind: Literal["decision"] = "decision"
    approval: str
    outcome: Literal["approved", "denied", "expired", "stopped"]  # `stopped` is for every call that waits


class ScheduledRun(_Item, frozen=True):
    kind: Literal["scheduled"] = "scheduled"
    schedule: str


class Repaint(_Item, frozen=True):
    """A worker that had lost its lease saw one of its calls land, so the reply may show stale text."""

    kind: Literal["repaint"] = "repaint"
    reply: str
    stray: str | None = None  # the message that the late call posted


Item = Annotated[Message | Command | Edit | Deletion | Decision | ScheduledRun | Repaint, Field(discriminator="kind")]
