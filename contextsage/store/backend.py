"""What differs between the two databases."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, Table

Columns = Sequence[Sequence[Any]]
"""Rows, given column by column."""


class Backend(ABC):
    """One database. An engine that the application handed in is only borrowed."""

    location: str
    """Names the database to people, without credentials."""
    key_file: Path | None = None
    in_memory = False
    upgrades_itself = False
    wait_seconds: float = 5
    """The longest wait for a lock or a connection."""

    def __init__(self, borrowed: Engine | None) -> None:
        self._borrowed = borrowed
        self._own: Engine | None = None
        self._process = os.getpid()
        self._creation = threading.Lock()

    @property
    def engine(self) -> Engine:
        """The engine, made on first use."""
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
        """Closes the idle connections. Later calls open new ones."""
        if self._own is not None:
            self.engine.dispose()

    def is_absent(self) -> bool:
        """Whether connecting would create the database."""
        return False

    def tolerating_damage(self, connection: Connection) -> AbstractContextManager[None]:
        """Meanwhile, text that is not UTF-8 is read with lone surrogates, and is no error."""
        return nullcontext()

    @abstractmethod
    def _create_engine(self) -> Engine: ...

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Connection]:
        """A read sees one snapshot. A write commits when the block ends without an error."""

    @abstractmethod
    def lock(self, connection: Connection, key: int) -> None:
        """Until this write ends, keeps out the other writes that lock the same key."""

    @abstractmethod
    def insert(
        self, connection: Connection, table: Table, record: tuple[int, int], columns: Columns
    ) -> None:
        """Adds many rows that begin with `record`'s thread key and sequence."""

    @abstractmethod
    def purge(self) -> bool:
        """Tries to get deleted rows out of the database's files, and says whether they are."""


def _dispose(engine: Engine, process: int) -> None:
    engine.dispose(close=process == os.getpid())
