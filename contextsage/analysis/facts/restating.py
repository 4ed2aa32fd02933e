"""Chooses the facts that follow a summary, within a budget, and writes them out."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from contextsage.analysis.facts.holding import held_by
from contextsage.analysis.facts.ledger import Candidate, Use
from contextsage.analysis.facts.values import Shape, parts_of
from contextsage.analysis.passages import Preservation
from contextsage.records import Disposition, FactKind

CHARACTERS_PER_TOKEN = 4

_HEADINGS = {
    FactKind.INSTRUCTION: "Instructions and corrections, verbatim, oldest first:",
    FactKind.REMARK: "The user also said:",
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
_WORTH_OF_REPEATS = (0, 0.4, 0.8, 1.2)
_MISFITS_BEFORE_GIVING_UP = 20
_REMARK_SHARE = 3
_NOUN_BEFORE = re.compile(
    r"(?<![\w./-])([^\W\d_]{3,20}(?: (?i:id|number|code))?)"
    r"(?: (?:is|was|are|of|to|for|on|at|by|the|an?|my|be|from|under|about)){0,3}[ :*`\"'(]{1,5}$"
)
_NOT_A_NOUN = re.compile(
    r"the|and|for|with|from|that|this|but|not|was|are|your?|its|has|have|had|been|will|would|can"
    r"|could|also|then|than|only|just|about|into|use|using|both|please|there|here|see|\w+(?:ed|ly)"
    r"|mon|tue|wed|thu|fri|sat|sun"
)
_SPEAKS_FOR_ITSELF = re.compile(r"[./@][A-Za-z_]")


class Restater:
    """Ranks the candidates once; each call of `preserve` fits them beside one summary."""

    def __init__(self, candidates: Sequence[Candidate], texts: Sequence[str]) -> None:
        self._candidates = candidates
        self._texts = texts

    def preserve(
        self, summary: str, quoted: str, budget: int, count: Callable[[str], int]
    ) -> Preservation:
        """What `summary` and `quoted` hold, and as much of the rest as `budget` tokens do."""
        candidates = self._candidates
        held, restated = held_by(summary, candidates), held_by(quoted, candidates)
        # The user may have written a bare ID, so one whose key is known is listed all the same.
        settled = held | {
            one.key
            for one in (candidates if restated else ())
            if one.key in restated and not (one.keyed and one.shape is Shape.IDENTIFIER)
        }
        chosen: list[Candidate] = []
        appendix, room = "", budget * CHARACTERS_PER_TOKEN
        while room > 0:
            chosen = self._choose(settled, restated, room)
            appendix = self._written(chosen)
            if (size := count(appendix)) <= budget:
                break
            chosen, appendix, room = [], "", min(room - 1, len(appendix) * budget // size)
        restated |= {candidate.key for candidate in chosen} | held_by(appendix, candidates)
        fates = dict.fromkeys(restated, Disposition.RESTATED)
        fates |= dict.fromkeys(held, Disposition.SUMMARIZED)
        dropped = Disposition.DROPPED
        carried = [
            self._labelled(one).as_carried()
            for one in candidates
            if one.key in fates and (_is_listable(one) or one.superseded)
        ]
        return Preservation(appendix, [fates.get(one.key, dropped) for one in candidates], carried)

    @cached_property
    def _ranked(self) -> list[Candidate]:
        passages, value = len(self._texts), FactKind.VALUE

        def worth(candidate: Candidate) -> float:
            total = candidate.use + (
                _SHAPE_WORTH[candidate.shape] if candidate.kind is value else 1
            )
            if mentions := candidate.mentions:
                total += (mentions[-1][0] + 1) / passages + _WORTH_OF_REPEATS[len(mentions[:3])]
            return total + 100 if candidate.must_keep else total

        # The sort is stable: of equals, the newest inherited and the first of a listing win.
        mentioned = [one for one in self._candidates if one.mentions]
        inherited = [one for one in reversed(self._candidates) if not one.mentions]
        return sorted(mentioned + inherited, key=worth, reverse=True)

    def _in_turn(self, room: int, quoted: set[str]) -> Iterator[Candidate]:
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
        yield from sorted(deferred, key=lambda one: (one.key in quoted, one.kind != "value"))
        yield from self._optional(room // _REMARK_SHARE)

    def _optional(self, left: int) -> Iterator[Candidate]:
        """Most remarks are chatter, so past `left` characters they wait for all the values."""
        deferred: list[Candidate] = []
        for candidate in self._ranked:
            if candidate.must_keep or not _is_listable(candidate):
                continue
            if candidate.kind == "remark" and (left := left - len(candidate.text)) < 0:
                deferred.append(candidate)
            else:
                yield candidate
        yield from deferred

    def _choose(self, settled: set[str], quoted: set[str], room: int) -> list[Candidate]:
        chosen: list[Candidate] = []
        opened: set[str] = set()
        covered: set[str] = set()
        misfits = 0
        for candidate in self._in_turn(room, quoted):
            if candidate.key in settled or (candidate.text in covered and not candidate.must_keep):
                continue
            if candidate.must_keep and len(candidate.text) - 1 > room:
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
        """A value from prose is labelled by the word before it. A path or an address needs none."""
        if (
            not candidate.label
            and candidate.kind is FactKind.VALUE
            and candidate.shape not in (Shape.SYMBOL, Shape.NAME)
            and candidate.mentions
            and not _SPEAKS_FOR_ITSELF.search(candidate.text)
        ):
            index, start, _ = candidate.mentions[0]
            noun = _NOUN_BEFORE.search(self._texts[index], max(start - 50, 0), start)
            if noun and not _NOT_A_NOUN.fullmatch(noun[1].lower()):
                candidate.label = noun[1].lower()
        return candidate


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
    if candidate.shape is Shape.NUMBER and len(candidate.text) > 4:
        return True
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
