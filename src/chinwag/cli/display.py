"""How the operator's commands look."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal

import click
from rich.console import Console
from rich.text import Text

from chinwag.cli.rendering import printable

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str = ""
    """What was found and, if that is wrong, the fix."""


def show_finding(finding: Finding) -> None:
    status = click.style(f"{finding.status:<8}", fg=COLOURS[finding.status])
    is_short = finding.status == "ok" and finding.detail
    click.echo(f"{status}{one_line(finding.name)}{f': {one_line(finding.detail)}' if is_short else ''}")
    if finding.status != "ok":
        say(finding.detail, indent=8)


def say(text: str, indent: int = 0) -> None:
    """Wrap between words only, so that a link stays whole."""
    width, margin = min(shutil.get_terminal_size().columns, 100), " " * indent
    for line in printable(text).split("\n"):
        hanging = margin + ("   " if line[:1].isdigit() and line[1:2] == "." else "")
        options = {"initial_indent": margin, "subsequent_indent": hanging}
        click.echo(textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False, **options))  # type: ignore[arg-type]


@contextmanager
def working(what: str) -> Iterator[None]:
    """A spinner on standard error, if that is a terminal."""
    with Console(stderr=True).status(Text(f"{one_line(what)}…")) if sys.stderr.isatty() else nullcontext():
        yield


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
