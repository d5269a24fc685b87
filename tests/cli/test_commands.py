import asyncio
import os
import re
from importlib.metadata import version

import pytest

from tests.sims.discord import DiscordSim
from tests.support import until


async def test_help_lists_the_commands_without_loading_anything_heavy(chinwag):
    status, out, imports = await chinwag("--help", PYTHONPROFILEIMPORTTIME="1")
    assert status == 0 and all(f"  {name} " in out for name in ("chat", "serve", "gateway", "worker"))
    assert "click" in imports and not re.search("pydantic|litellm|asyncio|rich", imports)


async def test_the_version_is_the_packages(chinwag):
    assert await chinwag("--version") == (0, f"chinwag {version('chinwag')}\n", "")


@pytest.mark.parametrize("args", [["gateway"], ["worker"], ["serve", "--require-redis"]])
async def test_a_deployed_process_never_keeps_history_on_its_own_disk(chinwag, args):
    status, _, err = await chinwag(*args)
    assert status == 1 and "REDIS_URL is not set" in err


async def test_serving_needs_a_platform(chinwag):
    status, _, err = await chinwag("serve")
    assert status == 1 and "SLACK_BOT_TOKEN or DISCORD_BOT_TOKEN" in err


@pytest.mark.parametrize("args", [["--config", "bot.yaml", "serve"], ["serve", "--config", "bot.yaml"]])
async def test_a_mistake_in_the_named_file_is_one_line(chinwag, tmp_path, args):
    (tmp_path / "bot.yaml").write_text("limts: {}")
    assert await chinwag(*args) == (1, "", "Error: bot.yaml, line 1: limts: Unknown key. Did you mean limits?\n")


@pytest.mark.parametrize(
    ("piped", "expected"),
    [(b" \n", "no input"), (b"x" * 100_001, "limits.message_characters"), ("hi".encode("utf-16"), "not UTF-8")],
    ids=["empty", "long", "binary"],
)
async def test_bad_piped_input_is_refused_before_anything_starts(chinwag, tmp_path, piped, expected):
    status, out, err = await chinwag("chat", piped=piped)
    assert (status, out) == (1, "") and expected in err
    assert not list(tmp_path.iterdir())


async def test_sigterm_during_start_up_ends_with_status_zero(launch, tmp_path):
    os.mkfifo(tmp_path / "config.yaml")
    process = await launch("serve")
    with await asyncio.to_thread(open, tmp_path / "config.yaml", "w"):  # opens once the command is reading it
        process.terminate()
    assert (await process.communicate(), process.returncode) == ((b"", b""), 0)


async def test_with_a_token_the_plain_command_serves_until_sigterm(launch, model, redis_url):
    async with DiscordSim() as discord:
        process = await launch(REDIS_URL=redis_url, HOST="127.0.0.1", PORT="0", **discord.env)
        await discord.wait_connected()
        sent = await discord.dm("Hi")
        await until(lambda: discord.screen(sent) == "Hello.")
        process.terminate()
        await process.communicate()
    assert process.returncode == 0


async def test_a_gateway_never_loads_litellm(launch, redis_url):
    async with DiscordSim() as discord:
        variables = {"REDIS_URL": redis_url, "HOST": "127.0.0.1", "PORT": "0", "PYTHONPROFILEIMPORTTIME": "1"}
        process = await launch("gateway", **variables, **discord.env)
        output = asyncio.create_task(process.communicate())
        await discord.wait_connected()
        process.terminate()
        _, imports = await asyncio.wait_for(output, 45)
    assert process.returncode == 0 and b"discord.gateway" in imports and b"litellm" not in imports
