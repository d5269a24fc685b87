import asyncio
import re
import time
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from chinwag.core.events import Address, Place
from chinwag.features.schedules import Schedule, Schedules
from tests.features.team import call, obeying, on_discord, on_slack, settled
from tests.sims.model import Answer
from tests.support import expire_leases, until

OSLO = ZoneInfo("Europe/Oslo")


async def make(stage, store, cron="0 9 * * 1-5", task="report q1", send=None, **more):
    stage.model.script = obeying
    sent = await (send or stage.chat.mention)(call("schedule", cron=cron, task=task, **more))
    await stage.chat.click(await stage.button(sent, "Approve"), "Approve")
    await stage.shows(sent, "First run")
    await settled(store)
    return sent


async def timers(store):
    return dict(await store.redis.zrange(store.key("timers"), 0, -1, withscores=True))


async def fire(store):
    """Make the one timer fall due now, and give the time for which it was set."""
    ((name, due),) = (await timers(store)).items()
    await store.redis.zadd(store.key("timers"), {name: 0})
    await store.run("queue_tick", 15)
    return due


def answers(stage, text="a1."):
    return [posted for posted in stage.chat.posted if posted.text == text and not posted.buttons]


async def test_a_schedule_runs_in_its_conversation_until_it_is_cancelled(stage, store):
    chat = stage.chat
    await stage.start()
    sent = await make(stage, store, **({"timezone": "europe/oslo"} if chat.name == "discord" else {}))
    for count in (1, 2):
        due = datetime.fromtimestamp(await fire(store), OSLO)
        await settled(store)
        assert (due.hour, due.minute, due.weekday() < 5, len(answers(stage))) == (9, 0, True, count)
    assert answers(stage)[0] in chat.replies(sent)
    listed = stage.everything(await stage.shows(await chat.command("schedules", at=sent), "Monday through Friday"))
    key = re.search(r"\b[0-9a-f]{8}\b", listed)[0]
    assert answers(stage)[0].small_print == f"Schedule {key}: report q1"
    await stage.shows(await chat.dm("!schedules"), "Nothing is scheduled")
    await stage.shows(await chat.command("schedules", f"cancel {key}", at=sent, user="bo"), "Only whoever made")
    await stage.shows(await chat.command("schedules", "cancel nothing", at=sent), "no such schedule")
    await stage.shows(await chat.command("schedules", f"cancel {key}", at=sent), "Cancelled")
    assert await timers(store) == {}


@on_slack
async def test_a_schedule_runs_once_at_both_clock_changes_though_its_worker_is_killed(stage, store):
    await stage.start(["gateway"])
    process = await stage.launch("worker")
    await make(stage, store, cron="30 2 * 3,10 0L")  # the nights on which Oslo skips and repeats 02:30
    stage.model.script = lambda _: Answer("so far", hold=asyncio.Event())
    dues = [await fire(store)]
    await until(lambda: any(posted.text == "so far" for posted in stage.chat.posted))
    process.kill()
    await process.wait()
    stage.model.script = obeying
    await expire_leases(store)
    await stage.start(["worker"])
    await settled(store)
    dues.append(await fire(store))
    await settled(store)
    assert sorted(f"{datetime.fromtimestamp(due, UTC):%m %a %H:%M}" for due in dues) == ["03 Sun 01:00", "10 Sun 00:30"]
    assert [due - dues[0] > 360 * 86_400 for due in (await timers(store)).values()] == [True]
    assert (len(answers(stage)), answers(stage, "so far")) == (2, [])
    assert stage.model.requests[-1].text.count("A scheduled task is due") == 2
    assert not await store.redis.keys(store.key("reserved*"))


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-27T00:00Z", ["27 01:30", "28 01:00", "29 00:30"]),
        ("0,30 2 * * *", "2027-03-28T00:00Z", ["28 01:00", "29 00:00", "29 00:30"]),
        ("30 2 * * *", "2027-10-30T00:00Z", ["30 00:30", "31 00:30", "01 01:30"]),
        ("30 2 * * *", "2027-10-31T01:10Z", ["01 01:30", "02 01:30", "03 01:30"]),
        ("0 * * * *", "2027-10-30T23:30Z", ["31 00:00", "31 01:00", "31 02:00"]),
    ],
)
def test_daylight_saving_neither_doubles_nor_skips_a_run(cron, after, expected):
    address = Address(place=Place(platform="slack", workspace="T", channel="C"), person="U")
    schedule = Schedule(id="", person="", at=0, address=address, cron=cron, zone="Europe/Oslo", task="")
    times = islice(schedule.times(datetime.fromisoformat(after).timestamp()), 3)
    assert [f"{datetime.fromtimestamp(at, UTC):%d %H:%M}" for at in times] == expected


