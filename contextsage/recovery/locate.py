"""Looks for recorded messages, and accepts only those that match their digests."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.config import get_config

from contextsage.formats.fingerprints import KeySet
from contextsage.formats.messages import list_forms, role_of
from contextsage.lineage import SUMMARY_POSITION, is_detached
from contextsage.records import Compaction, CompactionKind, Location, Source
from contextsage.recovery.results import MessageStatus, Recovered
from contextsage.sources.base import MessageSource, Pointer, Snapshot

# By default LangGraph writes a checkpoint while the next steps already run.
WRITE_PAUSES_SECONDS = (0.02, 0.05, 0.1, 0.3)
_RECENT = timedelta(seconds=30)

_TRIMMED = "There is none: the messages were removed without a summary."
_ALTERED = "A different message is kept in its place: it was edited, or the checkpoint was changed."
_NOT_GIVEN = "It is kept in a place that Recovery was not given."
_NOT_GIVEN_BY_LOCATION = {
    Location.CHECKPOINT: "Recovery was given no checkpointer.",
    Location.STORAGE: "It was kept in a LangGraph store, and Recovery was given no storage.",
    Location.LOG: "It is in a coding agent's log, and Recovery was given no logs.",
    Location.NOWHERE: "It was compacted with no checkpointer or storage, so nothing kept it.",
}

_Missing = dict[str | None, dict[str, list[Source]]]


class Wanted(NamedTuple):
    """Pairs a message's description with the record that says where to look first."""

    source: Source
    record: Compaction
    maker: Compaction | None = None
    """For a summary that `record` replaced, this is the record that made it."""

    @property
    def is_summary(self) -> bool:
        """Says whether this is the message that the record made, and not one that it replaced."""
        return self.source.position == SUMMARY_POSITION

    @property
    def needs_no_id(self) -> bool:
        """Says whether its digest alone must do to find it."""
        is_unnamed = self.source.derived or self.source.message_id is None
        return is_unnamed and is_detached(self.record)

    @property
    def exists(self) -> bool:
        """Says whether there ever was such a message. A trim makes none."""
        return not (self.is_summary and self.record.kind is CompactionKind.TRIM)


