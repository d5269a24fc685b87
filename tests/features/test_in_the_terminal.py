import re
from contextlib import nullcontext
from pathlib import Path

import pytest

from chinwag.config import Config
from chinwag.service.direct import DirectChat
from tests.features.team import call, keys_holding, obeying
from tests.sims.model import ModelSim


class Screen:
    def __init__(self):
        self.lines = []
        self.add_note = self.lines.append

    async def update(self, draft):
        pass

    async def finish(self, reply):
        self.lines.append(reply)

    def show_transient(self, status):
        return nullcontext()


@pytest.fixture
async def say(redis_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    only_others = {"*": {"allow": {"people": ["U1"]}}}
    async with ModelSim() as model:
        model.script = obeying
        llm = model.settings | {"model": f"openai/{tmp_path.name}"}
        settings = {
            "llm": llm,
            "access": {"tools": only_others, "models": only_others},
            "env": {"redis_url": redis_url},
        }
        async with DirectChat.open(Config.model_validate(settings)) as chat:

            async def say(text):
                await chat.send(text, screen := Screen())
                return "\n".join(screen.lines)

            yield say


async def test_the_operator_is_bound_by_no_role_and_is_told_once_of_a_model_with_no_price(say):
    first = await say(call("remember", fact="plum"))
    assert ("result: Saved." in first, "no known price" in first) == (True, True)
    assert await say("q1") == "a1."
    assert "3 calls of unknown cost" in await say("/usage all")


async def test_export_writes_a_private_file_and_forget_me_takes_a_second_command(say, store):
    await say("plum q1")
    file = Path(re.search("`(.*)`", await say("/export"))[1])
    assert ("plum q1" in file.read_text(), file.stat().st_mode & 0o077) == (True, 0)
    confirmation = re.search("`(.*)`", await say("/forget me"))[1]
    assert await keys_holding(store, "plum")
    assert "Erased" in await say(confirmation)
    assert await say("q2") == "a2."
    assert await keys_holding(store, "plum") == []
