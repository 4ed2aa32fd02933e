"""Holds the views across threads: the overview, and the full lists behind it."""

import asyncio
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta

from starlette.responses import Response

from contextsage.errors import ConfigurationError
from contextsage.records import Page
from contextsage.report.integrity import Integrity, check_integrity
from contextsage.store.queries.paging import Filters
from contextsage.store.queries.scope import as_pairs
from contextsage.web.attention import Sample, Sweep, sample_concerns, sweep_uses
from contextsage.web.cache import Answer
from contextsage.web.trends import read_figures
from contextsage.web.visit import Visit

THREADS_PER_PAGE = 25
MOST_SWEPT = 50
"""The overview reads the calls of this many threads. The list behind it can read them all."""
MOST_RECORDS_COMPARED = 500
MOST_RECORDS_VERIFIED = 10_000

_THREADS_ON_TOP = 3
_THREADS_IN_LIST = 10
_ITEMS_IN_LIST = 5
_ITEMS_PER_PAGE = 50
_SHOWN = ("all", "findings", "losses")


async def show_overview(visit: Visit) -> Response:
    """Shows what needs attention, the trends, and the latest threads."""
    filters, show = _read_filters(visit), visit.choice("show", _SHOWN)
    overview, cursor, stamp = visit.overview, visit.text("cursor"), visit.stamp
    listed = _narrow(filters, show)
    threads = await visit.cache.fetch(
        visit.key(None, ("threads", listed, cursor)),
        stamp,
        lambda: overview.latest(listed, THREADS_PER_PAGE, cursor),
    )
    figures, sweep, findings, losses, integrity = await asyncio.gather(
        visit.poll(None, ("figures", filters), stamp, lambda: read_figures(overview, filters)),
        _poll_sweep(visit, filters, MOST_SWEPT),
        _poll_sample(visit, _narrow(filters, "findings"), _THREADS_ON_TOP, 1),
        _poll_sample(visit, _narrow(filters, "instructions"), _THREADS_ON_TOP, 1),
        _poll_what_is_affordable(visit),
    )
    return await visit.show(
        "overview.html",
        show=show,
        is_filtered=filters != Filters(),
        threads=Page(await visit.keep_visible(threads), threads.next_cursor),
        figures=figures,
        sweep=sweep,
        findings=findings,
        losses=losses,
        integrity=integrity,
    )


async def list_uses(visit: Visit) -> Response:
    """Lists the made-up values that agents acted on."""
    is_whole = visit.choice("reach", ("latest", "all")) == "all"
    sweep = await _poll_sweep(visit, _read_filters(visit), None if is_whole else MOST_SWEPT)
    page = visit.cut_page(sweep.value.acted, _ITEMS_PER_PAGE) if sweep.value else None
    return await visit.show("uses.html", sweep=sweep, page=page)


async def list_concerns(visit: Visit) -> Response:
    """Lists the findings, the lost instructions or all losses, as the path says."""
    filters = _narrow(_read_filters(visit), visit.path)
    sample = await _poll_sample(visit, filters, _THREADS_IN_LIST, _ITEMS_IN_LIST, is_paged=True)
    return await visit.show("concern_list.html", kind=visit.path, sample=sample)


async def show_integrity(visit: Visit) -> Response:
    """Verifies all that the scope sees, however long that takes."""
    integrity = await _poll_integrity(visit, with_messages=True)
    found = integrity.value
    page = visit.cut_page([*found.problems, *found.notes] if found else [], _ITEMS_PER_PAGE)
    return await visit.show("integrity.html", integrity=integrity, page=page)


async def show_terms(visit: Visit) -> Response:
    """Explains the words that the pages use."""
    return await visit.show("terms.html")


async def _poll_sweep(visit: Visit, filters: Filters, most: int | None) -> Answer[Sweep]:
    if (recovery := visit.recovery) is None:
        return Answer()
    answer = await visit.poll(
        None,
        ("sweep", filters, most),
        visit.stamp,
        lambda: sweep_uses(visit.store, recovery, filters, most),
    )
    if (sweep := answer.value) is None:
        return answer
    return replace(answer, value=sweep._replace(acted=await visit.keep_visible(sweep.acted)))


async def _poll_sample(
    visit: Visit, filters: Filters, threads: int, items: int, *, is_paged: bool = False
) -> Answer[Sample]:
    cursor = visit.text("cursor") if is_paged else None
    answer = await visit.poll(
        None,
        ("sample", filters, threads, items, cursor),
        visit.stamp,
        lambda: sample_concerns(visit.store, visit.recovery, filters, (threads, cursor), items),
    )
    if (sample := answer.value) is None:
        return answer
    visible = await visit.keep_visible(sample.threads)
    return replace(answer, value=sample._replace(threads=visible))


async def _poll_what_is_affordable(visit: Visit) -> Answer[Integrity]:
    """Checks a small store unasked. For a larger one, it shows a check that someone asked for."""
    size = await visit.run(lambda: visit.overview.count_records(MOST_RECORDS_VERIFIED + 1))
    if size <= MOST_RECORDS_COMPARED:
        return await _poll_integrity(visit, with_messages=True)
    asked: Answer[Integrity] = visit.cache.peek(visit.key(None, ("integrity", True)))
    if asked.value or size > MOST_RECORDS_VERIFIED:
        return asked
    return await _poll_integrity(visit, with_messages=False)


async def _poll_integrity(visit: Visit, *, with_messages: bool) -> Answer[Integrity]:
    recovery = visit.recovery if with_messages else None
    return await visit.poll(
        None,
        ("integrity", with_messages),
        visit.stamp,
        lambda: check_integrity(visit.store, recovery, None, visit.list_heads()),
    )


def _narrow(filters: Filters, kind: str) -> Filters:
    return replace(
        filters,
        flagged=kind == "findings",
        lost=kind == "losses",
        lost_statement=kind == "instructions",
    )


def _read_filters(visit: Visit) -> Filters:
    labels: dict[str, str] = {}
    for text in filter(None, map(str.strip, visit.request.query_params.getlist("label"))):
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise ConfigurationError("write a label as its name and value, as in tenant=acme")
        if labels.setdefault(name, value) != value:
            raise ConfigurationError("a record has only one value for each label's name")
    return Filters(
        since=_read_day(visit, "from", 0),
        until=_read_day(visit, "to", 1),
        labels=as_pairs(labels),
        producer=visit.text("producer"),
        model=visit.text("model"),
    )


def _read_day(visit: Visit, name: str, days_on: int) -> datetime | None:
    if (text := visit.text(name)) is None:
        return None
    try:
        return datetime.combine(date.fromisoformat(text), time(), UTC) + timedelta(days_on)
    except (ValueError, OverflowError):
        raise ConfigurationError(f"“{name}” must be a date, such as 2025-01-31") from None
