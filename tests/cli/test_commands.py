import asyncio
import re
from importlib.metadata import version

import pytest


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


async def test_sigterm_during_start_up_ends_with_status_zero(launch, model):
    reached = asyncio.Queue()
    async with await asyncio.start_server(lambda _, writer: reached.put_nowait(writer), "127.0.0.1", 0) as silent:
        address = f"127.0.0.1:{silent.sockets[0].getsockname()[1]}"
        variables = {"REDIS_URL": f"redis://{address}", "DISCORD_API_URL": f"http://{address}", "PORT": "0"}
        process = await launch("gateway", DISCORD_BOT_TOKEN="a.b.c", HOST="127.0.0.1", **variables)
        connection = await asyncio.wait_for(reached.get(), 60)
        process.terminate()
        _, err = await process.communicate()
        connection.close()
    assert process.returncode == 0 and b"Traceback" not in err
