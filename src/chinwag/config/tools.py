"""MCP servers and the web tools."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, SecretStr, model_validator

from chinwag.config.base import Section

# What other MCP clients call the same settings and transports.
OTHER_KEYS = {
    "transport": "type",
    "transportType": "type",
    "serverUrl": "url",
    "httpUrl": "url",
    "environment": "env",
    "tools": "include",
    "includeTools": "include",
    "excludeTools": "exclude",
    "disabledTools": "exclude",
}
OTHER_TYPES = {
    "local": "stdio",
    "remote": "http",
    "streamable-http": "http",
    "streamable_http": "http",
    "streamableHttp": "http",
}
# What one person lets their own client run unasked is no rule for a whole team.
IGNORED_KEYS = {"autoApprove", "alwaysAllow", "trust", "name", "description", "icon", "source"}

# YAML reads `8080` and `true` as a number and a truth value, but a program is handed text.
AS_TEXT = BeforeValidator(lambda value: json.dumps(value) if isinstance(value, int | float) else value)
Patterns = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class MCPServerConfig(Section):
    command: str | None = None
    """The program to start, for a server on stdio."""
    args: list[Annotated[str, AS_TEXT]] = Field(default_factory=list)
    """Its arguments."""
    env: dict[str, Annotated[SecretStr, AS_TEXT]] = Field(default_factory=dict)
    """Its environment, beside `PATH`, `HOME` and the like. It inherits none of Chinwag's keys."""
    cwd: Path | None = None
    """The folder to start it in."""
    url: SecretStr | None = None
    """The address of a server on HTTP."""
    headers: dict[str, Annotated[SecretStr, AS_TEXT]] = Field(default_factory=dict)
    """Sent with each request to `url`, such as `Authorization`."""
    type: Literal["stdio", "http", "sse"] | None = None
    """The transport. Needed only for `sse`, the older one for HTTP."""
    disabled: bool = False
    """With `true`, the server is left out."""
    include: Patterns = Field(default_factory=lambda: ["*"])
    """Patterns for the tools to offer, by the server's own names for them."""
    exclude: Patterns = Field(default_factory=list)
    """Patterns for tools to leave out."""
    read_only: Patterns = Field(default_factory=list)
    """Patterns for tools that change nothing, and so run without approval and may be repeated."""
    timeout_seconds: PositiveFloat = 120
    """How long one call may take."""

    @model_validator(mode="before")
    @classmethod
    def _accept_other_clients_forms(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        kept = {OTHER_KEYS.get(k, k): v for k, v in given.items() if k not in IGNORED_KEYS and v is not None}
        if isinstance(kind := kept.get("type"), str):
            kept["type"] = OTHER_TYPES.get(kind, kind)
        if isinstance(kept.get("enabled"), bool):
            kept["disabled"] = not kept.pop("enabled")
        if isinstance(timeout := kept.get("timeout"), int | float):
            # Some clients count in milliseconds and some in seconds.
            kept["timeout_seconds"] = kept.pop("timeout") / (1000 if timeout >= 1000 else 1)
        if isinstance(command := kept.get("command"), list) and command and "args" not in kept:
            kept["command"], *kept["args"] = command
        return kept

    @model_validator(mode="after")
    def _check_there_is_one_way_to_reach_it(self) -> Self:
        if bool(self.command) == bool(self.url) and not self.disabled:
            raise ValueError("give either `command`, to start the server, or `url`, to connect to it")
        if self.url and not self.url.get_secret_value().startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")
        return self


class WebConfig(Section):
    fetch: bool = True
    """Whether `web_fetch` is offered."""
    search_provider: str | None = None
    """One of litellm's search providers, such as `tavily`, `brave` or `searxng`. With one, `web_search` is offered."""
    search_api_key: SecretStr | None = None
    """The search provider's key, if not in its usual environment variable."""
    search_api_base: str | None = None
    """The search provider's address, if not its usual one."""
