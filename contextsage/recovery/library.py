"""Answers from the store's records joined with the content that is kept elsewhere."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.store.base import BaseStore

from contextsage.errors import ConfigurationError, NotFoundError
from contextsage.fingerprints import Fingerprinter
from contextsage.marks import is_derived, ordinals_of
from contextsage.messages import role_of
from contextsage.records import Compaction, CompactionKind, Location, Role, Source
from contextsage.recovery.archive import Eviction, load_evictions, load_window
from contextsage.recovery.checkpoints import Checkpoints, Pointer, Snapshot
from contextsage.recovery.excerpts import excerpts_around
from contextsage.recovery.finder import SUMMARY_POSITION, Finder, Wanted
from contextsage.recovery.ledger import Ledger, Listed, sources_of
from contextsage.recovery.ranking.words import Span
from contextsage.recovery.results import Excerpt, MessageStatus, Recovered
from contextsage.steps import Steps, blocking
from contextsage.store import ProvenanceStore
from contextsage.store.journal import Journal

ALWAYS = datetime.min.replace(tzinfo=UTC)

_UNRECORDED = "It has no record, so it stands for the messages that it replaced. Run backfill."


class Contents(NamedTuple):
    """The messages of one compaction."""

    summary: Recovered
    sources: list[Recovered]


class Library:
    """The logic of `Recovery`, as steps. It keeps nothing between calls."""

    def __init__(
        self, store: ProvenanceStore, checkpoints: Checkpoints | None, storage: BaseStore | None
    ) -> None:
        self.store, self.checkpoints, self.storage = store, checkpoints, storage
        self.journal = Journal(store)

    def messages(
        self, summary_id: str, thread_id: str | None, lineage: bool = False
    ) -> Steps[list[Recovered]]:
        """See `Recovery.messages`."""
        record = yield from blocking(self.store.compaction, summary_id, thread_id)
        if not lineage:
            return (yield from self.find([Wanted(source, record) for source in record.sources]))
        ledger = yield from self.ledger(record.thread_id)
        return (yield from self._originals(ledger, sources_of(record), ()))

    def summary(self, summary_id: str, thread_id: str | None) -> Steps[Recovered]:
        """See `Recovery.summary`."""
        record = yield from blocking(self.store.compaction, summary_id, thread_id)
        ledger = yield from self.ledger(record.thread_id)
        return (yield from self.find(_summaries([record], ledger)))[0]

    def contents(self, thread_id: str) -> Steps[dict[str, Contents]]:
        """The messages of all the thread's records, on every branch, by summary ID."""
        return (yield from self.contents_of((yield from self.ledger(thread_id))))

    def contents_of(self, ledger: Ledger) -> Steps[dict[str, Contents]]:
        """`contents`, for records that are loaded already."""
        records = list(ledger.records.values())
        sources = [Wanted(source, record) for record in records for source in record.sources]
        found = yield from self.find([*_summaries(records, ledger), *sources])
        rest = iter(found[len(records) :])
        return {
            record.summary_id: Contents(summary, [next(rest) for _ in record.sources])
            for record, summary in zip(records, found, strict=False)
        }

    def fact(self, text: str, thread_id: str) -> Steps[list[Excerpt]]:
        """See `Recovery.fact`."""
        traces = yield from blocking(self.store.trace, text, thread_id)
        spans: dict[tuple[str, int], set[Span]] = defaultdict(set)
        for mention in (mention for trace in traces for mention in trace.mentions):
            spans[mention.summary_id, mention.position].add((mention.start, mention.end))
        if not spans:
            return []
        ledger = yield from self.ledger(thread_id)
        # Two branches can each have replaced the same message.
        distinct = {
            (source.message_id or source.ordinal, source.digest): Wanted(source, record)
            for record in reversed(ledger.records.values())
            for source in record.sources
            if (record.summary_id, source.position) in spans
        }
        wanted = sorted(distinct.values(), key=lambda one: one.source.ordinal)
        return [
            excerpt
            for (source, record), found in zip(wanted, (yield from self.find(wanted)), strict=True)
            for excerpt in excerpts_around(found, spans[record.summary_id, source.position])
        ]

    def transcript(
        self, thread_id: str, checkpoint_id: str | None = None, checkpoint_ns: str = ""
    ) -> Steps[list[Recovered]]:
        """See `Recovery.transcript`."""
        pointer = Pointer(checkpoint_ns, checkpoint_id)
        head = (yield from self.checkpoints.load(thread_id, pointer)) if self.checkpoints else None
        if head and not (yield from self._is_severed(thread_id, head)):
            return (yield from self.restored(thread_id, head.messages))
        if head is None and checkpoint_id is not None:
            raise NotFoundError(
                f"thread {thread_id!r} has no checkpoint {checkpoint_id!r} "
                f"in the namespace {checkpoint_ns!r}"
            )
        if self.storage is not None and not checkpoint_ns:
            window = yield from load_window(self.storage, thread_id)
            if window:
                return (yield from self.restored(thread_id, window.messages))
        ledger = yield from self.ledger(thread_id)
        history = head.messages if head else ()
        live = as_live(history, (yield from self.key_of(ledger)))
        replaced = yield from self._originals(ledger, ledger.last_known(checkpoint_ns), ())
        return replaced + (yield from self._originals(ledger, live, history))

    def restored(self, thread_id: str, history: Sequence[BaseMessage]) -> Steps[list[Recovered]]:
        """`history`, which is the thread's at some point, as if it had never been compacted."""
        # Read after the history, since a summary is recorded before it is saved.
        ledger = yield from self.ledger(thread_id)
        live = yield from blocking(as_live, history, (yield from self.key_of(ledger)))
        return (yield from self._originals(ledger, live, history))

    def ledger(self, thread_id: str) -> Steps[Ledger]:
        """The thread's records."""
        return Ledger((yield from blocking(self.journal.records, thread_id)))

    def key_of(self, ledger: Ledger) -> Steps[Fingerprinter | None]:
        """The key that the records were made with. A store that has none may have no key yet."""
        return (yield from blocking(self.journal.fingerprinter)) if ledger.records else None

    def thread_ids(self, action: str, named: str | None) -> Steps[set[str]]:
        """The threads for an `action` that compares the records with what is kept."""
        if self.checkpoints is None and self.storage is None:
            raise ConfigurationError(f"{action} needs a checkpointer, or a window's storage")
        if named is not None:
            return {named}
        # The storage hashes thread IDs, so only the records can name a window's thread.
        recorded = yield from blocking(self.store.threads, limit=None)
        saved = (yield from self.checkpoints.thread_ids()) if self.checkpoints else set()
        return saved | {thread.thread_id for thread in recorded}

    def recorded_since(self, thread_id: str) -> Steps[datetime]:
        """Erasure leaves the checkpoints, and the summaries in them are meant to have no record."""
        return (yield from blocking(self.journal.erased_at, thread_id)) or ALWAYS

    def evictions(self, thread_id: str, since: datetime) -> Steps[list[Eviction]]:
        """The compactions of the thread's sliding window, if it has one, from `since` on."""
        kept = [] if self.storage is None else (yield from load_evictions(self.storage, thread_id))
        return [eviction for eviction in kept if eviction.saved_at >= since]

    def find(self, wanted: Sequence[Wanted]) -> Steps[list[Recovered]]:
        """Looks for messages of one thread."""
        if not wanted:
            return []
        key = yield from blocking(self.journal.fingerprinter)
        finder = Finder(wanted[0].record.thread_id, key, self.checkpoints, self.storage)
        return (yield from finder.find(wanted))

    def _is_severed(self, thread_id: str, head: Snapshot) -> Steps[bool]:
        """Whether the checkpoint may have lost its summary with the pruned ones it builds on."""
        if not (self.checkpoints and head.replayed) or any(map(is_derived, head.messages)):
            return False
        return (yield from self.checkpoints.lacks_ancestors(thread_id, head))

    def _originals(
        self, ledger: Ledger, start: Sequence[Listed], history: Sequence[BaseMessage]
    ) -> Steps[list[Recovered]]:
        listed = yield from blocking(ledger.originals, start)
        wanted = [Wanted(source, record) for source, record in listed if record]
        replaced = iter((yield from self.find(wanted)))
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


def as_live(history: Sequence[BaseMessage], key: Fingerprinter | None) -> list[Listed]:
    """Describes messages that nothing has replaced."""
    return [
        Listed(
            Source(
                summary_id=None,
                message_id=message.id or None,
                role=role_of(message),
                position=position,
                ordinal=ordinal,
                digest=key.digest(message).hex() if key else "",
                shown=False,
                derived=is_derived(message),
            ),
            None,
        )
        for position, (message, ordinal) in enumerate(
            zip(history, ordinals_of(history), strict=True)
        )
    ]


def _summaries(records: Sequence[Compaction], ledger: Ledger) -> list[Wanted]:
    """The message that each record made. A later record that replaced it says where it is."""
    replacers = {
        made.summary_id: Wanted(source.model_copy(update={"digest": made.summary_digest}), record)
        for record in ledger.records.values()
        if record.location is Location.CHECKPOINT
        for source in record.sources
        if source.derived and (made := ledger.record_of(source.message_id, source.digest))
    }
    return [replacers.get(record.summary_id) or _unreplaced(record) for record in records]


def _unreplaced(record: Compaction) -> Wanted:
    first = record.sources[0] if record.sources else None
    source = Source(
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
    return Wanted(source, record)
