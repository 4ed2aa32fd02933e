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
from contextsage.records import (
    Compaction,
    CompactionKind,
    Disposition,
    Erasure,
    Fact,
    FactKind,
    Fate,
    Head,
    Limit,
    Location,
    Mention,
    Page,
    Problem,
    ProblemKind,
    Pruning,
    RecoveryStatus,
    Role,
    Source,
    Thread,
    Trace,
    TriggerReason,
    Upgrade,
    ValidationStatus,
    Verification,
)

if TYPE_CHECKING:
    from contextsage.analysis.facts.values import DEFAULT_IDENTIFIER_PATTERNS
    from contextsage.analysis.folding.routes import Parsed, Parser
    from contextsage.middleware import IntelligentSummarizationMiddleware
    from contextsage.recovery import Recovery
    from contextsage.recovery.results import (
        Backfill,
        Excerpt,
        Explanation,
        MessageStatus,
        Recovered,
        Sentence,
    )
    from contextsage.store import ProvenanceStore
    from contextsage.tokens import tiktoken_counter

# Loaded on first use, so that reading the store does not wait for the agent framework to import.
_HOMES = {
    "Backfill": "recovery.results",
    "DEFAULT_IDENTIFIER_PATTERNS": "analysis.facts.values",
    "Excerpt": "recovery.results",
    "Explanation": "recovery.results",
    "IntelligentSummarizationMiddleware": "middleware",
    "MessageStatus": "recovery.results",
    "Parsed": "analysis.folding.routes",
    "Parser": "analysis.folding.routes",
    "ProvenanceStore": "store",
    "Recovered": "recovery.results",
    "Recovery": "recovery",
    "Sentence": "recovery.results",
    "tiktoken_counter": "tokens",
}

__all__ = [
    "DEFAULT_IDENTIFIER_PATTERNS",
    "Backfill",
    "CheckpointError",
    "Compaction",
    "CompactionKind",
    "ConfigurationError",
    "ContextSageError",
    "Disposition",
    "Erasure",
    "Excerpt",
    "Explanation",
    "Fact",
    "FactKind",
    "Fate",
    "Head",
    "IntelligentSummarizationMiddleware",
    "Limit",
    "Location",
    "Mention",
    "MessageStatus",
    "ModelError",
    "NotFoundError",
    "Page",
    "Parsed",
    "Parser",
    "Problem",
    "ProblemKind",
    "ProvenanceStore",
    "Pruning",
    "Recovered",
    "Recovery",
    "RecoveryStatus",
    "Role",
    "SchemaError",
    "Sentence",
    "Source",
    "StoreError",
    "StoreKeyError",
    "SummarizationEvent",
    "Thread",
    "Trace",
    "TriggerReason",
    "Upgrade",
    "ValidationStatus",
    "Verification",
    "tiktoken_counter",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
