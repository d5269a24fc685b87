"""Settings, as plain pydantic models that any folder may read."""

from pydantic import Field, PositiveFloat

from chinwag.config.base import ConfigError, Id, Section
from chinwag.config.environment import Environment
from chinwag.config.llm import LLMConfig
from chinwag.config.platforms import DiscordConfig, SlackConfig
from chinwag.config.team import AccessConfig, AgentConfig, ChannelConfig, Limits
from chinwag.config.tools import MCPServerConfig, WebConfig

__all__ = ["Config", "ConfigError"]


class Config(Section):
    llm: LLMConfig = Field(default_factory=LLMConfig)
    agent: AgentConfig = Field(default_factory=AgentConfig)
    agents: dict[str, AgentConfig] = Field(default_factory=dict)
    """Further agents, by name."""
    channels: dict[Id, ChannelConfig] = Field(default_factory=dict)
    """Settings for single channels, by id."""
    mcp_servers: dict[str, MCPServerConfig] = Field(default_factory=dict)
    web: WebConfig = Field(default_factory=WebConfig)
    access: AccessConfig = Field(default_factory=AccessConfig)
    limits: Limits = Field(default_factory=Limits)
    slack: SlackConfig = Field(default_factory=SlackConfig)
    discord: DiscordConfig = Field(default_factory=DiscordConfig)
    prefix: str = Field("!", min_length=1)
    """What starts a typed command."""
    extensions: list[str] = Field(default_factory=list)
    """Python modules that add tools, or filter what goes to the model."""
    retention_days: PositiveFloat | None = None
    """Sessions idle for this long are deleted. Without it they are kept."""
    key_prefix: str = Field("chinwag", pattern=r"^[\w.-]+$")
    """Starts every Redis key, so that installations can share a server."""
    env: Environment = Field(default_factory=Environment, exclude=True)
