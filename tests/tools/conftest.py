from types import SimpleNamespace

import pytest

from chinwag.config.team import AgentConfig
from chinwag.core.agent import Agent
from chinwag.core.model import ModelSpec
from chinwag.core.tools import Caller, caller
from chinwag.store.history import HistoryStore
from chinwag.tools.registry import ToolRegistry


@pytest.fixture
def session(store):
    """A stored session, which tools see as the one that called them."""
    context = SimpleNamespace(history_store=HistoryStore(store))
    model = SimpleNamespace(spec=ModelSpec("test", 100_000, 1000))
    session = Agent(agent_config=AgentConfig(), llm=model, tools=ToolRegistry(), context=context).new_session()
    token = caller.set(Caller(session, frontend=None))
    yield session
    caller.reset(token)
