"""Erases a thread's messages together with its records."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import filterfalse

from contextsage._util.erasure_listeners import announce_erasure
from contextsage.formats.labels import Labels, read_labels
from contextsage.records import Location
from contextsage.recovery.reader import ThreadReader
from contextsage.sources.base import MessageSource
from contextsage.store.erase import Eraser

_RECEIPT_FIELDS = {Location.CHECKPOINT: "checkpoints_deleted", Location.STORAGE: "storage_deleted"}


def make_eraser(
    reader: ThreadReader, places: Collection[Location] = tuple(_RECEIPT_FIELDS)
) -> Eraser:
    """Returns an eraser that also deletes what the reader's sources hold in these places."""

    # Once a thread's records are gone, they no longer show which sources a scope may touch.
    @lru_cache(maxsize=1)
    def list_sources(thread_id: str) -> Sequence[MessageSource]:
        return [one for one in reader.sources_of(thread_id) if one.location in places]

    def erase_content(thread_id: str) -> dict[str, bool]:
        deleted: dict[str, bool] = {}
        for source in list_sources(thread_id):
            field = _RECEIPT_FIELDS[source.location]
            deleted[field] = source.erase(thread_id) or deleted.get(field, False)
        return deleted

    has_any = any(source.location in places for source in reader.sources)
    return reader.record_log.make_eraser(erase_content if has_any else None)


def find_unrecorded(reader: ThreadReader, labels: Labels) -> set[str]:
    """Finds the threads whose runs had the labels, though they may never have been compacted."""
    if not (wanted := read_labels(labels)) or reader.record_log.scope.is_limited:
        return set()

    def is_anothers(thread_id: str) -> bool:
        """The records overrule a run's metadata, which a client may have set."""
        records = reader.record_log.records(thread_id)
        return any(
            one.labels.get(name, its) != its for one in records for name, its in wanted.items()
        )

    found = set[str]().union(*(source.find_threads(wanted) for source in reader.sources))
    return set(filterfalse(is_anothers, found))


def prune_unrecorded(reader: ThreadReader, older_than: timedelta, dry_run: bool) -> int:
    """Erases the old copies of the threads that have no records, and counts those threads."""
    if reader.record_log.scope.is_limited:
        return 0
    count, now = 0, datetime.now(UTC)
    for source in (one for one in reader.sources if one.is_fallback):
        for thread_id in source.list_threads():
            if reader.record_log.locations(thread_id):
                continue
            if all(now - one.created_at > older_than for one in source.scan(thread_id)):
                count += dry_run or _erase_copies(source, thread_id)
    return count


def _erase_copies(source: MessageSource, thread_id: str) -> bool:
    try:
        return source.erase(thread_id)
    finally:  # a part may be gone even after a failure
        announce_erasure(thread_id)
