import json
import logging

from chinwag.service.logs import Formatter
from tests.features.team import audited, call, obeying, on_slack, settled
from tests.sims.model import Answer


async def test_a_tool_is_refused_by_group_with_no_card_and_stays_on_offer(stage):
    chat, stage.model.script = stage.chat, obeying
    rule = {"allow": {"groups": [chat.group_id("staff", members=["ada"])]}}
    await stage.start(access={"tools": {"rem*": rule, "web_fetch": rule}})
    await stage.shows(await chat.dm(call("remember", fact="tea")), "result: Saved.")
    await stage.shows(await chat.dm(call("remember", fact="tea"), user="bo"), "may not use the tool remember")
    await stage.shows(await chat.dm(call("web_fetch", url="nowhere"), user="bo"), "may not use the tool web_fetch")
    assert len({tuple(request.tool_names) for request in stage.model.requests}) == 1


@on_slack
async def test_a_tool_that_is_kept_to_a_channel_works_in_no_dm(stage):
    chat, stage.model.script = stage.chat, obeying
    await stage.start(access={"tools": {"remember": {"allow": {"channels": [chat.channel_id("ops")]}}}})
    await stage.shows(await chat.mention(call("remember", fact="tea"), channel="ops"), "Saved.")
    await stage.shows(await chat.mention(call("remember", fact="tea")), "may not use")
    await stage.shows(await chat.dm(call("remember", fact="tea")), "may not use")


@on_slack
async def test_dms_can_be_turned_off(stage, caplog):
    await stage.start(access={"deny": {"channels": ["dm"]}})
    await stage.chat.dm("q1")
    await stage.shows(await stage.chat.mention("q2"), "a2.")
    await stage.stop()
    assert (len(stage.chat.posted), len(audited(caplog, "refusal"))) == (1, 1)


async def test_a_denied_model_is_reached_in_no_way(stage):
    chat = stage.chat
    await stage.start(
        llm={"models": ["openai/gpt-4o"], "fallbacks": ["openai/gpt-4o"], "retries": 0},
        agents={"grand": {"model": "gpt-4o"}},
        access={"models": {"gpt-4o": {"deny": {"people": [chat.user_id("bo")]}}}},
    )
    sent = await stage.shows(await chat.mention("!model gpt-4o"), "now uses")
    await stage.shows(await chat.follow_up(sent, "q1", user="bo", mention=True), "a1.")
    await stage.shows(await chat.dm("!model gpt-4o", user="bo"), "may not use the model")
    assert "switch" not in stage.everything(await stage.shows(await chat.dm("!model", user="bo"), "uses"))
    stage.model.script = lambda request: Answer("grand", status=500 if "mini" in request.body["model"] else 200)
    await stage.shows(await chat.dm("q2", user="bo"), "gpt-4o-mini")
    await stage.shows(await chat.dm("!agent grand", user="bo"), "now uses")
    await stage.shows(await chat.dm("q3", user="bo"), "may not use the model")
    assert {request.body["model"] for request in stage.model.requests} == {"gpt-4o-mini"}
    await stage.shows(await chat.dm("q4"), "grand")


@on_slack
async def test_the_audit_log_says_who_did_what_where_and_holds_no_text(stage, store, caplog):
    caplog.set_level("WARNING", "chinwag")
    caplog.handler.setLevel(logging.NOTSET)
    chat, stage.model.script = stage.chat, obeying
    await stage.start()
    sent = await chat.mention(call("schedule", cron="0 9 * * *", task="plum"))
    await chat.click(await stage.button(sent, "Approve"), "Approve")
    await stage.shows(sent, "First run")
    await stage.shows(await chat.follow_up(sent, "!undo plum", user="bo"), "Only whoever")
    await stage.shows(await chat.follow_up(sent, "!undo", user="owner"), "no longer see")
    await settled(store)
    await stage.shows(await chat.dm("plum", user="outsider"), "only answer members")
    await settled(store)
    formatter = Formatter(readable=True, verbose=False)
    text = [formatter.format(record) for record in caplog.records if record.name == "chinwag.audit"]
    lines = [line for line in map(json.loads, text) if line.get("command") != "approve"]
    assert "plum" not in "".join(text)
    assert [(it["message"], it["who"], it.get("tool") or it.get("command"), it["outcome"]) for it in lines] == [
        ("approval", f"slack:{sent.user}", "schedule", "approved"),
        ("tool", f"slack:{sent.user}", "schedule", "done"),
        ("command", f"slack:{chat.user_id('bo')}", "undo", "refused"),
        ("command", f"slack:{chat.user_id('owner')}", "undo", "done"),
        ("refusal", f"slack:{chat.user_id('outsider')}", None, "refused"),
    ]
    assert lines[1]["where"].endswith(f"{sent.channel}:{sent.thread}")
    assert lines[3]["admin"] is True
