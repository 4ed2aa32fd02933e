"""Answers from a coding agent's log what checkpoints answer by their steps."""

from collections.abc import Sequence

from contextsage.errors import ConfigurationError, NotFoundError
from contextsage.formats.messages import role_of
from contextsage.lineage import ThreadRecords
from contextsage.records import CompactionKind, Role
from contextsage.recovery.reader import ThreadReader
from contextsage.recovery.results import MessageStatus, Recovered
from contextsage.sources.base import Pointer, Snapshot
from contextsage.sources.logs.source import LogSource

_CLEARED = "It had been cleared from the model's view, with no summary."
_LACKS_START = "The log starts in mid-history: the model also had earlier messages than this."


def read_unfolded(
    reader: ThreadReader, thread_id: str, pointer: Pointer
) -> tuple[ThreadRecords, list[Recovered]]:
    """Returns a thread's records and its transcript, with all that a log adds to it."""
    records, found = reader.read_transcript(thread_id, pointer)
    return records, _unfold_unrecorded(reader, thread_id, found)


def has_log(reader: ThreadReader, thread_id: str) -> bool:
    """Tells whether the thread is one of a coding agent's logs."""
    return bool(_list_snapshots(reader, thread_id))


def _unfold_unrecorded(
    reader: ThreadReader, thread_id: str, transcript: Sequence[Recovered]
) -> list[Recovered]:
    """Puts a log's messages in place of each summary that has no record in this thread.

    It is a fork's copy, or newer than the last import. Like live messages, these have no digests.
    """
    if not any(one.source.derived for one in transcript):
        return list(transcript)
    stated = {one.summary.id: one for one in _list_snapshots(reader, thread_id) if one.summary}
    if not stated:
        return list(transcript)
    waiting, originals = list(transcript), []
    while waiting:
        entry = waiting.pop()
        if entry.source.derived and (made := stated.pop(entry.source.message_id, None)):
            waiting += reader.restore(thread_id, [made.messages[at] for at in made.replaced], "")
        else:
            originals.append(entry)
    return sorted(originals, key=lambda one: one.source.ordinal)


def read_logged_context(
    reader: ThreadReader, thread_id: str, message_id: str
) -> list[Recovered] | None:
    """Reads the history from the first window that holds the message, if the thread has a log."""
    if not (snapshots := _list_snapshots(reader, thread_id)):
        return None
    reasons: dict[str | None, str] = {}
    for snapshot in snapshots:
        ids = [message.id for message in snapshot.messages]
        if message_id in ids:
            position = ids.index(message_id)
            if (role := role_of(snapshot.messages[position])) is not Role.ASSISTANT:
                raise ConfigurationError(
                    f"{message_id!r} is a {role} message: name one that the agent's model wrote"
                )
            history = snapshot.messages[:position]
            reasons |= {ids[0]: _LACKS_START} if snapshot.replayed else {}
            live = reader.list_live(history, reader.load_records(thread_id))
            return [
                Recovered(
                    source=source,
                    status=MessageStatus.RECOVERED,
                    message=message,
                    reason=reasons.get(message.id),
                )
                for source, message in zip(live, history, strict=True)
            ]
        if snapshot.making.kind is CompactionKind.TRIM:
            reasons |= {ids[at]: _CLEARED for at in snapshot.replaced}
    raise NotFoundError(f"the log of thread {thread_id!r} has no reply {message_id!r}")


def _list_snapshots(reader: ThreadReader, thread_id: str) -> list[Snapshot]:
    sources = (one for one in reader.sources_of(thread_id) if isinstance(one, LogSource))
    return [one.snapshot for its in sources for one in its.read_windows(thread_id).values()]
