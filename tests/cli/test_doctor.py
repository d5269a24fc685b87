import json
import re
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from chinwag.cli import checks
from tests.sims.discord import DiscordSim
from tests.sims.model import Answer, ModelSim
from tests.sims.slack import APP_TOKEN, BOT_TOKEN, SlackSim
from tests.support import RedisServer

SERVER = str(Path(__file__).parents[1] / "tools/stdio_server.py")
SECRET = "hunter2hunter2"


@pytest.fixture
async def team(invoke, environment, tmp_path):
    """A sound set-up on both platforms, for the test to break."""
    async with AsyncExitStack() as stack:
        slack, discord, model = [await stack.enter_async_context(sim()) for sim in (SlackSim, DiscordSim, ModelSim)]
        model.script = lambda request: Answer(tools=[("ping", {"word": "hello"})])
        (tmp_path / "tools.json").write_text(json.dumps([{"name": "order", "description": "Buy it. " * 500}]))
        environment.update(slack.env | discord.env)
        shop = {"command": sys.executable, "args": [SERVER, str(tmp_path)], "env": {"DATABASE": SECRET}}
        settings = {"llm": model.settings | {"api_key": f"sk-{SECRET}"}}

        def redis(*options):
            (folder := tmp_path / f"redis{len(options)}").mkdir()
            server = stack.enter_context(RedisServer(folder, *options))
            environment["REDIS_URL"] = server.url
            return server

        async def doctor(*flags):
            (tmp_path / "config.yaml").write_text(json.dumps(settings))
            status, out, err = await invoke("doctor", *flags)
            assert not re.search(f"{SECRET}|{BOT_TOKEN}|{APP_TOKEN}|discord-bot-token", out + err)
            return status, out

        parts = {"slack": slack, "discord": discord, "model": model, "shop": shop, "settings": settings}
        yield SimpleNamespace(**parts, env=environment, folder=tmp_path, redis=redis, server=redis(), doctor=doctor)


def variables(**values):
    return lambda team: team.env.update(values)


def llm(**values):
    return lambda team: team.settings["llm"].update(values)


def answering(**answer):
    return lambda team: setattr(team.model, "script", lambda _: Answer(**answer))


def shop(**values):
    return lambda team: team.settings.update(mcp_servers={"shop": team.shop | values})


def wrong_password(team):
    team.env["REDIS_URL"] = team.redis("--requirepass", "other").url.replace("//", f"//:{SECRET}@")


def crashing_shop(team):
    shop()(team)
    (team.folder / "broken").touch()


