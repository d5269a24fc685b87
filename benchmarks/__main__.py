"""Times Chinwag from outside, on the simulators, and prints the tables of docs/performance.md as Markdown."""

import resource

import click
import uvloop

from benchmarks import capacity, features, streaming

TABLES = {
    "start-up": features.start_up,
    "features": features.table,
    "streaming": streaming.table,
    "workers": capacity.workers,
    "storage": capacity.storage,
}


async def print_table(rows):
    """Each row is a dict, whose keys head the columns."""
    has_head = False
    async for row in rows:
        if not has_head:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
            has_head = True
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(TABLES)))
def main(names):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    for name in names or TABLES:
        print(f"\n## {name.capitalize()}\n")
        uvloop.run(print_table(TABLES[name]()))


main()
