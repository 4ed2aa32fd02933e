"""Turns LangChain messages into the passages that the analysis reads."""

import re
from collections.abc import Iterable, Mapping

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from contextsage.analysis.calls.effects import asks_the_user
from contextsage.analysis.calls.failures import ERROR_START
from contextsage.analysis.content import read_content, read_reasoning
from contextsage.analysis.types import Passage, Span
from contextsage.formats.annotations import BACKGROUND_KEY, SPOKEN_KEY
from contextsage.formats.json_values import limit_depth
from contextsage.formats.marks import MARK_KEY, is_recalled, mark_of
from contextsage.formats.messages import content_text, render, role_of
from contextsage.records import Role

# LangChain's HumanInTheLoopMiddleware marks the results that a person gave in a tool's place.
_DECISION = "hitl_interrupt_decision"
_FRAMED_ANSWER = re.compile(
    r"User (?:has )?answered[^:]{0,30}: (.*?)(?: You can now [^.]{0,80}\.)?", re.DOTALL
)
_BEFORE_REASON = " with reason: "


def read_passages(messages: Iterable[BaseMessage]) -> list[Passage]:
    """Reads the messages in order, since only its call may name the tool of a result."""
    tools: dict[str | None, str] = {}
    passages = []
    for message in messages:
        passages.append(passage := read_passage(message, tools))
        for call_id, name, _ in passage.calls:
            tools[call_id] = name
    return passages


def read_passage(message: BaseMessage, tools: Mapping[str | None, str]) -> Passage:
    """Reads one message. `tools` names the tool of each call so far."""
    role, content = role_of(message), content_text(message)
    names: tuple[str, ...] = (message.name,) if message.name else ()
    kwargs, size = message.additional_kwargs, len(content)
    if isinstance(background := kwargs.get(BACKGROUND_KEY), list):
        names += tuple(map(str, background))
    echo, spoken = MARK_KEY in kwargs, _read_spoken(kwargs.get(SPOKEN_KEY), size)
    if isinstance(message, AIMessage):
        _, calls, results = read_content(message)
        calls += [(one["id"], one["name"], limit_depth(one["args"])) for one in message.tool_calls]
        calls += [(call["id"], call["name"] or "", {}) for call in message.invalid_tool_calls]
        return Passage(
            role,
            render(message),
            size,
            names + tuple(name for call in calls for name in call[:2] if name),
            echo=echo,
            calls=calls,
            results=results,
            reasoning=read_reasoning(message),
        )
    if isinstance(message, ToolMessage):
        failed, is_recall = message.status == "error", is_recalled(message)
        call_id = message.tool_call_id
        return Passage(
            role,
            content,
            size,
            (*names, call_id),
            failed,
            echo or is_recall,
            sent=spoken or _find_answer(message, content, tools.get(call_id, "")),
            results=[(call_id, (0, size), failed)],
            is_recall=is_recall,
        )
    sent, _, results = read_content(message)
    if role is Role.SUMMARY:  # its results are the documents that came with the quoted request
        mark = mark_of(message)
        summary = Passage(role, content, size, names, echo=True, results=results, mark=mark)
        return summary._replace(unsourced=mark.unsourced) if mark else summary
    # LangChain has a harness mark the messages that the user did not type.
    is_notice = "lc_source" in kwargs or kwargs.get("hide_from_ui")
    if role is not Role.SYSTEM and (role is not Role.USER or is_notice):
        sent = []
    sent = sent if spoken is None else spoken
    return Passage(role, content, size, names, echo=echo, sent=sent, results=results)


def _read_spoken(noted: object, size: int) -> list[Span] | None:
    """Reads the spans that a reader of logs knows to be the user's words, if it noted any."""
    if not isinstance(noted, list):
        return None
    spans = []
    for span in noted:
        match span:
            case [int(start), int(end)] if 0 <= start < end <= size:
                spans.append((start, end))
    return spans


def _find_answer(result: ToolMessage, content: str, tool: str) -> list[Span]:
    """Finds a person's words in a tool result. Its text cannot vouch for that: a tool writes it."""
    is_decision = result.additional_kwargs.get("lc_source") == _DECISION
    if result.status != "error":
        if not (is_decision or (tool and asks_the_user(tool) and not ERROR_START.match(content))):
            return []
        framed = _FRAMED_ANSWER.fullmatch(content)
        return [framed.span(1) if framed else (0, len(content))]
    start = content.find(_BEFORE_REASON) if is_decision else -1
    return [(start + len(_BEFORE_REASON), len(content))] if start >= 0 else []
