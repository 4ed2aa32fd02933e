"""Sets each statement of a summary beside the evidence that bears on it."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from contextsage.analysis.types import Passage, Span
from contextsage.pipeline.checkers.consent import find_consenter, find_user_names
from contextsage.pipeline.checkers.evidence import EvidenceReader, is_prose, is_users_own
from contextsage.pipeline.checkers.outcomes import find_outcomes, find_reports, find_topic
from contextsage.pipeline.checkers.protocol import Appetite, Claim, EvidencePiece
from contextsage.pipeline.checkers.sentences import split_clauses, strip_markup
from contextsage.records import Role
from contextsage.search.index import SearchIndex
from contextsage.search.query import MAX_QUERY_CHARACTERS, parse_query

_CANDIDATES = 200
_WIDENED = 3
_LAST_REPORTS = 2


class PlacedClaim(NamedTuple):
    """A claim with the span of its sentence. One without evidence cannot be judged."""

    span: Span
    claim: Claim


def gather_claims(
    text: str, sentences: Iterable[Span], passages: Sequence[Passage], appetite: Appetite
) -> list[PlacedClaim]:
    """Makes a claim of each clause of the `sentences`, with as much evidence as is wanted."""
    reader = EvidenceReader(passages)
    pieces = list(reader.read())
    fits = sum(len(one.asked + one.text) for one in pieces) <= appetite.characters
    if appetite.prose_only:
        pieces = [one for one in pieces if one.role is not Role.SYSTEM]
        prose = [one for one in pieces if is_prose(one.text)]
        pieces, fits = prose, fits and len(prose) == len(pieces)
    with SearchIndex([f"{one.asked} {one.text}" for one in pieces]) as index:
        finder = _EvidenceFinder(pieces, index, find_user_names(text, pieces))
        return [
            PlacedClaim(span, finder.make_claim(clause, appetite.characters, fits))
            for span in sentences
            for clause in split_clauses(strip_markup(reader.hide_secrets(text[slice(*span)])))
        ]


class _EvidenceFinder:
    """Chooses among the `pieces`, which it knows by their positions."""

    def __init__(
        self, pieces: Sequence[EvidencePiece], index: SearchIndex, user_names: set[str]
    ) -> None:
        self._pieces, self._index = pieces, index
        self._user_names = user_names
        self._own = [at for at, one in enumerate(pieces) if is_users_own(one)]
        self._reports = [at for at, one in enumerate(pieces) if find_reports(one)]

    def make_claim(self, statement: str, room: int, fits: bool) -> Claim:
        """Chooses up to `room` characters of evidence. `fits` says that no message is missed."""
        ranked = self._index.rank(parse_query(statement[:MAX_QUERY_CHARACTERS]))
        who = find_consenter(statement, self._user_names)
        is_consent = who is not None and self._is_the_user(who, ranked)
        if is_consent:
            # A change of mind may share no word with the claim, so the latest words fill the room.
            own = [at for at in ranked if is_users_own(self._pieces[at])]
            ranked = [*own[:_CANDIDATES], *self._own[: -_CANDIDATES - 1 : -1]]
        else:
            # A reply often shares no word with its question, so neighbours fill the room.
            beside = (at + step for at in ranked[:_WIDENED] for step in (1, -1))
            inside = [at for at in beside if 0 <= at < len(self._pieces)]
            ranked = [*self._find_last_reports(statement), *ranked, *inside]
            ranked += range(len(self._pieces)) if fits else ()
            if who:
                ranked = [at for at in ranked if self._pieces[at].role is Role.USER]
        chosen = []
        for at in islice(dict.fromkeys(ranked), _CANDIDATES):
            if (size := len(self._pieces[at].text) + len(self._pieces[at].asked)) <= room:
                chosen.append(at)
                room -= size
        evidence = tuple(self._pieces[at] for at in sorted(chosen))
        sees_all = fits and len(evidence) == len(self._pieces)
        return Claim(text=statement, evidence=evidence, is_consent=is_consent, sees_all=sees_all)

    def _is_the_user(self, who: str, ranked: Sequence[int]) -> bool:
        """A word such as "she" or "the customer" may mean a person in a text that was pasted."""
        is_document = bool(ranked) and self._pieces[ranked[0]].in_document
        return who.lower().startswith("user") or not is_document

    def _find_last_reports(self, statement: str) -> list[int]:
        """An outcome rests on the last word about it, though an earlier one may match better."""
        found = []
        for outcome in find_outcomes(statement)[:_LAST_REPORTS]:
            holders = frozenset().union(*map(self._index.find_holders, find_topic(outcome)))
            found += [at for at in self._reports if at in holders or not holders][-_LAST_REPORTS:]
        return sorted(found, reverse=True)
