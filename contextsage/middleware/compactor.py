"""One run of the pipeline over an agent's history."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from langchain_core.messages import BaseMessage
from opentelemetry.trace import Span

from contextsage.errors import ModelError
from contextsage.events import SummarizationEvent
from contextsage.middleware.fitting import Plan
from contextsage.middleware.state import Rewrite
from contextsage.middleware.triggers import without_usage
from contextsage.records import RecoveryStatus, TriggerReason, ValidationStatus
from contextsage.steps import Steps, blocking
from contextsage.summary.drafts import Draft
from contextsage.summary.pipeline import Allowance, Job, Material, Pipeline
from contextsage.summary.recorder import Recorder
from contextsage.summary.sites import Site
from contextsage.summary.spans import compaction_span, note_error, note_event
from contextsage.summary.writer import Writer

Hook = Callable[[SummarizationEvent], object]

logger = logging.getLogger("contextsage")

_SMALLEST_SUMMARY = 200
# The facts, and the quoted request, each stay within this part of what they compete for.
_FACT_SHARE = 3
_REQUEST_SHARE = 2


class Need(NamedTuple):
    """Why a history must be compacted, and how."""

    reason: TriggerReason
    plan: Plan
    tokens: int
    room: int

    @property
    def can_wait(self) -> bool:
        """Whether the history fits as it is."""
        return self.reason is TriggerReason.TRIGGER and self.tokens <= self.room


@dataclass(frozen=True)
class Compactor:
    """Carries out a plan, records it and reports it."""

    pipeline: Pipeline
    recorder: Recorder
    writer: Writer
    hook: Hook | None
    fact_budget: int | None
    trigger_tokens: int
    """A summary that came near this size would be summarized again at every step."""
    summary_reserve: int

    def compact(
        self, history: Sequence[BaseMessage], site: Site, need: Need
    ) -> Steps[Rewrite | None]:
        """The change to make, or None if the model failed and the history can stay as it is."""
        started = time.perf_counter()
        with compaction_span("middleware") as span:
            job = yield from blocking(self.pipeline.job, history, site, need.reason)
            drafts: list[Draft] = []
            material = None
            if need.plan.replaced:
                material = yield from blocking(self.pipeline.prepare, job, need.plan.replaced)
                drafts += yield from self._summary(job, material, need, span)
            for position, tokens in need.plan.folds.items():
                drafts.append((yield from blocking(self.pipeline.fold, job, position, tokens)))

            rewrite = Rewrite(
                made={draft.positions[0]: draft.message for draft in drafts},
                removed=[position for draft in drafts for position in draft.positions],
            )
            after, tokens_after, recorded = rewrite.applied(history), need.tokens, False
            if drafts:
                tokens_after = yield from blocking(self.pipeline.counter, without_usage(after))
                recorded = yield from blocking(
                    self.recorder.record, drafts, site, need.tokens, tokens_after
                )
            outcome = _Outcome(drafts, len(after), tokens_after, recorded, started)
            event = _event(job, need, material, outcome)
            note_event(span, event)
        self._tell(event)
        return rewrite if drafts else None

    def _summary(self, job: Job, material: Material, need: Need, span: Span) -> Steps[list[Draft]]:
        allowance = self._allowance(material, need)
        try:
            return [(yield from self.pipeline.summarize(job, material, self.writer, allowance))]
        except ModelError as error:
            cause = error.__cause__ or error
            note_error(span, cause)
            consequence = "stays as it is" if need.can_wait else "is trimmed to its facts"
            logger.warning(
                "The summary model failed, so the history of thread %r %s: %s: %s",
                job.site.thread_id,
                consequence,
                type(cause).__name__,
                cause,
            )
        if need.can_wait:
            return []
        return [(yield from blocking(self.pipeline.fall_back, job, material, allowance))]

    def _allowance(self, material: Material, need: Need) -> Allowance:
        plan = need.plan
        free = need.room - plan.kept_tokens + plan.freed_tokens
        total = max(max(free, 0) + self.summary_reserve, _SMALLEST_SUMMARY)
        facts = self.fact_budget
        if facts is None:
            wanted = material.analysis.default_budget(max(need.tokens - plan.kept_tokens, 0))
            facts = min(wanted, max(self.trigger_tokens // _FACT_SHARE, _SMALLEST_SUMMARY))
        return Allowance(total, facts, request=total // _REQUEST_SHARE)

    def _tell(self, event: SummarizationEvent) -> None:
        if self.hook is None:
            return
        try:
            self.hook(event)
        except Exception as error:
            logger.warning("The observability hook failed: %s: %s", type(error).__name__, error)


class _Outcome(NamedTuple):
    drafts: Sequence[Draft]
    messages: int
    tokens: int
    recorded: bool
    started: float


def _event(
    job: Job, need: Need, material: Material | None, outcome: _Outcome
) -> SummarizationEvent:
    drafts = outcome.drafts
    analyses = [draft.analysis for draft in drafts] or ([material.analysis] if material else [])
    mark = drafts[0].mark if drafts else None
    kept_tokens = need.plan.kept_tokens - need.plan.freed_tokens
    return SummarizationEvent(
        summary_id=mark.summary_id if mark else None,
        generation=job.generation,
        thread_id=job.site.thread_id,
        trigger_reason=need.reason,
        input_messages=len(job.history),
        input_tokens=need.tokens,
        available_tokens=need.room,
        overflow_tokens=max(need.tokens - need.room, 0),
        prepared_tokens=kept_tokens + (material.tally.total if material else 0),
        output_messages=outcome.messages,
        output_tokens=outcome.tokens,
        compression_ratio=outcome.tokens / need.tokens if need.tokens else 1.0,
        compacted_units=sum(analysis.compacted_units for analysis in analyses),
        must_preserve_units=sum(analysis.must_preserve_units for analysis in analyses),
        must_preserve_facts=len({f.key for one in analyses for f in one.findings if f.must_keep}),
        unsourced_facts=sum(len(draft.inventions) for draft in drafts),
        folded_messages=len(need.plan.folds),
        content_kinds=tuple(sorted({kind for one in analyses for kind in one.content_kinds})),
        skipped=tuple(sorted({limit for draft in drafts for limit in draft.mark.skipped})),
        latency_ms=(time.perf_counter() - outcome.started) * 1000,
        recorded=outcome.recorded,
        validation_status=mark.validation_status if mark else ValidationStatus.SKIPPED,
        recovery_status=mark.recovery_status if mark else RecoveryStatus.NONE_APPLICABLE,
    )
