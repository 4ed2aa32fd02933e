"""Finds the messages that the model had when it wrote a given one."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.graph import START

from contextsage.errors import CheckpointError, ConfigurationError, NotFoundError
from contextsage.formats.marks import is_derived, mark_of
from contextsage.formats.messages import role_of
from contextsage.lineage import identify
from contextsage.pipeline.cuts import rewrite_history
from contextsage.records import Location, Role
from contextsage.recovery.reader import ThreadReader
from contextsage.recovery.results import MessageStatus, Recovered
from contextsage.sources.base import MessageSource, Snapshot

_READ_LATER = (
    "The checkpoint of the model call is missing: {}. This is from a later one, "
    "which does not show a message that was edited or removed in between."
)
_HOOK_NODES = (".before_agent", ".before_model", ".after_model", ".after_agent")


def read_context(reader: ThreadReader, thread_id: str, message_id: str) -> list[Recovered]:
    """Reads the history from the first checkpoint that holds the message."""
    if not isinstance(message_id, str) or not message_id:
        raise ConfigurationError(f"message_id must be a message's ID, not {message_id!r}")
    sources = [one for one in reader.sources_of(thread_id) if one.location is Location.CHECKPOINT]
    if not sources:
        raise ConfigurationError("context_at needs a checkpointer")
    for source in sources:
        holders = (one for one in source.scan(thread_id) if _holds(one, message_id))
        if after := min(holders, key=lambda one: one.pointer.checkpoint_id or "", default=None):
            history, reason = _read_history(source, thread_id, after, message_id)
            records = reader.load_records(thread_id)
            if (side := after.side) and not any(map(mark_of, history)):
                hidden = {id(after.messages[at]) for at in side.covered}
                is_recorded = records.mark_summaries([side.message], reader.load_keys(records))
                is_used = side.covered or is_recorded
                shown = [side.message] if is_used and not side.copies else []
                history = [*shown, *(one for one in history if id(one) not in hidden)]
            live = reader.list_live(history, records)
            return [
                Recovered(source=one, status=MessageStatus.RECOVERED, message=said, reason=reason)
                for one, said in zip(live, history, strict=True)
            ]
    records = reader.load_records(thread_id)
    if any(one.message_id == message_id for record in records for one in record.sources):
        raise CheckpointError(
            f"No checkpoint holds message {message_id!r}: {sources[0].why_missing}"
        )
    raise NotFoundError(f"the checkpoints of thread {thread_id!r} have no message {message_id!r}")


def _holds(snapshot: Snapshot, message_id: str) -> bool:
    return any(message.id == message_id for message in snapshot.held)


def _read_history(
    source: MessageSource, thread_id: str, after: Snapshot, message_id: str
) -> tuple[list[BaseMessage], str | None]:
    """Gives the history, and a caveat if `after` is not the very next checkpoint."""
    position = [message.id for message in after.held].index(message_id)
    if (role := role_of(after.held[position])) is not Role.ASSISTANT:
        raise ConfigurationError(
            f"{message_id!r} is a {role} message: name one that the agent's model wrote"
        )
    history = list(after.messages[:position])
    before = source.load(thread_id, after.parent) if after.parent else None
    is_next = before is not None and after.follows(before)
    if after.is_update or after.is_first or (before and is_next and not _calls_a_model(before)):
        raise ConfigurationError(
            f"no model of this thread wrote {message_id!r}: it came as input, or from "
            "update_state or a middleware"
        )
    known = set(map(identify, before.messages)) if before else set()
    # LangChain answers a malformed call in the same step, just before it calls the model.
    is_exact = is_next and all(
        identify(one) in known or (isinstance(one, ToolMessage) and not is_derived(one))
        for one in history
    )
    if source.is_truncated(thread_id, after) or not (is_exact or _is_unchanged(history, known)):
        raise CheckpointError(
            f"No checkpoint shows the history as it was when {message_id!r} was written: "
            f"{source.why_missing}"
        )
    is_last = not any(isinstance(one, AIMessage) for one in after.messages[position + 1 :])
    if is_last and (pending := after.pending) and not (before and before.pending == pending):
        made = dict(zip(pending["positions"], pending["messages"], strict=True))
        history = rewrite_history(history, made, pending["removed"])
    return history, None if is_exact else _READ_LATER.format(source.why_missing)


def _calls_a_model(before: Snapshot) -> bool:
    """A graph may give its model's node any name, so only the known others are ruled out."""
    nodes = before.next_nodes
    return not nodes or not all(node == START or node.endswith(_HOOK_NODES) for node in nodes)


def _is_unchanged(history: Sequence[BaseMessage], known: set[str | bytes]) -> bool:
    """Tells whether each summary and fold was made before the message that follows `history`."""
    for at, message in enumerate(history):
        if is_derived(message) and identify(message) not in known:
            mark = mark_of(message)
            # A parent graph keeps what its subgraph's summary replaced, in front of that summary.
            is_copied = role_of(message) is Role.SUMMARY and any(
                role_of(one) is not Role.SYSTEM for one in history[:at]
            )
            if mark is None or is_copied or at + mark.kept >= len(history):
                return False
    return True