@on_slack
async def test_a_week_of_downtime_makes_one_late_run(stage, store):
    await stage.start()
    sent = await make(stage, store, cron="0 * * * *")
    ((_, schedule),) = await Schedules(store).shelf.made_by(f"slack:{sent.user}")
    await Schedules(store)._set_timer(schedule, time.time() - 7 * 86_400)
    await stage.shows(sent, "which was due on")
    await settled(store)
    assert len(answers(stage)) == 1
    assert [due > time.time() + 500 for due in (await timers(store)).values()] == [True]


@on_discord
async def test_discord_asks_for_the_time_zone_once_and_a_reminder_runs_once(stage, store):
    stage.model.script = obeying
    await stage.start()
    await stage.shows(await stage.chat.dm(call("schedule", cron="0 9 * * *", task="x")), "time zone is unknown")
    await make(stage, store, send=stage.chat.dm, timezone="Asia/Tokyo", once=True)
    await fire(store)
    await settled(store)
    assert (len(answers(stage)), await timers(store)) == (1, {})
    await stage.shows(await stage.chat.dm("!schedules"), "Nothing is scheduled")
    assert "Asia/Tokyo" in stage.everything(await make(stage, store))


@on_slack
async def test_a_bad_schedule_is_explained_before_anyone_is_asked(stage, store):
    stage.model.script = obeying
    await stage.start()
    for arguments, problem in [
        ({"cron": "0 9 31 2 *"}, "never fires"),
        ({"cron": "0 9 */31 2 1#5"}, "never fires"),
        ({"cron": "61 9 * * *"}, "Bad minute"),
        ({"cron": "0 0 9 * * *"}, "five fields"),
        ({"cron": "*/5 * * * *"}, "15 minutes apart"),
        ({"timezone": "../zone"}, "no IANA time zone"),
        ({"task": " "}, "at most 1,000 characters"),
    ]:
        await stage.shows(
            await stage.chat.dm(call("schedule", **{"cron": "0 9 * * *", "task": "x"} | arguments)), problem
        )
    assert not await store.redis.keys(store.key("timer*")) + await store.redis.keys(store.key("schedules*"))


@on_slack
async def test_a_run_approves_nothing_and_says_when_it_fails_or_is_refused(stage, store):
    await stage.start(llm={"retries": 0})
    sent = await make(stage, store)
    stage.model.script = lambda _: Answer(tools=[("schedule", {"cron": "0 8 * * *", "task": "more"})])
    await fire(store)
    card = await stage.button(sent, "Approve")
    stage.model.script = lambda _: Answer("Overloaded", status=500)
    await stage.chat.click(card, "Deny")
    await stage.shows(sent, "Denied")
    await settled(store)
    assert len(await Schedules(store).shelf.made_by(f"slack:{sent.user}")) == 1
    for settings, said in [
        ({}, "gpt-4o-mini"),
        ({"limits": {"user_daily_usd": 0}}, "budget is used up"),
        ({"access": {"deny": {"people": [sent.user]}}}, "did not run"),
    ]:
        await stage.stop()
        await stage.start(**settings)
        before = len(stage.chat.posted)
        await fire(store)
        await settled(store)
        assert [said in posted.text for posted in stage.chat.posted[before:]] == [True]
