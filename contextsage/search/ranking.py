"""Ranks the messages of a conversation, in which an answer often lacks its question's words."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from contextsage.analysis.scan.tokens import WORD, Shape, blank_escapes, find_tokens, shape_of
from contextsage.search.index import Match, SearchIndex, find_clusters
from contextsage.search.query import Term, TermWeight, parse_query
from contextsage.search.rerankers import Reranker
from contextsage.search.verbs import add_verb_forms
from contextsage.search.words import Span, widen_to_breaks

RERANKED = 30
"""A reranker is shown this many of the best messages."""

# A word counts for this much in the messages at these distances after the one that holds it.
_SHARES = ((1, 0.7), (-1, 0.4), (2, 0.4), (-2, 0.2))
_PASSAGE_CHARACTERS = 1_000
_LEAD_CHARACTERS = 150
_EXACT_SHAPES = frozenset({Shape.NUMBER, Shape.AMOUNT, Shape.SYMBOL, Shape.IDENTIFIER})
_SPELLED_SHAPES = frozenset({Shape.SYMBOL, Shape.IDENTIFIER})  # a figure has many spellings
_YEAR = re.compile(r"(?:19|20)\d\d")
_QUESTION = re.compile(
    r"[?？؟]\W{0,5}\Z|\A\W{0,5}(?:who|whose|what|when|where|which|why|how)\s", re.IGNORECASE
)


class Query(NamedTuple):
    """Holds what a search of a conversation looks for."""

    text: str
    terms: Sequence[Term]
    identifiers: Mapping[str, Sequence[Term]]
    """Gives each value that must match exactly, such as an ID or a path, with its terms."""
    is_question: bool


class Ranked(NamedTuple):
    """Names a message that was found."""

    position: int
    exactness: float
    """This weighs the query's identifiers that it holds. Nothing else outranks it."""


def read_query(text: str) -> Query:
    """Parses a query for `rank_messages`."""
    values = dict.fromkeys(token for token, _ in find_tokens(text, 0, len(text)))
    exact = (one for one in values if shape_of(one) in _EXACT_SHAPES and not _YEAR.fullmatch(one))
    identifiers = {one: its for one in exact if (its := _list_whole(parse_query(one)))}
    terms = list(map(add_verb_forms, parse_query(text)))
    return Query(text, terms, identifiers, bool(_QUESTION.search(text)))


def rank_messages(
    index: SearchIndex, query: Query, among: Container[int] | None = None
) -> list[Ranked]:
    """Orders messages by their identifiers, then by having every word, and then by their scores.

    A message scores the words that it holds, and for less those that only its neighbours hold.
    One that has no word of its own is found only by a question that no message matches in full.
    """
    telling = [one for one in query.terms if one.weight is not TermWeight.FILLER]
    scores: defaultdict[int, float] = defaultdict(float)
    for term in telling:
        for position, score in _spread(index, term).items():
            scores[position] += score
    holders = frozenset[int]().union(*map(index.find_holders, telling))
    if among is not None and not any(at in among for at in holders):
        return []
    exactness = _weigh_identifiers(index, query)
    complete, verbatim = index.find_complete(query.terms)
    takes_answers = query.is_question and not complete
    found = [
        (-exactness.get(at, 0.0), at not in complete, at not in verbatim, -score, at)
        for at, score in scores.items()
        if (at in holders or (takes_answers and index.has_words(at)))
        and (among is None or at in among)
    ]
    return [Ranked(one[-1], -one[0]) for one in sorted(found)]


def find_best_span(index: SearchIndex, matches: Sequence[Match]) -> Span:
    """Returns the stretch of a text in which the most telling matches stand together."""
    best = max(find_clusters(matches), key=lambda one: index.weigh(one.terms), default=None)
    return best[:2] if best else (0, 0)


def widen_to_size(text: str, span: Span, size: int) -> Span:
    """Gives about `size` characters around a span, most of them after it."""
    start, end = span[0], min(span[1], span[0] + size)
    spare = size - (end - start)
    before = min(start, max(spare // 3, spare - (len(text) - end)))
    return widen_to_breaks(text, (start, end), before, spare - before)


def cut_passages(
    index: SearchIndex, query: Query, ranked: Sequence[Ranked], name_of: Callable[[int], str | None]
) -> Iterator[str]:
    """Yields what a reranker is shown of each of the best messages, under their speakers' names.

    A short one follows the end of the message before it, which often says what it is about.
    """

    def sign(position: int, text: str) -> str:
        return f"{name}: {text}" if (name := name_of(position)) else text

    for position, _ in ranked[:RERANKED]:
        text = index.texts[position]
        if len(text) > _PASSAGE_CHARACTERS:
            best = find_best_span(index, index.find_matches(position, query.terms))
            yield sign(position, text[slice(*widen_to_size(text, best, _PASSAGE_CHARACTERS))])
        elif position and (lead := index.texts[position - 1][-_LEAD_CHARACTERS:]):
            yield f"{sign(position - 1, lead)}\n{sign(position, text)}"
        else:
            yield sign(position, text)


def rerank(
    reranker: Reranker, query: Query, ranked: Sequence[Ranked], passages: Sequence[str]
) -> list[Ranked]:
    """Orders the messages that have `passages` anew. An exact identifier still comes first."""
    scores = reranker(query.text, passages) if passages else []
    order = sorted(range(len(scores)), key=lambda at: (-ranked[at].exactness, -scores[at]))
    return [*(ranked[at] for at in order), *ranked[len(scores) :]]


def _weigh_identifiers(index: SearchIndex, query: Query) -> dict[int, float]:
    """The index finds ORD-12 in ORD-12-B too, so where both occur, the look-alike counts half."""
    exactness: defaultdict[int, float] = defaultdict(float)
    for value, terms in query.identifiers.items():
        holders = frozenset.intersection(*map(index.find_holders, terms))
        weight, spelled = index.weigh(terms), set[int]()
        if shape_of(value) in _SPELLED_SHAPES:
            pattern = _match_alone(value.lower().removeprefix("#"))
            spelled = {
                at for at in holders if pattern.search(blank_escapes(index.texts[at]).lower())
            }
        for position in holders:
            exactness[position] += weight if position in spelled or not spelled else weight / 2
    return exactness


def _match_alone(value: str) -> re.Pattern[str]:
    """Matches a value that is no part of a longer one. A pattern that begins with text is fast."""
    text, word = re.escape(value), f"[{WORD}]"
    joiner = "[-@+.]" if "." in value else "[-@+]"  # api.get_user and ORD-12.pdf hold theirs
    return re.compile(f"{text}(?<!{word}{text})(?<!{word}{joiner}{text})(?!{joiner}?{word})")


def _spread(index: SearchIndex, term: Term) -> dict[int, float]:
    own, best = index.score(term), dict[int, float]()
    for position, score in own.items():
        for distance, share in _SHARES:
            if score * share > best.get(position + distance, 0.0):
                best[position + distance] = score * share
    return best | own


def _list_whole(terms: Sequence[Term]) -> list[Term]:
    return [one for one in terms if one.weight is TermWeight.WHOLE]
