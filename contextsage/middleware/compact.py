"""Runs the pipeline over an agent's history, and reports the result."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from opentelemetry.trace import Span

from contextsage._util.steps import Steps
from contextsage.analysis.types import AgentContext
from contextsage.errors import ModelError, StoreError
from contextsage.events import SummarizationEvent
from contextsage.middleware.archiving import Archiver, Archiving
from contextsage.middleware.plan import Plan
from contextsage.middleware.state import Rewrite
from contextsage.middleware.usage import without_usage
from contextsage.pipeline.compactors import FoldCompactor, SummaryBudget, SummaryCompactor
from contextsage.pipeline.drafts import Draft
from contextsage.pipeline.head_start import HeadStart
from contextsage.pipeline.prepare import CompactionInput, PreparedInput, SourceLocation
from contextsage.pipeline.replies import limits_behind
from contextsage.pipeline.run import Beginning, Compactor, Outcome, Pipeline
from contextsage.pipeline.summarize import ChunkedSummarizer
from contextsage.records import Limit, Location, RecoveryStatus, TriggerReason, ValidationStatus
from contextsage.telemetry import compaction_span, note_event, note_failure

Hook = Callable[[SummarizationEvent], object]

logger = logging.getLogger("contextsage")

_SMALLEST_SUMMARY = 200
# The working state, and the quoted request, each stay within this part of what they compete for.
_STATE_SHARE = 1 / 3
_REQUEST_SHARE = 1 / 2
# The model's text may fill the history to this part of the trigger, which leaves room to work.
_FILL = 2 / 3
_LEAST_NARRATIVE_SHARE = 1 / 4


class CompactionRequest(NamedTuple):
    """Says why a history must be compacted, and how."""

    reason: TriggerReason
    plan: Plan
    tokens: int
    room: int
    scale: float = 1.0
    """The provider counts this many tokens for each of the counter's, in which `plan` is."""
    is_futile: bool = False
    """It says that the history's text has too little to do with why this is due."""

    @property
    def can_wait(self) -> bool:
        """Tells whether the history fits as it is."""
        return self.reason is TriggerReason.TRIGGER and self.tokens <= self.room


class Prefetched(NamedTuple):
    """A summary that was written ahead of time, and the request that keeps all that came since."""

    request: CompactionRequest
    head_start: HeadStart


