"""Writes any value as canonical JSON, however deeply it is nested."""

import json
from collections.abc import Iterator, Mapping
from json.encoder import encode_basestring
from typing import Any

DEEPEST = 100
"""What lies deeper in a call's arguments is read as JSON text."""

_CONTAINERS = (dict, list, tuple)
_encode = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode


def dump_json(value: Any) -> str:
    """Writes `value` without spaces, with sorted keys and unescaped non-ASCII characters."""
    if isinstance(value, str):  # the encoder takes ten times as long to get there
        return encode_basestring(value)
    try:
        return "null" if value is None else _encode(to_json_types(value))
    except RecursionError:
        return "".join(_write_without_recursion(value))


def to_json_types(value: Any) -> Any:
    """Converts `value` recursively to the types that JSON has."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return list(map(to_json_types, value))
    if isinstance(value, (dict, Mapping)):
        return {str(key): to_json_types(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(to_json_types, value), key=_encode)
    return value.hex() if isinstance(value, bytes | bytearray) else str(value)


def limit_depth(value: Any, levels: int = DEEPEST) -> Any:
    """Gives `value` with JSON text for whatever lies under `levels` arrays and objects.

    Recursive code can then read it. A value that is no deeper is not copied.
    """
    if not isinstance(value, _CONTAINERS):
        return value
    if not levels:
        return dump_json(value)
    changed = {
        key: limited
        for key, item in (value.items() if isinstance(value, dict) else enumerate(value))
        if isinstance(item, _CONTAINERS) and (limited := limit_depth(item, levels - 1)) is not item
    }
    if not changed:
        return value
    if isinstance(value, dict):
        return value | changed
    return [changed.get(index, item) for index, item in enumerate(value)]


def _write_without_recursion(value: Any) -> Iterator[str]:
    # The key is a container's identity, so that one which holds itself is noticed.
    unfinished: dict[int, tuple[Iterator[tuple[str, Any]], str]] = {0: (iter([("", value)]), "")}
    while unfinished:
        members, closing = next(reversed(unfinished.values()))
        if (member := next(members, None)) is None:
            unfinished.popitem()
            yield closing
            continue
        prefix, item = member
        if not isinstance(item, (Mapping, list, tuple)):
            yield prefix + _encode(to_json_types(item))
        elif id(item) in unfinished:
            yield prefix + "null"
        else:
            opening, closing = ("{", "}") if isinstance(item, Mapping) else ("[", "]")
            unfinished[id(item)] = _list_members(item), closing
            yield prefix + opening


def _list_members(container: Any) -> Iterator[tuple[str, Any]]:
    """Yields each member with the text that stands before it."""
    if not isinstance(container, Mapping):
        return (("," * bool(at), item) for at, item in enumerate(container))
    named = {str(key): item for key, item in container.items()}
    keys = enumerate(sorted(named))
    return ((f"{',' * bool(at)}{encode_basestring(key)}:", named[key]) for at, key in keys)
