"""From messages to the draft of their summary. Every front end goes through here."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from contextsage.analysis.analyzer import Analysis, Analyzer
from contextsage.analysis.passages import Invention
from contextsage.marks import Mark, is_derived, mark_of, ordinals_of
from contextsage.messages import content_text, role_of
from contextsage.records import (
    CompactionKind,
    Limit,
    RecoveryStatus,
    Role,
    TriggerReason,
    ValidationStatus,
)
from contextsage.steps import Steps, blocking
from contextsage.summary.compose import Request, compose, latest_request, narrative_span
from contextsage.summary.drafts import Draft
from contextsage.summary.passages import passage_of, prepared
from contextsage.summary.recorder import Recorder
from contextsage.summary.sites import Site
from contextsage.summary.validation import inventions_in, statuses
from contextsage.summary.writer import Writer, Written
from contextsage.tokens import Tally, TokenCounter, text_counter

_FALLBACK_NOTICE = "Some messages were removed here without being summarized."
_FOLD_FACT_SHARE = 4


@dataclass(frozen=True)
class Job:
    """One history to compact."""

    history: Sequence[BaseMessage]
    site: Site
    reason: TriggerReason
    generation: int
    derived: Mapping[int, BaseMessage]
    """The summaries and folds of `history`, by position."""

    @cached_property
    def ordinals(self) -> list[int]:
        """Of the messages of `history`."""
        return ordinals_of(self.history)

    def mark(self, kind: CompactionKind, positions: Sequence[int], **fields: Any) -> Mark:
        """The mark of a new message that replaces `positions`."""
        slot = kind.value if kind is CompactionKind.SUMMARY else f"{kind.value}:{positions[0]}"
        return Mark(
            kind=kind,
            summary_id=str(uuid.uuid4()),
            thread_id=self.site.thread_id,
            step_id=self.site.step_id(slot),
            generation=self.generation,
            parent_ids=[one.id for at, one in self.derived.items() if one.id and at in positions],
            trigger_reason=self.reason,
            kept=len(self.history) - positions[0] - len(positions),
            **fields,
        )


class Material(NamedTuple):
    """The messages of a job at `positions`, analyzed and folded."""

    positions: Sequence[int]
    analysis: Analysis
    messages: list[BaseMessage]
    tally: Tally
    """Of `messages`."""


class Allowance(NamedTuple):
    """The tokens that the parts of a summary may take."""

    total: int
    facts: int
    request: int = 0
    """With none, the user's latest request is not quoted."""


