"""Slack on loopback: the Web API over a workspace. See `slack_workspace` for what people can do."""

import asyncio
import json
import math
from collections import Counter, defaultdict, deque

from aiohttp import web

from tests.sims.chat import Posted
from tests.sims.slack_delivery import SIGNING_SECRET
from tests.sims.slack_layout import Layout, Refused, read_back, require
from tests.sims.slack_workspace import BOT, BOT_USER, TEAM, SlackWorkspace

BOT_TOKEN, APP_TOKEN = "xoxb-1111-simulated", "xapp-1-A0CHINWAG-simulated"
METHODS = {  # calls a minute, the scope, and the action under which it can be made to fail
    "auth.test": (600, None, None),
    "apps.connections.open": (50, None, None),
    "assistant.threads.setStatus": (600, "chat:write", None),
    "chat.postMessage": (300, "chat:write", "post"),
    "chat.postEphemeral": (100, "chat:write", None),
    "chat.update": (50, "chat:write", "edit"),
    "chat.delete": (50, "chat:write", None),
    "chat.startStream": (20, "chat:write", "post"),
    "chat.appendStream": (100, "chat:write", "edit"),
    "chat.stopStream": (20, "chat:write", "edit"),
    "conversations.history": (50, "channels:history", None),
    "conversations.replies": (50, "channels:history", None),
    "conversations.info": (50, "channels:read", None),
    "conversations.open": (50, "im:write", None),
    "files.info": (100, "files:read", None),
    "files.getUploadURLExternal": (100, "files:write", None),
    "files.completeUploadExternal": (100, "files:write", None),
    "users.info": (100, "users:read", "look_up"),
    "usergroups.users.list": (20, "usergroups:read", "look_up"),
}
FOR_EVENTS = {"app_mentions:read", "commands", "groups:history", "im:history", "mpim:history"}
FOR_PRIVATE_CHANNELS = {"groups:read", "mpim:read"}


