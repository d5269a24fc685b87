"""Slack's payloads as inbox items."""

import re
from collections.abc import Iterator
from typing import Literal

from chinwag.core.events import Address, Attachment, Command, Deletion, Edit, Item, Message, Place
from chinwag.core.model import Json
from chinwag.platforms.slack.credentials import Identity
from chinwag.platforms.slack.text import blocks_text, extras_text, unescape

SPOKEN = {None, "bot_message", "file_share", "me_message", "thread_broadcast"}  # the rest are joins, topics and such
SLACK_ITSELF = {"USLACK", "USLACKBOT"}
ANY_MENTION = re.compile(r"<(?:@|!(?:channel|everyone|here|subteam))")


class Reader:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._our_mention = re.compile(rf"<@{identity.user}(?:\|[^<>]*)?>[ \xa0]?")

    def is_echo(self, payload: Json) -> bool:
        """Whether this only reports a post or an edit of our own."""
        event = payload.get("event", {})
        return self._is_ours(event["message"] if event.get("subtype") == "message_changed" else event)

    def event(self, payload: Json) -> Item | None:
        event, shared = payload["event"], bool(payload.get("is_ext_shared_channel"))
        channel = self._place(event["channel"]).model_copy(update={"shared": shared})
        before = event.get("previous_message") or {}
        match event.get("subtype"):
            case "message_deleted":
                return _deletion(channel, before | {"ts": event["deleted_ts"]})
            case "message_changed" if event["message"].get("subtype") == "tombstone":
                return _deletion(channel, before | {"ts": event["message"]["ts"]})
            case "message_changed":
                now = self.message(channel, event["message"])
                was = self.message(channel, before) if before else None
                changed = (now.text, now.attachments) != (was.text, was.attachments) if now and was else None
                # Link previews and reply counts change a message too.
                if now and (changed or (changed is None and "edited" in event["message"])):
                    return Edit(id=f"{now.id}:{event['ts']}", address=now.address, at=float(event["ts"]), message=now)
                return None
            case _:  # Slack repeats app_mention for each edit
                return None if "edited" in event else self.message(channel, event)

    def message(self, channel: Place, raw: Json) -> Message | None:
        if raw.get("subtype") not in SPOKEN:
            return None
        from_bot = bool(raw.get("bot_id")) or raw.get("user") in SLACK_ITSELF
        from_us = self._is_ours(raw)
        # A bot's `text` is often just the notification for its blocks.
        written = (from_bot and blocks_text(raw.get("blocks", ()), small_print=not from_us)) or raw.get("text") or ""
        text, our_mentions = self._our_mention.subn("", written)
        return Message(
            id=raw["ts"],
            at=float(raw["ts"]),
            address=_address(channel, raw, raw.get("user") or raw.get("bot_id", "")),
            text="\n\n".join(filter(None, (text.strip(), extras_text(raw, from_bot)))),
            author_name=(raw.get("username") or raw.get("bot_profile", {}).get("name") or "app") if from_bot else "",
            from_bot=from_bot,
            from_us=from_us,
            mentions_us=our_mentions > 0,
            mentions_others=bool(ANY_MENTION.search(text)),
            attachments=list(_attachments(raw)),
        )

    def slash_command(self, payload: Json) -> Command:
        address = Address(place=self._place(payload["channel_id"]), person=payload["user_id"])
        return _command(payload, address, unescape(payload.get("text") or "").strip() or "help", "slash")

    def click(self, payload: Json) -> Command:
        container, person = payload["container"], payload["user"]["id"]
        channel, thread = self._place(payload["channel"]["id"]), container.get("thread_ts")
        if container.get("is_ephemeral") and not thread:  # it is the root of nothing
            address = Address(place=channel, person=person)
        else:
            address = _address(channel, {"ts": container["message_ts"], "thread_ts": thread}, person)
        return _command(payload, address, payload["actions"][0]["value"], "button")

    def reset_shortcut(self, payload: Json) -> Command:
        address = _address(self._place(payload["channel"]["id"]), payload["message"], payload["user"]["id"])
        return _command(payload, address, "reset", "button")

    def _place(self, channel: str) -> Place:
        return Place(platform="slack", workspace=self._identity.team, channel=channel, is_dm=channel.startswith("D"))

    def _is_ours(self, raw: Json) -> bool:
        ours = raw.get("user") == self._identity.user or raw.get("bot_id") == self._identity.bot
        return ours and raw.get("subtype") not in ("tombstone", "message_deleted")


def _address(channel: Place, raw: Json, person: str) -> Address:
    root = raw.get("thread_ts") or raw["ts"]
    in_thread = root != raw["ts"]
    place = channel.model_copy(update={"thread": root if in_thread or not channel.is_dm else None})
    return Address(place=place, person=person, message_id=raw["ts"], in_thread=in_thread)


def _deletion(channel: Place, raw: Json) -> Deletion:
    return Deletion(id=f"{raw['ts']}:deleted", address=_address(channel, raw, raw.get("user", "")))


def _command(payload: Json, address: Address, words: str, via: Literal["slash", "button"]) -> Command:
    name, *args = words.split(maxsplit=1)
    address = address.model_copy(update={"reply_token": payload.get("response_url")})
    return Command(id=payload["trigger_id"], address=address, name=name.lower(), args="".join(args), via=via)


def _attachments(raw: Json) -> Iterator[Attachment]:
    forwarded = (each for each in raw.get("attachments", ()) if each.get("is_share"))
    for holder in (raw, *forwarded):
        for file in holder.get("files") or ():
            if file.get("mode") != "tombstone":
                yield attachment(file)


def attachment(file: Json) -> Attachment:
    """In a shared channel a file is only an id until `files.info` is asked."""
    source = file.get("url_private_download") or file.get("url_private") or file["id"]
    return Attachment(name=file.get("name") or file.get("title") or "file", size=file.get("size", 0), source=source)
