"""A YAML file as plain values, with `${NAME}` filled in and the line of each."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from chinwag.config.base import ConfigError
from chinwag.config.environment import read_text, variable

Keys = tuple[str, ...]

# YAML refuses braces inside [...] and {...}, so a reference wears private-use characters while it is parsed.
REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*(?::-[^{}\n]*)?)\}")
MASKED = re.compile("(\\$?)\\$\ue000(.*?)\ue001")
QUOTE_IT = "put quotes around a value that holds ': ' or starts with one of * & ! % @ `"


class Document:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.values: dict[str, Any] = {}
        self._lines: dict[Keys, int] = {}
        if path is None:
            return
        text = REFERENCE.sub("$\ue000\\1\ue001", read_text(path))
        try:
            root = yaml.compose(text, yaml.SafeLoader)
            values = self._read(root, ()) if root else None
        except yaml.MarkedYAMLError as error:
            raise ConfigError(f"{path}, {_describe(error)}") from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise ConfigError(f"{path}, line {line}: Remove the control character here.") from None
        except RecursionError:
            raise ConfigError(f"{path}: An alias (*name) is used inside its own anchor. Remove it.") from None
        if not isinstance(values, dict | None):
            raise ConfigError(f"{path} should hold `key: value` lines, with a space after each colon.")
        self.values = values or {}

    def locate(self, keys: Keys) -> str:
        """The file, line and name of a setting, to start a message with."""
        line = next((self._lines[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in self._lines), None)
        # A slip of the keyboard can make a key of a secret.
        name = ".".join(key if re.fullmatch(r"[\w.*/+-]{1,30}", key) else "…" for key in keys)
        return ": ".join(filter(None, [f"{self.path}, line {line}" if line else str(self.path or ""), name]))

    def _read(self, node: yaml.Node, keys: Keys) -> Any:
        self._lines.setdefault(keys, node.start_mark.line + 1)
        if not node.tag.startswith("tag:yaml.org"):
            raise ConfigError(f"{self.locate(keys)}: YAML reads this as a tag; {QUOTE_IT}.")
        if isinstance(node, yaml.MappingNode):
            return self._read_mapping(node, keys)
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*keys, str(index))) for index, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        text = MASKED.sub(lambda match: self._fill(match, keys), node.value)
        if node.style:
            return text
        if node.tag.endswith(":null"):
            return None
        # YAML's own guesses would make 3.1 of 3.10, 83 of 0123 and a date of an API version. Pydantic knows which
        # settings are numbers, so text stays text unless nothing is lost, or it is a parameter with no known type.
        with suppress(ValueError):
            typed = json.loads(text.lower())
            exact = json.dumps(typed) == node.value.lower()
            if isinstance(typed, int | float) and (exact or "params" in keys):
                return typed
        return text

    def _read_mapping(self, node: yaml.MappingNode, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise ConfigError(f"{self.locate(keys)}: A list or a mapping stands where a key should be.")
            key = MASKED.sub(lambda match: self._fill(match, keys), key_node.value)
            here = (*keys, key)
            self._lines[here] = key_node.start_mark.line + 1
            if key in lines:
                raise ConfigError(f"{self.locate(here)}: This is also set on line {lines[key]}. Keep one of the two.")
            lines[key] = self._lines[here]
            value = self._read(value_node, here)
            if key == "<<" and isinstance(value, dict):
                merged = value
            elif value is not None or value_node.value:  # a blank keeps the default; only `null` lifts a cap
                own[key] = value
        return merged | own

    def _fill(self, match: re.Match[str], keys: Keys) -> str:
        escaped, reference = match.groups()
        name, has_default, default = reference.partition(":-")
        if escaped:
            return f"${{{reference}}}"
        if not variable(name) and not has_default:
            raise ConfigError(f"{self.locate(keys)}: {name} is not set. Set it in the environment or in .env.")
        return variable(name) or default


def _describe(error: yaml.MarkedYAMLError) -> str:
    problem = re.sub(r"(alias|anchor|handle) .*", r"\1", error.problem or "")  # these would quote a value
    line, start = (mark.line + 1 if mark else 0 for mark in (error.problem_mark, error.context_mark))
    since = f", in what starts on line {start}" if start and start != line else ""
    return f"line {line}: This is not valid YAML ({problem}{since}). Indent evenly with spaces, and {QUOTE_IT}."
