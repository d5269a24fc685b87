"""An LLM assistant that a team shares in Slack and Discord."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chinwag.config import Config as Config
    from chinwag.core.agent import Agent as Agent
    from chinwag.core.errors import ChinwagError as ChinwagError
    from chinwag.core.errors import ConfigError as ConfigError
    from chinwag.core.errors import DeliveryError as DeliveryError
    from chinwag.core.errors import ModelError as ModelError
    from chinwag.core.errors import NotStreamingError as NotStreamingError
    from chinwag.core.errors import RefusedError as RefusedError
    from chinwag.core.errors import StoreError as StoreError
    from chinwag.core.errors import ToolError as ToolError
    from chinwag.core.errors import UnknownSessionError as UnknownSessionError
    from chinwag.core.frontend import ApprovalRequest as ApprovalRequest
    from chinwag.core.frontend import Frontend as Frontend
    from chinwag.core.log import Entry as Entry
    from chinwag.core.session import Session as Session
    from chinwag.core.tools import Tool as Tool
    from chinwag.llm.provider import LLMProvider as LLMProvider
    from chinwag.service.context import SharedContext as SharedContext
    from chinwag.store.history import HistoryStore as HistoryStore
    from chinwag.tools.registry import ToolRegistry as ToolRegistry

# Loaded on first use, so that `--help` and a gateway never pay for litellm.
_MODULES = {
    "Agent": "core.agent",
    "ApprovalRequest": "core.frontend",
    "ChinwagError": "core.errors",
    "Config": "config",
    "ConfigError": "core.errors",
    "DeliveryError": "core.errors",
    "Entry": "core.log",
    "Frontend": "core.frontend",
    "HistoryStore": "store.history",
    "LLMProvider": "llm.provider",
    "ModelError": "core.errors",
    "NotStreamingError": "core.errors",
    "RefusedError": "core.errors",
    "Session": "core.session",
    "SharedContext": "service.context",
    "StoreError": "core.errors",
    "Tool": "core.tools",
    "ToolError": "core.errors",
    "ToolRegistry": "tools.registry",
    "UnknownSessionError": "core.errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'chinwag' has no attribute {name!r}")
    return getattr(import_module(f"chinwag.{_MODULES[name]}"), name)
