"""The questions of `init`. Nothing is written until all are answered."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import click

from chinwag.cli.checks import check_models, check_platform
from chinwag.cli.display import Finding, say, show_finding, working
from chinwag.cli.first_files import write_secrets, write_settings
from chinwag.cli.startup import program, run_to_end
from chinwag.config import Config, ConfigError
from chinwag.config.environment import variable
from chinwag.config.llm import LLMConfig
from chinwag.config.loading import DEFAULT_MODELS, find_file, read_environment
from chinwag.config.team import Limits
from chinwag.core.errors import ChinwagError
from chinwag.platforms.slack.manifest import create_app_link

LOCAL = "local"
OWN_KEY = "CHINWAG_API_KEY"
TOKENS = {"slack": ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"), "discord": ("DISCORD_BOT_TOKEN",)}
FIRST_MESSAGE = {
    "slack": "In Slack, send Chinwag a DM, or `/invite @chinwag` to a channel and mention it.",
    "discord": "In Discord, mention the bot in a channel, or send it a DM.",
}
# A paste may bring the variable's name, quotes, or the terminal's own brackets.
PASTED = re.compile(r"""(?:\x1b\[200~)?\s*(?:(?:export )?[A-Z_]+=)?["'`]?(.*?)["'`]?\s*(?:\x1b\[201~)?\s*""", re.S)


@dataclass(frozen=True)
class Flags:
    platform: str | None
    model: str | None
    api_base: str | None
    api_key: str | None
    daily_cap: str | None
    slack_bot_token: str | None
    slack_app_token: str | None
    discord_bot_token: str | None
    no_check: bool
    force: bool


class Interview:
    def __init__(self, flags: Flags, path: str | None, asking: bool) -> None:
        self._flags, self._path, self._asking = flags, path, asking
        self._exported = {name: variable(name) for name in os.environ}
        self._file = find_file(path)
        self._dotenv = self._file.parent / ".env"
        self._secrets: dict[str, str] = {}

    def run(self) -> None:
        new_settings = self._agree_on_files()
        self._config = Config() if new_settings else Config.load(self._path)
        platforms = self._choose_platforms()
        settings = {}
        if new_settings:
            limits = self._choose_cap()
            settings = {"llm": self._choose_model(), "limits": limits}
        for platform in platforms:
            {"slack": self._connect_slack, "discord": self._connect_discord}[platform]()
        _heading("Done")
        try:
            say(write_secrets(self._dotenv, self._secrets))
            say(write_settings(self._file, settings) if new_settings else f"Kept {self._file} as it is.")
        except OSError as error:
            raise ConfigError(f"Cannot write {error.filename}: {error.strerror}. Check its permissions.") from None
        for name, value in (self._secrets | {"CHINWAG_MODEL": settings.get("llm", {}).get("model")}).items():
            if value and self._exported.get(name) not in (None, "", value):
                show_finding(Finding(name, "warning", f"Your shell sets another value, which wins. Run: unset {name}"))
        start = f"{program()} --config {shlex.quote(self._path)}" if self._path else program()
        say(f"\nStart the bot with `{start}`.")
        say("\n".join([*(FIRST_MESSAGE[name] for name in platforms), f"If it is silent, run `{start} doctor`."]))

    def _agree_on_files(self) -> bool:
        """Tell whether to write the settings file."""
        flags, file = self._flags, self._file
        folder = next(parent for parent in file.absolute().parents if parent.exists())
        if not os.access(folder, os.W_OK):
            raise ConfigError(f"Cannot write in {folder}. Run this in a folder of your own, or pass --config.")
        if self._dotenv.exists() and not self._allowed(f"{self._dotenv} exists. Save the tokens in it?", True):
            raise ConfigError(f"{self._dotenv} exists. Pass --force to save the tokens in it; its other lines stay.")
        if not file.exists():
            return True
        if not any((flags.model, flags.api_base, flags.api_key, flags.daily_cap)):
            return self._asking and not flags.force and click.confirm(f"{file} exists. Replace it?")
        if not self._allowed(f"{file} exists. Replace it?", False):
            raise ConfigError(f"{file} exists. Pass --force to replace it, or leave out the model and the cap.")
        return True

    def _allowed(self, question: str, default: bool) -> bool:
        return self._flags.force or (self._asking and click.confirm(question, default))

    def _choose_platforms(self) -> list[str]:
        known = [name for name, tokens in TOKENS.items() if any(map(self._given, tokens))]
        choice = self._flags.platform or ("both" if known[1:] else "".join(known))
        if self._asking and not self._flags.platform:
            choices = click.Choice([*TOKENS, "both"], case_sensitive=False)
            choice = click.prompt("Platform", choice or "slack", type=choices)
        if not choice:
            raise click.UsageError("Pass --platform, or run this in a terminal to be asked.")
        return list(TOKENS) if choice == "both" else [choice]

    def _choose_cap(self) -> dict[str, Any]:
        usual, typed = Limits(), self._flags.daily_cap
        cap = _dollars(typed or str(usual.total_daily_usd))
        if self._asking and not typed:
            cap = click.prompt("Most that everyone together may spend in a day, in dollars", cap, value_proc=_dollars)
        return {"total_daily_usd": cap, "user_daily_usd": min(cap, usual.user_daily_usd or cap)}

    def _choose_model(self) -> dict[str, Any]:
        _heading("Model")
        flags = self._flags
        usual = variable("CHINWAG_MODEL") or next((it for key, it in DEFAULT_MODELS.items() if variable(key)), "")
        model, address = flags.model or usual or LOCAL, flags.api_base
        while True:
            if self._asking and not flags.model:
                model, address = _pick_model(usual), flags.api_base
                if model not in (LOCAL, *DEFAULT_MODELS.values()) and not flags.api_base:
                    address = _ask("Its address, or Enter for the provider's usual one").strip()
            if model == LOCAL:
                if usual or address or flags.api_key:
                    raise click.UsageError("The local model answers only when no key or address is set. Pass --model.")
                say("A small local model answers, which is only for trying things out.")
                return {}
            if (llm := self._try_model(model, address)) is not None:
                return llm

    def _try_model(self, model: str, address: str | None) -> dict[str, Any] | None:
        """The `llm` section, or None to choose again."""
        provider = model.partition("/")[0]
        usual = (key for key, it in DEFAULT_MODELS.items() if it.startswith(f"{provider}/") and not address)
        name = next(usual, OWN_KEY)
        llm: dict[str, Any] = {"model": model} | ({"api_base": address} if address else {})

        def check(key: str) -> list[Finding]:
            return run_to_end(check_models(LLMConfig(**llm, api_key=key or None)))

        label = "Its API key, or Enter for none" if name == OWN_KEY else name
        if self._obtain(name, label, self._flags.api_key or variable(name), check, once=not self._flags.model):
            return llm | ({"api_key": f"${{{name}}}"} if name == OWN_KEY and name in self._secrets else {})
        return None

    def _connect_slack(self) -> None:
        _heading("Slack")
        if not self._given("SLACK_BOT_TOKEN"):
            say("1. Open this link, pick your workspace, and press Create. The settings are filled in.")
            click.echo(f"\n{create_app_link(self._config)}\n")
            say("2. Under OAuth & Permissions, install the app, and copy the Bot User OAuth Token (xoxb-…).")
        # The last check is of the way in, which needs the second token.
        self._token("slack", "SLACK_BOT_TOKEN", lambda found: found[:2])
        if not self._given("SLACK_APP_TOKEN"):
            say("\n3. Under Basic Information > App-Level Tokens, make one with the scope connections:write (xapp-…).")
        self._token("slack", "SLACK_APP_TOKEN", lambda found: found[-1:])

    def _connect_discord(self) -> None:
        from chinwag.platforms.discord.diagnosis import invite_link
        from chinwag.platforms.discord.rest import PORTAL

        _heading("Discord")
        if not self._given("DISCORD_BOT_TOKEN"):
            say(f"1. Press New Application at {PORTAL}")
            say("2. Under Bot, turn on Message Content Intent and save. Press Reset Token, and copy the token.")
        self._token("discord", "DISCORD_BOT_TOKEN", lambda found: found[:1])
        if self._flags.no_check:
            say(f"`{program()} doctor` gives the link that adds the bot to your server.")
            return
        config = self._with_tokens()
        say(f"\nAdd the bot to your server, unless it is there:\n\n{run_to_end(invite_link(config))}\n")
        if self._asking:
            _ask("Press Enter when you have")
        while True:
            with working("Checking"):
                findings = run_to_end(check_platform("discord", config))
            # None of these makes the token wrong, and all can be mended later.
            open_points = [replace(it, status="warning") for it in findings if it.status == "failed"]
            _show(open_points or findings[1:])
            if not (open_points and self._asking and click.confirm("Check again?", True)):
                return

    def _token(self, platform: str, name: str, relevant: Callable[[list[Finding]], list[Finding]]) -> None:
        def check(token: str) -> list[Finding]:
            return relevant(run_to_end(check_platform(platform, self._with_tokens(**{name: token}))))

        if not self._asking and not self._given(name):
            raise ConfigError(f"{name} is missing. Set it, or pass --{name.lower().replace('_', '-')}.")
        self._obtain(name, name, self._given(name), check)

    def _obtain(
        self, name: str, label: str, secret: str, check: Callable[[str], list[Finding]], once: bool = False
    ) -> bool:
        """Ask until `check` passes or, with `once`, until the person would rather go back."""
        while self._asking and not secret:
            secret = _ask(f"{label} (hidden)", hide_input=True)
            if name == OWN_KEY:
                break
        while True:
            secret = PASTED.fullmatch(secret)[1]  # type: ignore[index]
            if not _show(self._check(name, secret, check)):
                self._secrets |= {name: secret} if secret else {}
                return True
            if not self._asking:
                raise ConfigError("Nothing was written. Fix that and run this again, or pass --no-check.")
            if once and not click.confirm("Stay with this model?", True):
                return False
            secret = _ask("Paste another (hidden), or press Enter to check again", hide_input=True) or secret

    def _check(self, name: str, secret: str, check: Callable[[str], list[Finding]]) -> list[Finding]:
        if re.search(r"""[^!-~]|["']|\$\{""", secret):
            return [Finding(name, "failed", "It holds a space, a quote or an unusual character. Copy it again.")]
        try:
            with working("Checking"):
                return [] if self._flags.no_check else check(secret)
        except ChinwagError as error:
            return [Finding(name, "failed", str(error))]

    def _given(self, name: str) -> str:
        return getattr(self._flags, name.lower()) or variable(name)

    def _with_tokens(self, **trying: str) -> Config:
        """Tokens that are still to be checked are left out."""
        tokens = {name: "" for names in TOKENS.values() for name in names} | self._secrets | trying
        env = read_environment(**{name.lower(): value for name, value in tokens.items()})
        return self._config.model_copy(update={"env": env})


def _pick_model(usual: str) -> str:
    menu = dict(enumerate([*DEFAULT_MODELS.values(), *([] if usual else [LOCAL])], 1))
    for number, name in menu.items():
        say(f"{number}. {name}{' (small and free, for trying things out)' if name == LOCAL else ''}")

    def read(typed: str) -> str:
        if (typed := typed.strip()).isdecimal() and int(typed) not in menu:
            raise click.BadParameter(f"The numbers go from 1 to {len(menu)}.")
        return menu[int(typed)] if typed.isdecimal() else typed

    return str(click.prompt("A number, or any litellm name", usual or menu[1], value_proc=read))


def _dollars(typed: object) -> float:
    if not (match := re.fullmatch(r"\s*\$?\s*((?:\d{1,9}|\d{1,3}(?:,\d{3}){1,2})(?:\.\d+)?)\s*", str(typed))):
        raise click.BadParameter("Give an amount in dollars, such as 25 or 2.50.", param_hint="--daily-cap")
    amount = float(match[1].replace(",", ""))
    return int(amount) if amount.is_integer() else amount


def _ask(question: str, hide_input: bool = False) -> str:
    return str(click.prompt(question, "", show_default=False, hide_input=hide_input))


def _show(findings: list[Finding]) -> bool:
    """Tell whether any failed."""
    for finding in findings:
        show_finding(finding)
    return any(finding.status == "failed" for finding in findings)


def _heading(title: str) -> None:
    click.secho(f"\n{title}", bold=True)
