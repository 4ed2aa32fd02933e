"""Lets a walk through a tree take back what it learned on one branch."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Journal:
    """Makes changes to dicts, and can undo them. Its length marks a moment to go back to."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def __len__(self) -> int:
        return len(self._undo)

    def put(self, mapping: dict[K, V], key: K, value: V) -> None:
        """Sets `mapping[key]`."""
        if key in mapping:
            self._undo.append(partial(mapping.__setitem__, key, mapping[key]))
        else:
            self._undo.append(partial(mapping.__delitem__, key))
        mapping[key] = value

    def rewind(self, length: int) -> None:
        """Undoes all but the first `length` changes."""
        while len(self._undo) > length:
            self._undo.pop()()
