"""Builds every request from the log. No log can make it produce an order that a provider refuses."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from chinwag.core.log import Entry, text_of
from chinwag.core.model import Json

BYTES_PER_TOKEN = 3  # errs towards too many tokens, and holds for CJK text too
IMAGE_TOKENS = 1500
NOT_RUN = "This call was not run."
OUTCOME_UNKNOWN = "This call was interrupted. It may have taken effect, so its outcome is unknown. Do not repeat it."
DROPPED_RESULT = "[Left out to save room. `recall` can read it.]"
HEADER = re.compile(r"(.{1,40}?) \(\d{4}-\d\d-\d\d \d\d:\d\dZ\): ?")
OWN_NAMES = ("assistant", "you [bot]")


@dataclass
class Step:
    """An assistant's message, with what became of its tool calls."""

    entry: Entry
    results: dict[str, Entry] = field(default_factory=dict)
    started: set[str] = field(default_factory=set)

    @property
    def unanswered(self) -> list[Json]:
        return [call for call in self.entry.tool_calls if call["id"] not in self.results]


def steps_and_questions(context: Iterable[Entry]) -> list[Step | list[Entry]]:
    """Group a log into the assistant's steps and the runs of other messages between them.

    What was overheard waits for the next question, so it never separates a call from its result.
    """
    groups: list[Step | list[Entry]] = []
    waiting: list[Entry] = []
    step: Step | None = None
    for entry in context:
        if entry.kind == "started" or entry.role == "tool":
            call_id = entry.message.get("tool_call_id", "")
            if step and entry.kind == "started":
                step.started.add(call_id)
            elif step:
                step.results.setdefault(call_id, entry)
        elif not (entry.text.strip() or entry.attached or entry.tool_calls or _images(entry.message)):
            continue
        elif entry.kind == "overheard":
            waiting.append(entry)
        elif entry.role == "assistant":
            groups.append(step := Step(entry))
        else:
            if not groups or not isinstance(run := groups[-1], list):
                groups.append(run := [])
            run += [*waiting, entry]
            waiting = []
    return groups


def build_messages(context: Sequence[Entry], limit: int) -> list[Json]:
    """The conversation, in which no one message, and no one turn's tool results, can fill `limit` tokens."""
    messages: list[Json] = []
    for group in steps_and_questions(context):
        previous = messages[-1]["role"] if messages else "assistant"
        if isinstance(group, Step):
            if previous == "assistant":
                messages.append({"role": "user", "content": "[A message was removed.]"})
            messages += _step_messages(group)
        else:
            if previous == "tool":
                messages.append({"role": "assistant", "content": "[Interrupted.]"})
            messages.append({"role": "user", "content": _joined(group, limit * BYTES_PER_TOKEN // 2)})
    room = 0
    for i in reversed(range(len(messages))):
        if messages[i]["role"] == "tool" and (room := room + estimate_tokens(messages[i])) > limit * 0.7:
            messages[i] = messages[i] | {"content": DROPPED_RESULT}
        elif messages[i]["role"] == "user":
            room = 0
    return messages


def parse_arguments(call: Json) -> Json | None:
    """A tool call's arguments, or None if they are no JSON object."""
    try:
        arguments = json.loads((call["function"].get("arguments") or "").strip() or "{}", parse_constant=int)
    except (ValueError, RecursionError):  # `int` refuses NaN and Infinity, as providers do
        return None
    return arguments if isinstance(arguments, dict) else None


def estimate_tokens(message: Json) -> int:
    size = len(text_of(message.get("content")).encode()) + len(str(message.get("tool_calls", "")))
    return size // BYTES_PER_TOKEN + IMAGE_TOKENS * len(_images(message)) + 8


def spoken(entry: Entry) -> list[Json]:
    """A message as content parts, with its speaker and time so that the system prompt needs no clock."""
    text = entry.text
    if entry.kind == "summary":
        text = f"[Summary of the conversation so far. `recall` reads the original messages.]\n{text}"
    elif entry.speaker:
        name = " ".join(entry.speaker.name.split()) + (" [bot]" if entry.from_bot else "")
        text = f"{name} ({time.strftime('%F %H:%MZ', time.gmtime(entry.at))}): {text}"
    return [{"type": "text", "text": text}, *_images(entry.message), *entry.attached]


def unsigned(answer: str, agent: str) -> str:
    """An answer without the name and time that a model may put first, in imitation of `spoken`."""
    header = HEADER.match(answer)
    return answer[header.end() :] if header and header[1].lower() in (agent.lower(), *OWN_NAMES) else answer


def _images(message: Json) -> list[Json]:
    content = message.get("content")
    return [part for part in content if part.get("type") != "text"] if isinstance(content, list) else []


def _step_messages(step: Step) -> Iterator[Json]:
    entry = step.entry
    message = {key: value for key, value in entry.message.items() if key != "tool_calls"}
    message["content"] = entry.message["content"] if entry.text.strip() else None
    calls = list({call["id"]: call for call in entry.tool_calls}.values())
    if calls:
        message["tool_calls"] = [_replayable(call) for call in calls]
    yield message | ({"model": entry.model} if entry.model else {})
    for call in calls:
        if result := step.results.get(call["id"]):
            content = result.text if result.text.strip() else "[No output.]"
        else:
            content = OUTCOME_UNKNOWN if call["id"] in step.started else NOT_RUN
        yield {"role": "tool", "tool_call_id": call["id"], "content": content}


def _replayable(call: Json) -> Json:
    if parse_arguments(call):
        return call
    return call | {"function": call["function"] | {"arguments": "{}"}}


def _joined(entries: Sequence[Entry], most_bytes: int) -> str | list[Json]:
    parts = [part for entry in entries for part in spoken(entry) if part.get("text", "-").strip()]
    texts = sorted((len(part["text"].encode()), i) for i, part in enumerate(parts) if "text" in part)
    # Short texts stay whole and the long ones share what is left, so a file never crowds out its question.
    for left, (size, i) in zip(range(len(texts), 0, -1), texts, strict=True):
        if size > (share := max(most_bytes // left, 400)):
            kept = parts[i]["text"].encode()[:share].decode(errors="ignore")
            parts[i] = {"type": "text", "text": f"{kept}\n[Cut to fit. `recall` can read the rest.]"}
        most_bytes -= min(size, share)
    return parts if len(texts) < len(parts) else "\n\n".join(part["text"] for part in parts)
