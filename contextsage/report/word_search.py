"""Finds words in a conversation's messages, its tools' names and its summaries."""

from collections.abc import Sequence
from typing import NamedTuple

from contextsage.report.conversation import Conversation
from contextsage.report.quoting import Quote, quote_around
from contextsage.search.index import SearchIndex, find_clusters
from contextsage.search.query import Term, TermWeight, parse_query

_MOST_HITS = 500


class Hit(NamedTuple):
    """Locates words in a message, which has a `number`, or in a summary, which has an ID."""

    number: int | None
    summary_id: str | None
    name: str
    """This is the message's speaker, or the summary's name."""
    quote: Quote
    has_all: bool
    """Says whether it has every word that was asked for."""


def find_words(conversation: Conversation, query: str) -> list[Hit]:
    """Lists the best places, best first. It searches what is shown, and so finds no secret."""
    if not (conversation.has_content and (terms := parse_query(query))):
        return []
    messages = conversation.messages
    steps = [one for one in conversation.steps.values() if one.replaces_history]
    places: list[tuple[int | None, str | None, str]] = [
        *((one.number, None, one.speaker) for one in messages),
        *((None, one.record.summary_id, one.name) for one in steps),
    ]
    texts = [
        *("\n".join([*(call.tool for call in one.calls), one.text]) for one in messages),
        *(one.text for one in conversation.read_summaries(steps)),
    ]
    with SearchIndex(texts) as index:
        needed = [index.find_holders(one) for one in terms if one.weight is TermWeight.WHOLE]
        return [
            Hit(*places[at], _quote(index, at, texts[at], terms), all(at in one for one in needed))
            for at in index.rank(terms)[:_MOST_HITS]
        ]


def _quote(index: SearchIndex, position: int, text: str, terms: Sequence[Term]) -> Quote:
    matches = index.find_matches(position, terms)
    best = max(find_clusters(matches), key=lambda one: index.weigh(one.terms), default=None)
    spans = [one[:2] for one in matches]
    return quote_around(text, spans, around=best[:2] if best else None)
