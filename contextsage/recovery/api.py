"""Defines `Recovery`, the public class for reading messages back."""

import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, TypeVar

from langchain_core.tools import BaseTool
from langgraph.store.base import BaseStore

from contextsage._util.arguments import check_count
from contextsage._util.bounded_cache import BoundedCache
from contextsage._util.workers import async_twin
from contextsage.analysis.analyzer import Analyzer
from contextsage.errors import CheckpointError, ConfigurationError
from contextsage.formats.labels import Labels, read_labels
from contextsage.ingest.backfill import ThreadBackfill
from contextsage.ingest.logs.importer import Importer, ImportProgress
from contextsage.ingest.logs.results import LogImport
from contextsage.pipeline.checkers import CheckerLike, ProseChecker
from contextsage.pipeline.labelling import read_names
from contextsage.records import (
    Erasure,
    Head,
    LabelErasure,
    Location,
    Page,
    Problem,
    Pruning,
    Verification,
)
from contextsage.recovery.actions.results import Action, Audited, Use
from contextsage.recovery.actions.trail import Trail
from contextsage.recovery.context import read_context
from contextsage.recovery.erase import find_unrecorded, make_eraser, prune_unrecorded
from contextsage.recovery.explain import explain_summary
from contextsage.recovery.logged import read_logged_context, read_unfolded
from contextsage.recovery.memory import remember
from contextsage.recovery.pages import Pager
from contextsage.recovery.reader import ThreadReader
from contextsage.recovery.recall_tool import DEFAULT_RECALL_TOKENS, build_recall_tool
from contextsage.recovery.results import Backfill, Excerpt, Explanation, Recovered, copy_messages
from contextsage.recovery.search import DEFAULT_SEARCH_LIMIT, quote_mentions, search_thread
from contextsage.recovery.sweep import Progress, choose_threads, report_on_loop, track
from contextsage.recovery.verify import verify_threads
from contextsage.search.query import check_query
from contextsage.search.rerankers import RerankerLike, choose_reranker
from contextsage.sources.archive import Archive
from contextsage.sources.base import MessageSource, Pointer
from contextsage.sources.checkpointers import Checkpointer, open_checkpointer
from contextsage.sources.logs.catalog import LogPaths
from contextsage.sources.logs.source import LogSource
from contextsage.sources.state import StateKeys
from contextsage.sources.window_storage import WindowStorage
from contextsage.store import ProvenanceStore
from contextsage.store.api import ThreadId, id_text, with_labels
from contextsage.store.erase import PruneProgress

T = TypeVar("T")


