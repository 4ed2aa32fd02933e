"""Keeps an index from one search to the next, and changes only what has changed."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from contextsage.search.index import SearchIndex

T = TypeVar("T")

_BYTES_PER_CHARACTER = 4
_BYTES_PER_TEXT = 200


class GrowingIndex:
    """Indexes the text of each item of a list. OS threads take turns with it."""

    def __init__(self) -> None:
        self.size = 0
        """This estimates its bytes."""
        self._lock = threading.Lock()
        self._items: list[Any] = []
        self._index: SearchIndex | None = None

    @contextmanager
    def open(self, items: Sequence[T], render: Callable[[T], str]) -> Iterator[SearchIndex]:
        """Yields the index of the items, which never change. Do nothing slow inside the block."""
        with self._lock:
            index, self._index = self._index, None  # an update that fails must leave none
            if index is None:
                index, self._items = SearchIndex([]), []
            if (new := list(items)) != (old := self._items):
                texts = [
                    index.texts[at]
                    if at < len(old) and (old[at] is one or old[at] == one)
                    else render(one)
                    for at, one in enumerate(new)
                ]
                index.update(texts)
                self.size = _BYTES_PER_CHARACTER * sum(map(len, texts)) + _BYTES_PER_TEXT * len(new)
            self._index, self._items = index, new
            try:
                yield index
            finally:
                index.forget_queries()
