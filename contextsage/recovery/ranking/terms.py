"""What a query asks for. Nothing in it is syntax: quotes and operators are plain text."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import groupby, pairwise
from typing import NamedTuple

from contextsage.errors import ConfigurationError
from contextsage.recovery.ranking.words import HAN, UNSPACED, folded, words

MAX_QUERY_CHARACTERS = 10_000

Phrase = tuple[str, ...]

_FILLERS_TEXT = """
a about after again all also am an and any are as at be been before being both but by can could d
did do does each earlier for from had has have he her here him his how i if in into is it its just
ll m me my of on or our please re s she should so some t than that the their them then there these
they this those to us ve was we were what when where which while who whom whose why will with
would you your
"""
_FILLERS = frozenset(_FILLERS_TEXT.split())
_CHUNK_BREAK = re.compile(r"[\s\"“”;|()\[\]{}、。，；！？「」]+|(?<!\d),|,(?!\d{3})|[:=](?=\W)")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match
_IS_HAN = re.compile(f"[{HAN}]").match
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_AMOUNT = re.compile(r"\D?([1-9]\d{0,2}(?:,?\d{3}){1,5})(\.\d+)?\W*", re.ASCII)


class Need(Enum):
    """How much a text must hold a term to answer the query."""

    WHOLE = auto()  # a word or an identifier of the query
    PART = auto()  # a piece of one, or two run together: a hint
    FILLER = auto()  # a word such as "the": it orders results, and finds none


class Term(NamedTuple):
    """One thing to look for."""

    spellings: tuple[Phrase, ...]
    """Each is a run of folded words. Any of them will do."""
    need: Need


def check_query(query: object) -> None:
    """Raises unless `query` is text of a size that can be searched for."""
    if not isinstance(query, str):
        raise ConfigurationError(f"query must be a str, not {type(query).__name__}")
    if len(query) > MAX_QUERY_CHARACTERS:
        raise ConfigurationError(
            f"query must have at most {MAX_QUERY_CHARACTERS:,} characters, not {len(query):,}"
        )


def terms_of(query: str) -> list[Term]:
    """The query's terms, each once."""
    found: list[Term] = []
    for chunk in _CHUNK_BREAK.split(query):
        if amount := _AMOUNT.fullmatch(chunk):
            found.append(_amount(amount[1], amount[2] or ""))
            continue
        for unspaced, run in groupby(words(chunk), lambda word: bool(_IS_UNSPACED(word))):
            found += (_characters if unspaced else _compound)(list(run))
    # "order id" also asks for `orderId`.
    plain = [term.spellings[0][0] if len(term.spellings[0]) == 1 else "" for term in found]
    found += [
        Term(((first + second,),), Need.PART)
        for first, second in pairwise(plain)
        if all(w.isascii() and w.isalpha() and w not in _FILLERS for w in (first, second))
    ]
    if all(term.need is Need.FILLER for term in found):
        found = [term._replace(need=Need.WHOLE) for term in found]
    distinct: dict[Phrase, Term] = {}
    for term in sorted(found, key=lambda term: term.need.value):
        distinct.setdefault(term.spellings[0], term)
    return list(distinct.values())


def _amount(whole: str, fraction: str) -> Term:
    """1819.92 and 1,819.92 are the same."""
    number = int(whole.replace(",", ""))
    spellings = (tuple(words(f"{digits}{fraction}")) for digits in (number, f"{number:,}"))
    return Term(tuple(spellings), Need.WHOLE)


def _characters(run: list[str]) -> Iterator[Term]:
    """With no spaces to tell the words, each pair of neighbours stands for one."""
    characters = list(map(folded, run))
    if len(characters) == 1:
        yield Term(((characters[0],),), Need.WHOLE)
    yield from (Term((pair,), Need.WHOLE) for pair in pairwise(characters))
    yield from (Term(((one,),), Need.PART) for one in characters if _IS_HAN(one))


def _compound(run: list[str]) -> Iterator[Term]:
    """A word, or words joined by punctuation, such as `ORD-12`, `order_id` or a path."""
    phrase = tuple(map(folded, run))
    if all(word in _FILLERS for word in phrase):
        yield Term((phrase,), Need.FILLER)
    elif any(character.isdigit() for word in phrase for character in word):
        # ORD-12 must not find every other order, so only a part that could be an ID is a hint.
        yield Term((phrase,), Need.WHOLE)
        long_ones = (word for word in phrase if len(word) > 4 and not word.isalpha())
        yield from (Term(((word,),), Need.PART) for word in long_ones)
    else:
        parts = tuple(folded(part) for word in run for part in _HUMP.split(word))
        yield Term(tuple(dict.fromkeys([phrase, parts, ("".join(phrase),)])), Need.WHOLE)
        yield from (Term(((part,),), Need.PART) for part in parts if part not in _FILLERS)
