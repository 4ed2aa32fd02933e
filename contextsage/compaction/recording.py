"""The primitive that records a compaction which the caller has made."""

import uuid
from collections.abc import Container, Sequence
from functools import partial
from typing import Any, NamedTuple, Unpack

from langchain_core.messages import (
    BaseMessage,
    HumanMessage,
    MessageLikeRepresentation,
    RemoveMessage,
)

from contextsage._util.steps import Steps, arun, run
from contextsage.compaction.engine import Engine, Options
from contextsage.compaction.results import CompactionResult
from contextsage.compaction.summaries import describe_outcome, report_result
from contextsage.errors import ConfigurationError, StoreError
from contextsage.formats.fingerprints import KeySet
from contextsage.formats.making import CUSTOM_PRODUCER, MARKING_PRODUCERS, Making
from contextsage.formats.marks import is_derived, mark_of
from contextsage.formats.messages import as_summary, content_text
from contextsage.formats.openai import Messages, read_message, read_messages
from contextsage.lineage import ThreadRecords
from contextsage.pipeline.graph_step import locate_running_step
from contextsage.pipeline.meter import read_name
from contextsage.pipeline.observed import ObservedCompaction, count_ordinals, record_observed
from contextsage.pipeline.prepare import SourceLocation
from contextsage.records import Compaction, CompactionKind, Location, TriggerReason
from contextsage.store import ProvenanceStore
from contextsage.store.internal import RecordLog
from contextsage.telemetry import compaction_span


def record_compaction(
    replaced: Messages,
    summary: MessageLikeRepresentation | None,
    *,
    kept: Messages = (),
    earlier_summary: MessageLikeRepresentation | None = None,
    producer: str = CUSTOM_PRODUCER,
    model: str | None = None,
    **options: Unpack[Options],
) -> CompactionResult:
    """Analyzes, checks and records a summary that you made. Nothing is appended to it.

    Args:
        replaced: The messages that the summary stands for, as LangChain messages or OpenAI dicts.
        summary: Its text, or the message as you will keep it. A LangChain message without an ID
            is given one. With None, the messages were removed without a summary.
        kept: The other messages that its model saw. A value in them is no invention.
        earlier_summary: The summary that this one extends, if it is not among `replaced`.
        producer: A name for the system that made it.
        model: The name of the model that wrote it.
        options: `provenance_store`, and outside a graph `thread_id`. The others are those of
            `summarize_messages`.
    """
    return run(_record(replaced, summary, kept, earlier_summary, producer, model, options))


async def arecord_compaction(
    replaced: Messages,
    summary: MessageLikeRepresentation | None,
    *,
    kept: Messages = (),
    earlier_summary: MessageLikeRepresentation | None = None,
    producer: str = CUSTOM_PRODUCER,
    model: str | None = None,
    **options: Unpack[Options],
) -> CompactionResult:
    """This is the async twin of `record_compaction`."""
    return await arun(_record(replaced, summary, kept, earlier_summary, producer, model, options))


class _Past(NamedTuple):
    """Holds a history in which recorded summaries are marked, and what the records add to it."""

    history: Sequence[BaseMessage]
    parent: Compaction | None = None
    removed: int = 0
    """This counts the original messages that earlier compactions took."""
    inventions: dict[int, list[str]] | None = None
    taken: Container[str | None] = ()
    """These are the IDs of the thread's records."""


def _record(
    replaced: Messages,
    summary: MessageLikeRepresentation | None,
    kept: Messages,
    earlier_summary: MessageLikeRepresentation | None,
    producer: str,
    model: str | None,
    options: Options,
) -> Steps[CompactionResult]:
    sources, rest = read_messages(replaced, "replaced"), read_messages(kept, "kept")
    _check(sources, producer, model, options)
    step = locate_running_step()
    if options.get("thread_id") is None:
        if step is None:
            raise ConfigurationError("thread_id is needed, except in a graph whose run has one")
        options = {**options, "thread_id": step.thread_id}
    engine = Engine(options)
    location = SourceLocation(str(engine.thread_id), Location.NOWHERE)
    if step and step.thread_id == engine.thread_id:
        # Only a call about the same messages repeats this one. A node may make several.
        location = step._replace(task_id=f"{step.task_id}:{sources[0].id or ''}")
    made = _read_made(summary)
    if summary is not None and earlier_summary:
        sources.insert(0, as_summary(read_message(earlier_summary, "earlier_summary")))
    kind = CompactionKind.TRIM if summary is None else CompactionKind.SUMMARY
    named = {one.id for one in sources if one.id}
    rest = [one for one in rest if one.id not in named]
    with compaction_span("record_compaction") as span:
        past = yield from _read_past(engine, location, [*sources, *rest])
        observed = ObservedCompaction(
            past.history,
            range(len(sources)),
            as_summary(made),
            rest if summary is None else [made, *rest],
            None,
            location,
            making=Making(producer, model, TriggerReason.REQUESTED, kind=kind),
            ordinals=count_ordinals(past.history, past.removed),
        )
        parent = past.parent
        steps = record_observed(
            engine.pipeline,
            observed,
            _choose_id(summary, made, past),
            generation=parent.generation + 1 if parent else 0,
            parent_ids=[parent.summary_id] if parent and summary is not None else (),
            inventions=past.inventions,
        )
        outcome = yield from engine.finish(steps)
        return report_result(describe_outcome(outcome, content_text(made), None), span, engine)


