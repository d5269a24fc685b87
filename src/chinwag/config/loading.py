"""Find the settings, choose a model if they name none, and explain what is wrong with them."""

from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic.alias_generators import to_snake
from pydantic_core import ErrorDetails

from chinwag.config.base import ConfigError, Section
from chinwag.config.document import Document, Keys
from chinwag.config.environment import Environment, export_dotenv, variable
from chinwag.config.llm import ModelConfig

S = TypeVar("S", bound=Section)

DEFAULT_MODELS = {
    "ANTHROPIC_API_KEY": "anthropic/claude-sonnet-5-5",
    "OPENAI_API_KEY": "openai/gpt-5.4-mini",
    "GEMINI_API_KEY": "gemini/gemini-flash-latest",
    "MISTRAL_API_KEY": "mistral/mistral-large-latest",
    "DEEPSEEK_API_KEY": "deepseek/deepseek-flash",
    "XAI_API_KEY": "xai/grok-4.3",
    "GROQ_API_KEY": "groq/openai/gpt-oss-120b",
    "OPENROUTER_API_KEY": "openrouter/deepseek/deepseek-v4-flash",
}
DEFAULT_FILE = Path("config.yaml")
MOST_PROBLEMS = 10


def find_file(path: str | Path | None) -> Path:
    """Where the settings file is or would be. Reads `.env` into the environment on the way."""
    export_dotenv(Path(".env"))
    file = Path(path or variable("CHINWAG_CONFIG") or DEFAULT_FILE).expanduser()
    export_dotenv(file.parent / ".env")
    return file


def read_environment(**instead: str) -> Environment:
    variables = {name: instead.get(name, variable(name.upper())) for name in Environment.model_fields}
    return _validate(Environment, {name: it for name, it in variables.items() if it}, lambda keys: keys[0].upper())


def load(kind: type[S], path: str | Path | None) -> S:
    file, env = find_file(path), read_environment()
    named, default = path or env.chinwag_config, DEFAULT_FILE
    if not named and not default.exists() and (near := default.with_suffix(".yml")).exists():
        raise ConfigError(f"Found {near}, but Chinwag reads {default}. Rename it, or pass --config {near}.")
    document = Document(file if named or default.exists() else None)
    values = document.values
    for key in values.keys() & {name for name, field in kind.model_fields.items() if field.exclude}:
        raise ConfigError(f"{document.locate((key,))}: Unknown key. Environment variables go in .env.")
    notices: list[str] = []
    if isinstance(llm := values.get("llm") or {}, dict):
        values["llm"] = _with_model(llm, env, notices, document)
    return _validate(kind, values | {"env": env, "notices": notices}, document.locate, folder=file.parent)


def _with_model(llm: dict[str, Any], env: Environment, notices: list[str], document: Document) -> dict[str, Any]:
    if env.chinwag_model:
        provider = llm.get("provider") or str(llm.get("model") or env.chinwag_model).partition("/")[0]
        if "/" in env.chinwag_model and not env.chinwag_model.startswith(f"{provider}/"):
            # One provider's key and address must not go to another.
            llm = {key: value for key, value in llm.items() if key not in ModelConfig.model_fields}
        return llm | {"model": env.chinwag_model}
    if llm.get("model"):
        return llm
    if llm.keys() & {"provider", "api_base", "api_key", "models", "fallbacks"}:
        raise ConfigError(f"{document.locate(('llm',))}: Name the model here too, as in `model: openai/gpt-5.4-mini`.")
    for key, model in DEFAULT_MODELS.items():
        if variable(key):
            notices.append(f"Using {model}, since {key} is set. Choose another with CHINWAG_MODEL or llm.model.")
            return llm | {"model": model}
    return llm


def _validate(kind: type[S], values: dict[str, Any], locate: Callable[[Keys], str], **context: Any) -> S:
    try:
        return kind.model_validate(values, context=context)
    except ValidationError as error:
        problems = []
        for problem in error.errors()[:MOST_PROBLEMS]:
            keys = tuple(str(key) for key in problem["loc"] if key != "[key]")
            problems.append(": ".join(filter(None, [locate(keys), _explain(kind, keys, problem)])))
        raise ConfigError("\n".join(problems)) from None


def _explain(kind: type[Section], keys: Keys, problem: ErrorDetails) -> str:
    match problem["type"]:
        case "extra_forbidden":
            return f"Unknown key. {_suggest(kind, keys)}"
        case "model_type" | "dict_type":
            return "This should hold `key: value` lines, indented under it, with a space after each colon."
        case _:
            return problem["msg"].removeprefix("Value error, ").replace("Input should", "This should").rstrip(".") + "."


def _suggest(kind: type[Section], keys: Keys) -> str:
    keys = (to_snake(keys[0]), *keys[1:-1], to_snake(keys[-1]))[: len(keys)]
    known = list(_settings(kind, ()))
    siblings = [
        each[-1]
        for each in known
        if len(each) == len(keys) and all(a in ("*", b) for a, b in zip(each[:-1], keys, strict=False))
    ]
    if keys[-1] in Environment.model_fields or f"{keys[0]}_{keys[-1]}" in Environment.model_fields:
        return "This one is an environment variable, so it goes in .env."
    if close := get_close_matches(keys[-1], siblings, n=1, cutoff=0.7):
        return f"Did you mean {close[0]}?"
    if elsewhere := sorted((each for each in known if each[-1] == keys[-1]), key=len):
        return f"Did you mean {'.'.join(elsewhere[0])}? Check the indentation."
    return f"The keys here are {', '.join(siblings)}."


def _settings(kind: Any, keys: Keys) -> Iterator[Keys]:
    """Every setting's path, with `*` for a name or a position."""
    if isinstance(kind, type) and issubclass(kind, Section):
        for name, field in kind.model_fields.items():
            if not field.exclude:
                yield (*keys, name)
                yield from _settings(field.annotation, (*keys, name))
    for inner in get_args(kind):
        yield from _settings(inner, (*keys, "*") if get_origin(kind) in (list, dict) else keys)
