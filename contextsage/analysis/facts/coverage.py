"""Finds the facts that a text holds whole and in their exact case."""

import unicodedata
from collections.abc import Sequence

from contextsage.analysis.facts.bulk_values import BulkValues
from contextsage.analysis.facts.index import IndexedFact
from contextsage.analysis.scan.tokens import Shape, find_tokens, find_whole
from contextsage.analysis.types import SENTENCE_KINDS
from contextsage.formats.fingerprints import normalize
from contextsage.records import FactKind

_SENTENCE_END = ".!。！ "
_TAIL = 6


def held_by(text: str, facts: Sequence[IndexedFact]) -> set[str]:
    """Gives the keys of the facts that stand in `text`."""
    if not (text and facts):
        return set()
    flat = " ".join(text.split())
    lowered = flat.casefold()
    keys, tails = _list_keys_and_tails(text, lowered)
    likely = (
        one
        for one in facts
        if one.key[-_TAIL:] in tails
        or one.terms
        or not one.text.isascii()
        or (len(one.key) < _TAIL and one.key in lowered)
    )
    return {one.key for one in likely if _holds(text, flat, keys, one)}


def find_candidates(text: str, bulk: BulkValues) -> list[IndexedFact]:
    """Makes facts of those values of bulk output that may stand in `text`."""
    if not (text and bulk):
        return []
    lowered = unicodedata.normalize("NFKC", " ".join(text.split())).casefold()
    keys, tails = _list_keys_and_tails(text, lowered)
    likely = [key for key in bulk.keys if key[-_TAIL:] in tails or len(key) < _TAIL]
    found = (key for key in likely if key in keys or key in lowered)
    return [IndexedFact.from_bulk(key, bulk.read(key)) for key in found]


def _list_keys_and_tails(text: str, lowered: str) -> tuple[set[str], set[str]]:
    """Most facts are not in the text, and their last letters show that without a search."""
    keys = {normalize(token) for token, _ in find_tokens(text, 0, len(text))}
    tails = {lowered[at : at + _TAIL] for at in range(len(lowered))}
    return keys, tails | {key[-_TAIL:] for key in keys}


def _holds(text: str, flat: str, keys: set[str], fact: IndexedFact) -> bool:
    if fact.kind is FactKind.CONFLICT:
        name, _, *values = fact.terms or ("", "", fact.text)
        return all(find_whole(text, term) >= 0 for term in filter(None, [name, *values]))
    if fact.kind in SENTENCE_KINDS:
        return find_whole(flat, " ".join(fact.text.split()).rstrip(_SENTENCE_END)) >= 0
    if fact.shape in (Shape.AMOUNT, Shape.NUMBER) and fact.key in keys:
        return True
    as_part = not fact.must_keep and fact.shape >= Shape.SYMBOL
    return any(
        find_whole(text, spelling.removeprefix("#"), as_part=as_part) >= 0
        for spelling in (fact.text, *fact.spellings)
    )
