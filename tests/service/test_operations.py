"""Probes, metrics and logs."""

import json
import logging
import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from chinwag.core.errors import ConfigError
from chinwag.service import logs
from tests.service.test_faults import half_answered, on_discord, on_slack
from tests.sims.model import Answer
from tests.stage import calling
from tests.support import free_port, is_idle, until

DEPLOY = Path(__file__).parents[2] / "deploy"


async def scrape(stage):
    _, body = await stage.get("/metrics", int(stage.env["METRICS_PORT"]))
    samples = (sample for family in text_string_to_metric_families(body) for sample in family.samples)
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


async def test_readiness_fails_while_the_socket_is_down_and_heals_alone(stage):
    await stage.start(["gateway"])
    chat, slack = stage.chat, stage.chat.name == "slack"

    async def readiness_is(expected):
        return await stage.get("/readyz") == expected

    if slack:
        chat.refuse("apps.connections.open", "internal_error", times=1000)
    else:
        chat.gateway.down = True
    await chat.drop_sockets()
    await until(lambda: readiness_is((503, f"{chat.name} is not connected\n")))
    assert await stage.get("/healthz") == (200, "ok\n")
    if slack:
        chat._refusals.clear()
    else:
        chat.gateway.down = False
    await until(lambda: readiness_is((200, "ok\n")), 60)


@on_slack
async def test_a_port_in_use_is_named(stage):
    await stage.start(["gateway"])
    stage.env["METRICS_PORT"] = str(stage.ports[0])
    with pytest.raises(ConfigError, match="Set METRICS_PORT"):
        await stage.start(["gateway"])
    stage._running.pop()


@on_discord
async def test_metrics_count_the_work_and_hold_every_series_that_the_dashboard_and_alerts_use(stage, store):
    stage.env["METRICS_PORT"] = str(free_port())
    await stage.start(limits={"turns_per_worker": 1})
    before = await scrape(stage)
    stage.chat.fail("post", status=429)
    _, _, release = await half_answered(stage)
    waiting = await stage.chat.dm("q2", user="bo")
    await until(lambda: store.redis.exists(store.key("waiting")))
    busy = await scrape(stage)
    assert (busy["chinwag_queue_depth"], busy["chinwag_running_turns"], busy["chinwag_ready"]) == (1, 1, 1)
    assert busy["chinwag_queue_age_seconds"] > 0
    release.set()
    await stage.shows(waiting, "a2.")
    await until(lambda: is_idle(store))
    added = {name: value - before.get(name, 0) for name, value in (await scrape(stage)).items()}
    assert (added["chinwag_turns_total finished"], added["chinwag_first_word_seconds_count"]) == (2, 2)
    assert (added["chinwag_rate_limited_total"], added["chinwag_queue_depth"]) == (1, 0)
    tokens = sum(value for name, value in added.items() if name.startswith("chinwag_tokens_total") and "input" in name)
    assert tokens == sum(request.prompt_tokens for request in stage.model.requests)
    assert sum(value for name, value in added.items() if name.startswith("chinwag_cost_dollars_total")) > 0
    assert (await stage.get("/metrics"))[0] != 200
    queries = (DEPLOY / "grafana.json").read_text() + (DEPLOY / "alerts.yaml").read_text()
    assert set(re.findall(r"\bchinwag_\w+", queries)) <= {name.split()[0] for name in added}


async def test_logs_are_json_with_the_turn_and_without_text_or_secrets(stage):
    stage.offer_orders()
    stage.model.script = calling(("shop__order", {"item": "plum"}))
    process = await stage.launch()
    sent = await stage.chat.mention("go plum", files={"plum.bin": b"\0plum"})
    await stage.chat.click(await stage.button(sent, "Approve"), "Approve")
    await stage.shows(sent, "finished.")
    stage.model.script = lambda _: Answer("Bad request from sk-test, near 'plum'", status=400)
    stage.chat.fail("post")
    await stage.shows(await stage.chat.follow_up(sent, "plum"), "refused the request")
    process.terminate()
    await process.wait()
    lines = [json.loads(line) for line in stage.log.splitlines()]
    assert len({line["turn"] for line in lines if line["message"].startswith("Turn ")}) == 3
    secrets = [value for name, value in stage.chat.env.items() if "URL" not in name]
    assert [word for word in ("plum", "sk-test", *secrets) if word in stage.log] == []


@pytest.mark.parametrize("verbose", [False, True])
def test_only_debug_shows_what_an_exception_or_a_library_quotes(verbose):
    quoted = "plum"
    try:
        raise ValueError(quoted)
    except ValueError as error:
        failure = logging.makeLogRecord({"name": "chinwag", "msg": "It failed", "exc_info": (None, error, None)})
    foreign = logging.makeLogRecord({"name": "asyncio", "msg": f"Never retrieved\nfuture: {quoted}"})
    shown = [logs.Formatter(readable=True, verbose=verbose).format(record) for record in (failure, foreign)]
    assert [quoted in each for each in shown] == [verbose, verbose]
    assert "ValueError" in shown[0]


@on_slack
async def test_a_gateway_loads_neither_litellm_nor_the_other_platform(stage):
    stage.env["PYTHONPROFILEIMPORTTIME"] = "1"
    await stage.launch("gateway")
    await stage.chat.mention("q1")
    await stage.chat.delivered()
    loaded = set(re.findall(r"^import time:.*\| +(\w+)$", stage.log, re.M))
    assert loaded & {"slack_bolt", "litellm", "discord", "mcp"} == {"slack_bolt"}
