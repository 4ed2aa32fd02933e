"""Chooses the backend for what the user names as the database."""

import os

from sqlalchemy import Engine

from contextsage._util.addresses import DatabaseAddress, read_address, sqlite_address
from contextsage._util.sqlite_files import DEFAULT_FOLDER
from contextsage.errors import ConfigurationError
from contextsage.store.db.backend import Backend
from contextsage.store.db.postgres import Postgres
from contextsage.store.db.sqlite import SQLite

DATABASE_VARIABLE = "CONTEXTSAGE_DATABASE_URL"

Address = str | os.PathLike[str] | Engine | None


def backend_for(database: Address) -> Backend:
    """Returns the backend for a URL, a path, an engine, or the default. It opens nothing."""
    if database is None:
        database = os.environ.get(DATABASE_VARIABLE) or DEFAULT_FOLDER / "provenance.db"
    if isinstance(database, Engine):
        return _borrow(database)
    if not isinstance(database, str | os.PathLike):
        raise ConfigurationError(
            f"the database must be a URL, a path or a sync Engine, not {type(database).__name__}"
        )
    address = read_address(os.fspath(database), "the store", plus_is_space=True)
    if address.server is None:
        return SQLite(address.file, read_only=address.read_only)
    return Postgres(address)


def _borrow(engine: Engine) -> Backend:
    url = engine.url
    if not engine.dialect.is_async:
        if engine.name == "sqlite":
            return SQLite(sqlite_address(url.database or "", url.query.get("mode")).file, engine)
        if engine.driver == "psycopg":
            named = url.translate_connect_args(username="user", database="dbname")
            server = {name: str(value) for name, value in named.items()}
            return Postgres(DatabaseAddress(server=server), engine)
    raise ConfigurationError(
        "an Engine must be a sync one for sqlite or postgresql+psycopg, "
        f"not {engine.name}+{engine.driver}; pass a URL instead"
    )
