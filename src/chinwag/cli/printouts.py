"""Commands that print something for another program to read."""

import json
from urllib.parse import urlsplit

import click

from chinwag.cli.startup import config_option, load_config, program


@click.command()
@click.option("--url", metavar="URL", help="The bot's public address, to receive events over HTTP, not Socket Mode.")
@click.option("--link", is_flag=True, help="Print a link to Slack's page for a new app, with the manifest filled in.")
@config_option
def manifest(url: str | None, link: bool) -> None:
    """Print the Slack app's manifest for these settings."""
    from chinwag.platforms.slack import manifest as slack

    if url is not None:
        if not url.startswith("https://") or not urlsplit(url).hostname:
            raise click.BadParameter("Slack needs one such as https://bot.example.com.", param_hint="--url")
        url = url.rstrip("/").removesuffix(slack.EVENTS_PATH) + slack.EVENTS_PATH
    config = load_config()
    click.echo(slack.create_app_link(config, url) if link else json.dumps(slack.manifest(config, url), indent=2))


@click.command()
def schema() -> None:
    """Print the JSON Schema of config.yaml, for editors."""
    from chinwag.config.schema import schema_text

    click.echo(schema_text(), nl=False)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands.

    Put `eval "$(chinwag completion bash)"` in ~/.bashrc, the same with zsh in ~/.zshrc, or
    `chinwag completion fish | source` in config.fish.
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, program(), "_CHINWAG_COMPLETE").source())