class MessageLocator:
    """Makes one search of one thread. It loads a snapshot once, and scans a place at most once.

    A `Source` is a record's description of a message, so a `MessageSource` is a `place` here.
    """

    def __init__(
        self,
        thread_id: str,
        keys: KeySet,
        places: Sequence[MessageSource],
        on_read: Callable[[MessageSource, Snapshot], None] = lambda *_: None,
    ) -> None:
        self._on_read = on_read
        self._thread_id, self._keys, self._places = thread_id, keys, places
        self._found: dict[Source, BaseMessage] = {}
        self._altered: set[Source] = set()
        self._seen: dict[MessageSource, set[Pointer]] = defaultdict(set)
        self._has_fallback = any(place.is_fallback for place in places)
        self._pauses = list(WRITE_PAUSES_SECONDS) if _is_inside_a_run() else []

    def find(self, wanted: Sequence[Wanted]) -> list[Recovered]:
        """Returns a result for each of `wanted`, in the same order."""
        for place in self._places:
            self._look_where_recorded(place, wanted)
            if place.is_fallback:
                made = [Wanted(one.source, one.maker) for one in wanted if one.maker]
                self._look_where_recorded(place, made)
        for place in self._places:
            if place.keeps_copies and (missing := self._filter_missing(wanted)):
                self._look_everywhere(place, missing)
        return [self._build_result(one) for one in wanted]

    def _look_where_recorded(self, place: MessageSource, wanted: Sequence[Wanted]) -> None:
        groups: dict[Pointer, list[Wanted]] = defaultdict(list)
        for one in self._filter_missing(wanted):
            if pointer := place.locate(one.record, summary=one.is_summary):
                groups[pointer].append(one)
        for pointer, group in groups.items():
            self._look_in_snapshot(place, pointer, group)

    def _filter_missing(self, wanted: Iterable[Wanted]) -> list[Wanted]:
        return [one for one in wanted if one.exists and one.source not in self._found]

    def _look_in_snapshot(
        self, place: MessageSource, pointer: Pointer, group: Sequence[Wanted]
    ) -> None:
        snapshot = place.load(self._thread_id, pointer)
        recent = is_recent(group[0].record)
        while snapshot is None and recent and self._pauses:
            time.sleep(self._pauses.pop(0))
            snapshot = place.load(self._thread_id, pointer)
        if snapshot:
            self._note_seen(place, snapshot)
            self._look_at_positions(snapshot.held, [one.source for one in group])
            self._look_by_digest(snapshot.held, group)

    def _look_everywhere(self, place: MessageSource, wanted: Sequence[Wanted]) -> None:
        missing = _group_by_id_and_digest(one.source for one in wanted)
        unnamed = [one for one in wanted if one.needs_no_id]
        for snapshot in place.scan(self._thread_id):
            self._note_seen(place, snapshot)
            self._look_among(snapshot.held, missing)
            self._look_by_digest(snapshot.held, unnamed)
            if not missing or (unnamed and not self._filter_missing(wanted)):
                break

    def _note_seen(self, place: MessageSource, snapshot: Snapshot) -> None:
        self._seen[place].add(snapshot.pointer)
        self._on_read(place, snapshot)

    def _look_by_digest(self, held: Sequence[BaseMessage], wanted: Sequence[Wanted]) -> None:
        """A side summary has no ID, a node may reuse one, and a caller may have dropped one."""
        missing = [one for one in self._filter_missing(wanted) if one.needs_no_id]
        may_be_wrapped = any(one.source.derived and not one.record.backfilled for one in missing)
        forms = (form for one in held for form in list_forms(one)) if may_be_wrapped else held
        by_digest: dict[str, BaseMessage] = {}
        for form in forms if missing else ():
            for digest in self._keys.digests(form):
                by_digest.setdefault(digest, form)
        sources = (one.source for one in missing if one.source.digest in by_digest)
        self._found |= {source: by_digest[source.digest] for source in sources}

    def _look_at_positions(self, held: Sequence[BaseMessage], sources: Iterable[Source]) -> None:
        """Tries each source's own position first, which tells equal messages without IDs apart."""
        moved = []
        for source in sources:
            message = held[source.position] if 0 <= source.position < len(held) else None
            if message is None or (message.id or None) not in (None, source.message_id):
                moved.append(source)
            elif source.digest in self._keys.digests(message):
                self._found[source] = message
            else:
                moved.append(source)
                if source.message_id is None and role_of(message) is source.role:
                    self._altered.add(source)
        if moved:
            self._look_among(held, _group_by_id_and_digest(moved))

    def _look_among(self, messages: Iterable[BaseMessage], missing: _Missing) -> None:
        """Matches messages by ID and digest, and removes what it finds from `missing`."""
        for message in messages:
            message_id = message.id or None
            if (versions := missing.get(message_id)) is None:
                continue
            for digest in self._keys.digests(message):
                self._found.update(dict.fromkeys(versions.pop(digest, ()), message))
            if not versions:
                del missing[message_id]
            elif message_id:
                self._altered.update(source for same in versions.values() for source in same)

    def _build_result(self, wanted: Wanted) -> Recovered:
        source = wanted.source
        if not wanted.exists:
            return Recovered(source=source, status=MessageStatus.UNAVAILABLE, reason=_TRIMMED)
        if (message := self._found.get(source)) is not None:
            return Recovered(source=source, status=MessageStatus.RECOVERED, message=message)
        if source in self._altered:
            return Recovered(source=source, status=MessageStatus.ALTERED, reason=_ALTERED)
        reason = self._explain_loss(wanted)
        if self._has_fallback and wanted.record.location is Location.CHECKPOINT:
            reason += " The storage has no copy."
        return Recovered(source=source, status=MessageStatus.UNAVAILABLE, reason=reason)

    def _explain_loss(self, wanted: Wanted) -> str:
        record = wanted.record
        for place in self._places:
            if place.location is record.location:
                return place.explain_loss(record, self._seen[place], summary=wanted.is_summary)
        return _NOT_GIVEN_BY_LOCATION.get(record.location, _NOT_GIVEN)


def is_recent(record: Compaction) -> bool:
    """Tells whether the checkpoint that a record names may not have been written yet."""
    return datetime.now(UTC) - record.created_at < _RECENT


def _group_by_id_and_digest(sources: Iterable[Source]) -> _Missing:
    groups: _Missing = {}
    for source in sources:
        groups.setdefault(source.message_id, {}).setdefault(source.digest, []).append(source)
    return groups


def _is_inside_a_run() -> bool:
    try:
        get_config()
    except RuntimeError:
        return False
    return True
