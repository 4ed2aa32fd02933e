"""Reads the rollouts of Codex, whose records have no IDs and whose forks copy their parents."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call

from contextsage.formats.annotations import HARNESS_KEY, SPOKEN_KEY
from contextsage.formats.messages import content_text, role_of
from contextsage.records import Role
from contextsage.sources.logs.files import Record
from contextsage.sources.logs.history import (
    UNDATED,
    UUID_PATTERN,
    Content,
    Header,
    History,
    Span,
    Window,
    derive_id,
    from_harness,
    from_user,
    read_content,
    read_fields,
    read_id,
    read_list,
    read_time,
)

NAME = "Codex"
PRODUCER = "codex"
JOINS_FILES = False

_RECORD_TYPES = ("response_item", "event_msg", "turn_context", "compacted")
_SUMMARY_OPENING = re.compile(r"Another language model started to solve this problem[^\n]*+\n\s*+")
_INJECTED = re.compile(
    r"\s*+(?:# AGENTS\.md instructions|Warning: (?:apply_patch|The maximum number)"
    r"|<(?i:skill|[a-z]++[_ ][a-z_ ]++)[ >])"
)
_BEFORE_REQUEST = "## My request for Codex:"
_CUT_COPY = re.compile(r"\d+ (?:tokens|chars) truncated")
# Without a list of what stays, Codex keeps about 20,000 tokens of the user's latest messages.
_RETAINED_BYTES = 80_000


def read_header(record: Record, stem: str) -> Header | None:
    """Recognizes a rollout by its first record. A slice of one goes by its file's name."""
    kind, payload = record.get("type"), record.get("payload")
    if not isinstance(payload, dict):
        return None
    started_at = read_time(record.get("timestamp")) or UNDATED
    if kind == "session_meta" and (session := read_id(payload.get("id"))):
        return Header(session, started_at, bool(payload.get("forked_from_id")))
    if kind in _RECORD_TYPES:
        named = UUID_PATTERN.search(stem)
        return Header(named[0] if named else derive_id(record), started_at)
    return None


def read_windows(read: Callable[[], Iterable[Record]], thread_id: str) -> Iterator[Window]:
    """Yields the window before each compaction, and then the last one."""
    reader = _Reader(thread_id)
    for record in read():
        if window := reader.read(record):
            yield window
    yield Window(reader.history.show_head())


