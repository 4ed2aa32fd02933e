"""Paging by key: a cursor holds the sort key of the last item, so all pages cost the same."""

import base64
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, tuple_

from contextsage.errors import ConfigurationError
from contextsage.records import Page
from contextsage.store.tables import AnySelect

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_LIMIT = 50
"""The length of a page of a list across threads."""

_LARGEST_LIMIT = 2**62


class Window:
    """The part of one kind of list that a caller asked for."""

    def __init__(
        self, name: str, limit: int | None, cursor: str | None, shape: Sequence[type]
    ) -> None:
        if limit is not None and (type(limit) is not int or limit < 1):
            raise ConfigurationError(f"limit must be a positive integer or None, not {limit!r}")
        self._name = name
        self.limit = limit and min(limit, _LARGEST_LIMIT)
        self.after = None if cursor is None else self._decode(cursor, shape)

    def of(self, query: AnySelect, *order: ColumnElement[Any]) -> AnySelect:
        """The query for the page's rows and one more, which tells whether another page follows."""
        if self.after is not None:
            query = query.where(tuple_(*order) > tuple_(*self.after))
        return query.order_by(*order).limit(self.limit and self.limit + 1)

    def page(
        self,
        rows: Sequence[R],
        key: Callable[[R], Sequence[int | bytes]],
        build: Callable[[Sequence[R]], Sequence[T]],
    ) -> Page[T]:
        """The page that `build` makes of the rows that are within the limit."""
        shown = rows[: self.limit]
        cursor = self._encode(key(shown[-1])) if len(shown) < len(rows) else None
        return Page(build(shown) if shown else (), cursor)

    def _encode(self, key: Sequence[int | bytes]) -> str:
        parts = [part.hex() if isinstance(part, bytes) else part for part in key]
        text = json.dumps([self._name, *parts], separators=(",", ":"))
        return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

    def _decode(self, cursor: str, shape: Sequence[type]) -> list[Any]:
        try:
            _, *parts = json.loads(base64.urlsafe_b64decode(cursor + "=="))
            key: list[Any] = [
                bytes.fromhex(part) if kind is bytes else int(part)
                for kind, part in zip(shape, parts, strict=True)
            ]
            fits = all(-(2**63) <= part < 2**63 for part in key if isinstance(part, int))
            if fits and self._encode(key) == cursor:
                return key
        except (ValueError, TypeError, OverflowError):
            pass
        raise ConfigurationError(f"cursor is not the `next_cursor` of a page of {self._name}")
