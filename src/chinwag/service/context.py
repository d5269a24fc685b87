"""What the sessions of one process share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from chinwag.config import Config
from chinwag.store.connection import Store
from chinwag.store.history import HistoryStore


@dataclass(frozen=True)
class SharedContext:
    config: Config
    store: Store
    history_store: HistoryStore

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config) -> AsyncIterator["SharedContext"]:
        async with Store.from_config(config) as store:
            yield cls(config, store, HistoryStore(store))
