"""Who people are, which servers are let in, and what mentions stand for."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from async_lru import alru_cache
from discord import Permissions

from chinwag.core.errors import PlatformUnavailableError
from chinwag.core.events import Place
from chinwag.core.model import Json
from chinwag.core.platform import Person
from chinwag.platforms.discord.rest import RejectedError, Rest

logger = logging.getLogger(__name__)

FRESH_SECONDS = 300
MOST_SERVERS, MOST_OWNERS, MOST_MENTIONS = 50, 10, 20
MANAGING = Permissions(administrator=True, manage_guild=True).value
MARKUP = re.compile(r"<(@&|@!?|#|t:)(\d{1,20})(?::\w)?>|<a?(:\w+:)\d+>|<(/[\w -]+):\d+>")


@dataclass(frozen=True)
class Member:
    name: str
    roles: frozenset[str]


@dataclass(frozen=True)
class Server:
    id: str
    owner: str
    role_names: dict[str, str]
    managing_roles: frozenset[str]

    def is_managed_by(self, person: str, member: Member | None) -> bool:
        # The role that everyone has shares the server's id.
        return person == self.owner or bool(member and self.managing_roles & {self.id, *member.roles})


def name_of(user: Json) -> str:
    """Not the server nickname, which history lacks: a person has to have one name."""
    return str(user.get("global_name") or user["username"])


async def if_visible(call: Awaitable[Any]) -> Any:
    """None if the thing is gone or hidden from the bot. Any other refusal is no answer, so it is not cached."""
    try:
        return await call
    except RejectedError as error:
        if error.status in (403, 404):
            return None
        raise PlatformUnavailableError(str(error)) from None


class Directory:
    def __init__(self, rest: Rest, listed: Iterable[str]) -> None:
        self._rest, self._listed, self._owners = rest, frozenset(listed), _owners(rest.application)
        self.own_roles: set[str] = set()
        """The bot's role in each server, which the mention picker offers beside the bot."""
        self._homes = set(self._listed)
        """Servers last seen to be admitted. Each is checked again beside the person, which saves a round trip."""
        self.server = alru_cache(1000, ttl=FRESH_SECONDS)(self._fetch_server)
        self.channel = alru_cache(1000, ttl=FRESH_SECONDS)(self._fetch_channel)
        self.survey = alru_cache(1, ttl=FRESH_SECONDS)(self._survey)
        self._member = alru_cache(20_000, ttl=FRESH_SECONDS)(self._fetch_member)
        self._name = alru_cache(1000, ttl=FRESH_SECONDS)(self._fetch_name)

    async def look_up(self, person: str, place: Place) -> Person:
        found = await self._memberships(person, self._homes if place.is_dm else [place.workspace])
        if not found and place.is_dm:
            found = await self._memberships(person, await self.survey())
        if not found:
            setting = "access.guests" if place.is_dm or place.workspace in self._homes else "discord.servers"
            return Person(person, await self._name(person), "outsider", admitted_by=setting)
        server, member = found[0]
        groups = frozenset(role for each, membership in found for role in (each.id, *membership.roles))
        is_admin = not place.is_dm and server.is_managed_by(person, member)
        return Person(person, member.name, is_admin=is_admin, groups=groups)

    async def spell_out(self, text: str, place: Place) -> str:
        """Mentions of people that the event named are spelt out already."""
        found = list({each[0]: each for each in MARKUP.finditer(text)}.values())[:MOST_MENTIONS]
        if not found:
            return text
        spelt = await asyncio.gather(*(self._spell(each, place) for each in found))
        names = {each[0]: name for each, name in zip(found, spelt, strict=True)}
        return MARKUP.sub(lambda each: names.get(each[0], each[0]), text)

    async def close(self) -> None:
        for cache in (self.survey, self.server, self.channel, self._member, self._name):
            await cache.cache_close()

    def note_roles(self, roles: Iterable[Json]) -> None:
        self.own_roles.update(role["id"] for role in roles if (role.get("tags") or {}).get("bot_id") == self._rest.me)

    async def _spell(self, found: re.Match[str], place: Place) -> str:
        kind, key, emoji, command = found.groups()
        match kind:
            case "@" | "@!":
                return f"@{await self._name(key)}"
            case "@&" if not place.is_dm and (server := await self.server(place.workspace)):
                return f"@{server.role_names.get(key, 'deleted-role')}"
            case "#" if (channel := await self.channel(key)) and channel.get("guild_id") == place.workspace:
                return f"#{channel['name']}"
            case "t:" if len(key) < 12:
                return f"{datetime.fromtimestamp(int(key), UTC):%Y-%m-%d %H:%M} UTC"
        return emoji or command or found[0]

    async def _memberships(self, person: str, among: Iterable[str]) -> list[tuple[Server, Member]]:
        pairs = await asyncio.gather(*(asyncio.gather(self.server(key), self._member(key, person)) for key in among))
        return [(server, member) for server, member in pairs if server and member and server.id in self._homes]

    async def _survey(self) -> frozenset[str]:
        """Find the admitted servers. Strangers can add a public bot to any number of theirs, hence the bound."""
        servers = await self._rest.get_guilds(MOST_SERVERS, with_counts=False)
        if len(servers) >= MOST_SERVERS:
            logger.warning("The bot is in many Discord servers. List yours in discord.servers, so that DMs find it.")
        keys = self._listed | {str(server["id"]) for server in servers}
        found = await asyncio.gather(*map(self.server, keys))
        return frozenset(server.id for server in found if server and server.id in self._homes)

    async def _fetch_server(self, key: str) -> Server | None:
        owners = [] if key in self._listed else self._owners
        data, *members = await asyncio.gather(
            if_visible(self._rest.get_guild(key, with_counts=False)), *(self._fetch_member(key, it) for it in owners)
        )
        server = None
        if data:
            self.note_roles(data["roles"])
            managing = frozenset(role["id"] for role in data["roles"] if int(role["permissions"]) & MANAGING)
            server = Server(key, data["owner_id"], {role["id"]: role["name"] for role in data["roles"]}, managing)
        if key in self._listed or (server and any(map(server.is_managed_by, owners, members))):
            self._homes.add(key)
        else:
            self._homes.discard(key)
        return server

    async def _fetch_member(self, server: str, person: str) -> Member | None:
        data = await if_visible(self._rest.get_member(server, person))
        return Member(name_of(data["user"]), frozenset(data["roles"])) if data else None

    async def _fetch_name(self, person: str) -> str:
        data = await if_visible(self._rest.get_user(person)) if int(person) < 2**63 else None
        return name_of(data) if data else "unknown"

    async def _fetch_channel(self, key: str) -> Json | None:
        return await if_visible(self._rest.get_channel(key)) if int(key) < 2**63 else None


def _owners(application: Json) -> list[str]:
    """The application's owner, or those on its team who accepted and can already read its token."""
    if not (team := application.get("team")):
        return [application["owner"]["id"]]
    joined = (it["user"]["id"] for it in team["members"] if it["membership_state"] == 2 and it["role"] != "read_only")
    return list(dict.fromkeys([team["owner_user_id"], *joined]))[:MOST_OWNERS]