class _Reader:
    def __init__(self, thread_id: str) -> None:
        self.history = History(PRODUCER)
        self.history.lacks_start = True
        self._thread_id = thread_id
        self._has_begun = self._is_subagent = False
        self._ancestors: list[str] = []
        self._turn: str | None = None
        self._compactions = 0
        """Counts those of the turn, or of the log if its turns have no IDs."""
        self._reply: AIMessage | None = None
        self._thoughts: list[dict[str, Any]] = []

    def read(self, record: Record) -> Window | None:
        """Takes in the next record, and returns the compaction that it states, if any."""
        kind, payload = record.get("type"), read_fields(record.get("payload"))
        if kind == "compacted":
            self.history.note_time(record.get("timestamp"))
            return self._summarize(payload)
        if kind == "response_item":
            self.history.note_time(record.get("timestamp"))
            self._read_item(payload)
        elif kind == "session_meta":
            self._read_meta(payload)
        elif kind == "turn_context":
            self.history.model = read_id(payload.get("model")) or self.history.model
        elif kind == "event_msg":
            self._read_event(payload)
        return None

    def _read_meta(self, meta: Record) -> None:
        if not (self._has_begun or self.history.count):
            # With a `history_base`, the earlier records are in another rollout.
            self.history.lacks_start = bool(meta.get("history_base"))
            self._is_subagent = "subagent" in read_fields(meta.get("source"))
        self._has_begun = True
        prompt = read_fields(meta.get("base_instructions")).get("text")
        self.history.note_background(meta.get("cwd"), meta.get("instructions"), prompt)
        for name in map(read_id, (meta.get("id"), meta.get("forked_from_id"))):
            if name and name != self._thread_id and name not in self._ancestors:
                self._ancestors.append(name)

    def _read_event(self, event: Record) -> None:
        if event.get("type") == "task_started":
            self._reply, turn = None, read_id(event.get("turn_id"))
            if turn and UUID_PATTERN.fullmatch(turn):
                self._turn, self._compactions = turn, 0
        elif event.get("type") == "user_message" and not self._is_relayed:
            # The user did send it, though it looks like one of the harness's notices.
            for message in self.history.messages[-1:]:
                notes = message.additional_kwargs
                if HARNESS_KEY in notes and content_text(message) == event.get("message"):
                    del notes[HARNESS_KEY], notes[SPOKEN_KEY]

    @property
    def _is_copied(self) -> bool:
        """The IDs of turns and sessions sort by time. Without any, a fork's turn may be a copy."""
        return bool(self._ancestors) and (self._turn or "") < self._thread_id

    @property
    def _is_relayed(self) -> bool:
        """In a subagent's own turns, the user's role is the parent's model."""
        return self._is_subagent and not self._is_copied

    def _read_item(self, item: Record) -> None:
        call_id = str(item.get("call_id") or item.get("id"))
        match item:
            case {"type": "message"} | {"type": "agent_message"}:
                message = self.history.add(self._make_message(item))
                self._reply = message if isinstance(message, AIMessage) else None
                if self._reply:
                    read_list(message.content)[:0], self._thoughts = self._thoughts, []
            case {"type": "reasoning"}:
                parts = (*read_list(item.get("summary")), *read_list(item.get("content")))
                texts = (read_fields(part).get("text") for part in parts)
                self._thoughts += ({"type": "reasoning", "reasoning": one} for one in texts if one)
            case {"type": "function_call", "name": str(name)}:
                self._add_call(call_id, name, item.get("arguments"))
            case {"type": "custom_tool_call", "name": str(name)}:
                self._add_call(call_id, name, {"input": item.get("input")})
            case {"type": "local_shell_call"}:
                self._add_call(call_id, "local_shell", read_fields(item.get("action")))
            case {"type": "web_search_call", "action": dict(action)}:
                block = {"type": "web_search_call", "action": action}
                read_list(self._open_reply().content).append(block)
            case {"type": "function_call_output" | "custom_tool_call_output"}:
                self._reply = None
                self.history.add(
                    ToolMessage(_read_blocks(item.get("output")), tool_call_id=call_id)
                )

    def _make_message(self, item: Record) -> BaseMessage:
        content = _read_blocks(item.get("content"))
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if item.get("role") == "assistant":
            return AIMessage(list(blocks))
        if item.get("role") != "user" or self._is_relayed:
            return from_harness(list(blocks))
        return from_user(list(blocks), _find_typed(blocks))

    def _open_reply(self) -> AIMessage:
        reply = self._reply = self._reply or self.history.add(AIMessage([]))
        read_list(reply.content).extend(self._thoughts)
        self._thoughts = []
        return reply

    def _add_call(self, call_id: str, name: str, given: object) -> None:
        try:
            arguments = json.loads(given or "{}") if isinstance(given, str) else given
        except (ValueError, RecursionError):
            arguments = None
        reply = self._open_reply()
        if isinstance(arguments, dict):
            reply.tool_calls.append(tool_call(name=name, args=arguments, id=call_id))
        else:
            reply.invalid_tool_calls.append(
                invalid_tool_call(name=name, args=str(given), id=call_id)
            )

    def _summarize(self, compacted: Record) -> Window | None:
        listed = compacted.get("replacement_history")
        items = list(map(read_fields, read_list(listed)))
        text = _find_summary(compacted.get("message"), items)
        opening = _SUMMARY_OPENING.match(text)
        narrative = opening.end() if opening else 0, len(text)
        self._drop_summarizers_reply(text[slice(*narrative)])
        retained = self._match_retained(items, text) if listed else self._guess_retained()
        known = {id(message) for message in self.history.messages}
        kept = {id(message) for message in retained}
        self._compactions += 1
        family = self._ancestors[-1] if self._ancestors else self._thread_id
        sealed = [item.get("encrypted_content") for item in items if "encrypted_content" in item]
        # A fork's copy has another time, so that cannot be a part of the ID.
        summary_id = derive_id(self._turn or family, self._compactions, text, sealed)
        if not (self._turn or text or sealed):
            summary_id = derive_id(summary_id, list(map(content_text, retained)))
        snapshot = self.history.summarize(summary_id, text, narrative, lambda one: id(one) in kept)
        [summary] = [one for one in self.history.messages if one.id == summary_id]
        for message in retained:
            if id(message) not in known:
                self.history.add(message)
        self.history.messages = [*retained, summary]
        self._reply, self._thoughts = None, []
        return snapshot and Window(snapshot, tuple(self._ancestors) if self._is_copied else ())

    def _drop_summarizers_reply(self, narrative: str) -> None:
        """The rollout has the summary as a reply too, which would be a source for all it says."""
        for last in self.history.messages[-1:]:
            is_reply = isinstance(last, AIMessage) and not last.tool_calls
            if is_reply and narrative.strip() and content_text(last).strip() == narrative.strip():
                self.history.discard(last)

    def _match_retained(self, items: list[Record], summary: str) -> list[BaseMessage]:
        """Gives the messages of the new history: those in view where they match, else new ones."""
        in_view = defaultdict(list)
        for message in self.history.messages:
            if role_of(message) is not Role.SUMMARY and not getattr(message, "tool_calls", None):
                in_view[message.type, content_text(message)].append(message)
        retained = []
        for item in reversed(items):
            if item.get("type") not in ("message", "agent_message"):
                continue
            message = self._make_message(item)
            if same := in_view[message.type, text := content_text(message)]:
                retained.append(same.pop())
            elif text != summary:
                is_cut = _CUT_COPY.search(text)
                retained.append(from_harness(read_content(message.content)) if is_cut else message)
        return retained[::-1]

    def _guess_retained(self) -> list[BaseMessage]:
        retained, room = [], _RETAINED_BYTES
        for message in reversed(self.history.messages):
            if role_of(message) is Role.USER:
                if (room := room - len(content_text(message).encode(errors="replace"))) < 0:
                    break
                retained.append(message)
        return retained[::-1]


def _find_summary(stated: object, items: list[Record]) -> str:
    """Gives the summary's text, which is empty if only the provider can read it."""
    if isinstance(stated, str) and stated:
        return stated
    texts = (content_text(HumanMessage(_read_blocks(item.get("content")))) for item in items[-1:])
    return next(filter(_SUMMARY_OPENING.match, texts), "")


def _read_blocks(value: object) -> Content:
    if isinstance(content := read_content(value), str):
        return content
    return [
        {"type": "text", "text": text}
        if isinstance(text := read_fields(block).get("text"), str)
        else block
        for block in content
    ]


def _find_typed(blocks: Iterable[str | dict[str, Any]]) -> list[Span]:
    typed, start = [], 0
    for block in blocks:
        text = content_text(HumanMessage([block]))
        if not _INJECTED.match(text):
            context, marker, _ = text.rpartition(_BEFORE_REQUEST)
            typed.append((start + len(context + marker), start + len(text)))
        start += len(text) + 1
    return typed
