"""How the operator's commands look."""

import shutil
import sys
import textwrap
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal, TypeVar

import click
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import track
from rich.text import Text

from chinwag.cli.rendering import printable

T = TypeVar("T")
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
        hanging = margin + ("   " if line[:1].isdigit() and line[1:3] == ". " else "")
        wrapper = textwrap.TextWrapper(width, margin, hanging, break_long_words=False, break_on_hyphens=False)
        click.echo(wrapper.fill(line))


def show_table(heads: Sequence[str], rows: Iterable[Sequence[str]], figures: Container[str] = ()) -> None:
    """Columns of `figures` are aligned to the right. On a terminal, the last column is cut to fit."""
    lines = [[one_line(cell) for cell in row] for row in (heads, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    room = max(20, shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths[:-1]))
    for line in lines:
        if sys.stdout.isatty() and cell_len(line[-1]) > room:
            line[-1] = set_cell_size(line[-1], room - 1) + "…"
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (gap + it if head in figures else it + gap for it, gap, head in zip(line, gaps, heads, strict=True))
        click.secho("  ".join(cells).rstrip(), bold=line is lines[0] or None)


def with_progress(items: Sequence[T], what: str) -> Iterable[T]:
    """A bar on standard error, if that is a terminal."""
    return track(items, what, console=Console(stderr=True), transient=True) if sys.stderr.isatty() else items


@contextmanager
def working(what: str) -> Iterator[None]:
    """A spinner on standard error, if that is a terminal."""
    with Console(stderr=True).status(Text(f"{one_line(what)}…")) if sys.stderr.isatty() else nullcontext():
        yield


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
