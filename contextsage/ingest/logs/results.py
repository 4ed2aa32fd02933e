"""Defines what an import returns. Its texts are quoted from the logs, with secrets masked."""

from datetime import datetime
from pathlib import Path

from contextsage.records import CompactionKind, FindingKind, Limit, Problem, Value


class QuotedFinding(Value):
    """Holds a finding with the part of the summary that it is about."""

    kind: FindingKind
    text: str


class ImportedCompaction(Value):
    """Describes a compaction of a log, and what its summary lost."""

    thread_id: str
    summary_id: str
    log: Path
    producer: str | None
    kind: CompactionKind
    created_at: datetime
    skipped: tuple[Limit, ...]
    is_new: bool
    """Says whether this import added its record."""
    dropped_instructions: tuple[str, ...] = ()
    """The user said these, and no passage of the summary has most of their words."""
    dropped_files: tuple[str, ...] = ()
    """The agent edited these, and neither the summary nor a message that it kept names them."""
    findings: tuple[QuotedFinding, ...] = ()


class SkippedFile(Value):
    """Names a file that was not read, or not to its end."""

    path: Path
    reason: str


class LogImport(Value):
    """Says what an import found and did."""

    logs: int
    """Counts the files that were recognized as logs."""
    records: int
    """Counts the records that were added."""
    compactions: tuple[ImportedCompaction, ...]
    """Lists those of the logs that have a record, new or not, oldest first."""
    copies: int
    """Counts the compactions that a fork or a resumed session repeats from another thread."""
    forgotten: int
    """Counts the compactions that were left out because their thread was erased."""
    damaged_lines: int
    """Counts the lines that are not JSON, except a half-written last one."""
    skipped_files: tuple[SkippedFile, ...]
    problems: tuple[Problem, ...]
    """Lists the compactions that stay unrecorded for another reason."""
