"""Finds words in a conversation's messages, its tools' names and its summaries."""

from typing import NamedTuple

from contextsage.report.conversation import Conversation
from contextsage.report.quoting import Quote, quote_around
from contextsage.search.growing import GrowingIndex
from contextsage.search.index import SearchIndex
from contextsage.search.ranking import Query, find_best_span, rank_messages, read_query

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


def find_words(conversation: Conversation, words: str, kept: GrowingIndex) -> list[Hit]:
    """Lists the best places, best first. It searches what is shown, and so finds no secret."""
    # A page shows each hit by its marked words, so a message that only answers them is none.
    query = read_query(words)._replace(is_question=False)
    if not (conversation.has_content and query.terms):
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
    with kept.open(texts, str) as index:
        complete, _ = index.find_complete(query.terms)
        return [
            Hit(*places[at], _quote(index, at, query), at in complete)
            for at, _ in rank_messages(index, query)[:_MOST_HITS]
        ]


def _quote(index: SearchIndex, position: int, query: Query) -> Quote:
    matches = index.find_matches(position, query.terms)
    best = find_best_span(index, matches) if matches else None
    return quote_around(index.texts[position], [one[:2] for one in matches], around=best)
