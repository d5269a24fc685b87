"""A Slack workspace: its people, channels and messages, and what people do in it."""

import asyncio
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field

from tests.sims.chat import Posted, Sent
from tests.sims.slack_delivery import SlackDelivery
from tests.sims.slack_layout import escape

TEAM, BOT, BOT_USER = "T0HOME", "B0CHINWAG", "U0CHINWAG"
MARKUP = re.compile(r"(<(?:[@#!]|https?:)[^<>]*>)|[&<>]")


@dataclass(eq=False)
class Stored:
    """Anyone's message. `wire` is Slack's form of it, and is replaced rather than changed."""

    channel: str
    wire: dict
    posted: Posted | None = None  # this and the rest are for the bot's own
    viewer: str | None = None
    buttons: dict = field(default_factory=dict)
    stream: str | None = None  # its Markdown so far, while it is open


def typed(text):
    return MARKUP.sub(lambda found: found[1] or escape(found[0]), text)


class SlackWorkspace(SlackDelivery):
    name = "slack"
    bot_id = BOT_USER

    def __init__(self, **options):
        super().__init__(**options)
        self._ids, self._names = {}, {BOT_USER: "chinwag"}
        self._groups, self._files = {}, {}
        self._messages = {}  # by ts
        self._threads = defaultdict(list)  # by (channel, root or None)
        self._answers = defaultdict(list)  # the bot's own, likewise
        self._payloads = {}  # what each `Sent` delivered
        self._interactions = {}  # id -> (Sent, the answers sent to its response_url)
        self._clock = 0

    def user_id(self, name):
        return self._id("U", name)

    def channel_id(self, name):
        return self._id("C", name)

    def group_id(self, name, members=()):
        group = self._id("S", name)
        self._groups.setdefault(group, set()).update(map(self.user_id, members))
        return group

    async def mention(self, text, user="ada", channel="general", files=None):
        return await self.write(self.channel_id(channel), None, user, f"<@{BOT_USER}> {text}".rstrip(), files)

    async def say(self, text, user="ada", channel="general", bot=False):
        return await self.write(self.channel_id(channel), None, user, text, bot=bot)

    async def dm(self, text, user="ada", files=None):
        return await self.write(self._dm_with(self.user_id(user)), None, user, text, files)

    async def follow_up(self, sent, text, user=None, mention=False, bot=False, files=None):
        text = f"<@{BOT_USER}> {text}".rstrip() if mention else text
        return await self.write(sent.channel, sent.thread, user or sent.user, text, files, bot)

    async def write(self, channel, thread, user, text, files=None, bot=False, **fields):
        """Slack only: any message at all, with `fields` such as `blocks` added as they are."""
        user, wire = self.user_id(user), {"text": typed(text)}
        if bot:
            wire |= {"bot_id": f"B{user[1:]}", "bot_profile": {"name": self._names[user]}}
        if files:
            wire |= {"subtype": "file_share", "files": [self._file(self._keep(*each)) for each in files.items()]}
        message = self._store(channel, thread, user, wire | fields)
        ts = message.wire["ts"]
        events = [self._message_event(message), *self._mention_events(message)]
        payloads = self._payloads[ts] = [("events_api", self._envelope(event)) for event in events]
        for each in payloads if hash((len(self._payloads),)) % 2 else reversed(payloads):  # Slack promises no order
            self.deliver(*each)
        await asyncio.sleep(0)
        return Sent(ts, channel, thread or (None if channel[0] == "D" else ts), user)

    async def edit(self, sent, text):
        message = self._messages[sent.id]
        self._change(message, text=typed(text), edited={"user": sent.user, "ts": self._ts()})
        for event in self._mention_events(message):
            self._emit(event)

    async def unfurl(self, sent, url):
        """Slack only: add a link's preview to a message."""
        self._change(self._messages[sent.id], attachments=[{"from_url": url, "title": "A page", "text": "Its gist"}])

    def share(self, channel):
        """Slack only: connect a channel to another organisation."""
        self._names[channel] = f"shared-{self._names[channel]}"

    async def delete(self, sent):
        self._remove(self._messages[sent.id])

    async def command(self, name, args="", *, at, user=None):
        who = self.user_id(user or at.user)
        payload = {"command": "/chinwag", "text": typed(f"{name} {args}".strip()), "team_id": TEAM}
        return self._interact("slash_commands", payload | {"channel_id": at.channel, "user_id": who}, at, who)

    async def click(self, posted, label, user="ada"):
        message = self._messages[posted.id]
        buttons = [button for text, button in message.buttons.items() if label.lower() in text.lower()]
        assert buttons and not posted.deleted, f"no {label!r} button among {posted.buttons}"
        assert message.viewer in (None, self.user_id(user)), f"{user} cannot see that message"
        container = {"type": "message", "message_ts": posted.id, "is_ephemeral": posted.private}
        container |= {"thread_ts": posted.thread} if posted.thread else {}
        action = buttons[0] | {"block_id": "actions", "action_ts": self._ts()}
        return self._act_on(posted, user, {"type": "block_actions", "container": container, "actions": [action]})

    async def shortcut(self, sent, user="ada", callback="reset"):
        """Slack only: choose a shortcut from a message's menu."""
        return self._act_on(sent, user, {"type": "message_action", "callback_id": callback})

    async def redeliver(self, sent):
        for each in self._payloads[sent.id]:
            self.deliver(*each)

    def replies(self, sent):
        """What the sender sees. Something private to them at the top of the channel counts for a thread too."""
        found = list(self._answers.get((sent.channel, sent.thread), ()))
        found += self._answers.get((sent.channel, sent.user), ())
        found += self._interactions.get(sent.id, (None, ()))[1]
        seen = {each.posted.id: each.posted for each in found if each.viewer in (None, sent.user)}
        return [seen[ts] for ts in sorted(seen) if ts > sent.id and not seen[ts].deleted]

    def _act_on(self, target, user, payload):
        who, message = self.user_id(user), self._messages[target.id]
        payload |= {"user": {"id": who, "team_id": TEAM}, "team": {"id": TEAM}, "channel": {"id": target.channel}}
        return self._interact(
            "interactive", payload | ({} if message.viewer else {"message": message.wire}), target, who
        )

    def _interact(self, kind, payload, at, user):
        sent = Sent(self._ts(), at.channel, at.thread, user)
        payload |= {"trigger_id": sent.id, "response_url": f"{self.url}/respond/{sent.id}"}
        self._interactions[sent.id], self._payloads[sent.id] = (sent, []), [(kind, payload)]
        self.deliver(kind, payload)
        return sent

    def _id(self, letter, name):
        if name in self._names:
            return name
        if (letter, name) not in self._ids:
            self._ids[letter, name] = new = f"{letter}{next(self._serial):08}"
            self._names[new] = name
        return self._ids[letter, name]

    def _dm_with(self, user):
        return self._id("D", f"with {user}")

    def _ts(self):
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._clock, 10**6))

    def _keep(self, name, data):
        self._files[file := f"F{next(self._serial):08}"] = name, data
        return file

    def _file(self, file):
        name, data = self._files[file]
        return {"id": file, "name": name, "size": len(data), "url_private_download": f"{self.url}/files/{file}"}

    def _store(self, channel, thread, user, fields, viewer=None):
        wire = {"type": "message", "user": user, "ts": self._ts(), **fields} | ({"thread_ts": thread} if thread else {})
        self._messages[wire["ts"]] = message = Stored(channel, wire, viewer=viewer)
        if not viewer:
            self._threads[channel, thread].append(message)
        return message

    def _change(self, message, **fields):
        before, message.wire = message.wire, message.wire | fields
        self._emit_change(message, subtype="message_changed", message=message.wire, previous_message=before)

    def _remove(self, message):
        before, ts = message.wire, message.wire["ts"]
        if message.posted:
            message.posted.deleted = True
        if self._threads.get((message.channel, ts)):  # a root with replies leaves a tombstone
            message.wire = {"type": "message", "subtype": "tombstone", "user": "USLACKBOT", "ts": ts, "thread_ts": ts}
            self._emit_change(message, subtype="message_changed", message=message.wire, previous_message=before)
        else:
            del self._messages[ts]
            self._threads[message.channel, before.get("thread_ts")].remove(message)
            self._emit_change(message, subtype="message_deleted", deleted_ts=ts, previous_message=before)

    def _emit_change(self, message, /, **change):
        self._emit(self._message_event(message, {"type": "message", "hidden": True, "ts": self._ts(), **change}))

    def _message_event(self, message, wire=None):
        kind = "im" if message.channel[0] == "D" else "channel"
        return (wire or message.wire) | {"channel": message.channel, "channel_type": kind}

    def _mention_events(self, message):
        if message.channel[0] == "D" or f"<@{BOT_USER}>" not in message.wire["text"]:
            return []
        event = {key: value for key, value in message.wire.items() if key != "subtype"}
        return [event | {"type": "app_mention", "channel": message.channel}]

    def _emit(self, event):
        self.deliver("events_api", self._envelope(event))

    def _envelope(self, event):
        return {
            "type": "event_callback",
            "team_id": TEAM,
            "event_id": f"Ev{next(self._serial):08}",
            "event": event,
            "authorizations": [{"team_id": TEAM, "user_id": BOT_USER, "is_bot": True}],
            "is_ext_shared_channel": self._names[event["channel"]].startswith("shared"),
        }
