"""The table of facts by generation, as the data that the page's script draws it from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from contextsage.records import Disposition, Fact, FactKind, Mention, Role
from contextsage.report.content import Content, Text
from contextsage.report.timeline import Stop

_LABEL_CHARACTERS = 200


@dataclass(slots=True)
class Row:
    """One fact through all the compactions."""

    fact_id: str
    kind: FactKind
    must_keep: bool = False
    superseded: bool = False
    lost: bool = False
    """Whether it was dropped while it was must-keep."""
    fates: list[tuple[int, int, str]] = field(default_factory=list)
    """Runs of one disposition: the first column, the last, and the disposition."""
    places: list[tuple[int, int, int, int]] = field(default_factory=list)
    """The message's ordinal and its index in the data's messages, then start and end."""
    inventions: list[tuple[int, int, int]] = field(default_factory=list)
    """The index of a summary that has it without a source, then start and end."""


class FactTable:
    """Gathers the facts of a thread's compactions, which must be added in order."""

    def __init__(self, content: Content) -> None:
        self.rows: dict[str, Row] = {}
        self._content = content
        self._messages: list[dict[str, Any]] = []
        self._indexes: dict[object, int] = {}

    def add(self, stop: Stop, facts: Iterable[Fact]) -> None:
        """Notes what one compaction did with its facts."""
        for fact in facts:
            row = self.rows.setdefault(fact.fact_id, Row(fact.fact_id, fact.kind))
            row.must_keep |= fact.must_keep
            row.superseded |= fact.superseded
            row.lost |= fact.must_keep and fact.disposition is Disposition.DROPPED
            first = stop.column
            if row.fates and row.fates[-1][1:] == (stop.column - 1, fact.disposition.value):
                first = row.fates.pop()[0]
            row.fates.append((first, stop.column, fact.disposition.value))
            for mention in fact.mentions:
                index = self._source(mention)
                row.places.append((mention.ordinal, index, mention.start, mention.end))
            if fact.summary_span:
                row.inventions.append((self._summary(stop), *fact.summary_span))

    def data(self) -> dict[str, Any]:
        """The unsourced facts first, then the must-keep ones, each in the order they came up."""
        rows = sorted(self.rows.values(), key=lambda row: (not row.inventions, not row.must_keep))
        return {"facts": [self._fields(row) for row in rows], "messages": self._messages}

    def _fields(self, row: Row) -> dict[str, Any]:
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

    def _source(self, mention: Mention) -> int:
        found = self._content.sources.get((mention.summary_id, mention.position), Text())
        key = (mention.message_id or mention.summary_id, mention.ordinal, found)
        return self._message(key, mention.message_id, mention.role, found)

    def _summary(self, stop: Stop) -> int:
        summary_id = stop.record.summary_id
        found = self._content.summaries.get(summary_id, Text())
        return self._message(summary_id, summary_id, Role.SUMMARY, found)

    def _message(self, key: object, message_id: str | None, role: Role, found: Text) -> int:
        if key not in self._indexes:
            self._indexes[key] = len(self._messages)
            fields = {"id": message_id, "role": role.value, **found._asdict()}
            self._messages.append({name: value for name, value in fields.items() if value})
        return self._indexes[key]
