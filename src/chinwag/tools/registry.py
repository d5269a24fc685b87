"""The tools on offer, by name."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, overload

from chinwag.config.tools import WebConfig
from chinwag.core.errors import ToolError
from chinwag.core.model import Json
from chinwag.core.tools import Tool
from chinwag.tools.recall import recall
from chinwag.tools.web import Search, is_made_up, search_tool, web_fetch

Function = TypeVar("Function", bound=Callable[..., Any])


class ToolRegistry:
    """Keeps tools in the order given. A later tool replaces an earlier one of the same name."""

    def __init__(self, tools: Iterable[Tool] = ()) -> None:
        self._tools = {tool.name: tool for tool in tools}

    @classmethod
    def with_builtins(cls, web: WebConfig | None = None, search: Search | None = None) -> "ToolRegistry":
        """`recall`, `web_fetch` unless `web` turns it off, and `web_search` if there is a `search`.

        This makes their schemas, so call it once. `ToolRegistry([*builtins, *others])` is cheap enough for each turn.
        """
        registry = cls([Tool.from_function(recall, read_only=True)])
        if web is None or web.fetch:
            registry.add(Tool.from_function(web_fetch, read_only=True, needs_approval=is_made_up))
        if search:
            registry.add(search_tool(search))
        return registry

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def add(self, tool: Tool) -> None:
        self._tools[tool.name] = tool

    def get(self, name: str) -> Tool | None:
        return self._tools.get(name)

    def get_tool_schemas(self) -> list[Json]:
        return [tool.schema for tool in self]

    async def execute_tool(self, name: str, /, **args: Any) -> str:
        """Run a tool at once. Asking for approval is the session's job."""
        if (tool := self.get(name)) is None:
            raise ToolError(f"There is no tool named {name}.")
        return await tool.run(args)

    @overload
    def tool(self, function: Function, /) -> Function: ...
    @overload
    def tool(self, /, *, read_only: bool = False) -> Callable[[Function], Function]: ...
    def tool(self, function: Any = None, /, *, read_only: bool = False) -> Any:
        """Decorate a typed function to offer it. Unless it is `read_only`, each call waits for approval."""

        def register(function: Function) -> Function:
            self.add(Tool.from_function(function, read_only=read_only))
            return function

        return register(function) if function else register
