"""Compaction without an agent, for plain chat loops and stateless handlers."""

from contextsage.compaction.budget import BudgetLevel, BudgetManager, BudgetState
from contextsage.compaction.extraction.extract import aextract_key_facts, extract_key_facts
from contextsage.compaction.extraction.runnables import generate_object_from
from contextsage.compaction.recording import arecord_compaction, record_compaction
from contextsage.compaction.results import CompactionMeta, CompactionResult, WindowStats
from contextsage.compaction.sliding_window import SlidingWindow
from contextsage.compaction.summaries import (
    acompact_conversation,
    asummarize_messages,
    compact_conversation,
    summarize_messages,
)
from contextsage.pipeline.model import GenerateObjectFn, GenerateTextFn

__all__ = [
    "BudgetLevel",
    "BudgetManager",
    "BudgetState",
    "CompactionMeta",
    "CompactionResult",
    "GenerateObjectFn",
    "GenerateTextFn",
    "SlidingWindow",
    "WindowStats",
    "acompact_conversation",
    "aextract_key_facts",
    "arecord_compaction",
    "asummarize_messages",
    "compact_conversation",
    "extract_key_facts",
    "generate_object_from",
    "record_compaction",
    "summarize_messages",
]
