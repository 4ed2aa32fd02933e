"""A thread's records, and the conversation that they spell out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from contextsage.records import Compaction, CompactionKind, Location, Source, TriggerReason


class Listed(NamedTuple):
    """A source with its record. A live message has none."""

    source: Source
    record: Compaction | None


class Ledger:
    """The records of one thread, superseded ones too, with their sources."""

    def __init__(self, records: Iterable[Compaction]) -> None:
        self.records: dict[str, Compaction] = {}
        self._by_digest: dict[str, Compaction] = {}
        for record in records:
            self.add(record)

    def add(self, record: Compaction) -> None:
        """Takes in a record that was just written."""
        self.records[record.summary_id] = record
        self._by_digest[record.summary_digest] = record

    def record_of(self, message_id: str | None, digest: str) -> Compaction | None:
        """The record that made a summary or a fold. Only the digest names one that has no ID."""
        return self.records.get(message_id) if message_id else self._by_digest.get(digest)

    def originals(self, start: Iterable[Listed]) -> list[Listed]:
        """`start` with each recorded summary and fold put back, in the order said."""
        unfolded = list(self._unfolded(start))
        # A parent graph keeps the messages that its subgraph replaced, beside the summary. Outside
        # a graph nothing makes IDs unique, so there a repeated one is a message said twice.
        in_graph = any(
            record.location is Location.CHECKPOINT for _, (_, record) in unfolded if record
        )
        placed = []
        seen = set()
        for epoch, listed in unfolded:
            source = listed.source
            if not (in_graph and source.message_id and (source.message_id, source.digest) in seen):
                seen.add((source.message_id, source.digest))
                placed.append(((epoch, source.ordinal), listed))
        return [listed for _, listed in sorted(placed, key=lambda item: item[0])]

    def ancestors(self, start: Iterable[Listed]) -> set[str]:
        """The IDs of the records that hold the originals behind `start`."""
        return {listed.record.summary_id for _, listed in self._unfolded(start) if listed.record}

    def last_known(self, namespace: str) -> list[Listed]:
        """What the records alone tell of a history: the sources of its last summary and folds."""
        records = [
            record
            for record in self.records.values()
            if record.checkpoint_ns == namespace and not record.superseded
        ]
        replaced = {parent for record in records for parent in record.parent_ids}
        tips = [record for record in records if record.summary_id not in replaced]
        tips.sort(key=lambda record: record.created_at)
        summaries = [record for record in tips if record.kind is CompactionKind.SUMMARY]
        folds = [record for record in tips if record.kind is CompactionKind.FOLD]
        return [listed for record in (*summaries[-1:], *folds) for listed in sources_of(record)]

    def _unfolded(self, start: Iterable[Listed]) -> Iterator[tuple[int, Listed]]:
        """Ordinals start anew after another summarizer's summary, so each of those ends an epoch.

        A thread can have more generations than Python has frames, hence the stack.
        """
        epoch = 0
        opened = set()
        stack = [(iter(start), False)]
        while stack:
            remaining, foreign = stack[-1]
            listed = next(remaining, None)
            if listed is None:
                stack.pop()
                epoch += foreign
                continue
            source = listed.source
            record = self.record_of(source.message_id, source.digest) if source.derived else None
            if record is None:
                yield epoch, listed
            elif record.summary_id not in opened:
                opened.add(record.summary_id)
                foreign = record.trigger_reason is TriggerReason.UNKNOWN
                stack.append((iter(sources_of(record)), foreign))


def sources_of(record: Compaction) -> Sequence[Listed]:
    """What the record replaced."""
    return [Listed(source, record) for source in record.sources]
