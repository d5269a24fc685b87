"""Checking Slack's tokens and scopes. Each failure is a `ConfigError` that names its fix."""

from dataclasses import dataclass

from pydantic import SecretStr

from chinwag.config import Config, ConfigError
from chinwag.platforms.slack import manifest
from chinwag.platforms.slack.client import REINSTALL, Client, SlackError

BOT_TOKEN_FIX = "Set it to the Bot User OAuth Token, from OAuth & Permissions in the app's settings."
APP_TOKEN_FIX = "Set it to a token with the connections:write scope, from Basic Information > App-Level Tokens."
SOCKET_MODE_OFF = "Socket Mode is off for this Slack app. Turn it on under Socket Mode in the app's settings."


@dataclass(frozen=True)
class Identity:
    team: str
    user: str  # the id that people mention
    bot: str
    organisation: str | None  # if the app is installed across an Enterprise Grid
    scopes: frozenset[str] | None  # if Slack said


def bot_token(config: Config) -> str:
    return _token("SLACK_BOT_TOKEN", config.env.slack_bot_token, "xoxb-", BOT_TOKEN_FIX)


def app_token(config: Config) -> str:
    return _token("SLACK_APP_TOKEN", config.env.slack_app_token, "xapp-", APP_TOKEN_FIX)


def _token(name: str, secret: SecretStr | None, prefix: str, fix: str) -> str:
    token = secret.get_secret_value() if secret else ""
    if token.startswith(prefix):
        return token
    if not token:
        raise ConfigError(f"{name} is not set. {fix}")
    swapped = " The bot token and the app token look swapped." if token.startswith(("xoxb-", "xapp-")) else ""
    raise ConfigError(f"{name} does not start with '{prefix}'.{swapped} {fix}")


def signing_secret(config: Config) -> str:
    if not config.env.slack_signing_secret:
        raise ConfigError(
            "Slack has no way to reach the bot. Set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET "
            "for HTTP. Both are under Basic Information in the app's settings."
        )
    secret = config.env.slack_signing_secret.get_secret_value()
    if secret.startswith(("xox", "xapp-")):
        raise ConfigError(
            "SLACK_SIGNING_SECRET holds a token. Set it to the Signing Secret, from Basic Information > "
            "App Credentials in the app's settings."
        )
    return secret


async def identify(client: Client) -> Identity:
    try:
        me, headers = await client.call_with_headers("auth.test")
    except SlackError as error:
        raise ConfigError(f"Slack refused SLACK_BOT_TOKEN ({error.code}). {BOT_TOKEN_FIX}") from None
    granted = headers.get("x-oauth-scopes")
    return Identity(
        team=me.get("team_id") or me["enterprise_id"],
        user=me["user_id"],
        bot=me["bot_id"],
        organisation=me["enterprise_id"] if me.get("is_enterprise_install") else None,
        scopes=None if granted is None else frozenset(granted.replace(",", " ").split()),
    )


def check_scopes(config: Config, identity: Identity) -> None:
    if identity.scopes is not None and (missing := sorted(set(manifest.scopes(config)) - identity.scopes)):
        raise ConfigError(f"The Slack app lacks these scopes: {', '.join(missing)}. Add them {REINSTALL}")


async def socket_url(client: Client, token: str) -> str:
    """Good for one connection."""
    try:
        return str((await client.call("apps.connections.open", token=token))["url"])
    except SlackError as error:
        raise ConfigError(f"Slack refused SLACK_APP_TOKEN ({error.code}). {APP_TOKEN_FIX}") from None
