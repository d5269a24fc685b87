"""Runs the tool calls of one step."""

import asyncio
import logging
import time
from dataclasses import dataclass

from chinwag.core.errors import ChinwagError, LeaseLostError, RefusedError, ToolError
from chinwag.core.frontend import ApprovalRequest, Frontend
from chinwag.core.journal import Journal
from chinwag.core.log import Entry, Kind, derived_id
from chinwag.core.model import Json
from chinwag.core.prompt import OUTCOME_UNKNOWN, Step, parse_arguments
from chinwag.core.stats import tool_figures
from chinwag.core.tools import Tool, Toolbox

log = logging.getLogger(__name__)

DENIED = "This call was not approved, so it was not run. Do not try it again unless you are asked to."


@dataclass(frozen=True)
class ToolCalls:
    step: Step
    turn: str
    tools: Toolbox
    journal: Journal
    frontend: Frontend
    most_characters: int

    async def run(self) -> bool:
        """Answer every open call, side by side. While an approval is pending run none, and give False."""
        plans = {call["id"]: await self._plan(call) for call in self.step.unanswered}
        asked = {
            call_id: ApprovalRequest(derived_id(self.step.entry.id, call_id), plan[0].name, plan[1])
            for call_id, plan in plans.items()
            if not isinstance(plan, str) and plan[0].needs_approval(plan[1])
        }
        verdicts = await self.frontend.ask_approval(list(asked.values())) if asked else []
        if "pending" in verdicts:
            return False
        plans |= {call_id: DENIED for call_id, verdict in zip(asked, verdicts, strict=True) if verdict != "approved"}
        try:
            async with asyncio.TaskGroup() as group:
                for call_id, plan in plans.items():
                    group.create_task(self._answer(call_id, plan))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return True

    async def _plan(self, call: Json) -> tuple[Tool, Json] | str:
        """What to run, or the result of a call that must not run."""
        tool, arguments = self.tools.get(call["function"]["name"]), parse_arguments(call)
        if call["id"] in self.step.started:
            return OUTCOME_UNKNOWN
        if tool is None:
            return f"Error: there is no tool named {call['function']['name']!r}."
        if arguments is None:
            return "Error: the arguments were not a whole JSON object, so the call was not run."
        try:
            if tool.check:
                await tool.check(arguments)
        except (ToolError, RefusedError) as error:
            return f"Error: {error}"
        return tool, arguments

    async def _answer(self, call_id: str, plan: tuple[Tool, Json] | str) -> None:
        result = plan if isinstance(plan, str) else await self._execute(call_id, *plan)
        if (extra := len(result) - self.most_characters) > 0:
            result = f"{result[: self.most_characters]}\n[Cut: {extra:,} more characters. Ask for less at a time.]"
        # A lone surrogate, as from an undecodable file name, could be neither stored nor sent.
        content, own_words = result.encode(errors="replace").decode(), isinstance(plan, str) or plan[0].own_words
        await self._record("message", call_id, own_words, role="tool", content=content)

    async def _execute(self, call_id: str, tool: Tool, arguments: Json) -> str:
        if not tool.read_only:
            await self._record("started", call_id)
        began, failed = time.monotonic(), True
        try:
            with self.frontend.show_transient(f"Running {tool.name}…"):
                result = await tool.run(arguments)
            failed = False
            return result
        except LeaseLostError:
            raise
        except Exception as error:
            if not isinstance(error, ToolError):
                log.warning("The tool %s raised %s", tool.name, type(error).__name__)
            return f"Error: {error}" if isinstance(error, ChinwagError) else f"Error: {type(error).__name__}: {error}"
        finally:
            self.journal.count(tool_figures(tool.name, failed, time.monotonic() - began))

    async def _record(self, kind: Kind, call_id: str, own_words: bool = False, **fields: str) -> None:
        message = {"tool_call_id": call_id, **fields}
        await self.journal.write(Entry(kind=kind, turn=self.turn, message=message, own_words=own_words))
