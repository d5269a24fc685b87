"""The HTTP side: probes, metrics, and the routes that adapters add."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from chinwag.core.errors import ConfigError, StoreError
from chinwag.core.platform import Platform
from chinwag.service import metrics
from chinwag.service.context import SharedContext
from chinwag.store.inbox import Inboxes

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Endpoints:
    def __init__(self, context: SharedContext) -> None:
        self.routes: dict[str, Handler] = {}
        self.listening: list[Platform] = []
        self.not_ready: str | None = "starting"
        self._context = context

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[None]:
        env = self._context.config.env
        async with AsyncExitStack() as stack:
            probes = {"/healthz": self._health, "/readyz": self._readiness}
            await stack.enter_async_context(self._site("PORT", env.port, probes, self._adapter_route))
            if env.metrics_port is not None:
                await stack.enter_async_context(
                    self._site("METRICS_PORT", env.metrics_port, {"/metrics": self._metrics})
                )
            yield

    @asynccontextmanager
    async def _site(
        self, variable: str, port: int, gets: Mapping[str, Handler], posts: Handler | None = None
    ) -> AsyncIterator[None]:
        app = web.Application(client_max_size=4 * 2**20)
        app.add_routes([web.get(path, handler) for path, handler in gets.items()])
        app.add_routes([web.post("/{path:.*}", posts)] if posts else [])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, self._context.config.env.host, port).start()
            except OSError as error:
                raise ConfigError(
                    f"Cannot listen on port {port} ({error.strerror}). Set {variable} to a free one."
                ) from None
            yield
        finally:
            await runner.cleanup()

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readiness(self, _: web.Request) -> web.Response:
        problem = await self._problem()
        return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

    async def _problem(self) -> str | None:
        try:
            await self._context.store.check()
        except StoreError as error:
            return str(error)
        return self.not_ready or next((f"{p.name} is not connected" for p in self.listening if not p.connected), None)

    async def _metrics(self, _: web.Request) -> web.Response:
        metrics.READY.set(await self._problem() is None)
        metrics.TASKS.set(len(asyncio.all_tasks()))
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(1):
                depth, age = await Inboxes(self._context.store).backlog()
            metrics.QUEUE_DEPTH.set(depth)
            metrics.QUEUE_AGE.set(age)
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _adapter_route(self, request: web.Request) -> web.StreamResponse:
        if self.not_ready:
            raise web.HTTPServiceUnavailable
        if request.path not in self.routes:
            raise web.HTTPNotFound
        return await self.routes[request.path](request)
