"""The `usage` command."""

from datetime import UTC, datetime, timedelta

import click

from chinwag.cli.startup import config_option, with_store

DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.option(
    "--by",
    type=click.Choice(["day", "person", "channel", "model", "tool"]),
    multiple=True,
    default=["day"],
    help="What to add up by; repeat it to combine. Default: day.",
)
@click.option("--since", type=DAY, metavar="YYYY-MM-DD", help="The first day, in UTC. Default: so as to cover 30 days.")
@click.option("--until", type=DAY, metavar="YYYY-MM-DD", help="The last day. Default: today.")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", help="Default: table.")
@config_option
def usage(by: tuple[str, ...], since: datetime | None, until: datetime | None, form: str) -> None:
    """Report spending, tokens and tool calls."""
    from chinwag.cli.report import Report

    last = (until or datetime.now(UTC)).date()
    first = since.date() if since else last - timedelta(min(29, last.toordinal() - 1))
    if first > last:
        raise click.UsageError(f"--since is after the last day, {last}.")
    if {"model", "tool"} <= set(by):
        raise click.UsageError("Models and tools have different figures. Ask for one of the two at a time.")
    report = Report(list(dict.fromkeys(by)), first, last)
    with_store(report.read)
    {"table": report.show_table, "csv": report.show_csv, "json": report.show_json}[form]()
