"""Begins a summary before it is due, and offers it to the step at which it is."""

import logging
from collections.abc import Hashable, Mapping, Sequence
from contextvars import Context, copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langgraph.runtime import Runtime

from contextsage._util.background import Background
from contextsage._util.steps import Steps, offload, run
from contextsage.errors import StoreError
from contextsage.metrics import Waste
from contextsage.middleware.assess import Assessor
from contextsage.middleware.compact import CompactionRequest, PlanRunner, Prefetched, read_context
from contextsage.middleware.prefetch_table import TABLE, Prefetch
from contextsage.middleware.state import Rewrite, checksum_of
from contextsage.pipeline.prepare import CompactionInput, SourceLocation
from contextsage.pipeline.record import Recorder
from contextsage.records import Location
from contextsage.store.internal import RecordLog

PATIENCE_SECONDS = 300.0
"""A step that waits gives up on a background call once that has run for this long."""

logger = logging.getLogger("contextsage")


class Prefetcher:
    """Keeps summaries only as a cache: whatever goes wrong, the ordinary path still runs."""

    def __init__(
        self, share: float, assessor: Assessor, runner: PlanRunner, recorder: Recorder
    ) -> None:
        self._share, self._assessor, self._runner = share, assessor, runner
        self._labeller, self._log = recorder.labeller, RecordLog(recorder.store)
        # No run is there to take labels from, or to remember an epoch for.
        pipeline = replace(runner.pipeline, recorder=Recorder(recorder.store))
        self._rehearser = replace(runner, pipeline=pipeline)
        self._identity, self._trusts_loops = object(), True

    def look_ahead(
        self, state: Mapping[str, Any], location: SourceLocation, overhead: int
    ) -> Steps[None]:
        """Begins a summary if the history is nearly due, and has none that is still good."""
        history = list(state["messages"])
        request = yield from offload(self._assessor.foresee, history, overhead, self._share)
        if request is None:
            return
        positions = request.plan.replaced
        if (agent := self._name_agent(location, history[positions[0]])) is None:
            return
        known = TABLE.list_of(agent)
        own = yield from offload(_find_own, known, history, positions[0])
        if any(one.head_start or one.has_failed for one in own):
            return
        entry = Prefetch(
            agent,
            location.thread_id,
            _name_opening(history[positions[0]]),
            positions,
            (yield from offload(checksum_of, history, positions)),
            Background(trusts_loop=self._trusts_loops),
        )
        if not TABLE.admit(entry, known):
            return
        place = SourceLocation(location.thread_id, location.location)
        given = CompactionInput(history, place, request.reason, read_context(state))
        try:
            entry.background.start(partial(self._work, entry, given, request), _leave_run())
        except RuntimeError:  # the process may have no more threads, or is exiting
            TABLE.settle(entry, "failed")
            TABLE.note_end(entry)

    def compact(
        self, state: Mapping[str, Any], location: SourceLocation, due: CompactionRequest
    ) -> Steps[Rewrite | None]:
        """Does what `PlanRunner.compact` does, with a prefetched summary if one will do."""
        history, replaced = state["messages"], due.plan.replaced
        agent = self._name_agent(location, history[replaced[0]]) if replaced else None
        own = []
        if known := TABLE.list_of(agent):
            own = yield from offload(_find_own, known, history, replaced[0])
        entry = next((one for one in own if one.head_start), None)
        claim = partial(self._claim, entry, history, due) if entry else None
        # After an error or a cancellation the entry stays, for the step's next attempt.
        rewrite = yield from self._runner.compact(state, location, due, claim)
        for one in own:
            TABLE.remove(one, None if one is entry else "outgrown")
        return rewrite

    def _claim(
        self, entry: Prefetch, history: Sequence[BaseMessage], due: CompactionRequest
    ) -> Steps[Prefetched | None]:
        found = yield from self._judge(entry, history, due)
        if isinstance(found, Prefetched):
            return found
        TABLE.settle(entry, found)
        return None

    def _judge(
        self, entry: Prefetch, history: Sequence[BaseMessage], due: CompactionRequest
    ) -> Steps[Prefetched | Waste]:
        """Gives the summary with the plan that goes with it, or the reason why it will not do."""
        adapt = partial(self._assessor.adapt, due, history, entry.positions)
        if not (entry.background.has_ended or (yield from offload(adapt, 0))):
            return "outgrown"  # not even an empty summary would do, so it is not worth the wait
        if not (yield from entry.background.wait(PATIENCE_SECONDS)):
            return "hung"
        try:
            if entry.head_start and entry.epoch != (yield from self._read_epoch(entry.thread_id)):
                return "erased"
        except StoreError:  # nothing says that the thread was not erased
            return "failed"
        if (head_start := entry.head_start) is None:
            return "failed"
        request = yield from offload(adapt, head_start.tokens)
        return Prefetched(request, head_start) if request else "outgrown"

    def _work(self, entry: Prefetch, given: CompactionInput, request: CompactionRequest) -> None:
        try:
            entry.epoch = run(self._read_epoch(entry.thread_id))
            if head_start := entry.head_start:
                run(self._rehearser.rehearse(given, request, head_start))
        except BaseException as error:
            if entry.head_start:
                message = "A summary of thread %r was not prefetched: %s: %s"
                logger.warning(message, entry.thread_id, type(error).__name__, error)
            TABLE.settle(entry, "failed")
        finally:
            # A program that makes a loop for each turn would have every call cut off.
            if entry.background.has_lost_loop:
                self._trusts_loops = False
            TABLE.note_end(entry)

    def _read_epoch(self, thread_id: str) -> Steps[int]:
        _, epoch = yield from self._log.read(partial(self._log.keys_and_epoch, thread_id))
        return epoch.number

    def _name_agent(self, location: SourceLocation, opening: BaseMessage) -> Hashable | None:
        """Gives None if the run's labels cannot be read."""
        try:
            labels = frozenset(self._labeller.read().items())
        except StoreError:
            return None
        has_id = location.location is Location.CHECKPOINT
        thread = location.thread_id if has_id else checksum_of([opening], [0])
        # A subgraph gets a new task ID in its namespace at each turn.
        nodes = tuple(part.partition(":")[0] for part in location.checkpoint_ns.split("|"))
        return self._identity, has_id, thread, nodes, labels


