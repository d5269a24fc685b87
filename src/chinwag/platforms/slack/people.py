"""Who someone in Slack is, and who reads a channel."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace

from async_lru import alru_cache

from chinwag.core.platform import Person
from chinwag.platforms.slack.api import Api
from chinwag.platforms.slack.client import SlackError

log = logging.getLogger(__name__)

CACHE_SECONDS = 300
CACHED_PEOPLE = 20_000


class People:
    def __init__(self, api: Api, groups: Sequence[str]) -> None:
        self._api, self._groups = api, groups
        self.profile = alru_cache(maxsize=CACHED_PEOPLE, ttl=CACHE_SECONDS)(self._fetch_profile)
        self._members = alru_cache(maxsize=None, ttl=CACHE_SECONDS)(self._fetch_members)
        self.is_shared = alru_cache(maxsize=CACHED_PEOPLE, ttl=CACHE_SECONDS)(self._fetch_is_shared)

    async def look_up(self, user: str) -> Person:
        if not self._groups:
            return await self.profile(user)
        person, members = await asyncio.gather(self.profile(user), asyncio.gather(*map(self._members, self._groups)))
        groups = frozenset(group for group, users in zip(self._groups, members, strict=True) if user in users)
        return replace(person, groups=groups)

    async def _fetch_profile(self, user: str) -> Person:
        try:
            found = (await self._api.call("users.info", user=user))["user"]
        except SlackError as error:
            if error.code not in ("user_not_found", "user_not_visible"):
                raise
            return Person(user, user, "outsider")
        name = found.get("profile", {}).get("display_name") or found.get("real_name") or found.get("name") or user
        me, grid = self._api.identity, found.get("enterprise_user", {})
        belongs = me.team in (found.get("team_id"), *grid.get("teams", ())) or (
            me.organisation and me.organisation == grid.get("enterprise_id")
        )
        if not belongs or found.get("is_stranger") or found.get("deleted"):
            return Person(user, name, "outsider", timezone=found.get("tz"))
        if found.get("is_restricted") or found.get("is_ultra_restricted"):
            return Person(user, name, "guest", timezone=found.get("tz"))
        return Person(
            user, name, is_admin=bool(found.get("is_admin") or found.get("is_owner")), timezone=found.get("tz")
        )

    async def _fetch_is_shared(self, channel: str) -> bool:
        try:
            return bool((await self._api.call("conversations.info", channel=channel))["channel"].get("is_ext_shared"))
        except SlackError as error:
            if error.code != "channel_not_found":  # a private one that the bot is not in, and so cannot post in
                raise
            return False

    async def _fetch_members(self, group: str) -> frozenset[str]:
        try:
            return frozenset((await self._api.call("usergroups.users.list", usergroup=group))["users"])
        except SlackError as error:
            if error.code != "no_such_subteam":
                raise
            log.warning("The access settings name the user group %s, which Slack does not know.", group)
            return frozenset()
