"""A conversation in the terminal, or one answer to piped input."""

import asyncio
import signal
from contextlib import AbstractAsyncContextManager
from importlib import import_module
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from chinwag.cli.frontend import TerminalFrontend
from chinwag.cli.prompts import Keyboard
from chinwag.cli.rendering import printable
from chinwag.cli.startup import program, with_model
from chinwag.config import Config
from chinwag.core.errors import ChinwagError

if TYPE_CHECKING:
    from chinwag.service.direct import DirectChat

FAILED, INTERRUPTED = 1, 130
STOP_SECONDS = 2


class Terminal:
    def __init__(self, config: Config, resume: str | None, approve_all: bool) -> None:
        self._config, self._resume, self._approve_all = config, resume, approve_all
        self._out, self._err = Console(highlight=False), Console(stderr=True, highlight=False)
        self._keyboard: Keyboard | None = None
        for notice in config.notices:
            self._say(notice)

    async def answer_once(self, question: str) -> int:
        async with with_model(self._config) as config, await self._open(config) as chat:
            return await self._answer(chat, question)

    async def converse(self) -> int:
        self._keyboard = keyboard = Keyboard()
        async with with_model(self._config) as config:
            state = f"on {config.agent.model or config.llm.name}" if self._resume is None else "where you left off"
            self._say(f"Chinwag, {state}.\n/help lists commands, Ctrl-C stops a reply, Ctrl-D leaves.\n")
            typing = asyncio.create_task(keyboard.read_message())  # the first question is typed while litellm loads
            try:
                async with await self._open(config) as chat:
                    keyboard.complete(chat.commands)
                    text = await typing
                    while text:
                        self._err.print()
                        with keyboard.muted():
                            await self._answer(chat, text)
                        text = await keyboard.read_message()
                    if chat.session_id:
                        self._say(f"To go on later: {program()} chat --resume {chat.session_id}")
            finally:
                typing.cancel()
                await asyncio.wait([typing])
        return 0

    async def _open(self, config: Config) -> AbstractAsyncContextManager["DirectChat"]:
        await asyncio.to_thread(import_module, "chinwag.service.direct")
        from chinwag.service.direct import DirectChat

        return DirectChat.open(config, self._resume)

    async def _answer(self, chat: "DirectChat", text: str) -> int:
        """Run one turn or command, and give the exit status that it deserves."""
        loop = asyncio.get_running_loop()
        patience = asyncio.timeout(None)  # gets a deadline on Ctrl-C, for what `stop` does not reach

        def stop() -> None:
            if patience.when() is None:
                patience.reschedule(loop.time() + STOP_SECONDS)
                chat.stop()

        async def confirm() -> bool:
            if (answer := None if patience.when() else await self._confirm()) is None:
                stop()
            return bool(answer)

        frontend = TerminalFrontend(self._out, self._err, confirm)
        loop.add_signal_handler(signal.SIGINT, stop)
        try:
            async with patience:
                with frontend:
                    await chat.send(text, frontend)
        except ChinwagError as error:
            if str(error) not in frontend.notes:
                self._say(str(error))
            return FAILED
        except TimeoutError:
            self._say("Stopped.")
        finally:
            loop.remove_signal_handler(signal.SIGINT)
        return INTERRUPTED if patience.when() else 0

    async def _confirm(self) -> bool | None:
        if self._approve_all:
            self._say("Approved by --yes.")
            return True
        if not self._keyboard:
            self._say("Denied, since piped input cannot approve. Pass --yes to approve every call.")
            return False
        return await self._keyboard.confirm()

    def _say(self, line: str) -> None:
        self._err.print(Text(printable(line), style="dim"), soft_wrap=True)
