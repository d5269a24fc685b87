"""A session as plain text. Only headings start at the margin, so no message can pass for another."""

import asyncio
import time
from collections.abc import Iterable

import click

from chinwag.cli.archive import find
from chinwag.cli.display import one_line
from chinwag.cli.rendering import printable
from chinwag.core.errors import UnknownSessionError
from chinwag.core.history import Draft
from chinwag.core.log import Entry, last_exchange, standing, text_of
from chinwag.store.connection import Store
from chinwag.store.history import HistoryStore
from chinwag.store.sessions import Sessions

POLL_SECONDS = 0.5


class Transcript:
    def __init__(self) -> None:
        self._finished: set[str] = set()
        self._open: Draft | None = None

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.kind in ("message", "overheard"):
                who = f"{entry.speaker.name} ({entry.speaker.id})" if entry.speaker else entry.role
                calls = (f"→ {it['function']['name']} {it['function']['arguments']}" for it in entry.tool_calls)
                text = "\n".join(filter(None, [entry.text, text_of([*entry.attached]), *calls]))
                self._write(Draft(entry.id, text, ended=True), who, entry.at)

    def add_draft(self, draft: Draft) -> None:
        if draft.text and draft.message_id not in self._finished:
            self._write(draft, "assistant", time.time())

    def _write(self, draft: Draft, who: str, at: float) -> None:
        text = draft.text
        if self._open and self._open.message_id == draft.message_id and text.startswith(self._open.text):
            text = text.removeprefix(self._open.text)
        else:
            heading = f"{time.strftime('%F %T', time.gmtime(at))} {one_line(who)}"
            click.echo(("\n\n" if self._open else "") + click.style(heading, bold=True), nl=False)
            text = f"\n{text}"
        click.echo(printable(text).replace("\n", "\n  ") + ("\n\n" if draft.ended else ""), nl=False)
        self._open = None if draft.ended else draft
        if draft.ended:
            self._finished.add(draft.message_id)


async def show(store: Store, session_id: str | None) -> None:
    session_id = await find(store, session_id)
    click.secho(f"Session {one_line(session_id)}, with times in UTC.\n", dim=True, err=True)
    Transcript().add(standing(await HistoryStore(store).read_log(session_id)))


async def follow(store: Store, session_id: str | None) -> None:
    """Drafts are published. Questions and tool results are not, so the log is polled for those."""
    session_id, history, transcript = await find(store, session_id), HistoryStore(store), Transcript()
    click.secho(f"Following {one_line(session_id)}, with times in UTC. Ctrl-C leaves.\n", dim=True, err=True)
    log = await history.read_log(session_id)
    position, log = len(log), standing(log)
    transcript.add(log[last_exchange(log) :])
    drafts = history.follow(session_id)
    coming = asyncio.ensure_future(anext(drafts))
    try:
        while await Sessions(store).conversation_of(session_id) is not None:
            arrived, _ = await asyncio.wait([coming], timeout=POLL_SECONDS)
            transcript.add(entries := await history.read_log(session_id, position))
            position += len(entries)
            if arrived:
                transcript.add_draft(coming.result())
                coming = asyncio.ensure_future(anext(drafts))
    finally:
        coming.cancel()
        await asyncio.wait([coming])
    raise UnknownSessionError("The session was deleted.")
