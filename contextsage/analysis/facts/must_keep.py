"""Decides which values a summary must keep."""

import re
from collections.abc import Callable, Iterable, Sequence

from contextsage.analysis.facts.index import FactIndex, IndexedFact, ValueUse
from contextsage.analysis.scan.tokens import (
    DEFAULT_IDENTIFIER_PATTERNS,
    MAX_VALUE_CHARACTERS,
    Shape,
)
from contextsage.analysis.types import Unit
from contextsage.errors import ConfigurationError
from contextsage.records import FactKind

MOST_REQUIRED = 20
"""A summary that must keep more values than this always fails, and the status then says nothing."""


class MustKeepRules:
    """Requires every match of the user's patterns, but only essential matches of the defaults."""

    def __init__(self, patterns: Iterable[str | re.Pattern[str]] | None) -> None:
        if patterns is None:
            patterns = DEFAULT_IDENTIFIER_PATTERNS
        if isinstance(patterns, str | re.Pattern) or not isinstance(patterns, Iterable):
            raise ConfigurationError("identifier_patterns must be a list of patterns")
        compiled = list(map(_compile, patterns))
        self._own = [one for one in compiled if one not in DEFAULT_IDENTIFIER_PATTERNS]
        self._defaults = [one for one in DEFAULT_IDENTIFIER_PATTERNS if one in compiled]
        self._left_out = [one for one in DEFAULT_IDENTIFIER_PATTERNS if one not in compiled]

    def read(self, text: str, units: Sequence[Unit], index: FactIndex) -> None:
        """Notes what the user's own patterns and parsers find in a passage."""
        for pattern in self._own:
            for match in pattern.finditer(text):
                _require(index, match[0], match.start())
        for unit in units:
            for value in unit.values:
                if (start := text.find(value, unit.start, unit.end)) >= 0:
                    _require(index, value, start)

    def settle(self, index: FactIndex, is_essential: Callable[[IndexedFact], bool]) -> None:
        """Sets `must_keep`, once every use of each value is known."""
        fresh, inherited = [], []
        for value in index.by_key.values():
            if value.kind is not FactKind.VALUE or not (
                value.must_keep or value.use >= ValueUse.ERROR
            ):
                continue
            if value.superseded:
                value.must_keep = False
            elif not value.must_keep:
                if value.seen_in and self._has_shape(value) and is_essential(value):
                    fresh.append(value)
            elif value.inherited and not any(own.fullmatch(value.text) for own in self._own):
                value.must_keep = False
                inherited.append(value)
        # The user's values go first, and of equals the latest.
        fresh.sort(key=lambda value: (value.use, value.seen_in[-1]), reverse=True)
        share = max(MOST_REQUIRED - len(inherited), MOST_REQUIRED * 3 // 4)
        for value in [*fresh[:share], *inherited][:MOST_REQUIRED]:
            value.must_keep = True

    def _has_shape(self, value: IndexedFact) -> bool:
        """To leave a default pattern out gives up only the values that no other one matches."""
        if not self._defaults or any(one.fullmatch(value.text) for one in self._left_out):
            return any(pattern.fullmatch(value.text) for pattern in self._defaults)
        return value.shape >= (Shape.DATE if value.use is ValueUse.USER else Shape.IDENTIFIER)


def _require(index: FactIndex, value: str, start: int) -> None:
    if len(value) <= MAX_VALUE_CHARACTERS and (fact := index.note(value, start, ValueUse.ERROR)):
        fact.must_keep = True


def _compile(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
        compiled.match("")
    except (re.error, TypeError) as error:
        raise ConfigurationError(f"identifier_patterns holds {pattern!r}: {error}") from error
    return compiled
