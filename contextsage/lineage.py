"""Works out from a thread's records which original messages lie behind its history."""

from collections.abc import Container, Iterable, Iterator, Sequence

from langchain_core.messages import BaseMessage

from contextsage.formats.fingerprints import KeySet
from contextsage.formats.making import MARKING_PRODUCERS
from contextsage.formats.marks import is_derived, ordinals_of
from contextsage.formats.messages import as_summary, canonical_bytes, list_forms, role_of
from contextsage.records import Compaction, CompactionKind, Location, Role, Source, TriggerReason

Identity = str | bytes

SUMMARY_POSITION = -1
"""Stands for the position of a summary that no record has replaced."""

_REPLACING = (CompactionKind.SUMMARY, CompactionKind.FOLD)


class ThreadRecords:
    """Holds the records of one thread, superseded ones too, with their sources."""

    def __init__(self, records: Iterable[Compaction]) -> None:
        self.by_id: dict[str, Compaction] = {}
        self._by_digest: dict[str, Compaction] = {}
        self._unmarked: dict[str, Compaction] = {}
        self._has_live_summary = False
        self._replaced: dict[str, list[Source]] = {}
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
        if record.kind is CompactionKind.SUMMARY and is_detached(record):
            self._unmarked[record.summary_digest] = record
            self._has_live_summary |= not record.backfilled
        for source in record.sources:
            self._replaced.setdefault(source.digest, []).append(source)

    def record_of(self, message_id: str | None, digest: str) -> Compaction | None:
        """Returns the record that made a summary or a fold. One without an ID goes by digest."""
        return self.by_id.get(message_id) if message_id else self._by_digest.get(digest)

    def mark_summaries(
        self, history: Sequence[BaseMessage], keys: KeySet | None
    ) -> dict[int, BaseMessage]:
        """Finds, by position, the messages that only a detached record shows to be summaries.

        Each is given as it was recorded: marked, and under the ID of its record.
        """
        if not (keys and self._unmarked):
            return {}
        marked, is_front = {}, True
        for at, message in enumerate(history):
            named, role = self.by_id.get(message.id or ""), role_of(message)
            # A reply may have the same words, but then it stands behind a question.
            may_be_reply = role is Role.ASSISTANT and not (is_front or named)
            is_front &= role is Role.SYSTEM
            forms = list_forms(message) if self._has_live_summary else [message]
            for form in () if may_be_reply else forms:
                digests = keys.digests(form)
                own = named if named and named.summary_digest in digests else None
                record = own or next(filter(None, map(self._unmarked.get, digests)), None)
                if record and record.summary_digest in self._unmarked:
                    marked[at] = as_summary(form).model_copy(update={"id": record.summary_id})
                    break
        return marked

    def find_replaced(
        self, live: Source, checkpoint_id: str | None = None, taken: Container[Source] = ()
    ) -> Source | None:
        """Returns a standing record's description of a message, if it can that checkpoint's.

        Equal messages without IDs have one each, so those that are `taken` come last.
        """
        found = [
            (source not in taken, record.checkpoint_id == checkpoint_id, source)
            for source, record in self._list_descriptions(live)
        ]
        return max(found, key=lambda one: one[:2])[2] if found else None

    def list_replacers(self, live: Source) -> list[Compaction]:
        """Lists the standing records that replaced a message."""
        return [record for _, record in self._list_descriptions(live)]

    def list_detached(self, namespace: str) -> list[Compaction]:
        """Lists, oldest first, the standing records of checkpoints that no history leads to."""
        records = (one for one in self if one.checkpoint_ns == namespace and is_detached(one))
        kept = (
            one for one in records if one.location is Location.CHECKPOINT and not one.superseded
        )
        return sorted(kept, key=lambda one: one.checkpoint_id or "")

    def list_parts(self, record: Compaction) -> list[Source]:
        """Lists a record's sources, after the summaries that it builds on but was not given."""
        given = {source.message_id for source in record.sources}
        parents = (self.by_id.get(one) for one in record.parent_ids if one not in given)
        unnamed = {source.digest for source in record.sources if source.derived}
        return [
            *(
                describe_summary(one)
                for one in parents
                if one and one.summary_digest not in unnamed
            ),
            *record.sources,
        ]

    def find_maker(self, message: BaseMessage, keys: KeySet | None) -> Compaction | None:
        """Returns the record that made a summary or a fold, under whichever key."""
        digests = keys.digests(message) if keys and not message.id else [""]
        return next(filter(None, (self.record_of(message.id, one) for one in digests)), None)

    def knows(self, digest: str) -> bool:
        """Tells whether a record made or replaced a message with this digest."""
        return digest in self._by_digest or digest in self._replaced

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
        detached = set(self.list_detached(namespace))  # a transcript adds those by itself
        tips = [record for record in self._list_tips(namespace) if record not in detached]
        summaries = [record for record in tips if record.kind is CompactionKind.SUMMARY]
        folds = [record for record in tips if record.kind is CompactionKind.FOLD]
        return [one for record in (*summaries[-1:], *folds) for one in self.list_parts(record)]

    def list_unrelated(self, namespace: str, said: Iterable[Source]) -> list[Compaction]:
        """Lists, oldest first, the last summary of each conversation that has none of `said`."""
        known, unrelated = {one.message_id or one.digest for one in said}, list[Compaction]()
        for tip in reversed(self._list_tips(namespace)):
            is_led_to = tip.location is Location.CHECKPOINT and not is_detached(tip)
            if tip.kind is CompactionKind.SUMMARY and is_led_to:
                its = {one.message_id or one.digest for _, one in self._expand(tip.sources)}
                unrelated += [tip] if known.isdisjoint(its) else []
                known |= its
        return unrelated[::-1]

    def is_one_line(self, namespace: str, live_ids: Container[str | None]) -> bool:
        """Tells whether ordinals order all messages, and every summary leads to a live one."""
        tips = (one for one in self._list_tips(namespace) if one.kind is CompactionKind.SUMMARY)
        return all(one.summary_id in live_ids for one in tips) and not any(map(_ends_epoch, self))

    def _list_descriptions(self, live: Source) -> Iterator[tuple[Source, Compaction]]:
        for source in self._replaced.get(live.digest, ()):
            record = self.by_id[source.summary_id or ""]
            is_standing = record.kind is not CompactionKind.EXTRACTION and not record.superseded
            if is_standing and source.message_id in (live.message_id, None):
                yield source, record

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

        Ordinals start anew after another summarizer's marked summary, so each ends an epoch.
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
                stack.append((iter(self.list_parts(record)), _ends_epoch(record)))


def _ends_epoch(record: Compaction) -> bool:
    is_foreign = record.trigger_reason is TriggerReason.UNKNOWN and not is_detached(record)
    return is_foreign and record.location is not Location.LOG  # which numbers all its messages


def is_detached(record: Compaction) -> bool:
    """Tells whether the record's maker leaves no marked summary in a graph's history."""
    return record.producer not in MARKING_PRODUCERS and record.location is not Location.LOG


def describe_summary(record: Compaction) -> Source:
    """Describes the message that a record made."""
    first = record.sources[0] if record.sources else None
    return Source(
        summary_id=None,
        # Backfill names a summary that has no ID after its digest.
        message_id=None if record.summary_id == record.summary_digest else record.summary_id,
        role=first.role if first and record.kind is CompactionKind.FOLD else Role.SUMMARY,
        position=SUMMARY_POSITION,
        ordinal=first.ordinal if first else 0,
        digest=record.summary_digest,
        shown=False,
        derived=True,
    )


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
