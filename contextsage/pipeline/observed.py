"""A compaction that is known only by its result, and its way through the pipeline."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from types import MappingProxyType
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from contextsage._util.steps import Steps, offload
from contextsage.analysis.types import Dispositions
from contextsage.formats.labels import read_labels
from contextsage.formats.making import OWN_PRODUCER, Making
from contextsage.formats.marks import mark_of, ordinals_of
from contextsage.formats.messages import content_text, role_of
from contextsage.pipeline.check import can_check, validate
from contextsage.pipeline.compose import narrative_span
from contextsage.pipeline.drafts import Draft, Review
from contextsage.pipeline.meter import read_name
from contextsage.pipeline.prepare import (
    CompactionInput,
    PreparedInput,
    SourceLocation,
)
from contextsage.pipeline.run import Outcome, Pipeline
from contextsage.pipeline.summarize import Narrative
from contextsage.records import (
    CompactionKind,
    Disposition,
    Limit,
    RecoveryStatus,
    Role,
    ValidationStatus,
)


class ObservedCompaction(NamedTuple):
    """In it, `made` replaced the messages of `history` at `positions`, and left `after`.

    Another system made it, or this one did while the store was down.
    """

    history: Sequence[BaseMessage]
    positions: Sequence[int]
    made: BaseMessage
    after: Sequence[BaseMessage]
    made_at: datetime | None
    """It is None if the compaction is being made now."""
    location: SourceLocation
    metadata: Mapping[str, Any] = MappingProxyType({})
    """These are the named values of its run, as far as they were kept."""
    making: Making = Making()
    """If `made` has a mark of ours, that overrules this."""
    ordinals: Sequence[int] | None = None
    """These are the places of the history's messages in the conversation, if they are known."""


def record_observed(
    pipeline: Pipeline,
    observed: ObservedCompaction,
    summary_id: str,
    *,
    generation: int = 0,
    parent_ids: Sequence[str] = (),
    inventions: Mapping[int, Sequence[str]] | None = None,
    find_sourced: Callable[[Collection[str]], set[str]] | None = None,
    label_names: Sequence[str] = (),
) -> Steps[Outcome]:
    """Analyzes, checks and records the compaction, and appends nothing to its summary.

    `summary_id` names it unless its own mark does. The keywords say what earlier records know of
    its history, as the fields of `CompactionInput` do. `label_names` are copied from its metadata.
    """
    history, counter, mark = observed.history, pipeline.counter, mark_of(observed.made)
    run_values = {name: observed.metadata.get(name) for name in label_names}
    copied = read_labels({name: one for name, one in run_values.items() if one is not None})
    given = CompactionInput(
        history,
        observed.location,
        observed.making.reason,
        generation=generation,
        labels={**copied, **(mark.labels if mark else {})},
        producer=OWN_PRODUCER if mark else observed.making.producer,
        observed_at=observed.made_at,
        known_ordinals=observed.ordinals,
        known_parent_ids=parent_ids,
        known_inventions=inventions or {},
        find_sourced=find_sourced,
    )
    compactor = _ObservedCompactor(observed.positions, observed.made, summary_id, observed.making)
    return pipeline.run(given, [compactor], lambda _: (counter(history), counter(observed.after)))


def count_ordinals(history: Sequence[BaseMessage], removed: int) -> list[int]:
    """Counts on from the messages that are gone. A summary has the place of the next message."""
    if any(map(mark_of, history)):
        return ordinals_of(history)
    ordinals = []
    for message in history:
        ordinals.append(removed)
        removed += role_of(message) is not Role.SUMMARY
    return ordinals


@dataclass(frozen=True)
class _ObservedCompactor:
    """Takes the message as it is. Nothing says which sources its model saw, so none is `shown`."""

    positions: Sequence[int]
    made: BaseMessage
    summary_id: str
    making: Making

    def write(self, prepared: PreparedInput) -> Steps[Narrative | None]:
        prepared.meter.model = read_name(self.making.model)
        text = content_text(self.made)[slice(*narrative_span(self.made))]
        is_summary = (mark_of(self.made) or self.making).kind is CompactionKind.SUMMARY
        return offload(Narrative, text, needs_check=is_summary and can_check(self.making.skipped))

    def compose(self, prepared: PreparedInput, narrative: Narrative, review: Review) -> Draft:
        made = self.made
        dispositions = prepared.analysis.state.find_dispositions(narrative.text, content_text(made))
        validation, recovery = validate(prepared.analysis, dispositions)
        if Limit.SUMMARY_UNREADABLE in self.making.skipped:
            dispositions = Dispositions({}, Disposition.UNKNOWN)
            validation, recovery = ValidationStatus.SKIPPED, RecoveryStatus.NONE_APPLICABLE
        mark = prepared.make_mark(
            self.making.kind,
            review.skipped | self.making.skipped,
            validation_status=validation,
            recovery_status=recovery,
        )
        known = {"summary_id": self.summary_id}
        if own := mark_of(made):
            known = {name: getattr(own, name) for name in own.model_fields_set - {"generation"}}
        review = review.move_to(narrative_span(made))
        return Draft(prepared, made, mark.model_copy(update=known), dispositions, review)
