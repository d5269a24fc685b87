"""Small collections that belong to one DM or channel, such as its memories and its schedules."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel

from chinwag.store.connection import Store, store_errors


class Record(BaseModel, frozen=True):
    id: str  # short enough to type
    person: str  # who made it, with the platform
    at: float


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Shelf(Generic[R]):
    store: Store
    kind: type[R]
    name: str

    async def add(self, audience: str, record: R, most: int) -> bool:
        """False if there is no room. A record that has the same id stays as it is."""
        key = f"{self.name}:{audience}"
        return bool(await self.store.run("bounded_add", key, record.id, record.model_dump_json(), most))

    async def of(self, audience: str) -> list[R]:
        """Oldest first."""
        with store_errors():
            saved = await self.store.redis.hvals(self.store.key(self.name, audience))
        return sorted(map(self.kind.model_validate_json, saved), key=lambda record: (record.at, record.id))

    async def remove(self, audience: str, record: R) -> None:
        with store_errors():
            await self.store.redis.hdel(self.store.key(self.name, audience), record.id)

    async def made_by(self, person: str) -> list[tuple[str, R]]:
        """Each with its audience. This scans every key."""
        audiences = [audience async for audience in names_under(self.store, self.name)]
        return [(each, record) for each in audiences for record in await self.of(each) if record.person == person]


async def names_under(store: Store, kind: str) -> AsyncIterator[str]:
    """What follows `kind:` in every key that starts so. One may come twice."""
    start = store.key(kind, "")
    with store_errors():
        async for key in store.redis.scan_iter(f"{start}*", count=5000):
            yield key.removeprefix(start)
