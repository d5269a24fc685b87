"""The configured MCP servers, as one list of tools."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from chinwag.config.tools import MCPServerConfig
from chinwag.core.tools import Tool

if TYPE_CHECKING:
    from chinwag.tools.mcp_server import MCPServer


class MCPServers:
    def __init__(self, servers: Mapping[str, MCPServer]) -> None:
        self._servers = servers

    @classmethod
    @asynccontextmanager
    async def open(cls, configs: Mapping[str, MCPServerConfig], wait: float = 5) -> AsyncIterator[MCPServers]:
        """Start every server, and give them `wait` seconds to list their tools. Slower ones join when ready."""
        servers = {name: _server(name, config) for name, config in configs.items() if not config.disabled}
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    for server in servers.values():
                        await server.tried.wait()
            yield cls(servers)
        finally:
            await asyncio.gather(*(server.close() for server in servers.values()))

    @property
    def tools(self) -> list[Tool]:
        """A server that is down keeps its tools here, so that the provider's prompt cache holds."""
        return [tool for server in self._servers.values() for tool in server.tools]

    def tools_of(self, name: str) -> list[Tool]:
        return self._servers[name].tools

    def printed_by(self, name: str) -> str:
        """The last words of a server that did not start, for the operator alone."""
        return self._servers[name].printed

    def status(self) -> dict[str, str | None]:
        """What is wrong with each server, fit to show to anyone, or None."""
        return {name: server.problem for name, server in self._servers.items()}


def _server(name: str, config: MCPServerConfig) -> MCPServer:
    from chinwag.tools.mcp_server import MCPServer  # importing mcp takes most of a second

    return MCPServer(name, config)
