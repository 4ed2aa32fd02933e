"""Decides which values a summary must keep."""

import re
from collections.abc import Iterable, Sequence

from contextsage.analysis.facts.ledger import Candidate, Ledger, Use
from contextsage.analysis.facts.values import (
    DEFAULT_IDENTIFIER_PATTERNS,
    MAX_VALUE_CHARACTERS,
    Shape,
)
from contextsage.analysis.units import Unit
from contextsage.errors import ConfigurationError
from contextsage.records import FactKind


class Requirements:
    """The default patterns count where a value was used or failed; any other counts everywhere."""

    def __init__(self, patterns: Iterable[str | re.Pattern[str]] | None) -> None:
        if patterns is None:
            patterns = DEFAULT_IDENTIFIER_PATTERNS
        if isinstance(patterns, str | re.Pattern) or not isinstance(patterns, Iterable):
            raise ConfigurationError("identifier_patterns must be a list of patterns")
        compiled = list(map(_compiled, patterns))
        self._own = [one for one in compiled if one not in DEFAULT_IDENTIFIER_PATTERNS]
        self._defaults = [one for one in DEFAULT_IDENTIFIER_PATTERNS if one in compiled]

    def read(self, text: str, units: Sequence[Unit], ledger: Ledger) -> None:
        """Notes what the user's own patterns and parsers find in a passage."""
        for pattern in self._own:
            for match in pattern.finditer(text):
                _require(ledger, match[0], match.start())
        for unit in units:
            for value in unit.values:
                if (start := text.find(value, unit.start, unit.end)) >= 0:
                    _require(ledger, value, start)

    def settle(self, ledger: Ledger) -> None:
        """Sets `must_keep`, once every use of each value is known."""
        for candidate in ledger.by_key.values():
            if candidate.superseded:
                candidate.must_keep = False
            elif candidate.use >= Use.ASSISTANT and candidate.kind is FactKind.VALUE:
                candidate.must_keep |= self._is_required(candidate)

    def _is_required(self, value: Candidate) -> bool:
        if len(self._defaults) < len(DEFAULT_IDENTIFIER_PATTERNS):
            return any(pattern.fullmatch(value.text) for pattern in self._defaults)
        return value.shape >= (Shape.DATE if value.use is Use.USER else Shape.SYMBOL)


def _require(ledger: Ledger, value: str, start: int) -> None:
    if len(value) <= MAX_VALUE_CHARACTERS and (candidate := ledger.note(value, start, Use.ERROR)):
        candidate.must_keep = True


def _compiled(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
        compiled.match("")
    except (re.error, TypeError) as error:
        raise ConfigurationError(f"identifier_patterns holds {pattern!r}: {error}") from error
    return compiled
