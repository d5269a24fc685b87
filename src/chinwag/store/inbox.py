"""The way in to the queue: one inbox for each conversation, and timers that fill them."""

import time
from collections.abc import Sequence

import orjson
from pydantic import TypeAdapter

from chinwag.core.events import Command, Deletion, Edit, Item, Message, Place
from chinwag.store.connection import Store, store_errors

ITEM: TypeAdapter[Item] = TypeAdapter(Item)


class Inboxes:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def put(self, item: Item, *, only_if_joined: bool = False, aside: bool = False) -> bool:
        """Queue an item unless it was seen before. One put `aside` waits for neither its conversation nor a slot."""
        conversation, key = item.address.place.conversation, _key(item)
        stamped = isinstance(item, Message) or (isinstance(item, Command) and item.via == "typed")
        inbox, key = (f"{conversation}#{item.id}", f"{key}#") if aside else (conversation, key)
        order, joined = f"{item.at:.6f}" if stamped else "", conversation if only_if_joined else ""
        return bool(await self._store.run("queue_put", inbox, key, item.model_dump_json(), order, joined))

    async def amend(self, item: Edit | Deletion) -> None:
        target = item.message.id if isinstance(item, Edit) else item.address.message_id or ""
        keys = item.address.place.message_key(target), f"{_key(item)}:{item.kind}"
        await self._store.run("queue_amend", *keys, item.model_dump_json(), int(isinstance(item, Deletion)))

    async def was_seen(self, item: Item) -> bool:
        key = self._store.key("seen", _key(item))
        with store_errors():
            return bool(await self._store.redis.exists(key, f"{key}#"))

    async def set_timer(self, name: str, due: float, item: Item) -> None:
        """Put `item` in its inbox at `due`, instead of whatever the timer of this name held."""
        held = orjson.dumps([item.address.place.conversation, _key(item), item.model_dump_json()])
        await self._store.run("timer_set", name, due, held)

    async def cancel_timer(self, name: str) -> None:
        await self._store.run("timer_set", name)

    async def running(self, place: Place) -> tuple[str, str] | None:
        """The turn that runs in a conversation, and whom it answers."""
        with store_errors():
            turn, asker = await self._store.redis.hmget(self._store.key("job", place.conversation), "turn", "asker")
        return (turn, asker) if turn else None

    async def stop(self, place: Place, turn: str) -> None:
        await self._store.run("queue_stop", place.conversation, turn)

    async def clear_before(self, command: Command) -> None:
        await self._store.run("queue_clear", command.address.place.conversation, _key(command))

    async def within_allowance(self, items: Sequence[Item], per_minute: int) -> int:
        """How many of one person's items, from the first on, are within their flood limit."""
        sent = (field for item in items for field in (item.id, item.at))
        return int(await self._store.run("flood", items[0].address.person_key, per_minute, *sent))

    async def first_in_a_while(self, what: str, seconds: int) -> bool:
        with store_errors():
            return bool(await self._store.redis.set(self._store.key("once", what), 1, nx=True, ex=seconds))

    async def backlog(self) -> tuple[int, float]:
        """How many conversations wait for a worker, and the longest wait in seconds."""
        key = self._store.key("waiting")
        with store_errors():
            oldest = await self._store.redis.zrange(key, 0, 0, withscores=True)
            return await self._store.redis.zcard(key), max(time.time() - oldest[0][1], 0) if oldest else 0


def _key(item: Item) -> str:
    return item.address.place.message_key(item.id)
