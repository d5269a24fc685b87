"""The one writer of live replies: when to make the next call, and how to pay for it."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from time import monotonic
from typing import Any

from chinwag.core.errors import DeliveryError, LeaseLostError, PlatformUnavailableError, StoreError
from chinwag.core.frontend import ApprovalRequest, Verdict
from chinwag.core.platform import Ledger, ReplyOptions
from chinwag.core.rates import Claim, RateBudget
from chinwag.platforms.canvas import Call, Canvas, Page, RateLimitedError
from chinwag.platforms.pages import DraftPages, as_markdown, lay_out
from chinwag.platforms.parts import Parts, Step

log = logging.getLogger(__name__)

PLACEHOLDER = "Thinking…"
TYPING_AFTER = 1.0
TYPING_LASTS = 8.0
PLACEHOLDER_AFTER = 3.0
HEAD_START = 0.3  # of an interval, for the draft that follows the first few words
FRESH_TEXT_SECONDS = 0.3  # text comes in bursts, and a draft that is due waits this long for the next
ROOM_RECHECK_SECONDS = 1.0
FIRST_RETRY, LONGEST_RETRY, OUTAGE_SECONDS = 0.25, 15.0, 300.0
ABANDON_SECONDS = 2.0


class LiveReply:
    """The methods only note what is to be shown. One task, which is never cancelled, makes every call."""

    def __init__(self, canvas: Canvas, budget: RateBudget, ledger: Ledger, options: ReplyOptions) -> None:
        self._canvas, self._budget, self._ledger, self._options = canvas, budget, ledger, options
        self._parts = Parts(canvas, ledger)
        self.was_finished = self._parts.finished_before is not None
        self._draft_pages = DraftPages(canvas.paginate)
        self._draft = ""
        self._notes: list[str] = []
        self._statuses: list[str] = []
        self._final: list[Page] | None = None
        self._claim: Claim | None = None
        self._is_prepared = self._has_words = self._is_left = False
        self._opened_at = monotonic()
        self._drafted_at = self._typed_at = -inf
        self._failing_since: float | None = None
        self._failure: Exception | None = None
        self._typing: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        loop = asyncio.get_running_loop()
        self._closed: asyncio.Future[None] = loop.create_future()  # done once there will be no more drafts
        self._abandoned: asyncio.Future[None] = loop.create_future()
        self._task = loop.create_task(self._run())

    async def update(self, draft: str) -> None:
        if self._failure:
            raise self._failure
        self._draft = draft
        self._changed.set()

    def add_note(self, note: str) -> None:
        if note.strip() and note not in self._notes:
            self._notes.append(note)
            self._changed.set()

    @contextmanager
    def show_transient(self, status: str) -> Iterator[None]:
        self._statuses.append(status)
        self._changed.set()
        try:
            yield
        finally:
            self._statuses.remove(status)
            self._changed.set()

    async def ask_approval(self, requests: Sequence[ApprovalRequest]) -> Sequence[Verdict]:
        return await self._options.approver(requests) if self._options.approver else ["denied" for _ in requests]

    async def finish(self, reply: str) -> None:
        if texts := self._canvas.paginate(reply):
            await self._deliver(lay_out(texts, self._notes, self._options.buttons))
        else:
            await self._deliver(lay_out(self._canvas.paginate(as_markdown(self._notes)), (), self._options.buttons))

    async def repaint(self, stray: str | None) -> None:
        # Whoever finishes an unfinished reply adopts the stray, which Discord would hand back even once deleted.
        await (self._deliver(self._parts.to_repaint(stray)) if self.was_finished else self.abandon())

    async def abandon(self) -> None:
        if not self._abandoned.done():
            self._abandoned.set_result(None)
        self._close()
        # A call that lands while we still hold the lease needs no repair.
        await asyncio.wait([self._task], timeout=ABANDON_SECONDS)
        self._is_left = True

    async def _deliver(self, pages: list[Page]) -> None:
        if not self._closed.done():
            self._final, self._failing_since = pages, None
        self._close()
        await asyncio.shield(self._task)
        if self._failure:
            raise self._failure

    def _close(self) -> None:
        if not self._closed.done():
            self._closed.set_result(None)
        self._changed.set()

    async def _run(self) -> None:
        try:
            try:
                await self._write()
                self._parts.record.finished = self._final
                self._parts.save_soon()
            except LeaseLostError:
                self._claim = None  # it is the next worker's now
                raise
            except Exception as error:
                self._failure = error
            finally:
                await self._drop_claim()
                await self._parts.saved()
        except LeaseLostError as error:
            self._failure = error

    async def _write(self) -> None:
        while True:
            if self._abandoned.done():
                raise LeaseLostError
            self._changed.clear()
            try:
                if not self._is_prepared:
                    await self._hold()
                    await self._canvas.prepare()
                    self._is_prepared = True
                elif self._final is None:
                    await self._write_draft()
                elif step := self._next_step():
                    await self._pay_and_call(step.call, self._pay_in_full(step.call))
                else:
                    return
            except (RateLimitedError, PlatformUnavailableError) as error:
                await self._back_off(error)

    async def _write_draft(self) -> None:
        if not self._parts.record.ids:
            await self._keep_typing()
        first_words = bool(self._draft) and not self._has_words and not self._draft.isspace()
        waited = inf if first_words else monotonic() - self._drafted_at
        if waited < self._canvas.draft_seconds:
            await self._sleep(self._canvas.draft_seconds - waited, or_change=not self._has_words)
            if self._has_words and self._changed.is_set() and not self._closed.done():
                self._changed.clear()
                await self._sleep(FRESH_TEXT_SECONDS, or_change=True)
        elif self._parts.replaced > 1:  # each further draft would be a new message
            await self._sleep(None)
        elif not (step := self._next_step()):
            await self._sleep(None if self._parts.record.ids else self._until_next_sign(), or_change=True)
        elif step.call in ("edit", "append_stream"):
            self._claim = claim = self._claim_on("edit" if step.call == "edit" else "stop_stream")
            limits = self._canvas.limits(step.call)
            await self._pay_and_call(step.call, self._budget.spend_spare(claim, limits, min(waited, 3600)))
        elif step.call == "post" and not self._parts.record.ids:
            await self._open()
        else:
            await self._pay_and_call(step.call, self._pay_in_full(step.call))

    async def _open(self) -> None:
        """Start in the best way that is sure to have room for its last call. With none, the reply is posted whole."""
        await self._drop_claim()
        stream = self._next_step(start_stream=True)
        can_stream = stream is not None and stream.call == "start_stream"
        # A bare placeholder would rule out a stream for the words that follow.
        has_choice = can_stream or (self._parts.stream and not self._statuses and not self._draft.strip())
        is_reserved = await self._reserve("edit", within=self._canvas.draft_seconds if has_choice else None)
        if not is_reserved and can_stream and await self._reserve("stop_stream", opening="start_stream"):
            await self._call("start_stream")
        elif is_reserved or (can_stream and await self._reserve("edit")):
            await self._pay_and_call("post", self._pay_in_full("post"))
        else:
            await self._sleep(ROOM_RECHECK_SECONDS, or_change=not self._draft.strip())

    def _pages(self) -> list[Page]:
        if self._final is not None:
            return self._final
        texts, small_print = self._draft_pages.of(self._draft), self._notes + self._statuses
        if not texts and not self._statuses:
            inherited_text = self._parts.record.ids and self._drafted_at == -inf
            if inherited_text or (not self._parts.record.ids and monotonic() < self._opened_at + PLACEHOLDER_AFTER):
                return []
            small_print.append(PLACEHOLDER)
        return lay_out(texts, small_print, [self._options.stop] if self._options.stop else [])

    def _next_step(self, start_stream: bool = False) -> Step | None:
        return self._parts.next_step(self._pages(), final=self._final is not None, start_stream=start_stream)

    async def _pay_and_call(self, call: Call, payment: Coroutine[Any, Any, None]) -> None:
        """The end of the reply cuts short a draft's wait for its budget."""
        paying = asyncio.create_task(payment)
        await asyncio.wait([paying, self._interruption], return_when=asyncio.FIRST_COMPLETED)
        if not paying.cancel():
            paying.result()
            await self._call(call)

    async def _call(self, paid: Call) -> None:
        """Make the call that was paid for, with the newest text, unless that text needs another."""
        if paid in ("post", "delete"):
            await self._parts.saved()  # so that the next worker is never more than one call behind
        await self._hold()
        step = self._next_step(start_stream=paid == "start_stream")
        if not step or step.call != paid:
            return
        pages, started, posted = self._pages(), monotonic(), None
        try:
            posted = await step.run()
        finally:
            if posted:
                self._parts.save_soon(posted)
            if step.call != "find" and (self._is_left or not self._ledger.is_fresh):
                with suppress(StoreError):
                    await self._ledger.landed_late(posted)
        if step.call != "find":
            self._failing_since = None
        if step.page is None or not self._parts.shows(step.page):
            return
        if step.page == len(pages) - 1:
            self._drafted_at = started
        if pages[step.page].text and not self._has_words:
            self._has_words = True
            self._drafted_at -= HEAD_START * self._canvas.draft_seconds
            if self._options.on_first_word:
                self._options.on_first_word()

    async def _back_off(self, error: RateLimitedError | PlatformUnavailableError) -> None:
        self._failing_since = self._failing_since or monotonic()
        failing_for = monotonic() - self._failing_since
        if self._final is not None and failing_for > OUTAGE_SECONDS:
            raise DeliveryError("The platform kept failing, so the reply could not be delivered. Ask again.") from error
        if isinstance(error, RateLimitedError):
            await self._budget.pause(error.limit, error.seconds)
            await self._sleep(error.seconds)
        else:
            log.info("A call for a reply failed and will be tried again: %s", error)
            await self._sleep(min(max(FIRST_RETRY, failing_for), LONGEST_RETRY))

    def _claim_on(self, call: Call) -> Claim:
        return Claim(self._ledger.key, self._canvas.limits(call))

    async def _reserve(self, final: Call, within: float | None = None, opening: Call | None = None) -> bool:
        claim = self._claim_on(final)
        if await self._budget.reserve(claim, within=within, opening=self._canvas.limits(opening) if opening else ()):
            self._claim = claim
        return self._claim is not None

    async def _pay_in_full(self, call: Call) -> None:
        limits = self._canvas.limits(call)
        if self._claim and self._claim.final == limits:
            await self._budget.redeem(self._claim, *limits)
            self._claim = None
        else:
            await self._budget.spend(*limits)

    async def _drop_claim(self) -> None:
        if claim := self._claim:
            self._claim = None
            await self._budget.redeem(claim)

    async def _keep_typing(self) -> None:
        if monotonic() >= max(self._opened_at + TYPING_AFTER, self._typed_at + TYPING_LASTS):
            await self._hold()
            self._typed_at = monotonic()
            self._typing = asyncio.create_task(self._canvas.show_typing())  # the first words must not wait for it

    def _until_next_sign(self) -> float:
        return self._opened_at + (TYPING_AFTER if self._typed_at == -inf else PLACEHOLDER_AFTER) - monotonic()

    async def _hold(self) -> None:
        await self._ledger.hold()
        if self._abandoned.done():
            raise LeaseLostError

    @property
    def _interruption(self) -> asyncio.Future[None]:
        return self._closed if self._final is None else self._abandoned

    async def _sleep(self, seconds: float | None, *, or_change: bool = False) -> None:
        if or_change:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._changed.wait()
        else:
            await asyncio.wait([self._interruption], timeout=seconds)
