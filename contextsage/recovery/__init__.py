"""Gets messages back: the store's records say where they are, and a message source holds them."""

from contextsage.recovery.api import Recovery

__all__ = ["Recovery"]
