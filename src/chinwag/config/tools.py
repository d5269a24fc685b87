"""MCP servers and the web tools."""

from pydantic import Field

from chinwag.config.base import Section


class MCPServerConfig(Section):
    command: str | None = None
    """The program to start, for a server on stdio."""
    args: list[str] = Field(default_factory=list)
    """Its arguments."""


class WebConfig(Section):
    fetch: bool = True
    """Whether `web_fetch` is offered."""
