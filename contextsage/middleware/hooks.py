"""Does the middleware's work at each step of an agent, for sync and async runs alike."""

import uuid
from collections.abc import Mapping, Sequence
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
from contextsage.formats.messages import call_ids, role_of
from contextsage.middleware.assess import Assessor
from contextsage.middleware.compact import CompactionRequest, PlanRunner
from contextsage.middleware.prefetch import Prefetcher
from contextsage.middleware.replay import CallModel, Replay
from contextsage.middleware.state import REFUSED_KEY, Backoff, Rewrite, State
from contextsage.pipeline.graph_step import locate_step
from contextsage.pipeline.prepare import SourceLocation
from contextsage.pipeline.provider_errors import is_overflow
from contextsage.records import Location, Role
from contextsage.tokens import TokenCounter

Response = ModelResponse[Any] | ExtendedModelResponse[Any]

_LONGEST_BACKOFF_STEPS = 32
_UNMEASURED = -1
"""Saved as the overhead, this makes the next model call check that its request fits."""


@dataclass(frozen=True)
class Supervisor:
    """Watches the size of a history and has it compacted."""

    assessor: Assessor
    runner: PlanRunner
    prefetcher: Prefetcher | None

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

        overhead = state.get("contextsage_overhead", 0)
        due = yield from offload(self.assessor.assess, history, overhead)
        if due is None:
            yield from self._look_ahead(state, runtime, overhead)
        if due is None or (due.is_futile and state.get("contextsage_tried_in_vain")):
            return update or None
        backoff = state.get("contextsage_backoff")
        if due.can_wait and backoff and backoff["steps_left"]:
            waited = Backoff(failures=backoff["failures"], steps_left=backoff["steps_left"] - 1)
            return {**update, "contextsage_backoff": waited}

        rewrite = yield from self._compact(state, runtime, due)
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
        overhead = _count_overhead(request, self.assessor.triggers.counter)
        known_overhead: Any = request.state.get("contextsage_overhead", 0)
        rewrite = None
        if overhead > known_overhead:
            due = yield from offload(self.assessor.assess, history, overhead, window_only=True)
            rewrite = yield from self._compact_now(request, None if due and due.is_futile else due)
        replay = Replay(request.state.get(REFUSED_KEY))
        try:
            response = yield from replay.send(*_prepare_request(request, rewrite), call)
        except Exception as error:
            if not is_overflow(error):
                raise
            # This replaces the rewrite above, if there was one, and its record supersedes that one.
            due = yield from offload(
                self.assessor.assess_after_overflow, history, rewrite, overhead
            )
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
        elif self.prefetcher and not any(map(call_ids, response.result)):
            # The turn ends here, and the pause before the next is time in which nobody waits.
            ended = {**request.state, **update, "messages": [*history, *response.result]}
            yield from self._look_ahead(ended, request.runtime, overhead)
        return ExtendedModelResponse(response, Command(update=update)) if update else response

    def _compact_now(
        self, request: ModelRequest[Any], due: CompactionRequest | None
    ) -> Steps[Rewrite | None]:
        if due is None:
            return None
        state = {**request.state, "contextsage_read_only": _read_annotations(request)}
        return (yield from self._compact(state, request.runtime, due))

    def _compact(
        self, state: Mapping[str, Any], runtime: Runtime[Any], due: CompactionRequest
    ) -> Steps[Rewrite | None]:
        location = _locate_sources(runtime, state["messages"])
        return (self.prefetcher or self.runner).compact(state, location, due)

    def _look_ahead(
        self, state: Mapping[str, Any], runtime: Runtime[Any], overhead: int
    ) -> Steps[None]:
        """A model that has just failed is left alone."""
        if self.prefetcher and not state.get("contextsage_backoff"):
            location = _locate_sources(runtime, state["messages"])
            yield from self.prefetcher.look_ahead(state, location, overhead)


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
