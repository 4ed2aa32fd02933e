"""The pipeline's use of the store, and what happens when the store fails."""

import logging
import os
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import Literal

from contextsage.analysis.passages import Invention
from contextsage.errors import ConfigurationError, NotFoundError, StoreError
from contextsage.fingerprints import Fingerprinter
from contextsage.store import ProvenanceStore
from contextsage.store.journal import Journal
from contextsage.summary.drafts import Draft, Stamp, entry_of
from contextsage.summary.sites import Site
from contextsage.summary.spans import current_trace_id

StoreLike = ProvenanceStore | str | os.PathLike[str]
OnStoreError = Literal["warn", "raise"]

logger = logging.getLogger("contextsage")


def never_sourced(
    inventions: Sequence[Invention],
    fingerprinter: Fingerprinter,
    sourced: Callable[[Collection[bytes]], set[bytes]],
) -> list[Invention]:
    """`inventions` without those that a source of an earlier generation held."""
    ids = [fingerprinter.fact(invention.key) for invention in inventions]
    known = sourced(ids) if ids else set()
    return [found for found, fact_id in zip(inventions, ids, strict=True) if fact_id not in known]


class Recorder:
    """Writes drafts to a store. Every method blocks."""

    def __init__(self, store: StoreLike | None, on_error: OnStoreError = "warn") -> None:
        if on_error not in ("warn", "raise"):
            raise ConfigurationError(f'on_store_error must be "warn" or "raise", not {on_error!r}')
        self.store = store if isinstance(store, ProvenanceStore) else ProvenanceStore(store)
        self._journal = Journal(self.store)
        self._on_error = on_error

    def record(
        self, drafts: Sequence[Draft], site: Site, input_tokens: int, output_tokens: int
    ) -> bool:
        """Stores all of the drafts or none, and says which."""
        stamp = Stamp(site, datetime.now(UTC), input_tokens, output_tokens, current_trace_id())
        try:
            fingerprinter = self._journal.fingerprinter(create=True)
            self._journal.append([entry_of(draft, stamp, fingerprinter) for draft in drafts])
        except StoreError as error:
            if self._on_error == "raise":
                raise
            logger.warning(
                "Compaction %s of thread %r was not recorded; backfill can add it later: %s",
                drafts[0].mark.summary_id,
                site.thread_id,
                error,
            )
            return False
        return True

    def confirmed(self, inventions: Sequence[Invention], thread_id: str) -> Sequence[Invention]:
        """The inventions that no earlier generation had a source for, as far as the store says."""
        try:
            return never_sourced(
                inventions,
                self._journal.fingerprinter(),
                lambda ids: self._journal.sourced(thread_id, ids),
            )
        except StoreError:
            return inventions  # `record` meets the same fault and reports it

    def generation_of(self, summary_id: str, thread_id: str) -> int | None:
        """The generation that backfill gave another summarizer's summary, if it has."""
        try:
            return self.store.compaction(summary_id, thread_id).generation
        except (NotFoundError, StoreError):
            return None
