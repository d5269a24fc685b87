"""Puts a streamed answer together from its pieces."""

import uuid
from itertools import groupby
from typing import Any

from chinwag.core.model import Json
from chinwag.llm.history import short_id

OPEN, CLOSE = "<think>", "</think>"


class ThinkFilter:
    """Drops the `<think>` blocks that an answer starts with. Later in the answer the tag is ordinary text."""

    def __init__(self) -> None:
        self._held = ""
        self._thinking = False
        self._answering = False

    def feed(self, piece: str) -> str:
        if self._answering:
            return piece
        self._held += piece
        while True:
            if self._thinking:
                _, closed, after = self._held.partition(CLOSE)
                if not closed:
                    self._held = self._held[-len(CLOSE) :]
                    return ""
                self._held, self._thinking = after.lstrip(), False
            start = self._held.lstrip()
            if start.startswith(OPEN):
                self._held, self._thinking = start.removeprefix(OPEN), True
            elif OPEN.startswith(start):
                return ""
            else:
                return self.flush()

    def flush(self) -> str:
        """What was held back in case it became a tag."""
        held, self._held, self._answering = self._held, "", True
        return "" if self._thinking or held.isspace() else held.lstrip("\r\n")


class ToolCalls:
    """Joins fragments into calls. litellm's own builder merges calls that share an index and drops those with no id."""

    def __init__(self) -> None:
        self._calls: list[Json] = []
        self._latest_at: dict[int, Json] = {}

    def add(self, fragment: Any) -> None:
        name, arguments = fragment.function.name or "", fragment.function.arguments or ""
        call = self._latest_at.get(fragment.index)
        if fragment.id and not name:
            call = next((other for other in reversed(self._calls) if other["id"] == fragment.id), call)
        if call is None or (name and _starts_another(call, name, fragment.id)):
            call = self._latest_at[fragment.index] = {"id": "", "name": "", "arguments": [], "fields": {}}
            self._calls.append(call)
        call["id"] = call["id"] or fragment.id
        call["name"] = call["name"] or name
        call["arguments"].append(arguments)
        for holder in (fragment, fragment.function):
            call["fields"] |= getattr(holder, "provider_specific_fields", None) or {}

    def finish(self) -> list[Json]:
        finished: dict[str, Json] = {}
        for call in filter(lambda call: call["name"], self._calls):
            call_id = call["id"] if call["id"] and call["id"] not in finished else short_id(uuid.uuid4().hex)
            function = {"name": call["name"], "arguments": "".join(call["arguments"])}
            finished[call_id] = {"id": call_id, "type": "function", "function": function}
            if call["fields"]:
                finished[call_id]["provider_specific_fields"] = call["fields"]
        return list(finished.values())


def _starts_another(call: Json, name: str, call_id: str | None) -> bool:
    """Some servers give every call the same index, and others repeat the name in each fragment of one call."""
    if call_id and call["id"]:
        return bool(call_id != call["id"])
    return bool(call["name"]) and (name != call["name"] or "".join(call["arguments"]).rstrip().endswith("}"))


def join_reasoning_details(deltas: list[Any]) -> list[Json]:
    """OpenRouter's form of signed reasoning, which litellm's builder drops."""
    fragments = [fragment for delta in deltas for fragment in getattr(delta, "reasoning_details", None) or ()]
    details: list[Json] = []
    for (kind, _), group in groupby(fragments, lambda it: (it.get("type"), it.get("index"))):
        pieces = list(group)
        if field := {"reasoning.text": "text", "reasoning.summary": "summary"}.get(kind):
            whole = {key: value for piece in pieces for key, value in piece.items() if value not in (None, "")}
            pieces = [whole | {field: "".join(piece.get(field) or "" for piece in pieces)}]
        details += pieces
    return details
