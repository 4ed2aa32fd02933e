"""The two kinds of message that replace others in a history: summaries and folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from langchain_core.messages import HumanMessage

from contextsage._util.steps import Steps, offload
from contextsage.analysis.folding.fold import TextFolder
from contextsage.analysis.state.carried import write_record
from contextsage.analysis.types import Flag, Preservation, Span
from contextsage.errors import ModelError
from contextsage.formats.marks import ordinals_of
from contextsage.formats.messages import content_text, role_of
from contextsage.pipeline.check import validate
from contextsage.pipeline.compose import (
    compose_text,
    find_latest_request,
    narrative_span,
    write_note,
)
from contextsage.pipeline.drafts import Draft, Review
from contextsage.pipeline.fold_form import FoldForm
from contextsage.pipeline.head_start import HeadStart
from contextsage.pipeline.prepare import CompactionInput, PreparedInput
from contextsage.pipeline.replies import limits_behind
from contextsage.pipeline.secrecy import mask_narrative
from contextsage.pipeline.summarize import ChunkedSummarizer, Narrative
from contextsage.records import CompactionKind, Limit, RecoveryStatus, Role, ValidationStatus
from contextsage.tokens import TokenCounter, make_text_counter

MOST_CARRIED_INVENTIONS = 1_000

_FALLBACK_NOTICE = "Some messages were removed here without being summarized."
_FOLD_FACT_SHARE = 0.25
_NOTE_PART = 3


class SummaryBudget(NamedTuple):
    """The tokens that the parts of a summary may take."""

    total: int
    state: int
    request: int = 0
    """With none, the user's latest request is quoted like any other message."""
    narrative: int | None = None
    """The model is asked to shorten a text of its own that is longer."""


