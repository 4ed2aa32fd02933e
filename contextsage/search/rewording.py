"""Tells whether a text says again in other words what a sentence said."""

from collections.abc import Iterable, Sequence

from contextsage.analysis.text.sentences import find_sentences
from contextsage.search.index import SearchIndex
from contextsage.search.query import TermWeight, parse_query

_ENOUGH_WORDS = 0.5


def find_reworded(sentences: Sequence[str], texts: Iterable[str]) -> list[bool]:
    """Says of each sentence whether one passage of the texts has most of its words."""
    if not sentences:
        return []
    with SearchIndex([piece for text in texts for piece in _split_into_passages(text)]) as index:
        return [_has_most_words(index, sentence) for sentence in sentences]


def _split_into_passages(text: str) -> list[str]:
    """Gives each sentence together with the next, since a paraphrase may take two."""
    spans = list(find_sentences(text))
    return [
        text[start:end]
        for (start, _), (_, end) in zip(spans, [*spans[1:], *spans[-1:]], strict=True)
    ]


def _has_most_words(index: SearchIndex, sentence: str) -> bool:
    terms = [one for one in parse_query(sentence) if one.weight is TermWeight.WHOLE]
    holders = [index.find_holders(term) for term in terms]
    most = max((sum(at in its for its in holders) for at in set().union(*holders)), default=0)
    return most >= len(terms) * _ENOUGH_WORDS
