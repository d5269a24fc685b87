"""Log lines: readable on a terminal and JSON elsewhere, each with the id of its turn."""

import json
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

turn: ContextVar[str] = ContextVar("turn", default="")


class Formatter(logging.Formatter):
    def __init__(self, *, readable: bool, verbose: bool) -> None:
        super().__init__()
        self._readable, self._verbose = readable, verbose

    def format(self, record: logging.LogRecord) -> str:
        at, trace = datetime.fromtimestamp(record.created, UTC), self._trace(record)
        message = record.getMessage()
        if not (self._verbose or record.name.startswith("chinwag")):
            message = message.partition("\n")[0]  # asyncio and pydantic go on to quote the values at hand
        if self._readable and not hasattr(record, "fields"):
            parts = f"{at.astimezone():%T} {record.levelname:7}", turn.get() and f"[{turn.get()}]", message
            return " ".join(filter(None, parts)) + (trace and f"\n{trace}")
        line = {"time": at.isoformat(timespec="milliseconds"), "level": record.levelname, "logger": record.name}
        extra = {"turn": turn.get(), "traceback": trace, **getattr(record, "fields", {})}
        return json.dumps(line | {"message": message} | {k: v for k, v in extra.items() if v})

    def _trace(self, record: logging.LogRecord) -> str:
        """An exception's own words can quote a message or a key, so only DEBUG shows them."""
        if not (record.exc_info and (error := record.exc_info[1])):
            return ""
        if self._verbose:
            return "".join(traceback.format_exception(error))
        return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


def set_up(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Formatter(readable=sys.stderr.isatty(), verbose=level == "DEBUG"))
    # The SDKs log whole payloads below WARNING.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("chinwag").setLevel(level)
