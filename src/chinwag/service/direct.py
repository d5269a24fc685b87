"""A conversation with no platform and no queue, as the terminal holds."""

import getpass
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chinwag.config import Config
from chinwag.core.errors import ChinwagError, RefusedError, UnknownSessionError
from chinwag.core.events import Address, Place
from chinwag.core.frontend import Frontend
from chinwag.core.log import Entry, new_id
from chinwag.core.platform import Person
from chinwag.core.session import Session
from chinwag.core.turn import Turn
from chinwag.service.commands.table import LISTED, find_command
from chinwag.service.context import SharedContext
from chinwag.service.kit import Kit
from chinwag.service.visit import Visit
from chinwag.store.conversations import Conversation, Conversations

PLATFORM = "terminal"
MCP_SECONDS = 30  # a piped question has no later turn for a slow server to join


class DirectChat:
    commands = LISTED

    def __init__(self, kit: Kit, address: Address, state: Conversation) -> None:
        self._kit, self._address, self._state = kit, address, state
        self._running: Session | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config, resume: str | None = None) -> AsyncIterator["DirectChat"]:
        """`resume` is the id of a terminal session, or "" for the latest."""
        user = getpass.getuser()
        place = Place(platform=PLATFORM, workspace="local", channel=user, thread=new_id(), is_dm=True)
        address, state = Address(place=place, person=user), Conversation()
        async with SharedContext.open(config) as context:
            if resume == "":
                if not (recent := await Conversations(context.store).recent(address, 1)):
                    raise UnknownSessionError("There is no earlier terminal session to resume.")
                state = recent[0]
            elif resume:
                if not (resume.startswith(f"{PLATFORM}-") and await context.history_store.load(resume)):
                    raise UnknownSessionError(f"There is no terminal session {resume!r}. See `chinwag sessions list`.")
                state.session = resume
            async with Kit.open(context, MCP_SECONDS) as kit:
                yield cls(kit, state.latest or address, state)

    @property
    def session_id(self) -> str:
        """Empty until something has been said."""
        return self._state.session

    async def send(self, text: str, frontend: Frontend) -> None:
        """Answer a question or a `/command`. A failure is shown on the frontend, and then raised."""
        visit = self._visit()
        try:
            question = await self._take_in(visit, text, frontend)
        except ChinwagError as error:
            frontend.add_note(str(error))
            await frontend.finish("")
            raise
        if question:
            self._running = question
            await question.resume(frontend, visit.turn.id)

    def stop(self) -> None:
        if self._running:
            self._running.stop()

    async def _take_in(self, visit: Visit, text: str, frontend: Frontend) -> Session | None:
        """Give the session, if it now has a question to answer."""
        name, _, args = text.strip().removeprefix("/").partition(" ")
        if len(text) > (limit := visit.config.limits.message_characters):
            raise RefusedError(f"That is over {limit:,} characters. Shorten it, or raise limits.message_characters.")
        # A path such as /etc/hosts may start a question.
        if text.startswith("/") and name.isalpha():
            if not (spec := find_command(name)):
                raise RefusedError(f"There is no command /{name}. /help lists them.")
            answer = await spec.run(visit, args.strip())
            if spec.resumes:
                return await visit.session()
            await frontend.finish(answer.text if answer else "")
            return None
        await visit.save()
        session = await visit.session()
        message = {"role": "user", "content": text}
        await session.add_message(Entry(turn=visit.turn.id, message=message, speaker=visit.turn.speaker))
        return session

    def _visit(self) -> Visit:
        user = self._address.person
        return Visit(self._kit, Turn(new_id(), Person(user, user, is_admin=True), self._address, None), self._state)
