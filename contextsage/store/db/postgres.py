"""Runs the store on PostgreSQL. Nothing outlives a transaction, so PgBouncer may pool them."""

import math
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import islice, repeat
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, text
from sqlalchemy.exc import DBAPIError

from contextsage._util.addresses import DatabaseAddress
from contextsage._util.workers import (
    interrupt_if_cancelled,
    is_in_worker,
    report_progress,
    stop_if_cancelled,
)
from contextsage.errors import StoreError
from contextsage.store.db.backend import Backend, Columns

# Every query has an index. A plan that scans a table because it was small when last analyzed
# would make the foreign key checks of one large record quadratic. Joins are written in their best
# order, and seeking another takes longer than running them.
_PLANNING = "SET LOCAL join_collapse_limit = 1; SET LOCAL enable_seqscan = off; SET LOCAL jit = off"
_LOCK = text("SELECT pg_advisory_xact_lock(CAST(:key AS bigint))")
# The server checks a statement's foreign keys at its end, and says nothing meanwhile.
_ROWS_PER_STATEMENT = 5_000
_watches: ContextVar[ExitStack | None] = ContextVar("watches", default=None)


class Postgres(Backend):
    """Connects to a PostgreSQL server through psycopg 3."""

    max_writers = 8

    def __init__(self, address: DatabaseAddress, borrowed: Engine | None = None) -> None:
        super().__init__(borrowed)
        settings = dict(address.server or {})
        user, password, name = (settings.pop(part, None) for part in ("user", "password", "dbname"))
        self._url = URL.create("postgresql+psycopg", user, password, database=name, query=settings)
        self.location = address.location

    def _create_engine(self) -> Engine:
        wait = math.ceil(self.wait_seconds)
        defaults = {
            "connect_timeout": wait,
            "tcp_user_timeout": wait * 1000,
            "keepalives_idle": wait,
            "keepalives_interval": 1,
            "client_encoding": "utf8",
        }
        unset = {name: value for name, value in defaults.items() if name not in self._url.query}
        try:
            engine = create_engine(
                self._url,
                connect_args={**unset, "prepare_threshold": None},
                pool_timeout=wait,
                hide_parameters=True,
            )
        except ImportError as error:
            raise StoreError(
                "PostgreSQL needs psycopg: install ContextSage with its `postgres` extra"
            ) from error
        # Before all others, because SQLAlchemy queries the server on its first connection.
        event.listen(engine, "connect", lambda driver, _: _watch(driver), insert=True)
        return engine

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        with ExitStack() as stack:
            try:
                connection = stack.enter_context(self._begin(write=write))
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                stop_if_cancelled()
                # The server restarted under the pool, which has now dropped its connections.
                connection = stack.enter_context(self._begin(write=write))
            yield connection

    @contextmanager
    def _begin(self, *, write: bool) -> Iterator[Connection]:
        with self._connect() as connection:
            # A write must see what the writer before it committed while it waited for the lock.
            connection.execution_options(
                isolation_level="READ COMMITTED" if write else "REPEATABLE READ"
            )
            with connection.begin():
                wait = f"SET LOCAL lock_timeout = {self.wait_seconds * 1000:.0f}"
                connection.exec_driver_sql(f"{wait}; {_PLANNING}")
                yield connection

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        with ExitStack() as watches:
            watches.callback(_watches.reset, _watches.set(watches))
            # The watches end first, since the pool may give the connection to another at once.
            with self._check_out(self.engine) as connection, watches:
                _watch(connection.connection.driver_connection)
                yield connection

    def lock(self, connection: Connection, key: int) -> None:
        connection.execute(_LOCK, {"key": key})

    def lock_table(self, connection: Connection, table: Table) -> None:
        # Writers queue behind this request, so it must give up well before they do.
        wait = f"SET LOCAL lock_timeout = {self.wait_seconds * 500:.0f}"
        connection.exec_driver_sql(f"{wait}; LOCK TABLE {table.name} IN ACCESS EXCLUSIVE MODE")

    def insert(
        self, connection: Connection, table: Table, record: tuple[int, int], columns: Columns
    ) -> None:
        names = ["thread_key", "sequence", *columns]
        types = [table.c[name].type.compile(connection.dialect).lower() for name in names]
        driver: Any = connection.connection.driver_connection
        statement = f"COPY {table.name} ({', '.join(names)}) FROM STDIN (FORMAT BINARY)"
        rows = zip(*map(repeat, record), *columns.values(), strict=False)
        try:
            for _ in range(0, max(map(len, columns.values())), _ROWS_PER_STATEMENT):
                with driver.cursor() as cursor, cursor.copy(statement) as copy:
                    copy.set_types(types)
                    for row in islice(rows, _ROWS_PER_STATEMENT):
                        copy.write_row(row)
                report_progress()
        except driver.Error as error:
            if driver.closed:
                connection.invalidate(error)
            raise DBAPIError(statement, None, error) from error

    def purge(self) -> bool:
        return False


def _watch(driver: Any) -> None:
    """Cuts the connection if a worker's caller gives up. Nothing else ends a wait for an answer."""
    if not is_in_worker() or (watches := _watches.get()) is None or driver.closed:
        return
    # A copy, because the driver may close its descriptor, whose number is then another file's.
    copy = watches.enter_context(socket.fromfd(driver.fileno(), socket.AF_INET, socket.SOCK_STREAM))

    def cut() -> None:
        with suppress(OSError):
            copy.shutdown(socket.SHUT_RDWR)

    watches.enter_context(interrupt_if_cancelled(cut))
