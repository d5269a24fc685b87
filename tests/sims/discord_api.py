"""The REST side of the Discord simulator. Each handler takes the body or query, and the ids in its path."""

import asyncio
import re
import time

import orjson
from aiohttp import web

from tests.sims.chat import ChatSim, Posted

NO_PREVIEWS, EPHEMERAL, LOADING = 1 << 2, 1 << 6, 1 << 7
WINDOWS = {"global": (50, 1), "post": (5, 5), "edit": (5, 5)}
FAILING = ("post", "edit", "look_up", "thread")
FORBIDDEN = (50001, 50007, 50013, 160002, 160005)


class RefusalError(Exception):
    def __init__(self, code, status=None, **body):
        self.status = status or (404 if 10000 < code < 20000 else 403 if code in FORBIDDEN else 400)
        self.body = {"code": code, "message": "Refused", **body}


class DiscordApi(ChatSim):
    look_up_window = None  # calls and seconds, for a limit that only the headers tell of

    def routes(self):
        messages, hook = "/channels/{channel}/messages", "/webhooks/{application}/{token}"
        table = [
            ("GET /users/@me", lambda _: self.users[self.bot_id], ""),
            ("GET /users/@me/guilds", lambda query: [{"id": key} for key in self.servers][: int(query["limit"])], ""),
            ("POST /users/@me/channels", lambda body: self._dm(str(body["recipient_id"])), "open_dm"),
            ("GET /users/{user}", lambda _, user: _get(self.users, user, 10013), ""),
            ("GET /oauth2/applications/@me", self._application, ""),
            ("GET /applications/{application}/commands", lambda _, application: self.commands, ""),
            ("PUT /applications/{application}/commands", self._register, "register"),
            ("GET /guilds/{server}", self._server, ""),
            ("GET /guilds/{server}/members/{user}", self._member, "look_up"),
            ("GET /channels/{channel}", lambda _, channel: _get(self.channels, channel, 10003), ""),
            ("POST /channels/{channel}/typing", lambda _, channel: None, "typing"),
            (f"GET {messages}", self._history, "read"),
            (f"POST {messages}", self._create, "post"),
            (f"GET {messages}/{{message}}", lambda _, **at: self._visible(self._message(**at)), ""),
            (f"PATCH {messages}/{{message}}", self._edit, "edit"),
            (f"DELETE {messages}/{{message}}", lambda _, **at: self._remove(self._message(**at)), "delete"),
            (f"POST {messages}/{{message}}/threads", self._start_thread, "thread"),
            ("POST /interactions/{interaction}/{token}/callback", self._acknowledge, "acknowledge"),
            (f"POST {hook}", self._follow_up, "post"),
            (f"GET {hook}/messages/@original", lambda _, **at: self._original(**at), ""),
            (f"PATCH {hook}/messages/@original", lambda body, **at: self._show(self._original(**at), body), "edit"),
        ]
        return [
            *(self._route(*row) for row in table),
            web.get("/gateway", self.gateway.serve),
            web.get("/files/{key}", self._download),
            web.route("*", "/{path:.*}", self._unknown),
        ]

    def refuse(self, action, code, times=1):
        """Answer the next calls with one of Discord's error codes, or with a 429 that lasts for minutes."""
        error = RefusalError(0, 429, retry_after=200, **{"global": False}) if code == 429 else RefusalError(code)
        self._refusals[action].extend([error] * times)

    def _route(self, route, handler, action):
        async def serve(request):
            self.calls[action or route] += 1
            body = await self._read(request)
            headers = {}
            try:
                self._admit(request, action, headers)
                status, applied = (action in FAILING and self.next_failure(action)) or (200, True)
                result = handler(body, **request.match_info) if applied else None
                if status != 200:
                    code = {403: 50013, 404: 10008}.get(status, 0)
                    raise RefusalError(code, status, **({"retry_after": 0.2, "global": False} if status == 429 else {}))
            except RefusalError as error:
                status, result = error.status, error.body
            data = None if result is None else orjson.dumps(result)
            if self.latency:
                await asyncio.sleep(self.latency)
            status = status if data else 204
            return web.Response(status=status, body=data, headers=headers, content_type="application/json")

        method, path = route.split()
        return web.route(method, f"/api/v10{path}", serve)

    async def _read(self, request):
        if request.content_type != "multipart/form-data":
            return orjson.loads(await request.read()) if request.body_exists else request.query
        form = await request.post()
        body = orjson.loads(form["payload_json"])
        with form["files[0]"].file as file:
            return {**body, "files": {form["files[0]"].filename: file.read()}}

    def _admit(self, request, action, headers):
        if "token" not in request.match_info:  # interactions need no bot token and are outside the limits
            if request.headers.get("Authorization") != f"Bot {self.token}":
                self.violations.append("a call with a bad token")
                raise RefusalError(0, 401)
            if self.rate_limits:
                self._count("global", WINDOWS["global"], {})
                if action in WINDOWS:
                    self._count((action, request.match_info["channel"]), WINDOWS[action], headers)
            if action == "look_up" and self.look_up_window:
                self._count((action, request.match_info["server"]), self.look_up_window, headers)
        if self._refusals[action]:
            raise self._refusals[action].popleft()

    def _count(self, bucket, window, headers):
        (most, seconds), now = window, time.monotonic()
        ends, used = self._buckets.get(bucket, (0, 0))
        ends, used = (ends, used) if now < ends else (now + seconds, 0)
        told = {"Limit": most, "Remaining": max(most - used - 1, 0), "Reset-After": round(ends - now, 3)}
        headers |= {f"X-RateLimit-{name}": str(value) for name, value in told.items()}
        if used == most:
            self.rate_limited += 1
            raise RefusalError(0, 429, retry_after=ends - now, **{"global": bucket == "global"})
        self._buckets[bucket] = ends, used + 1

    def _check(self, is_valid, problem):
        if not is_valid:
            self.violations.append(problem)
            raise RefusalError(50035)

    async def _unknown(self, request):
        self.violations.append(f"unknown route: {request.method} {request.path}")
        raise web.HTTPNotFound

    async def _download(self, request):
        if "Authorization" in request.headers:
            self.violations.append("the token was sent along with a download")
        data = self.files.get(request.match_info["key"])
        return web.Response(status=404 if data is None else 200, body=data)

    def _application(self, _):
        flags = self.message_content << 19
        return {"id": self.bot_id, "owner": self.users[self.user_id("owner")], "flags": flags, **self.application}

    def _register(self, commands, application):
        for item in (*commands, *(option for command in commands for option in command.get("options", ()))):
            self._check(re.fullmatch(r"[-_a-z0-9]{1,32}", item["name"]), f"bad command name {item['name']!r}")
            self._check(1 <= len(item["description"]) <= 100, f"bad description of {item['name']!r}")
        self.commands = [{"id": self.new_id(), **{k: v for k, v in it.items() if v != []}} for it in commands]
        return self.commands

    def _server(self, _, server):
        _get(self.servers, server, 10004)
        return self.describe_server(server)

    def _member(self, _, server, user):
        outsider = _get(self.users, user, 10013)["username"].startswith("outsider")
        if outsider != self.users[_get(self.servers, server, 10004)]["username"].startswith("outsider"):
            raise RefusalError(10007)
        return {"user": self.users[user], "roles": self._roles_of[user] if server == self.server_id else []}

    def _message(self, channel, message):
        _get(self.channels, channel, 10003)
        return _get(self._messages[channel], message, 10008)

    def _history(self, query, channel):
        _get(self.channels, channel, 10003)
        self._check(1 <= int(query["limit"]) <= 100, "bad history limit")
        before = int(query.get("before", 2**64))
        found = [data for key, data in self._messages[channel].items() if int(key) < before][-int(query["limit"]) :]
        return [self._visible(data) for data in reversed(found)]

    def _create(self, body, channel):
        state = _get(self.channels, channel, 10003).get("thread_metadata", {})
        if state.get("locked"):
            raise RefusalError(160005)
        self._check(len(body.get("nonce", "")) <= 25, "nonce too long")
        if body.get("enforce_nonce") and (earlier := self.nonces.get((channel, body["nonce"]))):
            return earlier
        reference = body.get("message_reference", {})
        parent = self._messages[channel].get(reference.get("message_id"))
        self._check(parent or not reference or reference.get("fail_if_not_exists") is False, "reply to nothing")
        data = self._show(self._draft(channel, self.bot_id, parent), body)
        self.nonces[channel, body.get("nonce")] = data
        self._publish(data)
        return data

    def _edit(self, body, channel, message):
        data = self._message(channel, message)
        self._check(data["author"]["id"] == self.bot_id, "an edit of someone else's message")
        if self.channels[channel].get("thread_metadata", {}).get("archived"):
            raise RefusalError(50083)
        self._show(data, body)
        self._announce("MESSAGE_UPDATE", self._mark_edited(data))
        return data

    def _show(self, data, body):
        """Apply a post or an edit, and record what a reader sees."""
        content, rows, files = body["content"].strip(), body["components"], body.get("files", {})
        buttons = [button for row in rows for button in row["components"]]
        self._check(content or buttons or files, "an empty message")
        self._check(len(content) <= 2000, f"a message of {len(content)} characters")
        self._check(len(rows) <= 5 and all(1 <= len(row["components"]) <= 5 for row in rows), "bad rows of buttons")
        self._check(all(0 < len(it["label"]) <= 80 and len(it["custom_id"]) <= 100 for it in buttons), "a bad button")
        self._check(len({it["custom_id"] for it in buttons}) == len(buttons), "two buttons with one id")
        self._check(all(len(file) <= 10 * 2**20 for file in files.values()), "a file of over 10 MiB")
        if any(word in content for word in self.blocked_words):
            raise RefusalError(200000)
        if "://" in content and not body.get("flags", 0) & NO_PREVIEWS:
            self.violations.append("a link would be fetched for its preview")
        data.update(content=content, components=rows, flags=data["flags"] & EPHEMERAL | body.get("flags", 0))
        if not (posted := self._records.get(data["id"])):
            channel = self.channels[data["channel_id"]]
            thread = channel["id"] if channel.get("parent_id") else None
            posted = Posted(data["id"], channel.get("parent_id") or channel["id"], thread)
            posted.private, self._records[posted.id] = bool(data["flags"] & EPHEMERAL), posted
            self.posted.append(posted)
            self._answers[self._conversations[posted.id]].append(posted)
        if body.get("allowed_mentions") != {"parse": []}:
            posted.pings.update("".join(it) for it in re.findall(r"@(everyone|here)|<@[!&]?(\d+)>", content))
        posted.files.update(files)
        posted.show(*_as_read(content), [button["label"] for button in buttons])
        return data

    def _start_thread(self, body, channel, message):
        source = self._message(channel, message)
        self._check(1 <= len(body["name"].strip().encode("utf-16-le")) // 2 <= 100, "a bad thread name")
        self._check(self.channels[channel]["type"] == 0, "a thread in a DM or in a thread")
        if message in self.channels:
            raise RefusalError(160004)
        thread = self._add_channel(message, 11, self.channels[channel]["guild_id"], body["name"], parent_id=channel)
        self._announce("MESSAGE_UPDATE", source)
        self._publish({**self._draft(message, source["author"]["id"], source), "type": 21})
        return thread

    def _acknowledge(self, body, interaction, token):
        state = _get(self._interactions, token, 10062)
        if "acknowledged" in state:
            raise RefusalError(40060)
        self._check(body["type"] in ((5, 6) if "message" in state["event"] else (5,)), "a bad kind of acknowledgement")
        state["acknowledged"] = True
        if body["type"] == 5:
            state["original"] = {**self._draft_answer(state), "flags": LOADING | body.get("data", {}).get("flags", 0)}

    def _hook(self, token):
        if "acknowledged" not in (state := _get(self._interactions, token, 50027)):
            raise RefusalError(10015)
        return state

    def _original(self, application, token):
        return _get(self._hook(token), "original", 10008)

    def _follow_up(self, body, application, token):
        state = self._hook(token)
        self._check(not state.get("original", {}).get("flags", 0) & LOADING, "a follow-up to a deferred response")
        data = self._show(self._draft_answer(state), body)
        state.setdefault("follow_ups", {})[data["id"]] = data
        return data

    def _draft_answer(self, state):
        data = self._draft(state["event"]["channel_id"], self.bot_id)
        self._conversations[data["id"]] = state["conversation"]
        return data


def _get(table, key, code):
    if key not in table:
        raise RefusalError(code)
    return table[key]


def _as_read(content):
    """The text, and the small print without its escapes."""
    if "-# " not in content:
        return content, ""
    text, small_print, fenced = [], [], False
    for line in content.split("\n"):
        if line.startswith("-# ") and not fenced:
            small_print.append(re.sub(r"\\(\W|_)", r"\1", line[3:]))
        else:
            text.append(line)
        fenced ^= line.count("```") % 2
    return "\n".join(text).strip(), "\n".join(small_print)
