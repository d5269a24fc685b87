"""A whole session as a file."""

import json
import re
from datetime import UTC, datetime
from typing import Literal

from chinwag.core.errors import UnknownSessionError
from chinwag.core.log import Entry, standing, text_of
from chinwag.core.model import Json
from chinwag.store.history import HistoryStore

Format = Literal["md", "json"]


async def export_session(history: HistoryStore, session_id: str, form: Format = "md") -> str:
    """Every message, compacted ones included, less what was undone or erased. Images are only named."""
    if not (log := await history.read_log(session_id)):
        raise UnknownSessionError(f"There is no session {session_id!r}. `chinwag sessions list` shows those stored.")
    messages = [_record(entry) for entry in standing(log) if entry.kind in ("message", "overheard")]
    if form == "json":
        return json.dumps({"session": session_id, "messages": messages}, indent=2, ensure_ascii=False) + "\n"
    return "\n\n".join([f"# Session {as_code(session_id)}", *map(_section, messages)]) + "\n"


def as_code(text: str) -> str:
    """One line that no Markdown reader takes for markup."""
    return f"`{' '.join(text.replace('`', chr(39)).split())}`"


def _record(entry: Entry) -> Json:
    fields = {
        "time": datetime.fromtimestamp(entry.at, UTC).isoformat(timespec="seconds"),
        "role": entry.role,
        "speaker": entry.speaker and entry.speaker.model_dump(),
        "model": entry.model,
        "text": entry.text,
        "files": text_of([*entry.attached]),
        "tool_calls": [{"id": call["id"], **call["function"]} for call in entry.tool_calls],
        "tool_call_id": entry.message.get("tool_call_id"),
    }
    return {name: value for name, value in fields.items() if value}


def _section(message: Json) -> str:
    who = as_code(message["speaker"]["name"]) if "speaker" in message else message["role"]
    calls = (f"{call['name']}({call['arguments']})" for call in message.get("tool_calls", ()))
    texts = filter(None, [message.get("text"), message.get("files"), *calls])
    return "\n\n".join([f"## {who}, {message['time']}", *map(_fenced, texts)])


def _fenced(text: str) -> str:
    """So that no message can pass for another, or make a viewer load an image."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
