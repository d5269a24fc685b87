"""Which agent answers where, and what each is made of."""

import re
from dataclasses import dataclass
from fnmatch import translate

from chinwag.config import Config
from chinwag.config.team import AgentConfig
from chinwag.core.events import Place
from chinwag.core.tools import Tool
from chinwag.features.skills import load_skills, skill_tool, skills_prompt


@dataclass(frozen=True)
class Profile:
    """An agent's settings, with what is worked out from them once."""

    settings: AgentConfig
    tool_names: re.Pattern[str]
    skill_tools: list[Tool]

    @classmethod
    def of(cls, settings: AgentConfig) -> "Profile":
        tool_names = re.compile("|".join(map(translate, settings.tools or [""])))
        if not (skills := load_skills(settings.skills)):
            return cls(settings, tool_names, [])
        prompt = f"{settings.system_prompt}\n\n{skills_prompt(skills)}".strip()
        return cls(settings.model_copy(update={"system_prompt": prompt}), tool_names, [skill_tool(skills)])


class Agents:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._profiles = {each.name: Profile.of(each) for each in (config.agent, *config.agents.values())}
        placed = {name for each in config.channels.values() for name in (each.agent, *each.switch_to)}
        self._free = [name for name in self._profiles if name == config.agent.name or name not in placed]

    def names_in(self, place: Place) -> list[str]:
        """The place's own agent first. A channel that names one keeps to it, and an agent keeps to its channels."""
        channel = self._config.channel(place.channel)
        return list(dict.fromkeys([*([channel.agent] if channel.agent else self._free), *channel.switch_to]))

    def pick(self, place: Place, chosen: str | None) -> Profile:
        """The config may no longer allow what a thread once chose."""
        names = self.names_in(place)
        return self._profiles[chosen if chosen in names else names[0]]
