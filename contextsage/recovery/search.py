"""Ranked search over a transcript."""

from collections.abc import Iterable, Sequence

from contextsage.arguments import check_count
from contextsage.marks import is_recalled
from contextsage.messages import render
from contextsage.recovery.excerpts import excerpt_of
from contextsage.recovery.library import Library
from contextsage.recovery.ranking.index import Index, Match
from contextsage.recovery.ranking.spots import merged, spots, widened
from contextsage.recovery.ranking.terms import check_query, terms_of
from contextsage.recovery.ranking.words import Span
from contextsage.recovery.results import Excerpt, Recovered
from contextsage.steps import Steps, blocking

DEFAULT_SEARCH_LIMIT = 10

_EXCERPT_CHARACTERS = 300


def search(library: Library, thread_id: str, query: str, limit: int) -> Steps[list[Excerpt]]:
    """See `Recovery.search`."""
    check_query(query)
    check_count("limit", limit)
    transcript = yield from library.transcript(thread_id)
    return (yield from blocking(best_excerpts, transcript, query, limit))


def best_excerpts(transcript: Sequence[Recovered], query: str, limit: int) -> list[Excerpt]:
    """The best excerpt of each of the messages that best answer `query`."""
    terms = terms_of(query)
    texts = [original_text(entry) for entry in transcript]
    excerpts = []
    with Index(texts) as index:
        for position in index.ranked(terms)[:limit]:
            matches = index.matches(position, terms)
            start, end, _ = max(spots(matches), key=lambda spot: index.weight(spot.terms))
            end = min(end, start + _EXCERPT_CHARACTERS)
            spare = _EXCERPT_CHARACTERS - (end - start)
            before = min(start, max(spare // 3, spare - (len(texts[position]) - end)))
            span = widened(texts[position], (start, end), before, spare - before)
            excerpts.append(highlighted(transcript[position], texts[position], span, matches))
    return excerpts


def original_text(entry: Recovered) -> str:
    """The message's rendering. Empty if it is lost, or is only the recall tool's quotation."""
    message = entry.message
    return "" if message is None or is_recalled(message) else render(message)


def highlighted(found: Recovered, text: str, span: Span, matches: Iterable[Match]) -> Excerpt:
    """That `span` of a message's `text`, with the matches in it highlighted."""
    start, end = span
    inside = ((match.start, min(match.end, end)) for match in matches if start <= match.start < end)
    return excerpt_of(found, text, span, merged(inside))
