"""The settings that come from environment variables."""

from pathlib import Path

from pydantic import Field, SecretStr

from chinwag.config.base import Section


class Environment(Section):
    """Each field is the variable of the same name in capitals."""

    slack_bot_token: SecretStr | None = None
    slack_app_token: SecretStr | None = None
    slack_signing_secret: SecretStr | None = None
    slack_api_url: str = "https://slack.com/api/"
    discord_bot_token: SecretStr | None = None
    discord_api_url: str | None = None
    discord_gateway_url: str | None = None
    redis_url: SecretStr | None = None
    port: int = 8080
    metrics_port: int | None = None
    chinwag_data_dir: Path = Field(default_factory=Path)
