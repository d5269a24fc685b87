"""Facts that outlive a session, and never leave the DM or the channel in which they were saved."""

import time
from dataclasses import dataclass, replace

from chinwag.core.errors import ToolError
from chinwag.core.log import derived_id
from chinwag.core.model import Completion, Json, Model, ModelRequest, ModelSpec
from chinwag.core.tools import Tool, caller
from chinwag.core.turn import Turn
from chinwag.store.connection import Store, store_errors
from chinwag.store.conversations import DAY
from chinwag.store.records import Record, Shelf

MOST_FACTS, FACT_CHARACTERS = 50, 300
FORGOTTEN_SECONDS = 400 * DAY
PARAMETERS = {"type": "object", "properties": {"fact": {"type": "string"}}, "required": ["fact"]}


class Fact(Record, frozen=True):
    text: str
    name: str  # of whoever had it saved


@dataclass(frozen=True)
class Memory:
    store: Store

    @property
    def facts(self) -> Shelf[Fact]:
        return Shelf(self.store, Fact, "memory")

    async def forget(self, audience: str, fact: Fact) -> None:
        """Leaves the time under the fact's id, so that a session which still holds the fact cannot save it again."""
        with store_errors():
            await self.store.redis.set(self._forgotten(audience, fact), time.time(), ex=FORGOTTEN_SECONDS)
        await self.facts.remove(audience, fact)

    def tool(self, turn: Turn) -> Tool:
        audience = turn.place.audience

        async def checked(arguments: Json) -> Fact:
            text = " ".join(text.split()) if isinstance(text := arguments.get("fact"), str) else ""
            if not 0 < len(text) <= FACT_CHARACTERS:
                raise ToolError(f"Give `fact` as text of at most {FACT_CHARACTERS} characters.")
            key, who = derived_id(audience, text.casefold().rstrip("."))[:8], turn.speaker
            fact = Fact(id=key, person=who.id, at=time.time(), text=text, name=" ".join(who.name.split()))
            with store_errors():
                forgotten_at = float(await self.store.redis.get(self._forgotten(audience, fact)) or 0)
            if forgotten_at > caller.get().session.started_at.timestamp():
                raise ToolError("Not saved: someone had this forgotten. Only a new conversation can save it again.")
            return fact

        async def remember(arguments: Json) -> str:
            if not await self.facts.add(audience, fact := await checked(arguments), MOST_FACTS):
                raise ToolError(f"The memory here is full, at {MOST_FACTS} facts. The `forget` command makes room.")
            caller.get().frontend.add_note(f"Remembered here: {fact.text}")
            return "Saved."

        def may_be_planted(_: Json) -> bool:
            return any(entry.may_hold_instructions for entry in caller.get().session.entries)

        description = "Save a lasting fact for later chats here."
        return Tool("remember", description, PARAMETERS, remember, False, may_be_planted, checked, own_words=True)

    def _forgotten(self, audience: str, fact: Fact) -> str:
        return self.store.key("forgotten", audience, fact.id)


@dataclass(frozen=True)
class WithMemory:
    """Adds the facts saved before the session began or was last summarised, so the provider's prompt cache holds."""

    model: Model
    memory: Memory
    audience: str

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    async def complete(self, request: ModelRequest) -> Completion:
        # A request for a summary has no tools. A fact in a summary could not be forgotten.
        if request.tools and (facts := await self.memory.facts.of(self.audience)):
            session = caller.get().session
            began = max([session.started_at.timestamp(), *(it.at for it in session.entries if it.kind == "summary")])
            if lines := [f"- {fact.text} (from {fact.name})" for fact in facts if fact.at <= began]:
                first, *rest = request.messages
                prompt, rest = ([first["content"]], rest) if first["role"] == "system" else ([], [first, *rest])
                content = "\n\n".join([*prompt, "\n".join(["Facts saved here earlier:", *lines])])
                request = replace(request, messages=[{"role": "system", "content": content}, *rest])
        return await self.model.complete(request)
