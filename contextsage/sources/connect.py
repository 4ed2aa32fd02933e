"""Opens the database of a LangGraph checkpointer or store from its address."""

import os
import sqlite3
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from contextsage._util.addresses import read_address, unreadable_address
from contextsage._util.sqlite_files import purge_deleted_rows, sqlite_uri
from contextsage._util.steps import run
from contextsage.errors import CheckpointError

if TYPE_CHECKING:
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.checkpoint.serde.base import SerializerProtocol
    from langgraph.store.base import BaseStore

Access = Literal["read", "change", "create"]

_WAIT_SECONDS = 5
_POSTGRES_COLUMNS = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s)"


class _Kind(NamedTuple):
    """Names one of the two kinds of database."""

    table: str
    noun: str
    subject: str


_CHECKPOINTS = _Kind("checkpoints", "checkpoint", "the checkpoints")
_STORAGE = _Kind("store", "storage", "the storage")


class _Open(NamedTuple):
    """Holds a connection to SQLite or to PostgreSQL."""

    connection: Any
    location: str
    file: sqlite3.Connection | None
    columns: set[str]


class StorageDatabase(NamedTuple):
    """Holds an open LangGraph store, and the connection to its file if it is on SQLite."""

    store: "BaseStore"
    location: str
    file: sqlite3.Connection | None

    def purge(self) -> bool:
        """Tries to get deleted rows out of the database's files, and returns whether they are."""
        return self.file is not None and purge_deleted_rows(self.file)


class CheckpointDatabase(NamedTuple):
    """Holds an open checkpointer, and the connection to its file if it is on SQLite."""

    saver: "BaseCheckpointSaver[Any]"
    location: str
    """This is the database's path, or its URL without the password."""
    file: sqlite3.Connection | None = None
    is_shallow: bool = False
    """Says whether the database holds only each thread's latest checkpoint."""

    def holds(self, thread_id: str) -> bool:
        """Returns whether the thread has a checkpoint."""
        return bool(list(self.saver.list({"configurable": {"thread_id": thread_id}}, limit=1)))

    def purge(self) -> bool:
        """Tries to get deleted rows out of the database's files, and returns whether they are."""
        return self.file is not None and purge_deleted_rows(self.file)


@contextmanager
def open_checkpoints(address: str, access: Access) -> Iterator[CheckpointDatabase]:
    """Opens the checkpointer at a SQLite path or URL, a PostgreSQL URL or a server's address."""
    if address.strip().lower().startswith(("http://", "https://")):
        with _open_server(address.strip(), access) as server:
            yield server
        return
    with _connect(address, access, _CHECKPOINTS) as (connection, location, file, columns):
        from contextsage.sources.encryption import DecryptingSerializer

        if file:
            from langgraph.checkpoint.sqlite import SqliteSaver

            yield CheckpointDatabase(
                SqliteSaver(file, serde=DecryptingSerializer()), location, file
            )
            return
        from langgraph.checkpoint.postgres import PostgresSaver

        is_shallow = "checkpoint" in columns and "checkpoint_id" not in columns
        if access == "create" and is_shallow:
            raise CheckpointError(
                f"the database at {location} belongs to a shallow checkpointer, "
                "which would not keep the replaced messages: name another one"
            )
        open_saver = _open_shallow_saver if is_shallow else PostgresSaver
        saver = open_saver(connection, serde=DecryptingSerializer())
        if access == "create":
            saver.setup()
        yield CheckpointDatabase(saver, location, is_shallow=is_shallow)


@contextmanager
def open_storage(address: str, access: Access) -> Iterator[StorageDatabase]:
    """Opens an existing LangGraph store at a SQLite path or URL, or at a PostgreSQL URL."""
    with _connect(address, access, _STORAGE) as (connection, location, file, _):
        if file:
            from langgraph.store.sqlite import SqliteStore

            file.isolation_level = None  # the store begins its own transactions
            store = SqliteStore(file)
            store.is_setup = True  # the agent's own release migrates it
            yield StorageDatabase(store, location, file)
        else:
            from langgraph.store.postgres import PostgresStore

            yield StorageDatabase(PostgresStore(connection), location, None)


