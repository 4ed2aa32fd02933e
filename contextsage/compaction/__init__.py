"""Compaction without an agent, for plain chat loops and stateless handlers."""

from contextsage.compaction.budget import BudgetLevel, BudgetManager, BudgetState
from contextsage.compaction.extraction import aextract_key_facts, extract_key_facts
from contextsage.compaction.generators import GenerateObjectFn, GenerateTextFn
from contextsage.compaction.results import CompactionMeta, CompactionResult, WindowStats
from contextsage.compaction.runnables import generate_object_from
from contextsage.compaction.summaries import (
    acompact_conversation,
    asummarize_messages,
    compact_conversation,
    summarize_messages,
)
from contextsage.compaction.window import SlidingWindow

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
    "asummarize_messages",
    "compact_conversation",
    "extract_key_facts",
    "generate_object_from",
    "summarize_messages",
]
