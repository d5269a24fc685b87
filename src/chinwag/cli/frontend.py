"""One reply in the terminal."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from chinwag.cli.rendering import GrowingReply, printable
from chinwag.core.frontend import ApprovalRequest, Verdict

FRAME_SECONDS = 1 / 15


class TerminalFrontend:
    """Streams rendered Markdown while it is entered. To a pipe or a file, writes only the finished reply, as it is.

    Small print and questions go to `err`. `confirm` decides on the tool call that was just shown there.
    """

    def __init__(self, out: Console, err: Console, confirm: Callable[[], Awaitable[bool]]) -> None:
        self.notes: list[str] = []
        self._out, self._err, self._confirm = out, err, confirm
        self._draft = ""
        self._reply = GrowingReply()
        self._statuses: list[str] = []
        self._spinner = Spinner("dots", style="dim")
        self._live = Live(console=out, auto_refresh=False, transient=True, redirect_stderr=err.is_terminal)
        self._painter: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        self._start_painting()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_painting()

    async def update(self, draft: str) -> None:
        self._draft = draft

    async def finish(self, reply: str) -> None:
        self._draft = reply
        self._stop_painting()
        if reply and not self._out.is_terminal:
            print(printable(reply), file=self._out.file, flush=True)
        for note in self.notes:
            self._err.print(_small_print(note), soft_wrap=True)
        if self.notes and self._out.is_terminal:
            self._out.print()

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    @contextmanager
    def show_transient(self, status: str) -> Iterator[None]:
        self._statuses.append(status)
        try:
            yield
        finally:
            self._statuses.remove(status)

    async def ask_approval(self, requests: Sequence[ApprovalRequest]) -> Sequence[Verdict]:
        self._stop_painting()
        verdicts: list[Verdict] = []
        for request in requests:
            call = f"{request.tool} {json.dumps(request.arguments, indent=2, ensure_ascii=False)}"
            # Whoever approves must see every character, so invisible ones are spelt out rather than dropped.
            spelt = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in call)
            self._err.print(Text.assemble(("The model wants to run ", "yellow"), spelt), soft_wrap=True)
            verdicts.append("approved" if await self._confirm() else "denied")
        self._start_painting()
        return verdicts

    def _start_painting(self) -> None:
        if self._out.is_terminal:
            self._live.start()
            self._painter = asyncio.create_task(self._keep_painting())

    def _stop_painting(self) -> None:
        if self._painter:
            self._painter.cancel()
            self._live.update("")
            self._live.stop()
        if self._out.is_terminal:
            self._print(self._reply.advance(self._draft, whole=True))

    async def _keep_painting(self) -> None:
        while True:
            finished = self._reply.advance(self._draft)
            self._spinner.text = _small_print(" · ".join(dict.fromkeys(self._statuses))[: self._out.width // 2])
            self._live.update(Group(self._reply.preview(self._out.height - 3), self._spinner))
            self._print(finished)
            self._live.refresh()
            await asyncio.sleep(FRAME_SECONDS)

    def _print(self, blocks: list[RenderableType]) -> None:
        for block in blocks:
            self._out.print(Group(block, ""))


def _small_print(text: str) -> Text:
    return Text(printable(text), style="dim")
