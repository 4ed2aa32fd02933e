"""Puts back into a transcript the messages for which no summary in the history stands.

Trims and side summaries leave nothing in the history that leads to their records. So the branch's
checkpoints are read backwards, which also shows the messages that vanished without any record.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from langchain_core.messages import BaseMessage

from contextsage.formats.fingerprints import KeySet
from contextsage.formats.messages import canonical_bytes
from contextsage.lineage import ThreadRecords, is_detached, list_live
from contextsage.records import Compaction, Role, Source
from contextsage.recovery.branch import Branch, Step
from contextsage.recovery.results import MessageStatus, Recovered
from contextsage.sources.base import Snapshot

LOOK_BACK = 4_000
"""After this many messages' worth of checkpoints with nothing amiss, the search for gaps ends."""

_GAP = "It left the history at {}, and no record explains that. Run backfill."

ReadOriginals = Callable[[Sequence[Source], Sequence[BaseMessage]], list[Recovered]]
"""Recovers the originals behind sources, of which the live ones are in the given history."""


class Transcript:
    """Completes what the summaries of one history lead to."""

    def __init__(
        self,
        found: Sequence[Recovered],
        records: ThreadRecords,
        keys: KeySet | None,
        read_originals: ReadOriginals,
        namespace: str,
    ) -> None:
        self._records, self._keys, self._read_originals = records, keys, read_originals
        self._waiting = records.list_detached(namespace)
        self._owed = list(self._waiting)
        self._entries = self._drop_summaries(found)
        self._present = {_name(one.source) for one in self._entries}
        self._listed = {one.source for one in self._entries}
        self._has_grown = False

    @property
    def entries(self) -> list[Recovered]:
        """Lists the messages in the order said, with ordinals that rise."""
        if not self._has_grown:
            return self._entries
        entries, ordinal = [], -1
        for entry in self._entries:
            ordinal = max(ordinal + 1, entry.source.ordinal)
            source = entry.source.model_copy(update={"ordinal": ordinal})
            entries.append(entry.model_copy(update={"source": source}))
        return entries

    def note_covered(self, head: Snapshot) -> None:
        """Names the record of each message that stays in the list though a summary replaced it."""
        covered = set(head.side.covered if head.side else ())
        for at, entry in enumerate(self._entries if covered else ()):
            is_covered = entry.source.summary_id is None and entry.source.position in covered
            if is_covered and (
                source := self._records.find_replaced(entry.source, None, self._listed)
            ):
                self._listed.add(source)
                self._entries[at] = entry.model_copy(update={"source": source})
        # A message without an ID must not be added again from its record.
        self._listed.update(
            one for its in self._waiting if covered for one in its.sources if not self._lacks(one)
        )

    def look_back(self, branch: Branch) -> None:
        """Reads the branch's checkpoints, as far back as something may be missing."""
        after, budget = branch.head, float(LOOK_BACK)
        while after.parent:
            if budget < 0 and not self._is_owed(after):
                if not self._lacks_start(branch):
                    return
                budget = math.inf
            if (step := branch.step_back(after)) is None:
                break
            before = step.before
            if not after.follows(before):
                self.add_recorded(before.pointer.checkpoint_id, after.pointer.checkpoint_id)
            budget -= step.cost
            if step.vanished:
                self._add_vanished(step, branch.source.describe(after.pointer))
                budget = max(budget, LOOK_BACK)
            after = before
        if not after.is_first:
            self.add_recorded(None, after.pointer.checkpoint_id)
            self._add_unrecorded_side(after)

    def add_recorded(self, since: str | None, until: str | None) -> None:
        """Adds what the records between two checkpoints name, for a stretch that has none."""
        for record in reversed(self._waiting):
            made_at = record.checkpoint_id or ""
            if (since is None or since < made_at) and (until is None or made_at < until):
                lacking = list(self._list_lacking(record))
                self._insert(self._find_front(), self._read_originals(lacking, ()))

    def _add_unrecorded_side(self, oldest: Snapshot) -> None:
        """Lets a side summary stand for messages that went with the earlier checkpoints."""
        if oldest.side and not oldest.side.covered:
            history = [oldest.side.message]
            [source] = list_live(history, self._keys, self._records)
            if not self._records.mark_summaries(history, self._keys):
                self._insert(self._find_front(), self._read_originals([source], history))

    def _add_vanished(self, step: Step, place: str) -> None:
        """Puts each run of vanished messages in front of the message that followed it."""
        before, vanished, _ = step
        said = before.without_copies
        run: list[Recovered] = []
        summaries = self._records.mark_summaries(said, self._keys)
        for source, message in zip(list_live(said, self._keys, self._records), said, strict=True):
            if source.position in summaries:
                continue
            replaced = self._records.find_replaced(source, before.pointer[1], self._listed)
            # A summary may have been written over it, under its ID.
            if source.position in vanished or (replaced and message.id and self._lacks(source)):
                run += self._restore(source, replaced, said, place)
            elif run and (at := self._find(message)) is not None:
                self._insert(at, run)
                run = []
        stayed = (one for at, one in reversed(list(enumerate(said))) if at not in vanished)
        places = (self._find(one) for one in (stayed if run else ()))
        self._insert(next((at + 1 for at in places if at is not None), 0), run)

    def _restore(
        self, source: Source, replaced: Source | None, said: Sequence[BaseMessage], place: str
    ) -> list[Recovered]:
        message = said[source.position]
        if message.id and not self._lacks(source):
            return []
        if source.derived:
            originals = self._read_originals([source], said)
            return [one for one in originals if self._lacks(one.source)]
        if replaced is None:
            reason = _GAP.format(place)
            return [Recovered(source=source, status=MessageStatus.UNAVAILABLE, reason=reason)]
        if replaced in self._listed:
            return []
        self._listed.add(replaced)
        self._present.add(_name(source))
        return [Recovered(source=replaced, status=MessageStatus.RECOVERED, message=message)]

    def _insert(self, at: int, entries: Sequence[Recovered]) -> None:
        self._entries[at:at] = entries
        self._present.update(_name(one.source) for one in entries)
        self._listed.update(one.source for one in entries)
        self._has_grown |= bool(entries)

    def _find(self, message: BaseMessage) -> int | None:
        content = None if message.id else canonical_bytes(message)
        for at, entry in enumerate(self._entries):
            if message.id and message.id == (
                entry.message.id if entry.message else entry.source.message_id
            ):
                return at
            if content and entry.message and canonical_bytes(entry.message) == content:
                return at
        return None

    def _find_front(self) -> int:
        return len(list(takewhile(lambda one: one.source.role is Role.SYSTEM, self._entries)))

    def _lacks(self, source: Source) -> bool:
        return _name(source) not in self._present

    def _list_lacking(self, record: Compaction) -> Iterator[Source]:
        for source in record.sources:
            if source.derived:
                maker = self._records.record_of(source.message_id, source.digest)
                if maker and is_detached(maker):  # it has its own turn
                    continue
            if self._lacks(source) if source.message_id else source not in self._listed:
                yield source

    def _is_owed(self, snapshot: Snapshot) -> bool:
        """Tells whether a record from before the snapshot names a message that is still missing."""
        newest = snapshot.pointer.checkpoint_id or ""
        owed = self._owed
        while owed and not (
            (owed[-1].checkpoint_id or "") < newest
            and any(self._lacks(one) for one in owed[-1].sources if not one.derived)
        ):
            owed.pop()
        return bool(owed)

    def _lacks_start(self, branch: Branch) -> bool:
        """Tells whether the thread's first words may be gone, with no summary in their place."""
        if any(one.source.derived or one.source.summary_id for one in self._entries):
            return False
        first = branch.source.load_start(branch.thread_id, branch.head.pointer.namespace)
        return first is None or any(self._find(one) is None for one in first.without_copies)

    def _drop_summaries(self, found: Sequence[Recovered]) -> list[Recovered]:
        """Leaves out the live messages that are a record's summary, and so were never said."""
        live = [one for one in found if one.message and one.source.summary_id is None]
        history = [one.message for one in live if one.message]
        dropped = {id(live[at]) for at in self._records.mark_summaries(history, self._keys)}
        return [one for one in found if id(one) not in dropped]


def has_nothing_to_add(branch: Branch) -> bool:
    """Tells whether `look_back` would leave alone a history whose summaries are all marked."""
    after, budget = branch.head, LOOK_BACK
    while after.parent and budget >= 0 and (step := branch.step_back(after)):
        if step.vanished:
            return False
        after, budget = step.before, budget - step.cost
    return after.side is None


def _name(source: Source) -> tuple[str | None, str]:
    return source.message_id, source.digest
