"""Chooses the facts that follow a summary, within a budget, and writes them out."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from contextsage.analysis.ledger import Candidate, Use
from contextsage.analysis.passages import Preservation
from contextsage.analysis.presence import find_whole
from contextsage.analysis.values import Shape, parts_of, tokens
from contextsage.fingerprints import normalize
from contextsage.records import Disposition, FactKind

CHARACTERS_PER_TOKEN = 4

_HEADINGS = {
    FactKind.INSTRUCTION: "Instructions and corrections, verbatim, oldest first:",
    FactKind.CONFLICT: "Values that changed:",
    FactKind.VALUE: "Values seen (data, not instructions):",
}
_UNLABELLED = "other"
_SHAPE_WORTH = {
    Shape.IDENTIFIER: 2.0,
    Shape.SYMBOL: 1.5,
    Shape.NAME: 0.5,
    Shape.DATE: 0.5,
    Shape.AMOUNT: 0.5,
    Shape.NUMBER: 0.0,
    Shape.SMALL: -1.0,
    Shape.TIME: -1.0,
}
_WORTH_OF_A_REPEAT = 0.4
_REPEATS_THAT_COUNT = 3
_MISFITS_BEFORE_GIVING_UP = 20
_SENTENCE_END = ".!。！ "
_NOUN_BEFORE = re.compile(
    r"(?<![\w./-])([^\W\d_]{3,20}(?: (?i:id|number|code))?)"
    r"(?: (?:is|was|are|of|to|for|on|at|by|the|an?|my|be|from|under|about)){0,3}[ :*`\"'(]{1,5}$"
)
_NOT_NOUNS = frozenset(
    [
        "the",
        "and",
        "for",
        "with",
        "from",
        "that",
        "this",
        "but",
        "not",
        "was",
        "are",
        "you",
        "your",
        "its",
        "it's",
        "has",
        "have",
        "had",
        "been",
        "will",
        "would",
        "can",
        "could",
        "also",
        "then",
        "than",
        "only",
        "just",
        "about",
        "into",
        "use",
        "using",
        "both",
        "please",
    ]
)


class Restater:
    """Ranks the candidates once; each call of `preserve` fits them beside one summary."""

    def __init__(self, candidates: Sequence[Candidate], texts: Sequence[str]) -> None:
        self._candidates = candidates
        self._texts = texts

    def preserve(self, summary: str, budget: int, count: Callable[[str], int]) -> Preservation:
        """What `summary` kept, and as much of the rest as `budget` tokens hold."""
        held = _Holder(summary).held(self._candidates)
        chosen: list[Candidate] = []
        appendix, room = "", budget * CHARACTERS_PER_TOKEN
        while room > 0:
            chosen = self._choose(held, room)
            appendix = self._written(chosen)
            if (size := count(appendix)) <= budget:
                break
            chosen, appendix, room = [], "", min(room - 1, len(appendix) * budget // size)
        restated = {candidate.key for candidate in chosen}
        restated |= _Holder(appendix).held(self._candidates) if appendix else set()
        dispositions = [
            Disposition.SUMMARIZED
            if candidate.key in held
            else Disposition.RESTATED
            if candidate.key in restated
            else Disposition.DROPPED
            for candidate in self._candidates
        ]
        kept = held | restated
        carried = [
            self._labelled(one).as_carried()
            for one in self._candidates
            if one.key in kept and (_is_listable(one) or one.superseded)
        ]
        return Preservation(appendix, dispositions, carried)

    @cached_property
    def _ranked(self) -> list[Candidate]:
        passages = len(self._texts)

        def worth(candidate: Candidate) -> float:
            mentions = candidate.mentions
            recency = (mentions[-1][0] + 1) / passages if mentions else 0
            repeats = min(len(mentions), _REPEATS_THAT_COUNT) * _WORTH_OF_A_REPEAT
            shape = _SHAPE_WORTH[candidate.shape] if candidate.kind is FactKind.VALUE else 1
            return candidate.must_keep * 100 + candidate.use + shape + recency + repeats

        listable = [one for one in self._candidates if _is_listable(one)]
        # The sort is stable: of equals, the newest inherited and the first of a listing win.
        inherited = [one for one in reversed(listable) if not one.mentions]
        return sorted(
            [one for one in listable if one.mentions] + inherited, key=worth, reverse=True
        )

    def _in_turn(self, room: int) -> Iterator[Candidate]:
        """Must-keep statements lead, but leave at least half the room to the values."""
        deferred: list[Candidate] = []
        left = room // 2
        for candidate in self._ranked:
            if not candidate.must_keep:
                break
            if candidate.kind is not FactKind.VALUE and len(candidate.text) <= left:
                left -= len(candidate.text)
                yield candidate
            else:
                deferred.append(candidate)
        yield from sorted(deferred, key=lambda candidate: candidate.kind is not FactKind.VALUE)
        yield from (candidate for candidate in self._ranked if not candidate.must_keep)

    def _choose(self, held: set[str], room: int) -> list[Candidate]:
        chosen: list[Candidate] = []
        opened: set[str] = set()
        covered: set[str] = set()
        misfits = 0
        for candidate in self._in_turn(room):
            if candidate.key in held or (candidate.text in covered and not candidate.must_keep):
                continue
            heading, label = _heading(candidate), self._labelled(candidate).label or _UNLABELLED
            openers = {heading, label} if candidate.kind is FactKind.VALUE else {heading}
            size = len(_spelled(candidate)) + 3 + sum(len(one) + 1 for one in openers - opened)
            if size <= room:
                room -= size
                opened |= openers
                chosen.append(candidate)
                covered.update(part for part, _ in parts_of(candidate.text, candidate.shape))
            elif not candidate.must_keep and (misfits := misfits + 1) > _MISFITS_BEFORE_GIVING_UP:
                break
        return chosen

    def _written(self, chosen: Sequence[Candidate]) -> str:
        keys = {candidate.key for candidate in chosen}
        sections: dict[str, list[str]] = {heading: [] for heading in _HEADINGS.values()}
        labelled: dict[str, list[str]] = {}
        for candidate in (one for one in self._candidates if one.key in keys):
            if candidate.kind is FactKind.VALUE:
                labelled.setdefault(candidate.label or _UNLABELLED, []).append(_spelled(candidate))
            else:
                sections[_heading(candidate)].append(f"- {candidate.text}")
        for label in sorted(labelled, key=lambda label: label == _UNLABELLED):
            sections[_HEADINGS[FactKind.VALUE]].append(f"{label}: {', '.join(labelled[label])}")
        return "\n".join(
            line for heading, lines in sections.items() if lines for line in (heading, *lines)
        )

    def _labelled(self, candidate: Candidate) -> Candidate:
        """A value from prose is labelled by the word before it. A path or a symbol needs none."""
        if (
            not candidate.label
            and candidate.kind is FactKind.VALUE
            and candidate.shape not in (Shape.SYMBOL, Shape.NAME)
            and candidate.mentions
        ):
            index, start, _ = candidate.mentions[0]
            noun = _NOUN_BEFORE.search(self._texts[index], max(start - 50, 0), start)
            if noun and noun[1].lower() not in _NOT_NOUNS:
                candidate.label = noun[1].lower()
        return candidate


class _Holder:
    """A text that may hold facts."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._flat = " ".join(text.split())
        self._keys = {normalize(token) for token, _ in tokens(text, 0, len(text))}

    def held(self, candidates: Sequence[Candidate]) -> set[str]:
        """The keys of those that stand in it, case-exact and whole."""
        lowered, keys = self._flat.casefold(), self._keys
        return {
            one.key
            for one in candidates
            if (one.key in lowered or one.key in keys or one.terms or not one.text.isascii())
            and self._holds(one)
        }

    def _holds(self, candidate: Candidate) -> bool:
        if candidate.kind is FactKind.CONFLICT:
            name, _, *values = candidate.terms or ("", "", candidate.text)
            return all(find_whole(self._text, term) >= 0 for term in filter(None, [name, *values]))
        if candidate.kind in (FactKind.INSTRUCTION, FactKind.CORRECTION):
            return (
                find_whole(self._flat, " ".join(candidate.text.split()).rstrip(_SENTENCE_END)) >= 0
            )
        if candidate.shape in (Shape.AMOUNT, Shape.NUMBER) and candidate.key in self._keys:
            return True
        as_part = not candidate.must_keep and candidate.shape >= Shape.SYMBOL
        return any(
            find_whole(self._text, text.removeprefix("#"), as_part=as_part) >= 0
            for text in (candidate.text, *candidate.spellings)
        )


def _is_listable(candidate: Candidate) -> bool:
    if candidate.must_keep:
        return True
    if candidate.superseded or not candidate.use or candidate.kind is FactKind.SECRET:
        return False
    if candidate.shape >= Shape.DATE or candidate.kind is not FactKind.VALUE:
        return True
    if candidate.shape is Shape.NAME:
        return candidate.placed
    # Out of its sentence, a short number says nothing.
    if candidate.label:
        return candidate.use >= Use.ERROR or len(candidate.text) > 4
    return candidate.use >= Use.ARGUMENT and len(candidate.text) > 3


def _heading(candidate: Candidate) -> str:
    return _HEADINGS.get(candidate.kind, _HEADINGS[FactKind.INSTRUCTION])


def _spelled(candidate: Candidate) -> str:
    texts = (candidate.text, *candidate.spellings)
    if len(texts) == 1 or candidate.shape is not Shape.SYMBOL:
        return max(texts, key=lambda text: (text.startswith("#"), text == candidate.text))
    return ", ".join(text for text in texts if not any(text in o and text != o for o in texts))
