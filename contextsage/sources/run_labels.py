"""Compares labels with the values that a run left in its checkpoints."""

import re
from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from contextsage.formats.marks import mark_of
from contextsage.sources.state import as_messages

_NUMBER = re.compile(r"-?[0-9]{1,18}")
_PLAIN_NAME = re.compile(r"\w+", re.ASCII)  # SQLite's saver reads other names as paths, or fails
OWN_METADATA = frozenset({"source", "step", "parents"})  # LangGraph writes these over a run's


def list_filters(labels: Mapping[str, str]) -> list[dict[str, Any] | None]:
    """One label narrows a search enough. It is text, but the run may have had a number."""
    plain = [(name, value) for name, value in labels.items() if _PLAIN_NAME.fullmatch(name)]
    if not plain:
        return [None]
    name, value = plain[0]
    return [{name: one} for one in (value, *([int(value)] if _NUMBER.fullmatch(value) else []))]


def contradicts(saved: CheckpointTuple, labels: Mapping[str, str], messages_key: str) -> bool:
    """Tells whether the run, or one that made a summary, had another value for a label."""
    run: Mapping[str, Any] = {k: v for k, v in saved.metadata.items() if k not in OWN_METADATA}
    marks = map(mark_of, as_messages(saved.checkpoint["channel_values"].get(messages_key)))
    return any(
        str(values.get(name, value)) != value
        for values in (run, *(mark.labels for mark in marks if mark))
        for name, value in labels.items()
    )


def has_labels(metadata: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
    """Tells whether a run had all the labels."""
    return all(name in metadata and str(metadata[name]) == labels[name] for name in labels)