@dataclass(frozen=True)
class PlanRunner:
    """Carries out a plan through the pipeline, and tells the observability hook."""

    pipeline: Pipeline
    summarizer: ChunkedSummarizer
    hook: Hook | None
    archiver: Archiver | None
    validation_enabled: bool
    fact_budget: int | None
    trigger_tokens: int
    """A summary that came near this size would be summarized again at every step."""
    summary_reserve: int

    def compact(
        self,
        state: Mapping[str, Any],
        location: SourceLocation,
        request: CompactionRequest,
        claim: Callable[[], Steps[Prefetched | None]] | None = None,
    ) -> Steps[Rewrite | None]:
        """Gives the change to make, or None if the model failed and the history can stay.

        `claim` waits for a prefetched summary, and gives it if it will do.
        """
        started, counter = time.perf_counter(), self.pipeline.counter
        history = state["messages"]

        def measure(drafts: Sequence[Draft]) -> tuple[int, int]:
            after = without_usage(_rewrite_of(drafts).apply(history))
            tokens = round(counter(after) * request.scale) if drafts else request.tokens
            return request.tokens, tokens

        if self.archiver and location.location is Location.NOWHERE:
            location = location._replace(location=Location.STORAGE)
        with compaction_span("middleware") as span:
            given = CompactionInput(history, location, request.reason, read_context(state))
            # This comes first, so that an erasure during the wait refuses the record.
            begun = yield from self.pipeline.begin(given)
            request, head_start = (claim and (yield from claim())) or (request, None)
            failures: list[ModelError] = []
            compactors = self._choose_compactors(
                request, location.thread_id, span, failures, head_start
            )
            outcome, archived = yield from self._run(begun, compactors, measure, head_start)
            event = _make_event(request, outcome, failures, started, archived, bool(head_start))
            note_event(span, event)
        self._tell(event)
        return _rewrite_of(outcome.drafts) if outcome.drafts else None

    def rehearse(
        self, given: CompactionInput, request: CompactionRequest, head_start: HeadStart
    ) -> Steps[None]:
        """Has the model write the request's summary, for `head_start` to keep."""
        summary = self._make_summary_compactor(request, None, head_start)
        return self.pipeline.rehearse(given, summary, head_start)

    def _run(
        self,
        begun: Beginning,
        compactors: Sequence[Compactor],
        measure: Callable[[Sequence[Draft]], tuple[int, int]],
        head_start: HeadStart | None,
    ) -> Steps[tuple[Outcome, bool | None]]:
        """Also says whether the replaced messages are in the storage, if there is one."""
        run = partial(self.pipeline.run, begun, compactors, measure, head_start=head_start)
        if self.archiver is None:
            return (yield from run()), None
        archiving = Archiving(self.archiver, begun.given.thread_id)
        try:
            outcome = yield from run(archiving.save)
        except StoreError:
            yield from archiving.take_back()
            raise
        if outcome.was_refused:
            yield from archiving.take_back()
        return outcome, archiving.is_whole and bool(outcome.drafts)

    def _choose_compactors(
        self,
        request: CompactionRequest,
        thread_id: str,
        span: Span,
        failures: list[ModelError],
        head_start: HeadStart | None,
    ) -> list[Compactor]:
        def on_failure(error: ModelError) -> bool:
            failures.append(error)
            consequence = (
                "stays as it is" if request.can_wait else "is trimmed to its working state"
            )
            note_failure(span, error, f"the history of thread {thread_id!r} {consequence}")
            return not request.can_wait

        plan, pipeline = request.plan, self.pipeline
        folds: list[Compactor] = [
            FoldCompactor([position], tokens, pipeline.analyzer.folder, pipeline.counter)
            for position, tokens in plan.folds.items()
        ]
        summary = self._make_summary_compactor(request, on_failure, head_start)
        return [summary, *folds] if plan.replaced else folds

    def _make_summary_compactor(
        self,
        request: CompactionRequest,
        on_failure: Callable[[ModelError], bool] | None,
        head_start: HeadStart | None,
    ) -> SummaryCompactor:
        positions, budget = request.plan.replaced, partial(self._divide_room, request)
        return SummaryCompactor(
            positions, self.summarizer, budget, self.validation_enabled, on_failure, head_start
        )

    def _divide_room(self, request: CompactionRequest, prepared: PreparedInput) -> SummaryBudget:
        plan, trigger_tokens = request.plan, self.trigger_tokens / request.scale
        free = int(request.room / request.scale) - plan.kept_tokens + plan.freed_tokens
        total = max(max(free, 0) + self.summary_reserve, _SMALLEST_SUMMARY)
        state = self.fact_budget
        if state is None:
            wanted = prepared.default_budget.count_tokens(
                max(int(request.tokens / request.scale) - plan.kept_tokens, 0)
            )
            # A state that took all the free room would bring the next compaction at once.
            most = min(int(trigger_tokens * _STATE_SHARE), free // 2)
            state = min(wanted, max(most, _SMALLEST_SUMMARY))
        left = trigger_tokens * _FILL - plan.kept_tokens + plan.freed_tokens - state
        narrative = int(max(left, trigger_tokens * _LEAST_NARRATIVE_SHARE, _SMALLEST_SUMMARY))
        return SummaryBudget(total, state, int(total * _REQUEST_SHARE), narrative)

    def _tell(self, event: SummarizationEvent) -> None:
        if self.hook is None:
            return
        try:
            self.hook(event)
        except Exception as error:
            logger.warning("The observability hook failed: %s: %s", type(error).__name__, error)


def read_context(state: Mapping[str, Any]) -> AgentContext:
    """Gives what the agent's state holds for the analysis, beside the messages."""
    return AgentContext(state.get("todos"), state.get("contextsage_read_only") or {})


def _rewrite_of(drafts: Sequence[Draft]) -> Rewrite:
    return Rewrite(
        made={draft.prepared.positions[0]: draft.message for draft in drafts},
        removed=[position for draft in drafts for position in draft.prepared.positions],
    )


def _make_event(
    request: CompactionRequest,
    outcome: Outcome,
    failures: Sequence[ModelError],
    started: float,
    archived: bool | None,
    prefetched: bool,
) -> SummarizationEvent:
    drafts, first, plan = outcome.drafts, outcome.prepared[0], request.plan
    analyses = [prepared.analysis for prepared in outcome.prepared]
    mark = drafts[0].mark if drafts else None
    kept_tokens, history = plan.kept_tokens - plan.freed_tokens, first.given.history
    skipped = [*(draft.mark.skipped for draft in drafts), *map(limits_behind, failures)]
    return SummarizationEvent(
        summary_id=mark.summary_id if mark else None,
        generation=first.given.generation,
        thread_id=first.given.thread_id,
        trigger_reason=request.reason,
        input_messages=len(history),
        input_tokens=request.tokens,
        available_tokens=request.room,
        overflow_tokens=max(request.tokens - request.room, 0),
        prepared_tokens=kept_tokens + (first.tally.total if plan.replaced else 0),
        output_messages=len(_rewrite_of(drafts).apply(history)),
        output_tokens=outcome.tokens_after,
        compression_ratio=outcome.ratio,
        compacted_units=sum(analysis.compacted_units for analysis in analyses),
        must_preserve_units=sum(analysis.must_preserve_units for analysis in analyses),
        must_preserve_facts=len({f.key for one in analyses for f in one.facts if f.must_keep}),
        unsourced_facts=sum(len(draft.review.inventions) for draft in drafts),
        findings=sum(len(draft.review.flags) for draft in drafts),
        checker_status=drafts[0].review.checker_status if drafts else None,
        folded_messages=len(plan.folds),
        content_kinds=tuple(sorted({kind for one in analyses for kind in one.content_kinds})),
        skipped=tuple(sorted(set[Limit]().union(*skipped))),
        latency_ms=(time.perf_counter() - started) * 1000,
        recorded=outcome.recorded,
        archived=archived,
        prefetched=prefetched,
        validation_status=mark.validation_status if mark else ValidationStatus.SKIPPED,
        recovery_status=mark.recovery_status if mark else RecoveryStatus.NONE_APPLICABLE,
    )
