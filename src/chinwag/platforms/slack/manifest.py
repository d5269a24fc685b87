"""What the Slack app must be allowed to do and hear. Imports no SDK."""

import json
import re
from typing import Any
from urllib.parse import urlencode

from chinwag.config import Config

EVENTS_PATH = "/slack/events"
RESET_SHORTCUT = "reset"
SCOPE_OF_EVENT = {
    "app_mention": "app_mentions:read",
    "message.channels": "channels:history",
    "message.groups": "groups:history",
    "message.im": "im:history",
    "message.mpim": "mpim:history",
}
SCOPES_OF_CALLS = ("chat:write", "commands", "files:read", "files:write", "im:write", "users:read")
SCOPES_OF_CHANNELS = ("channels:read", "groups:read", "mpim:read")


def user_groups(config: Config) -> list[str]:
    """The access rules mix Slack's user groups with people and Discord's roles."""
    return sorted(each for each in config.access.groups_in_use if re.fullmatch(r"S[A-Z0-9]+", each))


def scopes(config: Config) -> list[str]:
    for_groups = ["usergroups:read"] if user_groups(config) else []
    return sorted([*SCOPE_OF_EVENT.values(), *SCOPES_OF_CALLS, *SCOPES_OF_CHANNELS, *for_groups])


def manifest(config: Config, request_url: str | None = None) -> dict[str, Any]:
    """For Socket Mode or, given the public address of `/slack/events`, for HTTP."""
    command = {
        "command": config.slack.command,
        "description": "Control the assistant",
        "usage_hint": "help",
        "should_escape": False,
    }
    shortcut = {
        "type": "message",
        "name": "Reset this thread",
        "callback_id": RESET_SHORTCUT,
        "description": "Start afresh in this thread",
    }
    delivery = {"request_url": request_url} if request_url else {}
    return {
        "display_information": {"name": "Chinwag", "description": "An assistant that the team shares"},
        "features": {
            "bot_user": {"display_name": "chinwag", "always_online": True},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "slash_commands": [command | ({"url": request_url} if request_url else {})],
            "shortcuts": [shortcut],
        },
        "oauth_config": {"scopes": {"bot": scopes(config)}},
        "settings": {
            "socket_mode_enabled": not request_url,
            "interactivity": {"is_enabled": True, **delivery},
            "event_subscriptions": {"bot_events": list(SCOPE_OF_EVENT), **delivery},
        },
    }


def create_app_link(config: Config, request_url: str | None = None) -> str:
    """Opens Slack's page for a new app with the manifest filled in."""
    compact = json.dumps(manifest(config, request_url), separators=(",", ":"))
    return f"https://api.slack.com/apps?{urlencode({'new_app': 1, 'manifest_json': compact})}"
