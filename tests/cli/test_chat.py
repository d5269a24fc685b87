import asyncio
import json
import os
import re
import signal
import sys

import pytest
from platformdirs import user_cache_path

from tests.sims.model import Answer
from tests.support import until

SHOP = """
import pathlib
from mcp.server import MCPServer

shop = MCPServer("shop")

@shop.tool()
def order(item: str) -> str:
    with pathlib.Path("orders").open("a") as orders:
        orders.write(item)
    return "Ordered."

shop.run()
"""


@pytest.fixture
def orders(model, tmp_path):
    """The model answers `buy X` by calling a tool that needs approval. Gives what has really been bought."""

    def script(request):
        if request.after_tools:
            return Answer("That is settled.")
        (tool,) = (name for name in request.tool_names if "order" in name)
        return Answer(tools=[(tool, {"item": request.new_text.split()[-1]})])

    model.script = script
    shop = {"command": sys.executable, "args": ["-c", SHOP]}
    (tmp_path / "config.yaml").write_text(json.dumps({"llm": model.settings, "mcpServers": {"shop": shop}}))
    (tmp_path / "orders").touch()
    return (tmp_path / "orders").read_text


async def test_piped_input_reports_a_failure_denies_a_tool_and_is_resumed_with_yes(chinwag, model, orders):
    buy = model.script
    model.script = lambda request: Answer("Bad key", status=401) if request.after_tools else buy(request)
    status, out, err = await chinwag(piped="\ufeffbuy plüms\r\n".encode())
    assert (status, out, orders()) == (1, "", "")
    assert all(part in err for part in ("chinwag init", '"item": "plüms"', "Pass --yes", "key"))

    model.script = buy
    status, out, err = await chinwag("chat", "--resume", "--yes", piped=b"buy tea")
    assert (status, out, orders()) == (0, "That is settled.\n", "tea")
    assert "buy plüms" in model.requests[-1].text and "\ufeff" not in model.requests[-1].text


async def test_a_person_approves_a_call_stops_a_reply_and_leaves(launch, model, orders, screen):
    process = await launch("chat", stdin=screen.far, stdout=screen.far, stderr=screen.far, PROMPT_TOOLKIT_NO_CPR="1")
    await screen.shows(">")
    for item, key in [("gold", "\r"), ("tea", "y\r")]:
        screen.type(f"buy {item}\ry\r")  # a yes that was typed ahead approves nothing
        await screen.shows("Approve?")
        screen.type(key)
        await screen.shows("That is settled.")
        await screen.shows(">")
    assert orders() == "tea"

    model.script = lambda _: Answer(["More than a terminal's buffer holds. " * 5000, "Phew."])
    screen.type("At length\r")
    await screen.shows("Phew.")
    await screen.shows(">")

    model.script = lambda _: Answer("Once upon a time", hold=asyncio.Event())
    screen.type("A story\r")
    await screen.shows("Once upon")
    process.send_signal(signal.SIGINT)
    await screen.shows("Stopped.")
    await until(lambda: model.requests[-1].abandoned)
    await screen.shows(">")
    screen.type("/help\r")
    await screen.shows("/reset")
    await screen.shows(">")
    screen.type("\x04")
    await screen.shows("chat --resume terminal-")
    assert await process.wait() == 0


async def test_with_nothing_configured_a_real_model_answers(chinwag, tmp_path):
    # The download is shared with earlier runs, and needs this machine's proxy and certificates.
    network = {k: v for k, v in os.environ.items() if re.search(r"^HF_|^SSL_|_CA_BUNDLE$|_PROXY$", k.upper())}
    folders = {"HOME": os.path.expanduser("~"), "XDG_CACHE_HOME": str(user_cache_path()), "CHINWAG_DATA_DIR": "data"}
    question = b"What is the capital of France?"
    status, out, err = await chinwag(piped=question, CHINWAG_LOCAL_MODEL="135M", **folders, **network)
    assert status == 0 and "Paris" in out and "Z):" not in out and "only for trying things out" in err
