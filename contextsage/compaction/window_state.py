"""What a sliding window holds, and which of it must go."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from contextsage.messages import call_ids
from contextsage.recovery.archive import SavedWindow
from contextsage.summary.cuts import replaceable, rewritten, safe_cuts

_NO_SUMMARY = -1


@dataclass(frozen=True)
class WindowState:
    """A window at one moment. All its fields but `messages` are saved as counts."""

    messages: Sequence[BaseMessage] = ()
    summary_at: int = _NO_SUMMARY
    evictions: int = 0
    nonce: int = field(default_factory=lambda: secrets.randbits(48))
    """Tells this window from an earlier one that had the same thread ID."""

    @classmethod
    def restored(cls, saved: SavedWindow) -> "WindowState":
        """The state that `saved` was made from."""
        counts = saved.counts
        return cls(saved.messages, counts["summary_at"], counts["evictions"], counts["nonce"])

    def saved(self) -> SavedWindow:
        """The state for the archive."""
        counts = {"summary_at": self.summary_at, "evictions": self.evictions, "nonce": self.nonce}
        return SavedWindow(self.messages, counts)

    @property
    def summary(self) -> BaseMessage | None:
        """The running summary."""
        return None if self.summary_at == _NO_SUMMARY else self.messages[self.summary_at]

    @property
    def windowed(self) -> int:
        """How many of the pushed messages are still here."""
        return len(self.messages) - (self.summary is not None)

    @property
    def step(self) -> str:
        """Equal for two attempts at the same eviction."""
        return f"{self.nonce}:{self.evictions}"

    def pushed(self, message: BaseMessage) -> "WindowState":
        """The state with one more message."""
        return replace(self, messages=[*self.messages, message])

    def overflow(self, size: int) -> list[int]:
        """The fewest positions to replace to leave `size` messages, or as near as is safe."""
        excess = self.windowed - size
        if excess <= 0:
            return []
        last = _last_cut(self.messages)
        positions: list[int] = []
        for cut in safe_cuts(self.messages):
            if self.summary_at < cut <= last:
                positions = replaceable(self.messages, cut)
                if len(positions) - (self.summary is not None) >= excess:
                    break
        return positions

    def evicted(self, positions: Sequence[int], summary: BaseMessage) -> "WindowState":
        """The state with `summary` in the place of `positions`."""
        return replace(
            self,
            messages=rewritten(self.messages, {positions[0]: summary}, positions),
            summary_at=positions[0],
            evictions=self.evictions + len(positions) - (self.summary is not None),
        )


def _last_cut(messages: Sequence[BaseMessage]) -> int:
    """The newest message always stays, and so does a call whose results may still come."""
    answered: set[str | None] = set()
    for position in reversed(range(len(messages))):
        message = messages[position]
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            return len(messages) - 1 if answered.issuperset(call_ids(message)) else position
    return len(messages) - 1
