"""Messages as the analysis reads them, and as the summary model reads them."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from contextsage.analysis.folding.folder import Folder
from contextsage.analysis.passages import Passage
from contextsage.marks import MARK_KEY, is_recalled, mark_of
from contextsage.messages import content_text, render, role_of

_LONG_ARGUMENT = 1_000


def passage_of(message: BaseMessage) -> Passage:
    """The message for the analysis."""
    role, content = role_of(message), content_text(message)
    names = (message.name,) if message.name else ()
    echo = MARK_KEY in message.additional_kwargs
    if isinstance(message, AIMessage):
        called = [
            name for call in message.tool_calls for name in (call["name"], call["id"]) if name
        ]
        return Passage(role, render(message), len(content), (*names, *called), False, echo)
    if isinstance(message, ToolMessage):
        failed, echo = message.status == "error", echo or is_recalled(message)
        return Passage(role, content, len(content), (*names, message.tool_call_id), failed, echo)
    if role != "summary":
        return Passage(role, content, len(content), names, False, echo)
    mark = mark_of(message)
    carried, unsourced = (mark.facts, mark.unsourced) if mark else (None, ())
    return Passage(role, content, len(content), names, False, True, carried, unsourced)


def prepared(message: BaseMessage, folded_content: str, folder: Folder) -> BaseMessage:
    """The message for the summary model: plain folded text, with no media and no reasoning."""
    changes: dict[str, Any] = {}
    if folded_content != message.content:
        changes["content"] = folded_content
    if isinstance(message, AIMessage):
        if message.usage_metadata:
            changes["usage_metadata"] = None  # it measures the unfolded history
        if calls := message.tool_calls:
            folded = [{**call, "args": _folded(call["args"], folder)} for call in calls]
            changes |= {"tool_calls": folded} if folded != calls else {}
    return message.model_copy(update=changes) if changes else message


def _folded(argument: Any, folder: Folder) -> Any:
    if isinstance(argument, dict):
        return {key: _folded(value, folder) for key, value in argument.items()}
    if isinstance(argument, list):
        return [_folded(value, folder) for value in argument]
    if isinstance(argument, str) and len(argument) > _LONG_ARGUMENT:
        return folder.fold(argument).text
    return argument
