"""Who gets in."""

from collections.abc import Collection
from dataclasses import dataclass

from chinwag.config.team import AccessConfig, Rule
from chinwag.core.events import Place
from chinwag.core.platform import Person

CHANNEL_SETTINGS = "access.allow.channels or access.deny.channels"


@dataclass(frozen=True)
class Refusal:
    setting: str  # for the log: what would admit them
    told: str | None  # None where the bot keeps silent


def refusal(access: AccessConfig, person: Person, place: Place) -> Refusal | None:
    if not answers_in(access, place):
        return Refusal(CHANNEL_SETTINGS, None)
    if place.shared and place.channel not in access.shared_channels:
        return Refusal("access.shared_channels", "I do not answer in channels shared with another organisation.")
    if person.standing != "member" and person.id not in access.guests:
        return Refusal(person.admitted_by, "I only answer members of the team that set me up. An admin can let you in.")
    if not _permits_person(access, person):
        return Refusal("access.allow or access.deny", "You are not among the people I may answer. Ask an admin.")
    return None


def answers_in(access: AccessConfig, place: Place) -> bool:
    """Keeping the bot to some channels leaves its DMs open. Keeping a tool or a model to some does not."""
    return not _names(access.deny.channels, place) if place.is_dm else _permits_place(access, place)


def permits(rule: Rule, person: Person, place: Place) -> bool:
    """Under the rule of a tool or a model."""
    return _permits_place(rule, place) and _permits_person(rule, person)


def is_admin(access: AccessConfig, person: Person) -> bool:
    return person.is_admin or is_among(person, access.admins)


def is_among(person: Person, people_and_groups: Collection[str]) -> bool:
    return person.id in people_and_groups or not person.groups.isdisjoint(people_and_groups)


def _permits_person(rule: Rule, person: Person) -> bool:
    allowed = [*rule.allow.people, *rule.allow.groups]
    return not is_among(person, [*rule.deny.people, *rule.deny.groups]) and (not allowed or is_among(person, allowed))


def _permits_place(rule: Rule, place: Place) -> bool:
    return not _names(rule.deny.channels, place) and (not rule.allow.channels or _names(rule.allow.channels, place))


def _names(channels: Collection[str], place: Place) -> bool:
    return place.channel in channels or (place.is_dm and "dm" in channels)
