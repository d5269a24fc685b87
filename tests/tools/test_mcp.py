import asyncio
import json
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest
import uvicorn
from aiohttp import web
from mcp.server import MCPServer
from pydantic import ValidationError

from chinwag.config.tools import MCPServerConfig
from chinwag.core.errors import ToolError
from chinwag.core.log import Entry, Speaker
from chinwag.tools.mcp import MCPServers
from chinwag.tools.mcp_schema import legal_parameters, tool_name
from chinwag.tools.registry import ToolRegistry
from tests.sims.model import LocalServer
from tests.support import free_port, until

READS = {"readOnlyHint": True}


def tool(name, schema=None, **annotations):
    return {"name": name, "inputSchema": schema or {"type": "object"}, "annotations": annotations}


def offer(folder, *tools):
    (folder / "next.json").write_text(json.dumps(tools))
    (folder / "next.json").rename(folder / "tools.json")


def server(folder, *tools, **settings):
    folder.mkdir(exist_ok=True)
    if tools:
        offer(folder, *tools)
    script = Path(__file__).with_name("stdio_server.py")
    return MCPServerConfig(command=sys.executable, args=[str(script), str(folder)], **settings)


def calls(folder):
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


def opened(**configs):
    return MCPServers.open(configs, wait=60)


async def run(servers, name, /, **arguments):
    return await ToolRegistry(servers.tools).execute_tool(name, **arguments)


async def test_each_call_reaches_its_own_server_under_its_own_name(tmp_path):
    names = ["search", "files.read", "files_read", "x" * 75 + "_last", "y" + "x" * 74 + "_last"]
    configs = {"wiki": server(tmp_path / "a", *map(tool, names)), "1 Shop": server(tmp_path / "b", *map(tool, names))}
    async with opened(**configs) as servers:
        offered = [each.name for each in servers.tools]
        assert len(set(offered)) == 10
        assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in offered)
        assert all(each.name.startswith("wiki__") for each in servers.tools_of("wiki"))
        assert sum(name.endswith("search") for name in offered) == 2
        answers = {await run(servers, name) for name in offered}
    assert answers == {f"{name} at {folder}" for name in names for folder in "ab"}
    offer(tmp_path / "a", *map(tool, reversed(names)))
    async with opened(**configs) as servers:
        assert [each.name for each in servers.tools] == offered


def test_names_that_would_run_together_stay_apart():
    pairs = [
        ("a", "b__c"),
        ("a__b", "c"),
        ("a_", "c"),
        ("a", "_c"),
        ("a b", "c"),
        ("a_b", "c"),
        ("日", "c"),
        ("本", "c"),
    ]
    assert len({tool_name(*pair) for pair in pairs}) == len(pairs)


async def test_a_tool_asks_first_unless_it_is_known_to_be_safe(tmp_path):
    tools = [
        tool("order"),
        tool("price", **READS),
        tool("browse", **READS, openWorldHint=True),
        tool("list_tables"),
        tool("drop_table"),
    ]
    async with opened(s=server(tmp_path, *tools, read_only=["list_*"], exclude=["drop_*"])) as servers:
        found = {each.name: (each.needs_approval({}), each.read_only) for each in servers.tools}
    assert found == {
        "s__browse": (True, True),
        "s__list_tables": (False, True),
        "s__order": (True, False),
        "s__price": (False, True),
    }


async def test_include_picks_tools_and_a_disabled_server_is_not_started(tmp_path):
    picked = server(tmp_path, tool("get_a"), tool("set_a"), include="get_*")
    async with opened(s=picked, off=MCPServerConfig(command="no-such-program", disabled=True)) as servers:
        assert [each.name for each in servers.tools] == ["s__get_a"]
        assert servers.status() == {"s": None}


