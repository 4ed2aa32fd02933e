"""Holds the one search box: a value across all threads, or words within one."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl

from starlette.responses import RedirectResponse, Response

from contextsage._util.workers import stop_if_cancelled
from contextsage.analysis.facts.queries import query_keys
from contextsage.errors import ConfigurationError, NotFoundError
from contextsage.records import Trace
from contextsage.report.word_search import Hit, find_words
from contextsage.search.query import MAX_QUERY_CHARACTERS, check_query
from contextsage.store.internal import RecordLog
from contextsage.store.queries.paging import Filters
from contextsage.web.cache import Answer
from contextsage.web.links import seal_query, unseal_query
from contextsage.web.thread_visit import ThreadVisit, read_what_is_there
from contextsage.web.visit import Visit

_RESULTS_PER_PAGE = 25
_THREADS_READ = 20
_HITS_PER_THREAD = 2
_LONGEST_FORM_BYTES = 16 * MAX_QUERY_CHARACTERS


class ThreadHits(NamedTuple):
    """Holds the best places of some words in one thread."""

    thread_id: str
    hits: Sequence[Hit]
    total: int


async def submit_search(visit: Visit) -> Response:
    """Takes the words from a form's body, and leads to an address that does not show them."""
    body = b""
    async for chunk in visit.request.stream():
        if len(body := body + chunk) > _LONGEST_FORM_BYTES:
            raise ConfigurationError("that is too long to search for")
    form = dict(parse_qsl(body.decode("utf-8", "replace")))
    check_query(query := form.get("q", "").strip())
    sealed = await visit.run(lambda: seal_query(visit.store, query)) if query else None
    return RedirectResponse(visit.links.page("search", id=form.get("id"), s=sealed), 303)


async def show_results(visit: Visit) -> Response:
    """Shows what was found, in the thread that the address names or else in all."""
    sealed, query = visit.text("s"), ""
    if sealed:
        query = await visit.run(lambda: unseal_query(visit.store, sealed))
    if visit.text("id") is not None:
        return await _search_thread(await ThreadVisit.open(visit), query)
    fact_id, store = visit.text("fact"), visit.store
    traces = await visit.run(
        lambda: store.trace(fact_id or query, limit=_RESULTS_PER_PAGE, cursor=visit.text("cursor"))
    )
    named = await visit.run(lambda: _find_named(visit, query)) if query else []
    words: Answer[list[ThreadHits]] = Answer()
    if query and visit.recovery and not (named or visit.text("cursor")):
        words = await visit.poll(
            None, ("words", query), visit.stamp, lambda: _read_latest(visit, query)
        )
    traced = {one.thread_id for one in traces}
    elsewhere = [one for one in words.value or () if one.thread_id not in traced]
    return await visit.show(
        "search.html",
        query=query,
        is_by_fact=bool(fact_id),
        traces=traces,
        spellings=await visit.run(lambda: _spell(visit, query, traces)),
        named=named,
        words=words,
        word_hits=await visit.keep_visible(elsewhere),
        threads_read=_THREADS_READ,
    )


async def _search_thread(thread: ThreadVisit, query: str) -> Response:
    visit = thread.visit
    traces = await visit.run(lambda: visit.store.trace(query, thread.thread_id))
    by_id = (await thread.read_values()).by_id if traces else {}
    hits = await thread.find_words(query)
    return await thread.show(
        "thread_search.html",
        query=query,
        values=list(dict.fromkeys(by_id[one.fact_id] for one in traces if one.fact_id in by_id)),
        page=visit.cut_page(hits, _RESULTS_PER_PAGE),
    )


def _find_named(visit: Visit, query: str) -> list[tuple[str, str | None]]:
    """Finds the thread or the summary whose ID the query is."""
    if visit.store.threads(thread_id=query):
        return [(query, None)]
    try:
        return [(visit.store.compaction(query).thread_id, query)]
    except (NotFoundError, ConfigurationError):  # none has the ID, or several do
        return []


def _spell(visit: Visit, query: str, traces: Sequence[Trace]) -> dict[str, str]:
    """Says which part of the query each fact is, since the store has no fact's text."""
    if not (query and traces):
        return {}
    keys, lowered = RecordLog(visit.store).keys(), query.lower()
    return {
        fact_id.hex(): query[at : at + len(key)] if (at := lowered.find(key)) >= 0 else key
        for key in query_keys(query)
        for fact_id in keys.facts(key)
    }


def _read_latest(visit: Visit, query: str) -> list[ThreadHits]:
    found = []
    for line in visit.overview.latest(Filters(), _THREADS_READ):
        stop_if_cancelled()
        reading = read_what_is_there(visit.store, line.thread_id, visit.recovery)
        places = find_words(reading.conversation, query, reading.index)
        if hits := [one for one in places if one.has_all]:
            found.append(ThreadHits(line.thread_id, hits[:_HITS_PER_THREAD], len(hits)))
    return found
