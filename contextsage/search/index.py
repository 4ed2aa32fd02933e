"""Ranks texts with an FTS5 index that lives in memory, so that no content reaches the disk."""

import math
import sqlite3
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
_STRENGTH = {TermWeight.WHOLE: 1.0, TermWeight.PART: 0.3, TermWeight.FILLER: 0.0}
_WORDS_PER_BATCH = 100_000

_REACH = 200


class Match(NamedTuple):
    """Marks a place where a text holds a term, with any other terms that lie within it."""

    start: int
    end: int
    terms: frozenset[Term]


class SearchIndex:
    """Ranks `texts`, which it knows by their positions. Use it as a context manager."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._stem_of: dict[str, str] = {}
        self._holders: dict[Term, frozenset[int]] = {}
        self._database = sqlite3.connect(":memory:")
        try:
            self._database.executescript(_SCHEMA)
        except sqlite3.OperationalError as error:
            self._database.close()
            raise ConfigurationError("Searching needs a Python whose SQLite has FTS5") from error
        batch: dict[int, list[str]] = {}
        size = 0
        for position, text in enumerate(texts):
            batch[position] = split_words(text)
            size += len(batch[position])
            if size > _WORDS_PER_BATCH or position == len(texts) - 1:
                self._add(batch)
                batch, size = {}, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def find_holders(self, term: Term) -> frozenset[int]:
        """Returns the positions of the texts that hold the term."""
        if term not in self._holders:
            query = "SELECT rowid FROM texts WHERE texts MATCH ?"
            rows = self._database.execute(query, [self._match_any([term])])
            self._holders[term] = frozenset(position for (position,) in rows)
        return self._holders[term]

    def weigh(self, terms: Iterable[Term]) -> float:
        """Sums the terms' inverse document frequencies, so that rare terms count for more."""
        size = len(self._texts) + 1
        return math.fsum(
            _STRENGTH[term.weight] * math.log(1 + size / max(len(self.find_holders(term)), 1))
            for term in terms
        )

    def rank(self, terms: Sequence[Term]) -> list[int]:
        """Orders the texts that hold a term: first those with every query word, then by BM25."""
        telling = [
            term
            for term in terms
            if term.weight is not TermWeight.FILLER and self.find_holders(term)
        ]
        if not telling:
            return []
        whole = [term for term in terms if term.weight is TermWeight.WHOLE]
        complete = frozenset.intersection(*map(self.find_holders, whole or telling))
        fillers = [term for term in terms if term.weight is TermWeight.FILLER]
        verbatim = complete.intersection(*map(self.find_holders, fillers)) if complete else complete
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
        text = self._texts[position]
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

    def _add(self, batch: dict[int, list[str]]) -> None:
        self._learn_stems(set().union(*batch.values()))
        stem_of = self._stem_of.__getitem__
        rows = ((position, " ".join(map(stem_of, its))) for position, its in batch.items())
        self._database.executemany("INSERT INTO texts (rowid, stems) VALUES (?, ?)", rows)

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
