"""The message that a model is writing, saved in batches for whoever follows it."""

import asyncio
from contextlib import suppress

from chinwag.core.errors import LeaseLostError, StoreError
from chinwag.core.history import Draft, History

WATCHED_SECONDS = 0.1
UNWATCHED_SECONDS = 1.5


class OpenStream:
    def __init__(self, history: History, session_id: str, message_id: str) -> None:
        self.message_id = message_id
        self.text = ""
        self._history = history
        self._session_id = session_id
        self._saver: asyncio.Task[None] | None = None

    def add(self, chunk: str) -> None:
        self.text += chunk
        if self._saver is None:
            self._saver = asyncio.create_task(self._keep_saved())

    def drop(self) -> None:
        if self._saver:
            self._saver.cancel()

    async def end(self, text: str) -> None:
        self.drop()
        await self._history.save_draft(self._session_id, Draft(self.message_id, text, ended=True))

    async def _keep_saved(self) -> None:
        saved, watched = "", True
        # The loop meets the same failure when it stores the message, and reports it.
        with suppress(StoreError, LeaseLostError):
            while True:
                await asyncio.sleep(WATCHED_SECONDS if watched else UNWATCHED_SECONDS)
                if saved is not self.text:
                    saved = self.text
                    watched = await self._history.save_draft(self._session_id, Draft(self.message_id, saved))
