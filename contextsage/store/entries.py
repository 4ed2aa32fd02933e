"""A compaction on its way into the store. Plain tuples, as there can be a million of them."""

from collections.abc import Sequence
from typing import NamedTuple

from contextsage.records import Compaction, Disposition, FactKind, Role


class SourceEntry(NamedTuple):
    """See `Source`."""

    position: int
    ordinal: int
    message_id: str | None
    role: Role
    digest: bytes
    shown: bool
    derived: bool


class FactEntry(NamedTuple):
    """See `Fact`. A compaction has each `fact_id` once."""

    fact_id: bytes
    kind: FactKind
    disposition: Disposition
    must_keep: bool
    superseded: bool
    mentions: Sequence[tuple[int, int, int]]
    """The source's position, then start and end; by rising position, each position once."""
    summary_span: tuple[int, int] | None = None


class Entry(NamedTuple):
    """Everything that is stored about one compaction."""

    compaction: Compaction
    step_id: str | None
    """32 hex digits. An entry supersedes the thread's earlier ones that have the same."""
    sources: Sequence[SourceEntry]
    facts: Sequence[FactEntry]
