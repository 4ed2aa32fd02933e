"""The arguments and options that commands share."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from contextsage.cli.times import parse_moment

DATABASE_VARIABLE = "CONTEXTSAGE_DATABASE_URL"
CHECKPOINTS_VARIABLE = "CONTEXTSAGE_CHECKPOINTS"
PAGE_LENGTH = 50


def flag(*names: str, **settings: Any) -> Any:
    """An option that takes no value. Left to Typer, its help would show a `<bool>` after it."""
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
Checkpoints = Annotated[
    str | None,
    Option(
        "--checkpoints",
        metavar="URL",
        envvar=CHECKPOINTS_VARIABLE,
        help="The agent's checkpoint database: a SQLite path or URL, or a PostgreSQL URL.",
    ),
]
AsJson = Annotated[bool, flag("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, flag("--yes", "-y", help="Do not ask first.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Write to this file, not to standard output."),
]

ThreadArgument = Annotated[
    str | None,
    Argument(metavar="THREAD", help="A thread's ID. Not needed if the store has only one."),
]
InThread = Annotated[
    str | None, Option("--thread", "-t", metavar="THREAD", help="Look in this thread only.")
]

LIMIT = Option("--limit", "-n", min=1, metavar="N", help="Show at most this many.")
Limit = Annotated[int, LIMIT]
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
    bool, flag("--unsourced", help="Only summaries with a fact that no source holds.")
]
Failed = Annotated[bool, flag("--failed", help="Only summaries that failed validation.")]
