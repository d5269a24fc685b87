"""One log line for each tool call, approval, refusal and command. None holds message text or arguments."""

import logging
from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from chinwag.core.errors import RefusedError
from chinwag.core.events import Address
from chinwag.core.model import Json
from chinwag.core.tools import Tool

log = logging.getLogger("chinwag.audit")
log.setLevel(logging.INFO)  # whatever LOG_LEVEL says


def audit(event: str, by: Address | None, outcome: str, **details: str | int) -> None:
    """Without `by`, it was the operator or the retention sweep."""
    who = {"who": by.person_key, "where": by.place.conversation} if by else {"who": "operator"}
    log.info(event, extra={"fields": {**who, "outcome": outcome, **details}})


@contextmanager
def audited(event: str, by: Address, **details: str | int) -> Iterator[None]:
    outcome = "failed"
    try:
        yield
        outcome = "done"
    except RefusedError:
        outcome = "refused"
        raise
    except CancelledError:
        outcome = "stopped"
        raise
    finally:
        audit(event, by, outcome, **details)


def with_audit(tool: Tool, asker: Address) -> Tool:
    async def run(arguments: Json) -> str:
        with audited("tool", asker, tool=tool.name):
            return await tool.run(arguments)

    return replace(tool, run=run)
