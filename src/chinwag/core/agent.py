"""Holds what sessions share, and makes them."""

import time
from dataclasses import dataclass

from chinwag.config.team import AgentConfig
from chinwag.core.errors import UnknownSessionError
from chinwag.core.history import Context, SessionHead
from chinwag.core.log import Speaker, new_id
from chinwag.core.model import Model
from chinwag.core.session import Session
from chinwag.core.tools import Toolbox


@dataclass(frozen=True, kw_only=True)
class Agent:
    agent_config: AgentConfig
    llm: Model
    tools: Toolbox
    context: Context
    asker: Speaker | None = None
    """For whom the tools act. By default, whoever wrote the last question."""

    def new_session(self, session_id: str | None = None, *, persist: bool = True) -> Session:
        """Touches no Redis: the first message stores the session."""
        return Session(self, SessionHead(session_id or new_id(), self.agent_config.name, time.time()), persist=persist)

    async def load_session(self, session_id: str) -> Session:
        if stored := await self.context.history_store.load(session_id):
            return Session(self, *stored)
        raise UnknownSessionError(f"There is no session {session_id!r}. `chinwag sessions list` shows those stored.")
