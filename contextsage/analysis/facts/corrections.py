"""Puts the user's instructions and corrections into the index, and marks what they replace."""

import re
from collections.abc import Callable, Iterator, Sequence

from contextsage.analysis.facts.index import FactIndex, IndexedFact, ValueUse
from contextsage.analysis.scan.tokens import Shape, find_tokens
from contextsage.analysis.statements.detect import Statement
from contextsage.analysis.types import Passage
from contextsage.records import FactKind

_DIGITS = re.compile(r"\d+")
_MESSAGES_BACK = 3


class Corrections:
    """Reads the user and system passages in order, after their values were noted."""

    def __init__(self, index: FactIndex, hide_secrets: Callable[[str, int, int], str]) -> None:
        self._index, self._hide_secrets = index, hide_secrets
        self._earlier: list[tuple[str, int]] = []
        self._inherited = [one for one in index.by_key.values() if one.use is ValueUse.USER]
        self._any_superseded = any(one.superseded for one in index.by_key.values())

    def read(self, passage: Passage, text: str, statements: Sequence[Statement]) -> None:
        """Notes the passage's statements. `text` is the passage without its secrets."""
        if self._any_superseded:  # to name a value again is to want it again
            for value in self._values(text, 0, passage.content_end):
                value.superseded = False
        for statement in statements:
            self._note(passage, statement)
            if statement.kind is FactKind.CORRECTION:
                for value in self._replaced(text, statement):
                    value.superseded = self._any_superseded = True
        self._earlier.append((text, passage.content_end))

    def _note(self, passage: Passage, statement: Statement) -> None:
        said = passage.text[statement.start : statement.end]
        masked = self._hide_secrets(passage.text, statement.start, statement.end)
        fact = self._index.entry(masked, ValueUse.USER, statement.kind, Shape.NAME)
        if fact is not None:
            self._index.mention(fact, said, statement.start, ValueUse.ASIDE)
            fact.use, fact.placed = ValueUse.USER, True
            fact.must_keep |= statement.must_keep
            fact.is_firm |= statement.must_keep

    def _replaced(self, text: str, correction: Statement) -> list[IndexedFact]:
        if correction.replaced:
            named = [self._index.spelled(text[start:end]) for start, end in correction.replaced]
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

    def _said_before(self, text: str, end: int) -> Iterator[list[IndexedFact]]:
        for earlier, stop in [(text, end), *self._earlier[: -_MESSAGES_BACK - 1 : -1]]:
            yield list(self._values(earlier, max(stop - 2_000, 0), stop))
        yield [one for one in self._inherited if one.kind is FactKind.VALUE]

    def _values(self, text: str, start: int, end: int) -> Iterator[IndexedFact]:
        return filter(
            None, (self._index.known(token) for token, _ in find_tokens(text, start, end))
        )


def _form(value: IndexedFact) -> str:
    if value.shape in (Shape.DATE, Shape.AMOUNT):
        return value.shape.name
    return "@" if "@" in value.key else _DIGITS.sub("0", value.key)
