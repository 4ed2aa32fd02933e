"""Gets content back: the store says what and where, the checkpointer holds it."""

from contextsage.recovery.api import Recovery

__all__ = ["Recovery"]
