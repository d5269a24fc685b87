"""Discord's payloads as the core's items. Live events and history go through the same code."""

import re
from collections.abc import Iterator

from discord.utils import DISCORD_EPOCH

from chinwag.core.events import Address, Attachment, Command, Deletion, Edit, Message, Place
from chinwag.core.model import Json
from chinwag.platforms.discord.directory import Directory, name_of
from chinwag.platforms.discord.rest import PORTAL, Rest

REPLY = 19
SPOKEN = (0, REPLY, 20, 23)  # the last two are bots' answers to commands; the other types are Discord's own notices
SLASH, CLICK = 2, 3
MENTION = re.compile(r"<@([!&]?)(\d+)>( ?)")
CONTENT_WITHHELD = (
    "Without the Message Content intent, Discord shows the bot only DMs and messages that mention it by name, so plain "
    f"follow-ups, earlier messages and other bots' alerts are blank. To read them, open the application at {PORTAL}, "
    "turn on Bot > Message Content Intent, and restart Chinwag."
)


def time_of(snowflake: str) -> float:
    return (int(snowflake) / 2**22 + DISCORD_EPOCH) / 1000


def snowflake_after(time: float) -> int:
    return max(int(time * 1000) + 1 - DISCORD_EPOCH, 0) << 22


def place_of(server: str | None, channel: str, parent: str | None, private: bool = False) -> Place:
    """A DM, a thread or a whole channel."""
    if not server:
        return Place(platform="discord", workspace="dm", channel=channel, is_dm=True)
    thread = channel if parent else None
    return Place(platform="discord", workspace=server, channel=parent or channel, thread=thread, private_thread=private)


def _address(where: Place, person: str, message_id: str) -> Address:
    place = where if where.thread or where.is_dm else where.model_copy(update={"thread": message_id})
    return Address(place=place, person=person, message_id=message_id, in_thread=bool(where.thread))


def is_spoken(data: Json) -> bool:
    return data.get("type") in SPOKEN and "author" in data


class Translator:
    """`where` is the DM, thread or channel in which a payload sits."""

    def __init__(self, rest: Rest, directory: Directory) -> None:
        self.me, self._own_roles = rest.me, directory.own_roles
        self.sees_content = rest.may_read_content

    def message(self, data: Json, where: Place) -> Message:
        author = data["author"]
        users = {user["id"]: name_of(user) for user in data["mentions"]}
        roles = set(data["mention_roles"])
        is_reply = data["type"] == REPLY
        replied = (data.get("referenced_message") or {}).get("author", {}).get("id") if is_reply else None
        others = (users.keys() | roles | {replied}) - self._own_roles - {self.me, author["id"], None}

        def spell(mention: re.Match[str]) -> str:
            if mention[2] == self.me or mention[2] in self._own_roles:
                return ""
            return f"@{users[mention[2]]}{mention[3]}" if mention[2] in users else mention[0]

        # A person's embeds are previews of their links.
        text = MENTION.sub(spell, "\n".join(_texts(data, embeds=author.get("bot", False))))
        if author["id"] == self.me:
            text = re.sub(r"^-# .*", "", text, flags=re.M)
        forwards = [snapshot["message"] for snapshot in data.get("message_snapshots", ())]
        for forward in forwards:
            text += "\n[Forwarded message]\n" + "\n".join(_texts(forward, embeds=True))
        files = [file for part in (data, *forwards) for file in part.get("attachments", ())]
        visible = self.sees_content or where.is_dm or data["content"] or files or self.me in (author["id"], *users)
        return Message(
            id=data["id"],
            address=_address(where, author["id"], data["id"]),
            at=time_of(data["id"]),
            text=text.strip(),
            author_name=name_of(author),
            from_bot=author.get("bot", False),
            from_us=author["id"] == self.me,
            mentions_us=self.me in users or not roles.isdisjoint(self._own_roles),
            mentions_others=bool(others) or data["mention_everyone"],
            replies_to=data.get("message_reference", {}).get("message_id") if is_reply else None,
            replies_to_us=replied == self.me,
            attachments=[Attachment(name=file["filename"], size=file["size"], source=file["url"]) for file in files],
            unreadable=None if visible else CONTENT_WITHHELD,
        )

    def edit(self, data: Json, where: Place) -> Edit:
        """A preview or a new thread updates a message too, but leaves its `edited_timestamp`, and so this id."""
        message = self.message(data, where)
        return Edit(id=f"{message.id}:{data['edited_timestamp']}", address=message.address, message=message)


def deletion(message_id: str, where: Place) -> Deletion:
    return Deletion(id=f"{message_id}:deleted", address=_address(where, "", message_id))


def command(data: Json, where: Place, reply_token: str) -> Command:
    if data["type"] == CLICK:
        name, _, args = data["data"]["custom_id"].partition(":")[2].partition(":")
    else:
        name, args = data["data"]["name"], " ".join(str(it["value"]) for it in data["data"].get("options", ()))
    address = Address(
        place=where,
        person=data.get("member", data)["user"]["id"],
        message_id=data.get("message", {}).get("id"),
        in_thread=bool(where.thread),
        reply_token=reply_token,
    )
    via = "button" if data["type"] == CLICK else "slash"
    return Command(id=data["id"], address=address, at=time_of(data["id"]), name=name, args=args.strip(), via=via)


def _texts(data: Json, *, embeds: bool) -> Iterator[str]:
    """What a reader sees of a message or of one of its components."""
    if data.get("content"):
        yield data["content"]
    for embed in data.get("embeds", ()) if embeds else ():
        fields = (f"{field['name']}: {field['value']}" for field in embed.get("fields", ()))
        author, footer = embed.get("author", {}).get("name"), embed.get("footer", {}).get("text")
        yield from filter(None, (author, embed.get("title"), embed.get("description"), *fields, footer))
    for component in data.get("components", ()):
        yield from _texts(component, embeds=False)
    for sticker in data.get("sticker_items", ()):
        yield f"[Sticker: {sticker['name']}]"
    if poll := data.get("poll"):
        answers = (answer["poll_media"].get("text", "") for answer in poll["answers"])
        yield f"[Poll: {poll['question'].get('text', '')} ({', '.join(answers)})]"
