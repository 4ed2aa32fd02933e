"""Turns a query into terms. Nothing in it is syntax: quotes and operators are plain text."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import groupby, pairwise
from typing import NamedTuple

from contextsage.errors import ConfigurationError
from contextsage.search.words import HAN, UNSPACED, fold_word, split_words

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


class TermWeight(Enum):
    """Says how much a term counts toward a text's rank."""

    WHOLE = auto()  # a word or an identifier of the query
    PART = auto()  # a piece of one, or two run together: a hint
    FILLER = auto()  # a word such as "the": it orders results, and finds none


class Term(NamedTuple):
    """Describes one thing to look for."""

    spellings: tuple[Phrase, ...]
    """Each is a run of folded words. Any of them will do."""
    weight: TermWeight


def check_query(query: object) -> None:
    """Raises unless `query` is text of a size that can be searched for."""
    if not isinstance(query, str):
        raise ConfigurationError(f"query must be a str, not {type(query).__name__}")
    if len(query) > MAX_QUERY_CHARACTERS:
        raise ConfigurationError(
            f"query must have at most {MAX_QUERY_CHARACTERS:,} characters, not {len(query):,}"
        )


def parse_query(query: str) -> list[Term]:
    """Returns the query's terms, each once."""
    found: list[Term] = []
    for chunk in _CHUNK_BREAK.split(query):
        if amount := _AMOUNT.fullmatch(chunk):
            found.append(_parse_amount(amount[1], amount[2] or ""))
            continue
        for unspaced, run in groupby(split_words(chunk), lambda word: bool(_IS_UNSPACED(word))):
            found += (_parse_unspaced if unspaced else _parse_compound)(list(run))
    # "order id" also asks for `orderId`.
    plain = [term.spellings[0][0] if len(term.spellings[0]) == 1 else "" for term in found]
    found += [
        Term(((first + second,),), TermWeight.PART)
        for first, second in pairwise(plain)
        if all(w.isascii() and w.isalpha() and w not in _FILLERS for w in (first, second))
    ]
    if all(term.weight is TermWeight.FILLER for term in found):
        found = [term._replace(weight=TermWeight.WHOLE) for term in found]
    distinct: dict[Phrase, Term] = {}
    for term in sorted(found, key=lambda term: term.weight.value):
        distinct.setdefault(term.spellings[0], term)
    return list(distinct.values())


def _parse_amount(whole: str, fraction: str) -> Term:
    """Spells an amount both ways, so that 1819.92 finds 1,819.92."""
    number = int(whole.replace(",", ""))
    spellings = (tuple(split_words(f"{digits}{fraction}")) for digits in (number, f"{number:,}"))
    return Term(tuple(spellings), TermWeight.WHOLE)


def _parse_unspaced(run: list[str]) -> Iterator[Term]:
    """Takes each pair of neighbouring characters for a word, since no spaces mark the words."""
    characters = list(map(fold_word, run))
    if len(characters) == 1:
        yield Term(((characters[0],),), TermWeight.WHOLE)
    yield from (Term((pair,), TermWeight.WHOLE) for pair in pairwise(characters))
    yield from (Term(((one,),), TermWeight.PART) for one in characters if _IS_HAN(one))


def _parse_compound(run: list[str]) -> Iterator[Term]:
    """Parses a word, or words joined by punctuation, such as `ORD-12`, `order_id` or a path."""
    phrase = tuple(map(fold_word, run))
    if all(word in _FILLERS for word in phrase):
        yield Term((phrase,), TermWeight.FILLER)
    elif any(character.isdigit() for word in phrase for character in word):
        # ORD-12 must not find every other order, so only a part that could be an ID is a hint.
        yield Term((phrase,), TermWeight.WHOLE)
        long_ones = (word for word in phrase if len(word) > 4 and not word.isalpha())
        yield from (Term(((word,),), TermWeight.PART) for word in long_ones)
    else:
        parts = tuple(fold_word(part) for word in run for part in _HUMP.split(word))
        yield Term(tuple(dict.fromkeys([phrase, parts, ("".join(phrase),)])), TermWeight.WHOLE)
        yield from (Term(((part,),), TermWeight.PART) for part in parts if part not in _FILLERS)
