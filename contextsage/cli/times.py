"""Times as they are typed and shown."""

import re
from datetime import UTC, datetime, timedelta

import typer

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGE = re.compile(rf"(\d{{1,7}}) ?([{''.join(_UNITS)}])")
_AGE_FORMS = "a number and s, m (minutes), h, d or w, such as 90d"


def parse_age(text: str) -> timedelta:
    """A length of time. A bare number is refused, since a wrong guess could erase threads."""
    if not (found := _AGE.fullmatch(text.strip())):
        raise typer.BadParameter(f"{text!r} is not an age: write {_AGE_FORMS}")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


def parse_moment(text: str) -> datetime:
    """An ISO 8601 time, in UTC unless it has an offset, or an age counted back from now."""
    try:
        if _AGE.fullmatch(text.strip()):
            return datetime.now(UTC) - parse_age(text)
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            f"{text!r} is not a time: write 2025-01-31, 2025-01-31T09:30Z or an age such as 7d"
        ) from None


def shown(moment: datetime) -> str:
    """To the second, in a form that `parse_moment` reads."""
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