def _name_opening(message: BaseMessage) -> str:
    return message.id or checksum_of([message], [0])


def _find_own(
    entries: Sequence[Prefetch], history: Sequence[BaseMessage], first: int
) -> list[Prefetch]:
    """Finds the entries that were made for this history, and wastes those that it has left behind.

    The others may be those of a subagent that runs beside this one.
    """
    own, opening = [], _name_opening(history[first])
    for entry in entries:
        positions = entry.positions
        if positions[-1] < len(history) and checksum_of(history, positions) == entry.checksum:
            own.append(entry)
        elif entry.opening == opening:
            TABLE.settle(entry, "changed")
            own.append(entry)
    return own


def _leave_run() -> Context:
    """Copies the caller's context variables, without the run's callbacks, stream and checkpoints.

    The rest stays, since a model may take its name or its tenant's key from there.
    """
    config, context = ensure_config(), copy_context()
    configurable = {}
    for name, value in config.get("configurable", {}).items():
        if isinstance(value, Runtime):
            configurable[name] = Runtime(context=value.context, store=value.store)
        elif not name.startswith(("__", "checkpoint_")):
            configurable[name] = value
    for variable, value in list(context.items()):
        if isinstance(value, BaseCallbackHandler):
            context.run(variable.set, None)
    config |= {"callbacks": None, "configurable": configurable}
    context.run(var_child_runnable_config.set, config)
    return context
