"""The `chinwag` command. Every module that it loads for `--help` imports what is heavy inside its functions."""

import pkgutil
import signal
import sys
from typing import Any

import click

from chinwag.cli.startup import config_option, load_config, program

COMMANDS = {
    "init": "chinwag.cli.init:init",
    "doctor": "chinwag.cli.doctor:doctor",
    "chat": "chinwag.cli.chat:chat",
    "serve": "chinwag.cli.serve:serve",
    "gateway": "chinwag.cli.serve:gateway",
    "worker": "chinwag.cli.serve:worker",
    "sessions": "chinwag.cli.sessions:sessions",
    "usage": "chinwag.cli.usage:usage",
    "forget": "chinwag.cli.sessions:forget",
    "manifest": "chinwag.cli.printouts:manifest",
    "schema": "chinwag.cli.printouts:schema",
    "completion": "chinwag.cli.printouts:completion",
}

CONNECT_STEPS = """\
No Slack or Discord token is set, so this chat is in the terminal. To connect:
  1. Run `{program} init`, which helps you make the app and saves its tokens.
  2. Run `{program}` again, and mention the bot in a channel.
"""


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            from chinwag.core.errors import ChinwagError, ConfigError

            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, ChinwagError | ConfigError):
                raise click.ClickException(str(error)) from None
            raise


@click.group(cls=Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="chinwag", message="chinwag %(version)s")
@config_option
@click.pass_context
def main(ctx: click.Context) -> None:
    """An LLM assistant that a team shares in Slack and Discord.

    With no command, it serves if a platform's token is set, and otherwise opens a chat in the terminal.
    """
    if ctx.invoked_subcommand:
        return
    serving = load_config().env.has_platform
    if not serving:
        click.secho(CONNECT_STEPS.format(program=program()), err=True, dim=True)
    ctx.invoke(pkgutil.resolve_name(COMMANDS["serve" if serving else "chat"]))
