"""Joins the store's records with the content that the message sources hold."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from contextsage.errors import NotFoundError
from contextsage.formats.fingerprints import KeySet
from contextsage.formats.marks import is_derived
from contextsage.lineage import ThreadRecords, describe_summary, list_live
from contextsage.records import Compaction, Location, Source
from contextsage.recovery.branch import Branch
from contextsage.recovery.locate import MessageLocator, Wanted
from contextsage.recovery.results import MessageStatus, Recovered
from contextsage.recovery.transcript import Transcript
from contextsage.search.growing import GrowingIndex
from contextsage.sources.base import MessageSource, Pointer, Snapshot
from contextsage.sources.withheld import Withheld
from contextsage.store import ProvenanceStore
from contextsage.store.internal import RecordLog, TimedRecordLog

_UNRECORDED = "It has no record, so it stands for the messages that it replaced. Run backfill."
_SHARED = (
    "The checkpoints are withheld from this scope, because a run of the thread had another value "
    "for its label."
)


class History(NamedTuple):
    """Holds the snapshot that a transcript ends with. It has no `source` if its start is lost."""

    source: MessageSource | None
    head: Snapshot | None

    @property
    def messages(self) -> Sequence[BaseMessage]:
        """Returns the messages that nothing has replaced."""
        return self.head.messages if self.head else ()


class ThreadReader:
    """Reads the messages of any thread. It keeps nothing between calls.

    If several of `sources` have a thread's history, the first one's is used.
    """

    def __init__(
        self, store: ProvenanceStore, sources: Sequence[MessageSource], *, timed: bool = False
    ) -> None:
        self.store, self.sources = store, sources
        self.record_log = TimedRecordLog(store) if timed else RecordLog(store)

    def sources_of(self, thread_id: str) -> Sequence[MessageSource]:
        """Returns the sources as the store's scope may see them for this thread.

        A source knows no tenants. It is read only if a record in the scope says that the thread's
        messages are there, which a primitive that is merely given the thread's ID cannot say.
        """
        scope = self.record_log.scope
        if not scope.is_limited:
            return self.sources
        recorded = self.record_log.locations(thread_id)
        if recorded and not scope.owned:
            return self.sources
        named = set(recorded.values())

        def admit(source: MessageSource) -> MessageSource:
            if not (
                source.location in named or (source.is_fallback and Location.CHECKPOINT in named)
            ):
                return Withheld(source)
            if source.is_shared(thread_id, dict(scope.owned)):
                return Withheld(source, _SHARED)
            return source.limit_to(recorded)

        return list(map(admit, self.sources))

    def read_stamps(self, thread_id: str, namespace: str) -> tuple[Hashable, ...]:
        """Names the thread's head in each source, with None for a source that has none."""
        head = Pointer(namespace, None)
        return tuple(source.stamp(thread_id, head) for source in self.sources_of(thread_id))

    def read_replaced(self, record: Compaction) -> list[Recovered]:
        """Returns the messages that a compaction replaced, an earlier summary included."""
        return self.find([Wanted(source, record) for source in record.sources])

    def read_lineage(self, record: Compaction) -> list[Recovered]:
        """Returns the original messages behind a compaction, through all generations."""
        records = self.load_records(record.thread_id)
        if record.summary_id not in records.by_id:  # the thread was erased since it was read
            records.add(record)
        return self._read_originals(records, records.list_parts(record), ())

    def read_summary(self, record: Compaction) -> Recovered:
        """Returns the message that a compaction made."""
        return self.read_summaries([record], self.load_records(record.thread_id))[0]

    def read_summaries(
        self, makers: Sequence[Compaction], records: ThreadRecords
    ) -> list[Recovered]:
        """Returns the messages that some of the thread's `records` made."""
        return self.find(_want_summaries(makers, records))

    def read_compactions(
        self, records: ThreadRecords
    ) -> dict[str, tuple[Recovered, list[Recovered]]]:
        """Returns each record's summary and sources, on every branch, by summary ID."""
        sources = [Wanted(source, record) for record in records for source in record.sources]
        found = self.find([*_want_summaries(list(records), records), *sources])
        rest = iter(found[len(records) :])
        return {
            record.summary_id: (summary, [next(rest) for _ in record.sources])
            for record, summary in zip(records, found, strict=False)
        }

    def read_transcript(
        self, thread_id: str, pointer: Pointer
    ) -> tuple[ThreadRecords, list[Recovered]]:
        """Returns the thread's records, and the uncompacted conversation that led to a snapshot."""
        history, namespace = self.open_history(thread_id, pointer), pointer.namespace
        # Read after the history, since a summary is recorded before it is saved.
        records = self.load_records(thread_id)
        listed = self.list_led_to(records, history, namespace)
        found = self.read_listed(records, listed, history.messages)
        if history.source and history.head:
            found = self._complete(thread_id, found, records, history.source, history.head)
        else:
            transcript = self._begin_transcript(found, records, namespace)
            transcript.add_recorded(None, None)
            found = transcript.entries
        if pointer.checkpoint_id is not None:
            return records, found
        if not (earlier := records.list_unrelated(namespace, [one.source for one in found])):
            return records, found
        # The thread began anew after its checkpoints expired. An abandoned branch would have some.
        places = (one for one in self.sources_of(thread_id) if one.location is Location.CHECKPOINT)
        times = (snapshot.created_at for one in places for snapshot in one.scan(thread_id))
        began_at = min(times, default=None)
        lost = (one for one in earlier if began_at is None or one.created_at < began_at)
        before = [one for its in lost for one in self._read_originals(records, its.sources, ())]
        return records, before + found

    def open_history(self, thread_id: str, pointer: Pointer) -> History:
        """Loads the snapshot that a transcript ends with."""
        remnant = None
        for source in self.sources_of(thread_id):
            if head := source.load(thread_id, pointer):
                if not source.is_truncated(thread_id, head):
                    return History(source, head)
                remnant = head
        if remnant is None and pointer.checkpoint_id is not None:
            raise NotFoundError(
                f"thread {thread_id!r} has no checkpoint {pointer.checkpoint_id!r} "
                f"in the namespace {pointer.namespace!r}"
            )
        return History(None, remnant)

    def list_led_to(self, records: ThreadRecords, history: History, namespace: str) -> list[Source]:
        """Lists a history's messages with the originals in place of its summaries."""
        live = self.list_live(history.messages, records)
        if history.source is None:
            # No history leads back to the records, so they alone must tell what came before.
            known = records.list_last_known(namespace)
            return records.list_originals(known) + records.list_originals(live)
        copies = history.head.side.copies if history.head and history.head.side else ()
        return records.list_originals(one for one in live if one.position not in copies)

    def open_branch(self, source: MessageSource, thread_id: str, head: Snapshot) -> Branch:
        """Returns the way back from a checkpoint."""
        return Branch(source, thread_id, head)

    def open_index(self, name: Hashable) -> GrowingIndex:
        """Returns an index. A reader that keeps things has one for each `name` of a use."""
        return GrowingIndex()

    def restore(
        self, thread_id: str, history: Sequence[BaseMessage], namespace: str
    ) -> list[Recovered]:
        """Returns a running graph's history with the originals in place of its summaries."""
        records = self.load_records(thread_id)
        found = self._read_originals(records, self.list_live(history, records), history)
        # An agent waits for this, so a thread that its own summaries account for is left at that.
        is_doubtful = records.list_detached(namespace) or not any(map(is_derived, history))
        for source in self.sources_of(thread_id) if is_doubtful else ():
            if head := source.load(thread_id, Pointer(namespace, None)):
                return self._complete(thread_id, found, records, source, head)
        return found

    def _complete(
        self,
        thread_id: str,
        found: Sequence[Recovered],
        records: ThreadRecords,
        source: MessageSource,
        head: Snapshot,
    ) -> list[Recovered]:
        if source.location is not Location.CHECKPOINT:
            return list(found)
        transcript = self._begin_transcript(found, records, head.pointer.namespace)
        transcript.note_covered(head)
        transcript.look_back(self.open_branch(source, thread_id, head))
        return transcript.entries

    def _begin_transcript(
        self, found: Sequence[Recovered], records: ThreadRecords, namespace: str
    ) -> Transcript:
        read_originals = partial(self._read_originals, records)
        return Transcript(found, records, self.load_keys(records), read_originals, namespace)

    def load_records(self, thread_id: str) -> ThreadRecords:
        """Loads all the thread's records."""
        return ThreadRecords(self.record_log.records(thread_id))

    def load_keys(self, records: ThreadRecords) -> KeySet | None:
        """Loads the keys that the records were made with. Without records there may be none."""
        return self.record_log.keys() if records else None

    def list_live(self, history: Sequence[BaseMessage], records: ThreadRecords) -> list[Source]:
        """Lists the messages of a history as a record would describe them."""
        return list_live(history, self.load_keys(records), records)

    def find(self, wanted: Sequence[Wanted]) -> list[Recovered]:
        """Looks for messages of one thread, and returns a result for each."""
        if not wanted:
            return []
        thread_id, keys = wanted[0].record.thread_id, self.record_log.keys()
        sources = self.sources_of(thread_id)
        return MessageLocator(thread_id, keys, sources, self._note_read).find(wanted)

    def read_listed(
        self, records: ThreadRecords, originals: Sequence[Source], history: Sequence[BaseMessage]
    ) -> list[Recovered]:
        """Returns a result for each original. Those that are live are in the `history`."""
        listed = [(one, records.replacer_of(one)) for one in originals]
        replaced = iter(self.find([Wanted(source, record) for source, record in listed if record]))
        results = []
        for source, record in listed:
            if record:
                found = next(replaced)
            else:
                message = history[source.position]
                found = Recovered(source=source, status=MessageStatus.RECOVERED, message=message)
            if source.derived and not found.reason:
                found = found.model_copy(update={"reason": _UNRECORDED})
            results.append(found)
        return results

    def _read_originals(
        self, records: ThreadRecords, start: Sequence[Source], history: Sequence[BaseMessage]
    ) -> list[Recovered]:
        return self.read_listed(records, records.list_originals(start), history)

    def _note_read(self, source: MessageSource, snapshot: Snapshot) -> None:
        """Is told of each snapshot in which a message was looked for."""


def _want_summaries(makers: Sequence[Compaction], records: ThreadRecords) -> list[Wanted]:
    """Describes the message that each of `makers` made.

    A record cannot name the checkpoint of its own summary, but a later one that replaced it does.
    """
    replacers = {
        made.summary_id: Wanted(
            source.model_copy(update={"digest": made.summary_digest}), record, made
        )
        for record in records
        if record.location is Location.CHECKPOINT
        for source in record.sources
        if source.derived and (made := records.record_of(source.message_id, source.digest))
    }
    return [
        replacers.get(record.summary_id) or Wanted(describe_summary(record), record)
        for record in makers
    ]
