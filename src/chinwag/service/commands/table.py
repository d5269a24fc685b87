"""The one table from which come the slash commands, the typed forms, the terminal's commands and the help."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from chinwag.core.errors import RefusedError
from chinwag.core.platform import CommandInfo
from chinwag.core.turn import Answer
from chinwag.service import approvals
from chinwag.service.commands import conversation, keeping, reports, spending
from chinwag.service.visit import Visit


@dataclass(frozen=True)
class CommandSpec:
    name: str
    summary: str  # empty for one that only a button sends
    run: Callable[[Visit, str], Awaitable[Answer | None]]
    argument: str = ""
    changes: Literal["never", "with_argument", "always"] = "never"
    """A command that changes the conversation takes its turn in the queue, and is for its owner and for admins."""
    for_last_asker: bool = False
    """Also for the person who was last answered."""
    needs_thread: bool = False
    argument_widens: bool = False
    """Given its argument, it is about no single thread."""
    interrupts: bool = False
    """Stops the running turn, and drops the questions queued before it."""
    denies_approvals: bool = False
    resumes: bool = False
    """Unless it raises, the model is asked afterwards."""
    confidential: bool = False
    """Its answer is shown to the caller alone."""

    def is_change(self, args: str) -> bool:
        return self.changes == "always" or (self.changes == "with_argument" and bool(args))

    def is_about_a_thread(self, args: str) -> bool:
        return self.needs_thread and not (args and self.argument_widens)

    def check_caller(self, visit: Visit, args: str) -> None:
        state = visit.state
        entitled = (state.owner, state.last_asker if self.for_last_asker else None)
        if self.is_change(args) and state.owner and visit.turn.asker.id not in entitled and not visit.is_admin:
            raise RefusedError(f"Only whoever first addressed me in this thread, or an admin, can use {self.name}.")


async def show_help(visit: Visit, _: str) -> Answer:
    platform, prefix = visit.turn.platform, visit.config.prefix
    lines = []
    for command in LISTED:
        form = visit.form(command.name)
        lines.append(f"- `{form}{f' [{command.argument}]' if command.argument else ''}`: {command.summary}")
    if platform:
        lines = ["Mention me or send me a DM. Each thread is a conversation of its own.", "", *lines, ""]
        lines.append(
            f"In a thread or a DM you can also type them, as `{prefix}reset`, or mention me with just the name."
        )
    return Answer("\n".join(lines))


_TABLE = [
    CommandSpec(
        "reset",
        "Start this conversation afresh",
        conversation.reset,
        changes="always",
        needs_thread=True,
        interrupts=True,
        denies_approvals=True,
    ),
    CommandSpec("stop", "Stop the reply being written", conversation.stop),
    CommandSpec(
        "retry",
        "Answer the last question again",
        conversation.retry,
        changes="always",
        for_last_asker=True,
        needs_thread=True,
        denies_approvals=True,
        resumes=True,
    ),
    CommandSpec(
        "undo",
        "Take the last exchange out of the context",
        conversation.undo,
        changes="always",
        needs_thread=True,
        denies_approvals=True,
    ),
    CommandSpec(
        "compact",
        "Turn the conversation so far into a summary",
        conversation.compact,
        changes="always",
        needs_thread=True,
        denies_approvals=True,
    ),
    CommandSpec(
        "model", "Show or switch the model", conversation.model, "name", changes="with_argument", needs_thread=True
    ),
    CommandSpec(
        "agent",
        "Show or switch the agent",
        conversation.agent,
        "name",
        changes="with_argument",
        needs_thread=True,
        denies_approvals=True,
    ),
    CommandSpec("tools", "List the tools on offer", reports.tools),
    CommandSpec(
        "usage",
        "Show tokens, cost and tool calls; for admins, everyone's with all or today",
        spending.usage,
        "scope",
        needs_thread=True,
        argument_widens=True,
        confidential=True,
    ),
    CommandSpec("memory", "List what is remembered here", keeping.memory),
    CommandSpec("forget", "Remove one remembered fact, or all; with me, erase your data", keeping.forget, "what"),
    CommandSpec("schedules", "List the schedules here, or cancel one", keeping.schedules, "action"),
    CommandSpec("export", "Get this conversation as markdown or json", keeping.export, "format", needs_thread=True),
    CommandSpec("help", "List the commands", show_help),
    CommandSpec("approve", "", approvals.approve),
    CommandSpec("deny", "", approvals.deny),
]
COMMANDS = {spec.name: spec for spec in _TABLE}
LISTED = [CommandInfo(spec.name, spec.summary, spec.argument) for spec in _TABLE if spec.summary]


def find_command(name: str, *, pressed: bool = False) -> CommandSpec | None:
    spec = COMMANDS.get(name.lower())
    return spec if spec and (spec.summary or pressed) else None
