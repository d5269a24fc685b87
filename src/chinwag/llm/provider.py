"""The configured models, with retries and fallbacks."""

import asyncio
import dataclasses
import inspect
import logging
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from chinwag.config.llm import LLMConfig, ModelConfig
from chinwag.core.errors import ContextOverflowError, ModelError, RefusedError, RequestRejectedError
from chinwag.core.model import Completion, ModelRequest, ModelSpec
from chinwag.llm.call import Call
from chinwag.llm.endpoint import Endpoint, route
from chinwag.llm.failures import Failure
from chinwag.llm.sdk import litellm
from chinwag.llm.tap import Tap

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 30


class LLMProvider:
    """One chosen model and the fallbacks behind it."""

    def __init__(self, config: LLMConfig, choices: list[Endpoint], fallbacks: list[Endpoint], chosen: Endpoint) -> None:
        self._config, self._choices, self._fallbacks, self._chosen = config, choices, fallbacks, chosen

    @classmethod
    def from_config(cls, config: LLMConfig) -> Self:
        """Raises `ConfigError` for an unknown provider or a missing key. Sends nothing."""
        main = Endpoint(config)
        made = [main]

        def endpoint(listed: ModelConfig) -> Endpoint:
            own = _with_connection_of(main, listed)
            # A model that is listed twice has one cap on its concurrent calls.
            same = next((it for it in made if _identity(it.config) == _identity(own)), None)
            made.append(same or Endpoint(own))
            return made[-1]

        return cls(config, [main, *map(endpoint, config.models)], [*map(endpoint, config.fallbacks)], main)

    @property
    def spec(self) -> ModelSpec:
        return self._chosen.spec

    @property
    def names(self) -> list[str]:
        """What `select` takes, the main model first."""
        return list(dict.fromkeys(choice.spec.name for choice in self._choices))

    def select(self, name: str) -> Self:
        """The same models, connections and caps, with another model chosen. The provider's prefix may be left out."""
        exact = [choice for choice in self._choices if choice.spec.name == name]
        matches = exact or [choice for choice in self._choices if choice.spec.name.endswith(f"/{name}")]
        if not matches:
            raise RefusedError(f"There is no such model here. Choose from: {', '.join(self.names)}.")
        return type(self)(self._config, self._choices, self._fallbacks, matches[0])

    @property
    def fallbacks(self) -> list[ModelSpec]:
        return [each.spec for each in self._fallbacks]

    def with_fallbacks(self, keep: Callable[[str], bool]) -> Self:
        """The same, falling back only on the models whose names `keep` accepts."""
        kept = [each for each in self._fallbacks if keep(each.spec.name)]
        return type(self)(self._config, self._choices, kept, self._chosen)

    def each_alone(self) -> list[Self]:
        """Every configured model once, with no fallback to hide its failure."""
        return [type(self)(self._config, [it], [], it) for it in dict.fromkeys([*self._choices, *self._fallbacks])]

    async def complete(self, request: ModelRequest) -> Completion:
        try:
            return await self._ask(self._chosen, request)
        except Failure as failure:
            error = failure.error
        # A request that is itself at fault is the caller's to mend.
        if not isinstance(error, ContextOverflowError | RequestRejectedError):
            for fallback in (it for it in self._fallbacks if it is not self._chosen):
                try:
                    answer = await self._ask(fallback, request)
                except Failure:
                    error = ModelError(f"{error} The fallback {fallback.spec.name} failed too.")
                    continue
                return dataclasses.replace(answer, notes=[f"{self.spec.name} failed, so {answer.model} answered."])
        raise error

    async def warm_up(self) -> None:
        """Load what litellm would load during the first call, without sending anything."""
        stream: Any = await litellm.acompletion(
            "openai/gpt-4o-mini", [{"role": "user", "content": "Hi"}], stream=True, mock_response="Hello"
        )
        async for _ in stream:
            pass

    async def aclose(self) -> None:
        """Close litellm's connections, unless a call is using them: the process has one pool, opened on demand."""
        if not Tap.active:
            # Emptied first: litellm's own closing fails if the pool changes meanwhile.
            clients = list(litellm.in_memory_llm_clients_cache.cache_dict.values())
            litellm.in_memory_llm_clients_cache.flush_cache()  # type: ignore[no-untyped-call]
            for client in clients:
                if inspect.iscoroutinefunction(getattr(client, "close", None)):
                    with suppress(RuntimeError):  # it belongs to an event loop that has ended
                        await client.close()

    async def _ask(self, endpoint: Endpoint, request: ModelRequest) -> Completion:
        attempt = 0
        while True:
            try:
                async with endpoint.slots:
                    return await Call(endpoint, request, self._config).run()
            except Failure as failure:
                log.warning("%s", failure.error)
                wait = failure.retry_after
                if wait is None:
                    wait = min(FIRST_RETRY_SECONDS * 2**attempt * random.uniform(0.5, 1), LONGEST_RETRY_SECONDS)
                if not failure.transient or attempt == self._config.retries or wait > LONGEST_RETRY_SECONDS:
                    raise
            attempt += 1
            await asyncio.sleep(wait)


def _with_connection_of(main: Endpoint, listed: ModelConfig) -> ModelConfig:
    """A key goes only where it was meant to: to the same provider, at the same address."""
    if listed.api_base or listed.api_key or route(listed)[0] != main.provider:
        return listed
    ours = main.config
    shared = {"api_base": ours.api_base, "api_key": ours.api_key, "headers": ours.headers | listed.headers}
    return listed.model_copy(update=shared)


def _identity(config: ModelConfig) -> object:
    return config.name, config.api_base, config.api_key
