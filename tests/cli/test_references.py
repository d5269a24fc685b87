import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from jsonschema import Draft202012Validator

from chinwag.config import Config, ConfigError
from chinwag.config.schema import schema_text

ROOT = Path(__file__).parents[2]


def test_the_references_match_the_code():
    pages = runpy.run_path(ROOT / "docs/reference/generate.py")["pages"]()
    stale = [name for name, text in pages.items() if (ROOT / "docs/reference" / name).read_text("utf-8") != text]

    assert not stale, "Run: .venv/bin/python docs/reference/generate.py"


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ((ROOT / "config.example.yaml").read_text(), True),
        ("llm:\nlimits:\n  user_daily_usd: ${CAP}\n  total_daily_usd: null", True),
        ("llm: {model: a/b, fallbacks: [a/c, {model: a/d}], params: {seed: 1}}", True),
        ("access: {admins: U1, deny: {people: [112233445566778899]}}\nchannels: {'1': {reply: inline}}", True),
        ("mcpServers: {a: {command: [uvx, a], type: local, autoApprove: [], env: {PORT: 1}}}", True),
        ("limts: {}", False),
        ("env: {}", False),
        ("llm: {apikey: x}", False),
        ("limits: {user_daily_usd: -1}", False),
        ("limits: {user_daily_usd: ten}", False),
        ("channels: {C1: {reply: sideways}}", False),
        ("mcp_servers: {a: {comand: uvx}}", False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_schema_and_loading_agree(text, is_valid, environment, tmp_path):
    environment["CAP"] = "5"
    (tmp_path / "config.yaml").write_text(text)
    try:
        loads = bool(Config.load())
    except ConfigError:
        loads = False
    Draft202012Validator.check_schema(schema := json.loads(schema_text()))

    assert Draft202012Validator(schema).is_valid(yaml.safe_load(text)) == loads == is_valid


async def test_the_manifest_follows_the_settings(invoke, tmp_path):
    (tmp_path / "config.yaml").write_text("slack: {command: /ask}")
    manifest = json.loads((await invoke("manifest", "--url", "https://bot.example.com/"))[1])
    link = (await invoke("manifest", "--url", "https://bot.example.com/slack/events", "--link"))[1]

    (command,) = manifest["features"]["slash_commands"]
    assert (command["command"], command["url"]) == ("/ask", "https://bot.example.com/slack/events")
    assert json.loads(parse_qs(urlsplit(link).query)["manifest_json"][0]) == manifest
    assert (await invoke("manifest", "--url", "bot.example.com"))[0] == 2


def test_bash_completes_commands_and_choices(tmp_path):
    script = """
        eval "$(chinwag completion bash 2>/dev/null)"
        tab() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=(); _chinwag_completion chinwag; echo $COMPREPLY; }
        tab chinwag doc
        tab chinwag init --platform d
    """
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}

    assert subprocess.check_output(["bash", "-c", script], env=env, text=True).split() == ["doctor", "discord"]
