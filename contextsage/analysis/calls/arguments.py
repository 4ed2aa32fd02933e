"""Writes a tool's name with the arguments that identify a call to it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from contextsage.analysis.calls.call import Call
from contextsage.analysis.calls.details import show_key, show_scalar
from contextsage.analysis.calls.effects import COMMAND_KEYS, QUERY_KEYS, Effect
from contextsage.analysis.text.brevity import CUT, cut_at, enquote, flatten

_Argument = tuple[str, str]
"""It is a key and a value. A command line or a path needs no key."""

_LONGEST_COMMAND = 140
_LONGEST_ARGUMENT = 80
_LONGEST_TOKEN = 200
_MOST_ARGUMENTS = 16
_MOST_ITEMS = 12
_DEEPEST = 3
_FEW_ARGUMENTS = 4
_LONGEST_QUERY = 240
# These say how a tool should run, and not what it should act on.
_RUN_OPTION = re.compile(
    r"timeout\w*|verbose|(?:output|response)_(?:mode|format)|replace_all|run_in_background"
    r"|active_?form|explanation|confirm(?:ed)?",
    re.IGNORECASE,
)
# In a change, a word such as `limit` may be the very thing that is set.
OPTION = re.compile(
    rf"{_RUN_OPTION.pattern}|-\w{{1,2}}|limit|offset|head_limit|top_k|page_size|per_page|context"
    r"|(?:max|num|n)_(?:results|lines|tokens)|(?:start|end)_line|view_range|case_sensitive|block",
    re.IGNORECASE,
)
_SHELL_NOISE = re.compile(r"\Acd \S+ && | 2>&1| 2>/dev/null")


def write_calls(calls: Sequence[Call]) -> str:
    """Writes calls to one tool as one, with the arguments that they share first."""
    times: Counter[tuple[_Argument, ...]] = Counter()
    for call in calls:
        times[tuple(_list_arguments(call))] += call.times
    first, *others = times
    shared = [one for one in first if others and all(one in its for its in others)]
    spread = Counter(key for key, _ in set(chain.from_iterable(times))) if others else Counter()
    # Calls that differ only in their most varied argument share the rest, as in `size=S|M|L`.
    variants: dict[object, tuple[str, list[str]]] = {}
    group: object = None
    for position, (arguments, count) in enumerate(times.items()):
        own = [one for one in arguments if one not in shared] or [("", "-" * bool(others))]
        *before, (key, value) = sorted(own, key=lambda one: spread[one[0]])
        start = _join([*before, (key, "")])
        if not (key and group in variants and variants[group][0] == start):
            # Only look-ups may change places.
            group = start if key and calls[0].effect is Effect.LOOKUP else position
        values = variants.setdefault(group, (start, []))[1]
        values.append(f"{value} {count} times".strip() if count > 1 else value)
    rest = " | ".join(start + "|".join(values) for start, values in variants.values())
    inner = ("; " if len(variants) > 1 else ", ").join(filter(None, [_join(shared), rest]))
    return f"{cut_at(flatten(calls[0].name), _LONGEST_ARGUMENT)}({inner})"


def strip_command(command: str) -> str:
    """Takes out of a command line what only says where it runs and where its errors go."""
    return _SHELL_NOISE.sub("", command)


def list_targets(call: Call) -> list[_Argument]:
    """Lists the names beside a command line, such as its host, which say where it runs."""
    return [
        (show_key(key), _show_argument(value))
        for key, value in call.arguments.items()
        if isinstance(value, str) and value and " " not in value
        if not (key in COMMAND_KEYS or key == "description" or OPTION.fullmatch(key))
    ][:_FEW_ARGUMENTS]


def list_leaves(arguments: Mapping[str, Any], depth: int = 0) -> Iterator[_Argument]:
    """Lists each key, however deep, with its value as it is shown."""
    for key, value in arguments.items():
        items = value if isinstance(value, list | tuple) else [value]
        size = _LONGEST_QUERY if key in QUERY_KEYS else _LONGEST_ARGUMENT
        plain = [
            _show_argument(one, size)
            for one in items[:_MOST_ITEMS]
            if not isinstance(one, dict | list)
        ]
        if text := " ".join(filter(None, plain)):
            yield show_key(key), text + f" {CUT}" * (len(items) > _MOST_ITEMS)
        for item in items[:_MOST_ARGUMENTS] if depth < _DEEPEST else ():
            if isinstance(item, dict):
                yield from list_leaves(item, depth + 1)


def _join(arguments: Iterable[_Argument]) -> str:
    return ", ".join(f"{key}={value}" if key else value for key, value in arguments)


def _list_arguments(call: Call) -> list[_Argument]:
    if call.command:
        command = call.command if call.effect is Effect.CHANGE else strip_command(call.command)
        first, _, rest = command.partition("\n")
        shown = f"{first[: _LONGEST_COMMAND * 4]} {CUT}" if rest else first[: _LONGEST_COMMAND * 4]
        return [("", enquote(cut_at(flatten(shown), _LONGEST_COMMAND))), *list_targets(call)]
    if path := call.edited_file or call.read_file:
        return [("", _show_argument(path))]
    option = _RUN_OPTION if call.effect is Effect.CHANGE else OPTION
    leaves = [leaf for leaf in list_leaves(call.arguments) if not option.fullmatch(leaf[0])]
    if call.is_question:
        leaves = [leaf for leaf in leaves if leaf[0] == "question"] or leaves[:1]
    if {"title", "subject", "name"} & call.arguments.keys():
        leaves = [leaf for leaf in leaves if leaf[0] != "description"]
    if len(leaves) > _FEW_ARGUMENTS and call.effect is Effect.LOOKUP:
        leaves = [(key, value) for key, value in leaves if value not in ("false", "-1")]
    return leaves[:_MOST_ARGUMENTS] + [("", CUT)] * (len(leaves) > _MOST_ARGUMENTS)


def _show_argument(value: Any, size: int = _LONGEST_ARGUMENT) -> str:
    """The assistant wrote the arguments, so they may say more than a tool's values."""
    if not isinstance(value, str):
        return show_scalar(value)
    flat = flatten(value[: _LONGEST_TOKEN * 2])
    if len(flat) <= _LONGEST_TOKEN and not re.search(r'[\s,;|"()]', flat):
        return flat
    return enquote(cut_at(flat, size))
