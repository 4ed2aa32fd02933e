"""From what the user names as the database to its backend. No message repeats a URL."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sqlalchemy import URL, Engine, make_url
from sqlalchemy.exc import ArgumentError

from contextsage.errors import ConfigurationError
from contextsage.store.backend import Backend
from contextsage.store.postgres import Postgres
from contextsage.store.sqlite import DEFAULT_FOLDER, SQLite

DATABASE_VARIABLE = "CONTEXTSAGE_DATABASE_URL"

Address = str | os.PathLike[str] | Engine | None

# Taken for a path, a mistyped URL or a libpq string would put its password in a file name.
_MEANT_AS_URL = re.compile(r"[\w+]{2,}:/|.*://|(?:.*\s)?(?:host|dbname|password)\s*=")


def backend_for(database: Address) -> Backend:
    """The backend for a URL, a path, an engine, or the default. It does no I/O."""
    if database is None:
        database = os.environ.get(DATABASE_VARIABLE) or Path(DEFAULT_FOLDER, "provenance.db")
    if isinstance(database, Engine):
        return _borrow(database)
    if not isinstance(database, str | os.PathLike):
        raise ConfigurationError(
            f"the database must be a URL, a path or a sync Engine, not {type(database).__name__}"
        )
    name = os.fspath(database).strip()
    if not name:
        raise ConfigurationError("the database URL or path is empty")
    if not _MEANT_AS_URL.match(name):
        return SQLite(_file(name))
    url = _parse(name)
    if url.get_backend_name() == "sqlite":
        return SQLite(_file_of(url), read_only=url.query.get("mode") == "ro")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return Postgres(url)
    raise ConfigurationError(
        f"the store runs on SQLite and PostgreSQL, not on {url.get_backend_name()}"
    )


def _borrow(engine: Engine) -> Backend:
    if not engine.dialect.is_async:
        if engine.name == "sqlite":
            return SQLite(_file_of(engine.url), engine)
        if engine.driver == "psycopg":
            return Postgres(engine.url, engine)
    raise ConfigurationError(
        "an Engine must be a sync one for sqlite or postgresql+psycopg, "
        f"not {engine.name}+{engine.driver}; pass a URL instead"
    )


def _parse(name: str) -> URL:
    try:
        url = make_url(name)
    except (ArgumentError, ValueError):
        url = None
    if url is None or _has_stray_at(name, url):
        raise ConfigurationError(
            "the database URL cannot be read: write sqlite:///FILE or "
            "postgresql://USER:PASSWORD@HOST/NAME, with @ in a password as %40"
        )
    return url


def _has_stray_at(name: str, url: URL) -> bool:
    """Whether the rest of a password that holds `@` would be shown as the host or the database."""
    if url.password is None:
        return False
    after_password = name.partition("://")[2].partition(":")[2].partition("@")[2]
    return "@" in after_password.partition("=")[0]


def _file_of(url: URL) -> Path | None:
    if url.host:
        raise ConfigurationError("a SQLite URL has three slashes before its path: sqlite:///FILE")
    name = url.database or ":memory:"
    if url.query.get("mode") == "memory":
        return None
    return _file(unquote(urlsplit(name).path) if name.startswith("file:") else name)


def _file(name: str) -> Path | None:
    return None if name == ":memory:" else Path(name).expanduser().absolute()
