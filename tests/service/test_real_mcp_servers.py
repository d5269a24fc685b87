"""The set-up from docs/tools.md, with the published servers, each in an environment of its own."""

import asyncio
import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.sims.model import Answer, ModelSim
from tests.stage import calling

UV = Path(__file__).parents[2] / ".tools/bin/uv"
QUESTION = "select the top 10 products from the database ordered by price"
STEPS = [
    ("sqlite__list_tables", {}),
    ("sqlite__describe_table", {"table_name": "products"}),
    ("sqlite__read_query", {"query": "SELECT name FROM products ORDER BY price DESC LIMIT 10"}),
]
TOP_TEN = [f"item{n}" for n in range(30, 20, -1)]


def installed(name, version, folder, *beside):
    env = os.environ | {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder)}
    command = [UV, "tool", "install", "--quiet", "--compile-bytecode", "--python", sys.executable, *beside]
    subprocess.run([*command, f"{name}=={version}"], env=env, check=True)
    return str(folder / name)


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sqlite")
    with closing(sqlite3.connect(folder / "shop.db")) as database, database:
        database.execute("CREATE TABLE products (name TEXT, price REAL)")
        database.executemany("INSERT INTO products VALUES (?, ?)", [(f"item{n}", n * 1.5) for n in range(1, 31)])
    command = installed("mcp-server-sqlite", "2025.4.25", folder, "--with", "mcp==1.30.0")
    reading = ["list_tables", "describe_table", "read_query"]
    return {"sqlite": {"command": command, "args": ["--db-path", str(folder / "shop.db")], "read_only": reading}}


def analyst(request):
    done = sum(message["role"] == "tool" for message in request.messages)
    if done < len(STEPS):
        return Answer(tools=[STEPS[done]])
    return Answer(
        "| Product |\n|---|\n" + "\n".join(f"| {name} |" for name in re.findall(r"item\d+", request.new_text))
    )


def assert_top_ten(shown, model):
    _, tables, columns, _ = model.requests
    assert ("products" in tables.new_text, "price" in columns.new_text) == (True, True)
    assert re.findall(r"item\d+", shown) == TOP_TEN


async def has_tool(stage, name):
    """A server that is slow to start joins after the bot is ready."""
    while name not in stage.everything(await stage.shows(await stage.chat.dm("!tools", user="bo"), "Built in")):
        await asyncio.sleep(2)


async def test_it_lists_describes_and_queries_a_database(stage, sqlite):
    stage.model.script = analyst
    await stage.start(mcp_servers=sqlite)
    await has_tool(stage, "sqlite__read_query")
    sent = await stage.shows(await stage.chat.mention(QUESTION), "item21")
    assert_top_ten(stage.chat.screen(sent), stage.model)


async def test_it_does_the_same_for_piped_input(sqlite, redis_url, tmp_path):
    async with ModelSim() as model:
        model.script = analyst
        (tmp_path / "config.yaml").write_text(json.dumps({"llm": model.settings, "mcp_servers": sqlite}))
        pipe, env = asyncio.subprocess.PIPE, {"REDIS_URL": redis_url, "HOME": str(tmp_path)}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "chinwag", "chat", cwd=tmp_path, env=env, stdin=pipe, stdout=pipe
        )
        assert_top_ten((await process.communicate(QUESTION.encode()))[0].decode(), model)


@pytest.mark.parametrize("stage", ["slack"], indirect=True)
async def test_the_time_server_declares_its_tools_safe(stage, tmp_path):
    times = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    stage.model.script = calling(("time__convert_time", times))
    await stage.start(mcp_servers={"time": {"command": installed("mcp-server-time", "2026.10.19", tmp_path)}})
    await has_tool(stage, "time__convert_time")
    await stage.shows(await stage.chat.dm("go"), "finished.")
    assert "T21:00" in stage.model.requests[-1].new_text