def _check(sources: Sequence[BaseMessage], producer: Any, model: Any, options: Options) -> None:
    if not sources:
        raise ConfigurationError("replaced must hold at least one message")
    if any(isinstance(one, RemoveMessage) for one in sources):
        raise ConfigurationError("replaced must hold the messages themselves, not a RemoveMessage")
    if options.get("provenance_store") is None:
        raise ConfigurationError("record_compaction needs a provenance_store")
    if read_name(producer) is None or producer in MARKING_PRODUCERS:
        raise ConfigurationError(f"producer must be a name of your own, not {producer!r}")
    if model is not None and read_name(model) is None:
        raise ConfigurationError(f"model must be a model's name, not {type(model).__name__}")


def _read_made(summary: MessageLikeRepresentation | None) -> BaseMessage:
    made = HumanMessage("") if summary is None else read_message(summary, "summary")
    if mark_of(made):
        raise ConfigurationError(
            "ContextSage made this summary: give provenance_store to the call that makes it"
        )
    if summary is not None and not content_text(made).strip():
        raise ConfigurationError("summary has no text; pass None if the messages were only removed")
    return made


def _choose_id(summary: object, made: BaseMessage, past: _Past) -> str:
    """A node may write each summary under one ID, or over the first message that it replaces."""
    if made.id is None and summary is made:
        made.id = str(uuid.uuid4())  # as LangGraph would, which then keeps it
    is_reused = any(one.id == made.id for one in past.history) or made.id in past.taken
    return made.id if made.id and not is_reused else str(uuid.uuid4())


def _read_past(
    engine: Engine, location: SourceLocation, history: Sequence[BaseMessage]
) -> Steps[_Past]:
    assert engine.pipeline.recorder
    store = engine.pipeline.recorder.store
    try:
        return (yield from RecordLog(store).read(partial(_link, store, location, history)))
    except StoreError:
        return _Past(history)  # the write meets the same fault and reports it


def _link(
    store: ProvenanceStore, location: SourceLocation, history: Sequence[BaseMessage]
) -> _Past:
    """Finds the earlier summaries in the history. Without one, the thread's last is the parent."""
    log = RecordLog(store)
    records = ThreadRecords(log.records(location.thread_id))
    keys: KeySet | None = log.keys() if records else None
    standing = [
        one
        for one in records
        if one.checkpoint_ns == location.checkpoint_ns
        and one.kind in (CompactionKind.SUMMARY, CompactionKind.TRIM)
        and not one.superseded
        # A retry must not build on its own first attempt.
        and not (location.checkpoint_id and one.checkpoint_id == location.checkpoint_id)
    ]
    parent = next((one for one in standing[::-1] if one.kind is CompactionKind.SUMMARY), None)
    marked, inventions = list(history), {}
    summaries = {at: one for at, one in enumerate(history) if is_derived(one)}
    for at, summary in (summaries | records.mark_summaries(history, keys)).items():
        if record := records.find_maker(summary, keys):
            marked[at] = as_summary(history[at]).model_copy(update={"id": record.summary_id})
            parent = record if record.kind is CompactionKind.SUMMARY else parent
            if record.unsourced_facts and not mark_of(summary):
                facts = store.compaction(record.summary_id, record.thread_id).facts
                spans = filter(None, (fact.summary_span for fact in facts))
                inventions[at] = [content_text(summary)[slice(*span)] for span in spans]
    ordinals = (one.ordinal for record in standing for one in record.sources if not one.derived)
    return _Past(marked, parent, max(ordinals, default=-1) + 1, inventions, set(records.by_id))
