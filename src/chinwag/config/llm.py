"""Which models answer, and how long they may take."""

from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr

from chinwag.config.base import Section


class ModelConfig(Section):
    model: str = ""
    """Any litellm name, such as `openai/gpt-4o-mini`."""
    api_base: str | None = None
    """The provider's address, if not its usual one."""
    api_key: SecretStr | None = None
    """The provider's key, if not in its usual environment variable."""
    context_window: PositiveInt | None = None
    """The model's window in tokens, where litellm does not know it."""
    tools: bool = True
    """Whether the model is offered tools."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Further parameters, passed to litellm as they are."""


class LLMConfig(ModelConfig):
    fallbacks: list[ModelConfig] = Field(default_factory=list)
    """Models to try, in order, when the first one fails."""
    models: list[ModelConfig] = Field(default_factory=list)
    """Further models that agents and the `model` command may choose."""
    first_token_seconds: PositiveFloat = 120
    """How long a model may take to start."""
    silence_seconds: PositiveFloat = 60
    """How long a model may pause once it has started."""
