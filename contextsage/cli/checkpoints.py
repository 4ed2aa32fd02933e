"""Opening a LangGraph checkpoint database from its address."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from contextsage.cli.options import CHECKPOINTS_VARIABLE
from contextsage.errors import CheckpointError, ConfigurationError

if TYPE_CHECKING:
    from langgraph.checkpoint.base import BaseCheckpointSaver

    from contextsage.recovery import Recovery
    from contextsage.store import ProvenanceStore

Access = Literal["read", "change", "create"]

DEMO_CHECKPOINTS = Path(".contextsage", "demo-checkpoints.db")

_WAIT_SECONDS = 5
_POSTGRES = re.compile(r"postgres(?:ql)?(?:\+\w+)?://")
_SQLITE = re.compile(r"sqlite(?:\+\w+)?:///")
# Taken for a path, a mistyped URL or a libpq string would show its password as a file name.
_NOT_A_PATH = re.compile(r"[\w+]{2,}:/|://|\b(?:host|dbname|password)\s*=")
_BAD_ADDRESS = (
    "the checkpoints' address cannot be read: write a path, sqlite:///FILE or "
    "postgresql://USER:PASSWORD@HOST/NAME, with @ and / in a password as %40 and %2F"
)


class CheckpointDatabase(NamedTuple):
    """An open checkpointer."""

    saver: "BaseCheckpointSaver[Any]"
    location: str
    """Its path, or its URL without the password."""
    file: sqlite3.Connection | None = None

    def holds(self, thread_id: str) -> bool:
        """Whether the thread has a checkpoint."""
        return bool(list(self.saver.list({"configurable": {"thread_id": thread_id}}, limit=1)))

    def erase(self, thread_id: str) -> bool:
        """Deletes a thread, and says whether its bytes have left the database's files."""
        self.saver.delete_thread(thread_id)
        if self.file is None:
            return False
        try:
            self.file.execute("VACUUM")
            [(blocked, *_)] = self.file.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.OperationalError:  # in use, or no room for the copy that VACUUM makes
            return False
        return not blocked


def given_or_demo(address: str | None) -> str:
    """The address for a command that cannot work without checkpoints."""
    if address is None and not DEMO_CHECKPOINTS.exists():
        raise ConfigurationError(
            "the messages are in your agent's checkpoint database: "
            f"name it with --checkpoints or {CHECKPOINTS_VARIABLE}"
        )
    return str(DEMO_CHECKPOINTS) if address is None else address


@contextmanager
def recovery_from(store: "ProvenanceStore", address: str) -> Iterator["Recovery"]:
    """Recovery from checkpoints that are only read."""
    with open_checkpoints(address, "read") as checkpoints:
        from contextsage.recovery import Recovery

        yield Recovery(store, checkpoints.saver)


def open_checkpoints(address: str, access: Access) -> AbstractContextManager[CheckpointDatabase]:
    """The checkpointer at a SQLite path or URL, or at a PostgreSQL URL."""
    address = address.strip()
    if scheme := _POSTGRES.match(address):
        return _postgres(f"postgresql://{address[scheme.end() :]}", access)
    if scheme := _SQLITE.match(address):
        address = address[scheme.end() :].partition("?")[0]
    if not address or _NOT_A_PATH.search(address):
        raise ConfigurationError(_BAD_ADDRESS)
    return _sqlite(Path(address).expanduser().absolute(), access)


class _AlreadySetUp(sqlite3.Connection):
    """Skips the saver's setup script, whose change of journal mode fails when only reading."""

    def executescript(self, script: str, /) -> sqlite3.Cursor:
        return self.cursor()


@contextmanager
def _sqlite(path: Path, access: Access) -> Iterator[CheckpointDatabase]:
    if access != "create" and not path.is_file():
        raise CheckpointError(f"there is no checkpoint database at {path}")
    with (
        _failing(str(path), sqlite3.Error),
        closing(
            sqlite3.connect(
                f"{path.as_uri()}?{_sqlite_mode(path, access)}",
                uri=True,
                timeout=_WAIT_SECONDS,
                check_same_thread=False,
                factory=sqlite3.Connection if access == "create" else _AlreadySetUp,
            )
        ) as connection,
    ):
        connection.execute(f"PRAGMA query_only = {access == 'read'}")
        columns = connection.execute("PRAGMA table_info(checkpoints)").fetchall()
        if access != "create" and not columns:
            raise _no_checkpoints(str(path))
        from langgraph.checkpoint.sqlite import SqliteSaver

        yield CheckpointDatabase(SqliteSaver(connection), str(path), connection)


def _sqlite_mode(path: Path, access: Access) -> str:
    if access != "read":
        return "mode=rwc" if access == "create" else "mode=rw"
    if Path(f"{path.resolve()}-wal").exists():
        return "mode=ro"
    # A read makes two side files, and only a connection that may write removes them again.
    return "mode=rw" if os.access(path.parent, os.W_OK) else "immutable=1"


@contextmanager
def _postgres(url: str, access: Access) -> Iterator[CheckpointDatabase]:
    try:
        import psycopg
        from langgraph.checkpoint.postgres import PostgresSaver
        from psycopg.rows import dict_row
    except ImportError as error:
        raise CheckpointError(
            "PostgreSQL needs psycopg: install ContextSage with its `postgres` extra"
        ) from error

    settings = {"connect_timeout": _WAIT_SECONDS, **_postgres_settings(url)}
    user, host, port, name = (settings.get(part, "") for part in ("user", "host", "port", "dbname"))
    location = f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{name}"
    with (
        _failing(location, psycopg.Error),
        # Prepared statements would not survive PgBouncer.
        psycopg.connect(
            autocommit=True, prepare_threshold=None, row_factory=dict_row, **settings
        ) as connection,
    ):
        saver = PostgresSaver(connection)
        if access == "create":
            saver.setup()
        elif not connection.execute("SELECT WHERE to_regclass('checkpoints') IS NOT NULL").rowcount:
            raise _no_checkpoints(location)
        yield CheckpointDatabase(saver, location)


def _postgres_settings(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        settings = conninfo_to_dict(url)
    except (ProgrammingError, UnicodeError):  # its text quotes the URL
        raise ConfigurationError(_BAD_ADDRESS) from None
    # An unescaped password spills into these, which error messages show.
    host, port, name = (str(settings.get(part, "")) for part in ("host", "port", "dbname"))
    if "@" in host + name or not re.fullmatch(r"[\d,]*", port):
        raise ConfigurationError(_BAD_ADDRESS)
    return settings


def _no_checkpoints(location: str) -> CheckpointError:
    return CheckpointError(f"the database at {location} has no LangGraph checkpoint tables")


@contextmanager
def _failing(location: str, driver_error: type[Exception]) -> Iterator[None]:
    """Names the driver's complaint, also where recovery has left it out."""
    try:
        yield
    except (driver_error, CheckpointError) as error:
        cause = error.__cause__ if isinstance(error, CheckpointError) else error
        if not isinstance(cause, driver_error):
            raise
        reason = str(cause).strip().partition("\n")[0]
        raise CheckpointError(f"cannot use the checkpoints at {location}: {reason}") from error
