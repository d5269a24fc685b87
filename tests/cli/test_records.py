"""`sessions`, `usage` and `forget`."""

import asyncio
import csv
import io
import json
import re
import signal
from datetime import timedelta

import orjson
import pytest

from chinwag.cli.rendering import CONTROLS
from chinwag.core.events import Address, Place
from chinwag.core.history import SessionHead
from chinwag.core.log import Entry, Speaker, new_id
from chinwag.core.model import Usage
from chinwag.features.usage import model_record, today
from chinwag.store.history import HistoryStore
from tests.sims.model import Answer
from tests.stage import calling
from tests.support import until

NASTY = "\x1b]0;title\x07\x9b2J\u202e"
on_slack = pytest.mark.parametrize("stage", ["slack"], indirect=True)


@pytest.fixture
def records(store, environment, redis_url):
    environment["REDIS_URL"] = redis_url

    class Records:
        async def session(self, session_id, text="Hi", person="U1", name="Ada"):
            question = Entry(
                message={"role": "user", "content": text}, speaker=Speaker(id=f"slack:{person}", name=name)
            )
            answer = Entry(message={"role": "assistant", "content": "Hello."})
            await HistoryStore(store).append(SessionHead(session_id, "chinwag", 0), [question, answer], [])

        async def call(self, cost, person="U1", channel="C1", model="big", days_ago=0):
            by = Address(place=Place(platform="slack", workspace="T1", channel=channel), person=person)
            record = vars(model_record(by, Usage(model, 100, 40, 10, cost)))
            record["key"] = f"usage:{today() - timedelta(days_ago)}"
            await store.run("usage_add", new_id(), orjson.dumps([record]))

    return Records()


@pytest.fixture
def parsed(invoke):
    async def run(*args):
        status, out, err = await invoke(*args)
        assert status == 0, err
        return json.loads(out)

    return run


async def test_sessions_are_listed_newest_first_and_by_person(records, invoke, parsed):
    for number, person in enumerate(["U1", "U2", "U1"]):
        await records.session(f"s{number}", f"Question {number}", person)
    _, out, err = await invoke("sessions", "list", "-n", "2")

    assert re.findall(r"^(s\d) .* Ada +(.*)", out, re.M) == [("s2", "Question 2"), ("s1", "Question 1")]
    assert "--limit 0" in err and len(await parsed("sessions", "list", "--json", "-n", "0")) == 3
    assert [it["id"] for it in await parsed("sessions", "list", "--json", "--person", "slack:U1")] == ["s2", "s0"]
    assert "  Question 2\n" in (await invoke("sessions", "show"))[1]


@pytest.mark.parametrize(
    "command",
    [
        "sessions list",
        "sessions list --json",
        "sessions show s",
        "sessions export s",
        "sessions export s --format json",
        "usage --by person --by model",
        "usage --by person --by model --format csv",
        "usage --by person --by model --format json",
    ],
)
async def test_nothing_stored_controls_the_terminal(records, invoke, command):
    await records.session("s", f"a{NASTY}\nforged", name=f"Eve{NASTY}")
    await records.call(1, model=NASTY)
    status, out, _ = await invoke(*command.split())

    assert status == 0 and "Eve" in out and not CONTROLS.search(out)
    assert "export" in command or "\nforged" not in out


async def test_an_export_of_everything_is_private_whole_and_overwrites_nothing(records, invoke, tmp_path):
    await records.session("s1", NASTY)
    await records.session("../s2")
    command = ("sessions", "export", "--all", "--format", "json", "--to", "out")

    assert await invoke(*command) == (0, "Wrote 2 sessions to out.\n", "")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["..%2Fs2.json", "s1.json"]
    assert json.loads((tmp_path / "out/s1.json").read_text())["messages"][0]["text"] == NASTY
    assert (tmp_path / "out").stat().st_mode & 0o077 == 0
    assert "not empty" in (await invoke(*command))[2]


async def test_deleting_needs_a_yes_and_ids_that_all_exist(records, invoke, parsed):
    await records.session("s1")
    await records.session("s2")
    assert (await invoke("sessions", "delete", "s1", piped="n\n"))[0] == 1
    assert "no session 'typo'" in (await invoke("sessions", "delete", "s1", "typo", "--yes"))[2]
    assert len(await parsed("sessions", "list", "--json")) == 2

    assert (await invoke("sessions", "delete", "s1", "s1", piped="y\n"))[:2] == (0, "Deleted 1 session.\n")
    assert [it["id"] for it in await parsed("sessions", "list", "--json")] == ["s2"]


