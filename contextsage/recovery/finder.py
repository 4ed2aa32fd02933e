"""Looks for recorded messages, and accepts only those that match their digests."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.config import get_config
from langgraph.store.base import BaseStore

from contextsage.fingerprints import Fingerprinter
from contextsage.messages import role_of
from contextsage.records import Compaction, Location, Source
from contextsage.recovery.archive import load_eviction
from contextsage.recovery.checkpoints import Checkpoints, Pointer, Snapshot
from contextsage.recovery.results import MessageStatus, Recovered
from contextsage.steps import Steps, pause

# By default LangGraph writes a checkpoint while the next steps already run.
WRITE_PAUSES_SECONDS = (0.02, 0.05, 0.1, 0.3)
_RECENT = timedelta(seconds=30)

SUMMARY_POSITION = -1
"""Stands for the position of a summary that no record has replaced."""

_ALTERED = "A different message is kept in its place: it was edited, or the checkpoint was changed."
_NO_CHECKPOINTER = "Recovery was given no checkpointer."
_NO_STORAGE = "A sliding window kept it in a LangGraph store, and Recovery was given no storage."
_NOT_IN_STORAGE = "The storage does not hold it: it was deleted or expired, or this is another one."
_NEVER_KEPT = "It was compacted with no checkpointer or storage, so nothing kept it."
_NO_THREAD = (
    "The checkpointer has nothing of this thread: the agent ran with none or with another one, "
    "or the thread was deleted."
)
_NO_CHECKPOINT = (
    "Its checkpoint is missing and no other holds it: checkpoints were pruned, "
    'or the run used durability="exit".'
)
_NOT_IN_CHECKPOINT = (
    "Its checkpoint no longer holds it: that was changed, or builds on ones that were pruned."
)
_NO_EFFECT = "No checkpoint holds it: it never took effect, or its checkpoints were pruned."


class Wanted(NamedTuple):
    """A message, and the record that says where to look first."""

    source: Source
    record: Compaction


def pointer_of(record: Compaction) -> Pointer:
    """The checkpoint that holds a record's sources."""
    return Pointer(record.checkpoint_ns, record.checkpoint_id)


