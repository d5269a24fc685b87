"""Tool calls that wait for a person. The wait is in Redis, so it holds no worker and survives a restart."""

import json
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from chinwag.config.team import AccessConfig
from chinwag.core.errors import RefusedError
from chinwag.core.events import Address, Decision
from chinwag.core.frontend import ApprovalRequest, Verdict
from chinwag.core.model import Json
from chinwag.core.platform import Button
from chinwag.core.tools import Tool
from chinwag.core.turn import Answer
from chinwag.features.audit import audit
from chinwag.service.access import is_among
from chinwag.service.visit import Visit
from chinwag.store.conversations import Approval

Show = Callable[[str, Address, Answer], Awaitable[None]]
"""Posts a message under a key, or edits the one that was posted under it."""

OUTCOMES = {
    "approved": "Approved",
    "denied": "Denied",
    "expired": "Denied, as nobody answered in time",
    "stopped": "Denied, as the conversation moved on",
}


@dataclass(frozen=True)
class Approvals:
    """For the worker that owns the conversation. Each step is safe to repeat after a takeover."""

    visit: Visit
    show: Show

    @property
    def waiting(self) -> dict[str, Approval]:
        return {key: each for key, each in self.visit.state.approvals.items() if each.outcome is None}

    async def ask(self, requests: Sequence[ApprovalRequest]) -> list[Verdict]:
        visit, turn = self.visit, self.visit.turn
        known = visit.state.approvals
        if new := [request for request in requests if request.id not in known]:
            due = time.time() + visit.config.limits.approval_minutes * 60
            for request in new:
                known[request.id] = Approval(
                    tool=request.tool, arguments=request.arguments, asker=turn.address, asked_in=turn.id
                )
                await visit.inboxes.set_timer(_timer(request.id), due, _decision(request.id, turn.address, "expired"))
            await visit.save()
        outcomes = (known[request.id].outcome for request in requests)
        return ["pending" if each is None else "approved" if each == "approved" else "denied" for each in outcomes]

    async def post_cards(self) -> None:
        """After the reply, and as new messages, since an edit notifies nobody."""
        for key, approval in self.waiting.items():
            if approval.asked_in == self.visit.turn.id:
                named = approvers(self.visit.config.access, approval.tool)
                who = "One of its approvers" if named else "Whoever asked"
                buttons = Button("Approve", "approve", key, "primary"), Button("Deny", "deny", key, "danger")
                text = f"{who} must approve {_call(approval)}"
                await self.show(key, approval.asker, Answer(text, buttons))

    async def settle(self, decision: Decision) -> bool:
        """Tell whether the turn can go on."""
        approval = self.visit.state.approvals.get(decision.approval)
        if approval is None or (approval.outcome and approval.settled_in != self.visit.turn.id):
            return False
        if decision.outcome == "stopped":
            await self.withdraw()
            return False
        approval.outcome, approval.settled_in = decision.outcome, self.visit.turn.id
        await self.visit.save()
        await self._close(decision.approval, approval, decision.address)
        return all(each.asked_in == self.visit.turn.id for each in self.waiting.values())

    async def withdraw(self) -> None:
        """Deny what waits from earlier turns, without asking the model again."""
        for key, approval in self.waiting.items():
            if approval.asked_in != self.visit.turn.id:
                approval.outcome = "stopped"
                await self._close(key, approval, self.visit.turn.address)
        await self.forget_settled()

    async def forget_settled(self) -> None:
        if len(self.waiting) < len(self.visit.state.approvals):
            self.visit.state.approvals = self.waiting
            await self.visit.save()

    async def _close(self, key: str, approval: Approval, by: Address) -> None:
        audit("approval", by, approval.outcome or "stopped", tool=approval.tool, asker=approval.asker.person_key)
        await self.visit.inboxes.cancel_timer(_timer(key))
        await self.show(key, approval.asker, Answer(f"{OUTCOMES[approval.outcome or 'stopped']}: {_call(approval)}"))


def with_verdicts(tool: Tool, visit: Visit) -> Tool:
    """A call that was asked about follows its verdict, even if by now it would run unasked."""

    def needs_approval(arguments: Json) -> bool:
        asked = ((each.tool, each.arguments) for each in visit.state.approvals.values())
        return (tool.name, arguments) in asked or tool.needs_approval(arguments)

    return replace(tool, needs_approval=needs_approval)


async def approve(visit: Visit, key: str) -> None:
    await _press(visit, key, "approved")


async def deny(visit: Visit, key: str) -> None:
    await _press(visit, key, "denied")


def approvers(access: AccessConfig, tool: str) -> list[str]:
    return [who for pattern, rule in access.tools.items() if fnmatchcase(tool, pattern) for who in rule.approvers]


async def _press(visit: Visit, key: str, outcome: Literal["approved", "denied"]) -> None:
    approval = visit.state.approvals.get(key)
    if approval is None or approval.outcome:
        raise RefusedError("That call no longer waits for approval.")
    named = approvers(visit.config.access, approval.tool)
    asker = [approval.asker.person] if outcome == "denied" or not named else []
    if not is_among(visit.turn.asker, [*named, *asker]):
        raise RefusedError(f"Only {'its approvers' if named else 'whoever asked'} can answer that request.")
    await visit.inboxes.put(_decision(key, visit.turn.address, outcome))


def _decision(key: str, by: Address, outcome: Literal["approved", "denied", "expired"]) -> Decision:
    """All decisions on one call share an id, so the queue takes only the first."""
    return Decision(id=f"decision:{key}", address=by, approval=key, outcome=outcome)


def _timer(key: str) -> str:
    return f"approval:{key}"


def _call(approval: Approval) -> str:
    """The arguments in full, with whatever could hide text or close the fence written as a JSON escape."""
    text = json.dumps(approval.arguments, indent=2, ensure_ascii=False).replace("`", "\\u0060")
    shown = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    return f"`{approval.tool}`\n```json\n{shown}\n```"
