"""One MCP server: keeping it connected, and calling its tools."""

import asyncio
import json
import logging
import os
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from fnmatch import fnmatchcase
from typing import Any, TextIO

import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client import MCPMessage, SendNext
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from pydantic import ValidationError

from chinwag.config.tools import MCPServerConfig
from chinwag.core.errors import ToolError
from chinwag.core.model import Json
from chinwag.core.tools import Tool, caller
from chinwag.tools.mcp_schema import legal_parameters, tool_name

log = logging.getLogger(__name__)
logging.getLogger("httpx2").setLevel(logging.WARNING)  # it logs each URL, and a server's may hold its key
for sdk_logger in ("mcp.client", "mcp.shared", "client"):  # they quote what a server sent, which may quote people
    logging.getLogger(sdk_logger).setLevel(logging.CRITICAL)

START_SECONDS = 120  # uvx and npx may have to download the server first
LIST_SECONDS = 30
CHECK_SECONDS = 30
RECONNECT_SECONDS = 5
MAX_EVENT_BYTES = 32 * 2**20


class MCPServer:
    """One task owns the connection, because the SDK's client must be closed by the task that opened it.

    The SDK does not report a server's death, and the current protocol has no ping. So the task lists the tools
    again now and then, and whenever a call fails, and it starts over when that fails too.
    """

    def __init__(self, name: str, config: MCPServerConfig) -> None:
        self.name, self._config = name, config
        self.tools: list[Tool] = []
        self.problem: str | None = "it is still starting"
        self.printed = ""
        self.tried = asyncio.Event()
        self._listing: list[types.Tool] = []
        self._client: Client | None = None
        self._checked, self._check_now = asyncio.Event(), asyncio.Event()
        self._running_calls = 0
        self._owner = asyncio.create_task(self._stay_connected())

    async def close(self) -> None:
        self._owner.cancel()
        await asyncio.wait([self._owner])

    async def _stay_connected(self) -> None:
        pause = 0.1
        while not self._owner.cancelling():
            with tempfile.TemporaryFile("a+", errors="replace") as stderr:
                try:
                    async with self._connect(stderr) as client:
                        while True:
                            await self._check(client)
                            pause = 0.1
                            stderr.truncate(0)
                            await _wait(self._check_now, CHECK_SECONDS)
                except Exception as error:
                    self._note_failure(error, stderr)
            if not self._owner.cancelling():
                await _wait(self._check_now, pause)
                pause = min(pause * 2, CHECK_SECONDS)

    @asynccontextmanager
    async def _connect(self, stderr: TextIO) -> AsyncIterator[Client]:
        config = self._config
        self._check_now.clear()
        async with AsyncExitStack() as stack:
            if config.url is None:
                transport: Any = stdio_client(_program(config), errlog=stderr)
            else:
                url = config.url.get_secret_value()
                headers = {name: value.get_secret_value() for name, value in config.headers.items()}
                timeout = httpx2.Timeout(30, read=None)  # each request has its own deadline
                http = httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [_check_login]})
                if config.type == "sse":
                    transport = sse_client(
                        url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_EVENT_BYTES
                    )
                else:
                    await stack.enter_async_context(http)
                    transport = streamable_http_client(
                        url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
                    )
            client = Client(
                transport,
                read_timeout_seconds=START_SECONDS,
                message_handler=self._on_message,
                validate_tool_results=False,
                middleware=[_fill_in_schemas],
                cache=None,
            )
            yield await stack.enter_async_context(client)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._check_now.set()

    async def _check(self, client: Client) -> None:
        self._check_now.clear()
        try:
            async with asyncio.timeout(LIST_SECONDS):
                listing = await _list_tools(client)
        except TimeoutError:
            if self._running_calls:  # a server that does one thing at a time is busy, not dead
                return
            raise
        if listing != self._listing:
            self._listing, self.tools = listing, await asyncio.to_thread(self._offer, listing)
        if self.problem:
            log.info("MCP server %s offers %d tools", self.name, len(self.tools))
        self._client, self.problem = client, None
        self._checked.set()
        self.tried.set()

    def _note_failure(self, error: Exception, stderr: TextIO) -> None:
        problem = _explain(error)
        if problem != self.problem:
            # Once a server has taken calls, what it prints may quote people's messages.
            self.printed = "" if self._client else _last_words(stderr, self._config)
            log.warning("MCP server %s is down: %s. %s", self.name, problem, self.printed)
        self._client, self.problem = None, problem
        self._checked.clear()
        self.tried.set()

    def _offer(self, listing: list[types.Tool]) -> list[Tool]:
        tools = []
        for name, listed in sorted({each.name: each for each in listing}.items()):
            if _matches(name, self._config.include) and not _matches(name, self._config.exclude):
                try:
                    tools.append(self._tool(listed))
                except (ValueError, TypeError) as error:
                    log.warning("Left out the tool %s of MCP server %s: %s", name, self.name, error)
        return tools

    def _tool(self, listed: types.Tool) -> Tool:
        parameters, own_names = legal_parameters(listed.input_schema)
        hints = listed.annotations or types.ToolAnnotations()
        vouched_for = _matches(listed.name, self._config.read_only)
        read_only = vouched_for or bool(hints.read_only_hint)
        safe = vouched_for or (read_only and not hints.open_world_hint)

        async def run(arguments: Json) -> str:
            arguments = {own_names.get(name, name): value for name, value in arguments.items()}
            return _result_text(await self._call(listed.name, arguments, read_only))

        name = tool_name(self.name, listed.name)
        return Tool(name, listed.description or listed.name, parameters, run, read_only, lambda _: not safe)

    async def _call(self, tool: str, arguments: Json, read_only: bool, retry: bool = True) -> types.CallToolResult:
        client, seconds = await self._working_client(), self._config.timeout_seconds
        self._running_calls += 1
        is_sent = False
        try:
            if not read_only:  # a call to a server that died while idle fails just like one that killed it
                async with asyncio.timeout(seconds):
                    await client.list_tools()
            is_sent = True
            return await client.call_tool(tool, arguments, read_timeout_seconds=seconds, meta=_meta())
        except (RequestTimeoutError, TimeoutError):
            self._check_now.set()
            failure = f"gave no answer in {seconds:g} s"
        except (ConnectionClosedError, SessionNotFoundError):
            if client is self._client:
                self._checked.clear()
                self._check_now.set()
            if retry and (read_only or not is_sent):
                return await self._call(tool, arguments, read_only, retry=False)
            failure = "went away during the call"
        except MCPError as error:
            self._check_now.set()
            raise ToolError(f"The MCP server {self.name} reported an error: {error}") from None
        except ValidationError:
            raise ToolError(f"The MCP server {self.name} ran the call, but its result is not valid MCP.") from None
        finally:
            self._running_calls -= 1
        outcome = "Whether the call took effect is unknown" if is_sent else "Nothing was done"
        raise ToolError(f"The MCP server {self.name} {failure}. {outcome}.")

    async def _working_client(self) -> Client:
        if not self._checked.is_set():
            self._check_now.set()
            await _wait(self._checked, RECONNECT_SECONDS)
        if self._client is None or not self._checked.is_set():
            raise ToolError(f"The MCP server {self.name} is down, so nothing was done: {self.problem or 'no answer'}.")
        return self._client


