"""The models and tools that a process holds, and the agent that it builds from them for each turn."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from chinwag.core.agent import Agent
from chinwag.core.model import Json, Model
from chinwag.core.tools import Tool
from chinwag.features.attachments import WithImages
from chinwag.features.audit import with_audit
from chinwag.features.budgets import Budgeted
from chinwag.features.extensions import Extensions, Filter, Filtered
from chinwag.features.memory import Memory, WithMemory
from chinwag.features.schedules import Schedules
from chinwag.features.usage import with_usage
from chinwag.llm.provider import LLMProvider
from chinwag.llm.search import search
from chinwag.service.agents import Agents, Profile
from chinwag.service.approvals import with_verdicts
from chinwag.service.context import SharedContext
from chinwag.service.metrics import Metered
from chinwag.service.roles import DeniedModel
from chinwag.service.visit import Visit
from chinwag.tools.chat import chat_tools
from chinwag.tools.mcp import MCPServers
from chinwag.tools.registry import ToolRegistry


@dataclass(frozen=True)
class WrappedTools:
    """Wraps only the tools that are called, since there may be hundreds."""

    tools: ToolRegistry
    wrap: Callable[[Tool], Tool]

    def get_tool_schemas(self) -> Sequence[Json]:
        return self.tools.get_tool_schemas()

    def get(self, name: str) -> Tool | None:
        return self.wrap(tool) if (tool := self.tools.get(name)) else None


@dataclass(frozen=True)
class Kit:
    context: SharedContext
    agents: Agents
    llm: LLMProvider
    tools: ToolRegistry  # those built in, and those of extensions
    servers: MCPServers
    filters: Sequence[Filter]

    @classmethod
    @asynccontextmanager
    async def open(cls, context: SharedContext, mcp_seconds: float = 5) -> AsyncIterator["Kit"]:
        """MCP servers that take longer than `mcp_seconds` to start join later."""
        config, web = context.config, context.config.web
        key = web.search_api_key.get_secret_value() if web.search_api_key else None
        searcher = None
        if web.search_provider:
            searcher = partial(search, provider=web.search_provider, api_key=key, api_base=web.search_api_base)
        agents, tools = Agents(config), ToolRegistry.with_builtins(web, searcher)
        extensions = Extensions(tools.tool)
        extensions.load(config.extensions)
        async with (
            aclosing(LLMProvider.from_config(config.llm)) as llm,
            MCPServers.open(config.mcp_servers, mcp_seconds) as servers,
        ):
            yield cls(context, agents, llm, tools, servers, extensions.filters)

    def agent_for(self, visit: Visit) -> Agent:
        profile, address = self.agents.pick(visit.turn.place, visit.state.agent), visit.turn.address
        offered = ToolRegistry(self._tools(visit, profile))
        model = self._model(visit, profile)
        if offered.get("remember"):
            model = WithMemory(model, Memory(visit.store), address.place.audience)

        def wrap(tool: Tool) -> Tool:
            return visit.roles.guard(with_usage(with_audit(with_verdicts(tool, visit), address), visit.store, address))

        tools, asker = WrappedTools(offered, wrap), visit.turn.speaker
        return Agent(agent_config=profile.settings, llm=model, tools=tools, context=visit.context, asker=asker)

    def _model(self, visit: Visit, profile: Profile) -> Model:
        roles, chosen = visit.roles, visit.state.model
        # What a thread chose may have left the config, or be denied to whoever asks now.
        name = chosen if chosen in self.llm.names and roles.permit_model(chosen) else profile.settings.model
        llm = self.llm.with_fallbacks(roles.permit_model)
        llm = llm.select(name) if name else llm
        if not roles.permit_model(llm.spec.name):
            return DeniedModel(llm.spec, roles)
        limits, seconds = visit.config.limits, profile.settings.turn_seconds
        model = Budgeted(WithImages(Metered(llm), visit.store), visit.store, limits, visit.turn, seconds, llm.fallbacks)
        return Filtered(model, self.filters) if self.filters else model

    def _tools(self, visit: Visit, profile: Profile) -> list[Tool]:
        turn = visit.turn
        tools = [*self.tools, Memory(visit.store).tool(turn)]
        if turn.platform:
            visible = visit.reader.visible
            tools += chat_tools(turn.platform, turn.address, not_before=visit.state.reset_at, visible=visible)
            tools.append(Schedules(visit.store).tool(turn))
        tools += self.servers.tools
        return [*(tool for tool in tools if profile.tool_names.match(tool.name)), *profile.skill_tools]
