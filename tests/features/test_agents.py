import json

import pytest

from chinwag.config import Config, ConfigError
from chinwag.core.errors import ToolError
from chinwag.features.skills import load_skills, skill_tool
from tests.features.team import call, obeying, on_slack
from tests.support import until

AGENTS = {name: {"system_prompt": f"You are {name}.", "tools": ["re*"]} for name in ("support", "ops", "poet")}
SKILL = "---\nname: refunds\ndescription: >\n  How to refund\n  an order.\nlicense: MIT\n---\nAsk for form 27.\n"


def write_skill(folder, text=SKILL):
    (folder / "refunds").mkdir(parents=True)
    (folder / "refunds/SKILL.md").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


async def test_a_channel_has_its_agent_and_a_thread_switches_only_as_allowed(stage):
    chat = stage.chat
    channels = {
        chat.channel_id("help"): {"agent": "support"},
        chat.channel_id("ops"): {"agent": "ops", "switch_to": ["support"]},
    }
    await stage.start(agents=AGENTS, channels=channels)
    sent = await stage.shows(await chat.mention("q1", channel="help"), "a1.")
    assert stage.asked("q1").messages[0]["content"] == "You are support."
    assert sorted(stage.asked("q1").tool_names) == ["read_channel", "recall", "remember"]
    await stage.shows(await chat.follow_up(sent, "!agent chinwag"), "Choose from: support.")
    await stage.shows(await chat.dm("!agent ops"), "Choose from: chinwag, poet.")
    await stage.shows(await chat.dm("!agent Poet"), "now uses")
    await stage.shows(await chat.dm("q2"), "a2.")
    sent = await stage.shows(await chat.mention("q3", channel="ops"), "a3.")
    await stage.shows(await chat.follow_up(sent, "!agent support", user="bo"), "Only whoever")
    await stage.shows(await chat.command("agent", "support", at=sent), "thread" if chat.name == "slack" else "now uses")
    await stage.shows(await chat.follow_up(sent, "!agent support"), "now uses")
    await stage.shows(await chat.follow_up(sent, "q4"), "a4.")
    prompts = [stage.asked(marker).messages[0]["content"] for marker in ("q2", "q3", "q4")]
    assert prompts == ["You are poet.", "You are ops.", "You are support."]


async def test_a_channel_can_be_one_conversation_that_needs_no_mention(stage):
    chat = stage.chat
    await stage.start(prefix="?", channels={chat.channel_id("bots"): {"reply": "inline", "require_mention": False}})

    async def answered(text, answer, user="ada"):
        await chat.say(text, user=user, channel="bots")
        await until(lambda: any(answer in posted.text and not posted.buttons for posted in chat.posted))

    await chat.say("q0", user="ada", channel="general")
    await answered("plum q1", "a1.")
    await answered("!reset q2", "a2.", user="bo")
    await answered("?reset", "afresh")
    await answered("q3", "a3.")
    assert ("plum" in stage.asked("q2").text, "plum" in stage.asked("q3").text) == (True, False)
    assert [(posted.channel, posted.thread) for posted in chat.posted] == [(chat.channel_id("bots"), None)] * 4


def test_an_unknown_agent_to_switch_to_stops_the_start():
    with pytest.raises(ValueError, match=r"channels\.C1\.switch_to names an unknown agent, nobody"):
        Config.model_validate({"channels": {"C1": {"switch_to": "nobody"}}})


@on_slack
async def test_the_default_request_is_small_and_has_no_skill_tool(stage):
    await stage.start()
    await stage.shows(await stage.chat.dm("q1"), "a1.")
    request = stage.asked("q1")
    assert "use_skill" not in request.tool_names
    assert len(json.dumps([request.messages, request.body["tools"]])) / 4 < 760


@on_slack
async def test_only_the_description_of_a_skill_is_sent_until_it_is_used(stage, tmp_path):
    stage.model.script = obeying
    await stage.start(agent={"skills": [str(write_skill(tmp_path / "skills"))], "tools": []})
    await stage.shows(await stage.chat.dm(call("use_skill", name="refunds")), "result: Ask for form 27.")
    first = stage.model.requests[0]
    assert first.tool_names == ["use_skill"]
    assert first.messages[0]["content"].endswith("- refunds: How to refund an order.")
    assert "form 27" not in first.text


async def test_a_skill_opens_only_the_files_in_its_folder(tmp_path):
    folder = write_skill(tmp_path) / "refunds"
    for file in (folder / "rates.md", folder / ".env", tmp_path / "outside"):
        file.write_text("5%")
    (folder / "link").symlink_to(tmp_path / "outside")
    run = skill_tool(load_skills([folder])).run
    assert await run({"name": "refunds", "file": "rates.md"}) == "5%"
    for file in ("../outside", str(tmp_path / "outside"), "link", ".env", "missing", "."):
        with pytest.raises(ToolError, match="no such text file"):
            await run({"name": "refunds", "file": file})
    with pytest.raises(ToolError, match="Choose from: refunds"):
        await run({"name": "other"})


def test_a_skill_saved_on_windows_reads_the_same(tmp_path):
    (skill,) = load_skills([write_skill(tmp_path, SKILL.replace("\n", "\r\n").encode("utf-8-sig"))]).values()
    assert (skill.description, skill.instructions) == ("How to refund an order.", "Ask for form 27.")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Just text.", "must start with `name:`"),
        ("---\n---\n", "must start with `name:`"),
        ("---\nname: a\n---\n", "needs a `description`"),
        ("---\nname: [a]\ndescription: b\n---\n", "needs a `name`"),
        ("---\nname: a\ndescription: Use when: asked\n---\n", "in quotes"),
        (b"\xff\xfe-\0", "UTF-8"),
    ],
)
def test_a_broken_skill_is_named_with_its_fix(tmp_path, text, problem):
    with pytest.raises(ConfigError, match=f"refunds/SKILL.md .*{problem}"):
        load_skills([write_skill(tmp_path, text)])


def test_a_missing_or_doubled_skill_is_an_error(tmp_path):
    with pytest.raises(ConfigError, match="There is no SKILL"):
        load_skills([tmp_path / "nowhere"])
    with pytest.raises(ConfigError, match="both hold a skill named refunds"):
        load_skills([write_skill(tmp_path / "a"), write_skill(tmp_path / "b")])
