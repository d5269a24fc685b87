"""The operator's own Python modules, which add tools or filter what goes to the model."""

import importlib
import json
import runpy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from chinwag.core.errors import ConfigError
from chinwag.core.model import Completion, Json, Model, ModelRequest, ModelSpec

Filter = Callable[[str], str]


@dataclass(frozen=True)
class Extensions:
    """What a module's `setup` function is given."""

    tool: Callable[..., Any]
    """The decorator of `ToolRegistry.tool`."""
    filters: list[Filter] = field(default_factory=list)

    def filter(self, function: Filter) -> Filter:
        """Decorate a function that gets each text on its way to the model, and gives the text to send instead."""
        self.filters.append(function)
        return function

    def load(self, names: Iterable[str]) -> None:
        """Each is a module's name, or the path of a `.py` file."""
        for name in names:
            try:
                module = runpy.run_path(name) if name.endswith(".py") else vars(importlib.import_module(name))
                if setup := module.get("setup"):
                    setup(self)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise ConfigError(f"The extension {name} failed ({cause}). Mend it, or its name.") from None
            if not setup:
                raise ConfigError(f"The extension {name} has no `setup(bot)` function. Add one.")


@dataclass(frozen=True)
class Filtered:
    """If a filter raises, nothing is sent."""

    model: Model
    filters: Sequence[Filter]

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    async def complete(self, request: ModelRequest) -> Completion:
        return await self.model.complete(replace(request, messages=[*map(self._message, request.messages)]))

    def _message(self, message: Json) -> Json:
        message = dict(message)
        if isinstance(content := message.get("content"), list):
            message["content"] = [it | {"text": self._text(it["text"])} if "text" in it else it for it in content]
        elif content:
            message["content"] = self._text(content)
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [call | {"function": self._call(call["function"])} for call in calls]
        return message

    def _call(self, function: Json) -> Json:
        """Value by value, so that the arguments stay JSON."""
        arguments = json.loads(function["arguments"])
        filtered = self._value(arguments)
        return function if filtered == arguments else function | {"arguments": json.dumps(filtered)}

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value(each) for key, each in value.items()}
        if isinstance(value, list):
            return [*map(self._value, value)]
        return self._text(value) if isinstance(value, str) and value.strip() else value

    def _text(self, text: str) -> str:
        for each in self.filters:
            text = each(text)
        return text if text.strip() else "[Removed.]"  # providers refuse an empty text