@dataclass(frozen=True)
class SummaryCompactor:
    """Has a model summarize the messages, and appends what the agent must still know."""

    positions: Sequence[int]
    summarizer: ChunkedSummarizer
    budget: Callable[[PreparedInput], SummaryBudget]
    validation_enabled: bool = True
    on_failure: Callable[[ModelError], bool] | None = None
    """It is told of a model's failure, and says whether to go on without the model."""
    head_start: HeadStart | None = None

    def write(self, prepared: PreparedInput) -> Steps[Narrative | None]:
        """Asks the model. Without `on_failure`, this raises `ModelError`."""

        def ask() -> Steps[Narrative]:
            prepared.indexing.start()  # the model needs none of it
            summarizer = self.summarizer.with_meter(prepared.meter)
            return summarizer.write(
                prepared.folded, prepared.tally, self.budget(prepared).narrative
            )

        try:
            head_start = self.head_start
            narrative = yield from (head_start.write(ask, prepared.meter) if head_start else ask())
        except ModelError as error:
            if self.on_failure is None:
                raise
            if not self.on_failure(error):
                return None
            earlier = [
                content_text(source)[slice(*narrative_span(source))]
                for source in prepared.sources
                if role_of(source) is Role.SUMMARY
            ]
            text = "\n\n".join(filter(None, earlier))
            narrative = Narrative(text, skipped=limits_behind(error), is_fallback=True)
        analysis = yield from offload(prepared.indexing.result)
        narrative = yield from offload(mask_narrative, narrative, analysis.secrets)
        return narrative._replace(needs_check=self.validation_enabled)

    def compose(self, prepared: PreparedInput, narrative: Narrative, review: Review) -> Draft:
        """Makes the summary message."""
        given, positions, analysis = prepared.given, prepared.positions, prepared.analysis
        budget, counter = self.budget(prepared), self.summarizer.counter
        request, media, is_shortened = find_latest_request(prepared, budget.request, counter)
        count = make_text_counter(counter)

        def join(words: str, flags: Sequence[Flag]) -> tuple[str, Span, Preservation]:
            note = write_note(flags if review.is_noted else (), budget.total // _NOTE_PART, count)
            return compose_text(
                analysis.state,
                words,
                notice="\n".join(filter(None, [_FALLBACK_NOTICE * narrative.is_fallback, note])),
                request=request,
                state_budget=budget.state * (self.validation_enabled or narrative.is_fallback),
                room=budget.total,
                count=count,
            )

        text, span, state = join(narrative.text, review.flags)
        if len(left := review.move_to(span).flags) < len(review.flags):
            # The note must not bring back a value that was cut off.
            text, span, state = join(text[slice(*span)], left)
        dispositions = state.dispositions
        validation, recovery = validate(analysis, dispositions)
        if not self.validation_enabled:
            validation, recovery = ValidationStatus.DISABLED, RecoveryStatus.NONE_APPLICABLE
        review, replaced = review.move_to(span), set(positions)
        inventions = [*analysis.inventions, *(flag.text for flag in review.inventions)]
        carried = list(dict.fromkeys(inventions))[-MOST_CARRIED_INVENTIONS:]
        cuts = {
            Limit.REQUEST_SIZE: is_shortened,
            Limit.SUMMARY_SIZE: span[1] - span[0] < len(narrative.text),
        }
        mark = prepared.make_mark(
            CompactionKind.SUMMARY,
            narrative.skipped | review.skipped | {limit for limit in cuts if cuts[limit]},
            validation_status=validation,
            recovery_status=RecoveryStatus.TRIMMED_FALLBACK if narrative.is_fallback else recovery,
            pinned_ordinals=[
                given.ordinals[at]
                for at in range(positions[0], positions[-1])
                if at not in replaced
            ],
            next_ordinal=_ordinal_after(given, positions[-1]),
            narrative=span,
            request=state.locate_request(text),
            facts=state.carried,
            state=write_record(text, state),
            unsourced=carried,
            written=[one for one in carried if one in analysis.inventions.written],
        )
        message = HumanMessage(
            [{"type": "text", "text": text}, *media] if media else text,
            id=mark.summary_id,
            additional_kwargs={"lc_source": "summarization", **mark.as_kwargs()},
        )
        return Draft(prepared, message, mark, dispositions, review, narrative.shown)


@dataclass(frozen=True)
class FoldCompactor:
    """Shortens one message to about `tokens`, without a model."""

    positions: Sequence[int]
    tokens: int
    folder: TextFolder
    counter: TokenCounter

    def write(self, prepared: PreparedInput) -> Steps[Narrative | None]:
        """Folds the message, and cuts it if that is not enough."""
        return offload(self._shorten, prepared)

    def compose(self, prepared: PreparedInput, narrative: Narrative, review: Review) -> Draft:
        """Makes a copy of the message with the shorter text, and the values that it lost."""
        [source], text = prepared.sources, narrative.text
        form = FoldForm.of(source, self.tokens)
        budget = int(form.text_tokens * _FOLD_FACT_SHARE)
        preservation = prepared.analysis.state.preserve(
            text, budget, make_text_counter(self.counter), is_fold=True
        )
        validation, recovery = validate(prepared.analysis, preservation.dispositions)
        mark = prepared.make_mark(
            CompactionKind.FOLD,
            validation_status=validation,
            recovery_status=recovery,
            narrative=(0, len(text)),
        )
        changes = {
            "id": mark.summary_id,
            "content": form.fill(f"{text}\n\n{preservation.appendix}".rstrip()),
            "additional_kwargs": {**source.additional_kwargs, **mark.as_kwargs()},
        }
        return Draft(prepared, source.model_copy(update=changes), mark, preservation.dispositions)

    def _shorten(self, prepared: PreparedInput) -> Narrative:
        [source], [text] = prepared.sources, prepared.analysis.folded
        form, count = FoldForm.of(source, self.tokens), make_text_counter(self.counter)
        room = form.text_tokens - int(form.text_tokens * _FOLD_FACT_SHARE)
        while text and (size := count(text)) > room:
            text = self.folder.shorten(content_text(source), len(text) * room // size)
        return Narrative(text, needs_check=False)


def _ordinal_after(given: CompactionInput, position: int) -> int:
    """Gives the ordinal of the message after `position`, also when none is there yet."""
    if position + 1 < len(given.history):
        return given.ordinals[position + 1]
    return ordinals_of([*given.history, HumanMessage("")])[-1]
