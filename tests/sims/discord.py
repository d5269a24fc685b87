"""A Discord on loopback, as people use it.

There are two servers: the owner's, and a stranger's in which people named "outsider…" write. A message of the bot's
that is neither in a thread nor a reply joins the conversation of the message above it. Channel permissions are not
modelled; `refuse` stands in for them.
"""

import re
import time
from collections import defaultdict, deque
from datetime import UTC, datetime

from tests.sims.chat import Sent
from tests.sims.discord_api import LOADING, DiscordApi
from tests.sims.discord_gateway import Gateway
from tests.support import until

MANAGE_SERVER = 1 << 5


class DiscordSim(DiscordApi):
    name = "discord"

    def __init__(self, *, message_content=True, **options):
        super().__init__(**options)
        self.token, self.message_content = "discord-bot-token", message_content
        self.gateway = Gateway(self)
        self.application = {}  # overrides fields of the application
        self.commands = []
        self.blocked_words = []  # by AutoMod
        self.users, self.channels, self.files, self.nonces = {}, {}, {}, {}
        self._last_id = 0
        self._ids, self._roles, self._records, self._interactions, self._deliveries = {}, {}, {}, {}, {}
        self._conversations = {}  # by message id
        self._latest = {}  # each channel's newest conversation
        self._messages, self._answers, self._roles_of = defaultdict(dict), defaultdict(list), defaultdict(list)
        self._refusals = defaultdict(deque)
        self.bot_id = self.user_id("chinwag", bot=True)
        self.server_id, self.other_server_id = self.new_id(), self.new_id()
        self.servers = {self.server_id: self.user_id("owner"), self.other_server_id: self.user_id("outsider-owner")}
        self.bot_role_id = self.group_id("chinwag")
        self._roles[self.bot_role_id]["tags"] = {"bot_id": self.bot_id}

    @property
    def env(self):
        return {
            "DISCORD_BOT_TOKEN": self.token,
            "DISCORD_API_URL": f"{self.url}/api/v10",
            "DISCORD_GATEWAY_URL": f"ws{self.url[4:]}/gateway",
        }

    @property
    def sockets(self):
        return sum(session.outbox is not None for session in self.gateway.sessions.values())

    @property
    def unanswered(self):
        """How many commands and clicks are not acknowledged yet, or still show "thinking"."""
        states = self._interactions.values()
        return sum(bool("acknowledged" not in it or it.get("original", {}).get("flags", 0) & LOADING) for it in states)

    def new_id(self):
        self._last_id = max(self._last_id + 2**13, int((time.time() * 1000 - 1420070400000) * 2**22))
        return str(self._last_id)

    def user_id(self, name, bot=False):
        if not (key := self._ids.get(("user", name, bot))):
            key = self._ids["user", name, bot] = self.new_id()
            self.users[key] = {"id": key, "username": name, "global_name": None, **({"bot": True} if bot else {})}
        return key

    def channel_id(self, name, server=None):
        where = (server or self.server_id, name)
        if where not in self._ids:
            self._ids[where] = self._add_channel(self.new_id(), 0, *where)["id"]
        return self._ids[where]

    def group_id(self, name, members=(), manages_server=False):
        key = self._ids.setdefault(("role", name), self.new_id())
        self._roles.setdefault(key, {"id": key, "name": name, "permissions": str(MANAGE_SERVER * manages_server)})
        for member in members:
            self._roles_of[self.user_id(member)].append(key)
        return key

    def describe_server(self, key, with_channels=False):
        roles = [{"id": key, "name": "@everyone", "permissions": "0"}]
        roles += self._roles.values() if key == self.server_id else []
        data = {"id": key, "owner_id": self.servers[key], "roles": roles}
        if with_channels:
            inside = [it for it in self.channels.values() if it.get("guild_id") == key]
            data["channels"] = [it for it in inside if it["type"] == 0]
            data["threads"] = [it for it in inside if it["type"] and not it["thread_metadata"]["archived"]]
        return data

    async def mention(self, text, user="ada", channel="general", files=None):
        return await self.say(f"<@{self.bot_id}> {text}", user, channel, files=files)

    async def say(self, text, user="ada", channel="general", bot=False, files=None, **fields):
        """`fields` go into the message as they are."""
        server = self.other_server_id if user.startswith("outsider") else None
        return self._write(self.channel_id(channel, server), self.user_id(user, bot), text, files, **fields)

    async def dm(self, text, user="ada", files=None):
        return self._write(self._dm(self.user_id(user))["id"], self.user_id(user), text, files)

    async def follow_up(self, sent, text, user=None, mention=False, bot=False, files=None):
        """In the thread or DM. Where there is none, as a reply to the bot's last answer or to the root."""
        channel, parent = self._channel_of(sent), None
        if sent.thread and channel == sent.channel:
            public = [it.id for it in self._answers[sent.thread] if not it.deleted and not it.private]
            parent = self._messages[channel][public[-1] if public else sent.thread]
        author = self.user_id(user or "otherbot", bot) if user or bot else sent.user
        return self._write(channel, author, f"<@{self.bot_id}> {text}" if mention else text, files, parent)

    async def reply(self, to, text, user="ada"):
        """With Discord's reply button, to a person's message or the bot's."""
        parent = self._data_of(to)
        return self._write(parent["channel_id"], self.user_id(user), text, None, parent)

    async def start_thread(self, sent, private=False):
        """As a person does, from any message."""
        self._add_channel(
            sent.id, 12 if private else 11, self.channels[sent.channel]["guild_id"], "A thread", parent_id=sent.channel
        )

    async def edit(self, sent, text):
        """Keeps a mention of the bot at the start."""
        data, tag = self._data_of(sent), f"<@{self.bot_id}> "
        self._set_text(data, tag + text if data["content"].startswith(tag) else text)
        self._announce("MESSAGE_UPDATE", self._mark_edited(data))

    async def delete(self, message):
        self._remove(self._data_of(message))

    async def archive(self, sent, locked=False):
        self.channels[sent.thread]["thread_metadata"].update(archived=True, locked=locked)

    async def command(self, name, args="", *, at, user=None):
        command = await until(lambda: next((it for it in self.commands if it["name"] == name), None))
        options = [{"type": 3, "name": command["options"][0]["name"], "value": args}] if args else []
        person = self.user_id(user) if user else at.user
        return self._interact(at, self._channel_of(at), person, type=2, data={"name": name, "options": options})

    async def click(self, posted, label, user="ada"):
        message = self._data_of(posted)
        buttons = (button for row in message["components"] for button in row["components"])
        button = next((it for it in buttons if label.lower() in it["label"].lower()), None)
        assert button, f"there is no {label!r} among {posted.buttons}"
        data = {"component_type": 2, "custom_id": button["custom_id"]}
        return self._interact(posted, message["channel_id"], self.user_id(user), type=3, data=data, message=message)

    async def expire(self, sent):
        """Let the token of a command or a click run out."""
        del self._interactions[f"token-{sent.id}"]

    async def redeliver(self, sent):
        self._deliveries[sent.id]()

    async def drop_sockets(self, resumable=True):
        """Unless `resumable`, whatever happens until the bot is back never reaches it."""
        self.gateway.drop(resumable)

    def replies(self, sent):
        answers = self._answers.get(sent.thread or sent.channel, ())
        return [it for it in answers if not it.deleted and it.versions[0].at >= sent.at]

    def _add_channel(self, key, kind, server, name, parent_id=None):
        data = self.channels[key] = {"id": key, "type": kind, "guild_id": server, "name": name, "parent_id": parent_id}
        data.update({"thread_metadata": {"archived": False, "locked": False}} if parent_id else {})
        self.gateway.dispatch("THREAD_CREATE" if parent_id else "CHANNEL_CREATE", data)
        return data

    def _dm(self, user):
        key = self._ids.setdefault(("dm", user), self.new_id())
        return self.channels.setdefault(key, {"id": key, "type": 1})

    def _channel_of(self, sent):
        return sent.thread if sent.thread in self.channels else sent.channel

    def _data_of(self, message):
        if found := self._messages[message.channel].get(message.id) or self._messages[message.thread].get(message.id):
            return found
        private = (it for state in self._interactions.values() for it in _answers_to(state))
        return next(it for it in private if it["id"] == message.id)

    def _draft(self, channel, author, parent=None):
        key = self.new_id()
        data = {"id": key, "type": 0, "channel_id": channel, "author": self.users[author], "content": "", "flags": 0}
        data.update(mentions=[], mention_roles=[], mention_everyone=False, edited_timestamp=None)
        data.update(attachments=[], embeds=[], components=[])
        if parent:
            data.update(type=19, message_reference={"type": 0, "message_id": parent["id"]})
            data["referenced_message"] = {"id": parent["id"], "author": parent["author"]}
        if self.channels[channel]["type"]:
            self._conversations[key] = channel
        elif parent:
            self._conversations[key] = self._conversations[parent["id"]]
        elif author == self.bot_id:
            self._conversations[key] = self._latest.get(channel, channel)
        else:
            self._conversations[key] = key
        return data

    def _write(self, channel, author, text, files, parent=None, **fields):
        data, files = {**self._draft(channel, author, parent), **fields}, dict(files or {})
        if len(text) > 4000:  # Discord's app turns a long paste into a file
            text, files["message.txt"] = "", text.encode()
        for name, content in files.items():
            self.files[key := self.new_id()] = content
            data["attachments"].append({"filename": name, "size": len(content), "url": f"{self.url}/files/{key}"})
        self._set_text(data, text)
        sent = self._sent(data["id"], channel, self._conversations[data["id"]], author)
        self._publish(data)
        first = dict(data)
        self._deliveries[sent.id] = lambda: self._announce("MESSAGE_CREATE", first)
        return sent

    def _sent(self, key, channel, conversation, user):
        place = self.channels[channel].get("parent_id") or channel
        return Sent(key, place, None if conversation == place else conversation, user)

    def _set_text(self, data, text):
        people = {*re.findall(r"<@!?(\d+)>", text), data.get("referenced_message", {}).get("author", {}).get("id")}
        data.update(content=text.strip(), mentions=[self.users[key] for key in people if key in self.users])
        data.update(mention_roles=re.findall(r"<@&(\d+)>", text), mention_everyone="@everyone" in text)

    def _mark_edited(self, data):
        data["edited_timestamp"] = datetime.now(UTC).isoformat()
        return data

    def _publish(self, data):
        channel = self.channels[data["channel_id"]]
        if channel.get("thread_metadata", {}).get("archived"):
            channel["thread_metadata"]["archived"] = False
            self.gateway.dispatch("THREAD_UPDATE", channel)
        self._messages[channel["id"]][data["id"]] = data
        self._latest[channel["id"]] = self._conversations[data["id"]]
        self._announce("MESSAGE_CREATE", data)

    def _remove(self, data):
        if data["id"] in self._records:
            self._records[data["id"]].deleted = True
        if self._messages[data["channel_id"]].pop(data["id"], None):
            where = self._where(data["channel_id"])
            self.gateway.dispatch("MESSAGE_DELETE", {"id": data["id"], **where})

    def _where(self, channel):
        server = self.channels[channel].get("guild_id")
        return {"channel_id": channel, **({"guild_id": server} if server else {})}

    def _announce(self, event, data):
        extra = {**self._where(data["channel_id"]), "channel_type": self.channels[data["channel_id"]]["type"]}
        self.gateway.dispatch(event, data | extra, self._without_content(data) | extra)

    def _visible(self, data):
        return data if self.message_content else self._without_content(data)

    def _without_content(self, data):
        is_dm = self.channels[data["channel_id"]]["type"] == 1
        if is_dm or self.users[self.bot_id] in (data["author"], *data["mentions"]):
            return data
        return {**data, "content": "", "attachments": [], "embeds": [], "components": []}

    def _interact(self, near, channel, person, **event):
        key, conversation = self.new_id(), self._conversations[near.id]
        event.update(self._where(channel), id=key, token=f"token-{key}", channel=self.channels[channel])
        event.update({"member": {"user": self.users[person]}} if "guild_id" in event else {"user": self.users[person]})
        self._interactions[event["token"]] = {"event": event, "conversation": conversation}
        self._conversations[key] = self._latest[channel] = conversation
        sent = self._sent(key, channel, conversation, person)
        self._deliveries[key] = lambda: self.gateway.dispatch("INTERACTION_CREATE", event)
        self._deliveries[key]()
        return sent


def _answers_to(state):
    return [*state.get("follow_ups", {}).values(), *filter(None, [state.get("original")])]
