"""Commands that only read."""

from chinwag.core.turn import Answer
from chinwag.service.visit import Visit


async def usage(visit: Visit, _: str) -> Answer:
    stats = await (await visit.session()).get_stats()
    cost = (
        "unknown, since a model has no price"
        if stats.cost is None
        else f"${stats.cost:.{6 if stats.cost < 0.01 else 4}f}"
    )
    lines = [
        "**This conversation**",
        f"- Tokens: {stats.input_tokens:,} in ({stats.cached_tokens:,} cached), {stats.output_tokens:,} out",
        f"- Model calls: {stats.model_calls:,}",
        f"- Cost: {cost}",
        f"- Context: {stats.context_tokens / stats.context_limit:.0%} of {stats.context_limit:,} tokens",
        *(
            f"- `{name}`: {tool.calls:,} called, {tool.failures:,} failed, {tool.seconds:.1f} s"
            for name, tool in stats.tools.items()
        ),
    ]
    return Answer("\n".join(lines))


async def tools(visit: Visit, _: str) -> Answer:
    agent, servers = visit.agent(), visit.kit.servers
    if not agent.llm.spec.tools:
        return Answer(f"`{agent.llm.spec.name}` is offered no tools.")
    offered = dict.fromkeys(schema["function"]["name"] for schema in agent.tools.get_tool_schemas())
    lines = []
    for server, problem in servers.status().items():
        names = [tool.name for tool in servers.tools_of(server) if offered.pop(tool.name, False) is None]
        lines.append(f"- **{server}**{f' is down ({problem})' if problem else ''}: {_listed(names)}")
    return Answer("\n".join([f"- **Built in**: {_listed(list(offered))}", *lines]))


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"
