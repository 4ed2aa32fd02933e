"""Works out from a thread's records which original messages lie behind its history."""

from collections.abc import Iterable, Iterator, Sequence

from langchain_core.messages import BaseMessage

from contextsage.formats.fingerprints import KeySet
from contextsage.formats.marks import is_derived, ordinals_of
from contextsage.formats.messages import canonical_bytes, role_of
from contextsage.records import Compaction, CompactionKind, Location, Source, TriggerReason

Identity = str | bytes

_REPLACING = (CompactionKind.SUMMARY, CompactionKind.FOLD)


class ThreadRecords:
    """Holds the records of one thread, superseded ones too, with their sources."""

    def __init__(self, records: Iterable[Compaction]) -> None:
        self.by_id: dict[str, Compaction] = {}
        self._by_digest: dict[str, Compaction] = {}
        self._source_digests: set[str] = set()
        for record in records:
            self.add(record)

    def __iter__(self) -> Iterator[Compaction]:
        return iter(self.by_id.values())

    def __len__(self) -> int:
        return len(self.by_id)

    def add(self, record: Compaction) -> None:
        """Takes in a record that was just written."""
        self.by_id[record.summary_id] = record
        self._by_digest[record.summary_digest] = record
        self._source_digests.update(source.digest for source in record.sources)

    def record_of(self, message_id: str | None, digest: str) -> Compaction | None:
        """Returns the record that made a summary or a fold. One without an ID goes by digest."""
        return self.by_id.get(message_id) if message_id else self._by_digest.get(digest)

    def find_maker(self, message: BaseMessage, keys: KeySet | None) -> Compaction | None:
        """Returns the record that made a summary or a fold, under whichever key."""
        digests = keys.digests(message) if keys and not message.id else [""]
        return next(filter(None, (self.record_of(message.id, one) for one in digests)), None)

    def knows(self, digest: str) -> bool:
        """Tells whether a record made or replaced a message with this digest."""
        return digest in self._by_digest or digest in self._source_digests

    def replacer_of(self, source: Source) -> Compaction | None:
        """Returns the record that replaced a message. A live message has none."""
        return None if source.summary_id is None else self.by_id[source.summary_id]

    def list_originals(self, start: Iterable[Source]) -> list[Source]:
        """Replaces each recorded summary and fold in `start` by its sources, in the order said."""
        expanded = list(self._expand(start))
        # A parent graph keeps the messages that its subgraph replaced, beside the summary. Outside
        # a graph nothing makes IDs unique, so there a repeated one is a message said twice.
        replacers = (self.replacer_of(source) for _, source in expanded)
        in_graph = any(record.location is Location.CHECKPOINT for record in replacers if record)
        placed = []
        seen = set()
        for epoch, source in expanded:
            if not (in_graph and source.message_id and (source.message_id, source.digest) in seen):
                seen.add((source.message_id, source.digest))
                placed.append(((epoch, source.ordinal), source))
        return [source for _, source in sorted(placed, key=lambda item: item[0])]

    def find_ancestors(self, start: Iterable[Source]) -> set[str]:
        """Returns the IDs of the records that hold the originals behind `start`."""
        return {one.summary_id for _, one in self._expand(start) if one.summary_id is not None}

    def list_last_known(self, namespace: str) -> list[Source]:
        """Lists the sources of the last summary and folds, for a history that is itself lost."""
        tips = self._list_tips(namespace)
        summaries = [record for record in tips if record.kind is CompactionKind.SUMMARY]
        folds = [record for record in tips if record.kind is CompactionKind.FOLD]
        return [source for record in (*summaries[-1:], *folds) for source in record.sources]

    def list_unrelated(self, namespace: str, said: Iterable[Source]) -> list[Compaction]:
        """Lists, oldest first, the last summary of each conversation that has none of `said`."""
        known, unrelated = {one.message_id or one.digest for one in said}, list[Compaction]()
        for tip in reversed(self._list_tips(namespace)):
            if tip.kind is CompactionKind.SUMMARY and tip.location is Location.CHECKPOINT:
                its = {one.message_id or one.digest for _, one in self._expand(tip.sources)}
                unrelated += [tip] if known.isdisjoint(its) else []
                known |= its
        return unrelated[::-1]

    def _list_tips(self, namespace: str) -> list[Compaction]:
        # An extraction names the summary that it read as its parent, but it replaces nothing.
        records = [
            one
            for one in self
            if one.checkpoint_ns == namespace and one.kind in _REPLACING and not one.superseded
        ]
        replaced = {parent for record in records for parent in record.parent_ids}
        tips = [record for record in records if record.summary_id not in replaced]
        # A summary of messages that nothing kept was made beside the thread's history, if any.
        return sorted(tips, key=lambda one: (one.location is not Location.NOWHERE, one.created_at))

    def _expand(self, start: Iterable[Source]) -> Iterator[tuple[int, Source]]:
        """Yields the originals behind `start`, each with the number of its epoch.

        Ordinals start anew after another summarizer's summary, so each of those ends an epoch.
        A thread can have more generations than Python has frames, hence the stack.
        """
        epoch = 0
        opened = set()
        stack = [(iter(start), False)]
        while stack:
            remaining, foreign = stack[-1]
            source = next(remaining, None)
            if source is None:
                stack.pop()
                epoch += foreign
                continue
            record = self.record_of(source.message_id, source.digest) if source.derived else None
            if record is None:
                yield epoch, source
            elif record.summary_id not in opened:
                opened.add(record.summary_id)
                foreign = record.trigger_reason is TriggerReason.UNKNOWN
                stack.append((iter(record.sources), foreign))


def identify(message: BaseMessage) -> Identity:
    """Returns what tells a message from the others in its thread: its ID, or else its content."""
    return message.id or canonical_bytes(message)


def list_live(
    history: Sequence[BaseMessage], keys: KeySet | None, records: ThreadRecords
) -> list[Source]:
    """Lists messages that nothing has replaced, as a record would describe them."""
    return [
        Source(
            summary_id=None,
            message_id=message.id or None,
            role=role_of(message),
            position=position,
            ordinal=ordinal,
            digest=_choose_digest(message, keys, records),
            shown=False,
            derived=is_derived(message),
        )
        for position, (message, ordinal) in enumerate(
            zip(history, ordinals_of(history), strict=True)
        )
    ]


def _choose_digest(message: BaseMessage, keys: KeySet | None, records: ThreadRecords) -> str:
    """Takes the digest under the key of a record that has the message, else under the newest."""
    digests = keys.digests(message) if keys else [""]
    return next(filter(records.knows, digests), digests[0])
