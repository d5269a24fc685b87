"""The JSON Schema of `config.yaml`, for editors."""

import json
from typing import Any

from chinwag.config import Config
from chinwag.config.tools import IGNORED_KEYS, OTHER_KEYS, OTHER_TYPES

REFERENCE = r"\$\{"
ALSO_WRITTEN_AS = {
    "string": ["number", "boolean"],
    "array": ["string", "number"],
    "integer": ["string"],
    "number": ["string"],
    "boolean": ["string"],
}


def schema_text() -> str:
    """It allows the shorthand that loading does, so that an editor underlines only real mistakes."""
    schema = Config.model_json_schema()
    sections, settings = schema["$defs"], schema["properties"]
    for section in (schema, *sections.values()):
        _loosen(section)
    settings["mcpServers"] = settings["mcp_servers"]
    sections["ModelConfig"]["type"].append("string")
    server = sections["MCPServerConfig"]
    server["properties"]["command"]["anyOf"].append({"type": "array"})
    server["properties"]["type"]["anyOf"].append({"enum": list(OTHER_TYPES)})
    server["patternProperties"] = {f"^({'|'.join(sorted([*OTHER_KEYS, *IGNORED_KEYS, 'enabled', 'timeout']))})$": {}}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Chinwag's settings"}
    return json.dumps(head | schema, indent=2, ensure_ascii=False) + "\n"


def _loosen(schema: dict[str, Any]) -> None:
    """A value may be blank or a `${NAME}`, text may look like a number, and a list of one needs no brackets."""
    for noise in ("title", "format", "writeOnly"):
        schema.pop(noise, None)
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for each in (*inner, schema.get("items"), schema.get("additionalProperties")):
        if isinstance(each, dict):
            _loosen(each)
    kind = schema.pop("type", None)
    if "enum" in schema:
        schema["anyOf"] = [{"enum": schema.pop("enum")}, {"type": ["string", "null"], "pattern": REFERENCE}]
    elif kind:
        schema["type"] = list(dict.fromkeys([kind, *ALSO_WRITTEN_AS.get(kind, ()), "null"]))
        if kind in ("integer", "number", "boolean") or "pattern" in schema:
            schema["pattern"] = "|".join(filter(None, [schema.get("pattern"), REFERENCE]))
