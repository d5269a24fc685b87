"""The messages that make up one reply, and the next call that brings them closer to what they should show."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from pydantic import TypeAdapter

from chinwag.core.errors import DeliveryError, LeaseLostError, PlatformUnavailableError, StoreError
from chinwag.core.platform import Ledger
from chinwag.platforms.canvas import Call, Canvas, NativeStream, Page, UneditableError

log = logging.getLogger(__name__)

CLOSING_FENCE = re.compile(r"\n[ \t]*(?:`{3,}|~{3,})\Z")


@dataclass
class Record:
    """What the ledger keeps."""

    ids: list[str] = field(default_factory=list)
    surplus: list[str] = field(default_factory=list)  # ids still to be deleted
    posts: int = 0  # numbers the next post's key, so that no key names two messages
    streaming: bool = False  # whether the first message may be an open stream
    finished: list[Page] | None = None


RECORD = TypeAdapter(Record)


class Step(NamedTuple):
    """One platform call. `run` gives the id of the message that it added, if any."""

    call: Call
    run: Callable[[], Awaitable[str | None]]
    page: int | None = None  # the page that it shows


class Parts:
    def __init__(self, canvas: Canvas, ledger: Ledger) -> None:
        self._canvas, self._ledger = canvas, ledger
        self.record = RECORD.validate_json(ledger.state) if ledger.state else Record()
        self.finished_before, self.record.finished = self.record.finished, None
        self.stream = (
            None if ledger.inherited or ledger.state else canvas.stream
        )  # None once it is no longer worth starting one
        self.replaced = 0  # how often a message took no more edits
        self._shown: dict[str, Page] = {}  # leaves out a message whose content is in doubt
        self._may_have_posted = self._must_look = ledger.inherited
        self._saving: asyncio.Task[None] | None = None

    def next_step(self, pages: Sequence[Page], *, final: bool, start_stream: bool = False) -> Step | None:
        ids = self.record.ids
        if self._must_look:
            return Step("find", self._find)
        if not pages and not final:
            return None
        if self.record.streaming and self._canvas.stream:
            return self._stream_step(self._canvas.stream, pages, final)
        for index, page in enumerate(pages):
            if index < len(ids):
                if self._shown.get(ids[index]) != page:
                    return Step("edit", partial(self._edit, index, page), index)
            elif start_stream and self.stream and not final and len(pages) == 1 and page.text:
                return Step("start_stream", partial(self._start_stream, self.stream, _unclosed(page)), index)
            else:
                return Step("post", partial(self._post, page), index)
        self._retire(len(pages))
        return Step("delete", self._delete) if self.record.surplus else None

    def shows(self, index: int) -> bool:
        """Whether the content of a message is known."""
        return index < len(self.record.ids) and self.record.ids[index] in self._shown

    def to_repaint(self, stray: str | None) -> list[Page]:
        if stray and stray not in self.record.ids:
            self.record.surplus.append(stray)
        self.record.finished = self.finished_before
        return self.finished_before or []

    def save_soon(self, posted: str | None = None) -> None:
        self._saving = asyncio.create_task(self._save(self._saving, posted))

    async def saved(self) -> None:
        if self._saving:
            await self._saving

    async def _save(self, earlier: asyncio.Task[None] | None, posted: str | None) -> None:
        seemed_in_time = self._ledger.is_fresh
        try:
            if earlier:
                await earlier
            await self._ledger.save(RECORD.dump_json(self.record).decode())
            if posted and self._canvas.inline:
                await self._ledger.posted_inline(posted)
        except StoreError as error:
            log.warning("A reply's message ids were not saved: %s", error)
        except LeaseLostError:
            if posted and seemed_in_time:
                with suppress(StoreError):
                    await self._ledger.landed_late(posted)
            raise

    def _stream_step(self, stream: NativeStream, pages: Sequence[Page], final: bool) -> Step | None:
        shown = self._shown.get(self.record.ids[0])
        if not (shown and pages and pages[0].text.startswith(shown.text)):
            return Step("stop_stream", partial(self._stop_stream, stream, None))
        if final or len(pages) > 1:
            return Step("stop_stream", partial(self._stop_stream, stream, Page(pages[0].text, pages[0].small_print)), 0)
        if len(text := _unclosed(pages[0])) > len(shown.text):
            return Step("append_stream", partial(self._append, stream, text), 0)
        return None

    @property
    def _key(self) -> str:
        return f"{self._ledger.key}-{self.record.posts}"

    async def _find(self) -> str | None:
        found = None
        with suppress(DeliveryError):  # not being allowed to read is no reason not to write
            found = await self._canvas.find(self._key)
        self._must_look = found is not None and self._ledger.inherited
        if found:
            self.record.streaming |= self.record.posts == 0 and self._canvas.stream is not None
            self._add(found, None)
            self._may_have_posted = self._must_look
        return found

    async def _post(self, page: Page) -> str | None:
        return await self._create(self._canvas.post(page, self._key), page)

    async def _start_stream(self, stream: NativeStream, text: str) -> str | None:
        self.stream = None
        posted = await self._create(stream.start(text, self._key), Page(text))
        self.record.streaming = posted is not None
        return posted

    async def _create(self, call: Awaitable[str | None], page: Page) -> str | None:
        try:
            posted = await call
        except PlatformUnavailableError:
            self._may_have_posted = self._must_look = True
            raise
        if posted:
            # A platform that knows the key may have answered with the earlier message, unchanged.
            self._add(posted, None if self._may_have_posted else page)
            self._may_have_posted = False
        return posted

    def _add(self, message_id: str, page: Page | None) -> None:
        self.stream = None
        self.record.ids.append(message_id)
        self.record.posts += 1
        if page:
            self._shown[message_id] = page

    async def _edit(self, index: int, page: Page) -> None:
        message_id = self.record.ids[index]
        if not await self._change(message_id, page, self._canvas.edit(message_id, page)):
            self.replaced += 1
            self._retire(index)  # with those after it, to keep the pages in order

    async def _append(self, stream: NativeStream, text: str) -> None:
        message_id = self.record.ids[0]
        await self._change(message_id, Page(text), stream.append(message_id, self._unsent(text)))

    async def _stop_stream(self, stream: NativeStream, page: Page | None) -> None:
        """Without `page`, what the message ends up showing is left to an edit."""
        message_id = self.record.ids[0]
        text, small_print = (self._unsent(page.text), page.small_print) if page else ("", ())
        await self._change(message_id, page, stream.stop(message_id, text, small_print))
        self.record.streaming = False

    def _unsent(self, text: str) -> str:
        return text.removeprefix(self._shown[self.record.ids[0]].text)

    async def _change(self, message_id: str, page: Page | None, call: Awaitable[None]) -> bool:
        """Whether the message could still be changed."""
        try:
            await call
        except UneditableError:
            self._shown.pop(message_id, None)
            return False
        except PlatformUnavailableError:
            self._shown.pop(message_id, None)
            raise
        if page:
            self._shown[message_id] = page
        else:
            self._shown.pop(message_id, None)
        return True

    def _retire(self, first: int) -> None:
        if retired := self.record.ids[first:]:
            self.record.surplus += retired
            del self.record.ids[first:]
            self.save_soon()

    async def _delete(self) -> None:
        try:
            await self._canvas.delete(self.record.surplus[-1])
        except (DeliveryError, UneditableError) as error:
            log.warning("A surplus part of a reply could not be deleted: %s", error)
        self.record.surplus.pop()


def _unclosed(page: Page) -> str:
    """A stream cannot take back the fence that closes a draft's code block, so that waits for the text after it."""
    return CLOSING_FENCE.sub("", page.text)
