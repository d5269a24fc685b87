"""The files that `init` writes."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from dotenv import set_key

from chinwag.config.schema import schema_text

SCHEMA = "config.schema.json"
HEAD = f"""\
# yaml-language-server: $schema=./{SCHEMA}
# Every key is optional. ${{NAME}} brings a secret from .env into any value.
"""


def write_secrets(file: Path, secrets: Mapping[str, str]) -> str:
    """Other lines of the file are kept. Like `write_settings`, this tells what it did."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(0o600)
    file.chmod(0o600)
    for name, value in secrets.items():
        # `docker run --env-file` would pass quotes on.
        set_key(file.resolve(), name, value, quote_mode="never")
    return f"Wrote {file}, which only you can read."


def write_settings(file: Path, settings: Mapping[str, Any]) -> str:
    kept = ""
    if file.exists():
        copy = next(path for n in count(1) if not (path := file.with_name(f"{file.name}.{n}.bak")).exists())
        kept = f" The old one is now {file.rename(copy)}."
    sections = [yaml.safe_dump({name: section}, sort_keys=False) for name, section in settings.items() if section]
    file.write_text("\n".join([HEAD, *sections]), encoding="utf-8")
    file.with_name(SCHEMA).write_text(schema_text(), encoding="utf-8")
    return f"Wrote {file}, and {SCHEMA} for your editor.{kept}"
