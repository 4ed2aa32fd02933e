"""The first stages: folds the messages to compact for the summary model, and analyzes them."""

import hashlib
import logging
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from contextsage._util.cached import cached_property
from contextsage._util.deferred import Deferred
from contextsage.analysis.analyzer import Analysis, Analyzer, FoldedPassages
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.folding.fold import TextFolder
from contextsage.analysis.passages import read_passages
from contextsage.analysis.state.budget import DefaultBudget
from contextsage.analysis.types import AgentContext
from contextsage.formats.json_values import limit_depth
from contextsage.formats.making import OWN_PRODUCER
from contextsage.formats.marks import (
    Mark,
    carries_inventions,
    is_derived,
    mark_fault,
    ordinals_of,
)
from contextsage.pipeline.meter import ModelMeter
from contextsage.pipeline.secrecy import learn_secrets
from contextsage.records import CompactionKind, Limit, Location, TriggerReason
from contextsage.tokens import Tally, TokenCounter

logger = logging.getLogger("contextsage")

_LONG_ARGUMENT = 1_000


class SourceLocation(NamedTuple):
    """The thread of a compaction, and the place that keeps its sources."""

    thread_id: str
    location: Location
    checkpoint_ns: str = ""
    checkpoint_id: str | None = None
    task_id: str | None = None

    def step_id(self, slot: str) -> str | None:
        """Names one output of a graph step. LangGraph repeats all its parts when it retries."""
        if self.task_id is None:
            return None
        parts = f"{self.checkpoint_ns}\0{self.checkpoint_id}\0{self.task_id}\0{slot}"
        return hashlib.sha256(parts.encode("utf-8", "replace")).hexdigest()[:32]


@dataclass(frozen=True)
class CompactionInput:
    """A history to compact, and where it comes from."""

    history: Sequence[BaseMessage]
    location: SourceLocation
    reason: TriggerReason
    context: AgentContext = field(default_factory=AgentContext)
    generation: int = 0
    """The pipeline works it out if it is 0."""
    epoch: int | None = None
    resumed_at: int = 0
    """The recorder works out this and `epoch`, which mean what they do in a `Mark`."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The recorder adds those of the run and of its store's scope."""

    # The other fields describe a compaction that is recorded after the event.
    producer: str | None = OWN_PRODUCER
    observed_at: datetime | None = None
    known_ordinals: Sequence[int] | None = None
    known_parent_ids: Sequence[str] = ()
    """These name the records that it builds on, where the history does not."""
    known_inventions: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """Another system's summary does not carry its inventions, so they are given by its position."""
    find_sourced: Callable[[Collection[str]], set[str]] | None = None
    """It tells which normalized facts an earlier source held, if the store has later records."""

    @property
    def thread_id(self) -> str:
        """This is the thread that the history belongs to."""
        return self.location.thread_id

    @cached_property
    def ordinals(self) -> Sequence[int]:
        """These are the places of the history's messages in the whole conversation."""
        return self.known_ordinals or ordinals_of(self.history)


class PreparedInput(NamedTuple):
    """The messages of a history at `positions`, folded. Their analysis may still be to come."""

    given: CompactionInput
    positions: Sequence[int]
    indexing: Deferred[Analysis]
    default_budget: DefaultBudget
    folded: list[BaseMessage]
    tally: Tally
    """It holds the token counts of `folded`."""
    meter: ModelMeter
    """It is told of the calls that write the new message."""

    @property
    def analysis(self) -> Analysis:
        """This is the result of `indexing`, which it may have to wait for."""
        return self.indexing.result()

    @property
    def sources(self) -> list[BaseMessage]:
        """These are the messages as they stand in the history."""
        return [self.given.history[position] for position in self.positions]

    def make_mark(
        self, kind: CompactionKind, skipped: Collection[Limit] = (), **fields: Any
    ) -> Mark:
        """Makes the mark of a new message that replaces these."""
        given, positions = self.given, self.positions
        slot = kind.value if kind is CompactionKind.SUMMARY else f"{kind.value}:{positions[0]}"
        return Mark(
            kind=kind,
            summary_id=str(uuid.uuid4()),
            thread_id=given.thread_id,
            step_id=given.location.step_id(slot),
            generation=given.generation,
            parent_ids=[one.id for one in self.sources if one.id and is_derived(one)],
            trigger_reason=given.reason,
            skipped=sorted({*self.analysis.skipped, *skipped}),
            kept=len(given.history) - positions[0] - len(positions),
            epoch=given.epoch,
            resumed_at=given.resumed_at,
            labels=given.labels,
            secrets=self.analysis.secrets.seal(given.thread_id),
            **fields,
        )


def prepare_input(
    given: CompactionInput,
    positions: Sequence[int],
    analyzer: Analyzer,
    counter: TokenCounter,
    secrets: KnownSecrets,
) -> PreparedInput:
    """Folds what is repetitive in the messages at `positions`, and defers finding their facts."""
    sources = [given.history[position] for position in positions]
    passages = read_passages(sources)
    for position, inventions in given.known_inventions.items():
        if position in positions:
            index = positions.index(position)
            passages[index] = passages[index]._replace(unsourced=inventions)
    batch = analyzer.fold(passages)
    folded = [
        # No model will read the sources of a compaction that was already made.
        source if given.observed_at else prepare_message(source, fold.text, analyzer.folder)
        for source, fold in zip(sources, batch.folds, strict=True)
    ]
    indexing = Deferred(partial(_analyze, given, positions, analyzer, batch, secrets))
    tally = Tally(folded, counter)
    return PreparedInput(
        given, positions, indexing, batch.default_budget, folded, tally, ModelMeter()
    )


def _analyze(
    given: CompactionInput,
    positions: Sequence[int],
    analyzer: Analyzer,
    batch: FoldedPassages,
    secrets: KnownSecrets,
) -> Analysis:
    learn_secrets(secrets, given.history, positions, batch)
    before = given.history[: positions[0]]
    passages_before = read_passages(before) if carries_inventions(before) else ()
    analysis = analyzer.analyze(batch, given.context, passages_before, secrets)
    for index, position in enumerate(positions):
        source, is_misfit = given.history[position], index in batch.earlier.unreadable
        if fault := mark_fault(source) or ("damaged" if is_misfit else None):
            analysis.skipped.add(Limit.SUMMARY_RECORD)
            logger.warning(
                "The record inside message %r of thread %r is %s, so what it carried may be lost",
                source.id,
                given.thread_id,
                fault,
            )
    return analysis


def prepare_message(message: BaseMessage, folded_content: str, folder: TextFolder) -> BaseMessage:
    """Gives the message as the summary model reads it: folded, without media or reasoning."""
    changes: dict[str, Any] = {}
    if folded_content != message.content:
        changes["content"] = folded_content
    if isinstance(message, AIMessage):
        if message.usage_metadata:
            changes["usage_metadata"] = None  # it measures the unfolded history
        if calls := message.tool_calls:
            folded = [
                {**call, "args": _fold_argument(limit_depth(call["args"]), folder)}
                for call in calls
            ]
            changes |= {"tool_calls": folded} if folded != calls else {}
    return message.model_copy(update=changes) if changes else message


def _fold_argument(argument: Any, folder: TextFolder) -> Any:
    if isinstance(argument, dict):
        return {key: _fold_argument(value, folder) for key, value in argument.items()}
    if isinstance(argument, list):
        return [_fold_argument(value, folder) for value in argument]
    if isinstance(argument, str) and len(argument) > _LONG_ARGUMENT:
        return folder.fold(argument).text
    return argument