FAILURES = {
    "a misspelt key": (llm(apikey=SECRET), "Settings", r"line 1: llm\.apikey.*Did you mean api_key"),
    "a bad variable": (variables(PORT="eighty"), "Settings", "PORT: .*integer"),
    "a broken .env": (lambda it: (it.folder / ".env").write_text(f'A="{SECRET}'), "Settings", "line 1.*close any"),
    "a lost skill": (lambda it: it.settings.update(agent={"skills": "gone"}), "Agents", "no SKILL.md.*Correct"),
    "a lost extension": (lambda it: it.settings.update(extensions="gone"), "Extensions", "gone failed.*Mend"),
    "a stopped Redis": (lambda it: it.server.kill(), "Redis", "Cannot reach Redis.*Start it"),
    "a wrong Redis password": (wrong_password, "Redis", "refused the password.*REDIS_URL"),
    "a full Redis": (lambda it: it.redis("--maxmemory", "1"), "Redis", "full.*maxmemory"),
    "no scripts": (lambda it: it.redis("--rename-command", "EVAL", ""), "Redis", "scripts.*Allow"),
    "a revoked token": (variables(SLACK_BOT_TOKEN=f"xoxb-{SECRET}"), "Slack bot token", "refused.*OAuth & Perm"),
    "swapped tokens": (variables(SLACK_BOT_TOKEN=APP_TOKEN), "Slack bot token", "swapped.*Set it to"),
    "a missing scope": (lambda it: it.slack.scopes.remove("im:history"), "Slack scopes", "im:history.*reinstall"),
    "Socket Mode off": (lambda it: setattr(it.slack, "socket_mode", False), "Slack app token", "off.*Turn it on"),
    "a reset token": (variables(DISCORD_BOT_TOKEN=SECRET), "Discord token", "DISCORD_BOT_TOKEN.*Reset Token"),
    "no intent": (lambda it: setattr(it.discord, "message_content", False), "Discord Message", "turn on Bot >"),
    "a stray URL": (
        lambda it: it.discord.application.update(interactions_endpoint_url=it.discord.url),
        "Discord interactions URL",
        "clear it",
    ),
    "no server": (lambda it: it.discord.servers.pop(it.discord.server_id), "Discord servers", "no server.*oauth2"),
    "no key": (lambda it: it.settings.update(llm={"model": "anthropic/x"}), "Model", "Set ANTHROPIC_API_KEY"),
    "a refused key": (answering(text=f"Bad key {SECRET}", status=401), "Model openai", "refused the API key.*check"),
    "an unknown model": (answering(status=404), "Model openai", "no model.*check its name"),
    "a model without tools": (answering(status=400), "Model openai", "refused.*`tools: false`"),
    "a missing program": (shop(command="no-such-program"), "MCP server shop", "cannot be started; install it"),
    "a crashing server": (crashing_shop, "MCP server shop", "exited.*by hand.*No database at"),
}
WARNINGS = {
    "no persistence": (lambda it: it.redis("--appendonly", "no"), "Redis settings", "Set appendonly to yes"),
    "eviction": (
        lambda it: it.redis("--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"),
        "Redis settings",
        "allkeys-lru.*noeviction",
    ),
    "a public .env": (lambda it: [(it.folder / ".env").touch(), (it.folder / ".env").chmod(0o644)], "Secrets", "chmod"),
    "no price": (llm(model="openai/my-own-7b"), "Price of", "token caps.*`prices"),
    "an ignored tool": (answering(text="Hello."), "Model openai", "did not call.*`tools: false`"),
    "no model": (lambda it: it.settings.clear(), "Model", "local.*llm.model"),
    "every tool left out": (shop(exclude="*"), "MCP server shop", "no tools.*exclude"),
}


@pytest.mark.parametrize("fault", FAILURES | WARNINGS)
async def test_a_fault_is_named_once_with_its_fix(team, fault):
    do_harm, name, advice = (FAILURES | WARNINGS)[fault]
    do_harm(team)
    status, out = await team.doctor("--json")
    report = json.loads(out)

    (found,) = (check for check in report["checks"] if check["status"] in ("failed", "warning"))
    assert found["name"].startswith(name) and re.search(advice, found["detail"]), found
    assert (status, report["ok"], found["status"]) == (
        (1, False, "failed") if fault in FAILURES else (0, True, "warning")
    )


async def test_a_sound_set_up_passes_with_one_model_call_and_shows_what_tools_cost(team):
    shop()(team)
    status, out = await team.doctor("--strict")

    assert status == 0 and out.endswith("Everything works.\n")
    assert re.search(r"MCP server shop: 1 tool, about 1,\d\d\d tokens", out)
    assert [request.tool_names for request in team.model.requests] == [["ping"]]
    assert team.slack.violations == team.discord.violations == team.model.violations == []


async def test_broken_settings_do_not_hide_a_broken_token(team):
    team.settings["limts"] = {}
    team.env["DISCORD_BOT_TOKEN"] = SECRET
    status, out = await team.doctor()

    assert status == 1 and re.findall("^failed +(.*)", out, re.M) == ["Settings", "Discord token"]
    assert "ok      Slack scopes" in out and "skipped Models" in out and out.endswith("2 failures, 0 warnings.\n")


async def test_a_fallback_that_works_does_not_hide_a_model_that_fails(team):
    works = team.model.script
    team.model.script = lambda request: works(request) if request.body["model"] == "gpt-4o" else Answer(status=500)
    llm(fallbacks=["openai/gpt-4o"])(team)
    _, out = await team.doctor()

    assert "failed  Model openai/gpt-4o-mini\n" in out and "ok      Model openai/gpt-4o:" in out
    assert len(team.model.requests) == 2


async def test_an_old_redis_is_a_warning_that_fails_a_strict_check(team, monkeypatch):
    monkeypatch.setattr(checks, "OLDEST_VERSION", 99)
    status, out = await team.doctor("--strict")

    assert status == 1 and re.search(r"warning Redis version\n +[\d.]+ may lack commands.*Upgrade", out)
