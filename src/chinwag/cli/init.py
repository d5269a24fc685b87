"""The `init` command."""

import sys
from typing import Any

import click

from chinwag.cli.startup import config_option, config_path


@click.command()
@click.option(
    "--platform", type=click.Choice(["slack", "discord", "both"], case_sensitive=False), help="Where to chat."
)
@click.option("--model", metavar="NAME", help="Any litellm name, such as openai/gpt-5.4-mini.")
@click.option("--api-base", metavar="URL", help="The model's address, if not its provider's usual one.")
@click.option("--api-key", metavar="KEY", help="Default: the provider's usual variable.")
@click.option("--daily-cap", metavar="USD", help="What everyone together may spend in a day. Default: 100.")
@click.option("--slack-bot-token", metavar="TOKEN", help="Default: SLACK_BOT_TOKEN.")
@click.option("--slack-app-token", metavar="TOKEN", help="Default: SLACK_APP_TOKEN.")
@click.option("--discord-bot-token", metavar="TOKEN", help="Default: DISCORD_BOT_TOKEN.")
@click.option("--no-input", is_flag=True, help="Ask nothing, as when the input is not a terminal.")
@click.option("--no-check", is_flag=True, help="Save the tokens and the key without trying them.")
@click.option("--force", is_flag=True, help="Change .env and config.yaml without asking, if they exist.")
@config_option
def init(no_input: bool, **flags: Any) -> None:
    """Connect to Slack or Discord, step by step.

    Asks for whatever no flag gives, checks each token, and writes .env and config.yaml. Other users of this machine
    can see a command's flags, so on a shared one give tokens as variables or paste them when asked.
    """
    import logging

    from chinwag.cli.interview import Flags, Interview

    logging.disable(logging.ERROR)  # the findings say the same
    try:
        Interview(Flags(**flags), config_path(), asking=sys.stdin.isatty() and not no_input).run()
    except (click.Abort, KeyboardInterrupt):
        click.echo("\nStopped. Nothing was written.", err=True)
        sys.exit(130)
