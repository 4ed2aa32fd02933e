"""Opens the store and chooses a thread in it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from contextsage.cli.options import parse_labels
from contextsage.errors import ConfigurationError, StoreError

if TYPE_CHECKING:
    from contextsage.store import ProvenanceStore


def open_store(address: str | None, label: Sequence[str] | None = None) -> "ProvenanceStore":
    """Opens the store, which need not exist, and narrows it to the threads of `--label`."""
    from contextsage.store.api import ProvenanceStore, with_labels

    return with_labels(ProvenanceStore(address), parse_labels(label))


@contextmanager
def open_existing_store(
    address: str | None, label: Sequence[str] | None = None
) -> Iterator["ProvenanceStore"]:
    """Opens a store that must exist, so that a mistyped address does not pass for an empty one."""
    with open_store(address, label) as store:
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
