"""Settings, as plain pydantic models that any folder may read."""

from pathlib import Path
from typing import Self

from pydantic import AliasChoices, Field, PositiveFloat, ValidationInfo, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from chinwag.config import loading
from chinwag.config.base import ConfigError, Id, Section
from chinwag.config.environment import Environment
from chinwag.config.llm import LLMConfig
from chinwag.config.platforms import DiscordConfig, SlackConfig
from chinwag.config.team import AccessConfig, AgentConfig, ChannelConfig, Limits
from chinwag.config.tools import MCPServerConfig, WebConfig

__all__ = ["Config", "ConfigError"]


class Config(Section):
    llm: LLMConfig = Field(default_factory=LLMConfig)
    """Which models answer."""
    agent: AgentConfig = Field(default_factory=AgentConfig)
    """The agent that answers, unless a channel names another."""
    agents: dict[str, AgentConfig] = Field(default_factory=dict)
    """Further agents, by name."""
    channels: dict[Id, ChannelConfig] = Field(default_factory=dict)
    """Settings for single channels, by id."""
    mcp_servers: dict[str, MCPServerConfig] = Field(
        default_factory=dict, validation_alias=AliasChoices("mcp_servers", "mcpServers")
    )
    """MCP servers, by name. A block pasted from another client as `mcpServers` works too."""
    web: WebConfig = Field(default_factory=WebConfig)
    """The web tools."""
    access: AccessConfig = Field(default_factory=AccessConfig)
    """Who gets in, and who may use which tool and model."""
    limits: Limits = Field(default_factory=Limits)
    """Caps on spending, sizes and rates."""
    slack: SlackConfig = Field(default_factory=SlackConfig)
    """Slack, which its token turns on."""
    discord: DiscordConfig = Field(default_factory=DiscordConfig)
    """Discord, which its token turns on."""
    prefix: str = Field("!", min_length=1)
    """What starts a typed command."""
    extensions: list[str] = Field(default_factory=list)
    """Python modules that add tools, or filter what goes to the model."""
    retention_days: PositiveFloat | None = None
    """Sessions idle for this long are deleted. Without it they are kept."""
    key_prefix: str = Field("chinwag", pattern=r"^[\w.-]+$")
    """Starts every Redis key, so that installations can share a server."""
    env: SkipJsonSchema[Environment] = Field(default_factory=Environment, exclude=True)
    notices: SkipJsonSchema[list[str]] = Field(default_factory=list, exclude=True)
    """What `load` chose by itself, for the operator to read."""

    @classmethod
    def load(cls, path: str | Path | None = None) -> Self:
        """Read `.env` into the environment, then the settings file, which is optional unless it is named."""
        return loading.load(cls, path)

    def channel(self, channel_id: str) -> ChannelConfig:
        """A channel's settings, or the defaults if it is not listed."""
        return self.channels.get(channel_id) or ChannelConfig()

    @field_validator("agent")
    @classmethod
    def _find_skills(cls, agent: AgentConfig, info: ValidationInfo) -> AgentConfig:
        folder = (info.context or {}).get("folder", Path())
        return agent.model_copy(update={"skills": [folder / path.expanduser() for path in agent.skills]})

    @field_validator("extensions")
    @classmethod
    def _find_extensions(cls, names: list[str], info: ValidationInfo) -> list[str]:
        folder = (info.context or {}).get("folder", Path())
        return [str(folder / Path(name).expanduser()) if name.endswith(".py") else name for name in names]

    @field_validator("agents")
    @classmethod
    def _name_agents(cls, agents: dict[str, AgentConfig], info: ValidationInfo) -> dict[str, AgentConfig]:
        return {name: cls._find_skills(agent, info).model_copy(update={"name": name}) for name, agent in agents.items()}

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if self.agent.name in self.agents:
            raise ValueError(f"agents.{self.agent.name} has the name of the main agent. Rename one of the two.")
        agents = {self.agent.name: self.agent} | self.agents
        for channel, settings in self.channels.items():
            for key, name in [("agent", settings.agent), *(("switch_to", each) for each in settings.switch_to)]:
                if name and name not in agents:
                    raise ValueError(
                        f"channels.{channel}.{key} names an unknown agent, {name}. "
                        f"Add it to agents, or use one of: {', '.join(agents)}."
                    )
        models = [each.name for each in (self.llm, *self.llm.models)]
        for name, agent in agents.items():
            if agent.model and not any(f"/{model}".endswith(f"/{agent.model}") for model in models):
                raise ValueError(
                    f"The agent {name} uses a model that is not listed, {agent.model}. Add it to llm.models."
                )
        return self
