import asyncio
import re
from datetime import date

import pytest

from chinwag.config import Config, ConfigError
from chinwag.config.team import Limits
from chinwag.core.events import Address, Place
from chinwag.features import budgets
from chinwag.features.usage import read_usage, today
from tests.features.team import audited, call, obeying, on_discord, on_slack, settled
from tests.sims.model import Answer
from tests.stage import echo
from tests.support import until

# Every call costs exactly one dollar, and reserves as much.
A_DOLLAR_A_CALL = {"prices": {"input": 0, "output": 10_000}, "max_output_tokens": 100}
USAGE = {"prompt_tokens": 50, "completion_tokens": 100, "total_tokens": 150}


def costly(request, **more):
    return Answer(echo(request).text, usage=USAGE, **more)


async def test_a_person_is_warned_once_and_then_refused_with_no_amounts(stage, caplog):
    stage.model.script = costly
    await stage.start(llm=A_DOLLAR_A_CALL, limits={"user_daily_usd": 5})
    for n in range(1, 6):
        sent = await stage.shows(await stage.chat.dm(f"q{n}"), f"a{n}.")
        assert ("Your daily budget is over 80%" in stage.everything(sent)) == (n == 4)
    for send in (stage.chat.dm, stage.chat.mention):
        (refusal,) = stage.chat.replies(await stage.shows(await send("q6"), "used up"))
        assert re.fullmatch(
            r"Your daily budget is used up. The limit lifts at midnight UTC, within \d+ h.", refusal.text
        )
        assert not refusal.private
    await stage.shows(await stage.chat.dm("!compact"), "used up")
    await stage.shows(await stage.chat.dm("q7", user="bo"), "a7.")
    assert len(stage.model.requests) == 6
    assert [line["setting"] for line in audited(caplog, "refusal")] == ["limits.user_daily_usd"] * 3


@on_discord
async def test_fifty_parallel_turns_on_two_workers_overshoot_by_one_call_at_most(stage, store):
    release = asyncio.Event()
    stage.model.script = lambda request: costly(request, hold=release)
    await stage.start(llm=A_DOLLAR_A_CALL, limits={"total_daily_usd": 9.5, "turns_per_worker": 25})
    await stage.launch("worker")
    sent = [await stage.chat.dm(f"q{n}", user=f"person{n}") for n in range(50)]

    async def all_are_running():
        return len(await store.redis.keys(store.key("session", "*", "log"))) == 50

    await until(all_are_running)
    await until(lambda: len(stage.model.requests) >= 10)
    release.set()
    await settled(store)
    assert len(stage.model.requests) == 10
    assert sum("The team's daily budget is used up" in stage.chat.screen(each) for each in sent) == 40
    assert sum(row.cost for row in await read_usage(store, today(), today())) == pytest.approx(10)
    assert not await store.redis.keys(store.key("reserved*"))


@on_slack
async def test_a_free_model_reserves_what_its_fallback_may_cost(stage, store):
    stage.model.script = lambda _: Answer("so far", hold=asyncio.Event())
    fallback = {"model": "openai/gpt-4o", **A_DOLLAR_A_CALL}
    await stage.start(llm={"prices": {"input": 0, "output": 0}, "fallbacks": [fallback]})
    draft = await stage.button(await stage.chat.dm("slow"), "Stop")
    assert float(await store.redis.hget(store.key("reserved"), "usd:total")) == pytest.approx(1)
    await stage.chat.click(draft, "Stop")


@on_slack
async def test_a_turn_waits_for_a_reservation_that_turns_out_too_large(stage, store):
    release = asyncio.Event()
    stage.model.script = lambda request: Answer(echo(request).text, hold=release)
    await stage.start(llm=A_DOLLAR_A_CALL, limits={"total_daily_usd": 0.5})
    await stage.button(await stage.chat.dm("q1"), "Stop")
    second = await stage.chat.dm("q2", user="bo")
    await until(lambda: store.redis.exists(store.key("sessions-of", f"slack:{second.user}")))
    assert len(stage.model.requests) == 1
    release.set()
    await stage.shows(second, "a2.")


@on_slack
async def test_a_worker_that_takes_over_releases_what_the_last_one_reserved(stage, store):
    await stage.start(llm=A_DOLLAR_A_CALL, limits={"total_daily_usd": 1})
    sent = await stage.shows(await stage.chat.dm("q1"), "a1.")
    await settled(store)
    (key,) = await store.redis.keys(store.key("conversation", "*"))
    dead = '{"id": "dead", "amounts": {"usd:total": 1}}'
    await store.run("budget_admit", key.removeprefix(store.key("conversation", "")), dead, "[]", 900)
    await store.run("budget_admit", "never resumed", dead, "[]", 0)
    await stage.shows(await stage.chat.follow_up(sent, "q2"), "a2.")
    assert not await store.redis.keys(store.key("reserved*"))


