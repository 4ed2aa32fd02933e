"""Finds the facts that a text holds whole and in their exact case."""

from collections.abc import Sequence

from contextsage.analysis.facts.index import IndexedFact
from contextsage.analysis.scan.tokens import Shape, find_tokens, find_whole
from contextsage.analysis.types import SENTENCE_KINDS
from contextsage.formats.fingerprints import normalize
from contextsage.records import FactKind

_SENTENCE_END = ".!。！ "
_TAIL = 6


def held_by(text: str, facts: Sequence[IndexedFact]) -> set[str]:
    """Gives the keys of the facts that stand in `text`."""
    if not text:
        return set()
    flat = " ".join(text.split())
    lowered = flat.casefold()
    keys = {normalize(token) for token, _ in find_tokens(text, 0, len(text))}
    # Most facts are not in the text, and their last letters show that without a search.
    tails = {lowered[at : at + _TAIL] for at in range(len(lowered))}
    tails |= {key[-_TAIL:] for key in keys}
    likely = (
        one
        for one in facts
        if one.key[-_TAIL:] in tails
        or one.terms
        or not one.text.isascii()
        or (len(one.key) < _TAIL and one.key in lowered)
    )
    return {one.key for one in likely if _holds(text, flat, keys, one)}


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
