"""Keeps a tool from running on a value that a summary made up."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, get_args

from langchain.agents.middleware.types import AgentMiddleware, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.types import Command

from contextsage._util.steps import Steps, arun, offload, run
from contextsage.analysis.calls.call import Call
from contextsage.analysis.calls.effects import Effect
from contextsage.analysis.claims.inventions import Inventions
from contextsage.analysis.passages import read_passages
from contextsage.errors import ConfigurationError
from contextsage.formats.blocked import make_blocked_result
from contextsage.formats.marks import PENDING_KEY, carries_inventions, has_recall_tag
from contextsage.middleware.state import Rewrite

OnInventedArgument = Literal["record", "block"]
_ToolResult = ToolMessage | Command[Any]

# HumanInTheLoopMiddleware keeps a reviewer's edits here, and may apply them only after our hook.
_REVIEWER_EDITS = "hitl_edited_tool_calls"
_EXPLANATION = (
    "Error: the tool was not run. {values} came from a summary of this conversation and has no "
    "source: neither the user nor a tool gave it. Look the right value up with a call that does "
    "not pass this one, or have the user state it. Then call the tool again."
)


def check_on_invented_argument(choice: object, *, validation_enabled: bool) -> None:
    """Raises `ConfigurationError` unless the middleware can do what `choice` asks for."""
    if choice not in get_args(OnInventedArgument):
        raise ConfigurationError(
            f'on_invented_argument must be "record" or "block", not {choice!r}'
        )
    if choice == "block" and not validation_enabled:
        raise ConfigurationError(
            'on_invented_argument="block" needs validation_enabled, which finds the invented values'
        )


@cache
def with_guard(middleware: Any) -> Any:
    """Gives a subclass that checks each tool call, and then does what `middleware` does with it.

    LangChain looks for tool hooks on the class, and builds another graph when it finds one. So
    only a middleware that blocks may have them.
    """
    has_hook = middleware.wrap_tool_call is not AgentMiddleware.wrap_tool_call
    has_async_hook = middleware.awrap_tool_call is not AgentMiddleware.awrap_tool_call

    def wrap_tool_call(
        self: Any, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        if blocked := run(_check_call(request)):
            return blocked
        return middleware.wrap_tool_call(self, request, handler) if has_hook else handler(request)

    async def awrap_tool_call(
        self: Any,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]],
    ) -> _ToolResult:
        if blocked := await arun(_check_call(request)):
            return blocked
        own = middleware.awrap_tool_call
        return await (own(self, request, handler) if has_async_hook else handler(request))

    members = {"wrap_tool_call": wrap_tool_call, "awrap_tool_call": awrap_tool_call}
    members["__module__"] = middleware.__module__
    return type(middleware.__name__, (middleware,), members)


def _check_call(request: ToolCallRequest) -> Steps[ToolMessage | None]:
    """Gives the result that takes the tool's place, if the call is blocked."""
    if _is_harmless(request):
        return None
    history: Sequence[BaseMessage] = request.state["messages"]
    # A summary that was made during the last model call has not joined the history yet.
    if (pending := request.state.get(PENDING_KEY)) and (made := Rewrite.resume(pending, history)):
        history = made.apply(history)
    if not carries_inventions(history):
        return None
    if not (invented := (yield from offload(_find_invented, request, history))):
        return None
    text = _EXPLANATION.format(values=" and ".join(invented))
    return make_blocked_result(request.tool_call, text)


def _is_harmless(request: ToolCallRequest) -> bool:
    """Tells whether the tool only recalls, asks or plans, which is how a value gets checked."""
    call = Call(request.tool_call["name"], request.tool_call["args"], Effect.UNKNOWN, turn=0)
    is_recall = request.tool is not None and has_recall_tag(request.tool.metadata)
    return is_recall or call.is_question or call.todos is not None


def _find_invented(request: ToolCallRequest, history: Sequence[BaseMessage]) -> list[str]:
    """Lists the inventions that the model passed and that the tool would get."""
    inventions = Inventions()
    for passage in read_passages(history):
        inventions.read(passage)
    call = request.tool_call
    edit = (request.state.get(_REVIEWER_EDITS) or {}).get(call["id"], call)
    written = inventions.find_passed(_find_written_arguments(history, call["id"]) or call["args"])
    return [one for one in inventions.find_passed(edit["args"]) if one in written]


def _find_written_arguments(
    history: Sequence[BaseMessage], call_id: str | None
) -> Mapping[str, Any] | None:
    replies = (one for one in reversed(history) if isinstance(one, AIMessage))
    calls = (call for reply in replies for call in reply.tool_calls)
    return next((call["args"] for call in calls if call["id"] == call_id), None)
