"""Turns the labels that a caller gives into the text that records hold."""

import re
from collections.abc import Mapping
from enum import Enum
from uuid import UUID

from contextsage.errors import ConfigurationError

# A label must fit into an entry of PostgreSQL's index, even at four bytes a character.
MAX_LABELS = 16
MAX_LABEL_NAME = 64
MAX_LABEL_VALUE = 256

LabelValue = str | int | UUID | Enum
Labels = Mapping[str, LabelValue]

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def read_labels(given: object) -> dict[str, str]:
    """Checks the labels, and spells each value as text. No error quotes a value."""
    if not isinstance(given, Mapping):
        raise ConfigurationError(f"labels must map names to values, not be {type(given).__name__}")
    if len(given) > MAX_LABELS:
        raise ConfigurationError(f"there are {len(given)} labels, and the limit is {MAX_LABELS}")
    return {check_label_name(name): _read_value(name, value) for name, value in given.items()}


def check_label_name(name: object) -> str:
    """Returns the name if a label may have it."""
    if not isinstance(name, str) or not 0 < len(name) <= MAX_LABEL_NAME or _UNSTORABLE.search(name):
        raise ConfigurationError(f"a label's name must be text of 1 to {MAX_LABEL_NAME} characters")
    return name


def _read_value(name: str, value: object) -> str:
    if isinstance(value, Enum):
        value = value.value
    if not isinstance(value, str | int | UUID):
        kind = type(value).__name__
        raise ConfigurationError(f"the label {name!r} must be a str, an int or a UUID, not {kind}")
    if len(text := str(value)) > MAX_LABEL_VALUE:
        raise ConfigurationError(f"the label {name!r} is longer than {MAX_LABEL_VALUE} characters")
    if _UNSTORABLE.search(text):
        raise ConfigurationError(f"the label {name!r} has a NUL character or a lone surrogate")
    return text
