import json

import pytest

from chinwag.config.tools import WebConfig
from chinwag.core.errors import ToolError
from chinwag.tools.chat import chat_tools
from chinwag.tools.registry import ToolRegistry


async def test_a_typed_function_becomes_a_tool_that_asks_first_unless_it_only_reads():
    tools = ToolRegistry()

    @tools.tool
    def greet(name: str, times: int = 1) -> list[str]:
        """Greet someone."""
        return [f"Hello {name}"] * times

    @tools.tool(read_only=True)
    async def today() -> str:
        return "Monday"

    assert await tools.execute_tool("greet", name="Ada", times="2") == '["Hello Ada","Hello Ada"]'
    assert await tools.execute_tool("today") == await today() == "Monday"
    assert [(tool.name, tool.needs_approval({})) for tool in tools] == [("greet", True), ("today", False)]
    assert tools.get_tool_schemas()[0]["function"]["description"] == "Greet someone."
    with pytest.raises(ToolError, match="name"):
        await tools.execute_tool("greet")
    with pytest.raises(ToolError, match="no tool named wave"):
        await tools.execute_tool("wave")


def test_the_web_tools_follow_the_settings():
    assert [tool.name for tool in ToolRegistry.with_builtins()] == ["recall", "web_fetch"]
    searching = ToolRegistry.with_builtins(WebConfig(fetch=False), search=lambda query: [])
    assert [tool.name for tool in searching] == ["recall", "web_search"]


def test_the_default_tools_cost_a_request_little():
    tools = ToolRegistry([*ToolRegistry.with_builtins(), *chat_tools(None, None, not_before=0, visible=None)])
    assert len(json.dumps(tools.get_tool_schemas())) / 4 < 330
