"""Names and schemas that every provider accepts. One that does not would fail every request, not only its own calls."""

import hashlib
import re
from typing import Any

from jsonschema import Draft202012Validator  # type: ignore[import-untyped]

from chinwag.core.model import Json

NAME_LENGTH = 64
BRANCHES = ("anyOf", "oneOf", "allOf")
NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_META_SCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)


def tool_name(server: str, tool: str) -> str:
    """`server__tool`. It depends on no other tool, so it is the same on every worker and after every restart."""
    prefix = re.sub(r"^(?![A-Za-z])", "mcp_", re.sub(r"[^A-Za-z0-9-]+", "_", server).strip("_"))[:24] + "__"
    if prefix == f"{server}__":
        return prefix + legal_name(tool, NAME_LENGTH - len(prefix))
    return prefix + legal_name(f"{server}.{tool}", NAME_LENGTH - len(prefix))


def legal_name(name: str, length: int = NAME_LENGTH) -> str:
    """A name that has to change keeps its end, after a digest that keeps it apart from others."""
    legal = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if legal == name and 0 < len(name) <= length:
        return name
    return f"x{hashlib.sha256(name.encode()).hexdigest()[:6]}_{legal[8 - length :]}"


def legal_parameters(schema: Json) -> tuple[Json, dict[str, str]]:
    """The schema to offer, and the server's name for each of its parameters. Raises `ValueError` if past repair."""
    root = _repair(schema, schema)
    # No provider takes a choice of schemas at the top. The server still checks which arguments go together.
    for branch in (each for keyword in BRANCHES for each in root.pop(keyword, [])):
        root["properties"] = branch.get("properties", {}) | root["properties"]
    root = {key: value for key, value in root.items() if key not in ("enum", "not")}
    if error := next(_META_SCHEMA.iter_errors(root), None):
        raise ValueError(f"its schema is not valid at {error.json_path}")
    names = {legal_name(name): name for name in root["properties"]}
    root["properties"] = {legal: root["properties"][name] for legal, name in names.items()}
    if "required" in root:
        root["required"] = [legal_name(name) for name in root["required"]]
    return root, names


def _repair(given: Any, root: Json, followed: tuple[str, ...] = ()) -> Json:
    if not isinstance(given, dict):
        return {}
    node = {key: value for key, value in given.items() if key not in ("$schema", "$id", "title")}
    if "$ref" in node:
        reference = str(node["$ref"])
        target = _target(reference, root)
        # Providers follow a reference only from below the top, and only to the schema's own definitions.
        if given is root or not (target and re.fullmatch(r"#/(\$defs|definitions)/[^/]+", reference)):
            del node["$ref"]
            return {} if reference in followed else _repair(target | node, root, (*followed, reference))
    kinds = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    if "object" in kinds and not node.get("properties"):
        node["properties"] = {}
    if "array" in kinds or "items" in node:
        items = node.get("items")
        node["items"] = _repair({"anyOf": items} if items and isinstance(items, list) else items, root, followed)
    for keyword in NAMED_SCHEMAS:
        if keyword in node:
            node[keyword] = {name: _repair(each, root, followed) for name, each in dict(node[keyword]).items()}
    for keyword in BRANCHES:
        if keyword in node:
            node[keyword] = [_repair(each, root, followed) for each in node[keyword]]
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _repair(node["additionalProperties"], root, followed)
    if isinstance(required := node.pop("required", None), list):
        node["required"] = [name for name in node.get("properties", {}) if name in required]
    return node


def _target(reference: str, root: Json) -> Json:
    """What a reference points to within the schema, or nothing."""
    found: Any = root if reference.startswith("#/") else {}
    for step in reference.split("/")[1:]:
        found = found.get(step) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}
