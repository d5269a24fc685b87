"""The Bolt app: it stores what Slack sends, and only then acknowledges it."""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable

from aiohttp import web
from slack_bolt import BoltResponse
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult

from chinwag.core.errors import StoreError
from chinwag.core.events import Address, Command, Item
from chinwag.core.model import Json
from chinwag.core.platform import Receiver
from chinwag.platforms.slack.api import Api
from chinwag.platforms.slack.client import sdk_log
from chinwag.platforms.slack.incoming import Reader
from chinwag.platforms.slack.manifest import RESET_SHORTCUT

log = logging.getLogger(__name__)

ANY = re.compile("")
NOT_STORED = "I could not take that in just now, so nothing was done. Try again in a moment."


class Listener:
    def __init__(
        self,
        api: Api,
        reader: Reader,
        receiver: Receiver,
        tell: Callable[[Address, str], Awaitable[None]],
        signing_secret: str = "",
    ) -> None:
        self._reader, self._receiver, self._tell = reader, receiver, tell
        self._apologies: set[asyncio.Future[None]] = set()
        me = api.identity
        installation = AuthorizeResult(enterprise_id=me.organisation, team_id=me.team, bot_token=api.client.sdk.token)

        async def authorize() -> AuthorizeResult:
            """Bolt's own would call Slack before the event is stored."""
            return installation

        self.app = AsyncApp(
            name=sdk_log.name,
            logger=sdk_log,
            client=api.client.sdk,
            authorize=authorize,
            signing_secret=signing_secret,
            request_verification_enabled=bool(signing_secret),
            process_before_response=True,
            ignoring_self_events_enabled=False,  # it would hide the deletion of a reply
            attaching_function_token_enabled=False,
            attaching_conversation_kwargs_enabled=False,
        )
        self.app.event(re.compile("^(message|app_mention)$"))(self._storing(reader.event))
        self.app.event(ANY)(self._storing(lambda _: None))  # unanswered, Slack would send it three more times
        self.app.command(ANY)(self._storing(reader.slash_command))
        self.app.block_action(ANY)(self._storing(reader.click))
        self.app.message_shortcut(RESET_SHORTCUT)(self._storing(reader.reset_shortcut))

    def _storing(self, read: Callable[[Json], Item | None]) -> Callable[..., Awaitable[BoltResponse]]:
        async def store(body: Json) -> BoltResponse:
            item = read(body)
            try:
                if item:
                    await self._receiver.accept(item)
            except StoreError as error:
                log.warning("Something from Slack was not stored. %s", error)
                if not isinstance(item, Command):
                    return BoltResponse(status=503)  # Slack sends events again, but no command or click
                self._apologies.add(apology := asyncio.ensure_future(self._tell(item.address, NOT_STORED)))
                apology.add_done_callback(self._apologies.discard)
            return BoltResponse(status=200)

        return store

    async def serve(self, request: web.Request) -> web.Response:
        try:
            # Nothing comes of an echo, so its signature does not matter.
            if request.content_type == "application/json" and self._reader.is_echo(json.loads(await request.read())):
                return web.Response()
            bolt_request = await to_bolt_request(request)
        except (ValueError, LookupError, AttributeError, TypeError):
            return web.Response(status=400, text="This is no request from Slack.")
        response = await self.app.async_dispatch(bolt_request)
        if response.status == 401:
            log.warning("A request was not signed by Slack. Check SLACK_SIGNING_SECRET and this host's clock.")
        return await to_aiohttp_response(response)
