"""Which facts a summary holds, case-exact and whole."""

from collections.abc import Sequence

from contextsage.analysis.facts.ledger import Candidate
from contextsage.analysis.facts.presence import find_whole
from contextsage.analysis.facts.values import Shape, tokens
from contextsage.analysis.passages import SENTENCE_KINDS
from contextsage.fingerprints import normalize
from contextsage.records import FactKind

_SENTENCE_END = ".!。！ "
_TAIL = 6


def held_by(text: str, candidates: Sequence[Candidate]) -> set[str]:
    """The keys of the candidates that stand in `text`."""
    if not text:
        return set()
    flat = " ".join(text.split())
    lowered = flat.casefold()
    keys = {normalize(token) for token, _ in tokens(text, 0, len(text))}
    # Few of very many candidates are there. Their last letters rule the others out unsearched.
    tails = {lowered[at : at + _TAIL] for at in range(len(lowered))}
    tails |= {key[-_TAIL:] for key in keys}
    likely = (
        one
        for one in candidates
        if one.key[-_TAIL:] in tails
        or one.terms
        or not one.text.isascii()
        or (len(one.key) < _TAIL and one.key in lowered)
    )
    return {one.key for one in likely if _holds(text, flat, keys, one)}


def _holds(text: str, flat: str, keys: set[str], candidate: Candidate) -> bool:
    if candidate.kind is FactKind.CONFLICT:
        name, _, *values = candidate.terms or ("", "", candidate.text)
        return all(find_whole(text, term) >= 0 for term in filter(None, [name, *values]))
    if candidate.kind in SENTENCE_KINDS:
        return find_whole(flat, " ".join(candidate.text.split()).rstrip(_SENTENCE_END)) >= 0
    if candidate.shape in (Shape.AMOUNT, Shape.NUMBER) and candidate.key in keys:
        return True
    as_part = not candidate.must_keep and candidate.shape >= Shape.SYMBOL
    return any(
        find_whole(text, spelling.removeprefix("#"), as_part=as_part) >= 0
        for spelling in (candidate.text, *candidate.spellings)
    )
