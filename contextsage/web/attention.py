"""Gathers what needs attention across threads. Each of these reads conversations, so it is slow."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from contextsage._util.workers import stop_if_cancelled
from contextsage.errors import CheckpointError, NotFoundError
from contextsage.recovery.api import Recovery
from contextsage.recovery.internal import trail_of
from contextsage.report.concerns import Acted, Concerns, group_uses, list_concerns
from contextsage.store import ProvenanceStore
from contextsage.store.overview import StoreOverview
from contextsage.store.queries.paging import Filters
from contextsage.web.thread_visit import read_what_is_there


class Sweep(NamedTuple):
    """Holds the uses of made-up values in the latest threads that have such values."""

    acted: Sequence[Acted]
    threads: int
    incomplete: int
    """Counts those of the threads in which some calls could not be read."""
    has_more: bool


class ThreadConcerns(NamedTuple):
    """Holds the first findings and losses of one thread."""

    thread_id: str
    concerns: Concerns


class Sample(NamedTuple):
    """Holds the concerns of a page of threads."""

    threads: Sequence[ThreadConcerns]
    next_cursor: str | None


def sweep_uses(
    store: ProvenanceStore, recovery: Recovery, filters: Filters, most: int | None
) -> Sweep:
    """Reads the calls of at most so many threads, the latest first."""
    lines = StoreOverview(store).latest(replace(filters, unsourced=True), most)
    acted, incomplete = list[Acted](), 0
    for line in lines:
        stop_if_cancelled()
        try:
            uses = trail_of(recovery, line.thread_id).list_uses()
        except (CheckpointError, NotFoundError):
            incomplete += 1
            continue
        acted += group_uses(store, uses)
        incomplete += bool(uses.gaps)
    return Sweep(acted, len(lines), incomplete, lines.next_cursor is not None)


def sample_concerns(
    store: ProvenanceStore,
    recovery: Recovery | None,
    filters: Filters,
    page: tuple[int, str | None],
    items: int,
) -> Sample:
    """Describes the first `items` of each thread on a page, which is a limit and a cursor."""
    lines, found = StoreOverview(store).latest(filters, *page), []
    for line in lines:
        stop_if_cancelled()
        try:
            reading = read_what_is_there(store, line.thread_id, recovery)
        except NotFoundError:  # it was erased since it was listed
            continue
        concerns = list_concerns(
            reading.conversation, items, only_instructions=filters.lost_statement
        )
        found.append(ThreadConcerns(line.thread_id, concerns))
    return Sample(found, lines.next_cursor)
