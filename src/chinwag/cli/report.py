"""Usage, added up and printed."""

import csv
import json
import sys
from collections import defaultdict
from collections.abc import Callable
from datetime import date, timedelta

import click

from chinwag.cli.display import one_line, show_table, with_progress
from chinwag.core.model import Json
from chinwag.features.usage import KEPT_DAYS, UsageRow, read_usage, today
from chinwag.store.catalogue import Catalogue
from chinwag.store.connection import Store

LABELS: dict[str, Callable[[UsageRow], str]] = {
    "day": lambda row: row.day.isoformat(),
    "person": lambda row: row.person,
    # With its platform, a Discord id is not rounded by a spreadsheet.
    "channel": lambda row: f"{row.workspace.partition(':')[0]}:{row.channel}",
    "model": lambda row: row.name,
    "tool": lambda row: row.name,
}
FIGURES = {
    "model": ("calls", "input_tokens", "cached_tokens", "output_tokens", "cost", "unpriced_calls"),
    "tool": ("calls", "failures", "seconds"),
}
BAR_WIDTH = 20


class Report:
    def __init__(self, by: list[str], first: date, last: date) -> None:
        self._by, self._first, self._last = by, first, last
        self._kind = "tool" if "tool" in by else "model"
        self._labels = [each for label in by for each in (("person", "name") if label == "person" else (label,))]
        self._figures = FIGURES[self._kind]
        self._rows: list[Json] = []

    async def read(self, store: Store) -> None:
        totals: defaultdict[tuple[str, ...], Json] = defaultdict(lambda: dict.fromkeys(self._figures, 0))
        kept = (today() - timedelta(ago) for ago in range(KEPT_DAYS + 1))
        for day in with_progress([day for day in kept if self._first <= day <= self._last], "Reading"):
            for used in await read_usage(store, day, day):
                if used.kind == self._kind:
                    total = totals[tuple(LABELS[label](used) for label in self._by)]
                    for figure in self._figures:
                        total[figure] += getattr(used, figure)
        rows: list[Json] = [
            dict(zip(self._by, labels, strict=True)) | _rounded(total) for labels, total in totals.items()
        ]
        people = list({row["person"] for row in rows if "person" in row})
        names = {person: await Catalogue(store).name_of(person) for person in with_progress(people, "Finding names")}
        for row in rows:
            row["name"] = names.get(row.get("person", ""))
        rows.sort(key=lambda row: (row.get("day", ""), -(row.get("cost") or 0), -row["calls"]))
        self._rows = [{column: row[column] for column in (*self._labels, *self._figures)} for row in rows]

    def show_json(self) -> None:
        click.echo(json.dumps(self._rows, indent=2))

    def show_csv(self) -> None:
        names = [label for label in self._labels if label != "day"]
        writer = csv.DictWriter(sys.stdout, [*self._labels, *self._figures], quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows(row | {name: _as_text(row[name]) for name in names} for row in self._rows)

    def show_table(self) -> None:
        period = f"from {self._first} to {self._last} (UTC)"
        if not self._rows:
            click.echo(f"No {self._kind} calls {period}.")
            return
        total = _rounded({figure: sum(row[figure] or 0 for row in self._rows) for figure in self._figures})
        weight = "cost" if total.get("cost") else "calls"
        most = max(row[weight] or 0 for row in self._rows)
        lines = [
            [*(row[label][:40] for label in self._labels), *_cells(row).values(), _bar((row[weight] or 0) / most)]
            for row in self._rows
        ]
        lines.append(["Total", *[""] * len(self._labels[1:]), *_cells(total).values(), ""])
        click.echo(f"{self._kind.title()} calls {period}\n")
        show_table([*map(str.title, self._labels), *_cells(total), ""], lines, figures=_cells(total))
        if unpriced := total.get("unpriced_calls"):
            click.echo(f"\nCalls with no known price, which the cost leaves out: {unpriced:,}")


def _rounded(figures: Json) -> Json:
    """A cost of which nothing is known is None, not 0."""
    rounded = {name: round(it, 6) if name in ("cost", "seconds") else round(it) for name, it in figures.items()}
    return rounded | ({"cost": None} if rounded.get("unpriced_calls") == rounded["calls"] else {})


def _cells(row: Json) -> dict[str, str]:
    calls = {"Calls": f"{row['calls']:,}"}
    if "seconds" in row:
        return calls | {"Failed": f"{row['failures']:,}", "Mean time": f"{row['seconds'] / row['calls']:,.2f} s"}
    cost = row["cost"]
    dollars = "unknown" if cost is None else "<$0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"
    return calls | {"Tokens": f"{row['input_tokens'] + row['output_tokens']:,}", "Cost": dollars}


def _bar(share: float) -> str:
    whole, eighths = divmod(round(share * BAR_WIDTH * 8), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths]


def _as_text(name: str) -> str:
    """A spreadsheet may read anything that does not start with a letter as a formula, a number or a date."""
    name = one_line(name)
    return name if not name or name[0].isalpha() else f"'{name}"
