"""Arranges a thread's snapshots as one tree, in which each step follows all that led to it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, BaseMessage

from contextsage.formats.marks import mark_of
from contextsage.formats.messages import canonical_bytes, role_of
from contextsage.ingest.survey import Survey
from contextsage.records import Role
from contextsage.sources.base import MessageSource, Pointer, Snapshot
from contextsage.sources.histories import HistoryMap


@dataclass(eq=False)
class Step:
    """Stands for one snapshot. A subgraph's steps lie between those of the graph that ran it."""

    namespace: str
    messages: Sequence[BaseMessage]
    """They are in the order in which they were made, so a summary follows what it kept."""
    number: int = 0
    """Sorts the steps by age."""
    previous: "Step | None" = None
    following: list["Step"] = field(default_factory=list)
    abandoned: bool = True


class Timeline:
    """Reads each snapshot of a thread once. Equal messages become one object."""

    def __init__(self, sources: Sequence[MessageSource], thread_id: str) -> None:
        self.roots: list[Step] = []
        self.is_truncated = False
        """Says whether the latest history has lost its start with the snapshots it builds on."""
        self.rewritten: list[Sequence[BaseMessage]] = []
        """Lists the histories that follow a removal, or a checkpoint that is lost."""
        self._distinct: dict[tuple[str | None, bytes], BaseMessage] = {}
        self._count = 0
        self._read_marks = HistoryMap(mark_of)
        self._share = HistoryMap(lambda one: self._distinct.setdefault(_identify(one), one))
        archived = [one for its in sources if its.is_fallback for one in its.scan(thread_id)]
        # The archive fills the gaps of the first source: the checkpoints, if there are any.
        for source in (one for one in sources if not one.is_fallback):
            self._read(source.open_reading(), thread_id, archived)
            archived = []

    @property
    def messages(self) -> list[BaseMessage]:
        """Lists each version of each message once."""
        return list(self._distinct.values())

    def _read(self, source: MessageSource, thread_id: str, archived: Sequence[Snapshot]) -> None:
        # Loaded first, so that whatever a running agent adds meanwhile is newer than it.
        head = source.load(thread_id, Pointer("", None))
        snapshots, survey = {}, Survey(source, thread_id)
        for snapshot in source.scan(thread_id):
            survey.add(snapshot)
            snapshots[snapshot.pointer] = self._shrink(snapshot)
        if head:
            snapshots[head.pointer] = self._shrink(head)
            self.is_truncated |= source.is_truncated(thread_id, head)
        # A key that is named `summary` may hold anything. It counts once messages leave for it.
        resumed = (one for one in snapshots.values() if one.parent and one.parent not in snapshots)
        for snapshot in [
            *resumed,
            *(snapshots[one.after.pointer] for one in survey.list_removals()),
        ]:
            if snapshot.side:
                summary = self._distinct.setdefault(
                    _identify(snapshot.side.message), snapshot.side.message
                )
                messages = _insert_before_reply(snapshot.messages, [summary])
                snapshots[snapshot.pointer] = snapshot._replace(messages=messages)
            self.rewritten.append(snapshots[snapshot.pointer].messages)
        ordered = list(snapshots.values())
        if all(one.summary is None for one in ordered):
            ordered.sort(key=lambda one: one.pointer.checkpoint_id or "")
        step = self._link(_fill_gaps(ordered, self._shrink_if_new(archived)))
        while step:
            step.abandoned, step = False, step.previous

    def _link(self, snapshots: Sequence[Snapshot]) -> Step | None:
        """Gives the newest step. One whose parent is missing follows the last that is known."""
        steps: dict[Pointer | None, Step] = {}
        subgraph_ends: dict[Step | None, Step] = {}
        step = last_outer = None
        for snapshot in snapshots:
            # A window's evictions have a namespace too, but they belong to no subgraph.
            namespace = snapshot.pointer.namespace if snapshot.summary is None else ""
            step = Step(namespace, snapshot.messages, self._count)
            self._count += 1
            if namespace:
                caller = steps.get(snapshot.caller, last_outer)
                step.previous = subgraph_ends.get(caller, caller)
                subgraph_ends[caller] = step
            else:
                parent = steps.get(snapshot.parent, last_outer)
                step.previous = subgraph_ends.pop(parent, parent)
                steps[snapshot.pointer] = last_outer = step
            (step.previous.following if step.previous else self.roots).append(step)
        return step

    def _shrink_if_new(self, archived: Sequence[Snapshot]) -> list[Snapshot]:
        """Keeps the archived compactions that have a message which no other snapshot has."""
        known = set(self._distinct)
        return [
            self._shrink(one)
            for one in archived
            if not known.issuperset(_identify(one.messages[at]) for at in one.replaced)
        ]

    def _shrink(self, snapshot: Snapshot) -> Snapshot:
        return snapshot._replace(messages=self._share(self._order_as_made(snapshot)), pending={})

    def _order_as_made(self, snapshot: Snapshot) -> list[BaseMessage]:
        messages = list(snapshot.without_copies)
        said = (at for at, one in enumerate(messages) if role_of(one) is not Role.SYSTEM)
        if (first := next(said, None)) is not None and role_of(messages[first]) is Role.SUMMARY:
            [mark] = self._read_marks([messages[first]])
            messages.insert(first + (mark.kept if mark else 0), messages.pop(first))
        waiting = snapshot.pending.get("messages")
        return _insert_before_reply(messages, waiting) if waiting else messages


def _identify(message: BaseMessage) -> tuple[str | None, bytes]:
    return message.id or None, canonical_bytes(message)


def _fill_gaps(ordered: Sequence[Snapshot], archived: Sequence[Snapshot]) -> list[Snapshot]:
    """Puts each archived compaction before the checkpoint that followed it in time."""
    filled, waiting = [], deque(archived)
    for snapshot in ordered:
        parent = snapshot.parent
        is_outer = not snapshot.pointer.namespace
        while is_outer and waiting and waiting[0].created_at <= snapshot.created_at:
            filled.append(waiting.popleft()._replace(parent=parent))
            parent = filled[-1].pointer
        filled.append(snapshot._replace(parent=parent))
    return [*filled, *waiting]


def _insert_before_reply(
    messages: Sequence[BaseMessage], made: Sequence[BaseMessage]
) -> list[BaseMessage]:
    """Summaries outside the list may have been made in the step that wrote the last reply."""
    replies = [at for at, one in enumerate(messages) if isinstance(one, AIMessage)]
    at = replies[-1] if replies else len(messages)
    return [*messages[:at], *made, *messages[at:]]
