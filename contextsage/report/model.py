"""Builds what the report shows: the timeline, the recovered content and the table of facts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any, NamedTuple

from contextsage.analysis.text.secrets import find_secrets
from contextsage.formats.messages import render
from contextsage.records import (
    Compaction,
    CompactionKind,
    Disposition,
    Fact,
    FactKind,
    Mention,
    Role,
)
from contextsage.recovery.api import Recovery, reader_of
from contextsage.recovery.results import Recovered

_LABEL_CHARACTERS = 200


class TimelineEntry(NamedTuple):
    """Gives one compaction's place in the report."""

    column: int
    record: Compaction
    label: str
    """A label reads like `3`, `3B` or `3 fold`. No two are the same."""
    branch: int | None
    """Only summaries have a branch."""
    parent: int | None
    """Gives the column of the summary that it builds on."""


def build_timeline(history: Sequence[Compaction]) -> list[TimelineEntry]:
    """Gives each compaction a column and a label.

    A summary's first child goes on with its branch. Any other summary starts a new one.
    """
    entries: list[TimelineEntry] = []
    summaries: dict[str, TimelineEntry] = {}
    continued: set[int] = set()
    branches = 0
    uses: Counter[str] = Counter()
    for column, record in enumerate(history):
        if record.kind is not CompactionKind.SUMMARY:
            label = f"{record.generation} {record.kind.value}"
            uses[label] += 1
            label += f" {uses[label]}" if uses[label] > 1 else ""
            entries.append(TimelineEntry(column, record, label, None, None))
            continue
        parents = [summaries[one] for one in record.parent_ids if one in summaries]
        parent = parents[-1] if parents else None
        if parent and parent.branch is not None and parent.column not in continued:
            branch = parent.branch
            continued.add(parent.column)
        else:
            branch, branches = branches, branches + 1
        label = f"{record.generation}{branch_name(branch) if branch else ''}"
        entries.append(
            TimelineEntry(column, record, label, branch, parent.column if parent else None)
        )
        summaries[record.summary_id] = entries[-1]
    return entries


def branch_name(branch: int) -> str:
    """Names a branch by letters: A to Z, then AA and so on."""
    rest, last = divmod(branch, len(ascii_uppercase))
    return (branch_name(rest - 1) if rest else "") + ascii_uppercase[last]


class Text(NamedTuple):
    """Holds a message's rendering with its secrets hidden, or why it cannot be shown."""

    text: str | None = None
    reason: str | None = None


class Content(NamedTuple):
    """Holds the texts of a thread's messages. It is empty in a content-free report."""

    summaries: dict[str, Text]
    sources: dict[tuple[str, int], Text]
    """The key is the ID of the compaction that replaced the message, and its position there."""


def read_content(recovery: Recovery, thread_id: str) -> Content:
    """Reads every summary and every original message of the thread's records."""
    content = Content({}, {})
    reader = reader_of(recovery)
    records = reader.load_records(thread_id)
    versions = {record.summary_id: record.rendering_version for record in records}
    compactions = reader.read_compactions(records)
    for summary_id, (summary, sources) in compactions.items():
        content.summaries[summary_id] = _render_masked(summary, versions[summary_id])
        for entry in sources:
            if not entry.source.derived:
                text = _render_masked(entry, versions[summary_id])
                content.sources[summary_id, entry.source.position] = text
    return content


def _render_masked(entry: Recovered, version: int) -> Text:
    if entry.message is None:
        return Text(reason=f"{entry.status.capitalize()}. {entry.reason}")
    text = render(entry.message, version)
    # Character for character, so that the recorded spans still point to the right places.
    parts, done = [], 0
    for start, end, _ in find_secrets(text):
        parts += [text[done:start], "•" * (end - start)]
        done = end
    return Text("".join([*parts, text[done:]]))


@dataclass(slots=True)
class Row:
    """Follows one fact through all the compactions."""

    fact_id: str
    kind: FactKind
    must_keep: bool = False
    superseded: bool = False
    lost: bool = False
    """Says whether it was dropped while it was must-keep."""
    fates: list[tuple[int, int, str]] = field(default_factory=list)
    """Lists runs of one disposition: the first column, the last, and the disposition."""
    places: list[tuple[int, int, int, int]] = field(default_factory=list)
    """Each place is the message's ordinal, its index in the data's messages, a start and an end."""
    inventions: list[tuple[int, int, int]] = field(default_factory=list)
    """Each is the index of a summary that has the fact without a source, a start and an end."""


class FactTable:
    """Gathers the facts of a thread's compactions, which must be added in order."""

    def __init__(self, content: Content) -> None:
        self.rows: dict[str, Row] = {}
        self._content = content
        self._messages: list[dict[str, Any]] = []
        self._indexes: dict[object, int] = {}

    def add(self, entry: TimelineEntry, facts: Iterable[Fact]) -> None:
        """Notes what one compaction did with its facts."""
        for fact in facts:
            row = self.rows.setdefault(fact.fact_id, Row(fact.fact_id, fact.kind))
            row.must_keep |= fact.must_keep
            row.superseded |= fact.superseded
            row.lost |= fact.must_keep and fact.disposition is Disposition.DROPPED
            first = entry.column
            if row.fates and row.fates[-1][1:] == (entry.column - 1, fact.disposition.value):
                first = row.fates.pop()[0]
            row.fates.append((first, entry.column, fact.disposition.value))
            for mention in fact.mentions:
                index = self._index_source(mention)
                row.places.append((mention.ordinal, index, mention.start, mention.end))
            if fact.summary_span:
                row.inventions.append((self._index_summary(entry), *fact.summary_span))

    def build_data(self) -> dict[str, Any]:
        """Builds the page's data: unsourced facts first, then must-keep ones, each by first use."""
        rows = sorted(self.rows.values(), key=lambda row: (not row.inventions, not row.must_keep))
        return {"facts": [self._build_fields(row) for row in rows], "messages": self._messages}

    def _build_fields(self, row: Row) -> dict[str, Any]:
        # Two branches can replace the same message.
        places = [place[1:] for place in sorted(set(row.places))] + row.inventions
        texts = (
            text[start : min(end, start + _LABEL_CHARACTERS)]
            for index, start, end in places
            if (text := self._messages[index].get("text"))
        )
        fields = {
            "id": row.fact_id,
            "kind": row.kind.value,
            "text": next(texts, None),
            "mustKeep": row.must_keep,
            "superseded": row.superseded,
            "lost": row.lost,
            "fates": row.fates,
        }
        return {name: value for name, value in fields.items() if value} | {"places": places}

    def _index_source(self, mention: Mention) -> int:
        found = self._content.sources.get((mention.summary_id, mention.position), Text())
        key = (mention.message_id or mention.summary_id, mention.ordinal, mention.role, found)
        return self._index_message(key, mention.message_id, mention.role, found)

    def _index_summary(self, entry: TimelineEntry) -> int:
        summary_id = entry.record.summary_id
        found = self._content.summaries.get(summary_id, Text())
        return self._index_message(summary_id, summary_id, Role.SUMMARY, found)

    def _index_message(self, key: object, message_id: str | None, role: Role, found: Text) -> int:
        if key not in self._indexes:
            self._indexes[key] = len(self._messages)
            fields = {"id": message_id, "role": role.value, **found._asdict()}
            self._messages.append({name: value for name, value in fields.items() if value})
        return self._indexes[key]