async def test_schemas_are_repaired_and_one_past_repair_costs_only_its_own_tool(tmp_path, caplog):
    odd = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "tags": {"type": "array"},
            "title": {"type": "string", "required": True},
            "$filter": {"$ref": "#/nowhere"},
            "deep": {"anyOf": [{"type": ["array", "null"]}]},
        },
        "required": ["$filter", "gone"],
        "oneOf": [{"properties": {"id": {"type": "integer"}}, "required": ["id"]}],
    }
    hopeless = {"type": "object", "properties": {"a": {"type": "str"}}}
    async with opened(s=server(tmp_path, tool("bare"), tool("odd", odd), tool("hopeless", hopeless))) as servers:
        bare, repaired = servers.tools
        assert bare.parameters == {"type": "object", "properties": {}}
        (renamed,) = repaired.parameters["required"]
        assert re.fullmatch(r"\w+filter", renamed)
        assert repaired.parameters == {
            "type": "object",
            "properties": {
                "id": {"type": "integer"},
                "tags": {"type": "array", "items": {}},
                "title": {"type": "string"},
                renamed: {},
                "deep": {"anyOf": [{"type": ["array", "null"], "items": {}}]},
            },
            "required": [renamed],
        }
        await repaired.run({renamed: "a"})
    assert calls(tmp_path)[0]["arguments"] == {"$filter": "a"}
    assert "Left out the tool hopeless" in caplog.text


async def test_a_schema_with_no_type_does_not_hide_the_servers_other_tools(tmp_path):
    tools = [{"name": "empty", "inputSchema": {}}, tool("fine")]
    async with opened(s=server(tmp_path, *tools)) as servers:
        assert [each.name for each in servers.tools] == ["s__empty", "s__fine"]


def test_references_that_providers_cannot_follow_are_written_out():
    tree = {"type": "object", "properties": {"child": {"$ref": "#/$defs/Tree"}}}
    day = {"type": "string", "format": "date"}
    properties = {"start": day, "end": {"$ref": "#/properties/start"}, "loop": {"$ref": "#/properties/loop"}}
    schema, _ = legal_parameters({"type": "object", "properties": properties})
    assert schema["properties"] == {"start": day, "end": day, "loop": {}}
    schema, _ = legal_parameters({"type": "object", "$ref": "#/$defs/Tree", "$defs": {"Tree": tree}})
    assert schema == tree | {"$defs": {"Tree": tree}}


async def test_every_kind_of_result_is_readable_text(tmp_path):
    image = {"type": "image", "mimeType": "image/png", "data": "QUJD" * 100}
    blob = {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": "QUJD"}}
    text = {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "inside"}}
    async with opened(s=server(tmp_path, tool("echo"))) as servers:

        async def shown(*content, **rest):
            return await run(servers, "s__echo", result={"content": content, **rest})

        assert await shown(structuredContent={"café": 3}) == '{"café": 3}'
        assert await shown({"type": "text", "text": "3"}, structuredContent={"n": 3}) == "3"
        assert await shown(image) == "[The tool gave image/png data, which cannot be shown here.]"
        assert await shown(text, blob) == "inside\n[The tool gave the file file:///a.bin, which cannot be shown here.]"
        assert await shown() == "The tool finished and gave no output."
        with pytest.raises(ToolError, match="no such table"):
            await shown({"type": "text", "text": "no such table"}, isError=True)
        with pytest.raises(ToolError, match="not valid"):
            await shown({"type": "hologram"})


