"""The `chat` command."""

import click

from chinwag.cli.startup import config_option, load_config, run


@click.command()
@click.option(
    "--resume", is_flag=False, flag_value="", metavar="[ID]", help="Go on with a session. Default: the latest one here."
)
@click.option("--yes", "-y", is_flag=True, help="Approve every tool call without asking.")
@config_option
def chat(resume: str | None, yes: bool) -> None:
    """Chat in the terminal, or answer piped input and exit."""
    from chinwag.cli.terminal import converse

    run(converse(load_config(), resume, yes))
