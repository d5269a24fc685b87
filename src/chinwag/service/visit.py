"""One person's dealing with one conversation: a question, a command or a decision."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from chinwag.core.agent import Agent
from chinwag.core.errors import RefusedError, UnknownSessionError
from chinwag.core.log import derived_id
from chinwag.core.session import Session
from chinwag.core.turn import Turn
from chinwag.service.access import is_admin
from chinwag.service.reading import Reader, T
from chinwag.service.roles import Roles
from chinwag.store.conversations import Conversation, Conversations
from chinwag.store.history import HistoryStore
from chinwag.store.inbox import Inboxes
from chinwag.store.lease import Lease

if TYPE_CHECKING:
    from chinwag.service.kit import Kit


class Visit:
    def __init__(self, kit: Kit, turn: Turn, state: Conversation, lease: Lease | None = None) -> None:
        """Nothing is written once `lease` is lost."""
        self.kit, self.turn, self.state, self._lease = kit, turn, state, lease
        token = lease.token if lease else ""
        self.config, self.store = kit.context.config, kit.context.store
        self.context = replace(kit.context, history_store=HistoryStore(self.store, (turn.place.conversation, token)))
        self.conversations = Conversations(self.store, token)
        self.inboxes = Inboxes(self.store)
        self.roles = Roles(self.config.access, turn)

    @property
    def is_admin(self) -> bool:
        return is_admin(self.config.access, self.turn.asker)

    @property
    def reader(self) -> Reader:
        assert self.turn.platform
        return Reader(self.turn.platform, self.config.access, self.store)

    def form(self, command: str) -> str:
        """How this person can give a command."""
        return self.turn.platform.slash_form(command) if self.turn.platform else f"/{command}"

    def agent(self) -> Agent:
        return self.kit.agent_for(self)

    async def session(self) -> Session:
        agent = self.agent()
        if self.state.session:
            try:
                return await agent.load_session(self.state.session)
            except UnknownSessionError:
                return agent.new_session(self.state.session)
        return agent.new_session(self._new_session_id())

    async def unless_stopped(self, work: Coroutine[Any, Any, T], told: str) -> T:
        """For slow work outside the session's loop. A stop ends it, with a `RefusedError` that says `told`."""
        task = asyncio.create_task(work)
        if self._lease:
            self._lease.when_stopped(task.cancel)
        try:
            return await task
        except asyncio.CancelledError:
            if (current := asyncio.current_task()) and current.cancelling():
                raise
            raise RefusedError(told) from None

    async def save(self) -> None:
        """Also joins the conversation, if this is the first word with the bot there."""
        self.state.session = self.state.session or self._new_session_id()
        self.state.owner = self.state.owner or self.turn.asker.id
        self.state.latest = self.state.latest or self.turn.address
        await self.conversations.save(self.state, self.turn.address)

    async def start_afresh(self) -> None:
        self.state.session, self.state.reset_at = self._new_session_id(), time.time()
        await self.save()

    def _new_session_id(self) -> str:
        """The same on a worker that takes this turn over."""
        place = self.turn.place
        return f"{place.platform}-{place.workspace}-{derived_id(place.conversation, self.turn.id)}"
