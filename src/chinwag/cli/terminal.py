"""A conversation in the terminal, or one answer to piped input."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from chinwag.cli.frontend import TerminalFrontend
from chinwag.cli.prompts import Keyboard
from chinwag.cli.rendering import printable
from chinwag.cli.startup import program, with_model
from chinwag.config import Config
from chinwag.core.errors import ChinwagError
from chinwag.service.direct import DirectChat

FAILED, INTERRUPTED = 1, 130


@dataclass
class Terminal:
    chat: DirectChat
    approve_all: bool
    out: Console
    err: Console
    _keyboard: Keyboard | None = None
    _stopped: bool = False

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config, resume: str | None, approve_all: bool) -> AsyncIterator["Terminal"]:
        out, err = Console(highlight=False), Console(stderr=True, highlight=False)
        for notice in config.notices:
            err.print(Text(notice, style="dim"), soft_wrap=True)
        async with with_model(config) as config, DirectChat.open(config, resume) as chat:
            yield cls(chat, approve_all, out, err)

    async def converse(self) -> None:
        self._keyboard = keyboard = Keyboard(self.chat.commands)
        self._say(f"Chinwag, on {self.chat.model_name}. /help lists commands, Ctrl-C stops a reply, Ctrl-D leaves.\n")
        spoke = False
        while text := await keyboard.read_message():
            self.err.print()
            with keyboard.muted():
                await self.answer(text)
            spoke = spoke or not text.startswith("/")
        if spoke:
            self._say(f"To go on later: {program()} chat --resume {self.chat.session_id}")

    async def answer(self, text: str) -> int:
        """Run one turn or command, and give the exit status that it deserves."""
        self._stopped = False
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._stop)
        frontend = TerminalFrontend(self.out, self.err, self._confirm)
        try:
            with frontend:
                await self.chat.send(text, frontend)
        except ChinwagError as error:
            if not any(str(error) in note for note in frontend.notes):
                self._say(str(error))
            return FAILED
        return INTERRUPTED if self._stopped else 0

    async def _confirm(self) -> bool:
        if self.approve_all:
            self._say("Approved by --yes.")
            return True
        if not self._keyboard:
            self._say("Denied, since piped input cannot approve. Pass --yes to approve every call.")
            return False
        if (answer := None if self._stopped else await self._keyboard.confirm()) is None:
            self._stop()
        return bool(answer)

    def _stop(self) -> None:
        self._stopped = True
        self.chat.stop()

    def _say(self, line: str) -> None:
        self.err.print(Text(printable(line), style="dim"), soft_wrap=True)
