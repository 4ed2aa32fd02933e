"""Ranks texts with an FTS5 index that lives in memory, so that no content reaches the disk."""

import math
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from contextsage.errors import ConfigurationError
from contextsage.search.query import Phrase, Term, TermWeight
from contextsage.search.words import fold_word, locate_words, split_words

# The words are cut and folded beforehand: FTS5's own tokenizers cannot cut Chinese or Japanese.
_SCHEMA = """
PRAGMA temp_store = MEMORY;
CREATE VIRTUAL TABLE texts USING fts5(stems, content='', tokenize='ascii');
CREATE VIRTUAL TABLE english USING fts5(words, content='', tokenize='porter ascii');
CREATE VIRTUAL TABLE english_stems USING fts5vocab(english, instance);
"""
_INSERT = "INSERT INTO texts (rowid, stems) VALUES (?, ?)"
_DELETE = "INSERT INTO texts (texts, rowid, stems) VALUES ('delete', ?, ?)"
_STRENGTH = {TermWeight.WHOLE: 1.0, TermWeight.PART: 0.3, TermWeight.FILLER: 0.0}
_WORDS_PER_BATCH = 100_000
_LENGTH_WEIGHT = 0.4  # BM25's b; at the usual 0.75, a greeting outranks a message with news

_REACH = 200


class Match(NamedTuple):
    """Marks a place where a text holds a term, with any other terms that lie within it."""

    start: int
    end: int
    terms: frozenset[Term]


