"""Cuts a transcript into pages, newest first, and reads only the messages of the page.

The records say which messages a transcript has and in which order, unless some left the history
with no summary in their place. Only then is the whole transcript read, and the cache keeps it.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from contextsage.errors import ConfigurationError
from contextsage.formats.marks import is_derived, ordinals_of
from contextsage.lineage import ThreadRecords, is_detached
from contextsage.records import CompactionKind, Location, Page, Source
from contextsage.recovery.logged import has_log, read_unfolded
from contextsage.recovery.memory import RememberingReader
from contextsage.recovery.reader import History
from contextsage.recovery.results import Recovered, copy_messages
from contextsage.recovery.transcript import has_nothing_to_add
from contextsage.sources.base import Pointer
from contextsage.store.queries.history import OrdinalRange
from contextsage.store.queries.paging import PageRequest

_NAME = "this thread's transcript"
_TAG_BYTES = 8
_WIDEST_RANGE = 500
_LOST_PLACE = (
    "cursor names a message that is not in this transcript: the thread was erased or went on "
    "from an earlier checkpoint, the cursor is another branch's, or a summary that has no record "
    "replaced the message. Run backfill for the last of these, or start again without the cursor"
)


class _Place(NamedTuple):
    """Names the oldest message of a page. A compaction changes none of this that it relies on."""

    thread_tag: bytes
    id_tag: bytes
    ordinal: int
    repeat: int
    """Counts the earlier messages with this ID and ordinal."""
    is_gap: int
    """A gap drops out of the transcript once it lies further back than the search for gaps goes."""


class _Listing(NamedTuple):
    """Lists consecutive messages of a transcript."""

    sources: Sequence[Source]
    read: Callable[[slice], Sequence[Recovered]]
    has_start: bool = True


class Pager:
    """Reads one page. It checks its arguments before anything is read."""

    def __init__(
        self, thread_id: str, pointer: Pointer, limit: int | None, cursor: str | None
    ) -> None:
        self._thread_id, self._pointer = thread_id, pointer
        self._thread_tag = _tag(f"{pointer.namespace}\0{thread_id}")
        self._request = request = PageRequest(_NAME, limit, cursor, (bytes, bytes, int, int, int))
        self._before = _Place(*request.after) if request.after else None
        if self._before and self._before.thread_tag != self._thread_tag:
            raise ConfigurationError("cursor belongs to another thread or namespace")

    def read(self, reader: RememberingReader) -> Page[Recovered]:
        """Returns copies of the last messages before the cursor, in the order said."""
        limit = self._request.limit
        for listing in self._list(reader):
            end = self._find_end(listing.sources)
            if end is not None and (listing.has_start or (limit and end > limit)):
                return self._cut(listing, end)
        raise ConfigurationError(_LOST_PLACE)

    def _cut(self, listing: _Listing, end: int) -> Page[Recovered]:
        def build(newest_first: Sequence[int]) -> list[Recovered]:
            return copy_messages(listing.read(slice(newest_first[-1], end)))

        def name(at: int) -> _Place:
            its = listing.sources[at]
            alike = (one for one in listing.sources[:at] if one.ordinal == its.ordinal)
            repeat = sum(one.message_id == its.message_id for one in alike)
            is_gap = its.summary_id is None and listing.read(slice(at, at + 1))[0].message is None
            return _Place(self._thread_tag, _tag(its.message_id), its.ordinal, repeat, int(is_gap))

        return self._request.build_page(range(end - 1, -1, -1), name, build)

    def _list(self, reader: RememberingReader) -> Iterator[_Listing]:
        """Yields ever longer listings, of which the last is the whole transcript."""
        if not reader.has_transcript:
            history = reader.open_history(self._thread_id, self._pointer)
            if _is_told_by_records(reader, history):
                yield from self._list_recorded(reader, history)
        _, entries = read_unfolded(reader, self._thread_id, self._pointer)
        yield _Listing([one.source for one in entries], entries.__getitem__)

    def _list_recorded(self, reader: RememberingReader, history: History) -> Iterator[_Listing]:
        thread_id, namespace = self._thread_id, self._pointer.namespace
        is_logged = has_log(reader, thread_id)

        def make_listing(listed: Sequence[Source], has_start: bool) -> _Listing:
            read = partial(reader.read_listed, records, history=history.messages)
            return _Listing(listed, lambda part: read(listed[part]), has_start)

        for wanted in () if is_logged else self._choose_ranges(history):
            records = ThreadRecords(reader.record_log.records_of_range(thread_id, wanted))
            if not _is_in_order(reader, records, history, namespace):
                break
            led_to = reader.list_led_to(records, history, namespace)
            listed = [one for one in led_to if wanted.holds(one.ordinal)]
            if _are_all_reached(records, led_to) and not any(one.derived for one in listed):
                yield make_listing(listed, has_start=wanted.first == 0)
        records = reader.load_records(thread_id)
        listed = reader.list_led_to(records, history, namespace)
        if not (
            any(map(is_detached, records))
            or records.list_unrelated(namespace, listed)
            # A log knows what a summary without a record replaced.
            or (is_logged and any(one.derived for one in listed))
        ):
            yield make_listing(listed, has_start=True)

    def _choose_ranges(self, history: History) -> Iterator[OrdinalRange]:
        """Yields the ranges of ordinals that may hold the page. Ordinals seldom have gaps."""
        if history.source is None or not (limit := self._request.limit):
            return
        ordinals = ordinals_of(history.messages)
        last = self._before.ordinal if self._before else None
        top = max(ordinals, default=0) + 1 if last is None else last
        for width in (limit + 1, 4 * limit):
            if width <= _WIDEST_RANGE:
                live = zip(history.messages, ordinals, strict=True)
                ids = [one.id for one, at in live if one.id and top - width <= at <= top]
                yield OrdinalRange(max(top - width, 0), last, ids)

    def _find_end(self, sources: Sequence[Source]) -> int | None:
        if (place := self._before) is None:
            return len(sources)

        def list_named(places: Sequence[int]) -> list[int]:
            return [at for at in places if _tag(sources[at].message_id) == place.id_tag]

        same = list_named([at for at, one in enumerate(sources) if one.ordinal == place.ordinal])
        if 0 <= place.repeat < len(same):
            return same[place.repeat]
        # Another system's summary, or a gap that has come to light, moves the ordinals.
        has_id = place.id_tag != _tag(None)
        if moved := list_named(range(len(sources) if has_id else 0)):
            return min(moved, key=lambda at: abs(sources[at].ordinal - place.ordinal))
        if has_id and not place.is_gap:
            return None
        return next((at for at, one in enumerate(sources) if one.ordinal >= place.ordinal), None)


def _is_told_by_records(reader: RememberingReader, history: History) -> bool:
    """Tells whether the checkpoints have nothing to add to what the history's summaries name."""
    source, head = history.source, history.head
    if source is None or head is None or source.location is not Location.CHECKPOINT:
        return True
    if head.side or not any(map(is_derived, head.messages)):
        return False
    return has_nothing_to_add(reader.open_branch(source, reader.thread_id, head))


def _is_in_order(
    reader: RememberingReader, records: ThreadRecords, history: History, namespace: str
) -> bool:
    """Tells whether a range of ordinals is a stretch of the transcript, whatever lies outside."""
    keys = reader.load_keys(records)
    is_uniform = len({one.location for one in records}) <= 1 and all(
        keys and one.key_id == keys.current.key_id and not is_detached(one) for one in records
    )
    return is_uniform and records.is_one_line(namespace, {one.id for one in history.messages})


def _are_all_reached(records: ThreadRecords, led_to: Sequence[Source]) -> bool:
    """A record that was written late may be reached only through one that was not loaded."""
    reached = {one.summary_id for one in led_to}
    return all(
        record.summary_id in reached or all(one.derived for one in record.sources)
        for record in records
        if not (record.superseded or record.kind is CompactionKind.EXTRACTION)
    )


def _tag(name: str | None) -> bytes:
    """Shortens an ID. No content goes into a cursor, not even hashed."""
    return hashlib.sha256((name or "").encode("utf-8", "replace")).digest()[:_TAG_BYTES]
