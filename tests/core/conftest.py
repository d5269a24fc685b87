from contextlib import contextmanager

import pytest

from chinwag import Agent, Config, LLMProvider, SharedContext, ToolRegistry
from tests.sims.model import ModelSim
from tests.stage import echo


class Screen:
    """A frontend that remembers what it was shown."""

    def __init__(self, verdict="approved"):
        self.drafts, self.notes, self.statuses, self.asked = [], [], [], []
        self.reply = None
        self.verdict = verdict

    async def update(self, draft):
        self.drafts.append(draft)

    async def finish(self, reply):
        self.reply = reply

    def add_note(self, note):
        self.notes.append(note)

    @contextmanager
    def show_transient(self, status):
        self.statuses.append(status)
        try:
            yield
        finally:
            self.statuses.remove(status)

    async def ask_approval(self, requests):
        self.asked += requests
        return [self.verdict for _ in requests]


@pytest.fixture
def screen():
    return Screen()


@pytest.fixture
async def model():
    async with ModelSim() as sim:
        sim.script = echo
        yield sim
    assert sim.violations == []


@pytest.fixture
async def make_agent(model, redis_url):
    async with SharedContext.open(Config.model_validate({"env": {"redis_url": redis_url}})) as context:
        providers = []

        def make(tools=None, llm=None, **agent):
            llm = {"model": "openai/gpt-4o-mini", "api_base": model.url, "api_key": "sk-test", "retries": 0} | (
                llm or {}
            )
            config = Config.model_validate({"llm": llm, "agent": agent})
            providers.append(LLMProvider.from_config(config.llm))
            return Agent(agent_config=config.agent, llm=providers[-1], tools=tools or ToolRegistry(), context=context)

        yield make
        for provider in providers:
            await provider.aclose()
