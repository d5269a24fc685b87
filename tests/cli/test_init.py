import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from jsonschema import validate

from tests.sims.discord import DiscordSim
from tests.sims.model import Answer, ModelSim
from tests.sims.slack import APP_TOKEN, BOT_TOKEN, SlackSim
from tests.support import until

OFFLINE = ("init", "--no-check", "--discord-bot-token", "new-token")


@pytest.fixture
async def provider():
    async with ModelSim() as sim:
        sim.script = lambda request: (
            Answer(tools=[("ping", {"word": "hello"})]) if "ping" in request.tool_names else Answer("Hello.")
        )
        yield sim


@pytest.mark.parametrize("simulator", [SlackSim, DiscordSim])
async def test_following_what_is_printed_leads_to_a_first_reply(simulator, launch, screen, provider, tmp_path):
    async def answer(question, keys):
        await screen.shows(question)
        screen.type(f"{keys}\r")

    async with simulator() as chat:
        addresses = {name: value for name, value in chat.env.items() if name.endswith("_URL")}
        addresses |= {"OPENAI_BASE_URL": provider.url, "HOST": "127.0.0.1", "PORT": "0"}
        process = await launch("init", stdin=screen.far, stdout=screen.far, stderr=screen.far, **addresses)
        await answer("Platform", chat.name)
        await answer("in dollars", "lots")
        await answer("in dollars", "$25")
        await answer("any litellm name", "2")
        await answer("OPENAI_API_KEY (hidden)", "sk-private")
        if chat.name == "slack":
            await screen.shows("(xoxb-…)")
            (manifest,) = parse_qs(urlsplit(re.search(r"https://api.slack\S+", screen.everything)[0]).query)[
                "manifest_json"
            ]
            chat.scopes = set(json.loads(manifest)["oauth_config"]["scopes"]["bot"])
            await answer("SLACK_BOT_TOKEN (hidden)", APP_TOKEN)
            await screen.shows("swapped")
            await answer("Paste another", f' SLACK_BOT_TOKEN="{BOT_TOKEN}" ')
            await answer("SLACK_APP_TOKEN (hidden)", APP_TOKEN)
        else:
            owner = chat.servers.pop(chat.server_id)
            await answer("DISCORD_BOT_TOKEN (hidden)", chat.token)
            await screen.shows(f"oauth2/authorize?client_id={chat.bot_id}")
            await answer("Press Enter", "")
            await screen.shows("in no server")
            chat.servers[chat.server_id] = owner
            await answer("Check again?", "")
        await screen.shows("Start the bot with `chinwag`.")
        assert await process.wait() == 0
        assert not re.search(f"sk-private|{BOT_TOKEN}|{APP_TOKEN}|discord-bot-token", screen.everything)
        assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
        assert yaml.safe_load((tmp_path / "config.yaml").read_text())["limits"]["total_daily_usd"] == 25

        bot = await launch(**addresses)
        await chat.wait_connected()
        sent = await chat.dm("Hi")
        await until(lambda: chat.screen(sent) == "Hello.")
        assert provider.requests[-1].headers["Authorization"] == "Bearer sk-private"
        bot.terminate()
        await bot.communicate()


async def test_ctrl_d_leaves_nothing_behind(launch, screen, tmp_path):
    process = await launch("init", stdin=screen.far, stdout=screen.far, stderr=screen.far)
    await screen.shows("Platform")
    screen.type("\x04")
    await screen.shows("Nothing was written")

    assert await process.wait() == 130 and not list(tmp_path.iterdir())


async def test_flags_alone_give_a_set_up_that_the_doctor_and_an_editor_accept(
    invoke, environment, provider, redis_url, tmp_path
):
    async with SlackSim() as slack, DiscordSim() as discord:
        environment.update(discord.env, SLACK_API_URL=slack.env["SLACK_API_URL"], REDIS_URL=redis_url)
        model = ["--model", "openai/gpt-4o-mini", "--api-base", provider.url, "--api-key", "sk-own#1"]
        tokens = ["--slack-bot-token", BOT_TOKEN, "--slack-app-token", APP_TOKEN]
        assert (await invoke("init", *model, *tokens, "--daily-cap", "2.50", "--config", "bot/my.yaml"))[0] == 0
        del environment["DISCORD_BOT_TOKEN"]
        status, out, _ = await invoke("doctor", "--strict", "--config", "bot/my.yaml")

    assert status == 0 and "Slack scopes" in out and "Discord servers" in out
    assert provider.requests[-1].headers["Authorization"] == "Bearer sk-own#1"
    text = (tmp_path / "bot/my.yaml").read_text()
    assert "sk-own" not in text and yaml.safe_load(text)["limits"] == {"total_daily_usd": 2.5, "user_daily_usd": 2.5}
    schema = tmp_path / "bot" / re.match(r"# yaml-language-server: \$schema=(\S+)", text)[1]
    validate(yaml.safe_load(text), json.loads(schema.read_text()))


async def test_a_refused_token_writes_nothing(invoke, environment, tmp_path):
    async with DiscordSim() as discord:
        environment.update(discord.env)
        status, out, err = await invoke("init", "--discord-bot-token", "hunter2")

    assert status == 1 and "Reset Token" in " ".join(out.split()) and "hunter2" not in out + err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("file", [".env", "config.yaml"])
async def test_an_existing_file_is_not_changed_unasked(invoke, tmp_path, file):
    (tmp_path / file).write_text("# mine\n")
    status, _, err = await invoke(*OFFLINE, "--daily-cap", "5")

    assert status == 1 and f"{file} exists. Pass --force" in err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {file: "# mine\n"}


async def test_force_keeps_other_variables_and_the_old_settings(invoke, tmp_path):
    (tmp_path / ".env").write_text("# mine\nDISCORD_BOT_TOKEN=old\nOTHER=1")
    (tmp_path / "config.yaml").write_text("prefix: '?'")
    assert (await invoke(*OFFLINE, "--force"))[0] == 0
    assert (tmp_path / ".env").read_text() == "# mine\nDISCORD_BOT_TOKEN=new-token\nOTHER=1"
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "config.yaml").read_text() == "prefix: '?'"

    assert (await invoke(*OFFLINE, "--force", "--daily-cap", "5"))[0] == 0
    assert (tmp_path / "config.yaml.1.bak").read_text() == "prefix: '?'"


async def test_a_variable_that_would_win_over_the_file_is_pointed_out(invoke, environment):
    environment["DISCORD_BOT_TOKEN"] = "stale"

    assert "unset DISCORD_BOT_TOKEN" in (await invoke(*OFFLINE))[1]


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["init"], "Pass --platform"),
        (["init", "--platform", "slack"], "SLACK_BOT_TOKEN is missing"),
        ([*OFFLINE, "--daily-cap", "-1"], "amount in dollars"),
        ([*OFFLINE, "--daily-cap", "nan"], "amount in dollars"),
        ([*OFFLINE, "--api-key", "sk-1"], "Pass --model"),
        (["init", "--no-check", "--discord-bot-token", "a\nREDIS_URL=b"], "Copy it again"),
    ],
)
async def test_bad_flags_are_explained_and_write_nothing(invoke, tmp_path, args, advice):
    status, out, err = await invoke(*args)

    assert status and advice in out + err and not list(tmp_path.iterdir())
