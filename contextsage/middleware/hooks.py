"""Does the middleware's work at each step of an agent, for sync and async runs alike."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.tools import BaseTool
from langgraph.runtime import Runtime
from langgraph.types import Command, Overwrite

from contextsage._util.steps import Steps, offload
from contextsage.formats.marks import PENDING_KEY, has_recall_tag, mark_of
from contextsage.formats.messages import role_of
from contextsage.middleware.compact import CompactionRequest, PlanRunner
from contextsage.middleware.plan import Plan, plan
from contextsage.middleware.replay import CallModel, Replay
from contextsage.middleware.state import REFUSED_KEY, Backoff, Rewrite, State
from contextsage.middleware.triggers import Triggers
from contextsage.middleware.usage import Size, measure, without_stale_usage, without_usage
from contextsage.pipeline.budget import ContextBudget
from contextsage.pipeline.graph_step import locate_step
from contextsage.pipeline.prepare import SourceLocation
from contextsage.pipeline.provider_errors import is_overflow
from contextsage.records import Location, Role, TriggerReason
from contextsage.tokens import TokenCounter

Response = ModelResponse[Any] | ExtendedModelResponse[Any]

_LONGEST_BACKOFF_STEPS = 32
_LEAST_PROGRESS = 1 / 8
_IMPLAUSIBLE = 4
_UNMEASURED = -1
"""Saved as the overhead, this makes the next model call check that its request fits."""


@dataclass(frozen=True)
class Supervisor:
    """Watches the size of a history and has it compacted."""

    triggers: Triggers
    window: ContextBudget
    ceiling: int
    """A request that is larger is compacted, whatever the triggers say."""
    runner: PlanRunner

    def before_model(self, state: State, runtime: Runtime[Any]) -> Steps[dict[str, Any] | None]:
        """Gives the update to the state, if there is one."""
        history: Sequence[BaseMessage] = state["messages"]
        update: dict[str, Any] = {}
        if pending := state.get("contextsage_pending"):
            update[PENDING_KEY] = None
            if resumed := Rewrite.resume(pending, history):
                # A second compaction now would have sources that no checkpoint holds. Should the
                # history still not fit, the model call that follows sees to it.
                update["contextsage_overhead"] = _UNMEASURED
                return {**update, **_replace_history(resumed.apply(history))}

        due = yield from offload(self._assess, history, state.get("contextsage_overhead", 0))
        if due is None or (due.is_futile and state.get("contextsage_tried_in_vain")):
            return update or None
        backoff = state.get("contextsage_backoff")
        if due.can_wait and backoff and backoff["steps_left"]:
            waited = Backoff(failures=backoff["failures"], steps_left=backoff["steps_left"] - 1)
            return {**update, "contextsage_backoff": waited}

        rewrite = yield from self.runner.compact(state, _locate_sources(runtime, history), due)
        if rewrite is None:
            failures = backoff["failures"] + 1 if backoff else 1
            steps = min(2**failures, _LONGEST_BACKOFF_STEPS)
            return {**update, "contextsage_backoff": Backoff(failures=failures, steps_left=steps)}
        if backoff:
            update["contextsage_backoff"] = None
        if due.is_futile:
            update["contextsage_tried_in_vain"] = True
        return {**update, **_replace_history(rewrite.apply(history))}

    def around_model(self, request: ModelRequest[Any], call: CallModel) -> Steps[Response]:
        """Calls the model, compacting first if the request turns out not to fit."""
        history = request.state["messages"]
        overhead = _count_overhead(request, self.triggers.counter)
        known_overhead: Any = request.state.get("contextsage_overhead", 0)
        rewrite = None
        if overhead > known_overhead:
            due = yield from offload(self._assess, history, overhead, window_only=True)
            rewrite = yield from self._compact_now(request, None if due and due.is_futile else due)
        replay = Replay(request.state.get(REFUSED_KEY))
        try:
            response = yield from replay.send(*_prepare_request(request, rewrite), call)
        except Exception as error:
            if not is_overflow(error):
                raise
            # This replaces the rewrite above, if there was one, and its record supersedes that one.
            due = yield from offload(self._assess_after_overflow, history, rewrite, overhead)
            rewrite = yield from self._compact_now(request, due)
            if rewrite is None:
                raise
            response = yield from replay.send(*_prepare_request(request, rewrite), call)

        update: dict[str, Any] = {}
        if replay.refused != request.state.get(REFUSED_KEY):
            update[REFUSED_KEY] = replay.refused
        if overhead != known_overhead:
            update["contextsage_overhead"] = overhead
        if (read_only := _read_annotations(request)) != request.state.get(
            "contextsage_read_only", {}
        ):
            update["contextsage_read_only"] = read_only
        if rewrite:
            # Replacing the history from here would erase the reply, or save it as it was before
            # an outer middleware redacted it.
            update[PENDING_KEY] = rewrite.postpone(history)
        return ExtendedModelResponse(response, Command(update=update)) if update else response

    def _compact_now(
        self, request: ModelRequest[Any], due: CompactionRequest | None
    ) -> Steps[Rewrite | None]:
        if due is None:
            return None
        history = request.state["messages"]
        state = {**request.state, "contextsage_read_only": _read_annotations(request)}
        return (
            yield from self.runner.compact(state, _locate_sources(request.runtime, history), due)
        )

    def _assess(
        self, history: Sequence[BaseMessage], overhead: int, *, window_only: bool = False
    ) -> CompactionRequest | None:
        history = without_stale_usage(history)
        size = self._measure(history, overhead)
        room = self.window.available - overhead
        if not window_only and (cut := self.triggers.cut_if_due(history, size.tokens)):
            due = self._make_request(TriggerReason.TRIGGER, history, cut, size, room)
        elif size.tokens > self.ceiling - overhead:
            cut = self.triggers.cut(history, size.tokens)
            due = self._make_request(TriggerReason.WINDOW, history, cut, size, room)
        else:
            return None
        return due and due._replace(is_futile=self._is_futile(due.plan, history, overhead))

    def _is_futile(self, changes: Plan, history: Sequence[BaseMessage], overhead: int) -> bool:
        """Tells whether little is new since the last summary, and the history's text is not due.

        What makes it due is then an attachment that the summary carries, or usage that the history
        does not explain. Another summary may well remove neither, and be due again at once.
        """
        replaced = [history[position] for position in changes.replaced]
        new = [message for message in replaced if role_of(message) is not Role.SUMMARY]
        if changes.folds or len(new) == len(replaced):
            return False
        if self.triggers.count_alone(new) >= self.runner.trigger_tokens * _LEAST_PROGRESS:
            return False
        tokens = self.triggers.count_alone(history)
        if tokens > self.ceiling - overhead:
            return False
        text = [
            one.model_copy(update={"content": str(one.text)})
            if role_of(one) is Role.SUMMARY
            else one
            for one in without_usage(history)
        ]
        return not self.triggers.cut_if_due(text, self.triggers.count_alone(text))

    def _assess_after_overflow(
        self, history: Sequence[BaseMessage], sent: Rewrite | None, overhead: int
    ) -> CompactionRequest | None:
        history = without_stale_usage(history)
        size = self._measure(history, overhead)
        refused = (
            self.triggers.count_alone(sent.apply(history)) * size.scale if sent else size.tokens
        )
        # Our count or the window's size is wrong, and there is only one more try.
        room = min(self.window.available - overhead, int(refused) // 2)
        cut = self.triggers.cut(history, size.tokens)
        return self._make_request(TriggerReason.OVERFLOW, history, cut, size, room)

    def _measure(self, history: Sequence[BaseMessage], overhead: int) -> Size:
        counted = self.triggers.counter(history)
        size = measure(history, overhead, counted, self.triggers.count_alone)
        # No prompt was that long. Some servers repeat the usage in each chunk, and it is added up.
        return (
            Size(counted) if size.tokens > max(self.window.size, counted) * _IMPLAUSIBLE else size
        )

    def _make_request(
        self, reason: TriggerReason, history: Sequence[BaseMessage], cut: int, size: Size, room: int
    ) -> CompactionRequest | None:
        room = max(room, 0)
        changes = plan(without_usage(history), cut, int(room / size.scale), self.triggers.counter)
        if not (changes.replaced or changes.folds):
            return None
        return CompactionRequest(reason, changes, size.tokens, room, size.scale)


def _replace_history(history: list[BaseMessage]) -> dict[str, Any]:
    # With `RemoveMessage`, stream_mode="messages" would show the summary as chat output.
    return {"messages": Overwrite(history)}


def _prepare_request(
    request: ModelRequest[Any], rewrite: Rewrite | None
) -> tuple[ModelRequest[Any], Sequence[BaseMessage]]:
    """Gives the request to send, and the history that it stands for."""
    history: Sequence[BaseMessage] = request.state["messages"]
    if rewrite:
        messages: Any = rewrite.apply_to_request(history, request.messages)
        request, history = request.override(messages=messages), rewrite.apply(history)
    return _add_recall_hint(request), history


def _locate_sources(runtime: Runtime[Any], history: Sequence[BaseMessage]) -> SourceLocation:
    if step := locate_step(runtime):
        return step
    info, marks = runtime.execution_info, filter(None, map(mark_of, history))
    thread_id = next((mark.thread_id for mark in marks), None) or str(uuid.uuid4())
    return SourceLocation(thread_id, Location.NOWHERE, task_id=info.task_id if info else None)


def _count_overhead(request: ModelRequest[Any], counter: TokenCounter) -> int:
    """Counts the tokens of the system prompt and the tool schemas."""
    prompt = counter([request.system_message]) if request.system_message else 0
    return prompt + count_tokens_approximately([], tools=request.tools)


def _read_annotations(request: ModelRequest[Any]) -> dict[str, bool]:
    """Adds the request's annotated tools to those known. Only a model call shows the tools."""
    known: Any = request.state.get("contextsage_read_only", {})
    read_only = dict(known)
    for tool in request.tools:
        if isinstance(tool, BaseTool) and (hints := tool.metadata):
            # `langchain.mcp` nests the annotations, and langchain-mcp-adapters does not.
            for key in ("mcp", "tool", "annotations"):
                hints = hints[key] if isinstance(hints.get(key), dict) else hints
            if isinstance(hint := hints.get("read_only_hint", hints.get("readOnlyHint")), bool):
                read_only[tool.name] = hint
            elif hints.get("destructive_hint", hints.get("destructiveHint")) is True:
                read_only[tool.name] = False
    return read_only


def _add_recall_hint(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Points the summary to the recall tool. Tools vary by call, so the hint is never saved."""
    names = [tool.name for tool in request.tools if _is_recall(tool)]
    if not names:
        return request
    hint = f"Details that this summary leaves out can be looked up with the `{names[0]}` tool."
    return request.override(
        messages=[
            _append_text(message, hint) if role_of(message) is Role.SUMMARY else message
            for message in request.messages
        ]
    )


def _is_recall(tool: object) -> TypeGuard[BaseTool]:
    return isinstance(tool, BaseTool) and has_recall_tag(tool.metadata)


def _append_text(message: AnyMessage, text: str) -> AnyMessage:
    content = message.content
    if isinstance(content, str):
        return message.model_copy(update={"content": f"{content}\n\n{text}"})
    return message.model_copy(update={"content": [*content, {"type": "text", "text": text}]})
