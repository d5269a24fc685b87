"""A tool, and what the session needs of a set of them."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, cast

from pydantic import TypeAdapter, ValidationError
from pydantic.experimental.arguments_schema import generate_arguments_schema
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaValidator, to_json

from chinwag.core.errors import ToolError
from chinwag.core.frontend import Frontend
from chinwag.core.model import Json

if TYPE_CHECKING:
    from chinwag.core.session import Session


@dataclass(frozen=True)
class Caller:
    session: Session
    frontend: Frontend


caller: ContextVar[Caller] = ContextVar("caller")
"""Set while a session runs a tool, or asks whether a call needs approval."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json
    run: Callable[[Json], Awaitable[str]]
    """Raises `ToolError` to tell the model what went wrong."""
    read_only: bool = False
    """Whether a call may be repeated after a crash."""
    needs_approval: Callable[[Json], bool] = lambda _: True
    check: Callable[[Json], Awaitable[object]] | None = None
    """Raises `ToolError` or `RefusedError` for a call that cannot run, so that nobody is asked to approve it."""
    own_words: bool = False
    """Whether its results hold no text from outside the conversation."""

    @cached_property
    def schema(self) -> Json:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    @classmethod
    def from_function(
        cls,
        function: Callable[..., Any],
        *,
        read_only: bool = False,
        needs_approval: Callable[[Json], bool] | None = None,
    ) -> Tool:
        """Make a tool of a typed function and its docstring. Unless told otherwise, one that writes asks first."""
        validator = SchemaValidator(generate_arguments_schema(function))

        async def run(arguments: Json) -> str:
            try:
                args, kwargs = validator.validate_python(arguments)
            except ValidationError as error:
                problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
                raise ToolError(f"Bad arguments. {'; '.join(problems)}") from None
            if inspect.iscoroutinefunction(function):
                result = await function(*args, **kwargs)
            else:
                result = await asyncio.to_thread(function, *args, **kwargs)
            return result if isinstance(result, str) else to_json(result, fallback=str).decode()

        parameters = TypeAdapter[Any](cast(Any, function)).json_schema(schema_generator=_ShortSchema)
        parameters.pop("additionalProperties", None)
        asks = needs_approval or (lambda _: not read_only)
        return cls(function.__name__, inspect.getdoc(function) or "", parameters, run, read_only, asks)


class _ShortSchema(GenerateJsonSchema):
    """Titles repeat the names, and every request would pay for them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Toolbox(Protocol):
    def get_tool_schemas(self) -> Sequence[Json]:
        """In a fixed order, so that the provider's prompt cache holds."""

    def get(self, name: str) -> Tool | None: ...
