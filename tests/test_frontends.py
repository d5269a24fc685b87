"""What every `Frontend` promises, checked on what a reader would see."""

import io
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib import import_module

import pytest
from rich.console import Console

from chinwag.cli.frontend import TerminalFrontend
from chinwag.config import Config
from chinwag.core.events import Address, Place
from chinwag.core.frontend import ApprovalRequest
from chinwag.core.platform import ReplyOptions
from chinwag.store.rates import RedisRateBudget
from tests.platforms.ledger import Ledger
from tests.stage import SIMULATORS
from tests.support import until


@dataclass
class Seen:
    frontend: object
    text: object  # gives what is on screen now


def screen_of(output):
    """What is left on a terminal once the lines that were redrawn are gone."""
    lines = [""]
    for piece in re.split(r"(\n|\x1b\[[\d;?]*\w)", output.replace("\r", "")):
        if piece == "\n":
            lines.append("")
        elif piece == "\x1b[2K":
            lines[-1] = ""
        elif piece == "\x1b[1A":
            lines.pop()
        elif not piece.startswith("\x1b"):
            lines[-1] += piece
    return "\n".join(lines)


@asynccontextmanager
async def in_terminal():
    async def refuse():
        return False

    console = Console(file=io.StringIO(), force_terminal=True, width=100, height=30, _environ={"TERM": "xterm"})
    with TerminalFrontend(console, console, refuse) as frontend:
        yield Seen(frontend, lambda: screen_of(console.file.getvalue()))


@asynccontextmanager
async def on_platform(name, store):
    async with SIMULATORS[name]() as chat:
        env = {variable.lower(): value for variable, value in chat.env.items()}
        config = Config.model_validate({"env": env, name: {"rate_limit_scale": 1000}})
        sent = await chat.dm("hello")
        place = Place(platform=name, workspace="dm", channel=sent.channel, is_dm=True)
        address = Address(place=place, person=sent.user, message_id=sent.id)
        adapter = import_module(f"chinwag.platforms.{name}.platform")
        async with adapter.open_platform(config, RedisRateBudget(store)) as platform:
            reply = platform.open_reply(address, Ledger(), ReplyOptions())
            yield Seen(reply, lambda: "\n".join(f"{each.text}\n{each.small_print}" for each in chat.replies(sent)))
            await reply.abandon()
        assert chat.violations == []


@pytest.fixture(params=["terminal", *SIMULATORS])
async def seen(request, store):
    async with in_terminal() if request.param == "terminal" else on_platform(request.param, store) as opened:
        yield opened


async def test_drafts_show_and_the_finished_reply_replaces_them(seen):
    await seen.frontend.update("One")
    await until(lambda: "One" in seen.text())
    await seen.frontend.update("One two")
    await until(lambda: "One two" in seen.text())
    await seen.frontend.finish("One two three")
    assert seen.text().strip() == "One two three"


async def test_a_long_reply_is_shown_whole_and_once(seen):
    words = [f"w{n}" for n in range(3000)]
    await seen.frontend.finish(" ".join(words))
    assert seen.text().split() == words


async def test_several_statuses_show_together_and_leave_nothing(seen):
    with seen.frontend.show_transient("Running price"), seen.frontend.show_transient("Running stock"):
        await until(lambda: "Running price" in seen.text() and "Running stock" in seen.text())
    await seen.frontend.finish("Done")
    assert seen.text().strip() == "Done"


@pytest.mark.parametrize("reply", ["Half", ""])
async def test_a_note_stays_once_with_or_without_a_reply(seen, reply):
    seen.frontend.add_note("Stopped")
    seen.frontend.add_note("Stopped")
    await seen.frontend.finish(reply)
    assert seen.text().split() == [*reply.split(), "Stopped"]


async def test_finishing_with_nothing_leaves_nothing(seen):
    await seen.frontend.finish("")
    assert seen.text().strip() == ""


async def test_no_call_is_approved_unless_someone_says_so(seen):
    requests = [ApprovalRequest(key, "order", {"item": "tea"}) for key in "ab"]
    assert list(await seen.frontend.ask_approval(requests)) == ["denied", "denied"]
