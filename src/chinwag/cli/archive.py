"""Listing, exporting and deleting sessions."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import click

from chinwag.cli.display import counted, show_table, with_progress
from chinwag.cli.rendering import CONTROLS, printable
from chinwag.cli.startup import program
from chinwag.core.errors import UnknownSessionError
from chinwag.features.erasure import delete_session
from chinwag.features.export import Format, export_session
from chinwag.store.catalogue import Catalogue
from chinwag.store.connection import Store
from chinwag.store.history import HistoryStore
from chinwag.store.sessions import Sessions

BATCH = 250
OPENING_CHARACTERS = 80


async def find(store: Store, session_id: str | None) -> str:
    """The id, if such a session is stored. Without one, the latest."""
    if session_id is None:
        if not (newest := await Catalogue(store).newest(1)):
            raise UnknownSessionError("No session is stored yet.")
        return newest[0][0]
    if await Sessions(store).conversation_of(session_id) is None:
        raise UnknownSessionError(f"There is no session {session_id!r}. `{program()} sessions list` shows them.")
    return session_id


async def show_list(store: Store, limit: int, person: str | None, as_json: bool) -> None:
    catalogue, rows = Catalogue(store), []
    found = await catalogue.newest(limit + 1 if limit else None, person)
    shown = found[: limit or None]
    for start in with_progress(range(0, len(shown), BATCH), "Reading"):
        batch = shown[start : start + BATCH]
        for (name, at), entry in zip(batch, await catalogue.openings([name for name, _ in batch]), strict=True):
            who = entry.speaker if entry else None
            row = {"id": name, "active": datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")}
            row |= {"person": who.id if who else "", "name": who.name if who else ""}
            rows.append(row | {"opening": entry.text[:OPENING_CHARACTERS] if entry else ""})
    if as_json:
        click.echo(json.dumps(rows, indent=2))
    elif rows:
        cells = ([it["id"], it["active"][:16].replace("T", " "), it["name"][:20], it["opening"]] for it in rows)
        show_table(["Session", "Active (UTC)", "Started by", "First question"], cells)
    else:
        click.echo("No session holds that person." if person else "No session is stored yet.", err=True)
    if len(found) > len(shown):
        click.echo("There are more. --limit 0 lists all.", err=True)


async def exported(store: Store, session_id: str, form: Format) -> str:
    """Safe to print. JSON spells out what a terminal would obey, and Markdown leaves it out."""
    text = await export_session(HistoryStore(store), session_id, form)
    return CONTROLS.sub(lambda it: f"\\u{ord(it[0]):04x}", text) if form == "json" else printable(text)


async def export_to(store: Store, session_ids: Sequence[str], form: Format, folder: Path) -> None:
    named = [await find(store, each) for each in dict.fromkeys(session_ids)]
    written = 0
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise click.ClickException(f"{folder} is not empty. Name a new folder.")
        folder.chmod(0o700)
        for session_id in with_progress(named or [name for name, _ in await Catalogue(store).newest()], "Exporting"):
            try:
                text = await exported(store, session_id, form)
            except UnknownSessionError:  # deleted meanwhile
                continue
            (folder / f"{quote(session_id, safe='')}.{form}").write_text(text, encoding="utf-8")
            written += 1
    except OSError as error:
        raise click.ClickException(f"Cannot write in {folder}: {error.strerror}. Name another folder.") from None
    click.echo(f"Wrote {counted(written, 'session')} to {folder}.")


async def delete(store: Store, session_ids: Sequence[str]) -> None:
    """Deletes none if any is unknown."""
    for session_id in [await find(store, each) for each in session_ids]:
        await delete_session(store, session_id)
