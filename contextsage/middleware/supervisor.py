"""What the middleware does at each step of an agent, for sync and async runs alike."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import BaseMessage
from langgraph.runtime import Runtime
from langgraph.types import Command, Overwrite

from contextsage.marks import PENDING_KEY, mark_of
from contextsage.middleware.compactor import Compactor, Need
from contextsage.middleware.fitting import plan
from contextsage.middleware.requests import overhead_tokens, with_recall_hint
from contextsage.middleware.state import Backoff, Rewrite, State
from contextsage.middleware.triggers import Triggers, without_stale_usage, without_usage
from contextsage.records import Location, TriggerReason
from contextsage.steps import Steps, blocking
from contextsage.summary.asking import is_overflow
from contextsage.summary.sites import Site
from contextsage.summary.window import Window

Response = ModelResponse[Any] | ExtendedModelResponse[Any]
CallModel = Callable[[ModelRequest[Any]], Steps[ModelResponse[Any]]]

_LONGEST_BACKOFF_STEPS = 32
_UNMEASURED = -1
"""As the overhead, it makes the next model call check that its request fits."""


@dataclass(frozen=True)
class Supervisor:
    """Watches the size of a history and has it compacted."""

    triggers: Triggers
    window: Window
    compactor: Compactor

    def before_model(self, state: State, runtime: Runtime[Any]) -> Steps[dict[str, Any] | None]:
        """The update to the state, if any."""
        history: Sequence[BaseMessage] = state["messages"]
        update: dict[str, Any] = {}
        if pending := state.get("contextsage_pending"):
            update[PENDING_KEY] = None
            if resumed := Rewrite.resumed(pending, history):
                # A second compaction now would have sources that no checkpoint holds. Should the
                # history still not fit, the model call that follows sees to it.
                update["contextsage_overhead"] = _UNMEASURED
                return {**update, **_replacing(resumed.applied(history))}

        need = yield from blocking(self._need, history, state.get("contextsage_overhead", 0))
        if need is None:
            return update or None
        backoff = state.get("contextsage_backoff")
        if need.can_wait and backoff and backoff["steps_left"]:
            waited = Backoff(failures=backoff["failures"], steps_left=backoff["steps_left"] - 1)
            return {**update, "contextsage_backoff": waited}

        rewrite = yield from self.compactor.compact(history, _site(runtime, history), need)
        if rewrite is None:
            failures = backoff["failures"] + 1 if backoff else 1
            steps = min(2**failures, _LONGEST_BACKOFF_STEPS)
            return {**update, "contextsage_backoff": Backoff(failures=failures, steps_left=steps)}
        if backoff:
            update["contextsage_backoff"] = None
        return {**update, **_replacing(rewrite.applied(history))}

    def around_model(self, request: ModelRequest[Any], call: CallModel) -> Steps[Response]:
        """Calls the model, compacting first if the request turns out not to fit."""
        history = request.state["messages"]
        overhead = overhead_tokens(request, self.triggers.counter)
        known_overhead: Any = request.state.get("contextsage_overhead", 0)
        rewrite = None
        if overhead > known_overhead:
            need = yield from blocking(self._need, history, overhead, window_only=True)
            rewrite = yield from self._compact_now(request, need)
        try:
            response = yield from call(_outgoing(request, rewrite))
        except Exception as error:
            if not is_overflow(error):
                raise
            # This replaces the rewrite above, if there was one, and its record supersedes that one.
            need = yield from blocking(self._need_after_overflow, history, rewrite, overhead)
            rewrite = yield from self._compact_now(request, need)
            if rewrite is None:
                raise
            response = yield from call(_outgoing(request, rewrite))

        update: dict[str, Any] = {}
        if overhead != known_overhead:
            update["contextsage_overhead"] = overhead
        if rewrite:
            # Replacing the history from here would erase the reply, or save it as it was before
            # an outer middleware redacted it.
            update[PENDING_KEY] = rewrite.postponed(history)
        return ExtendedModelResponse(response, Command(update=update)) if update else response

    def _compact_now(self, request: ModelRequest[Any], need: Need | None) -> Steps[Rewrite | None]:
        if need is None:
            return None
        history = request.state["messages"]
        return (yield from self.compactor.compact(history, _site(request.runtime, history), need))

    def _need(
        self, history: Sequence[BaseMessage], overhead: int, *, window_only: bool = False
    ) -> Need | None:
        history = without_stale_usage(history)
        tokens = self.triggers.counter(history)
        room = self.window.available - overhead
        if not window_only and (cut := self.triggers.cut_if_due(history, tokens)):
            return self._planned(TriggerReason.TRIGGER, history, cut, tokens, room)
        # A trigger says how full the window may get, so then only the window itself overrules it.
        if tokens > (self.window.size - overhead if self.triggers.is_set else room):
            cut = self.triggers.cut(history, tokens)
            return self._planned(TriggerReason.WINDOW, history, cut, tokens, room)
        return None

    def _need_after_overflow(
        self, history: Sequence[BaseMessage], sent: Rewrite | None, overhead: int
    ) -> Need | None:
        history = without_stale_usage(history)
        tokens = self.triggers.counter(history)
        refused = self.triggers.counter(without_usage(sent.applied(history))) if sent else tokens
        # Our count or the window's size is wrong, and there is only one more try.
        room = min(self.window.available - overhead, refused // 2)
        cut = self.triggers.cut(history, tokens)
        return self._planned(TriggerReason.OVERFLOW, history, cut, tokens, room)

    def _planned(
        self,
        reason: TriggerReason,
        history: Sequence[BaseMessage],
        cut: int,
        tokens: int,
        room: int,
    ) -> Need | None:
        room = max(room, 0)
        changes = plan(without_usage(history), cut, room, self.triggers.counter)
        return Need(reason, changes, tokens, room) if changes.replaced or changes.folds else None


def _replacing(history: list[BaseMessage]) -> dict[str, Any]:
    # With `RemoveMessage`, stream_mode="messages" would show the summary as chat output.
    return {"messages": Overwrite(history)}


def _outgoing(request: ModelRequest[Any], rewrite: Rewrite | None) -> ModelRequest[Any]:
    if rewrite:
        messages: Any = rewrite.applied_to_request(request.state["messages"], request.messages)
        request = request.override(messages=messages)
    return with_recall_hint(request)


def _site(runtime: Runtime[Any], history: Sequence[BaseMessage]) -> Site:
    info = runtime.execution_info
    if info is None or info.thread_id is None:
        marks = filter(None, map(mark_of, history))
        thread_id = next((mark.thread_id for mark in marks), None) or str(uuid.uuid4())
        # A checkpointer needs a thread ID, so there is none.
        return Site(thread_id, Location.NOWHERE, task_id=info.task_id if info else None)
    # The namespace's last part is this task's own, and no checkpoint is stored under it.
    namespace = info.checkpoint_ns.rpartition("|")[0]
    return Site(
        str(info.thread_id), Location.CHECKPOINT, namespace, info.checkpoint_id, info.task_id
    )
