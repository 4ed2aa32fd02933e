"""The stages of a compaction, in order. Every front end goes through `Pipeline.run`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from contextsage import metrics
from contextsage._util.steps import Steps, offload
from contextsage.analysis.analyzer import Analyzer
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.errors import ModelError
from contextsage.formats.making import OWN_PRODUCER
from contextsage.formats.marks import mark_of
from contextsage.formats.messages import role_of
from contextsage.pipeline.check import Reviewer
from contextsage.pipeline.drafts import Draft, Review
from contextsage.pipeline.entries import Measures
from contextsage.pipeline.head_start import HeadStart
from contextsage.pipeline.prepare import CompactionInput, PreparedInput, prepare_input
from contextsage.pipeline.record import Recorder, Recording
from contextsage.pipeline.summarize import Narrative
from contextsage.records import CompactionKind, Role
from contextsage.telemetry import note_gen_ai
from contextsage.tokens import TokenCounter


class Compactor(Protocol):
    """The two stages that differ between a summary, a fold, an extraction and another's work."""

    @property
    def positions(self) -> Sequence[int]:
        """These are the positions in the history of the messages to compact."""

    def write(self, prepared: PreparedInput) -> Steps[Narrative | None]:
        """Gets the text that stands for the messages, or None to leave them as they are."""

    def compose(self, prepared: PreparedInput, narrative: Narrative, review: Review) -> Draft:
        """Makes the new message from the text."""


class Beginning(NamedTuple):
    """A compaction that the store has been asked about, and the time that this took."""

    given: CompactionInput
    recording: Recording | None
    seconds: float


class Outcome(NamedTuple):
    """What one run of the pipeline made."""

    prepared: Sequence[PreparedInput]
    drafts: Sequence[Draft]
    tokens_before: int
    tokens_after: int
    recorded: bool
    was_refused: bool = False
    """It says that the thread is erased or another scope's, so that no record can follow."""

    @property
    def ratio(self) -> float:
        """This is the tokens after over the tokens before."""
        return self.tokens_after / self.tokens_before if self.tokens_before else 1.0


@dataclass(frozen=True)
class Pipeline:
    """Holds settings alone, so one instance serves any number of threads at once."""

    analyzer: Analyzer
    counter: TokenCounter
    recorder: Recorder | None
    reviewer: Reviewer = field(default_factory=Reviewer)

    def begin(self, given: CompactionInput) -> Steps[Beginning]:
        """Asks the store what a compaction must know. An erasure after this refuses its record."""
        started = time.perf_counter()
        recording = (yield from self.recorder.begin(given)) if self.recorder else None
        given = yield from _add_generation(recording.given if recording else given, recording)
        return Beginning(given, recording, _seconds_since(started))

    def run(
        self,
        given: CompactionInput | Beginning,
        compactors: Sequence[Compactor],
        measure: Callable[[Sequence[Draft]], tuple[int, int]],
        archive: Callable[[Draft], Steps[None]] | None = None,
        head_start: HeadStart | None = None,
    ) -> Steps[Outcome]:
        """Compacts one history, and records all the new messages in one transaction.

        `measure` counts the tokens before and after. `archive` keeps the replaced messages in a
        LangGraph store, before any record points to them. `head_start` is that of a rehearsal.
        """
        begun = given if isinstance(given, Beginning) else (yield from self.begin(given))
        given, recording, seconds = begun
        started = time.perf_counter() - seconds - (head_start.seconds if head_start else 0)
        inputs, drafts = [], []
        secrets = KnownSecrets(recording.find_keys if recording else None)
        for compactor in compactors:
            # Fold.
            prepared = yield from offload(
                prepare_input, given, compactor.positions, self.analyzer, self.counter, secrets
            )
            inputs.append(prepared)
            # Summarize, and meanwhile analyze.
            narrative = yield from _write(compactor, prepared)
            yield from offload(prepared.indexing.result)
            if narrative is None:
                continue
            # Check.
            narrative, review = yield from self.reviewer.review(
                prepared, narrative, recording, head_start
            )
            # Compose.
            draft = yield from offload(compactor.compose, prepared, narrative, review)
            if archive:
                yield from archive(draft)
            drafts.append(draft)
        # Record.
        before, after = yield from offload(measure, drafts)
        if not (drafts and recording):
            outcome = Outcome(inputs, drafts, before, after, recorded=False)
        else:
            is_timed = given.observed_at is None and given.producer == OWN_PRODUCER
            latency_ms = round(_seconds_since(started) * 1000) if is_timed else None
            measures = Measures(given.observed_at or datetime.now(UTC), before, after, latency_ms)
            recorded = yield from recording.record(drafts, measures)
            outcome = Outcome(inputs, drafts, before, after, recorded, recording.was_refused)
        if given.observed_at is None:
            _report(outcome, _seconds_since(started))
        return outcome

    def rehearse(
        self, given: CompactionInput, compactor: Compactor, head_start: HeadStart
    ) -> Steps[None]:
        """Makes the slow calls of a run for `head_start` to keep. It records and counts nothing."""
        started = time.perf_counter()
        given, recording, _ = yield from self.begin(given)
        secrets = KnownSecrets(recording.find_keys if recording else None)
        prepared = yield from offload(
            prepare_input, given, compactor.positions, self.analyzer, self.counter, secrets
        )
        if narrative := (yield from compactor.write(prepared)):
            checked = yield from self.reviewer.review(prepared, narrative, recording, head_start)
            draft = yield from offload(compactor.compose, prepared, *checked)
            head_start.tokens = self.counter([draft.message])
        head_start.seconds = _seconds_since(started)


def _write(compactor: Compactor, prepared: PreparedInput) -> Steps[Narrative | None]:
    try:
        narrative = yield from compactor.write(prepared)
    except ModelError:
        metrics.count_model_failure()
        raise
    if narrative is None or narrative.is_fallback:
        metrics.count_model_failure()
    return narrative


def _seconds_since(started: float) -> float:
    return time.perf_counter() - started


def _report(outcome: Outcome, seconds: float) -> None:
    """Only the first compactor of a run calls a model."""
    given, meter = outcome.prepared[0].given, outcome.prepared[0].meter
    note_gen_ai(
        {
            "provider.name": meter.provider,
            "request.model": meter.model,
            "response.model": meter.response_model,
            "usage.input_tokens": meter.input_tokens,
            "usage.output_tokens": meter.output_tokens,
        }
    )
    for draft in outcome.drafts:
        mark, kinds = draft.mark, (flag.kind for flag in draft.review.flags)
        metrics.count_compaction(
            mark.kind.value, mark.validation_status, mark.recovery_status, kinds
        )
    replaces = any(draft.mark.kind is not CompactionKind.EXTRACTION for draft in outcome.drafts)
    saved = outcome.tokens_before - outcome.tokens_after if replaces else None
    metrics.measure_run(given.reason, seconds, saved)


def _add_generation(given: CompactionInput, recording: Recording | None) -> Steps[CompactionInput]:
    """Counts on from the history's summaries. Only the store can place another system's."""
    if given.generation:
        return given
    generations = [0]
    for summary in (one for one in given.history if role_of(one) is Role.SUMMARY):
        if mark := mark_of(summary):
            generations.append(mark.generation)
        elif recording and summary.id:
            generations.append((yield from recording.find_generation(summary.id)) or 1)
        else:
            generations.append(1)
    return replace(given, generation=max(generations) + 1)
