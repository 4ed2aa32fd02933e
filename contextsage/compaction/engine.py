"""Sets the pipeline up for the primitives, from the options that they share."""

import re
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypedDict

from langchain_core.messages import BaseMessage
from opentelemetry import trace

from contextsage._util.steps import Steps, offload
from contextsage.analysis.analyzer import Analyzer
from contextsage.errors import ConfigurationError
from contextsage.pipeline.check import OnFinding, Reviewer
from contextsage.pipeline.checkers import CheckerLike
from contextsage.pipeline.drafts import Draft
from contextsage.pipeline.labelling import LabelsLike
from contextsage.pipeline.model import ModelCaller
from contextsage.pipeline.prepare import CompactionInput, SourceLocation
from contextsage.pipeline.prompts import write_chat, write_instructions
from contextsage.pipeline.record import OnStoreError, Recorder, StoreLike
from contextsage.pipeline.run import Compactor, Outcome, Pipeline
from contextsage.pipeline.summarize import ChunkedSummarizer
from contextsage.records import Location, TriggerReason
from contextsage.store.api import ThreadId
from contextsage.telemetry import note_fields
from contextsage.tokens import TokenCounter, choose_counter, estimate_tokens, make_text_counter


class Options(TypedDict, total=False):
    """The keyword arguments of every primitive that compacts. They mean what the middleware's do.

    Nothing is recorded without `provenance_store`, which needs a `thread_id`.
    """

    provenance_store: StoreLike | None
    thread_id: ThreadId | None
    on_store_error: OnStoreError
    token_counter: TokenCounter
    identifier_patterns: Iterable[str | re.Pattern[str]] | None
    checker: CheckerLike | None
    on_finding: OnFinding
    labels: LabelsLike | None


class Engine:
    """Runs the pipeline for one thread, under the caller's options."""

    def __init__(self, options: Options) -> None:
        _check(options)
        store, thread_id = options.get("provenance_store"), options.get("thread_id")
        self.thread_id = None if thread_id is None else str(thread_id)
        settings = options.get("on_store_error", "warn"), options.get("labels")
        recorder = None if store is None else Recorder(store, *settings)
        # Nobody else can close a store that was named by URL or path.
        self._opened = recorder.store if recorder and recorder.store is not store else None
        self.counter = choose_counter(options.get("token_counter", estimate_tokens))
        self.count = make_text_counter(self.counter)
        analyzer = Analyzer(identifier_patterns=options.get("identifier_patterns"))
        reviewer = Reviewer.from_options(options.get("checker"), options.get("on_finding", "note"))
        self.pipeline = Pipeline(analyzer, self.counter, recorder, reviewer)

    def make_summarizer(
        self, caller: ModelCaller, budget: int, focus: Sequence[str] = ()
    ) -> ChunkedSummarizer:
        """Makes a summarizer that asks the model to stay within `budget` tokens."""
        instructions = write_instructions(budget, focus)
        room = caller.budget.available - self.count(instructions)
        prompt = partial(write_chat, instructions)
        return ChunkedSummarizer(caller, prompt, self.counter, room, template=instructions)

    def run(
        self,
        history: Sequence[BaseMessage],
        compactor: Compactor,
        count_after: Callable[[BaseMessage], int],
        archive: Callable[[Draft], Steps[None]] | None = None,
        step: str | None = None,
    ) -> Steps[Outcome]:
        """Makes one compaction.

        `count_after` is given the new message. Of two records with the same `step`, the later
        supersedes the earlier.
        """
        kept_in = Location.STORAGE if archive else Location.NOWHERE
        location = SourceLocation(self.thread_id or str(uuid.uuid4()), kept_in, task_id=step)
        steps = self.pipeline.run(
            CompactionInput(history, location, TriggerReason.REQUESTED),
            [compactor],
            lambda drafts: (self.counter(history), count_after(drafts[0].message)),
            archive,
        )
        return self.finish(steps)

    def finish(self, steps: Steps[Outcome]) -> Steps[Outcome]:
        """Takes a run of the pipeline to its end, and describes it on the running span."""
        try:
            outcome = yield from steps
        finally:
            if self._opened:
                yield from offload(self._opened.close)
        [draft] = outcome.drafts
        note_fields(
            trace.get_current_span(),
            summary_id=draft.mark.summary_id,
            thread_id=self.thread_id,
            generation=draft.mark.generation,
            input_messages=len(draft.prepared.given.history),
            input_tokens=outcome.tokens_before,
            output_tokens=outcome.tokens_after,
            compression_ratio=outcome.ratio,
            must_preserve_facts=sum(fact.must_keep for fact in draft.prepared.analysis.facts),
            unsourced_facts=len(draft.review.inventions),
            findings=len(draft.review.flags),
            validation_status=draft.mark.validation_status.value,
            recovery_status=draft.mark.recovery_status.value,
            recorded=outcome.recorded,
        )
        return outcome


def _check(options: Options) -> None:
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        known = ", ".join(Options.__annotations__)
        raise ConfigurationError(f"there is no argument {unknown[0]!r}; the options are {known}")
    thread_id = options.get("thread_id")
    if thread_id == "" or not isinstance(thread_id, ThreadId | None):
        raise ConfigurationError("thread_id must be a str that is not empty, a UUID or an int")
    if thread_id is None and options.get("provenance_store") is not None:
        raise ConfigurationError("provenance_store needs a thread_id to record under")
    if not callable(options.get("token_counter", len)):
        raise ConfigurationError("token_counter must be a function of a list of messages")
