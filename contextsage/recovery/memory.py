"""Remembers what was read of a thread, so that reading it again costs only what is new.

A message that matched its digest, a record and a step between two checkpoints never change, so they
are kept while the thread grows. The transcript, and what is missing but may yet come, hold for one
head alone.
"""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from langchain_core.messages import BaseMessage

from contextsage._util.bounded_cache import BoundedCache, Key
from contextsage.lineage import ThreadRecords
from contextsage.records import Compaction, Source
from contextsage.recovery.branch import Branch, Step
from contextsage.recovery.locate import Wanted, is_recent
from contextsage.recovery.reader import ThreadReader
from contextsage.recovery.results import Recovered
from contextsage.search.growing import GrowingIndex
from contextsage.sources.base import MessageSource, Pointer, Snapshot

_MESSAGE_BYTES = 2_500
_SOURCE_BYTES = 1_300
_STEP_BYTES = 1_000
_BYTES_PER_CHARACTER = 2


@dataclass
class Moment:
    """Holds what is true of a thread for as long as its head stays where it is."""

    stamp: Hashable
    missed: dict[Source, Recovered] = field(default_factory=dict)
    transcript: tuple[Pointer, ThreadRecords, list[Recovered]] | None = None
    live_bytes: int = 0


class Steps(dict[Pointer, Step]):
    """Holds the steps that led to checkpoints, and counts their bytes."""

    size = 0

    def __setitem__(self, pointer: Pointer, step: Step) -> None:
        super().__setitem__(pointer, step)
        self.size += _STEP_BYTES + sum(map(_weigh, step.before.messages))


class ThreadMemory:
    """Holds what one scope has read of one namespace of a thread.

    It has no lock, since a reader that hangs must not hold up the others. All that OS threads add
    to it at the same time is true, whichever of them comes last.
    """

    def __init__(self, era: Hashable) -> None:
        self.era, self.read_at = era, time.monotonic()
        self.seconds = 0.0
        """This is the longest time that a use of it has taken."""
        self.records: Sequence[Compaction] = ()
        self.record_bytes = 0
        self.found: dict[Source, Recovered] = {}
        self.found_bytes = 0
        self.steps = Steps()
        self.indexes: dict[Hashable, GrowingIndex] = {}
        self.oldest: dict[Hashable, tuple[datetime, Pointer]] = {}
        """This names the oldest snapshot that was read from each source."""
        self.moment = Moment(None)

    @property
    def size(self) -> int:
        """Estimates its bytes."""
        indexes = sum(one.size for one in list(self.indexes.values()))
        messages = self.found_bytes + self.moment.live_bytes + self.steps.size
        return messages + self.record_bytes + indexes

    def discard(self) -> None:
        """Leaves it whole for those who are still reading it."""


