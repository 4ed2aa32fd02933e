"""Runs the store on SQLite, in one file with one writer at a time."""

import os
import random
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    NullPool,
    QueuePool,
    StaticPool,
    Table,
    create_engine,
)

from contextsage._util.sqlite_files import make_folder, purge_deleted_rows, sqlite_uri
from contextsage._util.workers import report_progress, stop_if_cancelled
from contextsage.store.db.backend import Backend, Columns

_CACHE_KIB = 32_000
_ROWS_PER_STATEMENT = 50


class SQLite(Backend):
    """Connects to a database in the file `path`, or in memory."""

    upgrades_itself = True

    def __init__(
        self, path: Path | None, borrowed: Engine | None = None, *, read_only: bool = False
    ) -> None:
        super().__init__(borrowed)
        self._path = path
        self._read_only = read_only
        self._inode: int | None = None
        self.location = str(path or ":memory:")
        self.key_file = Path(f"{path}.key") if path else None
        self.in_memory = path is None
        # A database in memory is one connection, which threads must take turns on.
        self._turn = threading.RLock() if path is None else nullcontext()

    def is_absent(self) -> bool:
        if self._path is None:
            return False
        # In this order, so that a file which another thread makes meanwhile does not seem deleted.
        opened, inode = self._inode, _inode_of(self._path)
        if opened not in (None, inode):
            # Pooled connections would go on writing to a file that was deleted or replaced.
            self._inode = None
            self.close()
        return inode is None

    @contextmanager
    def tolerate_damage(self, connection: Connection) -> Iterator[None]:
        driver = _driver(connection)
        before = driver.text_factory
        driver.text_factory = lambda data: data.decode("utf-8", "surrogateescape")
        try:
            yield
        finally:
            driver.text_factory = before

    def _create_engine(self) -> Engine:
        if self._path is None:
            return _engine(":memory:", poolclass=StaticPool)
        _POOLED.add(self)
        uri = sqlite_uri(self._path, "mode=ro" if self._read_only else "")
        return _engine(uri, poolclass=QueuePool, max_overflow=-1)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        if write and self._path and not self._read_only and self.is_absent():
            make_folder(self._path.parent)
        with self._connect(write=write) as (connection, driver), connection.begin():
            if driver.in_transaction:  # the application's engine began one, of the wrong sort
                driver.execute("ROLLBACK")
            if not write:
                driver.execute("BEGIN")
            else:
                if self._borrowed is None and not _pragma(driver, "page_count"):
                    _execute_when_free(driver, "PRAGMA journal_mode = WAL", self.wait_seconds)
                _execute_when_free(driver, "BEGIN IMMEDIATE", self.wait_seconds)
            yield connection

    def lock(self, connection: Connection, key: int) -> None:
        """Does nothing, because a write already locks the whole database."""

    def lock_table(self, connection: Connection, table: Table) -> None:
        """Does nothing, for the same reason."""

    def insert(
        self, connection: Connection, table: Table, record: tuple[int, int], columns: Columns
    ) -> None:
        # Three things make this fast: many rows a statement; bytearrays, for which the driver
        # seeks no adapter; and OR FAIL, which spares SQLite a journal for each statement.
        width = len(columns)
        values: list[Any] = [None] * sum(map(len, columns.values()))
        for offset, (name, column) in enumerate(columns.items()):
            is_bytes = type(column[0]) is bytes and not table.c[name].nullable
            values[offset::width] = map(bytearray, column) if is_bytes else column
        names = ", ".join(["thread_key", "sequence", *columns])
        prefix = f"INSERT OR FAIL INTO {table.name} ({names}) VALUES "
        done = 0
        for rows in (_ROWS_PER_STATEMENT, 1):
            step = rows * width
            starts = range(done, len(values) - step + 1, step)
            if starts:
                _driver(connection).executemany(
                    prefix + ",".join([f"(?1,?2{',?' * width})"] * rows),
                    _split_values(record, values, starts),
                )
                done = starts[-1] + step

    def purge(self) -> bool:
        with self._connect(write=True) as (_, driver):
            return purge_deleted_rows(driver)

    @contextmanager
    def _connect(self, *, write: bool) -> Iterator[tuple[Connection, sqlite3.Connection]]:
        engine = self.engine
        if not write and self._borrowed is None and self._path and _is_sealed(self._path):
            engine = _engine(sqlite_uri(self._path, "immutable=1"), poolclass=NullPool)
        with self._turn, self._check_out(engine) as connection:
            if self._path and self._inode is None:
                self._inode = _inode_of(self._path)
            driver = _driver(connection)
            with _busy_timeout(driver, self.wait_seconds):
                yield connection, driver


_POOLED: weakref.WeakSet[SQLite] = weakref.WeakSet()


def _close_before_fork() -> None:
    """Closes the pools, as a child that inherits one believes that it holds the file locks."""
    for backend in list(_POOLED):
        backend.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_before_fork)


def _engine(uri: str, **pool: Any) -> Engine:
    def connect() -> sqlite3.Connection:
        driver = sqlite3.connect(
            uri, uri=True, timeout=Backend.wait_seconds, check_same_thread=False
        )
        try:
            driver.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        except sqlite3.Error:
            driver.close()
            raise
        return driver

    return create_engine(URL.create("sqlite"), creator=connect, hide_parameters=True, **pool)


def _split_values(
    record: tuple[int, int], values: list[Any], starts: range
) -> Iterator[tuple[Any, ...]]:
    for start in starts:
        yield (*record, *values[start : start + starts.step])
        report_progress()


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def _pragma(driver: sqlite3.Connection, name: str) -> Any:
    return driver.execute(f"PRAGMA {name}").fetchall()[0][0]


def _inode_of(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _is_sealed(path: Path) -> bool:
    """Tells whether the file is whole, in a folder where SQLite cannot make its side files."""
    if os.access(path.parent, os.W_OK):
        return False
    return not any(Path(f"{path}-{side}").exists() for side in ("wal", "journal"))


@contextmanager
def _busy_timeout(driver: sqlite3.Connection, seconds: float) -> Iterator[None]:
    before = _pragma(driver, "busy_timeout")
    _pragma(driver, f"busy_timeout = {seconds * 1000:.0f}")
    try:
        yield
    finally:
        _pragma(driver, f"busy_timeout = {before}")


def _execute_when_free(driver: sqlite3.Connection, statement: str, seconds: float) -> None:
    """Retries a statement until the database is free.

    SQLite's own wait looks ever less often, so busy writers starve the one that came first.
    """
    deadline = time.monotonic() + seconds
    with _busy_timeout(driver, 0):
        while True:
            try:
                driver.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                if not busy or time.monotonic() > deadline:
                    raise
            stop_if_cancelled()
            time.sleep(random.SystemRandom().uniform(0.001, 0.005))
