"""A tally of the tokens that the parts of a prompt use."""

from enum import StrEnum

from contextsage._util.arguments import check_count
from contextsage.errors import ConfigurationError
from contextsage.records import Value


class BudgetLevel(StrEnum):
    """How near the limit is."""

    NORMAL = "normal"
    WARNING = "warning"
    CRITICAL = "critical"


class BudgetState(Value):
    """A budget at one moment."""

    used: int
    available: int
    """What is left of the limit; never below 0."""
    pressure: float
    """The used share of the limit, from 0 to 1."""
    level: BudgetLevel
    breakdown: dict[str, int]
    """The tokens of each category."""


class BudgetManager:
    """Adds up what you report, and says how near `limit` it is. It never compacts.

    Each level holds from its threshold, a share of `limit`, upwards.
    """

    def __init__(
        self, limit: int, warning_threshold: float = 0.7, critical_threshold: float = 0.9
    ) -> None:
        check_count("limit", limit)
        _check_threshold("warning_threshold", warning_threshold)
        _check_threshold("critical_threshold", critical_threshold)
        if warning_threshold > critical_threshold:
            raise ConfigurationError(
                f"warning_threshold ({warning_threshold}) must not be above "
                f"critical_threshold ({critical_threshold})"
            )
        self._limit = limit
        self._levels = [
            (critical_threshold, BudgetLevel.CRITICAL),
            (warning_threshold, BudgetLevel.WARNING),
            (0, BudgetLevel.NORMAL),
        ]
        self._tokens: dict[str, int] = {}

    def report(self, category: str, tokens: int) -> None:
        """Sets the category's use, in place of what was reported for it before."""
        if not isinstance(category, str):
            raise ConfigurationError(f"category must be a str, not {type(category).__name__}")
        check_count("tokens", tokens, 0)
        self._tokens[category] = tokens

    def check(self) -> BudgetState:
        """The budget as it stands."""
        breakdown = self._tokens.copy()
        used = sum(breakdown.values())
        pressure = min(used, self._limit) / self._limit
        return BudgetState(
            used=used,
            available=max(self._limit - used, 0),
            pressure=pressure,
            level=next(level for threshold, level in self._levels if pressure >= threshold),
            breakdown=breakdown,
        )


def _check_threshold(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ConfigurationError(f"{name} must be a fraction from 0 to 1, not {value!r}")
