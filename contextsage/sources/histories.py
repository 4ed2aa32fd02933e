"""Spares work on the messages that one snapshot's history shares with the next one's."""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import is_not
from typing import Generic, TypeVar

from langchain_core.messages import BaseMessage

T = TypeVar("T")


def count_shared(first: Sequence[BaseMessage], second: Sequence[BaseMessage]) -> int:
    """Counts the messages at the start of two histories that are the very same objects."""
    return next(compress(count(), map(is_not, first, second)), min(len(first), len(second)))


class HistoryMap(Generic[T]):
    """Applies a function to the messages of each history, but not again to the last one's start."""

    def __init__(self, function: Callable[[BaseMessage], T]) -> None:
        self._function = function
        self._messages: Sequence[BaseMessage] = ()
        self._results: list[T] = []

    def __call__(self, messages: Sequence[BaseMessage]) -> Sequence[T]:
        """Returns the function's result for each of the messages."""
        shared = count_shared(self._messages, messages)
        results = self._results[:shared]
        results += map(self._function, messages[shared:])
        self._messages, self._results = messages, results
        return results
