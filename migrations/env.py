"""Runs the revisions, for `ProvenanceStore.upgrade` and for the `alembic` command."""

from collections.abc import Mapping
from typing import Any

from alembic import context

from contextsage.store.db import migrate, tables
from contextsage.store.db.connect import backend_for


def is_ours(name: str | None, kind: str, _: Mapping[Any, Any]) -> bool:
    """Tells the store's tables from an application's, which `alembic check` must leave alone."""
    return kind != "table" or (name or "").startswith(tables.PREFIX)


def run(**target: Any) -> None:
    context.configure(
        **target,
        target_metadata=tables.metadata,
        version_table=tables.VERSION_TABLE,
        include_name=is_ours,
        transactional_ddl=True,
    )
    with context.begin_transaction():
        context.run_migrations()


if "connection" in context.config.attributes:
    run(connection=context.config.attributes["connection"])
else:
    backend = backend_for(
        context.get_x_argument(as_dictionary=True).get("url")
        or context.config.get_main_option("sqlalchemy.url")
    )
    try:
        if context.is_offline_mode():
            run(dialect_name=backend.engine.name, literal_binds=True)
        else:
            with backend.transaction(write=True) as connection:
                backend.lock(connection, migrate.SETUP_LOCK)
                run(connection=connection)
    finally:
        backend.close()
