"""Records the compactions that are in the checkpoints but not in the store."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from langchain_core.messages import BaseMessage

from contextsage.analysis.analyzer import Analyzer
from contextsage.analysis.passages import Passage
from contextsage.marks import is_derived, mark_of, ordinals_of
from contextsage.messages import role_of
from contextsage.records import Compaction, Location, Problem, ProblemKind, Role
from contextsage.recovery.changes import Change, change_behind, change_of
from contextsage.recovery.ledger import Ledger
from contextsage.recovery.library import ALWAYS, Library, as_live
from contextsage.recovery.results import Backfill
from contextsage.recovery.rounds import Progress, each_thread
from contextsage.recovery.survey import Survey
from contextsage.steps import Steps, blocking
from contextsage.summary.passages import passage_of
from contextsage.summary.rebuild import rebuild_entry
from contextsage.summary.sites import Site


def backfill(
    library: Library,
    thread_id: str | None,
    progress: Progress | None,
    identifier_patterns: Iterable[str | re.Pattern[str]] | None,
) -> Steps[Backfill]:
    """See `Recovery.backfill`."""
    analyzer = Analyzer(identifier_patterns=identifier_patterns)

    def fill(name: str) -> Steps[Backfill]:
        ledger = yield from library.ledger(name)
        # A sweep over all threads must not undo an erasure.
        since = (yield from library.recorded_since(name)) if thread_id is None else ALWAYS
        return (yield from _Filler(library, analyzer, name, ledger).fill(since))

    names = yield from library.thread_ids("backfill", thread_id)
    results = yield from each_thread(names, fill, progress)
    return Backfill(
        threads=sum(result.threads for result in results),
        records=sum(result.records for result in results),
        problems=tuple(problem for result in results for problem in result.problems),
    )


@dataclass(frozen=True)
class _Filler:
    """Backfills one thread. Each record is a transaction, so a run that was stopped resumes."""

    library: Library
    analyzer: Analyzer
    thread_id: str
    ledger: Ledger

    def fill(self, since: datetime) -> Steps[Backfill]:
        survey, checkpoints = Survey(), self.library.checkpoints
        evictions = yield from self.library.evictions(self.thread_id, since)
        problems: list[Problem] = []
        recorded = len(self.ledger.records)
        for eviction in evictions:
            if not (yield from blocking(self._record_of, eviction.summary)):
                problems += yield from self._take(eviction.summary, change_of(eviction))
        if checkpoints:
            yield from checkpoints.scan(self.thread_id, survey.visit)
            for appearance in survey.appearances(since):
                if not (yield from blocking(self._record_of, appearance.message)):
                    change = yield from change_behind(appearance, checkpoints, self.thread_id)
                    problems += yield from self._take(appearance.message, change)
        return Backfill(
            threads=int(bool(survey.parents or evictions)),
            records=len(self.ledger.records) - recorded,
            problems=tuple(problems),
        )

    def _take(self, made: BaseMessage, change: Change | str) -> Steps[list[Problem]]:
        """Records the change, or says why not."""
        if not isinstance(change, str):
            yield from blocking(self._append, change)
            return []
        kind, summary_id = ProblemKind.UNRECORDED, made.id or None
        return [Problem(kind=kind, thread_id=self.thread_id, summary_id=summary_id, detail=change)]

    def _append(self, change: Change) -> None:
        key = self.library.journal.fingerprinter(create=True)
        history, pointer = change.history, change.pointer
        sources = [history[position] for position in change.positions]
        site = Site(self.thread_id, Location.STORAGE)
        if pointer:
            site = Site(self.thread_id, Location.CHECKPOINT, *pointer)
        mark = mark_of(change.made)
        entry = rebuild_entry(
            self.analyzer,
            key,
            history=history,
            positions=change.positions,
            made=change.made,
            after=change.after,
            ordinals=ordinals_of(history) if mark else self._ordinals(history),
            site=site,
            generation=mark.generation if mark else self._generation(history),
            created_at=change.made_at,
            sourced=partial(self._sourced, sources),
            read=self._passage,
        )
        self.library.journal.append([entry])
        self.ledger.add(self.library.store.compaction(entry.compaction.summary_id, self.thread_id))

    def _record_of(self, message: BaseMessage) -> Compaction | None:
        if not self.ledger.records:
            return None
        digest = self.library.journal.fingerprinter().digest(message).hex()
        return self.ledger.record_of(message.id, digest)

    def _passage(self, message: BaseMessage) -> Passage:
        """Another summarizer's summary does not carry its inventions, so its record names them."""
        passage = passage_of(message)
        foreign = passage.role is Role.SUMMARY and mark_of(message) is None
        if not (foreign and (record := self._record_of(message))):
            return passage
        facts = self.library.store.compaction(record.summary_id, self.thread_id).facts
        spans = [fact.summary_span for fact in facts if fact.summary_span]
        return passage._replace(unsourced=[passage.text[start:end] for start, end in spans])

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
        candidates = self.library.journal.sourced(self.thread_id, fact_ids)
        if not candidates:
            return candidates
        key = self.library.journal.fingerprinter()
        earlier = self.ledger.ancestors(as_live(sources, key))
        return {
            fact_id
            for fact_id in candidates
            for trace in self.library.store.trace(fact_id.hex(), self.thread_id)
            if any(mention.summary_id in earlier for mention in trace.mentions)
        }
