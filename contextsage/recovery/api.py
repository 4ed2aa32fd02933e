"""The public face of recovery."""

import re
from collections.abc import Iterable
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from contextsage.errors import ConfigurationError
from contextsage.records import Head, Verification
from contextsage.recovery.audit import verify
from contextsage.recovery.checkpoints import Checkpoints
from contextsage.recovery.explain import explain
from contextsage.recovery.library import Library
from contextsage.recovery.recall import DEFAULT_RECALL_TOKENS, recall_tool
from contextsage.recovery.results import Backfill, Excerpt, Explanation, Recovered
from contextsage.recovery.rounds import Progress
from contextsage.recovery.search import DEFAULT_SEARCH_LIMIT, search
from contextsage.steps import Steps, arun, run
from contextsage.store import ProvenanceStore
from contextsage.store.api import ThreadId, id_text, optional_id_text


class Recovery:
    """Gets back the messages that compactions replaced, each checked against its record.

    Each method has an async twin whose name begins with `a`. Threads may share one instance.

    Args:
        store: The store that the compactions were recorded in.
        checkpointer: The agent's checkpointer, sync or async. It is only ever read.
        storage: The LangGraph store of a `SlidingWindow`.
    """

    def __init__(
        self,
        store: ProvenanceStore,
        checkpointer: BaseCheckpointSaver[Any] | None = None,
        *,
        storage: BaseStore | None = None,
    ) -> None:
        _check_type("store", store, ProvenanceStore)
        if checkpointer is not None:
            _check_type("checkpointer", checkpointer, BaseCheckpointSaver)
        if storage is not None:
            _check_type("storage", storage, BaseStore)
        checkpoints = None if checkpointer is None else Checkpoints(checkpointer)
        self._library = Library(store, checkpoints, storage)

    def messages(
        self, summary_id: str, thread_id: ThreadId | None = None, *, lineage: bool = False
    ) -> list[Recovered]:
        """The messages that a compaction replaced, an earlier summary included.

        With `lineage`, the original messages behind it, through all generations.
        """
        return run(self._library.messages(summary_id, optional_id_text(thread_id), lineage))

    async def amessages(
        self, summary_id: str, thread_id: ThreadId | None = None, *, lineage: bool = False
    ) -> list[Recovered]:
        """See `messages`."""
        return await arun(self._library.messages(summary_id, optional_id_text(thread_id), lineage))

    def summary(self, summary_id: str, thread_id: ThreadId | None = None) -> Recovered:
        """The message that a compaction made."""
        return run(self._library.summary(summary_id, optional_id_text(thread_id)))

    async def asummary(self, summary_id: str, thread_id: ThreadId | None = None) -> Recovered:
        """See `summary`."""
        return await arun(self._library.summary(summary_id, optional_id_text(thread_id)))

    def fact(self, text: str, thread_id: ThreadId) -> list[Excerpt]:
        """The passages behind `store.trace(text, thread_id)`, in the order said."""
        return run(self._library.fact(text, id_text(thread_id)))

    async def afact(self, text: str, thread_id: ThreadId) -> list[Excerpt]:
        """See `fact`."""
        return await arun(self._library.fact(text, id_text(thread_id)))

    def transcript(
        self, thread_id: ThreadId, *, checkpoint_id: str | None = None, checkpoint_ns: str = ""
    ) -> list[Recovered]:
        """The conversation as if it had never been compacted.

        It follows the one branch that leads to `checkpoint_id`, by default the latest checkpoint.
        A subgraph, or an agent called from a tool, has the `checkpoint_ns` that its records name.
        """
        return run(self._library.transcript(id_text(thread_id), checkpoint_id, checkpoint_ns))

    async def atranscript(
        self, thread_id: ThreadId, *, checkpoint_id: str | None = None, checkpoint_ns: str = ""
    ) -> list[Recovered]:
        """See `transcript`."""
        return await arun(
            self._library.transcript(id_text(thread_id), checkpoint_id, checkpoint_ns)
        )

    def search(
        self, thread_id: ThreadId, query: str, *, limit: int = DEFAULT_SEARCH_LIMIT
    ) -> list[Excerpt]:
        """An excerpt of each of the transcript's messages that best match `query`, best first.

        The query is plain words, in any order. Quotes and operators in it mean nothing.
        """
        return run(search(self._library, id_text(thread_id), query, limit))

    async def asearch(
        self, thread_id: ThreadId, query: str, *, limit: int = DEFAULT_SEARCH_LIMIT
    ) -> list[Excerpt]:
        """See `search`."""
        return await arun(search(self._library, id_text(thread_id), query, limit))

    def explain(self, summary_id: str, thread_id: ThreadId | None = None) -> Explanation:
        """Each sentence that the summary model wrote, with the passages that best support it.

        Support is word overlap, not proof. Raises `CheckpointError` if the summary is lost.
        """
        return run(explain(self._library, summary_id, optional_id_text(thread_id)))

    async def aexplain(self, summary_id: str, thread_id: ThreadId | None = None) -> Explanation:
        """See `explain`."""
        return await arun(explain(self._library, summary_id, optional_id_text(thread_id)))

    def as_tool(self, *, name: str = "recall", max_tokens: int = DEFAULT_RECALL_TOKENS) -> BaseTool:
        """A tool with which an agent searches and reads its own thread's earlier messages.

        It takes the thread from the run, masks secrets, and answers in about `max_tokens` at most.
        """
        return recall_tool(self._library, name, max_tokens)

    def backfill(
        self,
        thread_id: ThreadId | None = None,
        *,
        progress: Progress | None = None,
        identifier_patterns: Iterable[str | re.Pattern[str]] | None = None,
    ) -> Backfill:
        """Records the compactions that only the checkpoints show, in one thread or in all.

        Those are another summarizer's, and ours that a store outage missed. Running it again adds
        nothing. After each thread, `progress` is called with its ID, the number done and the total.
        """
        return run(self._backfill(thread_id, progress, identifier_patterns))

    async def abackfill(
        self,
        thread_id: ThreadId | None = None,
        *,
        progress: Progress | None = None,
        identifier_patterns: Iterable[str | re.Pattern[str]] | None = None,
    ) -> Backfill:
        """See `backfill`."""
        return await arun(self._backfill(thread_id, progress, identifier_patterns))

    def verify(
        self,
        thread_id: ThreadId | None = None,
        *,
        heads: Iterable[Head] = (),
        progress: Progress | None = None,
    ) -> Verification:
        """`store.verify`, and a comparison of the records with the checkpoints.

        It adds summaries that have no record, records that never took effect, and altered
        messages. A message that is merely gone is no problem, since pruning is normal.
        """
        return run(verify(self._library, optional_id_text(thread_id), heads, progress))

    async def averify(
        self,
        thread_id: ThreadId | None = None,
        *,
        heads: Iterable[Head] = (),
        progress: Progress | None = None,
    ) -> Verification:
        """See `verify`."""
        return await arun(verify(self._library, optional_id_text(thread_id), heads, progress))

    def _backfill(
        self,
        thread_id: ThreadId | None,
        progress: Progress | None,
        patterns: Iterable[str | re.Pattern[str]] | None,
    ) -> Steps[Backfill]:
        # The analysis takes a while to import, and reading messages back does not need it.
        from contextsage.recovery.backfill import backfill

        return backfill(self._library, optional_id_text(thread_id), progress, patterns)


def library_of(recovery: Recovery) -> Library:
    """The package's own handle on a recovery, so that the class shows only what is public."""
    return recovery._library


def _check_type(name: str, value: object, expected: type) -> None:
    if not isinstance(value, expected):
        raise ConfigurationError(
            f"{name} must be a {expected.__name__}, not {type(value).__name__}"
        )
