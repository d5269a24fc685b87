"""One configured model: what it can do, what it costs, and how litellm is to call it."""

import asyncio
import contextlib
import os
from typing import Any

from chinwag.config.llm import ModelConfig
from chinwag.core.errors import ConfigError
from chinwag.core.model import Json, ModelSpec, Usage
from chinwag.llm.sdk import litellm

ASSUMED_WINDOW = 32_768
DEFAULT_OUTPUT_TOKENS = 16_384
MILLION = 1_000_000
OLLAMA = "ollama_chat"
LOOKED_UP_ONLINE = ("ollama", "huggingface/")
# Other routes to Claude are plain OpenAI servers, which may refuse the markers.
TAKES_CACHE_MARKERS = {"anthropic", "bedrock", "vertex_ai", "azure_ai", "openrouter", "litellm_proxy"}
CACHE_MARKERS = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]


def route(config: ModelConfig) -> tuple[str, str]:
    """The provider, and the model's name there."""
    if not config.model:
        raise ConfigError("No model is set. Set CHINWAG_MODEL or llm.model to one such as openai/gpt-4o-mini.")
    try:
        model, provider, _, _ = litellm.get_llm_provider(config.name)
    except litellm.exceptions.BadRequestError:
        raise ConfigError(
            f"No provider is known for the model '{config.name}'. Write it as provider/model, such as "
            "anthropic/claude-sonnet-4-5, or as openai/NAME with api_base for an OpenAI-compatible server."
        ) from None
    # litellm's plain `ollama` route is the completion API, which has no tools and no chat template.
    return OLLAMA if provider == "ollama" else provider, model


class Endpoint:
    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.provider, self._model = route(config)
        self._facts = self._look_up()
        self.spec = self._describe()
        self.arguments = self._arguments()
        self.slots = asyncio.Semaphore(config.max_concurrent) if config.max_concurrent else contextlib.nullcontext()

    def usage(self, counted: Any, reported_cost: float | None = None) -> Usage:
        """Price litellm's count of one call."""
        cached = getattr(counted.prompt_tokens_details, "cached_tokens", None) or 0
        cost = reported_cost
        if cost is None and (prices := self.config.prices):
            cached_price = prices.input if prices.cached is None else prices.cached
            fresh = counted.prompt_tokens - cached
            cost = (fresh * prices.input + cached * cached_price + counted.completion_tokens * prices.output) / MILLION
        elif cost is None and self.spec.input_price is not None:
            model, provider = self._facts["key"], self._facts["litellm_provider"]
            cost = sum(litellm.cost_per_token(model, custom_llm_provider=provider, usage_object=counted))
        return Usage(self.spec.name, counted.prompt_tokens, cached, counted.completion_tokens, cost)

    def _look_up(self) -> Json:
        name = f"{self.provider}/{self._model}"
        if self.provider == OLLAMA:
            # For a model that is not in its table, litellm asks the server, and blocks the event loop meanwhile.
            litellm.model_cost.setdefault(name, {"litellm_provider": OLLAMA, "mode": "chat"})
            return {}
        base = self.config.base_model
        names = [f"{self.provider}/{base}", base, name] if base else [name]
        if self.provider == "openrouter":  # the table lists few of its models, but most of the originals
            names.append(self._model.rpartition("/")[2])
        guess: Json = {}
        for name in names:
            if not name.startswith(LOOKED_UP_ONLINE):
                with contextlib.suppress(litellm.exceptions.ModelNotMappedError):
                    facts = dict(litellm.get_model_info(name))
                    if facts["key"] in litellm.model_cost:
                        return facts
                    # litellm guesses a family's abilities from the name, and prices it at nothing.
                    guess = guess or {key: value for key, value in facts.items() if "cost" not in key}
        return guess

    def _describe(self) -> ModelSpec:
        config, facts, params = self.config, self._facts, self.config.params
        window = config.context_window or params.get("num_ctx") or facts.get("max_input_tokens") or ASSUMED_WINDOW
        output = (
            config.max_output_tokens
            or params.get("max_tokens")
            or params.get("max_completion_tokens")
            or min(DEFAULT_OUTPUT_TOKENS, facts.get("max_output_tokens") or window, window // 4)
        )
        if not isinstance(window, int) or not isinstance(output, int) or output >= window:
            raise ConfigError(
                f"{config.name} has a window of {window!r} tokens and may answer with {output!r}, which leaves no room "
                "for the question. Set max_output_tokens to a number well below context_window."
            )
        return ModelSpec(
            name=config.name,
            context_window=window,
            max_output_tokens=output,
            vision=bool(facts.get("supports_vision")) if config.vision is None else config.vision,
            tools=config.tools,
            input_price=config.prices.input / MILLION if config.prices else facts.get("input_cost_per_token"),
            output_price=config.prices.output / MILLION if config.prices else facts.get("output_cost_per_token"),
        )

    def _arguments(self) -> Json:
        config = self.config
        arguments: Json = {"api_base": self._address(), "api_key": self._key(), "drop_params": True}
        if "max_completion_tokens" not in config.params:
            arguments["max_tokens"] = self.spec.max_output_tokens
        if config.headers:
            arguments["extra_headers"] = {name: value.get_secret_value() for name, value in config.headers.items()}
        if config.base_model:
            arguments["base_model"] = config.base_model
        if self.provider == OLLAMA:
            # Ollama's default window is small, and it drops the start of a longer prompt without a word.
            arguments["num_ctx"] = self.spec.context_window
        if self.provider in TAKES_CACHE_MARKERS and "claude" in (config.base_model or self._model).lower():
            arguments["cache_control_injection_points"] = CACHE_MARKERS
        return {
            **arguments,
            **config.params,
            "model": f"{self.provider}/{self._model}",
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_retries": 0,
            "num_retries": 0,
        }

    def _address(self) -> str | None:
        address = self.config.api_base
        if address and not address.startswith(("http://", "https://")):
            raise ConfigError(f"The api_base of {self.spec.name} is not a URL. Start it with https:// or http://.")
        if self.provider == "azure" and not (address or os.environ.get("AZURE_API_BASE")):
            raise ConfigError(f"{self.spec.name} needs its resource's address. Set api_base or AZURE_API_BASE.")
        return address

    def _key(self) -> str | None:
        if self.config.api_key:
            return self.config.api_key.get_secret_value()
        if self.provider == "azure" or "api_key" in self.config.params:  # Azure also takes Entra credentials
            return None
        needed = litellm.validate_environment(f"{self.provider}/{self._model}")["missing_keys"]
        variables = [name for name in needed if name.endswith("_API_KEY")]
        if variables and not self.config.api_base:
            raise ConfigError(f"{self.spec.name} needs an API key. Set {variables[-1]}, or api_key in the config.")
        return "none" if variables else None  # a team's own server may need none, but litellm insists
