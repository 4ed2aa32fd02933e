"""Defines what the middleware remembers about a thread in the graph's state."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict

from langchain.agents.middleware.types import AgentState, PrivateStateAttr
from langchain_core.messages import BaseMessage, ToolMessage

from contextsage.formats.messages import canonical_bytes
from contextsage.pipeline.cuts import callers, rewrite_history

REFUSED_KEY = "contextsage_refused_reasoning"


class Backoff(TypedDict):
    """Says how long to leave a failing summary model alone."""

    failures: int
    steps_left: int


class Pending(TypedDict):
    """Holds a `Rewrite` until the next `before_model`."""

    messages: list[BaseMessage]
    positions: list[int]
    removed: list[int]
    checksum: str


class State(AgentState[Any]):
    """Adds the middleware's private keys to the agent's state."""

    contextsage_overhead: NotRequired[Annotated[int, PrivateStateAttr]]
    """It counts the tokens of the system prompt and the tool schemas at the last model call."""
    contextsage_read_only: NotRequired[Annotated[dict[str, bool], PrivateStateAttr]]
    """It says of each annotated tool of the model calls so far whether it only reads."""
    contextsage_refused_reasoning: NotRequired[Annotated[str | None, PrivateStateAttr]]
    """It is set once the provider has refused old reasoning, to the last such reply's ID or ""."""
    contextsage_tried_in_vain: NotRequired[Annotated[bool, PrivateStateAttr]]
    """It is set after a compaction that was likely to be futile, so that no more follow."""
    contextsage_backoff: NotRequired[Annotated[Backoff | None, PrivateStateAttr]]
    contextsage_pending: NotRequired[Annotated[Pending | None, PrivateStateAttr]]


class Rewrite(NamedTuple):
    """Holds new messages by position, and all the positions that they replace."""

    made: Mapping[int, BaseMessage]
    removed: Sequence[int]

    def apply(self, history: Sequence[BaseMessage]) -> list[BaseMessage]:
        """Gives the new history."""
        return rewrite_history(history, self.made, self.removed)

    def apply_to_request(
        self, history: Sequence[BaseMessage], request: Sequence[BaseMessage]
    ) -> list[BaseMessage]:
        """Makes the change in `request`, which other middleware may have made from `history`."""
        position_of = {history[at].id or id(history[at]): at for at in self.removed}
        replaced = {
            index: position
            for index, message in enumerate(request)
            if (position := position_of.get(message.id or id(message))) is not None
        }
        made: dict[int, BaseMessage] = {}
        for index, position in replaced.items():
            if position in self.made and isinstance(self.made[position], ToolMessage):
                made[index] = self.made[position]
        summarized = [index for index in replaced if index not in made]
        # A result that exists only in the request must go where its call goes.
        strays = [at for at, call in callers(request).items() if call in replaced]
        summary = [m for m in self.made.values() if not isinstance(m, ToolMessage)]
        if summary and summarized:
            made[summarized[0]] = summary[0]
        return rewrite_history(request, made, [*replaced, *strays])

    def postpone(self, history: Sequence[BaseMessage]) -> Pending:
        """Gives the rewrite in a form that a checkpointer can keep."""
        return Pending(
            messages=list(self.made.values()),
            positions=list(self.made),
            removed=list(self.removed),
            checksum=checksum_of(history, self.removed),
        )

    @classmethod
    def resume(cls, pending: Pending, history: Sequence[BaseMessage]) -> "Rewrite | None":
        """Gives the postponed rewrite, unless its sources have been edited or moved since."""
        removed = pending["removed"]
        if max(removed) >= len(history) or checksum_of(history, removed) != pending["checksum"]:
            return None
        return cls(dict(zip(pending["positions"], pending["messages"], strict=True)), removed)


def checksum_of(history: Sequence[BaseMessage], positions: Sequence[int]) -> str:
    """Digests the messages at `positions`. An edit changes it, and a checkpointer does not."""
    checksum = hashlib.sha256()
    for position in positions:
        checksum.update(canonical_bytes(history[position]))
    return checksum.hexdigest()
