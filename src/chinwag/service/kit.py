"""The models and tools that a process holds, and the agent that it builds from them for each turn."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from chinwag.config.team import AgentConfig, ChannelConfig
from chinwag.core.agent import Agent
from chinwag.core.model import Model
from chinwag.core.tools import Tool
from chinwag.features.attachments import WithImages
from chinwag.llm.provider import LLMProvider
from chinwag.llm.search import search
from chinwag.service.context import SharedContext
from chinwag.service.metrics import Metered
from chinwag.service.visit import Visit
from chinwag.tools.chat import chat_tools
from chinwag.tools.mcp import MCPServers
from chinwag.tools.registry import ToolRegistry


@dataclass(frozen=True)
class Kit:
    context: SharedContext
    llm: LLMProvider
    builtins: ToolRegistry
    servers: MCPServers

    @classmethod
    @asynccontextmanager
    async def open(cls, context: SharedContext) -> AsyncIterator["Kit"]:
        config, web = context.config, context.config.web
        key = web.search_api_key.get_secret_value() if web.search_api_key else None
        searcher = None
        if web.search_provider:
            searcher = partial(search, provider=web.search_provider, api_key=key, api_base=web.search_api_base)
        async with aclosing(LLMProvider.from_config(config.llm)) as llm, MCPServers.open(config.mcp_servers) as servers:
            yield cls(context, llm, ToolRegistry.with_builtins(web, searcher), servers)

    def agent_for(self, visit: Visit) -> Agent:
        settings = self._settings(visit)
        tools = ToolRegistry(self._tools(visit, settings))
        return Agent(agent_config=settings, llm=self._model(visit, settings), tools=tools, context=visit.context)

    def _settings(self, visit: Visit) -> AgentConfig:
        config = visit.config
        name = visit.state.agent or config.channels.get(visit.turn.place.channel, ChannelConfig()).agent
        return config.agents.get(name or "", config.agent)

    def _model(self, visit: Visit, settings: AgentConfig) -> Model:
        # The config may have dropped the model that a thread once chose.
        name = visit.state.model if visit.state.model in self.llm.names else settings.model
        return WithImages(Metered(self.llm.select(name) if name else self.llm), visit.store)

    def _tools(self, visit: Visit, settings: AgentConfig) -> list[Tool]:
        turn, tools = visit.turn, list(self.builtins)
        if turn.platform:
            tools += chat_tools(
                turn.platform, turn.address, not_before=visit.state.reset_at, visible=visit.reader.visible
            )
        tools += self.servers.tools
        return [tool for tool in tools if any(fnmatchcase(tool.name, pattern) for pattern in settings.tools)]
