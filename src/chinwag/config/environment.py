"""The settings that come from environment variables."""

import io
import os
import re
from pathlib import Path
from typing import Annotated, Literal

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from chinwag.config.base import ConfigError, Section

# `docker run --env-file` and systemd pass on quotes or comments that a shell would drop.
WRAPPED = re.compile(r"""(?:"([^"]*)"|'([^']*)'|(\S+))(?:\s+#.*)?""")


def _check_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!#-&(-~]+", token.get_secret_value()):
        raise ValueError("It holds a space, a quote or an unusual character. Copy it again, with nothing around it.")
    return token


def _check_url(url: str) -> str:
    if not re.fullmatch(r"(http|ws)s?://\S+", url):
        raise ValueError("It should be a whole address, such as https://example.com/api/.")
    return url


Token = Annotated[SecretStr, AfterValidator(_check_token)]
Url = Annotated[str, AfterValidator(_check_url)]
Port = Annotated[int, Field(ge=0, le=65535)]


class Environment(Section):
    """Each field is the variable of the same name in capitals."""

    slack_bot_token: Token | None = None
    """The Slack app's bot token (`xoxb-…`). Setting it turns Slack on."""
    slack_app_token: Token | None = None
    """The app-level token (`xapp-…`) for Socket Mode, which is preferred when this is set."""
    slack_signing_secret: Token | None = None
    """The signing secret, to receive Slack's events over HTTP at `/slack/events`."""
    slack_api_url: Url = "https://slack.com/api/"
    """Slack's Web API, for GovSlack or a proxy."""
    discord_bot_token: Token | None = None
    """The Discord application's bot token. Setting it turns Discord on."""
    discord_api_url: Url | None = None
    """Discord's HTTP API, for a proxy."""
    discord_gateway_url: Url | None = None
    """Discord's gateway, for a proxy."""
    redis_url: SecretStr | None = None
    """The Redis or Valkey that holds all state. Without it, a server of Chinwag's own runs in the data folder."""
    host: str = "0.0.0.0"
    """The address on which the HTTP endpoints listen."""
    port: Port = 8080
    """The port of `/healthz`, `/readyz` and `/slack/events`."""
    metrics_port: Port | None = None
    """The port of Prometheus's `/metrics`, which is off unless this is set."""
    log_level: Annotated[
        Literal["DEBUG", "INFO", "WARNING", "ERROR"],
        BeforeValidator(lambda level: {"WARN": "WARNING"}.get(level.upper(), level.upper())),
    ] = "INFO"
    """The least severe log lines to write."""
    chinwag_model: str | None = None
    """The model to use, instead of `llm.model`."""
    chinwag_local_model: Literal["135M", "360M", "1.7B"] = "360M"
    """The size of the SmolLM2 that answers when no model is configured."""
    chinwag_config: Path | None = None
    """The settings file, instead of `config.yaml` in the working directory."""
    chinwag_data_dir: Annotated[Path, AfterValidator(Path.expanduser)] = Field(
        default_factory=lambda: user_data_path("chinwag")
    )
    """Where the embedded server keeps its data, instead of the user's data folder."""

    @property
    def has_platform(self) -> bool:
        """Whether any platform is meant to be on, even if one of its tokens is still missing."""
        return bool(self.slack_bot_token or self.slack_app_token or self.slack_signing_secret or self.discord_bot_token)


def variable(name: str) -> str:
    """A variable's value without the quotes, spaces or comment around it. Empty if it is not set."""
    value = os.environ.get(name, "").strip()
    return "".join(match.groups("")).strip() if (match := WRAPPED.fullmatch(value)) else value


def export_dotenv(path: Path) -> None:
    """Add a file's variables to the process's own, where litellm looks for keys. Those already set win."""
    text = read_text(path) if path.is_file() else ""
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or "\0" in binding.original.string:
            statement = binding.original.string
            line = binding.original.line + statement.removesuffix(statement.lstrip()).count("\n")
            raise ConfigError(f"{path}, line {line}: Write each line as NAME=value, and close any quote.")
    for name, value in dotenv_values(stream=io.StringIO(text)).items():
        if value and not variable(name):
            os.environ[name] = value
    for name in [name for name in os.environ if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL"))]:
        os.environ[name] = variable(name)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check its path and permissions.") from None
