"""Puts the user's instructions and corrections into the ledger, and marks what they replace."""

import re
from collections.abc import Iterator, Sequence

from contextsage.analysis.facts.ledger import Candidate, Ledger, Use
from contextsage.analysis.facts.secrets import mask_secrets
from contextsage.analysis.facts.values import Shape, tokens
from contextsage.analysis.passages import Passage
from contextsage.analysis.statements.finder import Statement, find_statements
from contextsage.analysis.units import ContentKind, Unit
from contextsage.records import FactKind

_DIGITS = re.compile(r"\d+")
_MESSAGES_BACK = 3


class Corrections:
    """Reads the user and system passages in order, after their values were noted."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._earlier: list[tuple[str, int]] = []
        self._inherited = [one for one in ledger.by_key.values() if one.use is Use.USER]
        self._any_superseded = any(one.superseded for one in ledger.by_key.values())

    def read(self, passage: Passage, text: str, units: Sequence[Unit]) -> None:
        """`text` is the passage without its secrets."""
        if self._any_superseded:  # to name a value again is to want it again
            for value in self._values(text, 0, passage.content_end):
                value.superseded = False
        for unit in units:
            if unit.kind is ContentKind.TEXT:
                for statement in find_statements(passage.text, passage.role, unit.start, unit.end):
                    self._note(passage, statement)
                    if statement.kind is FactKind.CORRECTION:
                        for value in self._replaced(text, statement):
                            value.superseded = self._any_superseded = True
        self._earlier.append((text, passage.content_end))

    def _note(self, passage: Passage, statement: Statement) -> None:
        said = passage.text[statement.start : statement.end]
        candidate = self._ledger.entry(mask_secrets(said), Use.USER, statement.kind, Shape.NAME)
        if candidate is not None:
            self._ledger.mention(candidate, said, statement.start, Use.ASIDE)
            candidate.use, candidate.placed = Use.USER, True
            candidate.must_keep |= statement.must_keep

    def _replaced(self, text: str, correction: Statement) -> list[Candidate]:
        if correction.replaced:
            named = [self._ledger.spelled(text[start:end]) for start, end in correction.replaced]
            within = [one for span in correction.replaced for one in self._values(text, *span)]
            return [one for one in named + within if one and one.kind is FactKind.VALUE]
        # "Actually it is ORD-2" replaces the latest value of that form, if only one is meant.
        stated = list(self._values(text, correction.start, correction.end))
        replaced = []
        for value in stated:
            if value.shape >= Shape.DATE:
                for earlier in self._said_before(text, correction.start):
                    alike = [one for one in earlier if _form(one) == _form(value)]
                    if others := {one.key: one for one in alike if one not in stated}:
                        replaced += list(others.values()) if len(others) == 1 else []
                    if alike:
                        break
        return replaced

    def _said_before(self, text: str, end: int) -> Iterator[list[Candidate]]:
        for earlier, stop in [(text, end), *self._earlier[: -_MESSAGES_BACK - 1 : -1]]:
            yield list(self._values(earlier, max(stop - 2_000, 0), stop))
        yield [one for one in self._inherited if one.kind is FactKind.VALUE]

    def _values(self, text: str, start: int, end: int) -> Iterator[Candidate]:
        return filter(None, (self._ledger.known(token) for token, _ in tokens(text, start, end)))


def _form(value: Candidate) -> str:
    if value.shape in (Shape.DATE, Shape.AMOUNT):
        return value.shape.name
    return "@" if "@" in value.key else _DIGITS.sub("0", value.key)
