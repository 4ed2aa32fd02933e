"""Reads the sessions of pi: a list in version 1, and a tree from version 2 on."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call

from contextsage.formats.messages import role_of
from contextsage.records import Role
from contextsage.sources.base import Snapshot
from contextsage.sources.logs.files import Record
from contextsage.sources.logs.history import (
    UNDATED,
    UUID_PATTERN,
    Header,
    History,
    Window,
    derive_id,
    from_harness,
    from_user,
    ordinal_of,
    read_content,
    read_fields,
    read_id,
    read_list,
    read_time,
)

NAME = PRODUCER = "pi"
JOINS_FILES = False

_FILE_LISTS = ("read-files", "modified-files")


def read_header(record: Record, stem: str) -> Header | None:
    """Recognizes a session by its first record."""
    is_header = record.get("type") == "session" and {"cwd", "version", "timestamp"} & record.keys()
    if not (is_header and (session := read_id(record.get("id")))):
        return None
    started_at = read_time(record.get("timestamp")) or UNDATED
    return Header(session, started_at, bool(_name_parent(record)))


def read_windows(read: Callable[[], Iterable[Record]], thread_id: str) -> Iterator[Window]:
    """Yields the window before each compaction of any branch, and then that of the last entry."""
    # The first pass finds where branches begin, so that only those histories need to be kept.
    jumps = Counter((is_jump, parent if is_jump else None) for _, parent, is_jump in _link(read()))
    returns = Counter({parent: count for (is_jump, parent), count in jumps.items() if is_jump})
    entries = islice(read(), jumps.total())  # the log may have grown since
    saved: dict[str | None, History] = {}
    counts: dict[str | int, int] = {}
    history, header = History(PRODUCER), Record()
    for index, (entry, parent, is_jump) in enumerate(_link(entries)):
        if is_jump:
            count, history = history.count, saved.get(parent, History(PRODUCER)).fork()
            history.count = count
            history.lacks_start |= parent is not None and parent not in saved
            returns[parent] -= 1
            if returns[parent] <= 0:
                saved.pop(parent, None)
        entry_id = read_id(entry.get("id"))
        counts[index] = counts[entry_id or index] = history.count
        history.note_time(entry.get("timestamp"))
        if entry.get("type") == "session":
            header = header or entry
        elif entry.get("type") != "compaction":
            _read_entry(history, entry)
        elif snapshot := _summarize(history, entry, counts, header):
            is_copied = snapshot.created_at < (read_time(header.get("timestamp")) or UNDATED)
            yield Window(snapshot, UUID_PATTERN.findall(_name_parent(header)) if is_copied else ())
        if entry_id and returns[entry_id] > 0:
            saved[entry_id] = history.fork()
    yield Window(history.show_head())


def _name_parent(header: Record) -> str:
    return str(header.get("parentSession") or header.get("branchedFrom") or "")


def _link(entries: Iterable[Record]) -> Iterator[tuple[Record, str | None, bool]]:
    """Gives each entry with its parent, and says whether that is not the entry before it."""
    last = None
    for entry in entries:
        if "parentId" not in entry:
            yield entry, last, False
            continue
        parent = read_id(entry["parentId"])
        yield entry, parent, parent != last
        last = read_id(entry.get("id"))


def _read_entry(history: History, entry: Record) -> None:
    match entry:
        case {"type": "message", "message": dict(fields)}:
            if fields.get("role") == "assistant":
                history.model = read_id(fields.get("model")) or history.model
            if message := _make_message(fields):
                history.add(message)
        case {"type": "model_change"}:
            history.model = read_id(entry.get("modelId")) or history.model
        case {"type": "custom_message", "content": text} | {
            "type": "branch_summary",
            "summary": text,
        }:
            history.add(from_harness(read_content(text)))


def _make_message(fields: Record) -> BaseMessage | None:
    content = read_content(fields.get("content"))
    match fields.get("role"):
        case "user":
            return from_user(content)
        case "assistant":
            return _make_reply([content] if isinstance(content, str) else content)
        case "toolResult":
            return ToolMessage(
                content,
                tool_call_id=str(fields.get("toolCallId")),
                status="error" if fields.get("isError") is True else "success",
            )
        case "bashExecution" if not fields.get("excludeFromContext"):
            ending = f"\nExit code: {code}" if (code := fields.get("exitCode")) else ""
            return from_harness(f"$ {fields.get('command')}\n{fields.get('output') or ''}{ending}")
        case "custom" | "hookMessage":
            return from_harness(content)
    return None


def _make_reply(given: Iterable[str | dict[str, Any]]) -> AIMessage | None:
    reply = AIMessage([])
    blocks = read_list(reply.content)
    for block in given:
        match block:
            case str(text) | {"type": "text", "text": str(text)}:
                blocks += [{"type": "text", "text": text}] if text else []
            case {"type": "thinking", "thinking": str(text)}:
                blocks.append({"type": "reasoning", "reasoning": text})
            case {"type": "toolCall", "id": str(call_id), "name": str(name)}:
                arguments = read_fields(read_fields(block).get("arguments"))
                reply.tool_calls.append(tool_call(name=name, args=arguments, id=call_id))
    return reply if blocks or reply.tool_calls else None


def _summarize(
    history: History, entry: Record, counts: dict[str | int, int], header: Record
) -> Snapshot | None:
    """`counts` gives the number of messages before each entry, by its index and by its ID."""
    first_kept = entry.get("firstKeptEntryId", entry.get("firstKeptEntryIndex"))
    before = counts.get(first_kept) if isinstance(first_kept, str | int) else None
    tail = len(read_list(entry.get("retainedTail")))  # later versions repeat what they keep
    if before is None and 0 < tail <= len(history.messages):
        before = ordinal_of(history.messages[-tail]) - 1
    cut = history.count if before is None else before
    text = entry["summary"] if isinstance(entry.get("summary"), str) else ""
    history.note_background(header.get("cwd"))
    return history.summarize(
        # Upgrading a file to version 2 gives its entries new IDs, so the summary's is not theirs.
        derive_id(entry.get("timestamp"), text),
        text,
        (0, len(_strip_file_lists(text))),
        lambda message: role_of(message) is not Role.SUMMARY and ordinal_of(message) > cut,
    )


def _strip_file_lists(summary: str) -> str:
    """Takes off the lists that pi itself appends to the model's text."""
    for name in reversed(_FILE_LISTS):
        if summary.rstrip().endswith(f"</{name}>") and f"<{name}>" in summary:
            summary = summary.rpartition(f"<{name}>")[0]
    return summary.rstrip()
