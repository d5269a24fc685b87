"""What the person at the terminal types."""

import sys
import termios
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output

from chinwag.core.platform import CommandInfo


class Keyboard:
    def __init__(self) -> None:
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self._messages: PromptSession[str] = PromptSession(
            [("bold ansicyan", "> ")],
            complete_while_typing=False,
            reserve_space_for_menu=5,
            key_bindings=keys,
            output=create_output(always_prefer_tty=True),
        )

    def complete(self, commands: Sequence[CommandInfo]) -> None:
        summaries = {f"/{command.name}": command.summary for command in commands} | {"/quit": "Leave the chat"}
        self._messages.completer = WordCompleter(list(summaries), meta_dict=summaries, sentence=True)

    async def read_message(self) -> str | None:
        """The next thing to send, or `None` to leave."""
        while True:
            try:
                text = (await self._messages.prompt_async(handle_sigint=False)).strip()
            except EOFError:
                return None
            except KeyboardInterrupt:  # never leaves: it may have been meant for a reply that had just ended
                continue
            if text:
                return None if text in ("/quit", "/exit") else text

    async def confirm(self) -> bool | None:
        """Yes, no, or `None` for Ctrl-C."""
        # What was typed before the call was shown is no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        clear_typeahead(self._messages.input)
        question: PromptSession[str] = PromptSession("Approve? [y/N] ", output=self._messages.output)
        try:
            return (await question.prompt_async(handle_sigint=False)).strip().lower() in ("y", "yes")
        except (EOFError, KeyboardInterrupt):
            return None

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Keep what is typed during a reply for the next prompt, instead of echoing it into the reply."""
        before, quiet = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
        quiet[3] &= ~termios.ECHO
        termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
        try:
            yield
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
