"""The values that the analysis takes and gives: passages, their units, and facts."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from enum import StrEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from contextsage.formats.marks import Mark
from contextsage.records import CheckerKind, Disposition, FactKind, FindingKind, Limit, Role

Span = tuple[int, int]

NO_CALL = "(no call)"
"""This stands for the call's ID of a document or a citation, which is read like a result."""

SENTENCE_KINDS = frozenset({FactKind.INSTRUCTION, FactKind.CORRECTION, FactKind.REMARK})


class Policy(StrEnum):
    """How much detail folding gives up, and how much room the facts get."""

    BALANCED = "balanced"
    MAXIMUM_PRESERVATION = "maximum_preservation"
    MAXIMUM_COMPRESSION = "maximum_compression"


class ContentKind(StrEnum):
    """What a unit holds."""

    TEXT = "text"
    LOG = "log"
    JSON = "json"
    TABLE = "table"
    CODE = "code"
    CUSTOM = "custom"  # read by a user's own parser


class Unit(NamedTuple):
    """A stretch of one kind. A text's units are in order and cover it without gaps."""

    kind: ContentKind
    start: int
    end: int
    bulk: bool = False
    """A long log, array or table, where timestamps and small numbers are noise."""
    replacement: str | None = None
    """The shorter text that stands for it, if it was folded."""
    values: tuple[str, ...] = ()
    """Must-keep values that a user's parser named."""


class Folded(NamedTuple):
    """A text with its repetitive units shortened."""

    text: str
    units: tuple[Unit, ...]
    """Their spans point into the original text."""
    skipped: frozenset[Limit] = frozenset()


class Passage(NamedTuple):
    """One message, as text."""

    role: Role
    text: str
    """This is the content, then the tool-call arguments as `key: value` lines."""
    content_end: int
    """The content ends here. Only the content is folded."""
    names: tuple[str, ...] = ()
    """Tool names, call IDs and the like are no facts, but no inventions either."""
    failed: bool = False
    """It is true of a tool result whose status is "error"."""
    echo: bool = False
    """A summary, a fold or a recall repeats earlier messages, so it holds no mentions."""
    sent: Sequence[Span] = ()
    """A person or the system sent these parts as text, as opposed to attachments and results."""
    calls: Sequence[tuple[str | None, str, Mapping[str, Any]]] = ()
    """Each tool call has its ID, its name and its arguments."""
    results: Sequence[tuple[str, Span, bool]] = ()
    """Each tool result has its call's ID, its span, and whether its status is "error"."""
    is_recall: bool = False
    mark: Mark | None = None
    """This is the record inside a summary of ours."""
    unsourced: Sequence[str] = ()
    """These are the texts of the inventions that a summary made or carries on."""
    reasoning: str = ""
    """A model's reasoning holds no facts, but a value in it is no invention either."""

    @property
    def quoted(self) -> Sequence[Span]:
        """These parts of a user's or the assistant's message are a tool's or a document's words."""
        if not self.results or self.role is Role.TOOL:
            return ()
        return [span for _, span, _ in self.results]

    @property
    def own_text(self) -> str:
        """This is the content without the `quoted` parts."""
        return "".join(
            self.text[start:end] for start, end, role in self.divide() if role is self.role
        )

    def divide(self) -> list[tuple[int, int, Role]]:
        """Divides the content into stretches, each with the role whose words it is."""
        stretches, done = [], 0
        for start, end in self.quoted:
            stretches += [(done, start, self.role), (start, end, Role.TOOL)]
            done = end
        return [one for one in (*stretches, (done, self.content_end, self.role)) if one[0] < one[1]]

    def role_at(self, position: int) -> Role:
        """Tells whose words stand at `position` of the text."""
        after = bisect_right(self.results, position, key=lambda result: result[1][0])
        return Role.TOOL if after and position < self.results[after - 1][1][1] else self.role

    @property
    def is_fold(self) -> bool:
        """This tells whether it is a tool result that an earlier compaction shortened."""
        return (
            self.echo and bool(self.results) and not (self.is_recall or self.role is Role.SUMMARY)
        )


class AgentContext(NamedTuple):
    """What an agent knows beside its messages."""

    todos: object = None
    """This is the `todos` of its state, if it has that key."""
    read_only: Mapping[str, bool] = MappingProxyType({})
    """This says, by name, of each annotated tool whether it only reads."""


class Flag(NamedTuple):
    """A finding with its content: a part of a summary that has no source or is shown wrong."""

    kind: FindingKind
    start: int
    end: int
    text: str
    reason: str
    """This is one plain sentence for an auditor. It may quote the conversation."""
    checker: CheckerKind = CheckerKind.RULES

    @property
    def is_invention(self) -> bool:
        """This tells whether it is a value that has no source."""
        return self.kind in (FindingKind.IDENTIFIER, FindingKind.DATE, FindingKind.AMOUNT)

    def move(self, offset: int) -> "Flag":
        """Gives the flag for a text in which its own stands at `offset`."""
        return self._replace(start=self.start + offset, end=self.end + offset)


class Dispositions(NamedTuple):
    """Says what became of each fact."""

    by_key: Mapping[str, Disposition]
    others: Disposition = Disposition.DROPPED

    def of(self, key: str) -> Disposition:
        """Gives the disposition of the fact with this normalized text."""
        return self.by_key.get(key, self.others)


class Preservation(NamedTuple):
    """The working state that follows one summary, and how the facts fare beside the two."""

    appendix: str
    """This is the state's text. It is empty when there is nothing to say."""
    dispositions: Dispositions
    carried: Sequence[dict[str, Any]]
    """These are the statements and changes in the text, as a record's `facts`."""
    line_kinds: str
    """It has a letter for each line of the text."""
    pointed: Mapping[str, Sequence[str]]
    """These are the values that the record points to, by what the next generation must know."""
    request: Span | None
    """This is where the text quotes the user's latest request verbatim."""

    def locate_request(self, message: str) -> Span | None:
        """Gives the span of the request in a `message` that ends with the state's text."""
        offset = len(message) - len(self.appendix)
        return (offset + self.request[0], offset + self.request[1]) if self.request else None
