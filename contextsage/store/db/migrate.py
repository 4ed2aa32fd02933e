"""Finds a database's schema revision, upgrades it, or lets it be read as if it were upgraded."""

import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import (
    CTE,
    Connection,
    HasCTE,
    MetaData,
    Table,
    cast,
    column,
    event,
    false,
    inspect,
    null,
    select,
    table,
)

from contextsage.errors import SchemaError
from contextsage.store.db import codes, tables

REVISION = "0002"
"""This is the newest revision in `migrations/`. Revisions are numbered to compare as text."""
SETUP_LOCK = codes.id_key(tables.VERSION_TABLE)

_PACKAGE = Path(__file__).parents[2]
# Alembic keeps the running migration in a global.
_ALEMBIC = threading.Lock()
_CURRENT = select(table(tables.VERSION_TABLE, column("version_num")))


def migrations_folder() -> Path:
    """Finds the revisions, which are inside the package in a wheel and beside it in a checkout."""
    shipped = _PACKAGE / "migrations"
    return shipped if shipped.is_dir() else _PACKAGE.parent / "migrations"


def has_version_table(connection: Connection) -> bool:
    """Returns whether a store was ever set up in the database."""
    return inspect(connection).has_table(tables.VERSION_TABLE)


def check_empty(connection: Connection) -> None:
    """Refuses a store that has lost its revision, which must not pass for an empty database."""
    if inspect(connection).has_table(tables.compactions.name):
        raise SchemaError(
            f"the database has a store's tables, but no revision in {tables.VERSION_TABLE}: "
            "restore that table from a backup"
        )


def revision_of(connection: Connection) -> str | None:
    """Reads the store's revision, and refuses a newer one that does not allow this code."""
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


def stored_tables(connection: Connection) -> Mapping[str, Table]:
    """Returns the tables by name, with any columns and tables that a later revision has added."""
    if (revision_of(connection) or REVISION) <= REVISION:
        return tables.metadata.tables
    found = MetaData()
    for known in tables.metadata.sorted_tables:
        known.to_metadata(found)
    # The database may add to what this code knows, but can take nothing away from it.
    found.reflect(
        connection,
        only=lambda name, _: name.startswith(tables.PREFIX),
        extend_existing=True,
        autoload_replace=False,
        resolve_fks=False,
    )
    return found.tables


def read_as_current(connection: Connection, revision: str) -> None:
    """Makes the queries of one connection see an older store as if it had the current schema.

    Columns that later revisions add read as NULL, and their tables as empty. Each query gets
    common table expressions that take the names of the changed tables. Unlike temporary views,
    those need no right to write, and leave nothing behind on a pooled connection.
    """
    if revision not in (f"{number:04}" for number in range(1, int(REVISION))):
        raise SchemaError(
            f"the store's schema ({revision}) is not one that ContextSage ever had: "
            f"restore {tables.VERSION_TABLE} from a backup"
        )
    dialect = connection.dialect
    stand_ins = _stand_ins(revision, dialect.name, dialect.server_version_info or ())

    def add_stand_ins(_: Connection, query: Any, *arguments: Any) -> tuple[Any, ...]:
        many_parameters, parameters, _options = arguments
        if isinstance(query, HasCTE):
            query = query.add_cte(*stand_ins)
        return query, many_parameters, parameters

    event.listen(connection, "before_execute", add_stand_ins, retval=True)


@cache
def _stand_ins(revision: str, dialect: str, version: tuple[int, ...]) -> list[CTE]:
    # A materialized table has no indexes. SQLite neither did that nor knew the hint before 3.35.
    hints = [] if dialect == "sqlite" and version < (3, 35) else ["NOT MATERIALIZED"]
    # SQLite would take the bare name inside the expression for the expression itself.
    schema = "main" if dialect == "sqlite" else None
    return [
        _select_as_current(live, revision, schema).cte(live.name).prefix_with(*hints)
        for live in tables.metadata.sorted_tables
        if any(tables.added_in(item) > revision for item in (live, *live.columns))
    ]


def _select_as_current(live: Table, revision: str, schema: str | None) -> tables.AnySelect:
    nulls = {one.name: cast(null(), one.type).label(one.name) for one in live.columns}
    if tables.added_in(live) > revision:
        return select(*nulls.values()).where(false())
    present = [one.name for one in live.columns if tables.added_in(one) <= revision]
    stored = table(live.name, *map(column, present), schema=schema)
    return select(*(stored.c.get(name, absent) for name, absent in nulls.items()))


def too_old_error(revision: str) -> SchemaError:
    """Returns the error for a schema that this code may not upgrade unasked."""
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