@dataclass(frozen=True)
class Pipeline:
    """Holds settings alone, so one instance serves any number of threads at once."""

    analyzer: Analyzer
    counter: TokenCounter
    recorder: Recorder | None
    validation_enabled: bool = True

    def job(self, history: Sequence[BaseMessage], site: Site, reason: TriggerReason) -> Job:
        """Blocks if another summarizer began the thread, to ask the store how far it got."""
        derived = {at: message for at, message in enumerate(history) if is_derived(message)}
        summaries = (message for message in derived.values() if role_of(message) is Role.SUMMARY)
        latest = max((self._generation(summary, site) for summary in summaries), default=0)
        return Job(history, site, reason, latest + 1, derived)

    def prepare(self, job: Job, positions: Sequence[int]) -> Material:
        """Finds the facts and folds what is repetitive."""
        sources = [job.history[position] for position in positions]
        analysis = self.analyzer.analyze([passage_of(source) for source in sources])
        messages = [
            prepared(source, folded, self.analyzer.folder)
            for source, folded in zip(sources, analysis.folded, strict=True)
        ]
        return Material(positions, analysis, messages, Tally(messages, self.counter))

    def summarize(
        self, job: Job, material: Material, writer: Writer, allowance: Allowance
    ) -> Steps[Draft]:
        """Has the model write the summary, then checks and completes it. Raises `ModelError`."""
        written = yield from writer.write(material.messages, material.tally)
        return (yield from blocking(self._summary, job, material, written, allowance))

    def fall_back(self, job: Job, material: Material, allowance: Allowance) -> Draft:
        """A summary that needs no model: the previous one, the latest request and the facts."""
        sources = (job.history[position] for position in material.positions)
        previous = [
            content_text(source)[slice(*narrative_span(source))]
            for source in sources
            if role_of(source) is Role.SUMMARY
        ]
        written = Written("\n\n".join(filter(None, previous)), shown=frozenset())
        return self._summary(job, material, written, allowance, fell_back=True)

    def fold(self, job: Job, position: int, tokens: int) -> Draft:
        """Shortens one message to about `tokens`, without a model."""
        source, count = job.history[position], text_counter(self.counter)
        analysis = self.analyzer.analyze([passage_of(source)])
        fact_budget = tokens // _FOLD_FACT_SHARE
        room = tokens - fact_budget
        text = analysis.folded[0]
        while text and (size := count(text)) > room:
            text = self.analyzer.folder.shorten(content_text(source), len(text) * room // size)
        preservation = analysis.preserve(text, fact_budget, count)
        validation, recovery = statuses(analysis, preservation.dispositions)
        mark = job.mark(
            CompactionKind.FOLD,
            [position],
            validation_status=validation,
            recovery_status=recovery,
            skipped=sorted(analysis.skipped),
            narrative=(0, len(text)),
        )
        changes = {
            "id": mark.summary_id,
            "content": f"{text}\n\n{preservation.appendix}".rstrip(),
            "additional_kwargs": {**source.additional_kwargs, **mark.as_kwargs()},
        }
        message = source.model_copy(update=changes)
        return Draft(
            job.history,
            job.ordinals,
            [position],
            message,
            mark,
            analysis,
            preservation.dispositions,
        )

    def inventions(
        self, job: Job, analysis: Analysis, text: str, span: tuple[int, int]
    ) -> Sequence[Invention]:
        """The identifiers in that `span` of `text` that no generation has a source for."""
        found = inventions_in(analysis, text, span)
        if found and self.recorder and job.generation > 1:
            return self.recorder.confirmed(found, job.site.thread_id)
        return found

    def _summary(
        self,
        job: Job,
        material: Material,
        written: Written,
        allowance: Allowance,
        *,
        fell_back: bool = False,
    ) -> Draft:
        positions, analysis = material.positions, material.analysis
        checked = self.validation_enabled
        request = Request()
        if allowance.request:
            request = latest_request(job.history, positions, allowance.request, self.counter)
        composed = compose(
            analysis,
            written.text,
            notice=_FALLBACK_NOTICE if fell_back else "",
            request=request.text,
            fact_budget=allowance.facts if checked or fell_back else 0,
            room=allowance.total,
            count=text_counter(self.counter),
        )
        dispositions = composed.preservation.dispositions
        validation, recovery = statuses(analysis, dispositions)
        if not checked:
            validation, recovery = ValidationStatus.DISABLED, RecoveryStatus.NONE_APPLICABLE
        found = self.inventions(job, analysis, composed.text, composed.narrative) if checked else []
        replaced = set(positions)
        mark = job.mark(
            CompactionKind.SUMMARY,
            positions,
            validation_status=validation,
            recovery_status=RecoveryStatus.TRIMMED_FALLBACK if fell_back else recovery,
            skipped=sorted(
                {*analysis.skipped, *written.skipped}
                | ({Limit.REQUEST_SIZE} if request.shortened else set())
            ),
            pinned_ordinals=[
                job.ordinals[at] for at in range(positions[0], positions[-1]) if at not in replaced
            ],
            next_ordinal=_ordinal_after(job, positions[-1]),
            narrative=composed.narrative,
            request=composed.request,
            facts=composed.preservation.carried,
            unsourced=[invention.text for invention in found],
        )
        message = HumanMessage(
            [{"type": "text", "text": composed.text}, *request.media]
            if request.media
            else composed.text,
            id=mark.summary_id,
            additional_kwargs={"lc_source": "summarization", **mark.as_kwargs()},
        )
        return Draft(
            job.history,
            job.ordinals,
            positions,
            message,
            mark,
            analysis,
            dispositions,
            found,
            written.shown,
        )

    def _generation(self, summary: BaseMessage, site: Site) -> int:
        if mark := mark_of(summary):
            return mark.generation
        if self.recorder and summary.id:
            return self.recorder.generation_of(summary.id, site.thread_id) or 1
        return 1


def _ordinal_after(job: Job, position: int) -> int:
    """The ordinal of the message after `position`, also when none is there yet."""
    if position + 1 < len(job.history):
        return job.ordinals[position + 1]
    return ordinals_of([*job.history, HumanMessage("")])[-1]
