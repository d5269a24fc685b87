"""Writes the other files of this folder from the code: `.venv/bin/python docs/reference/generate.py`."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from pydantic_core import to_jsonable_python

from chinwag.cli.main import main
from chinwag.config import Config
from chinwag.config.base import Section
from chinwag.config.environment import Environment
from chinwag.config.schema import schema_text
from chinwag.service.commands.table import COMMANDS, CommandSpec

NOTICE = "<!-- Generated from the code. To change it, edit the code and run docs/reference/generate.py. -->"
KINDS = {"string": "text", "integer": "whole number", "boolean": "true or false", "null": "`null`"}


def pages() -> dict[str, str]:
    parts = {"settings.md": settings(), "command-line.md": command_line(), "chat-commands.md": chat_commands()}
    written = {name: "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in parts.items()}
    return written | {"config.schema.json": schema_text()}


def table(heads: list[str], rows: list[list[str]]) -> str:
    lines = [" | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in (heads, *rows)]
    return "\n".join([f"| {lines[0]} |", "|---" * len(heads) + "|", *(f"| {line} |" for line in lines[1:])])


def settings() -> Iterator[str]:
    yield "# Settings"
    yield "[Configuration](../configuration.md) says where these are read from and how they may be written."
    yield "## Environment variables"
    rows = [
        [f"`{name.upper()}`", "" if field.default is None or field.default_factory else f"`{field.default}`"]
        for name, field in Environment.model_fields.items()
    ]
    meanings = [field.description or "" for field in Environment.model_fields.values()]
    yield table(["Variable", "Default", "Meaning"], [[*row, it] for row, it in zip(rows, meanings, strict=True)])

    root = Config.model_json_schema()
    classes = {kind.__name__: kind for kind in subclasses(Section)}
    titles = {"Config": "config.yaml"}  # each kind of section is described where it first appears

    def describe(schema: dict[str, Any], path: str) -> str:
        if kind := schema.get("$ref", "").rpartition("/")[2]:
            title = titles.setdefault(kind, path)
            return f"[{title}](#{''.join(c for c in title.lower() if c.isalnum() or c == '_')})"
        if "anyOf" in schema:
            return " or ".join(describe(each, path) for each in schema["anyOf"])
        if "enum" in schema:
            return " or ".join(f"`{each}`" for each in schema["enum"])
        if schema.get("type") == "array":
            return f"list of {describe(schema['items'], f'{path}[]')}"
        if isinstance(values := schema.get("additionalProperties"), dict):
            return f"map of {describe(values, f'{path}.NAME')}"
        return KINDS.get(schema.get("type", ""), schema.get("type", "any")).replace("object", "map")

    described: set[str] = set()
    order = ["config.yaml", *root["properties"]]
    while waiting := [kind for kind in titles if kind not in described]:
        kind = min(waiting, key=lambda it: 0 if it == "Config" else order.index(titles[it].split(".")[0].strip("[]")))
        described.add(kind)
        section, prefix = (root, "") if kind == "Config" else (root["$defs"][kind], f"{titles[kind]}.")
        rows = [
            [f"`{name}`", describe(it, prefix + name), default(classes[kind], name), it.get("description", "")]
            for name, it in section["properties"].items()
        ]
        yield f"## `{titles[kind]}`"
        yield table(["Key", "Takes", "Default", "Meaning"], rows)


def subclasses(kind: type[Section]) -> Iterator[type[Section]]:
    for each in kind.__subclasses__():
        yield each
        yield from subclasses(each)


def default(kind: type[Section], name: str) -> str:
    field = kind.model_fields[name]
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Section) or value in (None, "", [], {}):
        return ""
    written = value if isinstance(value, str) else json.dumps(to_jsonable_python(value))
    return f"`{written}`" if len(written) < 40 else "built in"


def command_line() -> Iterator[str]:
    def describe(context: click.Context) -> Iterator[str]:
        command = context.command
        yield f"## `{context.command_path}`"
        yield f"```text\n{context.command_path} {' '.join(command.collect_usage_pieces(context))}\n```"
        yield inspect.cleandoc(command.help or "")
        if options := [record for param in command.params if (record := param.get_help_record(context))]:
            yield table(["Option", "Meaning"], [[f"`{form}`", meaning] for form, meaning in options])
        if isinstance(command, click.Group):
            for name in command.list_commands(context):
                yield from describe(click.Context(command.get_command(context, name), context, name))

    yield "# The command line"
    yield "In a clone, write `./run` for `chinwag`. [Operating](../operating.md) has examples."
    yield from describe(click.Context(main, info_name="chinwag"))


def chat_commands() -> Iterator[str]:
    def notes(command: CommandSpec) -> str:
        also = ", the person last answered" if command.for_last_asker else ""
        owners = f"the thread's starter{also} and admins."
        limit = {"never": "", "with_argument": f"With an argument, for {owners}", "always": f"For {owners}"}
        return limit[command.changes] + (" Answered in private." if command.confidential else "")

    yield "# Chat commands"
    yield (
        "Write `/chinwag NAME` in Slack, and `/NAME` in Discord and the terminal. In a thread or a DM, `!NAME` works "
        "too, as does a mention followed by just the name. A thread's starter is whoever first addressed the bot there."
    )
    rows = [
        [f"`{it.name}{f' [{it.argument}]' if it.argument else ''}`", it.summary, notes(it)]
        for it in COMMANDS.values()
        if it.summary
    ]
    yield table(["Command", "Does", "Notes"], rows)
    yield (
        "Some commands have rules of their own. `stop` is for the person being answered, the thread's starter and "
        "admins. See also [memory and schedules](../memory-and-schedules.md) and [stored data](../data.md)."
    )


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
