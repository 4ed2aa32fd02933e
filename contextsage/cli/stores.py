"""Opens the store and chooses a thread in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from contextsage.errors import ConfigurationError, StoreError

if TYPE_CHECKING:
    from contextsage.store import ProvenanceStore


def open_store(address: str | None) -> "ProvenanceStore":
    """Opens the store, which need not exist: its first write creates it."""
    from contextsage.store import ProvenanceStore

    return ProvenanceStore(address)


@contextmanager
def open_existing_store(address: str | None) -> Iterator["ProvenanceStore"]:
    """Opens a store that must exist, so that a mistyped address does not pass for an empty one."""
    with open_store(address) as store:
        if not store.exists():
            raise StoreError(
                f"there is no store at {store.location}: name yours with --db or "
                "CONTEXTSAGE_DATABASE_URL, or make one with `contextsage demo`"
            )
        yield store


def choose_thread(store: "ProvenanceStore", thread_id: str | None, how: str = "--thread") -> str:
    """Returns the thread that was named, or else the store's only one."""
    if thread_id is not None:
        return thread_id
    threads = store.threads(limit=2)
    if len(threads) == 1:
        return threads[0].thread_id
    held = "several threads, which `contextsage threads` lists" if threads else "no thread"
    raise ConfigurationError(f"name a thread with {how}: the store has {held}")