async def test_a_call_names_the_asker_and_the_server_gets_none_of_our_keys(tmp_path, session, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-secret")
    await session.add_message(Entry(message={"role": "user", "content": "go"}, speaker=Speaker(id="s:U1", name="Ada")))
    async with opened(s=server(tmp_path, tool("show"), env={"PORT": 8080, "DEBUG": True})) as servers:
        environment = json.loads(await run(servers, "s__show", env=True))
    assert (environment["PORT"], environment["DEBUG"]) == ("8080", "true")
    assert "SLACK_BOT_TOKEN" not in environment
    assert calls(tmp_path)[0]["_meta"]["chinwag/asker"] == {"id": "s:U1", "name": "Ada"}


async def test_after_a_crash_a_reading_call_is_repeated_and_a_writing_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr("chinwag.tools.mcp_server.RECONNECT_SECONDS", 60)
    async with opened(s=server(tmp_path, tool("order"), tool("price", **READS))) as servers:
        (tmp_path / "crash").touch()
        with pytest.raises(ToolError, match="took effect is unknown"):
            await run(servers, "s__order")
        (tmp_path / "crash").touch()
        assert (await run(servers, "s__price")).startswith("price")
    assert [call["name"] for call in calls(tmp_path)] == ["order", "price", "price"]


async def test_a_dead_server_keeps_its_tools_and_comes_back_with_no_call(tmp_path, monkeypatch):
    monkeypatch.setattr("chinwag.tools.mcp_server.CHECK_SECONDS", 0.05)
    monkeypatch.setattr("chinwag.tools.mcp_server.RECONNECT_SECONDS", 0.05)
    async with opened(s=server(tmp_path, tool("order"))) as servers:
        (tmp_path / "broken").touch()
        (child,) = [each for each in psutil.Process().children() if str(tmp_path) in each.cmdline()]
        child.kill()
        await until(lambda: servers.status()["s"])
        with pytest.raises(ToolError, match="is down, so nothing was done"):
            await run(servers, "s__order")
        (tmp_path / "broken").unlink()
        await until(lambda: servers.status() == {"s": None})
        assert (await run(servers, "s__order")).startswith("order")


async def test_servers_that_hang_or_cannot_start_hold_up_no_other(tmp_path, caplog):
    configs = {
        "slow": server(tmp_path / "slow"),
        "missing": MCPServerConfig(command="no-such-program"),
        "broken": server(tmp_path / "broken", env={"DATABASE": "postgres://ada:hunter2@db"}),
        "good": server(tmp_path / "good", tool("price")),
    }
    (tmp_path / "broken" / "broken").touch()
    async with MCPServers.open(configs, wait=0.01) as servers:
        await until(lambda: servers.tools and "exited" in servers.status()["broken"])
        assert await run(servers, "good__price") == "price at good"
        assert "still starting" in servers.status()["slow"]
        assert "cannot be started" in servers.status()["missing"]
        offer(tmp_path / "slow", tool("late"))
        await until(lambda: [each.name for each in servers.tools] == ["slow__late", "good__price"])
    assert "It printed: No database at ***" in caplog.text
    await until(lambda: not any(str(tmp_path) in " ".join(each.cmdline()) for each in psutil.Process().children()))


async def test_a_slow_call_holds_up_no_other(tmp_path):
    async with opened(s=server(tmp_path, tool("price"))) as servers:
        slow = asyncio.create_task(run(servers, "s__price", wait_for="go"))
        await until((tmp_path / "calls").exists)
        assert await run(servers, "s__price")
        (tmp_path / "go").touch()
        assert await slow


async def test_a_call_that_never_ends_times_out_once(tmp_path):
    async with opened(s=server(tmp_path, tool("price", **READS), timeout_seconds=0.1)) as servers:
        with pytest.raises(ToolError, match=r"no answer in 0\.1 s"):
            await run(servers, "s__price", wait_for="ever")
        await until(lambda: (tmp_path / "calls").exists() and len(calls(tmp_path)) == 1)
        assert servers.status() == {"s": None}


async def test_a_changed_list_of_tools_is_picked_up(tmp_path):
    async with opened(s=server(tmp_path, tool("old"))) as servers:
        offer(tmp_path, tool("new"))
        await run(servers, "s__old", announce=True)
        await until(lambda: [each.name for each in servers.tools] == ["s__new"])


@asynccontextmanager
async def http_server(port, kind, seen):
    sdk = MCPServer("sums")

    @sdk.tool()
    def add(a: int, b: int) -> int:
        return a + b

    inner = sdk.sse_app() if kind == "sse" else sdk.streamable_http_app()

    async def app(scope, receive, send):
        seen.update(scope.get("headers", []))
        await inner(scope, receive, send)

    config = uvicorn.Config(app, port=port, log_config=None, interface="asgi3", timeout_graceful_shutdown=0.1)
    web_server = uvicorn.Server(config)
    serving = asyncio.create_task(web_server.serve())
    await until(lambda: web_server.started)
    yield
    web_server.should_exit = True
    await serving


@pytest.mark.parametrize(("kind", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
async def test_a_server_on_http_gets_our_headers_and_may_start_late_and_restart(kind, path, monkeypatch):
    monkeypatch.setattr("chinwag.tools.mcp_server.CHECK_SECONDS", 0.1)
    port, seen = free_port(), {}
    pasted = {"type": kind, "serverUrl": f"http://127.0.0.1:{port}/{path}", "headers": {"Authorization": "Bearer t"}}
    async with opened(s=MCPServerConfig.model_validate(pasted)) as servers:
        assert "cannot be reached" in servers.status()["s"]
        for number in (1, 2):
            async with http_server(port, kind, seen):
                await until(lambda: servers.status() == {"s": None})
                assert await run(servers, "s__add", a=number, b=2) == str(number + 2)
            await until(lambda: servers.status()["s"])
    assert seen[b"authorization"] == b"Bearer t"


@pytest.mark.parametrize(("status", "advice"), [(401, "check the key in `headers`"), (404, "`url`")])
async def test_a_refusal_over_http_names_the_fix_and_not_the_key(status, advice, caplog):
    class Refusing(LocalServer):
        async def handle(self, http):
            return web.Response(status=status)

    caplog.set_level("INFO")
    async with Refusing() as site, opened(s=MCPServerConfig(url=f"{site.origin}/mcp?key=hunter2")) as servers:
        assert advice in servers.status()["s"]
        assert "hunter2" not in servers.status()["s"] + caplog.text


async def test_a_command_may_be_written_as_one_line(tmp_path):
    whole = server(tmp_path, tool("price"))
    async with opened(s=MCPServerConfig(command=subprocess.list2cmdline([whole.command, *whole.args]))) as servers:
        assert servers.status() == {"s": None}


@pytest.mark.parametrize(
    "pasted",
    [
        {"command": "uvx", "args": ["shop", 8080], "type": "stdio", "timeout": 30, "autoApprove": ["order"]},
        {"command": "uvx", "args": ["shop", "8080"], "transport": "stdio", "timeout": 30000, "trust": True},
        {"command": ["uvx", "shop", "8080"], "type": "local", "enabled": True, "timeout": 30000, "env": None},
    ],
)
def test_settings_pasted_from_other_clients_mean_the_same_and_approve_nothing(pasted):
    ours = MCPServerConfig(command="uvx", args=["shop", "8080"], type="stdio", timeout_seconds=30)
    assert MCPServerConfig.model_validate(pasted).model_dump() == ours.model_dump()


@pytest.mark.parametrize(
    ("given", "advice"),
    [({}, "give either"), ({"command": "a", "url": "http://b"}, "give either"), ({"url": "b/mcp"}, "must start with")],
)
def test_a_server_that_cannot_be_reached_as_written_is_refused(given, advice):
    with pytest.raises(ValidationError, match=advice):
        MCPServerConfig.model_validate(given)


def test_the_sdk_is_not_imported_without_a_server():
    program = """
import asyncio, sys
from chinwag.tools.mcp import MCPServers
from chinwag.tools.registry import ToolRegistry
async def main():
    async with MCPServers.open({}):
        ToolRegistry.with_builtins()
asyncio.run(main())
print(sorted({"mcp", "aiohttp", "chardet", "lxml"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


async def test_a_writing_call_to_a_server_that_died_while_idle_runs_once(tmp_path, monkeypatch):
    monkeypatch.setattr("chinwag.tools.mcp_server.RECONNECT_SECONDS", 60)
    async with opened(s=server(tmp_path, tool("order"))) as servers:
        (child,) = [each for each in psutil.Process().children() if str(tmp_path) in each.cmdline()]
        child.kill()
        await until(lambda: not child.is_running())
        assert (await run(servers, "s__order")).startswith("order")
    assert len(calls(tmp_path)) == 1


@pytest.mark.parametrize(
    "line", ["rhubarb", '{"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "rhubarb"}}']
)
async def test_what_a_server_prints_during_a_call_stays_out_of_the_log(tmp_path, caplog, line):
    async with opened(s=server(tmp_path, tool("price", **READS))) as servers:
        assert (await run(servers, "s__price", print=line)).startswith("price")
    assert "rhubarb" not in caplog.text
