"""The messages of one reply in Slack."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from chinwag.core.errors import ChinwagError, DeliveryError
from chinwag.core.events import Address
from chinwag.core.model import Json
from chinwag.core.rates import Limit
from chinwag.platforms.canvas import Call, NativeStream, Page, UneditableError
from chinwag.platforms.slack import rendering
from chinwag.platforms.slack.api import Api
from chinwag.platforms.slack.client import SlackError

log = logging.getLogger(__name__)

MARK = "chinwag_message"
METHODS: dict[Call, str] = {
    "post": "chat.postMessage",
    "edit": "chat.update",
    "delete": "chat.delete",
    "start_stream": "chat.startStream",
    "append_stream": "chat.appendStream",
    "stop_stream": "chat.stopStream",
}
CLOSED = {"cant_update_message", "edit_window_closed", "message_not_in_streaming_state", "stopped_by_user"}


def mark(key: str) -> Json:
    """Metadata by which `find` knows a post."""
    return {"event_type": MARK, "event_payload": {"key": key}}


class SlackCanvas:
    """A `Canvas`, and its own `NativeStream`."""

    draft_seconds = 0.7
    inline = False
    paginate = staticmethod(rendering.paginate)

    def __init__(self, api: Api, to: Address, *, native_streams: bool, resumed: bool) -> None:
        self._api, self._to = api, to
        self._channel, self._thread = to.place.channel, to.place.thread
        self._can_stream = native_streams and bool(self._thread)  # Slack streams only into threads
        self._methods = METHODS | {"find": "conversations.replies" if self._thread else "conversations.history"}
        self._has_message = resumed

    @property
    def stream(self) -> NativeStream | None:
        return self if self._can_stream else None

    def limits(self, call: Call) -> Sequence[Limit]:
        return self._api.limits(self._methods[call], self._channel)

    async def prepare(self) -> None:
        """A thread begins with its first reply."""

    async def show_typing(self) -> None:
        if self._thread:  # a status on a plain DM would open a thread
            with suppress(ChinwagError):
                where: Json = {"channel_id": self._channel, "thread_ts": self._thread}
                # Its successor works only for apps declared as agents, which shuts guests out and may need a paid plan.
                await self._api.call("assistant.threads.setStatus", attempts=1, status="is thinking…", **where)

    async def post(self, page: Page, key: str) -> str:
        posted = await self._show("post", page, key, thread_ts=self._thread, metadata=mark(key))
        if self._thread and "thread_ts" not in posted["message"]:
            # Under a deleted root Slack posts in the channel itself, and reports success.
            with suppress(ChinwagError):  # or the writer would take it for an unclear post, and add another
                await self._api.call("chat.delete", channel=self._channel, ts=posted["ts"])
            raise DeliveryError("The thread was deleted.")
        return self._id_of(posted)

    async def find(self, key: str) -> str | None:
        now = time.time()
        since = self._to.message_id or f"{now - 86_400:.6f}"
        window = {"oldest": since, "latest": f"{now + 3600:.6f}", "limit": 999, "include_all_metadata": True}
        found = await self._attempt("find", ts=self._thread, **window)
        ours = [each for each in found["messages"] if each.get("bot_id") == self._api.identity.bot]
        for message in ours:
            marks = [block.get("block_id") for block in message.get("blocks", ())]
            if key in (message.get("metadata", {}).get("event_payload", {}).get("key"), *marks):
                return self._id_of(message)
        # An open stream carries no key, but only a reply's first message can be one, and turns never overlap.
        if ours and self._can_stream and not self._has_message and await self._claim_stream(ours[-1], key):
            return self._id_of(ours[-1])
        return None

    async def _claim_stream(self, message: Json, key: str) -> bool:
        """Stopping it is the one documented way to tell an open stream from an earlier answer."""
        if "metadata" in message:
            return False
        try:
            await self._api.call("chat.stopStream", channel=self._channel, ts=message["ts"], metadata=mark(key))
        except SlackError as error:
            # Stopped by an attempt whose answer was lost, or expired since it was read.
            return error.code in CLOSED and message.get("streaming_state") == "in_progress"
        return True

    def _id_of(self, message: Json) -> str:
        self._has_message = True
        return str(message["ts"])

    async def edit(self, message_id: str, page: Page) -> None:
        with _uneditable_on(CLOSED):
            try:
                await self._show("edit", page, ts=message_id)
            except SlackError as error:
                if error.code != "streaming_state_conflict":
                    raise
                await self._api.call("chat.stopStream", channel=self._channel, ts=message_id)
                await self._api.budget.spend(*self.limits("edit"))
                await self._show("edit", page, ts=message_id)

    async def delete(self, message_id: str) -> None:
        try:
            await self._attempt("delete", ts=message_id)
        except SlackError as error:
            if error.code != "message_not_found":
                raise

    async def start(self, text: str, key: str) -> str | None:
        recipient = {"recipient_user_id": self._to.person, "recipient_team_id": self._api.identity.team}
        try:
            started = await self._attempt("start_stream", thread_ts=self._thread, markdown_text=text, **recipient)
        except SlackError as error:  # if there is nowhere to write, the post that follows will say so
            log.info("Editing instead of streaming: %s", error)
            return None
        return self._id_of(started)

    async def append(self, message_id: str, text: str) -> None:
        with _uneditable_on(CLOSED | rendering.CONTENT_REFUSED):
            await self._attempt("append_stream", ts=message_id, markdown_text=text)

    async def stop(self, message_id: str, text: str, small_print: Sequence[str]) -> None:
        last = {"markdown_text": text or None, "blocks": rendering.small_print(small_print) or None}
        with _uneditable_on(CLOSED | rendering.CONTENT_REFUSED):
            await self._attempt("stop_stream", ts=message_id, **last)

    async def _attempt(self, call: Call, **arguments: Any) -> Json:
        return await self._api.attempt(self._methods[call], channel=self._channel, **arguments)

    async def _show(self, call: Call, page: Page, key: str = "", **arguments: Any) -> Json:
        try:
            return await self._attempt(call, **rendering.content(page, key=key), **arguments)
        except SlackError as error:
            if error.code not in rendering.CONTENT_REFUSED:
                raise
        await self._api.budget.spend(*self.limits(call))
        return await self._attempt(call, **rendering.content(page, plain=True, key=key), **arguments)


@contextmanager
def _uneditable_on(codes: set[str]) -> Iterator[None]:
    try:
        yield
    except SlackError as error:
        if error.code in codes:
            raise UneditableError from None
        raise
