"""What the analysis is given, and what it finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from contextsage.records import Disposition, FactKind, Role

SENTENCE_KINDS = frozenset({FactKind.INSTRUCTION, FactKind.CORRECTION, FactKind.REMARK})


class Passage(NamedTuple):
    """One message, as text."""

    role: Role
    text: str
    """The content, then the tool-call arguments as `key: value` lines. Spans point into it."""
    content_end: int
    """Where the content ends. Only the content is folded."""
    names: tuple[str, ...] = ()
    """Tool names, call IDs and the like: no facts, but no inventions either."""
    failed: bool = False
    """A tool result whose status is "error"."""
    echo: bool = False
    """It repeats earlier messages (a summary, a fold, a recall), so it holds no mentions."""
    carried: Sequence[Mapping[str, Any]] | None = None
    """For a summary of ours: the `Preservation.carried` that it was made with."""
    unsourced: Sequence[str] = ()
    """For a summary of ours: the texts of its inventions."""


@dataclass(slots=True)
class Finding:
    """One fact of the passages. No two have the same `key`."""

    key: str
    """`normalize(text)`."""
    text: str
    kind: FactKind
    must_keep: bool
    superseded: bool
    mentions: list[tuple[int, int, int]]
    """The passage's index, then start and end of the first place in it; by rising index."""


class Invention(NamedTuple):
    """An identifier that stands in a summary and in none of its passages."""

    key: str
    text: str
    start: int
    end: int


class Preservation(NamedTuple):
    """How the findings fare beside one summary."""

    appendix: str
    """The restated facts, to follow the summary. Empty when there are none."""
    dispositions: Sequence[Disposition]
    """One for each finding, in their order."""
    carried: Sequence[dict[str, Any]]
    """What the next generation must know, as JSON values. The budget bounds its size."""
