"""The stages of a compaction, in order. Every front end goes through `Pipeline.run`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from contextsage._util.steps import Steps, offload
from contextsage.analysis.analyzer import Analyzer
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.formats.marks import mark_of
from contextsage.formats.messages import role_of
from contextsage.pipeline.check import Reviewer
from contextsage.pipeline.prepare import CompactionInput, PreparedInput, prepare_input
from contextsage.pipeline.record import Draft, Recorder, Recording, Review
from contextsage.pipeline.summarize import Narrative
from contextsage.records import Role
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


class Outcome(NamedTuple):
    """What one run of the pipeline made."""

    prepared: Sequence[PreparedInput]
    drafts: Sequence[Draft]
    tokens_before: int
    tokens_after: int
    recorded: bool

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

    def run(
        self,
        given: CompactionInput,
        compactors: Sequence[Compactor],
        measure: Callable[[Sequence[Draft]], tuple[int, int]],
        archive: Callable[[Draft], Steps[None]] | None = None,
    ) -> Steps[Outcome]:
        """Compacts one history, and records all the new messages in one transaction.

        `measure` counts the tokens before and after. `archive` keeps the replaced messages where
        no checkpointer does, before any record points to them.
        """
        recording = (yield from self.recorder.begin(given)) if self.recorder else None
        given = yield from _add_generation(recording.given if recording else given, recording)
        inputs, drafts = [], []
        secrets = KnownSecrets(recording.find_key if recording else None)
        for compactor in compactors:
            # Analyze and fold.
            prepared = yield from offload(
                prepare_input, given, compactor.positions, self.analyzer, self.counter, secrets
            )
            inputs.append(prepared)
            # Summarize.
            if (narrative := (yield from compactor.write(prepared))) is None:
                continue
            # Check.
            narrative, review = yield from self.reviewer.review(prepared, narrative, recording)
            # Compose.
            draft = yield from offload(compactor.compose, prepared, narrative, review)
            if archive:
                yield from archive(draft)
            drafts.append(draft)
        # Record.
        before, after = yield from offload(measure, drafts)
        recorded = False
        if drafts and recording:
            recorded = yield from recording.record(drafts, before, after)
        return Outcome(inputs, drafts, before, after, recorded)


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
