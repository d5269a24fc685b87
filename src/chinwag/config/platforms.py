"""Slack and Discord."""

from pydantic import Field, PositiveFloat

from chinwag.config.base import Id, Section


class SlackConfig(Section):
    command: str = Field("/chinwag", pattern=r"^/[a-z0-9_-]{1,31}$")
    """The slash command, as named in the app's manifest."""
    native_streams: bool = True
    """Whether replies may use Slack's streaming calls when the edit budget runs short."""
    rate_limit_scale: PositiveFloat = 1
    """Multiplies the shared rate budgets, for an app that was granted more."""


class DiscordConfig(Section):
    servers: list[Id] = Field(default_factory=list)
    """Servers to admit, beside those that the application's owner owns or manages."""
    rate_limit_scale: PositiveFloat = 1
    """Multiplies the shared rate budgets, for an app that was granted more."""
