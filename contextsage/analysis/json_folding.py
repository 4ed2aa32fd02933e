"""Folding JSON to shorter JSON."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from contextsage.analysis.json_spans import TOO_DEEP, documents
from contextsage.analysis.units import ContentKind, Unit


def find_json(text: str, start: int, end: int) -> Iterator[Unit]:
    """The JSON documents."""
    for first, last, value in documents(text, start, end):
        if value is not TOO_DEEP and last - first > 8:
            folded = json.dumps(_folded(value), ensure_ascii=False, default=float)
            shorter = len(folded) < (last - first) // 2
            yield Unit(
                ContentKind.JSON, first, last, last - first > 4000, folded if shorter else None
            )


def _folded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _folded(member) for key, member in value.items()}
    if not isinstance(value, list):
        return value
    keys = list(map(repr, value))
    items = dict(zip(keys, value, strict=True))
    return [
        {"_count": count, "_each": items[key]} if count > 2 else items[key]
        for key, count in Counter(keys).items()
    ]
