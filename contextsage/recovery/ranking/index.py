"""An FTS5 index that lives in memory for one call, so that no content reaches the disk."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from contextsage.errors import ConfigurationError
from contextsage.recovery.ranking.terms import Need, Phrase, Term
from contextsage.recovery.ranking.words import folded, word_spans, words

# The words are cut and folded beforehand: FTS5's own tokenizers cannot cut Chinese or Japanese.
_SCHEMA = """
PRAGMA temp_store = MEMORY;
CREATE VIRTUAL TABLE texts USING fts5(stems, content='', tokenize='ascii');
CREATE VIRTUAL TABLE english USING fts5(words, content='', tokenize='porter ascii');
CREATE VIRTUAL TABLE english_stems USING fts5vocab(english, instance);
"""
_STRENGTH = {Need.WHOLE: 1.0, Need.PART: 0.3, Need.FILLER: 0.0}
_WORDS_PER_BATCH = 100_000


class Match(NamedTuple):
    """A place where a text holds terms: one, and those that lie within it."""

    start: int
    end: int
    terms: frozenset[Term]


class Index:
    """Ranks `texts`, which it knows by their positions. A context manager."""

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
            batch[position] = words(text)
            size += len(batch[position])
            if size > _WORDS_PER_BATCH or position == len(texts) - 1:
                self._add(batch)
                batch, size = {}, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def holders(self, term: Term) -> frozenset[int]:
        """The texts that hold the term."""
        if term not in self._holders:
            query = "SELECT rowid FROM texts WHERE texts MATCH ?"
            rows = self._database.execute(query, [self._any_of([term])])
            self._holders[term] = frozenset(position for (position,) in rows)
        return self._holders[term]

    def weight(self, terms: Iterable[Term]) -> float:
        """How much it tells that a text holds the terms: the rarer, the more."""
        size = len(self._texts) + 1
        return math.fsum(
            _STRENGTH[term.need] * math.log(1 + size / max(len(self.holders(term)), 1))
            for term in terms
        )

    def ranked(self, terms: Sequence[Term]) -> list[int]:
        """The texts that hold a term: first those with every word of the query, then by BM25."""
        telling = [term for term in terms if term.need is not Need.FILLER and self.holders(term)]
        if not telling:
            return []
        whole = [term for term in terms if term.need is Need.WHOLE]
        complete = frozenset.intersection(*map(self.holders, whole or telling))
        fillers = [term for term in terms if term.need is Need.FILLER]
        verbatim = complete.intersection(*map(self.holders, fillers)) if complete else complete
        query = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY bm25(texts), rowid"
        found = [position for (position,) in self._database.execute(query, [self._any_of(telling)])]
        return sorted(found, key=lambda at: (at not in complete, at not in verbatim))

    def matches(self, position: int, terms: Iterable[Term]) -> list[Match]:
        """Where one text holds the terms, from its start. Fillers are left out."""
        by_first_stem: defaultdict[str, list[tuple[Phrase, Term]]] = defaultdict(list)
        for term in terms:
            if term.need is not Need.FILLER and position in self.holders(term):
                for phrase in map(self._stems, term.spellings):
                    by_first_stem[phrase[0]].append((phrase, term))
        text = self._texts[position]
        stems, spans = self._stems(words(text)), word_spans(text)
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
        self._learn(set().union(*batch.values()))
        stem_of = self._stem_of.__getitem__
        rows = ((position, " ".join(map(stem_of, its))) for position, its in batch.items())
        self._database.executemany("INSERT INTO texts (rowid, stems) VALUES (?, ?)", rows)

    def _any_of(self, terms: Iterable[Term]) -> str:
        """An FTS5 query. Stems hold no punctuation, so none can close its quotes."""
        phrases = (self._stems(spelling) for term in terms for spelling in term.spellings)
        return " OR ".join(dict.fromkeys(f'"{" ".join(phrase)}"' for phrase in phrases))

    def _stems(self, written: Sequence[str]) -> Phrase:
        self._learn(set(written))
        return tuple(map(self._stem_of.__getitem__, written))

    def _learn(self, written: set[str]) -> None:
        """Borrows FTS5's stemmer for the new words, but never for an identifier."""
        new = {word: folded(word) for word in written if word not in self._stem_of}
        self._stem_of |= new
        if english := [word for word, plain in new.items() if plain.isascii() and plain.isalpha()]:
            execute = self._database.execute
            execute("INSERT INTO english VALUES (?)", [" ".join(new[word] for word in english)])
            for offset, stem in execute("SELECT offset, term FROM english_stems").fetchall():
                self._stem_of[english[offset]] = stem
            execute("INSERT INTO english (english) VALUES ('delete-all')")
