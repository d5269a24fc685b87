"""The commands that read and erase what is stored."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from chinwag.cli.startup import config_option, program, with_store

if TYPE_CHECKING:
    from chinwag.features.export import Format

latest_or_id = click.argument("session_id", metavar="[ID]", required=False)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@click.group()
@config_option
def sessions() -> None:
    """List, read, follow, export and delete stored sessions."""


@sessions.command("list")
@click.option("--limit", "-n", type=click.IntRange(0, 10**9), default=20, metavar="N", help="Default: 20. 0 is all.")
@click.option("--person", metavar="ID", help="Only those in which this person wrote, as in slack:U012ABCDEF.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
@config_option
def list_sessions(limit: int, person: str | None, as_json: bool) -> None:
    """List sessions, the most recently active first."""
    from chinwag.cli import archive

    with_store(lambda store: archive.show_list(store, limit, person, as_json))


@sessions.command()
@latest_or_id
@config_option
def show(session_id: str | None) -> None:
    """Print a session, by default the latest."""
    from chinwag.cli import transcript

    with_store(lambda store: transcript.show(store, session_id))


@sessions.command()
@latest_or_id
@config_option
def tail(session_id: str | None) -> None:
    """Follow a session live, by default the latest.

    Prints the last exchange, then each message as it is written, until Ctrl-C.
    """
    from chinwag.cli import transcript

    with suppress(KeyboardInterrupt):
        with_store(lambda store: transcript.follow(store, session_id))


@sessions.command()
@click.argument("session_ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every stored session.")
@click.option("--format", "form", type=click.Choice(["md", "json"]), default="md", help="Default: md, for Markdown.")
@click.option(
    "--to",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new or empty folder, which gets a file for each session.",
)
@config_option
def export(session_ids: tuple[str, ...], everything: bool, form: Format, folder: Path | None) -> None:
    """Write sessions as Markdown or JSON."""
    from chinwag.cli import archive

    if bool(session_ids) == everything:
        raise click.UsageError("Give either sessions' ids or --all.")
    if folder:
        with_store(lambda store: archive.export_to(store, session_ids, form, folder))
    elif len(session_ids) == 1:
        click.echo(with_store(lambda store: archive.exported(store, session_ids[0], form)), nl=False)
    else:
        raise click.UsageError("More than one session needs a folder. Pass --to FOLDER.")


@sessions.command()
@click.argument("session_ids", metavar="ID...", nargs=-1, required=True)
@yes_option
@config_option
def delete(session_ids: tuple[str, ...], yes: bool) -> None:
    """Delete sessions and their files for good."""
    from chinwag.cli import archive
    from chinwag.cli.display import counted

    distinct = list(dict.fromkeys(session_ids))
    _agree_to_erase(f"Delete {counted(len(distinct), 'session')} for good?", yes)
    with_store(lambda store: archive.delete(store, distinct))
    click.echo(f"Deleted {counted(len(distinct), 'session')}.")


@click.command()
@click.argument("person")
@yes_option
@config_option
def forget(person: str, yes: bool) -> None:
    """Erase a person's messages, files, memories and schedules.

    PERSON is an id with its platform, such as slack:U012ABCDEF. `chinwag usage --by person` lists them with names.
    """
    from chinwag.features.erasure import erase_person

    _agree_to_erase(f"Erase all that is stored of {person!r}, for good?", yes)
    erased = with_store(lambda store: erase_person(store, person.strip()))
    if not (erased.sessions or erased.memories or erased.schedules):
        click.echo(f"Nothing was stored of {person!r}. Check the id against `{program()} usage --by person`.")
    else:
        click.echo(f"Erased. Sessions: {erased.sessions}, memories: {erased.memories}, schedules: {erased.schedules}.")


def _agree_to_erase(question: str, yes: bool) -> None:
    from chinwag.service import logs

    if not yes:
        click.confirm(question, abort=True, err=True)
    click.echo("Erasing…", err=True)
    logs.set_up("WARNING")  # the audit lines show the progress