class Finder:
    """One search of one thread. It reads a checkpoint once, and scans the thread at most once."""

    def __init__(
        self,
        thread_id: str,
        key: Fingerprinter,
        checkpoints: Checkpoints | None,
        storage: BaseStore | None,
    ) -> None:
        self._thread_id, self._key = thread_id, key
        self._checkpoints, self._storage = checkpoints, storage
        self._found: dict[Source, BaseMessage] = {}
        self._altered: set[Source] = set()
        self._existing: set[Pointer] = set()
        self._pauses = list(WRITE_PAUSES_SECONDS) if _inside_a_run() else []

    def find(self, wanted: Sequence[Wanted]) -> Steps[list[Recovered]]:
        """A result for each of `wanted`."""
        evictions: dict[str, list[Source]] = defaultdict(list)
        checkpointed: dict[Pointer, list[Wanted]] = defaultdict(list)
        for one in wanted:
            source, record = one
            if record.location is Location.STORAGE:
                evictions[record.summary_id].append(source)
            elif source.position == SUMMARY_POSITION:
                checkpointed[Pointer(record.checkpoint_ns, None)].append(one)
            elif record.location is Location.CHECKPOINT:
                checkpointed[pointer_of(record)].append(one)
        if self._storage is not None:
            for summary_id, sources in evictions.items():
                yield from self._look_in_eviction(self._storage, summary_id, sources)
        if self._checkpoints is not None:
            for pointer, group in checkpointed.items():
                yield from self._look_in_checkpoint(self._checkpoints, pointer, group)
            if missing := [source for source, _ in wanted if source not in self._found]:
                yield from self._look_everywhere(self._checkpoints, missing)
        return [self._result(source, record) for source, record in wanted]

    def _look_in_eviction(
        self, storage: BaseStore, summary_id: str, sources: Sequence[Source]
    ) -> Steps[None]:
        if eviction := (yield from load_eviction(storage, self._thread_id, summary_id)):
            self._look_at({**eviction.sources, SUMMARY_POSITION: eviction.summary}, sources)

    def _look_in_checkpoint(
        self, checkpoints: Checkpoints, pointer: Pointer, group: Sequence[Wanted]
    ) -> Steps[None]:
        snapshot = yield from checkpoints.load(self._thread_id, pointer)
        recent = datetime.now(UTC) - group[0].record.created_at < _RECENT
        while snapshot is None and recent and self._pauses:
            yield from pause(self._pauses.pop(0))
            snapshot = yield from checkpoints.load(self._thread_id, pointer)
        if snapshot:
            self._existing.add(snapshot.pointer)
            self._look_at(dict(enumerate(snapshot.held)), [source for source, _ in group])

    def _look_everywhere(self, checkpoints: Checkpoints, sources: Iterable[Source]) -> Steps[None]:
        missing = _by_name(sources)

        def visit(snapshot: Snapshot) -> bool:
            self._existing.add(snapshot.pointer)
            self._look_among(snapshot.held, missing)
            return not missing

        return checkpoints.scan(self._thread_id, visit)

    def _look_at(self, places: Mapping[int, BaseMessage], sources: Iterable[Source]) -> None:
        """Tries each source's own position, which tells equal messages without IDs apart."""
        moved = []
        for source in sources:
            message = places.get(source.position)
            if message is None or (message.id or None) not in (None, source.message_id):
                moved.append(source)
            elif self._digest(message) == source.digest:
                self._found[source] = message
            else:
                moved.append(source)
                if source.message_id is None and role_of(message) is source.role:
                    self._altered.add(source)
        if moved:
            self._look_among(places.values(), _by_name(moved))

    def _look_among(
        self, messages: Iterable[BaseMessage], missing: dict[str | None, dict[str, list[Source]]]
    ) -> None:
        """Moves what it finds out of `missing`."""
        for message in messages:
            message_id = message.id or None
            if (versions := missing.get(message_id)) is None:
                continue
            for source in versions.pop(self._digest(message), ()):
                self._found[source] = message
            if not versions:
                del missing[message_id]
            elif message_id:
                self._altered.update(source for same in versions.values() for source in same)

    def _digest(self, message: BaseMessage) -> str:
        return self._key.digest(message).hex()

    def _result(self, source: Source, record: Compaction) -> Recovered:
        if (message := self._found.get(source)) is not None:
            return Recovered(source=source, status=MessageStatus.RECOVERED, message=message)
        if source in self._altered:
            return Recovered(source=source, status=MessageStatus.ALTERED, reason=_ALTERED)
        reason = self._likely_cause(source, record)
        return Recovered(source=source, status=MessageStatus.UNAVAILABLE, reason=reason)

    def _likely_cause(self, source: Source, record: Compaction) -> str:
        if record.location is Location.NOWHERE:
            return _NEVER_KEPT
        if record.location is Location.STORAGE:
            return _NO_STORAGE if self._storage is None else _NOT_IN_STORAGE
        if self._checkpoints is None:
            return _NO_CHECKPOINTER
        if not self._existing:
            return _NO_THREAD
        if source.position == SUMMARY_POSITION:
            return _NO_EFFECT
        return _NOT_IN_CHECKPOINT if pointer_of(record) in self._existing else _NO_CHECKPOINT


def _by_name(sources: Iterable[Source]) -> dict[str | None, dict[str, list[Source]]]:
    """By ID, then by digest."""
    named: dict[str | None, dict[str, list[Source]]] = {}
    for source in sources:
        named.setdefault(source.message_id, {}).setdefault(source.digest, []).append(source)
    return named


def _inside_a_run() -> bool:
    try:
        get_config()
    except RuntimeError:
        return False
    return True
