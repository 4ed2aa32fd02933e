"""Opening the store, and choosing a thread in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from contextsage.errors import ConfigurationError, StoreError

if TYPE_CHECKING:
    from contextsage.store import ProvenanceStore


def any_store(address: str | None) -> "ProvenanceStore":
    """The store, which its first write creates."""
    from contextsage.store import ProvenanceStore

    return ProvenanceStore(address)


@contextmanager
def existing_store(address: str | None) -> Iterator["ProvenanceStore"]:
    """The store. A mistyped address must not pass for a store that holds nothing."""
    with any_store(address) as store:
        if not store.exists():
            raise StoreError(
                f"there is no store at {store.location}: name yours with --db or "
                "CONTEXTSAGE_DATABASE_URL, or make one with `contextsage demo`"
            )
        yield store


def chosen_thread(store: "ProvenanceStore", thread_id: str | None, how: str = "--thread") -> str:
    """The thread that was named, else the store's only one."""
    if thread_id is not None:
        return thread_id
    threads = store.threads(limit=2)
    if len(threads) == 1:
        return threads[0].thread_id
    held = "several threads, which `contextsage threads` lists" if threads else "no thread"
    raise ConfigurationError(f"name a thread with {how}: the store has {held}")
