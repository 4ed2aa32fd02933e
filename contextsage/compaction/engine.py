"""The pipeline as the primitives set it up, and the options that they share."""

import re
import uuid
from collections.abc import Iterable, Sequence
from typing import TypedDict, TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from opentelemetry import trace

from contextsage.analysis.analyzer import Analyzer
from contextsage.errors import ConfigurationError
from contextsage.records import Location, TriggerReason
from contextsage.steps import Steps, blocking
from contextsage.store.api import ThreadId
from contextsage.summary.drafts import Draft
from contextsage.summary.pipeline import Job, Pipeline
from contextsage.summary.recorder import OnStoreError, Recorder, StoreLike
from contextsage.summary.sites import Site
from contextsage.tokens import TokenCounter, text_counter

T = TypeVar("T")


class Options(TypedDict, total=False):
    """The keyword arguments of every primitive that compacts. They mean what the middleware's do.

    Nothing is recorded without `provenance_store`, which needs a `thread_id`.
    """

    provenance_store: StoreLike | None
    thread_id: ThreadId | None
    on_store_error: OnStoreError
    token_counter: TokenCounter
    identifier_patterns: Iterable[str | re.Pattern[str]] | None


class Engine:
    """The pipeline for one thread, under the caller's options."""

    def __init__(self, options: Options) -> None:
        _check(options)
        store, thread_id = options.get("provenance_store"), options.get("thread_id")
        self.thread_id = None if thread_id is None else str(thread_id)
        self.recorder = None
        if store is not None:
            self.recorder = Recorder(store, options.get("on_store_error", "warn"))
        self._opened = self.recorder.store if self.recorder else None
        if self._opened is store:
            self._opened = None
        self.counter = options.get("token_counter", count_tokens_approximately)
        self.count = text_counter(self.counter)
        analyzer = Analyzer(identifier_patterns=options.get("identifier_patterns"))
        self.pipeline = Pipeline(analyzer, self.counter, self.recorder)

    def site(self, location: Location = Location.NOWHERE, step: str | None = None) -> Site:
        """Of two records with the same `step`, the later supersedes the earlier."""
        return Site(self.thread_id or str(uuid.uuid4()), location, task_id=step)

    def job(self, history: Sequence[BaseMessage], site: Site) -> Steps[Job]:
        """A job that the caller asked for."""
        return blocking(self.pipeline.job, history, site, TriggerReason.REQUESTED)

    def record(self, draft: Draft, site: Site, before: int, after: int) -> Steps[bool]:
        """Records the draft if there is a store, and describes it on the running span."""
        recorded = False
        if self.recorder:
            recorded = yield from blocking(self.recorder.record, [draft], site, before, after)
        mark = draft.mark
        note(
            summary_id=mark.summary_id,
            thread_id=self.thread_id,
            generation=mark.generation,
            input_messages=len(draft.history),
            input_tokens=before,
            output_tokens=after,
            compression_ratio=ratio(before, after),
            must_preserve_facts=sum(finding.must_keep for finding in draft.analysis.findings),
            unsourced_facts=len(draft.inventions),
            validation_status=mark.validation_status.value,
            recovery_status=mark.recovery_status.value,
            recorded=recorded,
        )
        return recorded

    def closing(self, steps: Steps[T]) -> Steps[T]:
        """Runs `steps`, then closes a store that was named by URL or path: nobody else can."""
        try:
            return (yield from steps)
        finally:
            if self._opened:
                yield from blocking(self._opened.close)


def ratio(before: int, after: int) -> float:
    """After over before."""
    return after / before if before else 1.0


def note(**fields: str | float | None) -> None:
    """Puts counts and IDs on the running span, under the names of the middleware's event."""
    attributes = {f"contextsage.{name}": v for name, v in fields.items() if v is not None}
    trace.get_current_span().set_attributes(attributes)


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
