"""The `chat` command."""

import io
import sys

import click

from chinwag.cli.startup import config_option, load_config, program, run


@click.command()
@click.option(
    "--resume", is_flag=False, flag_value="", metavar="[ID]", help="Go on with a session. Default: the latest one here."
)
@click.option("--yes", "-y", is_flag=True, help="Approve every tool call without asking.")
@config_option
def chat(resume: str | None, yes: bool) -> None:
    """Chat in the terminal, or answer piped input and exit."""
    config = load_config()
    question = None if sys.stdin.isatty() else _read_piped(config.limits.message_characters)
    from chinwag.cli.terminal import Terminal

    terminal = Terminal(config, resume, yes)
    sys.exit(run(terminal.answer_once(question)) if question else run(terminal.converse(), reads_keys=True))


def _read_piped(limit: int) -> str:
    text = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace").read(limit + 1)
    if len(text) > limit:
        raise click.ClickException(
            f"The input is over {limit:,} characters. Shorten it, or raise limits.message_characters."
        )
    if "\0" in text:
        raise click.ClickException("The input is not UTF-8 text. Convert it first, for example with iconv.")
    if not text.strip():
        raise click.ClickException(f'There is no input to answer. Try: echo "Say hello" | {program()} chat')
    return text.strip()
