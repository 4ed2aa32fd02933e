"""Turns LangChain messages into the passages that the analysis reads."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from contextsage.analysis.calls.effects import asks_the_user
from contextsage.analysis.calls.failures import ERROR_START
from contextsage.analysis.types import Passage, Span
from contextsage.formats.marks import MARK_KEY, is_recalled, mark_of
from contextsage.formats.messages import REASONING_BLOCKS, content_text, render, role_of
from contextsage.records import Role

_TEXT_BLOCKS = frozenset({"text", "input_text"})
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
        tools |= {call_id: name for call_id, name, _ in passage.calls}
    return passages


def read_passage(message: BaseMessage, tools: Mapping[str | None, str]) -> Passage:
    """Reads one message. `tools` names the tool of each call so far."""
    role, content = role_of(message), content_text(message)
    names: tuple[str, ...] = (message.name,) if message.name else ()
    kwargs, size = message.additional_kwargs, len(content)
    echo = MARK_KEY in kwargs
    if isinstance(message, AIMessage):
        calls = [(call["id"], call["name"], call["args"]) for call in message.tool_calls]
        calls += [(call["id"], call["name"] or "", {}) for call in message.invalid_tool_calls]
        names += tuple(name for call in calls for name in call[:2] if name)
        text, reasoning = render(message), _read_reasoning(message)
        return Passage(role, text, size, names, echo=echo, calls=calls, reasoning=reasoning)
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
            sent=_find_answer(message, content, tools.get(call_id, "")),
            results=[(call_id, (0, size), failed)],
            is_recall=is_recall,
        )
    if role is Role.SUMMARY:
        mark = mark_of(message)
        unsourced = mark.unsourced if mark else ()
        return Passage(role, content, size, names, echo=True, mark=mark, unsourced=unsourced)
    sent, results = [(0, size)], []
    if not isinstance(message.content, str):
        blocks = list(_locate_blocks(message, content))
        sent = [span for block, span in blocks if block.get("type") in _TEXT_BLOCKS]
        results = [
            (str(block["tool_use_id"]), span, bool(block.get("is_error")))
            for block, span in blocks
            if "tool_use_id" in block
        ]
    # LangChain has a harness mark the messages that the user did not type.
    is_notice = "lc_source" in kwargs or kwargs.get("hide_from_ui")
    if role is not Role.SYSTEM and (role is not Role.USER or is_notice):
        sent = []
    return Passage(role, content, size, names, echo=echo, sent=sent, results=results)


def _read_reasoning(message: AIMessage) -> str:
    if isinstance(message.content, str) and not message.additional_kwargs:
        return ""
    # Without a provider's name in the message, LangChain passes its blocks on as they are.
    blocks: list[Any] = [one.get("value", one) for one in message.content_blocks]
    thoughts = (
        block.get("reasoning") or block.get("thinking") or block.get("summary")
        for block in blocks
        if isinstance(block, dict) and block.get("type") in REASONING_BLOCKS
    )
    return "\n".join(map(str, filter(None, thoughts)))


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


def _locate_blocks(message: BaseMessage, content: str) -> Iterator[tuple[Mapping[str, Any], Span]]:
    position = 0
    for block in message.content:
        text = content_text(message.model_copy(update={"content": [block]}))
        start = content.find(text, position)
        position = start + len(text)
        yield block if isinstance(block, dict) else {"type": "text"}, (start, position)
