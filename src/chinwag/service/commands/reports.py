"""The `tools` command."""

from chinwag.core.turn import Answer
from chinwag.service.visit import Visit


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
