import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from chinwag.config import Config, ConfigError
from chinwag.platforms.slack.diagnosis import diagnose
from chinwag.platforms.slack.manifest import create_app_link, manifest
from tests.sims.slack import APP_TOKEN, BOT_TOKEN

BROKEN = [
    ({"slack_bot_token": APP_TOKEN, "slack_app_token": BOT_TOKEN}, "SLACK_BOT_TOKEN .* look swapped"),
    ({"slack_bot_token": "xoxp-simulated"}, "start with 'xoxb-"),
    ({"slack_bot_token": "xoxb-simulated"}, r"refused SLACK_BOT_TOKEN \(invalid_auth\).*OAuth & Permissions"),
    ({"slack_app_token": BOT_TOKEN}, "SLACK_APP_TOKEN .* start with 'xapp-"),
    ({"slack_app_token": "xapp-simulated"}, "refused SLACK_APP_TOKEN.*connections:write"),
    ({"slack_app_token": None, "slack_signing_secret": None}, "Set SLACK_APP_TOKEN .* or SLACK_SIGNING_SECRET"),
    ({"slack_app_token": None, "slack_signing_secret": APP_TOKEN}, "holds a token"),
]


@pytest.mark.parametrize(("env", "advice"), BROKEN)
async def test_a_wrong_secret_is_named_with_its_fix_at_start_and_by_the_doctor(
    open_slack, listen, configure, env, advice
):
    with pytest.raises(ConfigError, match=advice) as raised:
        await listen(await open_slack(env=env))

    assert "simulated" not in str(raised.value)
    assert [problem for _, problem in await diagnose(configure(env)) if problem] == [str(raised.value)]


async def test_missing_scopes_are_listed(sim, open_slack, configure):
    sim.scopes -= {"im:history", "users:read", "usergroups:read"}
    with pytest.raises(ConfigError, match=r"scopes: im:history, users:read\. Add"):
        await open_slack()

    assert "usergroups:read" in dict(await diagnose(configure(access={"admins": ["S123"]})))["Slack scopes"]


async def test_the_manifest_grants_all_that_is_checked(sim, configure):
    sim.scopes = set(manifest(configure())["oauth_config"]["scopes"]["bot"])

    assert await diagnose(configure()) == [
        ("Slack bot token", None),
        ("Slack scopes", None),
        ("Slack app token and Socket Mode", None),
    ]


async def test_the_doctor_sees_that_socket_mode_is_off(sim, configure):
    sim.socket_mode = False

    assert "Turn it on" in dict(await diagnose(configure()))["Slack app token and Socket Mode"]


async def test_the_doctor_says_when_something_else_answers_for_slack(sim, configure):
    ((_, problem),) = await diagnose(configure({"slack_api_url": f"{sim.url}/elsewhere/"}))

    assert "Check SLACK_API_URL" in problem


async def test_a_worker_needs_only_the_bot_token_and_opens_no_socket(sim, open_slack):
    slack = await open_slack(env={"slack_app_token": None, "slack_signing_secret": None})

    assert (slack.connected, sim.sockets, slack.slash_form("reset")) == (False, 0, "/chinwag reset")


def test_the_docs_and_the_link_hold_the_current_manifest():
    page = (Path(__file__).parents[3] / "docs/slack.md").read_text()
    (linked,) = parse_qs(urlsplit(create_app_link(Config())).query)["manifest_json"]

    assert yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1]) == json.loads(linked) == manifest(Config())


def test_a_manifest_for_http_names_the_address_three_times():
    url = "https://bot.example.com/slack/events"
    for_http = manifest(Config(slack={"command": "/ask"}), url)

    assert json.dumps(for_http).count(url) == 3 and not for_http["settings"]["socket_mode_enabled"]
    assert for_http["features"]["slash_commands"][0]["command"] == "/ask"


def test_the_manifest_needs_no_sdk():
    code = "import sys, chinwag.platforms.slack.manifest; sys.exit('slack_sdk' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
