import os

import pytest

from tests.sims.model import ModelSim


@pytest.fixture(autouse=True)
def no_provider_settings(monkeypatch):
    for name in os.environ:
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL", "_AUTH_TOKEN")):
            monkeypatch.delenv(name)
    monkeypatch.setattr("chinwag.llm.provider.FIRST_RETRY_SECONDS", 0.01)


@pytest.fixture
async def model():
    async with ModelSim() as sim:
        yield sim
    assert sim.violations == []
