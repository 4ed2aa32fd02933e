"""Checks the arguments that several entry points take."""

from contextsage.errors import ConfigurationError


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """Raises `ConfigurationError` unless `value` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise ConfigurationError(f"{name} must be an integer of {minimum} or more, not {value!r}")


def check_optional_count(name: str, value: object, minimum: int = 1) -> None:
    """Checks `value` as `check_count` does, but also accepts None."""
    if value is not None:
        check_count(name, value, minimum)
