"""Cuts a summary into the statements that can be checked."""

import re
from collections.abc import Iterator

from contextsage.analysis.text.sentences import find_sentences
from contextsage.analysis.types import Span
from contextsage.search.query import MAX_QUERY_CHARACTERS
from contextsage.search.words import split_into_pieces, split_words

_TITLE = re.compile(r"#+ [^\d\n]{1,30}|\*\*[^\d\n*]{1,30}\*\*:?|(?:\d\. [^\d\n:]{1,30}|\w{1,30}):")
_LIST_MARKER = re.compile(r"\A(?:[-*•]|\d{1,2}[.)])(?:\s+|\Z)")
_MARKUP = re.compile(r"\*\*|`|\A#+ ")
# A clause that has a subject of its own can be read alone. Nothing inside brackets can.
_CLAUSE_BREAK = re.compile(
    r"\([^()]{0,300}\)|(?P<joint>; |, (?:and|but) (?=(?:the|he|she|they|it|this)\b))"
)
_SHORTEST_CLAUSE = 12


def find_claims(text: str, span: Span) -> Iterator[Span]:
    """Yields the sentences in `span`, without the titles of sections."""
    line_start, previous = text.rfind("\n", 0, span[0]) + 1, span[0]
    for start, end in find_sentences(text, *span):
        line_start, previous = text.rfind("\n", previous, start) + 1 or line_start, start
        sentence = text[start:end]
        if not _TITLE.fullmatch(text, line_start, end) and split_words(strip_markup(sentence)):
            for first, last in split_into_pieces(sentence, MAX_QUERY_CHARACTERS):
                yield start + first, start + last


def split_clauses(sentence: str) -> list[str]:
    """Parts a sentence such as "She agreed, and the order was cancelled" into its statements."""
    clauses, start = [], 0
    for found in _CLAUSE_BREAK.finditer(sentence):
        sizes = found.start() - start, len(sentence) - found.end()
        if found["joint"] and min(sizes) >= _SHORTEST_CLAUSE:
            clauses.append(sentence[start : found.start()])
            start = found.end()
    return [*clauses, sentence[start:]]


def strip_markup(sentence: str) -> str:
    """Takes away a list's marker, and Markdown's marks for titles, bold type and code."""
    return _MARKUP.sub("", _LIST_MARKER.sub("", sentence))