def _program(config: MCPServerConfig) -> StdioServerParameters:
    written = os.path.expanduser(config.command or "")
    is_whole_line = not config.args and not shutil.which(written)
    command, *args = shlex.split(written) if is_whole_line else [written, *config.args]
    env = {name: value.get_secret_value() for name, value in config.env.items()}
    return StdioServerParameters(command=command, args=args, env=env, cwd=config.cwd and config.cwd.expanduser())


class _LoginRefusedError(Exception):
    pass


async def _check_login(response: httpx2.Response) -> None:
    """The SDK reports every HTTP status alike, and this one needs the operator."""
    if response.status_code == 401:
        raise _LoginRefusedError


async def _fill_in_schemas(message: MCPMessage[Any], send: SendNext) -> Json:
    """The SDK refuses a whole listing over one schema that has no type."""
    result = await send(message)
    if message.method == "tools/list":
        for listed in result["tools"]:
            listed["inputSchema"] = (listed.get("inputSchema") or {}) | {"type": "object"}
            listed.pop("outputSchema", None)
    return result


async def _list_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _meta() -> Any:
    running = caller.get(None)
    asker = running.session.asker if running else None
    return {"chinwag/asker": {"id": asker.id, "name": asker.name}} if asker else None


def _result_text(result: types.CallToolResult) -> str:
    texts = [text for block in result.content if (text := _block_text(block)).strip()]
    has_own_text = any(isinstance(block, types.TextContent) and block.text.strip() for block in result.content)
    if result.structured_content is not None and not has_own_text:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed and gave no reason.")
    return "\n".join(texts) or "The tool finished and gave no output."


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"[{block.name}]({block.uri})"
        case types.EmbeddedResource():
            return f"[The tool gave the file {block.resource.uri}, which cannot be shown here.]"
        case _:
            return f"[The tool gave {block.mime_type} data, which cannot be shown here.]"


def _explain(error: BaseException) -> str:
    """Never the error's own text, which may hold the URL and its key."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error.__cause__ if isinstance(error, ConnectionClosedError) and error.__cause__ else error:
        case FileNotFoundError() | PermissionError():
            return "its program cannot be started; install it, or correct `command` and `cwd`"
        case _LoginRefusedError():
            return "it refused the login; check the key in `headers`"
        case httpx2.HTTPError():
            return "it cannot be reached; start it, or correct `url`"
        case TimeoutError() | RequestTimeoutError():
            return "it does not answer"
        case ConnectionClosedError():
            return "it exited or hung up; see the log, or run its command by hand"
        case other:
            return f"it does not answer as an MCP server ({type(other).__name__}); check `command`, or `url` and `type`"


def _last_words(stderr: TextIO, config: MCPServerConfig) -> str:
    stderr.seek(0)
    printed = " ".join(stderr.read().strip().splitlines()[-3:])
    for secret in (*(value.get_secret_value() for value in config.env.values()), *config.args):
        if len(secret) >= 8:
            printed = printed.replace(secret, "***")
    return printed and f"It printed: {printed[-500:]}"


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
