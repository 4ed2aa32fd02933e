"""Reads Claude Code's logs in file order, since their parent links lose parallel calls."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import tool_call

from contextsage.formats.annotations import SPOKEN_KEY
from contextsage.formats.json_values import limit_depth
from contextsage.formats.messages import content_text, render_arguments
from contextsage.records import TriggerReason
from contextsage.sources.base import Snapshot
from contextsage.sources.logs import claude_texts
from contextsage.sources.logs.claude_queue import Queue
from contextsage.sources.logs.files import FILE_START, Record
from contextsage.sources.logs.history import (
    UNDATED,
    UUID_PATTERN,
    Content,
    Header,
    History,
    Window,
    from_harness,
    from_user,
    read_content,
    read_fields,
    read_id,
    read_list,
    read_time,
)

NAME = "Claude Code"
PRODUCER = "claude-code"
JOINS_FILES = True
BOOKKEEPING = (
    "summary",
    "file-history-snapshot",
    "queue-operation",
    "last-prompt",
    "permission-mode",
)
"""A session in which nothing was said leaves a file with only such records."""

_SUBAGENT = ":agent-"
# The model knows of these from its system prompt, which no log has.
_BUILT_IN = """
AskUserQuestion BashOutput EnterPlanMode EnterWorktree ExitPlanMode ExitWorktree KillShell MultiEdit
NotebookEdit SendMessage SlashCommand TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate
TodoWrite ToolSearch WebFetch WebSearch CLAUDE.md MEMORY.md
"""
_REASONS = {"auto": TriggerReason.TRIGGER, "manual": TriggerReason.REQUESTED}
# The model is shown these attachments. The others list tools and settings, or record hooks.
_SHOWN_ATTACHMENTS = (
    "compact_file_reference",
    "diagnostics",
    "directory",
    "edited_text_file",
    "file",
    "hook_additional_context",
    "instructions",
    "invoked_skills",
    "nested_memory",
    "opened_file_in_ide",
    "plan_file_reference",
    "plan_mode",
    "selected_lines_in_ide",
)


def read_header(record: Record, stem: str) -> Header | None:
    """Recognizes a log by its first record that has a place in the conversation."""
    if not (read_id(record.get("uuid")) and "parentUuid" in record):
        return None
    written = read_id(record.get("sessionId"))
    started_at = read_time(record.get("timestamp")) or UNDATED
    if record.get("isSidechain") is True and (agent := read_id(record.get("agentId"))):
        return Header(f"{written or ''}{_SUBAGENT}{agent}", started_at, is_offshoot=True)
    # A resumed session may begin with records that name the old one.
    session = stem if UUID_PATTERN.fullmatch(stem) else written or record["uuid"]
    return Header(session, started_at, bool(_list_origins(record, session)))


def read_windows(read: Callable[[], Iterable[Record]], thread_id: str) -> Iterator[Window]:
    """Yields the window before each compaction, and then the last one."""
    reader = _Reader(is_subagent=_SUBAGENT in thread_id)
    for record in read():
        if snapshot := reader.read(record):
            yield Window(snapshot, _list_origins(record, thread_id))
    yield Window(reader.history.show_head())


def _list_origins(record: Record, thread_id: str) -> list[str]:
    named = (read_fields(record.get("forkedFrom")).get("sessionId"), record.get("sessionId"))
    own = thread_id.partition(_SUBAGENT)[0]
    return [name for one in named if (name := read_id(one)) and name != own]


class _Reader:
    def __init__(self, *, is_subagent: bool) -> None:
        self.history = History(PRODUCER)
        self.history.note_background(_BUILT_IN)
        self._is_subagent = is_subagent
        self._queue = Queue(self.history, self._make_user_message)
        self._numbers: dict[str, int] = {}
        self._is_at_start, self._is_repeating = True, False
        self._awaited: str | None = None
        self._boundary: Record | None = None
        # These hold for the messages in view.
        self._made_from: list[tuple[int, BaseMessage]] = []
        self._replies: dict[str, AIMessage] = {}
        self._tools: dict[str, str] = {}
        self._uncleared: set[str] = set()

    def read(self, record: Record) -> Snapshot | None:
        """Takes in the next record, and returns the compaction that it completes, if any."""
        if record.get("type") == "queue-operation":
            self._note(self._queue.read(record, may_repeat=self._is_repeating))
            return None
        if record is FILE_START:
            self._is_at_start = self._is_repeating = True
        uuid = read_id(record.get("uuid"))
        if uuid is None:
            return None
        self._is_repeating = uuid in self._numbers
        self._check_start(record, uuid)
        if self._is_repeating:
            return None
        self._numbers[uuid] = len(self._numbers)
        # Old versions put a subagent's records into the session's own file.
        if record.get("isSidechain") is True and not self._is_subagent:
            return None
        return self._read_turn(record, uuid)

    def _check_start(self, record: Record, uuid: str) -> None:
        """A file starts in mid-history if its first record's parent is nowhere."""
        if self._is_at_start and not self._is_repeating:
            parent = read_id(record.get("parentUuid") or record.get("logicalParentUuid"))
            if parent and parent not in self._numbers:
                self._awaited = None if self.history.lacks_start else parent
                self.history.lacks_start = True
        elif uuid == self._awaited:
            self.history.lacks_start = False
        self._is_at_start = False

    def _read_turn(self, record: Record, uuid: str) -> Snapshot | None:
        kind, message = record.get("type"), read_fields(record.get("message"))
        subtype, snapshot = record.get("subtype"), None
        if self._boundary and (kind == "assistant" or subtype == "compact_boundary"):
            snapshot = self._summarize(self._boundary["uuid"], "")  # its summary was not saved
        self.history.note_time(record.get("timestamp"))
        plan = f"{slug}.md" if (slug := read_id(record.get("slug"))) else None
        self.history.note_background(record.get("cwd"), record.get("gitBranch"), plan)
        if kind == "user":
            return self._read_user(record, uuid, read_content(message.get("content")))
        if kind == "assistant":
            self._read_reply(record, uuid, message)
        elif kind == "attachment":
            self._read_attachment(uuid, read_fields(record.get("attachment")))
        elif subtype == "compact_boundary":
            self._boundary = record
        elif subtype == "microcompact_boundary":
            return self._trim(uuid, read_fields(record.get("microcompactMetadata")))
        elif subtype == "local_command":
            self._add(self._make_user_message(read_content(record.get("content")), uuid))
        return snapshot

    def _read_user(self, record: Record, uuid: str, content: Content) -> Snapshot | None:
        results = [] if isinstance(content, str) else list(filter(_is_result, content))
        for number, block in enumerate(results):
            self._add(self._make_result(read_fields(block), f"{uuid}:{number}" if number else uuid))
        if results:
            content = [block for block in content if not _is_result(block)]
            uuid = f"{uuid}:{len(results)}"
        text = content_text(HumanMessage(content))
        is_unmarked = self._boundary and text.startswith(claude_texts.SUMMARY_OPENING)
        if record.get("isCompactSummary") is True or is_unmarked:
            return self._summarize(uuid, text)
        if content:
            self._queue.note_sent(text)
            self._add(self._make_user_message(content, uuid, record))
        return None

    def _make_user_message(
        self, content: Content, message_id: str, fields: Record | None = None
    ) -> HumanMessage:
        fields = fields or {}
        sender = read_fields(fields.get("origin")).get("kind", "human")
        # A subagent's task is written by a model.
        if (
            self._is_subagent
            or fields.get("isMeta")
            or "planContent" in fields
            or sender != "human"
        ):
            return from_harness(content, message_id)
        typed = claude_texts.find_typed(content_text(HumanMessage(content)))
        return from_user(content, typed, message_id)

    def _make_result(self, block: Record, message_id: str) -> ToolMessage:
        call_id, failed = str(block.get("tool_use_id")), block.get("is_error") is True
        result = ToolMessage(
            read_content(block.get("content")),
            id=message_id,
            tool_call_id=call_id,
            status="error" if failed else "success",
        )
        tool = self._tools.get(call_id)
        if spoken := claude_texts.find_reply_to_call(content_text(result), tool, failed=failed):
            result.additional_kwargs[SPOKEN_KEY] = list(map(list, spoken))
        self._uncleared.add(call_id)
        return result

    def _read_reply(self, record: Record, uuid: str, message: Record) -> None:
        content = read_content(message.get("content"))
        if record.get("isApiErrorMessage") is True or message.get("model") == "<synthetic>":
            self._add(from_harness(content, uuid))
            return
        self.history.model = read_id(message.get("model")) or self.history.model
        self._queue.note_reply()
        reply_id = read_id(message.get("id")) or uuid
        if (reply := self._replies.get(reply_id)) is None:
            reply = self._replies[reply_id] = self.history.add(AIMessage([], id=uuid))
        self._note(reply)
        blocks = read_list(reply.content)
        for block in [content] if isinstance(content, str) else content:
            match block:
                case str(text) | {"type": "text", "text": str(text)}:
                    blocks.append({"type": "text", "text": text})
                case {"type": "thinking", "thinking": str(text)}:
                    blocks.append({"type": "reasoning", "reasoning": text})
                case {"type": "tool_use", "id": str(call_id), "name": str(name)}:
                    self._tools[call_id] = name
                    arguments = read_fields(read_fields(block).get("input"))
                    reply.tool_calls.append(tool_call(name=name, args=arguments, id=call_id))
                case _:
                    blocks.append(block)

    def _read_attachment(self, uuid: str, attachment: Record) -> None:
        if attachment.get("type") == "queued_command":
            content = read_content(attachment.get("prompt"))
            self._queue.note_sent(content_text(HumanMessage(content)), is_attached=True)
            self._add(self._make_user_message(content, uuid, attachment))
        elif attachment.get("type") in _SHOWN_ATTACHMENTS:
            self._add(from_harness(render_arguments(limit_depth(attachment)), uuid))
        elif not str(attachment.get("type")).startswith("hook_"):
            self.history.note_background(render_arguments(limit_depth(attachment)), lasts=False)

    def _summarize(self, summary_id: str, text: str) -> Snapshot | None:
        details = read_fields((self._boundary or {}).get("compactMetadata"))
        is_preserved = self._find_preserved(details)
        kept = {id(message) for number, message in self._made_from if is_preserved(number)}
        kept.update(map(id, self._queue.list_unseen()))
        snapshot = self.history.summarize(
            summary_id,
            text,
            claude_texts.find_narrative(text),
            lambda message: id(message) in kept,
            _read_reason(details),
        )
        self._made_from = [one for one in self._made_from if id(one[1]) in kept]
        self._boundary, self._replies, self._tools = None, {}, {}
        return snapshot

    def _find_preserved(self, details: Record) -> Callable[[int], bool]:
        """Tells by its number whether a record stays in view after the compaction."""

        def number(uuid: object) -> int | None:
            return self._numbers.get(read_id(uuid) or "")

        if listed := read_list(read_fields(details.get("preservedMessages")).get("uuids")):
            return set(map(number, listed)).__contains__
        segment = read_fields(details.get("preservedSegment"))
        if (head := number(segment.get("headUuid"))) is None:
            return lambda _: False
        tail = number(segment.get("tailUuid"))
        return range(head, len(self._numbers) if tail is None else tail + 1).__contains__

    def _trim(self, trim_id: str, details: Record) -> Snapshot | None:
        cleared = self._uncleared.intersection(map(str, read_list(details.get("compactedToolIds"))))
        self._uncleared -= cleared
        replaced = [
            at
            for at, message in enumerate(self.history.messages)
            if isinstance(message, ToolMessage) and message.tool_call_id in cleared
        ]
        return self.history.trim(trim_id, replaced, _read_reason(details)) if replaced else None

    def _add(self, message: BaseMessage) -> None:
        self._note(self.history.add(message))

    def _note(self, message: BaseMessage | None) -> None:
        if message is not None:
            self._made_from.append((len(self._numbers) - 1, message))


def _is_result(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "tool_result"


def _read_reason(details: Record) -> TriggerReason:
    return _REASONS.get(str(details.get("trigger")), TriggerReason.UNKNOWN)
