"""What is known of each conversation, beside its sessions."""

import time
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field

from chinwag.core.events import Address, Place
from chinwag.core.model import Json
from chinwag.store.connection import Store, store_errors

DAY = 86_400


class Approval(BaseModel):
    tool: str
    arguments: Json
    asker: Address
    asked_in: str  # a turn
    outcome: Literal["approved", "denied", "expired", "stopped"] | None = None
    settled_in: str = ""


class Conversation(BaseModel):
    session: str = ""
    latest: Address | None = None  # of the last question
    owner: str = ""  # who first addressed the bot here
    partner: str = ""  # who is answered without a mention
    model: str | None = None
    agent: str | None = None
    asked_at: float = 0
    reset_at: float = 0
    approvals: dict[str, Approval] = Field(default_factory=dict)

    @property
    def last_asker(self) -> str:
        return self.latest.person if self.latest else ""

    @classmethod
    def parse(cls, saved: str | None) -> "Conversation":
        return cls.model_validate_json(saved) if saved else cls()


class Conversations:
    def __init__(self, store: Store, token: str = "") -> None:
        """With a lease's `token`, a save is refused once the lease is lost."""
        self._store = store
        self._token = token

    async def get(self, *names: str) -> list[Conversation]:
        with store_errors():
            saved = await self._store.redis.mget([self._store.key("conversation", n) for n in names]) if names else []
        return [Conversation.parse(each) for each in saved]

    async def save(self, state: Conversation, by: Address, *, listed: bool = True) -> None:
        place = by.place
        lists = (f"active:{place.platform}", DAY, _recent(by), 30 * DAY) if listed else ()
        saved = state.model_dump_json(exclude_defaults=True)
        await self._store.run("conversation_save", place.conversation, self._token, saved, time.time(), *lists)

    async def recent(self, person: Address, most: int) -> list[Conversation]:
        """Where a person last spoke to the bot in a channel, newest first."""
        return await self._listed(_recent(person), most)

    async def active(self, platform: str, most: int) -> list[Conversation]:
        """Those with a question in the last day, newest first."""
        return await self._listed(f"active:{platform}", most)

    async def reset_times(self, names: Iterable[str]) -> dict[str, float]:
        distinct = list(set(names))
        return {name: state.reset_at for name, state in zip(distinct, await self.get(*distinct), strict=True)}

    async def note_reply(self, place: Place, message_id: str) -> None:
        key = self._store.key("thread-of", place.message_key(message_id))
        with store_errors():
            await self._store.redis.set(key, place.thread or "", ex=90 * DAY)

    async def threads_of_replies(self, *message_keys: str) -> list[str | None]:
        keys = [self._store.key("thread-of", each) for each in message_keys]
        with store_errors():
            return list(await self._store.redis.mget(keys)) if keys else []

    async def _listed(self, key: str, most: int) -> list[Conversation]:
        with store_errors():
            names = await self._store.redis.zrevrange(self._store.key(key), 0, most - 1)
        return [state for state in await self.get(*names) if state.latest]


def _recent(person: Address) -> str:
    return f"recent:{person.place.channel_key}:{person.person}"
