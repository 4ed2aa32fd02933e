"""Which schema a database has, and bringing it up to date."""

import threading
from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from contextsage.errors import SchemaError
from contextsage.store import codes, tables

REVISION = "0001"
"""The newest revision in `migrations/`. Revisions are numbered, so that they compare as text."""
SETUP_LOCK = codes.id_key(tables.VERSION_TABLE)

_PACKAGE = Path(__file__).parent.parent
# Alembic keeps the running migration in a global.
_ALEMBIC = threading.Lock()
_CURRENT = select(table(tables.VERSION_TABLE, column("version_num")))


def migrations_folder() -> Path:
    """A wheel has the folder inside the package; a checkout has it beside."""
    shipped = _PACKAGE / "migrations"
    return shipped if shipped.is_dir() else _PACKAGE.parent / "migrations"


def has_version_table(connection: Connection) -> bool:
    """Whether a store was ever set up in the database."""
    return inspect(connection).has_table(tables.VERSION_TABLE)


def check_empty(connection: Connection) -> None:
    """A store that has lost its revision must not pass for an empty database."""
    if inspect(connection).has_table(tables.compactions.name):
        raise SchemaError(
            f"the database has a store's tables, but no revision in {tables.VERSION_TABLE}: "
            "restore that table from a backup"
        )


def revision_of(connection: Connection) -> str | None:
    """The revision in the version table. A newer one must itself allow code as old as this."""
    revision: str | None = connection.scalar(_CURRENT)
    if revision is not None and revision > REVISION:
        oldest_code = connection.scalar(
            select(tables.revisions.c.oldest_code).where(tables.revisions.c.revision == revision)
        )
        if oldest_code is None or oldest_code > REVISION:
            raise SchemaError(
                f"the store's schema ({revision}) is too new for this version of ContextSage "
                f"({REVISION}): upgrade ContextSage"
            )
    return revision


def too_old(revision: str) -> SchemaError:
    """The error for a schema that this code may not upgrade unasked."""
    return SchemaError(
        f"the store's schema ({revision}) is older than this version of ContextSage needs "
        f"({REVISION}): run `contextsage db upgrade`"
    )


def migrate(connection: Connection) -> None:
    """Applies the missing revisions. The caller holds the database's `SETUP_LOCK`."""
    # Alembic is slow to import, and most processes never need it.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(migrations_folder()).replace("%", "%%"))
    with _ALEMBIC:
        try:
            command.upgrade(config, REVISION)
        except CommandError as error:
            raise SchemaError(f"the store's schema cannot be upgraded: {error}") from error
