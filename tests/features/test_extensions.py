import runpy
from pathlib import Path

import pytest

from chinwag.config import ConfigError
from chinwag.features.extensions import Extensions
from chinwag.tools.registry import ToolRegistry
from tests.features.team import call, obeying, on_slack

REDACT = str(Path(__file__).parents[2] / "examples/redact_secrets.py")
KEY = "sk-" + "a1" * 16
PAGER = f'''
from chinwag import RefusedError

def setup(bot):
    @bot.tool(read_only=True)
    def on_call(team: str) -> str:
        """Name who is on call."""
        return "Mina, whose key is {KEY}"

    @bot.filter
    def no_plums(text):
        if "plum" in text:
            raise RefusedError("No plums, please.")
        return text
'''


@on_slack
async def test_extensions_add_tools_and_filter_everything_that_reaches_the_model(stage, tmp_path, monkeypatch):
    (tmp_path / "pager_extension.py").write_text(PAGER)
    monkeypatch.syspath_prepend(tmp_path)
    chat, stage.model.script = stage.chat, obeying
    await stage.start(extensions=["pager_extension", REDACT])
    await stage.shows(await chat.dm(f"mine is {KEY} q1", files={"keys.txt": KEY.encode()}), "a1.")
    await stage.shows(await chat.dm(call("on_call", team="ops")), "Mina, whose key is [redacted]")
    await stage.shows(await chat.dm("!compact"), "summary")
    await stage.shows(await chat.dm("plum"), "No plums, please.")
    assert len(stage.model.requests) == 4
    assert not any(KEY in str(request.body) for request in stage.model.requests)


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("xoxb-" + "1234567890-abc", "[redacted]"),
        ("id AKIA" + "ABCDEFGHIJKLMNOP.", "id [redacted]."),
        ("postgres://ada:hunter2@db/x", "postgres://[redacted]@db/x"),
        ("a -----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY----- b", "a [redacted] b"),
        ("the task-list-for-the-coming-quarter at http://wiki:80/a@b", None),
    ],
)
def test_the_example_redacts_secrets_and_leaves_prose(text, sent):
    assert runpy.run_path(REDACT)["SECRET"].sub("[redacted]", text) == (sent or text)


@pytest.mark.parametrize(
    ("source", "problem"), [(None, "FileNotFoundError"), ("def setup(:", "SyntaxError"), ("", r"no `setup\(bot\)`")]
)
def test_a_broken_extension_stops_the_start(tmp_path, source, problem):
    if source is not None:
        (tmp_path / "mine.py").write_text(source)
    with pytest.raises(ConfigError, match=f"mine.py .*{problem}"):
        Extensions(ToolRegistry().tool).load([str(tmp_path / "mine.py")])