@contextmanager
def _open_server(address: str, access: Access) -> Iterator[CheckpointDatabase]:
    import httpx
    from langgraph_sdk import get_sync_client

    from contextsage.sources.server import ServerSaver

    try:
        location = str(httpx.URL(address).copy_with(userinfo=b"", query=None, fragment=None))
    except httpx.InvalidURL:  # its text can quote a password
        raise CheckpointError("the address of the LangGraph server is not a valid URL") from None
    if access == "create":
        raise CheckpointError(f"only its own runs write to the LangGraph server at {location}")
    with get_sync_client(url=address) as client:
        saver = ServerSaver(client)
        # Otherwise a wrong address would pass for a server that has no such thread.
        try:
            run(saver.list_threads(0, 1))
        except (CheckpointError, LookupError, TypeError, ValueError) as error:
            cause = error if isinstance(error, CheckpointError) else "It is no LangGraph server"
            raise CheckpointError(f"cannot use the checkpoints at {location}. {cause}") from None
        yield CheckpointDatabase(saver, location)


@contextmanager
def _connect(address: str, access: Access, kind: _Kind) -> Iterator[_Open]:
    database = read_address(address, kind.subject)
    with (
        _open_sqlite(database.file, database.location, access, kind)
        if database.server is None
        else _open_postgres(database.server, database.location, kind)
    ) as opened:
        if access != "create" and not opened.columns:
            location = opened.location
            raise CheckpointError(f"the database at {location} has no LangGraph {kind.noun} tables")
        yield opened


class _AlreadySetUp(sqlite3.Connection):
    """Skips the saver's setup script, whose change of journal mode fails when only reading."""

    def executescript(self, script: str, /) -> sqlite3.Cursor:
        return self.cursor()


@contextmanager
def _open_sqlite(path: Path | None, location: str, access: Access, kind: _Kind) -> Iterator[_Open]:
    if access != "create" and not (path and path.is_file()):
        raise CheckpointError(f"there is no {kind.noun} database at {location}")
    with (
        _translate_errors(location, sqlite3.Error, kind),
        closing(
            sqlite3.connect(
                sqlite_uri(path, _sqlite_mode(path, access)) if path else ":memory:",
                uri=True,
                timeout=_WAIT_SECONDS,
                check_same_thread=False,
                factory=sqlite3.Connection if access == "create" else _AlreadySetUp,
            )
        ) as connection,
    ):
        connection.execute(f"PRAGMA query_only = {access == 'read'}")
        columns = connection.execute(f"PRAGMA table_info({kind.table})").fetchall()
        yield _Open(connection, location, connection, {name for _, name, *_ in columns})


def _sqlite_mode(path: Path, access: Access) -> str:
    if access != "read":
        return "mode=rwc" if access == "create" else "mode=rw"
    if Path(f"{path.resolve()}-wal").exists():
        return "mode=ro"
    # A read makes two side files, and only a connection that may write removes them again.
    return "mode=rw" if os.access(path.parent, os.W_OK) else "immutable=1"


@contextmanager
def _open_postgres(server: Mapping[str, str], location: str, kind: _Kind) -> Iterator[_Open]:
    try:
        import langgraph.checkpoint.postgres  # noqa: F401
        import psycopg
        from psycopg.conninfo import make_conninfo
        from psycopg.rows import dict_row
    except ImportError as error:
        raise CheckpointError(
            "PostgreSQL needs psycopg: install ContextSage with its `postgres` extra"
        ) from error
    try:
        settings = make_conninfo("", **{"connect_timeout": str(_WAIT_SECONDS), **server})
    except (psycopg.ProgrammingError, TypeError, UnicodeError):  # its text can quote a password
        raise unreadable_address(kind.subject) from None
    with (
        _translate_errors(location, psycopg.Error, kind),
        # Prepared statements would not survive PgBouncer.
        psycopg.connect(
            settings, autocommit=True, prepare_threshold=None, row_factory=dict_row
        ) as connection,
    ):
        columns = {row["attname"] for row in connection.execute(_POSTGRES_COLUMNS, [kind.table])}
        yield _Open(connection, location, None, columns)


def _open_shallow_saver(connection: Any, serde: "SerializerProtocol") -> Any:
    from langgraph.checkpoint.postgres.shallow import ShallowPostgresSaver

    # Its deprecation concerns the agent's author, not whoever reads the database.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return ShallowPostgresSaver(connection, serde=serde)


@contextmanager
def _translate_errors(location: str, driver_error: type[Exception], kind: _Kind) -> Iterator[None]:
    """Raises a `CheckpointError` that quotes the driver, also where recovery has left it out."""
    try:
        yield
    except (driver_error, CheckpointError) as error:
        cause = error.__cause__ if isinstance(error, CheckpointError) else error
        if not isinstance(cause, driver_error):
            raise
        reason = str(cause).strip().partition("\n")[0]
        raise CheckpointError(f"cannot use {kind.subject} at {location}: {reason}") from error
