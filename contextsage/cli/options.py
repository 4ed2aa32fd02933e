"""Declares the arguments and options that commands share, and parses their values."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from contextsage.errors import ConfigurationError

DATABASE_VARIABLE = "CONTEXTSAGE_DATABASE_URL"
CHECKPOINTS_VARIABLE = "CONTEXTSAGE_CHECKPOINTS"
STORAGE_VARIABLE = "CONTEXTSAGE_STORAGE"
LOGS_VARIABLE = "CONTEXTSAGE_LOGS"
PAGE_LENGTH = 50

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGE = re.compile(rf"(\d{{1,7}}) ?([{''.join(_UNITS)}])")
_AGE_FORMS = "a number and s, m (minutes), h, d or w, such as 90d"


def parse_age(text: str) -> timedelta:
    """Parses an age such as 90d. A bare number is refused: a wrong guess could erase threads."""
    if not (found := _AGE.fullmatch(text.strip())):
        raise typer.BadParameter(f"{text!r} is not an age: write {_AGE_FORMS}")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


def parse_moment(text: str) -> datetime:
    """Parses an ISO 8601 time, in UTC unless it has an offset, or an age counted back from now."""
    try:
        if _AGE.fullmatch(text.strip()):
            return datetime.now(UTC) - parse_age(text)
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            f"{text!r} is not a time: write 2025-01-31, 2025-01-31T09:30Z or an age such as 7d"
        ) from None


def parse_labels(given: Sequence[str] | None) -> dict[str, str]:
    """Parses the values of `--label`. A value may itself hold an equals sign."""
    labels: dict[str, str] = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise ConfigurationError(f"--label {text!r} is not NAME=VALUE, as in tenant=acme")
        if labels.setdefault(name, value) != value:
            raise ConfigurationError(f"--label gives {name!r} twice, and a record has one value")
    return labels


def format_moment(moment: datetime) -> str:
    """Formats a time to the second, in a form that `parse_moment` reads."""
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def make_flag(*names: str, **settings: Any) -> Any:
    """Declares an option without a value. Left to Typer, its help would show `<bool>` after it."""
    return Option(*names, metavar="", **settings)


Db = Annotated[
    str | None,
    Option(
        "--db",
        metavar="URL",
        envvar=DATABASE_VARIABLE,
        help="The store: a SQLite path or URL, or a PostgreSQL URL. "
        "By default .contextsage/provenance.db.",
    ),
]
CheckpointsUrl = Annotated[
    str | None,
    Option(
        "--checkpoints",
        metavar="URL",
        envvar=CHECKPOINTS_VARIABLE,
        help="The agent's checkpoint database: a SQLite path or URL, or a PostgreSQL URL.",
    ),
]
StorageUrl = Annotated[
    str | None,
    Option(
        "--storage",
        metavar="URL",
        envvar=STORAGE_VARIABLE,
        help="The LangGraph store that keeps replaced messages, addressed in the same ways.",
    ),
]
Label = Annotated[
    list[str] | None,
    Option("--label", metavar="NAME=VALUE", help="Only what has this label. It can be repeated."),
]
AsJson = Annotated[bool, make_flag("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, make_flag("--yes", "-y", help="Do not ask first.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Write to this file, not to standard output."),
]

ThreadArgument = Annotated[
    str | None,
    Argument(metavar="THREAD", help="A thread's ID. Not needed if the store has only one."),
]
OneOrAll = Annotated[
    str | None, Argument(metavar="THREAD", help="A thread's ID. By default, all threads.")
]
InThread = Annotated[
    str | None, Option("--thread", "-t", metavar="THREAD", help="Look in this thread only.")
]

MAX_RESULTS = Option("--limit", "-n", min=1, metavar="N", help="Show at most this many.")
MaxResults = Annotated[int, MAX_RESULTS]
Cursor = Annotated[
    str | None, Option("--cursor", metavar="CURSOR", help="Go on where the last page ended.")
]

Since = Annotated[
    datetime | None,
    Option(
        "--since",
        parser=parse_moment,
        metavar="TIME",
        help="Only records from this time on: 2025-01-31, 2025-01-31T09:30Z or 7d (ago). In UTC.",
    ),
]
Until = Annotated[
    datetime | None,
    Option("--until", parser=parse_moment, metavar="TIME", help="Only records before this time."),
]
Unsourced = Annotated[
    bool, make_flag("--unsourced", help="Only summaries with a fact that no source holds.")
]
Flagged = Annotated[bool, make_flag("--flagged", help="Only summaries with a finding.")]
Failed = Annotated[bool, make_flag("--failed", help="Only summaries that failed validation.")]