class RememberingReader(ThreadReader):
    """Reads one thread at one head. What it returns is shared, so hand out only copies of that."""

    def __init__(
        self, reader: ThreadReader, thread_id: str, memory: ThreadMemory, stamp: Hashable
    ) -> None:
        super().__init__(reader.store, reader.sources)
        self.record_log, self.thread_id, self._memory = reader.record_log, thread_id, memory
        if (moment := memory.moment).stamp != stamp:
            moment = memory.moment = Moment(stamp)
        self._moment = moment

    @property
    def has_transcript(self) -> bool:
        """Tells whether a whole transcript was read at this head."""
        return self._moment.transcript is not None

    def open_index(self, name: Hashable) -> GrowingIndex:
        return self._memory.indexes.setdefault(name, GrowingIndex())

    def read_transcript(
        self, thread_id: str, pointer: Pointer
    ) -> tuple[ThreadRecords, list[Recovered]]:
        if thread_id != self.thread_id:
            return super().read_transcript(thread_id, pointer)
        if (kept := self._moment.transcript) is None or kept[0] != pointer:
            kept = pointer, *super().read_transcript(thread_id, pointer)
            live = (one.message for one in kept[2] if one.source.summary_id is None)
            self._moment.live_bytes = sum(map(_weigh, filter(None, live)))
            self._moment.transcript = kept
        return kept[1:]

    def load_records(self, thread_id: str) -> ThreadRecords:
        if thread_id != self.thread_id:
            return super().load_records(thread_id)
        records = self._memory.records = self._load_later_records(self._memory.records)
        self._memory.record_bytes = _SOURCE_BYTES * sum(len(one.sources) for one in records)
        return ThreadRecords(records)

    def find(self, wanted: Sequence[Wanted]) -> list[Recovered]:
        if not wanted or wanted[0].record.thread_id != self.thread_id:
            return super().find(wanted)
        found, missed = self._memory.found, self._moment.missed
        known = [found.get(one.source) or missed.get(one.source) for one in wanted]
        unknown = [one for one, its in zip(wanted, known, strict=True) if its is None]
        results = super().find(unknown)
        for one, result in zip(unknown, results, strict=True):
            # What a new record names may still be on its way, and a summary may yet take effect.
            is_final = result.message is not None or not (one.is_summary or is_recent(one.record))
            (found if is_final else missed)[one.source] = result
        self._memory.found_bytes += sum(_weigh(one.message) for one in results)
        new = iter(results)
        return [its or next(new) for its in known]

    def open_branch(self, source: MessageSource, thread_id: str, head: Snapshot) -> Branch:
        if thread_id != self.thread_id:
            return super().open_branch(source, thread_id, head)
        return Branch(source, thread_id, head, self._memory.steps, self._note_read)

    def _note_read(self, source: MessageSource, snapshot: Snapshot) -> None:
        oldest, name = self._memory.oldest, _name(source)
        if name not in oldest or snapshot.created_at < oldest[name][0]:
            oldest[name] = snapshot.created_at, snapshot.pointer

    def _load_later_records(self, known: Sequence[Compaction]) -> list[Compaction]:
        """Reads every record again, since a later one can supersede it, but not its sources."""
        records = self.record_log.records(self.thread_id, known[-1].sequence if known else 0)
        if [one.summary_id for one in records[: len(known)]] != [one.summary_id for one in known]:
            return self.record_log.records(self.thread_id)
        earlier = zip(records, known, strict=False)
        renewed = (new.model_copy(update={"sources": old.sources}) for new, old in earlier)
        return [*renewed, *records[len(known) :]]


@contextmanager
def remember(
    cache: BoundedCache,
    reader: ThreadReader,
    thread_id: str,
    namespace: str = "",
    lifetime: Callable[[float], float] | None = None,
) -> Iterator[RememberingReader]:
    """Yields a reader that has what the cache holds of a thread, as far as that is still true.

    `lifetime` gives the greatest age of a memory that took so many seconds to fill.
    """
    chain, erasures = reader.record_log.read_state(thread_id)
    cache.note_erasures(reader.store.location, erasures)
    stamps = reader.read_stamps(thread_id, namespace)
    era = chain and chain.chain_id, tuple(map(bool, stamps))

    def is_usable(memory: ThreadMemory) -> bool:
        age = time.monotonic() - memory.read_at
        if memory.era != era or (lifetime and age >= lifetime(memory.seconds)):
            return False
        # Pruning and expiry take the oldest snapshots first, and leave the head as it is.
        oldest = ((one, memory.oldest.get(_name(one))) for one in reader.sources_of(thread_id))
        return all(source.stamp(thread_id, its[1]) for source, its in oldest if its)

    key = Key(reader.record_log.scope, thread_id, ("messages", namespace))
    memory, started = cache.open(key, lambda: ThreadMemory(era), is_usable), time.monotonic()
    try:
        yield RememberingReader(reader, thread_id, memory, (chain, stamps))
    finally:
        memory.seconds = max(memory.seconds, time.monotonic() - started)
        cache.evict()


def _name(source: MessageSource) -> Hashable:
    """Tells a source from the others, whichever view of it a scope is given."""
    return source.location, source.is_fallback


def _weigh(message: BaseMessage | None) -> int:
    parts = filter(None, vars(message).values()) if message else ()
    return _MESSAGE_BYTES + _BYTES_PER_CHARACTER * sum(len(str(part)) for part in parts)
