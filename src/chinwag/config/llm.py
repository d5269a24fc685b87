"""Which models answer, and how long they may take."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr

from chinwag.config.base import Section


class Prices(Section):
    input: NonNegativeFloat
    """Dollars for a million input tokens."""
    cached: NonNegativeFloat | None = None
    """Dollars for a million input tokens read from the provider's cache. By default the same as `input`."""
    output: NonNegativeFloat
    """Dollars for a million output tokens."""


class ModelConfig(Section):
    model: str = ""
    """Any litellm name, such as `openai/gpt-4o-mini`."""
    provider: str | None = None
    """The litellm provider, if `model` does not start with it."""
    base_model: str | None = None
    """The real model behind a deployment name or an alias, for its window, prices and abilities."""
    api_base: str | None = None
    """The provider's address, if not its usual one."""
    api_key: SecretStr | None = None
    """The provider's key, if not in its usual environment variable."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Further HTTP headers for each request."""
    params: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Further parameters, passed to litellm as they are."""
    context_window: PositiveInt | None = None
    """The model's window in tokens. Where litellm does not know it, 32,768 is assumed."""
    max_output_tokens: PositiveInt | None = None
    """The longest answer, reasoning included. By default 16,384, the model's limit or a quarter of its window."""
    tools: bool = True
    """Whether the model is offered tools."""
    vision: bool | None = None
    """Whether the model is sent images. By default, only if litellm knows that it reads them."""
    prices: Prices | None = None
    """What the model costs, where litellm does not know or is out of date."""
    max_concurrent: PositiveInt | None = None
    """How many calls each process makes to this model at once. Further calls wait their turn."""

    @property
    def name(self) -> str:
        """The model with its provider, as litellm and the `model` command take it."""
        if self.provider and not self.model.startswith(f"{self.provider}/"):
            return f"{self.provider}/{self.model}"
        return self.model


ListedModel = Annotated[ModelConfig, BeforeValidator(lambda it: {"model": it} if isinstance(it, str) else it)]


class LLMConfig(ModelConfig):
    fallbacks: list[ListedModel] = Field(default_factory=list)
    """Models to try, in order, when the chosen one fails. Each is a name or a block of model settings."""
    models: list[ListedModel] = Field(default_factory=list)
    """Further models that agents and the `model` command may choose, written like `fallbacks`."""
    retries: NonNegativeInt = 2
    """How often a busy or unreachable model is asked again before the next fallback."""
    first_token_seconds: PositiveFloat = 120
    """How long a model may take to start."""
    silence_seconds: PositiveFloat = 60
    """How long a model may pause once it has started."""