async def test_a_person_is_erased_with_an_audit_line(records, invoke, parsed):
    await records.session("theirs")
    await records.session("other", person="U2")
    assert (await invoke("forget", "slack:U1"))[0] == 1
    assert "with their platform" in (await invoke("forget", "U1", "--yes"))[2]
    status, out, err = await invoke("forget", "slack:U1", "--yes")

    assert status == 0 and "Sessions: 1," in out and json.loads(err.splitlines()[-1])["person"] == "slack:U1"
    assert [it["id"] for it in await parsed("sessions", "list", "--json")] == ["other"]
    assert "Nothing was stored" in (await invoke("forget", "slack:U1", "--yes"))[1]


async def test_usage_adds_up_within_its_days_and_never_calls_an_unknown_cost_nothing(records, invoke, parsed):
    await records.call(1, days_ago=29)
    await records.call(3, person="U2", channel="C2")
    await records.call(None, model="own")
    await records.call(50, days_ago=30)

    async def costs(by, *flags):
        return [(row[by], row["cost"]) for row in await parsed("usage", "--by", by, "--format", "json", *flags)]

    assert await costs("day") == [(str(today() - timedelta(29)), 1), (str(today()), 3)]
    assert await costs("person") == [("slack:U2", 3), ("slack:U1", 1)]
    assert await costs("channel", "--since", "2000-01-01") == [("slack:C1", 51), ("slack:C2", 3)]
    assert await costs("model") == [("big", 4), ("own", None)]
    table = (await invoke("usage", "--by", "model"))[1]
    assert re.search(r"big +2 +220 +\$4.00  █{20}\nown +1 +110 +unknown\nTotal +3 +330 +\$4.00\n.*out: 1", table, re.S)


@pytest.mark.parametrize("name", ["=1+1", " +1", "\t@SUM(A1)", "-2", "007", "＝1"])
async def test_a_name_stays_text_in_a_spreadsheet(records, invoke, name):
    await records.session("s", name=name)
    await records.call(0.5, model='a",=1')
    (row,) = csv.DictReader(
        io.StringIO((await invoke("usage", "--by", "person", "--by", "model", "--format", "csv"))[1])
    )

    assert (row["name"], row["model"], row["cost"]) == (f"'{name.strip()}", 'a",=1', "0.5")


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("sessions show", "No session is stored"),
        ("sessions tail nope", "sessions list"),
        ("sessions export nope", "sessions list"),
        ("sessions export --all", "--to FOLDER"),
        ("usage --since 2030-01-02 --until 2030-01-01", "after the last day"),
        ("usage --by model --by tool", "one of the two"),
    ],
)
async def test_a_request_that_cannot_be_met_says_why(records, invoke, command, advice):
    status, out, err = await invoke(*command.split())

    assert status and not out and advice in err


@on_slack
async def test_what_the_bot_did_shows_in_the_reports(stage, records, invoke, parsed):
    stage.model.script = calling(("recall", {"nonsense": 1}))
    await stage.start()
    await stage.shows(await stage.chat.mention("go"), "finished.")

    (tool,) = await parsed("usage", "--by", "tool", "--by", "person", "--format", "json")
    assert (tool["tool"], tool["name"].lower(), tool["calls"]) == ("recall", "ada", 1)
    assert re.search(r"go\n.*assistant\n  → recall .* tool\n.*  finished", (await invoke("sessions", "show"))[1], re.S)


@on_slack
async def test_tail_shows_a_reply_while_another_process_writes_it(stage, launch, screen):
    await stage.start()
    first = await stage.shows(await stage.chat.dm("q1"), "a1.")
    streams = {"stdout": screen.far, "stderr": screen.far}
    tail = await launch("sessions", "tail", REDIS_URL=stage.redis_url, PYTHONPROFILEIMPORTTIME="1", **streams)
    await screen.shows("a1.")

    go_on = asyncio.Event()
    stage.model.script = lambda _: Answer(f"Once {NASTY} upon", hold=go_on)
    await stage.chat.follow_up(first, "A story")
    await screen.shows("A story")
    await screen.shows("upon")  # while the model is still held
    go_on.set()
    await until(lambda: "upon\r\n\r\n" in screen.everything)
    tail.send_signal(signal.SIGINT)

    assert await tail.wait() == 0 and screen.everything.count("upon") == 1
    assert "import time" in screen.everything and not re.search("litellm|\x07|\x9b|Traceback", screen.everything)
