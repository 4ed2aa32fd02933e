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
    CheckerKind,
    CheckerStatus,
    Compaction,
    CompactionKind,
    Disposition,
    Erasure,
    Fact,
    FactKind,
    Fate,
    Finding,
    FindingKind,
    Head,
    KeyRotation,
    LabelErasure,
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
    Stats,
    Thread,
    Trace,
    TriggerReason,
    Upgrade,
    ValidationStatus,
    Verification,
)

if TYPE_CHECKING:
    from contextsage.analysis.folding.custom import Parsed, Parser
    from contextsage.analysis.scan.tokens import DEFAULT_IDENTIFIER_PATTERNS
    from contextsage.ingest.logs.results import (
        ImportedCompaction,
        LogImport,
        QuotedFinding,
        SkippedFile,
    )
    from contextsage.middleware import IntelligentSummarizationMiddleware
    from contextsage.pipeline.checkers import Checker, Claim, EvidencePiece, Judgement
    from contextsage.recovery import Recovery
    from contextsage.recovery.actions.results import (
        Action,
        Argument,
        Audited,
        CallOutcome,
        Gap,
        Origin,
        Use,
    )
    from contextsage.recovery.results import (
        Backfill,
        Excerpt,
        Explanation,
        MessageStatus,
        Recovered,
        Sentence,
        Verdict,
    )
    from contextsage.store import ProvenanceStore
    from contextsage.tokens import tiktoken_counter

# Loaded on first use, so that reading the store does not wait for the agent framework to import.
_HOMES = {
    "Action": "recovery.actions.results",
    "Argument": "recovery.actions.results",
    "Audited": "recovery.actions.results",
    "Backfill": "recovery.results",
    "CallOutcome": "recovery.actions.results",
    "Checker": "pipeline.checkers",
    "Claim": "pipeline.checkers",
    "DEFAULT_IDENTIFIER_PATTERNS": "analysis.scan.tokens",
    "EvidencePiece": "pipeline.checkers",
    "Excerpt": "recovery.results",
    "Explanation": "recovery.results",
    "Gap": "recovery.actions.results",
    "ImportedCompaction": "ingest.logs.results",
    "IntelligentSummarizationMiddleware": "middleware",
    "Judgement": "pipeline.checkers",
    "LogImport": "ingest.logs.results",
    "MessageStatus": "recovery.results",
    "Origin": "recovery.actions.results",
    "Parsed": "analysis.folding.custom",
    "Parser": "analysis.folding.custom",
    "ProvenanceStore": "store",
    "QuotedFinding": "ingest.logs.results",
    "Recovered": "recovery.results",
    "Recovery": "recovery",
    "Sentence": "recovery.results",
    "SkippedFile": "ingest.logs.results",
    "Verdict": "recovery.results",
    "tiktoken_counter": "tokens",
    "Use": "recovery.actions.results",
}

__all__ = [
    "DEFAULT_IDENTIFIER_PATTERNS",
    "Action",
    "Argument",
    "Audited",
    "Backfill",
    "CallOutcome",
    "Checker",
    "CheckerKind",
    "CheckerStatus",
    "CheckpointError",
    "Claim",
    "Compaction",
    "CompactionKind",
    "ConfigurationError",
    "ContextSageError",
    "Disposition",
    "Erasure",
    "EvidencePiece",
    "Excerpt",
    "Explanation",
    "Fact",
    "FactKind",
    "Fate",
    "Finding",
    "FindingKind",
    "Gap",
    "Head",
    "ImportedCompaction",
    "IntelligentSummarizationMiddleware",
    "Judgement",
    "KeyRotation",
    "LabelErasure",
    "Limit",
    "Location",
    "LogImport",
    "Mention",
    "MessageStatus",
    "ModelError",
    "NotFoundError",
    "Origin",
    "Page",
    "Parsed",
    "Parser",
    "Problem",
    "ProblemKind",
    "ProvenanceStore",
    "Pruning",
    "QuotedFinding",
    "Recovered",
    "Recovery",
    "RecoveryStatus",
    "Role",
    "SchemaError",
    "Sentence",
    "SkippedFile",
    "Source",
    "Stats",
    "StoreError",
    "StoreKeyError",
    "SummarizationEvent",
    "Thread",
    "Trace",
    "TriggerReason",
    "Upgrade",
    "Use",
    "ValidationStatus",
    "Verdict",
    "Verification",
    "tiktoken_counter",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
