"""Defines what differs between the two databases."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, Table

Columns = Mapping[str, Sequence[Any]]
"""Maps each column's name to its value in each row. It is empty if there are no rows."""


class Backend(ABC):
    """Connects to one database. An engine that the application handed in is only borrowed."""

    location: str
    """Names the database to people, without credentials."""
    key_file: Path | None = None
    in_memory = False
    upgrades_itself = False
    max_writers = 1
    """This many of a process's compactions may be recorded at once."""
    wait_seconds: float = 5
    """No wait for a lock or a connection lasts longer than this."""

    def __init__(self, borrowed: Engine | None) -> None:
        self._borrowed = borrowed
        self._own: Engine | None = None
        self._process = os.getpid()
        self._creation = threading.Lock()

    @property
    def engine(self) -> Engine:
        """Returns the engine, which is made on first use."""
        if self._borrowed is not None:
            return self._borrowed
        if self._own is None:
            with self._creation:
                if self._own is None:
                    self._own = self._create_engine()
                    weakref.finalize(self, _dispose, self._own, os.getpid())
        elif self._process != os.getpid():
            # The pooled connections are those of the process that this one was forked from.
            self._own.dispose(close=False)
        self._process = os.getpid()
        return self._own

    def close(self) -> None:
        """Closes the connections, each as soon as it is idle. Later calls open new ones."""
        if self._own is not None:
            self.engine.dispose()

    @contextmanager
    def _check_out(self, engine: Engine) -> Iterator[Connection]:
        pool = engine.pool
        try:
            with engine.connect() as connection:
                yield connection
        finally:
            # Closing replaces the pool, and nothing else would empty the old one again.
            if engine is self._own and engine.pool is not pool:
                pool.dispose()

    def is_absent(self) -> bool:
        """Returns whether connecting would create the database."""
        return False

    def tolerate_damage(self, connection: Connection) -> AbstractContextManager[None]:
        """Makes text that is not UTF-8 read with lone surrogates within the block, and not fail."""
        return nullcontext()

    @abstractmethod
    def _create_engine(self) -> Engine: ...

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Connection]:
        """Begins a transaction. A read sees one snapshot, and a write commits on success."""

    @abstractmethod
    def lock(self, connection: Connection, key: int) -> None:
        """Blocks the other writes that lock the same key, until this write ends."""

    @abstractmethod
    def lock_table(self, connection: Connection, table: Table) -> None:
        """Waits for the writes that have read the table, and blocks others until this one ends."""

    @abstractmethod
    def insert(
        self, connection: Connection, table: Table, record: tuple[int, int], columns: Columns
    ) -> None:
        """Inserts rows that have `record`'s thread key and sequence. Other columns are NULL."""

    @abstractmethod
    def purge(self) -> bool:
        """Tries to get deleted rows out of the database's files, and says whether they are."""


def _dispose(engine: Engine, process: int) -> None:
    engine.dispose(close=process == os.getpid())
