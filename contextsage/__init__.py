"""ContextSage: know where every fact in a summary came from, and get back what was dropped."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from contextsage.errors import (
    CheckpointError,
    ConfigurationError,
    ContextSageError,
    ModelError,
    NotFoundError,
    SchemaError,
    StoreError,
    StoreKeyError,
)
from contextsage.events import SummarizationEvent

if TYPE_CHECKING:
    from contextsage.analysis.routes import Parsed, Parser
    from contextsage.analysis.values import DEFAULT_IDENTIFIER_PATTERNS
    from contextsage.middleware import IntelligentSummarizationMiddleware
    from contextsage.recovery import Recovery
    from contextsage.store import ProvenanceStore
    from contextsage.tokens import tiktoken_counter

# Loaded on first use, so that reading the store does not wait for the agent framework to import.
_HOMES = {
    "DEFAULT_IDENTIFIER_PATTERNS": "analysis.values",
    "IntelligentSummarizationMiddleware": "middleware",
    "Parsed": "analysis.routes",
    "Parser": "analysis.routes",
    "ProvenanceStore": "store",
    "Recovery": "recovery",
    "tiktoken_counter": "tokens",
}

__all__ = [
    "DEFAULT_IDENTIFIER_PATTERNS",
    "CheckpointError",
    "ConfigurationError",
    "ContextSageError",
    "IntelligentSummarizationMiddleware",
    "ModelError",
    "NotFoundError",
    "Parsed",
    "Parser",
    "ProvenanceStore",
    "Recovery",
    "SchemaError",
    "StoreError",
    "StoreKeyError",
    "SummarizationEvent",
    "tiktoken_counter",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
