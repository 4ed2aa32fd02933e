"""Records the compactions that are in the checkpoints but not in the store."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from langchain_core.messages import BaseMessage

from contextsage.analysis.analyzer import Analyzer
from contextsage.marks import is_derived, mark_of, ordinals_of
from contextsage.messages import role_of
from contextsage.records import Compaction, Location, Problem, ProblemKind, Role
from contextsage.recovery.checkpoints import Checkpoints, Pointer, Snapshot
from contextsage.recovery.ledger import Ledger
from contextsage.recovery.library import Library, as_live
from contextsage.recovery.results import Backfill
from contextsage.recovery.rounds import Progress, each_thread
from contextsage.recovery.survey import Appearance, Change, Survey, change_between, name_of
from contextsage.steps import Steps, blocking
from contextsage.summary.rebuild import rebuild_entry
from contextsage.summary.sites import Site

_NO_STEP_BEFORE = (
    "the checkpoint before it is missing: checkpoints were pruned, "
    'or the run used durability="exit"'
)
_NO_SOURCES = "it replaced no message here: it came into the thread ready-made"


def backfill(
    library: Library,
    thread_id: str | None,
    progress: Progress | None,
    identifier_patterns: Iterable[str | re.Pattern[str]] | None,
) -> Steps[Backfill]:
    """See `Recovery.backfill`."""
    checkpoints = library.needed_checkpoints("backfill")
    analyzer = Analyzer(identifier_patterns=identifier_patterns)

    def fill(name: str) -> Steps[Backfill]:
        ledger = yield from library.ledger(name)
        return (yield from _Filler(library, checkpoints, analyzer, name, ledger).fill())

    names = {thread_id} if thread_id is not None else (yield from checkpoints.thread_ids())
    results = yield from each_thread(names, fill, progress)
    return Backfill(
        threads=sum(result.threads for result in results),
        records=sum(result.records for result in results),
        problems=tuple(problem for result in results for problem in result.problems),
    )


class _Filler:
    """Backfills one thread. Each record is a transaction, so a run that was stopped resumes."""

    def __init__(
        self,
        library: Library,
        checkpoints: Checkpoints,
        analyzer: Analyzer,
        thread_id: str,
        ledger: Ledger,
    ) -> None:
        self._library, self._checkpoints, self._analyzer = library, checkpoints, analyzer
        self._thread_id, self._ledger = thread_id, ledger

    def fill(self) -> Steps[Backfill]:
        survey = Survey()
        yield from self._checkpoints.scan(self._thread_id, survey.visit)
        records, problems = 0, []
        for appearance in survey.appearances():
            if (yield from blocking(self._record_of, appearance.message)):
                continue
            if obstacle := (yield from self._rebuild(appearance)):
                problems.append(
                    Problem(
                        kind=ProblemKind.UNRECORDED,
                        thread_id=self._thread_id,
                        summary_id=appearance.message.id or None,
                        detail=obstacle,
                    )
                )
            else:
                records += 1
        return Backfill(
            threads=int(bool(survey.parents)), records=records, problems=tuple(problems)
        )

    def _rebuild(self, appearance: Appearance) -> Steps[str | None]:
        """Records the compaction, or says why it cannot."""
        obstacle = _NO_SOURCES
        for place in appearance.places:
            step = yield from self._step_to(place)
            if step is None:
                obstacle = _NO_STEP_BEFORE
            elif change := change_between(*step, name_of(appearance.message)):
                yield from blocking(self._append, *step, change)
                return None
        return obstacle

    def _step_to(self, place: Pointer) -> Steps[tuple[Snapshot, Snapshot] | None]:
        after = yield from self._checkpoints.load(self._thread_id, place)
        if after is None:
            return None
        if after.parent is None:
            return (after._replace(messages=(), pending={}), after) if after.is_first else None
        before = yield from self._checkpoints.load(self._thread_id, after.parent)
        # Across several steps some sources would be unknown, and their facts would seem invented.
        return (before, after) if before and after.follows(before) else None

    def _append(self, before: Snapshot, after: Snapshot, change: Change) -> None:
        key = self._library.journal.fingerprinter(create=True)
        history = before.messages
        sources = [history[position] for position in change.positions]
        mark = mark_of(change.made)
        entry = rebuild_entry(
            self._analyzer,
            key,
            history=history,
            positions=change.positions,
            made=change.made,
            after=change.after,
            ordinals=ordinals_of(history) if mark else self._ordinals(history),
            site=Site(self._thread_id, Location.CHECKPOINT, *before.pointer),
            generation=mark.generation if mark else self._generation(history),
            created_at=after.created_at,
            sourced=partial(self._sourced, sources),
        )
        self._library.journal.append([entry])
        self._ledger.add(
            self._library.store.compaction(entry.compaction.summary_id, self._thread_id)
        )

    def _record_of(self, message: BaseMessage) -> Compaction | None:
        if not self._ledger.records:
            return None
        digest = self._library.journal.fingerprinter().digest(message).hex()
        return self._ledger.record_of(message.id, digest)

    def _generation(self, history: Sequence[BaseMessage]) -> int:
        summaries = [message for message in history if role_of(message) is Role.SUMMARY]
        known = (self._record_of(summary) or mark_of(summary) for summary in summaries)
        return 1 + max((one.generation if one else 1 for one in known), default=0)

    def _ordinals(self, history: Sequence[BaseMessage]) -> list[int]:
        """Counts on from the last source of another summarizer's summary, where that is known."""
        ordinals = ordinals_of(history)
        for position, message in enumerate(history[:-1]):
            foreign = is_derived(message) and mark_of(message) is None
            if foreign and (record := self._record_of(message)):
                gap = ordinals[position + 1] - max(one.ordinal for one in record.sources) - 1
                ordinals[position + 1 :] = [ordinal - gap for ordinal in ordinals[position + 1 :]]
        return ordinals

    def _sourced(self, sources: Sequence[BaseMessage], fact_ids: Collection[bytes]) -> set[bytes]:
        """The facts that this branch held earlier.

        The store may already have later records, in which the agent repeats an invention.
        """
        candidates = self._library.journal.sourced(self._thread_id, fact_ids)
        if not candidates:
            return candidates
        key = self._library.journal.fingerprinter()
        earlier = self._ledger.ancestors(as_live(sources, key))
        return {
            fact_id
            for fact_id in candidates
            for trace in self._library.store.trace(fact_id.hex(), self._thread_id)
            if any(mention.summary_id in earlier for mention in trace.mentions)
        }