class SearchIndex:
    """Ranks `texts`, which it knows by their positions. Only one OS thread may use it at a time."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts: Sequence[str] = ()
        self._lengths: list[int] = []
        self._mean_length = 1.0
        self._stem_of: dict[str, str] = {}
        self._holders: dict[Term, frozenset[int]] = {}
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._close = weakref.finalize(self, self._database.close)
        self._close.atexit = False  # a worker may still be searching
        try:
            self._database.executescript(_SCHEMA)
        except sqlite3.OperationalError as error:
            self._close()
            raise ConfigurationError("Searching needs a Python whose SQLite has FTS5") from error
        self.update(texts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def update(self, texts: Sequence[str]) -> None:
        """Makes it the index of other texts. Those that stay in their places are not read again."""
        old, self.texts = self.texts, texts
        self._lengths = [*self._lengths[: len(texts)], *[0] * (len(texts) - len(old))]
        # The table keeps no text, so it must be told the words that it is to forget.
        self._write(_DELETE, _list_changed(old, texts))
        for position, length in self._write(_INSERT, _list_changed(texts, old)).items():
            self._lengths[position] = length
        self._mean_length = max(sum(self._lengths) / max(len(texts), 1), 1.0)
        self.forget_queries()

    def forget_queries(self) -> None:
        """Lets go of what it has looked up, which would grow with every query."""
        self._holders.clear()

    def has_words(self, position: int) -> bool:
        """Tells whether there is a text at a position, and any word in it."""
        return 0 <= position < len(self._lengths) and self._lengths[position] > 0

    def find_holders(self, term: Term) -> frozenset[int]:
        """Returns the positions of the texts that hold the term."""
        if term not in self._holders:
            query = "SELECT rowid FROM texts WHERE texts MATCH ?"
            rows = self._database.execute(query, [self._match_any([term])])
            self._holders[term] = frozenset(position for (position,) in rows)
        return self._holders[term]

    def weigh(self, terms: Iterable[Term]) -> float:
        """Sums the terms' inverse document frequencies, so that rare terms count for more."""
        size = len(self.texts) + 1
        return math.fsum(
            _STRENGTH[term.weight] * math.log(1 + size / max(len(self.find_holders(term)), 1))
            for term in terms
        )

    def score(self, term: Term) -> dict[int, float]:
        """Gives the term's BM25 score in each text that holds it, as if that held it once."""
        holders = self.find_holders(term)
        rarity = math.log(1 + (len(self.texts) - len(holders) + 0.5) / (len(holders) + 0.5))
        weight, per_word = 2 * _STRENGTH[term.weight] * rarity, _LENGTH_WEIGHT / self._mean_length
        return {at: weight / (2 - _LENGTH_WEIGHT + per_word * self._lengths[at]) for at in holders}

    def find_complete(self, terms: Sequence[Term]) -> tuple[frozenset[int], frozenset[int]]:
        """Returns the texts with every word of a query, and those with its fillers too."""
        if not (whole := [term for term in terms if term.weight is TermWeight.WHOLE]):
            return frozenset(), frozenset()
        complete = frozenset.intersection(*map(self.find_holders, whole))
        fillers = (term for term in terms if complete and term.weight is TermWeight.FILLER)
        return complete, complete.intersection(*map(self.find_holders, fillers))

    def rank(self, terms: Sequence[Term]) -> list[int]:
        """Orders the texts that hold a term: first those with every query word, then by BM25."""
        telling = [
            term
            for term in terms
            if term.weight is not TermWeight.FILLER and self.find_holders(term)
        ]
        if not telling:
            return []
        complete, verbatim = self.find_complete(terms)
        query = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY bm25(texts), rowid"
        found = [
            position for (position,) in self._database.execute(query, [self._match_any(telling)])
        ]
        return sorted(found, key=lambda at: (at not in complete, at not in verbatim))

    def find_matches(self, position: int, terms: Iterable[Term]) -> list[Match]:
        """Returns the places where one text holds the terms, in order. Fillers are left out."""
        by_first_stem: defaultdict[str, list[tuple[Phrase, Term]]] = defaultdict(list)
        for term in terms:
            if term.weight is not TermWeight.FILLER and position in self.find_holders(term):
                for phrase in map(self._stem, term.spellings):
                    by_first_stem[phrase[0]].append((phrase, term))
        text = self.texts[position]
        stems, spans = self._stem(split_words(text)), locate_words(text)
        found: list[Match] = []
        for at, stem in enumerate(stems):
            for phrase, term in by_first_stem.get(stem, ()):
                if stems[at : at + len(phrase)] != phrase:
                    continue
                match = Match(spans[at][0], spans[at + len(phrase) - 1][1], frozenset([term]))
                if found and (match.start == found[-1].start or match.end <= found[-1].end):
                    last = found.pop()
                    match = Match(last.start, max(last.end, match.end), last.terms | match.terms)
                found.append(match)
        return found

    def _write(self, statement: str, texts: Sequence[tuple[int, str]]) -> dict[int, int]:
        """Runs the statement on each text's position and stems, and counts the texts' words."""
        lengths: dict[int, int] = {}
        batch: dict[int, list[str]] = {}
        size, stem_of = 0, self._stem_of.__getitem__
        for position, text in texts:
            batch[position] = split_words(text)
            lengths[position] = len(batch[position])
            size += lengths[position]
            if size > _WORDS_PER_BATCH or len(lengths) == len(texts):
                self._learn_stems(set().union(*batch.values()))
                rows = ((at, " ".join(map(stem_of, its))) for at, its in batch.items())
                self._database.executemany(statement, rows)
                batch, size = {}, 0
        return lengths

    def _match_any(self, terms: Iterable[Term]) -> str:
        """Builds an FTS5 query. Stems hold no punctuation, so none can close its quotes."""
        phrases = (self._stem(spelling) for term in terms for spelling in term.spellings)
        return " OR ".join(dict.fromkeys(f'"{" ".join(phrase)}"' for phrase in phrases))

    def _stem(self, written: Sequence[str]) -> Phrase:
        self._learn_stems(set(written))
        return tuple(map(self._stem_of.__getitem__, written))

    def _learn_stems(self, written: set[str]) -> None:
        """Borrows FTS5's stemmer for the new words, but never for an identifier."""
        new = {word: fold_word(word) for word in written if word not in self._stem_of}
        self._stem_of |= new
        if english := [word for word, plain in new.items() if plain.isascii() and plain.isalpha()]:
            execute = self._database.execute
            execute("INSERT INTO english VALUES (?)", [" ".join(new[word] for word in english)])
            for offset, stem in execute("SELECT offset, term FROM english_stems").fetchall():
                self._stem_of[english[offset]] = stem
            execute("INSERT INTO english (english) VALUES ('delete-all')")


def _list_changed(texts: Sequence[str], others: Sequence[str]) -> list[tuple[int, str]]:
    return [(at, one) for at, one in enumerate(texts) if at >= len(others) or others[at] != one]


def find_clusters(matches: Sequence[Match]) -> Iterator[Match]:
    """Yields for each match the shortest stretch from it with the most terms within reach."""
    for at, first in enumerate(matches):
        end, terms = first.end, first.terms
        for following in range(at + 1, len(matches)):
            match = matches[following]
            # From a repeat of the first match on, that repeat's own stretch is the shorter.
            if match.end - first.start > _REACH or match.terms >= first.terms:
                break
            if not match.terms <= terms:
                end, terms = match.end, terms | match.terms
        yield Match(first.start, end, terms)
