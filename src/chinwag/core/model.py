"""What the session needs of a language model."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Json = dict[str, Any]


@dataclass(frozen=True)
class ModelSpec:
    name: str
    context_window: int
    max_output_tokens: int
    vision: bool = False
    tools: bool = True
    input_price: float | None = None  # dollars a token; None is unknown
    output_price: float | None = None


@dataclass(frozen=True)
class Usage:
    """One call to a provider. `input_tokens` includes `cached_tokens`, and a `cost` of None is unknown."""

    model: str
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float | None


@dataclass(frozen=True)
class ModelRequest:
    messages: Sequence[Json]
    """OpenAI form, never to be changed in place. An assistant message may name the `model` that wrote it."""
    tools: Sequence[Json]
    on_text: Callable[[str], Awaitable[None]]
    """Gets each new piece of the answer, and never reasoning. What it raises ends the call and passes through."""
    on_usage: Callable[[Usage], None]
    """Called once for each call that the provider may bill, stopped and failed ones too."""


@dataclass(frozen=True)
class Completion:
    message: Json
    """The whole assistant message, with whatever the provider needs sent back."""
    model: str
    ending: Literal["finished", "length", "filtered", "cut"] = "finished"
    """`cut` is a stream that broke or stalled after some text was shown. That is never retried."""
    notes: Sequence[str] = ()
    """Small print for the reader, such as that a fallback answered."""


class Model(Protocol):
    @property
    def spec(self) -> ModelSpec: ...

    async def complete(self, request: ModelRequest) -> Completion:
        """Stream one answer, or raise `ModelError`. Cancelling hangs up on the provider."""