class Recovery:
    """Gets back the messages that compactions replaced, each checked against its record.

    Each method has an async twin whose name begins with `a`, and which does its work in a worker
    thread. Threads may share one instance. It keeps in memory what `search`, the recall tool and
    the pages of a transcript have read, so keep it for as long as those are repeated.

    Args:
        store: The store that the compactions were recorded in. With a scoped one, only the
            messages of threads that have a record in the scope are read.
        checkpointer: The agent's checkpointer, sync or async. Only erasing changes it.
        storage: The LangGraph store of the middleware or of a `SlidingWindow`.
        logs: A log of Claude Code, Codex or pi, a folder of them, or a list of such paths. Nothing
            changes them.
        messages_key: The key of the graph's state that holds the messages.
        summary_key: The key under which a hand-built node keeps its summary, if there is one.
    """

    def __init__(
        self,
        store: ProvenanceStore,
        checkpointer: Checkpointer | None = None,
        *,
        storage: BaseStore | None = None,
        logs: LogPaths | None = None,
        messages_key: str = "messages",
        summary_key: str | None = "summary",
    ) -> None:
        _check_type("store", store, ProvenanceStore)
        keys = StateKeys(messages_key, summary_key)
        self._logs = None if logs is None else LogSource(logs, store)
        sources = [
            *([] if checkpointer is None else [open_checkpointer(checkpointer, keys)]),
            *_wrap("storage", storage, BaseStore, WindowStorage),
            *_wrap("storage", storage, BaseStore, Archive),
            *filter(None, [self._logs]),
        ]
        self._store, self._reader = store, ThreadReader(store, sources)
        self._lane, self._cache = store.location, BoundedCache()

    def messages(
        self, summary_id: str, thread_id: ThreadId | None = None, *, lineage: bool = False
    ) -> list[Recovered]:
        """Returns the messages that a compaction replaced, an earlier summary included.

        With `lineage`, it returns the original messages behind it, through all generations.
        """
        record = self._store.compaction(summary_id, thread_id)
        read = self._reader.read_lineage if lineage else self._reader.read_replaced
        return self._hand_out(read(record))

    def summary(self, summary_id: str, thread_id: ThreadId | None = None) -> Recovered:
        """Returns the message that a compaction made."""
        record = self._store.compaction(summary_id, thread_id)
        return self._hand_out([self._reader.read_summary(record)])[0]

    def fact(self, text: str, thread_id: ThreadId) -> list[Excerpt]:
        """Returns the passages behind `store.trace(text, thread_id)`, in the order said."""
        return quote_mentions(self._reader, text, id_text(thread_id))

    def transcript(
        self,
        thread_id: ThreadId,
        *,
        checkpoint_id: str | None = None,
        checkpoint_ns: str = "",
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Recovered]:
        """Returns the conversation as if it had never been compacted, in the order said.

        It follows the one branch that leads to `checkpoint_id`, by default the latest checkpoint.
        A subgraph, or an agent called from a tool, has the `checkpoint_ns` that its records name.
        With a `limit` it returns the newest messages, and `next_cursor` leads to those before them.
        """
        name, pointer = id_text(thread_id), Pointer(checkpoint_ns or "", checkpoint_id or None)
        _check_type("checkpoint_ns", pointer.namespace, str)
        _check_type("checkpoint_id", checkpoint_id or "", str)
        if limit is None and cursor is None:
            return Page(self._hand_out(read_unfolded(self._reader, name, pointer)[1]))
        pager = Pager(name, pointer, limit, cursor)
        with remember(self._cache, self._reader, name, pointer.namespace) as reader:
            return pager.read(reader)

    def search(
        self,
        thread_id: ThreadId,
        query: str,
        *,
        limit: int = DEFAULT_SEARCH_LIMIT,
        reranker: RerankerLike | None = None,
    ) -> list[Excerpt]:
        """Returns an excerpt of each of the transcript's messages that match best, best first.

        The query is plain words, in any order. Quotes and operators in it mean nothing. A
        `reranker` orders the best matches by meaning: "local", "local:MODEL", or a function of the
        query and a list of passages that returns a score for each.
        """
        check_query(query)
        check_count("limit", limit)
        score_passages = choose_reranker(reranker)
        with remember(self._cache, self._reader, id_text(thread_id)) as reader:
            return search_thread(reader, query, limit, score_passages)

    def explain(
        self,
        summary_id: str,
        thread_id: ThreadId | None = None,
        *,
        checker: CheckerLike | None = None,
    ) -> Explanation:
        """Returns each sentence that the summary model wrote, with its verdict and its passages.

        A `checker` for prose is run now, and its findings are not stored. Without one, support is
        word overlap, not proof. Raises `CheckpointError` if the summary is lost.
        """
        prose = None if checker is None else ProseChecker.from_option(checker)
        return explain_summary(self._reader, self._store.compaction(summary_id, thread_id), prose)

    def uses(self, thread_id: ThreadId) -> Audited[Use]:
        """Returns each tool call that passed a value which a summary had invented, oldest first.

        It covers blocked calls, abandoned branches and subgraphs. The list's `gaps` say what could
        not be checked. An empty list means none: with gaps, `CheckpointError` is raised instead.
        """
        return _refuse_false_none(self._read_trail(thread_id).list_uses())

    def actions(self, thread_id: ThreadId) -> Audited[Action]:
        """Returns every tool call, oldest first, with its outcome and the origin of each argument.

        It covers what `uses` covers, and reports gaps in the same way.
        """
        return _refuse_false_none(self._read_trail(thread_id).list_actions())

    def context_at(self, thread_id: ThreadId, message_id: str) -> list[Recovered]:
        """Returns the messages that the model had when it wrote the message `message_id`.

        Summaries and folds stand in place of what they replaced. The system prompt is not among
        the messages, and neither are the edits that other middleware made to the request. Raises
        `CheckpointError` if no checkpoint shows the history of that moment any more.
        """
        where = self._reader, id_text(thread_id), message_id
        logged = read_logged_context(*where)
        return self._hand_out(read_context(*where) if logged is None else logged)

    def as_tool(
        self,
        *,
        name: str = "recall",
        max_tokens: int = DEFAULT_RECALL_TOKENS,
        reranker: RerankerLike | None = None,
    ) -> BaseTool:
        """Builds a tool with which an agent searches and reads its own thread's earlier messages.

        It takes the thread from the run, masks secrets, and answers in about `max_tokens` at most.
        A `reranker` is as in `search`. If it fails, the tool answers without it.
        """
        reader = ThreadReader(self._store, self._reader.sources, timed=True)
        return build_recall_tool(reader, self._cache, name, max_tokens, choose_reranker(reranker))

    def backfill(
        self,
        thread_id: ThreadId | None = None,
        *,
        progress: Progress | None = None,
        identifier_patterns: Iterable[str | re.Pattern[str]] | None = None,
        labels: Labels | None = None,
        copy_labels: Iterable[str] = (),
    ) -> Backfill:
        """Records the compactions that only the checkpoints show, in one thread or in all.

        Those are another summarizer's, and ours that a store outage missed. Running it again adds
        nothing. After each thread, `progress` is called with its ID, the number done and the total.
        `copy_labels` names the values of the checkpoints' metadata that become labels.
        """
        reader, label_names = self._narrow(labels), read_names(copy_labels, "copy_labels")
        analyzer = Analyzer(identifier_patterns=identifier_patterns)
        threads = records = 0
        problems: list[Problem] = []
        for name in track(choose_threads(reader, "backfill", thread_id), progress):
            backfill = ThreadBackfill(self._store, analyzer, name, label_names)
            # A sweep over all threads must not undo an erasure.
            backfill.read(reader.sources_of(name), skip_erased=thread_id is None)
            threads += backfill.found
            records += backfill.added
            problems += backfill.problems
        return Backfill(threads=threads, records=records, problems=tuple(problems))

    def import_logs(
        self,
        *,
        progress: ImportProgress | None = None,
        identifier_patterns: Iterable[str | re.Pattern[str]] | None = None,
        labels: Labels | None = None,
    ) -> LogImport:
        """Records the compactions in the `logs`, and says what their summaries lost.

        Running it again adds only what is new, and never what was erased. The new records get the
        `labels`. `progress` is called with the number of bytes read, and the total.
        """
        if self._logs is None:
            raise ConfigurationError("import_logs needs logs")
        importer = Importer(self._store, identifier_patterns, read_labels(labels or {}))
        return importer.run(self._logs.catalog.scan(), progress and report_on_loop(progress))

    def verify(
        self,
        thread_id: ThreadId | None = None,
        *,
        heads: Iterable[Head] = (),
        progress: Progress | None = None,
        strict: bool = False,
        labels: Labels | None = None,
    ) -> Verification:
        """Runs `store.verify`, and then compares the records with the checkpoints.

        It adds summaries that have no record, and altered messages. Records that never took effect
        are only noted. So are messages that are gone, since pruning is normal, unless `strict`.
        """
        reader = self._narrow(labels)
        names = choose_threads(reader, "verify", thread_id)
        chains = reader.store.verify(thread_id, heads=heads)
        return verify_threads(reader, chains, track(names, progress), strict=strict)

    def forget(self, thread_id: ThreadId) -> Erasure:
        """Erases a thread's checkpoints, its storage and then its records, with one receipt.

        It never changes a log. If it fails, run it again.
        """
        return make_eraser(self._reader).forget(id_text(thread_id))

    def forget_labelled(self, labels: Labels, *, dry_run: bool = False) -> LabelErasure:
        """Does what `forget` does to every thread with all the labels, such as one user's.

        A thread that has no record is found by its checkpoints or storage, except in a scope.
        """
        unrecorded = find_unrecorded(self._reader, labels)
        return make_eraser(self._reader).forget_labelled(labels, dry_run, unrecorded)

    def prune(
        self,
        older_than: timedelta,
        *,
        dry_run: bool = False,
        progress: PruneProgress | None = None,
        labels: Labels | None = None,
    ) -> Pruning:
        """Runs `store.prune`, and erases those threads' storage too. Their checkpoints remain."""
        reader = self._narrow(labels)
        eraser = make_eraser(reader, (Location.STORAGE,))
        result = eraser.prune(older_than, dry_run, progress and report_on_loop(progress))
        unrecorded = prune_unrecorded(reader, older_than, dry_run)
        return result.model_copy(update={"unrecorded_threads": unrecorded})

    amessages = async_twin(messages)
    asummary = async_twin(summary)
    afact = async_twin(fact)
    atranscript = async_twin(transcript)
    asearch = async_twin(search)
    aexplain = async_twin(explain)
    auses = async_twin(uses)
    aactions = async_twin(actions)
    acontext_at = async_twin(context_at)
    abackfill = async_twin(backfill)
    aimport_logs = async_twin(import_logs)
    averify = async_twin(verify)
    aforget = async_twin(forget)
    aforget_labelled = async_twin(forget_labelled)
    aprune = async_twin(prune)

    def _hand_out(self, found: list[Recovered]) -> list[Recovered]:
        """The last log that was read is kept, so its messages must not reach a caller."""
        return copy_messages(found) if self._logs else found

    def _read_trail(self, thread_id: ThreadId) -> Trail:
        [name] = choose_threads(self._reader, "reading tool calls", id_text(thread_id))
        return Trail(self._reader, name)

    def _narrow(self, labels: Labels | None) -> ThreadReader:
        return ThreadReader(with_labels(self._store, labels), self._reader.sources)


def _refuse_false_none(found: Audited[T]) -> Audited[T]:
    if found.gaps and not found:
        first, *others = found.gaps
        summary = f" Summary {first.summary_id!r}:" if first.summary_id else ""
        more = f" Other gaps: {len(others):,}." if others else ""
        raise CheckpointError(
            f"No such call was found, but part of thread {first.thread_id!r} could not be checked."
            f"{summary} {first.reason}{more}"
        )
    return found


def _wrap(
    name: str, value: object, expected: type, make_source: Callable[[Any], MessageSource]
) -> list[MessageSource]:
    """Returns the source for an optional argument, in a list that is empty if it was not given."""
    if value is None:
        return []
    _check_type(name, value, expected)
    return [make_source(value)]


def _check_type(name: str, value: object, expected: type) -> None:
    if not isinstance(value, expected):
        raise ConfigurationError(
            f"{name} must be a {expected.__name__}, not {type(value).__name__}"
        )
