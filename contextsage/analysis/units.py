"""The stretches that a message's text divides into."""

from enum import StrEnum
from typing import NamedTuple

from contextsage.records import Limit


class Policy(StrEnum):
    """How much detail folding gives up, and how much room the facts get."""

    BALANCED = "balanced"
    MAXIMUM_PRESERVATION = "maximum_preservation"
    MAXIMUM_COMPRESSION = "maximum_compression"


class ContentKind(StrEnum):
    """What a unit holds."""

    TEXT = "text"
    LOG = "log"
    JSON = "json"
    TABLE = "table"
    CODE = "code"
    CUSTOM = "custom"  # read by a user's own parser


class Unit(NamedTuple):
    """A stretch of one kind. A text's units are in order and cover it without gaps."""

    kind: ContentKind
    start: int
    end: int
    bulk: bool = False
    """A long log, array or table, where timestamps and small numbers are noise."""
    replacement: str | None = None
    """The shorter text that stands for it, if it was folded."""
    values: tuple[str, ...] = ()
    """Must-keep values that a user's parser named."""


class Folded(NamedTuple):
    """A text with its repetitive units shortened."""

    text: str
    units: tuple[Unit, ...]
    """Their spans point into the original text."""
    skipped: frozenset[Limit] = frozenset()
