"""Checks of the arguments that several entry points take."""

from contextsage.errors import ConfigurationError


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """`value` must be a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise ConfigurationError(f"{name} must be an integer of {minimum} or more, not {value!r}")


def check_optional_count(name: str, value: object, minimum: int = 1) -> None:
    """Like `check_count`, but None will do."""
    if value is not None:
        check_count(name, value, minimum)