class SlackSim(SlackWorkspace):
    def __init__(self, **options):
        super().__init__(**options)
        self.scopes = FOR_EVENTS | FOR_PRIVATE_CHANNELS | {scope for _, scope, _ in METHODS.values() if scope}
        self.statuses = {}  # by thread
        self.page_size = 1000
        self.keeps_metadata = True  # Slack may drop what the manifest does not declare
        self._refusals, self._response_uses = defaultdict(deque), Counter()

    @property
    def env(self):
        return {
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "SLACK_SIGNING_SECRET": SIGNING_SECRET,
            "SLACK_API_URL": f"{self.url}/api/",
        }

    def refuse(self, method, error, times=1):
        """Slack only: answer the next calls of `method`, or of "response_url", with this error code."""
        self._refusals[method].extend([error] * times)

    def routes(self):
        return [
            web.post("/api/{method}", self._serve_api),
            web.get("/socket", self._serve_socket),
            web.post("/respond/{id}", self._serve_response),
            web.post("/files/{id}", self._serve_upload),
            web.get("/files/{id}", self._serve_download),
            web.get("/", self._serve_sign_in),
        ]

    async def _serve_api(self, request):
        method, token = request.match_info["method"], request.headers.get("Authorization", "").removeprefix("Bearer ")
        is_json = request.content_type == "application/json" and method.startswith("chat.")
        arguments = {**request.query, **(await request.json() if is_json else await request.post())}
        return await self._answer(method, lambda: self._call(method, token, arguments))

    async def _answer(self, method, work, refused_status=200):
        self.calls[method] += 1
        status, headers = 200, {"x-oauth-scopes": ",".join(sorted(self.scopes))}
        try:
            if self._refusals[method]:
                raise Refused(self._refusals[method].popleft())
            body = {"ok": True, **(work() or {})}
        except Refused as refusal:
            if refusal.fault:
                self.violations.append(f"{method}: {refusal.error}")
            status = max(refusal.status, refused_status)
            headers |= {"Retry-After": str(refusal.more.pop("wait", 1))} if status == 429 else {}
            body = {"ok": False, "error": refusal.error, **refusal.more}
        except (KeyError, TypeError, ValueError) as error:
            self.violations.append(f"{method}: {error!r}")
            body = {"ok": False, "error": "invalid_arguments"}
        if self.latency:
            await asyncio.sleep(self.latency)
        return web.json_response(body, status=status, headers=headers)

    def _call(self, method, token, arguments):
        require(method in METHODS, "unknown_method")
        require(token in (BOT_TOKEN, APP_TOKEN), "invalid_auth")
        require((token == APP_TOKEN) == (method == "apps.connections.open"), "not_allowed_token_type")
        a_minute, scope, action = METHODS[method]
        if scope and scope not in self.scopes:
            raise Refused("missing_scope", needed=scope)
        wait = method == "chat.postMessage" and self.throttle(arguments["channel"], 1, 10)
        if wait := wait or self.throttle(method, a_minute / 60, a_minute):
            raise Refused("ratelimited", status=429, wait=math.ceil(wait))
        channel = arguments.get("channel") or arguments.get("channel_id")
        require(not channel or channel in self._names, "channel_not_found", fault=False)
        status, applied = self.next_failure(action) or (200, True)
        result = getattr(self, f"_{method.replace('.', '_').lower()}")(**arguments) if applied else None
        if status != 200:
            raise Refused("ratelimited" if status == 429 else "internal_error", status=status)
        return result

    async def _serve_response(self, request):
        body, (sent, answers) = await request.json(), self._interactions[request.match_info["id"]]

        def respond():
            self._response_uses[sent.id] += 1
            require(self._response_uses[sent.id] <= 5, "used_url")
            require(body["replace_original"] is False and body["response_type"] == "ephemeral", "not_simulated")
            answers.append(self._publish(sent.channel, body.get("thread_ts"), body, viewer=sent.user))

        return await self._answer("response_url", respond, refused_status=400)

    async def _serve_upload(self, request):
        file = request.match_info["id"]
        self._files[file] = self._files[file][0], await request.read()
        return web.Response(text="OK")

    async def _serve_download(self, request):
        allowed = request.headers.get("Authorization") == f"Bearer {BOT_TOKEN}" and "files:read" in self.scopes
        if not allowed or request.match_info["id"] not in self._files:
            raise web.HTTPFound("/")
        name, data = self._files[request.match_info["id"]]
        return web.Response(body=data, content_type="text/html" if name.endswith(".html") else None)

    async def _serve_sign_in(self, _):
        return web.Response(text="<!DOCTYPE html><title>Sign in to Slack</title>", content_type="text/html")

    def _root(self, ts):
        """Under a root that is gone, a post lands in the channel itself."""
        return ts if ts in self._messages else None

    def _ours(self, ts):
        message = self._messages.get(ts)
        exists = message and not message.viewer and message.wire.get("subtype") != "tombstone"
        require(exists, "message_not_found", fault=False)
        require(message.posted, "cant_update_message")
        return message

    def _publish(self, channel, thread, content, viewer=None, **fields):
        layout, thread = Layout(content), self._root(thread)
        message = self._store(channel, thread, BOT_USER, {"bot_id": BOT, **fields}, viewer)
        message.posted = Posted(message.wire["ts"], channel, thread, private=bool(viewer))
        message.wire |= self._show(message, layout, content)
        self.posted.append(message.posted)
        self._answers[channel, thread or viewer].append(message)
        if not viewer:
            self.statuses.pop(thread, None)
            self._emit(self._message_event(message))
        return message

    def _show(self, message, layout, content):
        message.posted.show(layout.text, layout.small_print, layout.buttons)
        message.posted.pings |= layout.pings
        message.buttons = layout.buttons
        metadata = {"metadata": content["metadata"]} if content.get("metadata") and self.keeps_metadata else {}
        return {"text": content.get("text", ""), "blocks": read_back(content.get("blocks", [])), **metadata}

    def _auth_test(self):
        return {"team_id": TEAM, "user_id": BOT_USER, "bot_id": BOT}

    def _apps_connections_open(self):
        return {"url": f"ws{self.url.removeprefix('http')}/socket"}

    def _assistant_threads_setstatus(self, channel_id, thread_ts, status):
        self.statuses[thread_ts] = status

    def _chat_postmessage(self, channel, thread_ts=None, **content):
        require(content.get("unfurl_links") is False and content.get("unfurl_media") is False, "would_unfurl")
        wire = self._publish(channel, thread_ts, content).wire
        return {"channel": channel, "ts": wire["ts"], "message": wire}

    def _chat_postephemeral(self, channel, user, thread_ts=None, **content):
        require(not thread_ts or self._threads.get((channel, thread_ts)), "never_shown_in_an_empty_thread")
        return {"message_ts": self._publish(channel, thread_ts, content, viewer=user).wire["ts"]}

    def _chat_update(self, channel, ts, **content):
        message = self._ours(ts)
        require(message.stream is None, "streaming_state_conflict")
        require(len(content.get("text", "").encode()) <= 4000, "msg_too_long")
        self._change(message, **self._show(message, Layout(content), content), edited={"ts": self._ts()})
        return {"channel": channel, "ts": ts}

    def _chat_delete(self, channel, ts):
        self._remove(self._ours(ts))

    def _chat_startstream(self, channel, thread_ts, markdown_text, recipient_user_id, recipient_team_id):
        content = {"blocks": [{"type": "markdown", "text": markdown_text}]}
        message = self._publish(channel, thread_ts, content, streaming_state="in_progress")
        message.stream = markdown_text
        return {"channel": channel, "ts": message.wire["ts"]}

    def _chat_appendstream(self, channel, ts, markdown_text, blocks=(), metadata=None):
        message = self._ours(ts)
        require(message.stream is not None, "message_not_in_streaming_state", fault=False)
        text = message.stream + markdown_text
        content = {"blocks": [{"type": "markdown", "text": text}, *blocks], "metadata": metadata}
        self._change(message, **self._show(message, Layout(content), content))
        message.stream = text

    def _chat_stopstream(self, channel, ts, markdown_text="", **last):
        self._chat_appendstream(channel, ts, markdown_text, **last)
        self._messages[ts].stream = None
        self._messages[ts].wire = self._messages[ts].wire | {"streaming_state": "completed"}

    def _conversations_history(self, channel, **window):
        return self._page([], self._threads[channel, None][::-1], **window)

    def _conversations_replies(self, channel, ts, **window):
        require(ts in self._messages, "thread_not_found", fault=False)
        return self._page([self._messages[ts]], self._threads.get((channel, ts), []), **window)

    def _page(self, root, messages, oldest=0, latest=math.inf, limit=100, cursor=0, include_all_metadata=False):
        messages = [each for each in messages if float(oldest) < float(each.wire["ts"]) < float(latest)]
        end = int(cursor) + min(int(limit), self.page_size)
        wires = [each.wire for each in (*root, *messages[int(cursor) : end])]
        if not include_all_metadata:
            wires = [{key: value for key, value in wire.items() if key != "metadata"} for wire in wires]
        return {"messages": wires, "response_metadata": {"next_cursor": str(end) if end < len(messages) else ""}}

    def _conversations_info(self, channel):
        return {"channel": {"id": channel, "is_ext_shared": self._names[channel].startswith("shared")}}

    def _conversations_open(self, users):
        return {"channel": {"id": self._dm_with(users)}}

    def _files_info(self, file):
        require(file in self._files, "file_not_found", fault=False)
        return {"file": self._file(file)}

    def _files_getuploadurlexternal(self, filename, length):
        require(int(length) > 0, "missing_argument")
        file = self._keep(filename, b"")
        return {"file_id": file, "upload_url": f"{self.url}/files/{file}"}

    def _files_completeuploadexternal(self, files, channel_id, thread_ts=None):
        ids = [each["id"] for each in json.loads(files)]
        fields = {"subtype": "file_share", "files": list(map(self._file, ids))}
        posted = self._publish(channel_id, thread_ts, {"text": " "}, **fields).posted
        posted.files = dict(self._files[file] for file in ids)

    def _users_info(self, user):
        require(user in self._names, "user_not_found", fault=False)
        name = self._names[user]
        standing = {"is_admin": name == "owner", "is_restricted": name.startswith("guest")}
        team = "T0ELSEWHERE" if name.startswith("outsider") else TEAM
        return {
            "user": {"id": user, "team_id": team, "profile": {"display_name": name}, "tz": "Europe/Oslo", **standing}
        }

    def _usergroups_users_list(self, usergroup):
        require(usergroup in self._groups, "no_such_subteam", fault=False)
        return {"users": sorted(self._groups[usergroup])}
