"""The `usage` command."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from chinwag.core.errors import RefusedError
from chinwag.core.turn import Answer
from chinwag.features.audit import audit
from chinwag.features.budgets import caps_on, spent_under
from chinwag.features.export import as_code
from chinwag.features.usage import UsageRow, read_usage, today, workspace_of
from chinwag.service.access import is_among
from chinwag.service.visit import Visit

MOST_LINES = 10


async def usage(visit: Visit, scope: str) -> Answer:
    if not scope:
        return Answer("\n".join([*await _conversation(visit), *await _own_budget(visit)]))
    if scope.lower() not in ("all", "today"):
        raise RefusedError(f"Use `{visit.form('usage')}` alone, or as an admin with `all` (this month) or `today`.")
    if not visit.is_admin:
        raise RefusedError("Only an admin can see what others spend.")
    audit("report", visit.turn.address, "done", command="usage")
    return Answer("\n".join(await _everyone(visit, whole_month=scope.lower() == "all")))


async def _conversation(visit: Visit) -> list[str]:
    stats = await (await visit.session()).get_stats()
    return [
        "**This conversation**",
        f"- Tokens: {stats.input_tokens:,} in ({stats.cached_tokens:,} cached), {stats.output_tokens:,} out",
        f"- Model calls: {stats.model_calls:,}",
        f"- Cost: {'unknown, since a model has no price' if stats.cost is None else _dollars(stats.cost)}",
        f"- Context: {stats.context_tokens / stats.context_limit:.0%} of {stats.context_limit:,} tokens",
        *(
            f"- `{name}`: {tool.calls:,} called, {tool.failures:,} failed, {tool.seconds:.1f} s"
            for name, tool in stats.tools.items()
        ),
    ]


async def _own_budget(visit: Visit) -> list[str]:
    lines = []
    for cap in caps_on(visit.turn.address, visit.config.limits):
        if cap.setting.startswith("user") and (spent := await spent_under(visit.store, cap)):
            shown = _dollars if cap.setting.endswith("usd") else "{:,.0f} tokens".format
            lines += ["", f"**{cap.name}**: {shown(spent)} of {shown(cap.amount)}"]
    return lines


async def _everyone(visit: Visit, *, whole_month: bool) -> list[str]:
    """The admin of a workspace or a server sees only that one. Those in `access.admins` see all."""
    turn, first = visit.turn, today().replace(day=1) if whole_month else today()
    sees_all = not turn.platform or is_among(turn.asker, visit.config.access.admins)
    rows = [row for row in await read_usage(visit.store, first, today()) if row.kind == "model"]
    rows = [row for row in rows if sees_all or row.workspace == workspace_of(turn.address)]
    lines = [f"**{'This month' if whole_month else 'Today'}** (UTC): {_total(rows)}"]
    labels: dict[str, Callable[[UsageRow], str]] = {
        "person": lambda row: row.person,
        "channel": lambda row: row.channel,
        "model": lambda row: row.name,
    }
    for heading, label in labels.items() if rows else ():
        groups = defaultdict(list)
        for row in rows:
            groups[label(row)].append(row)
        ranked = sorted(groups, key=lambda key: _weight(groups[key]), reverse=True)
        lines += ["", f"**By {heading}**"]
        for key in ranked[:MOST_LINES]:
            lines.append(f"- {as_code(await _name(visit, key) if heading == 'person' else key)}: {_total(groups[key])}")
        lines += [f"- and {len(ranked) - MOST_LINES} more"] if len(ranked) > MOST_LINES else []
    return lines


async def _name(visit: Visit, person: str) -> str:
    """Records hold no names, so that erasure need not touch them."""
    platform, (home, _, person_id) = visit.turn.platform, person.partition(":")
    return (await platform.look_up(person_id, visit.turn.place)).name if platform and platform.name == home else person


def _weight(rows: Sequence[UsageRow]) -> tuple[float, float]:
    return sum(row.cost for row in rows), sum(row.input_tokens + row.output_tokens for row in rows)


def _total(rows: Sequence[UsageRow]) -> str:
    (cost, tokens), unpriced = _weight(rows), sum(row.unpriced_calls for row in rows)
    known = [_dollars(cost)] if cost or not unpriced else []
    unknown = [f"{unpriced:,.0f} calls of unknown cost"] if unpriced else []
    return f"{' and '.join(known + unknown)}, {tokens:,.0f} tokens"


def _dollars(amount: float) -> str:
    return f"${amount:,.{6 if amount < 0.01 else 4 if amount < 1 else 2}f}"
