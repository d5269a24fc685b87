"""Fits a conversation, which several models may have written, to the model that is asked now.

A message's form depends only on the messages before it, so each request extends the last and caching works.
"""

import hashlib
import re
from collections.abc import Sequence

from chinwag.core.log import text_of
from chinwag.core.model import Json, ModelSpec

LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
NO_IMAGE = {"type": "text", "text": "[An image was left out here, because this model cannot see images.]"}


def adapt(messages: Sequence[Json], spec: ModelSpec, provider: str) -> list[Json]:
    adapted = []
    ids = _CallIds()
    for original in messages:
        message = dict(original)
        if isinstance(parts := message.get("content"), list):
            message["content"] = [NO_IMAGE if p["type"] == "image_url" and not spec.vision else p for p in parts]
        if message["role"] == "assistant":
            message = _adapt_answer(message, spec.name, ids)
        elif message["role"] == "tool":
            message["tool_call_id"] = ids.renamed.get(message["tool_call_id"], message["tool_call_id"])
        if not spec.tools:
            message = _without_tools(message)
        if provider == "deepseek" and message["role"] == "assistant":
            # It thinks by default and then insists on this, which litellm adds only if thinking was asked for.
            message.setdefault("reasoning_content", " ")
        if message.get("content") or message.get("tool_calls") or message["role"] == "tool":
            adapted.append(message)
    return adapted


def short_id(seed: str) -> str:
    """Nine letters and digits, the one form of call id that every provider takes."""
    return hashlib.sha256(seed.encode()).hexdigest()[:9]


class _CallIds:
    def __init__(self) -> None:
        self.renamed: dict[str, str] = {}
        self._used: set[str] = set()

    def assign(self, original: str, *, keep: bool) -> str:
        chosen = original
        while not keep or chosen in self._used:
            chosen, keep = short_id(f"{chosen} {len(self._used)}"), True
        self._used.add(chosen)
        self.renamed[original] = chosen
        return chosen


def _adapt_answer(message: Json, model: str, ids: _CallIds) -> Json:
    author = message.pop("model", None)
    calls = message.pop("tool_calls", None) or []
    foreign = author not in (None, model)
    if foreign:  # reasoning and its signatures mean something only to their author
        message = {"role": "assistant", "content": message.get("content")}
        calls = [{"id": call["id"], "type": "function", "function": call["function"]} for call in calls]
    for call in calls:
        # A model's own ids go back untouched, however odd: Gemini keeps a signature in them.
        keep = author == model or (not foreign and bool(LEGAL_ID.fullmatch(call["id"])))
        message.setdefault("tool_calls", []).append(call | {"id": ids.assign(call["id"], keep=keep)})
    return message


def _without_tools(message: Json) -> Json:
    """A model without tools may refuse another's calls and results, so it reads them as text."""
    text = text_of(message.get("content"))
    if message["role"] == "tool":
        return {"role": "user", "content": f"[The tool returned]\n{text}"}
    if calls := message.get("tool_calls"):
        used = [f"[Used the tool {call['function']['name']} with {call['function']['arguments']}]" for call in calls]
        return {"role": "assistant", "content": "\n".join([text, *used]).strip()}
    return message
