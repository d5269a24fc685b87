"""What `doctor` and `init` check. No finding holds a secret."""

import asyncio
import json
from collections.abc import Awaitable, Iterator
from contextlib import aclosing
from importlib import import_module
from pathlib import Path

from redis.exceptions import ResponseError

from chinwag.cli.display import Finding, counted
from chinwag.cli.startup import program
from chinwag.config import Config, ConfigError
from chinwag.config.llm import LLMConfig
from chinwag.config.loading import find_file, read_environment
from chinwag.core.errors import ChinwagError, ModelError, RequestRejectedError
from chinwag.core.model import Model, ModelRequest
from chinwag.core.prompt import BYTES_PER_TOKEN
from chinwag.core.tools import Tool
from chinwag.features.extensions import Extensions
from chinwag.service.agents import Agents
from chinwag.service.main import platforms_in_use
from chinwag.store.connection import Store
from chinwag.store.embedded import OLDEST_VERSION
from chinwag.tools.mcp import MCPServers
from chinwag.tools.registry import ToolRegistry

PATIENCE_SECONDS = 60
Checks = Awaitable[list[Finding]]


def examine(path: str | None) -> Iterator[tuple[str, Checks]]:
    """Each subject with its checks, to be awaited in turn. Those that need no settings file survive a broken one."""
    try:
        config = Config.load(path)
    except ConfigError as error:
        yield "the settings", _known(Finding("Settings", "failed", str(error)))
        try:
            find_file(path)
            yield from _connections(Config(env=read_environment()))
            skipped = "Models and MCP servers"
        except ConfigError:
            skipped = "Everything else"
        yield "the rest", _known(Finding(skipped, "skipped", "Fix the settings first."))
        return
    yield "the settings", _known(*_check_files(find_file(path)), *_check_additions(config))
    yield from _connections(config)
    yield "the model", check_models(config.llm)
    yield "MCP servers", _check_servers(config)


def _connections(config: Config) -> Iterator[tuple[str, Checks]]:
    yield "Redis", _check_redis(config)
    for name in (platforms := platforms_in_use(config)):
        yield name.title(), check_platform(name, config)
    if not platforms:
        advice = f"No token is set, so only the terminal chat works. `{program()} init` connects one."
        yield "platforms", _known(Finding("Slack or Discord", "warning", advice))


async def _known(*findings: Finding) -> list[Finding]:
    return list(findings)


def _check_files(file: Path) -> Iterator[Finding]:
    yield Finding("Settings", "ok", str(file) if file.exists() else f"the defaults, as there is no {file}")
    for secrets in sorted({Path(".env"), file.parent / ".env"}):
        if secrets.is_file() and secrets.stat().st_mode & 0o006:
            yield Finding("Secrets", "warning", f"Every user here can read {secrets}. Run: chmod 600 {secrets}")


def _check_additions(config: Config) -> Iterator[Finding]:
    try:
        Agents(config)
    except ConfigError as error:
        yield Finding("Agents and skills", "failed", str(error))
    try:
        Extensions(ToolRegistry().tool).load(config.extensions)
    except ConfigError as error:
        yield Finding("Extensions", "failed", str(error))


async def _check_redis(config: Config) -> list[Finding]:
    try:
        async with Store.from_config(config) as store:
            await store.check()
            await store.redis.eval("return redis.call('XLEN', KEYS[1])", 1, store.key("no-stream"))
            warnings = [Finding("Redis settings", "warning", warning) for warning in await store.warnings()]
            version = await _check_version(store)
    except (ConfigError, ChinwagError) as error:
        return [Finding("Redis", "failed", str(error))]
    except ResponseError:
        advice = "It refuses writes, Lua scripts or streams. Allow its user +@read +@write +@scripting +@pubsub."
        return [Finding("Redis", "failed", advice)]
    where = "at REDIS_URL" if config.env.redis_url else f"embedded, in {config.env.chinwag_data_dir}"
    sound = [Finding("Redis settings", "ok", "keeps an append-only file and evicts nothing")]
    return [Finding("Redis", "ok", where), version, *(warnings or sound)]


async def _check_version(store: Store) -> Finding:
    try:
        info = await store.redis.info("server")
    except ResponseError:
        return Finding("Redis version", "skipped", f"It does not say. Check that it is {OLDEST_VERSION} or later.")
    version = str(info.get("valkey_version") or info["redis_version"])
    if int(version.partition(".")[0]) >= OLDEST_VERSION:
        return Finding("Redis version", "ok", version)
    advice = f"{version} may lack commands that Chinwag uses. Upgrade to Redis or Valkey {OLDEST_VERSION} or later."
    return Finding("Redis version", "warning", advice)


async def check_platform(name: str, config: Config) -> list[Finding]:
    results = await import_module(f"chinwag.platforms.{name}.diagnosis").diagnose(config)
    return [Finding(check, "failed", problem) if problem else Finding(check, "ok") for check, problem in results]


async def check_models(settings: LLMConfig) -> list[Finding]:
    if not settings.model:
        advice = "None is set, so a small local one answers, without tools. Set llm.model, or a provider's key."
        return [Finding("Model", "warning", advice)]
    from chinwag.llm.provider import LLMProvider

    impatient = {"retries": 0, "first_token_seconds": min(settings.first_token_seconds, PATIENCE_SECONDS)}
    try:
        async with aclosing(LLMProvider.from_config(settings.model_copy(update=impatient))) as llm:
            return [found for each in await asyncio.gather(*map(_try_model, llm.each_alone())) for found in each]
    except ConfigError as error:
        return [Finding("Model", "failed", str(error))]


async def _try_model(model: Model) -> list[Finding]:
    async def ping(word: str) -> None:
        """Send one word."""

    spec, name = model.spec, f"Model {model.spec.name}"
    tools = [Tool.from_function(ping).schema] if spec.tools else []
    question = "Call the ping tool with the word hello." if tools else "Say hello."
    no_tools = "If it cannot use tools, set `tools: false` for it."
    try:
        answer = await model.complete(
            ModelRequest([{"role": "user", "content": question}], tools, ping, lambda _: None)
        )
    except RequestRejectedError:
        return [Finding(name, "failed", f"It refused a short question. Check its name and `params`. {no_tools}")]
    except ModelError as error:
        return [Finding(name, "failed", str(error))]
    if tools and not answer.message.get("tool_calls"):
        found = [Finding(name, "warning", f"It answers, but did not call a tool when told to. {no_tools}")]
    else:
        ability = "calls tools" if tools else "is offered no tools"
        found = [Finding(name, "ok", f"answers and {ability}; window of {spec.context_window:,} tokens")]
    if spec.input_price is None:
        advice = "It is not known, so only the token caps limit spending. Set `prices: {input: …, output: …}` for it."
        found.append(Finding(f"Price of {spec.name}", "warning", advice))
    return found


async def _check_servers(config: Config) -> list[Finding]:
    found = []
    async with MCPServers.open(config.mcp_servers, PATIENCE_SECONDS) as servers:
        for server, problem in servers.status().items():
            name, schemas = f"MCP server {server}", [tool.schema for tool in servers.tools_of(server)]
            if problem:
                advice = f"{problem[0].upper()}{problem[1:]}. {servers.printed_by(server)}"
                found.append(Finding(name, "failed", advice.strip()))
            elif not schemas:
                found.append(Finding(name, "warning", "It offers no tools. Check its `include` and `exclude`."))
            else:
                cost = f"about {len(json.dumps(schemas)) // BYTES_PER_TOKEN:,} tokens in every request"
                found.append(Finding(name, "ok", f"{counted(len(schemas), 'tool')}, {cost}"))
    return found
