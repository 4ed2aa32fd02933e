"""Records the compactions that the message sources show but the store lacks."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial
from itertools import chain

from langchain_core.messages import BaseMessage

from contextsage._util.steps import run
from contextsage._util.workers import stop_if_cancelled
from contextsage.analysis.analyzer import Analyzer
from contextsage.analysis.claims.inventions import Inventions
from contextsage.analysis.passages import read_passages
from contextsage.errors import NotFoundError
from contextsage.formats.marks import is_derived, mark_of, ordinals_of, read_stated_ordinals
from contextsage.formats.messages import content_text, role_of
from contextsage.ingest.removals import Branch, list_unexplained, read_removal
from contextsage.ingest.survey import Survey
from contextsage.lineage import Identity, ThreadRecords, identify, list_live
from contextsage.pipeline.observed import ObservedCompaction, record_observed
from contextsage.pipeline.prepare import SourceLocation
from contextsage.pipeline.record import Recorder
from contextsage.pipeline.run import Pipeline
from contextsage.records import Compaction, Fact, Problem, ProblemKind, Role
from contextsage.sources.base import MessageSource, Pointer
from contextsage.store import ProvenanceStore
from contextsage.store.append import OutOfScopeError
from contextsage.store.internal import Epoch, RecordLog
from contextsage.store.queries.traces import may_be_origin
from contextsage.tokens import estimate_tokens

_Observe = Callable[[], ObservedCompaction | str]


class ThreadBackfill:
    """Backfills one thread. Each record is a transaction, so a run that was stopped can resume.

    Attributes:
        found: Says whether any source had the thread.
        added: Counts the records that were added.
        problems: Lists the summaries that stay unrecorded, each with the reason.
    """

    def __init__(
        self,
        store: ProvenanceStore,
        analyzer: Analyzer,
        thread_id: str,
        label_names: Sequence[str] = (),
    ) -> None:
        self.found, self.added = False, 0
        self.problems: list[Problem] = []
        self._store, self._record_log, self._thread_id = store, RecordLog(store), thread_id
        self._keys, self._epoch = self._record_log.keys_and_epoch(thread_id)
        self._label_names = label_names
        recorder = Recorder(store, "raise", epoch=self._epoch.number)
        self._pipeline = Pipeline(analyzer, estimate_tokens, recorder)
        self._records = ThreadRecords(self._record_log.records(thread_id))
        self._unrecorded: dict[Identity, Problem] = {}
        self._survey: Survey | None = None
        self._inventions: dict[Identity, Sequence[str]] = {}

    def read(self, sources: Iterable[MessageSource], *, skip_erased: bool) -> None:
        """Records the compactions that have no records, or only those since the last erasure."""
        for source in (one.open_reading() for one in sources):
            survey = self._survey = Survey(source, self._thread_id)
            for snapshot in source.scan(self._thread_id):
                survey.add(snapshot)
                self.found = True
            epoch = self._epoch if skip_erased else Epoch()
            for message, pointers in survey.list_appearances(epoch):
                self._add(message, cache(partial(survey.observe, message, pointers)))
            self._add_removals(survey, epoch)
        # A later source may have shown what an earlier one could not.
        self.problems = [
            one for name, one in self._unrecorded.items() if name not in self._records.by_id
        ]

    def record(self, observed: ObservedCompaction) -> None:
        """Sends one compaction through the pipeline, with what the thread's records know of it."""
        stop_if_cancelled()
        keys = self._keys = self._record_log.keys(create=True)
        history, positions, mark = observed.history, observed.positions, mark_of(observed.made)
        if not (mark or observed.ordinals):
            observed = observed._replace(ordinals=self._infer_ordinals(history))
        steps = record_observed(
            self._pipeline,
            observed,
            # Derived from the content, so that a second backfill finds the first one's record.
            observed.made.id or keys.digests(observed.made)[0],
            generation=mark.generation if mark else self._infer_generation(history),
            inventions={
                at: found for at in positions if (found := self._list_inventions(history[at]))
            },
            find_sourced=partial(self._find_sourced, observed),
            label_names=self._label_names,
        )
        recorded = run(steps).drafts[0].mark
        stored = self._record_log.record(self._thread_id, recorded.summary_id)
        self.added += recorded.summary_id not in self._records.by_id
        self._records.add(stored)

    def _add(self, made: BaseMessage, observe: _Observe) -> None:
        try:
            if not self._find_record(made):
                if isinstance(observed := observe(), str):
                    self._note_problem(made, observed)
                else:
                    self.record(observed)
            self._carry_inventions(made, observe)
        except NotFoundError:  # its record was refused, or erased at once
            self._note_problem(made, "its thread was erased")
        except OutOfScopeError as error:
            self._note_problem(made, str(error))

    def _add_removals(self, survey: Survey, epoch: Epoch) -> None:
        branches: dict[Pointer, Branch] = {}
        for removal in survey.list_removals():
            before, after = removal.before, removal.after
            known = (
                branches[one] for one in survey.list_ancestors(before.pointer) if one in branches
            )
            inherited = (one for one in reversed(branches.values()) if one.leads_to(before))
            if (branch := next(chain(known, inherited), None)) is None:
                branch = Branch() if survey.has_start(before.pointer) else Branch.resume(before)
            observed, branch = read_removal(removal, branch)
            is_new = epoch.includes(None, after.created_at) and list_unexplained(
                removal, self._records, self._keys
            )
            if is_new or self._find_record(observed.made):
                self._add(observed.made, partial(_give, observed))
            summary = self._name_as_recorded(branch.summary)
            branches[after.pointer] = branch._replace(summary=summary)

    def _name_as_recorded(self, summary: BaseMessage | None) -> BaseMessage | None:
        """The graph itself or a subgraph may have recorded the summary, under another ID."""
        if summary is None or self._find_record(summary):
            return summary
        recorded = self._records.mark_summaries([summary], self._keys).get(0)
        return summary.model_copy(update={"id": recorded.id}) if recorded else summary

    def _note_problem(self, made: BaseMessage, detail: str) -> None:
        kind, summary_id = ProblemKind.UNRECORDED, made.id or None
        problem = Problem(
            kind=kind, thread_id=self._thread_id, summary_id=summary_id, detail=detail
        )
        self._unrecorded.setdefault(identify(made), problem)

    def _find_record(self, message: BaseMessage) -> Compaction | None:
        return self._records.find_maker(message, self._keys)

    def _carry_inventions(self, made: BaseMessage, observe: _Observe) -> None:
        """Notes the inventions that stand after another system's summary, which carries none."""
        is_foreign = role_of(made) is Role.SUMMARY and mark_of(made) is None
        if not (is_foreign and (record := self._find_record(made))):
            return
        standing = Inventions()
        has_earlier = any(source.derived for source in record.sources) and self._inventions
        if has_earlier and not isinstance(observed := observe(), str):
            replaced = [observed.history[at] for at in observed.positions]
            standing = Inventions(one for its in replaced for one in self._list_inventions(its))
            for passage in read_passages(replaced):
                standing.read(passage)
        facts: Sequence[Fact] = ()
        if record.unsourced_facts:
            facts = self._store.compaction(record.summary_id, self._thread_id).facts
        own = (content_text(made)[slice(*one.summary_span)] for one in facts if one.summary_span)
        if texts := [*standing, *own]:
            self._inventions[identify(made)] = list(dict.fromkeys(texts))

    def _list_inventions(self, message: BaseMessage) -> Sequence[str]:
        return self._inventions.get(identify(message), ()) if is_derived(message) else ()

    def _infer_generation(self, history: Sequence[BaseMessage]) -> int:
        summaries = [message for message in history if role_of(message) is Role.SUMMARY]
        known = (self._find_record(summary) or mark_of(summary) for summary in summaries)
        return 1 + max((one.generation if one else 1 for one in known), default=0)

    def _infer_ordinals(self, history: Sequence[BaseMessage]) -> list[int]:
        """Counts on from the last source of another summarizer's summary, where that is known."""
        if stated := read_stated_ordinals(history):
            return stated
        ordinals = ordinals_of(history)
        for position, message in enumerate(history[:-1]):
            foreign = is_derived(message) and mark_of(message) is None
            if foreign and (record := self._find_record(message)):
                gap = ordinals[position + 1] - max(one.ordinal for one in record.sources) - 1
                ordinals[position + 1 :] = [ordinal - gap for ordinal in ordinals[position + 1 :]]
        return ordinals

    def _find_sourced(self, observed: ObservedCompaction, facts: Collection[str]) -> set[str]:
        """Returns those of the normalized facts that this branch held earlier.

        The store may already have later records, in which the agent repeats an invention.
        """
        candidates, keys = self._record_log.sourced(self._thread_id, facts), self._keys
        if not (candidates and keys):
            return candidates
        replaced = [observed.history[at] for at in observed.positions]
        earlier = self._records.find_ancestors(list_live(replaced, keys, self._records))
        earlier.update(self._list_detached_before(observed.location))
        return {
            fact
            for fact in candidates
            for trace in self._store.trace(fact, self._thread_id)
            if bytes.fromhex(trace.fact_id) in keys.facts(fact)
            for mention in trace.mentions
            if mention.summary_id in earlier
            and may_be_origin(mention.role, invented=trace.invented_by is not None)
        }

    def _list_detached_before(self, location: SourceLocation) -> list[str]:
        """Lists the branch's earlier trims and side summaries, to which no summary need lead."""
        pointer = Pointer(location.checkpoint_ns, location.checkpoint_id)
        ancestors = self._survey.list_ancestors(pointer) if self._survey else ()
        names = [one.checkpoint_id or "" for one in ancestors]
        earlier, oldest = set(names[1:]), min(names, default="")
        return [
            record.summary_id
            for record in self._records.list_detached(location.checkpoint_ns)
            if record.checkpoint_id in earlier or (record.checkpoint_id or "") < oldest
        ]


def _give(observed: ObservedCompaction) -> ObservedCompaction:
    return observed
