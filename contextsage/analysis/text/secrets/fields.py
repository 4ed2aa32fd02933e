"""Recognizes a secret among a call's arguments, where each value's two ends are known."""

from collections.abc import Iterator, Mapping
from typing import Any

from contextsage.analysis.text.secrets.labels import read_name
from contextsage.analysis.text.secrets.places import NAMED_KEYS, NAMING_KEYS
from contextsage.analysis.text.secrets.spans import Secret
from contextsage.analysis.text.secrets.values import Bond, judge_value

_LONGEST_NAME = 100
_LONGEST_VALUE = 4_096


def name_fields(fields: Mapping[Any, Any], outer: str) -> Iterator[tuple[Any, str, Any]]:
    """Yields each key, the name that says what its value is, and the value.

    A form or a list of settings names its `value` in another field, or by the `outer` key.
    """
    for key, value in fields.items():
        name = str(key)[-_LONGEST_NAME:]
        if name.lower() in NAMED_KEYS:
            others = (one for its, one in fields.items() if str(its).lower() in NAMING_KEYS)
            names = (one[-_LONGEST_NAME:] for one in (*others, outer) if isinstance(one, str))
            name = next(filter(read_name, names), name)
        yield key, name, value


def judge_field(name: str, value: object) -> Secret | None:
    """Gives the whole of the value's text as a secret, if the field's name makes it one."""
    if not (label := read_name(name[-_LONGEST_NAME:])):
        return None
    if isinstance(value, bool) or not isinstance(value, str | int):
        return None
    if (len(value) if isinstance(value, str) else value.bit_length()) > _LONGEST_VALUE:
        return None
    return judge_value(label, text := str(value), 0, len(text), Bond.SET)