@on_slack
async def test_a_stopped_call_is_paid_for_and_a_channel_has_its_own_cap(stage, store):
    stage.model.script = lambda _: Answer("so far", hold=asyncio.Event())
    await stage.start(llm=A_DOLLAR_A_CALL, limits={"channel_monthly_usd": 0.001})
    draft = await stage.button(sent := await stage.chat.mention("slow"), "Stop")
    await stage.chat.click(draft, "Stop")
    await stage.shows(sent, "Stopped.")
    stage.model.script = echo
    await stage.shows(await stage.chat.mention("q1", user="bo"), "This channel's monthly budget is used up")
    await stage.shows(await stage.chat.mention("q2", channel="other"), "a2.")
    await stage.shows(await stage.chat.dm("q3"), "a3.")


@on_slack
async def test_a_model_with_no_price_has_a_token_cap_and_the_operator_hears_of_it_once(stage, caplog):
    stage.model.script = costly
    await stage.start(llm={"model": "openai/homemade-7b"}, limits={"user_daily_tokens": 200})
    for n in (1, 2):
        sent = await stage.shows(await stage.chat.dm(f"q{n}"), f"a{n}.")
    await stage.shows(await stage.chat.dm("q3"), "used up")
    await stage.shows(await stage.chat.command("usage", at=sent), "300 tokens of 200 tokens")
    await stage.shows(await stage.chat.command("usage", "all", at=sent, user="owner"), "2 calls of unknown cost")
    assert caplog.text.count("homemade-7b has no known price") == 1


async def test_only_an_admin_sees_spend_by_person_channel_and_model(stage, store):
    chat, stage.model.script = stage.chat, costly
    await stage.start(llm=A_DOLLAR_A_CALL, access={"admins": [chat.user_id("cy")]})
    await stage.shows(await chat.dm("q1"), "a1.")
    sent = await stage.shows(await chat.mention("q2"), "a2.")
    await stage.shows(await chat.mention("q3", user="bo"), "a3.")
    await stage.shows(await chat.command("usage", "all", at=sent), "Only an admin")
    asked = await stage.shows(await chat.command("usage", "all", at=sent, user="cy"), "By model")
    report = stage.everything(asked).lower().replace("`", "")
    lines = "ada: $2.00", "bo: $1.00", f"{sent.channel.lower()}: $2.00", "dm: $1.00", "gpt-4o-mini: $3.00"
    assert [line for line in lines if line not in report] == []
    assert all(posted.private for posted in chat.replies(asked))
    asked = await stage.shows(await chat.command("usage", "today", at=sent, user="owner"), "By model")
    assert ("$3.00" in stage.everything(asked)) == (chat.name == "slack")  # a Discord DM is in no server


@on_slack
async def test_usage_rows_count_summaries_and_tools(stage, store):
    stage.model.script = obeying
    await stage.start()
    sent = await stage.shows(await stage.chat.dm(call("recall", message=99)), "result: Error")
    await stage.shows(await stage.chat.dm("!compact"), "summary")
    model, tool = await read_usage(store, date.min, date.max)
    assert (model.day, model.person, model.channel, model.calls) == (today(), f"slack:{sent.user}", "dm", 3)
    assert model.input_tokens == sum(request.prompt_tokens for request in stage.model.requests)
    assert (tool.kind, tool.name, tool.calls, tool.failures) == ("tool", "recall", 1, 1)
    assert await read_usage(store, date.min, date(2020, 1, 1)) == []


async def test_a_repeated_settlement_counts_once(store):
    for _ in range(2):
        additions = '[{"key": "spent:day", "seconds": 60, "amounts": {"usd:total": 0.25}}]'
        await store.run("budget_settle", "conversation", "call", additions, "[]", "", 0.8)
    assert await store.redis.hgetall(store.key("spent:day")) == {"usd:total": "0.25"}


def test_a_month_lifts_on_the_first_and_comes_before_the_day(monkeypatch):
    monkeypatch.setattr(budgets, "today", lambda: date(2030, 12, 15))
    address = Address(place=Place(platform="slack", workspace="T", channel="C"), person="U")
    monthly, daily, *_ = budgets.caps_on(address, Limits(total_monthly_usd=500))
    assert (monthly.period, monthly.until) == ("2030-12", "midnight UTC, as January begins")
    assert (daily.period, daily.lifts, daily.amount) == ("2030-12-15", date(2030, 12, 16), 10)


def test_a_negative_budget_stops_the_start(tmp_path):
    (file := tmp_path / "config.yaml").write_text("limits: {user_daily_usd: -1}")
    with pytest.raises(ConfigError, match=r"limits\.user_daily_usd: This should be greater than or equal to 0"):
        Config.load(file)
