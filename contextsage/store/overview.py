"""Gives the explorer its reads across all the threads of a store's scope."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, TypeVar

from contextsage.records import Page, Stats
from contextsage.store.api import ProvenanceStore, database_of, scope_of
from contextsage.store.queries import overview, stats
from contextsage.store.queries.overview import Choices, Stamp, ThreadLine, Totals
from contextsage.store.queries.paging import Filters, PageRequest

T = TypeVar("T")


class StoreOverview:
    """Applies the store's scope to every read, whichever scope the filters name."""

    def __init__(self, store: ProvenanceStore) -> None:
        self._database, self.scope = database_of(store), scope_of(store)

    def stamp(self) -> Stamp:
        """Returns a value that changes with each newer record and each erasure."""
        return self._read(Stamp(), overview.read_stamp)

    def count_records(self, most: int) -> int:
        """Counts the records, and stops at `most`."""
        return self._read(0, overview.count_records, self.scope, most)

    def totals(self, filters: Filters) -> Totals:
        """Adds up the records that meet the filters."""
        return self._read(Totals(), overview.add_up, self._confine(filters))

    def stats(self, by: str, filters: Filters) -> list[Stats]:
        """Does what `ProvenanceStore.stats` does, with every filter."""
        grouping = stats.choose_grouping(by)
        return self._read(list[Stats](), stats.add_up, grouping, None, self._confine(filters))

    def choices(self) -> Choices:
        """Lists the values that the filters can have."""
        return self._read(Choices(), overview.list_choices, self.scope)

    def latest(
        self, filters: Filters, limit: int | None, cursor: str | None = None
    ) -> Page[ThreadLine]:
        """Lists the threads that have a record which meets the filters, the latest first."""
        paging = PageRequest("conversations", limit, cursor, overview.LATEST_ORDER)
        return self._read(Page[ThreadLine](), overview.list_latest, self._confine(filters), paging)

    def summary_ids(self, thread_id: str, filters: Filters) -> set[str]:
        """Returns the IDs of a thread's records that meet the filters."""
        return self._read(set[str](), overview.list_summary_ids, thread_id, self._confine(filters))

    def filter_visible(self, thread_ids: Collection[str]) -> set[str]:
        """Returns those of the threads that the store sees now."""
        if not thread_ids:
            return set()
        return self._read(set[str](), overview.filter_visible, thread_ids, self.scope)

    def _confine(self, filters: Filters) -> Filters:
        return replace(filters, scope=self.scope)

    def _read(self, nothing: T, query: Callable[..., T], *arguments: Any) -> T:
        with self._database.reading() as connection:
            return nothing if connection is None else query(connection, *arguments)
