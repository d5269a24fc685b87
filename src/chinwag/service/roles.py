"""Who may use each tool and each model. A rule refuses the call, so everyone's prompt stays the same."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NoReturn

from chinwag.config.team import AccessConfig, Rule
from chinwag.core.errors import RefusedError
from chinwag.core.model import Completion, Json, ModelRequest, ModelSpec
from chinwag.core.tools import Tool
from chinwag.core.turn import Turn
from chinwag.features.audit import audit
from chinwag.service.access import permits


@dataclass(frozen=True)
class Roles:
    access: AccessConfig
    turn: Turn

    def permit_tool(self, name: str) -> bool:
        return self._permit(self.access.tools, [name])

    def permit_model(self, name: str) -> bool:
        """A rule may leave out the provider, as the `model` command may."""
        parts = name.split("/")
        return self._permit(self.access.models, ["/".join(parts[i:]) for i in range(len(parts))])

    def refuse(self, kind: str, name: str) -> NoReturn:
        audit("refusal", self.turn.address, "refused", setting=f"access.{kind}s", **{kind: name})
        raise RefusedError(f"You may not use the {kind} {name} here. Ask an admin.")

    def guard(self, tool: Tool) -> Tool:
        async def refuse(_: Json) -> str:
            self.refuse("tool", tool.name)

        return tool if self.permit_tool(tool.name) else replace(tool, check=refuse, run=refuse)

    def _permit(self, rules: Mapping[str, Rule], names: Iterable[str]) -> bool:
        """Every rule that matches must permit it. Whoever is at the terminal wrote the rules."""
        matching = (rule for name in names for pattern, rule in rules.items() if fnmatchcase(name, pattern))
        return not self.turn.platform or all(permits(rule, self.turn.asker, self.turn.place) for rule in matching)


@dataclass(frozen=True)
class DeniedModel:
    spec: ModelSpec
    roles: Roles

    async def complete(self, request: ModelRequest) -> Completion:
        self.roles.refuse("model", self.spec.name)
