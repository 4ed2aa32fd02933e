"""Runs every rule on a summary. Each is precise before it is thorough."""

from collections.abc import Iterable, Sequence
from itertools import chain

from contextsage.analysis.claims.amounts import check_amounts
from contextsage.analysis.claims.dates import check_dates
from contextsage.analysis.claims.evidence import Evidence, make_plain
from contextsage.analysis.claims.hedges import is_doubted
from contextsage.analysis.claims.holdings import Holdings
from contextsage.analysis.claims.identifiers import check_identifiers
from contextsage.analysis.claims.outcomes import check_outcomes
from contextsage.analysis.claims.owners import check_owners
from contextsage.analysis.scan.amounts import find_amounts
from contextsage.analysis.scan.dates import find_moments
from contextsage.analysis.text.secrets import find_secrets, overwrite_secrets
from contextsage.analysis.text.sentences import find_sentences
from contextsage.analysis.types import Flag, Span
from contextsage.formats.fingerprints import normalize

MOST_CHARACTERS = 100_000
MOST_FLAGS = 200
_LONGEST_SENTENCE = 2_000


def apply_rules(summary: str, evidence: Evidence) -> list[Flag]:
    """Gives the flags in order. A value that is wrong in one way is flagged at its first place."""
    if len(summary) > MOST_CHARACTERS:  # half a value would have no source
        summary = summary[:MOST_CHARACTERS].rpartition(" ")[0]
    secrets = evidence.secrets.locate(summary) or find_secrets(summary)
    text = make_plain(overwrite_secrets(summary, secrets))
    sentences = [span for span in find_sentences(text) if span[1] - span[0] <= _LONGEST_SENTENCE]
    stated = _blank(text, (span for span in sentences if is_doubted(text[slice(*span)])))
    amounts = list(find_amounts(stated))
    moments = [one for one in find_moments(stated) if one.is_certain]
    figures = [*(one[:2] for one in amounts), *(one[:2] for one in moments)]
    holdings = Holdings(evidence.calls if any(map(str.isdigit, stated)) else ())
    distinct: dict[tuple[str, str], Flag] = {}
    for flag in chain(
        check_identifiers(_blank(stated, figures), evidence),
        check_dates(stated, sorted(moments, key=lambda one: one.start), evidence),
        check_amounts(stated, amounts, evidence),
        check_owners(stated, sentences, evidence, holdings),
        check_outcomes(stated, sentences, evidence, holdings),
    ):
        distinct.setdefault((flag.kind, normalize(flag.text)), flag)
        if len(distinct) == MOST_FLAGS:
            break
    return sorted(distinct.values(), key=lambda flag: flag.start)


def reached_limit(summary: str, flags: Sequence[Flag]) -> bool:
    """Says whether `apply_rules`, which gave the flags, stopped before it had checked all."""
    return len(summary) > MOST_CHARACTERS or len(flags) == MOST_FLAGS


def _blank(text: str, spans: Iterable[Span]) -> str:
    characters = list(text)
    for start, end in spans:
        characters[start:end] = " " * (end - start)
    return "".join(characters)
