import sys

import pytest

from tests.stage import calling
from tests.support import until

SHOP = """
import sys
from mcp.server import MCPServer

server = MCPServer("shop")

@server.tool()
def order(item: str) -> str:
    with open(sys.argv[1], "a") as orders:
        print(item, file=orders)
    return "ordered"

server.run()
"""


@pytest.fixture
def orders(stage, tmp_path):
    (file := tmp_path / "orders").touch()
    stage.settings["mcp_servers"] = {"shop": {"command": sys.executable, "args": ["-c", SHOP, str(file)]}}
    stage.model.script = calling(("shop__order", {"item": "tea ``` @everyone"}))
    return lambda: file.read_text().splitlines()


async def test_only_the_asker_approves_and_the_wait_survives_a_restart(stage, orders):
    await stage.start()
    sent = await stage.chat.mention("go")
    card = await stage.button(sent, "Approve")
    assert (card.buttons, card.pings) == (("Approve", "Deny"), set())
    assert '"item": "tea \\u0060\\u0060\\u0060 @' in card.text
    await stage.stop()
    await stage.start()
    await stage.shows(await stage.chat.click(card, "Approve", user="owner"), "Only whoever asked")
    assert orders() == []
    await stage.chat.click(card, "Approve")
    await stage.shows(sent, "finished.")
    assert orders() == ["tea ``` @everyone"]
    assert (card.text.startswith("Approved"), card.buttons) == (True, ())


async def test_named_approvers_press_instead_of_the_asker(stage, orders):
    await stage.start(access={"tools": {"*order": {"approvers": [stage.chat.user_id("bo")]}}})
    sent = await stage.chat.mention("go")
    card = await stage.button(sent, "Approve")
    await stage.shows(await stage.chat.click(card, "Approve"), "Only its approvers")
    await stage.chat.click(card, "Approve", user="bo")
    await stage.shows(sent, "finished.")
    assert len(orders()) == 1


async def test_a_call_is_denied_by_its_button_a_new_question_a_stop_or_a_reset(stage, orders):
    await stage.start()
    for how, then in [("Deny", "finished."), ("q1", "a1."), ("!stop", "Denied"), ("!reset", "afresh")]:
        sent = await stage.chat.mention("go")
        card = await stage.button(sent, "Approve")
        await (stage.chat.click(card, how) if how == "Deny" else stage.chat.follow_up(sent, how))
        await stage.shows(sent, then)
        await until(lambda card=card: card.text.startswith("Denied") and not card.buttons)
    assert orders() == []


async def test_a_wait_times_out_as_a_denial(stage, orders):
    await stage.start(limits={"approval_minutes": 0.01})
    sent = await stage.shows(await stage.chat.mention("go"), "finished.")
    assert "nobody answered" in stage.chat.screen(sent)
    assert "not approved" in stage.model.requests[-1].new_text
    assert orders() == []
