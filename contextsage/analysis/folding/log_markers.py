"""The line that stands for the omitted entries of a log."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice, pairwise

from contextsage.analysis.templates import CALENDAR, VARIABLE

_CLOCK = re.compile(r"\d:\d\d?:\d\S{0,20}|\A\d{4}-\d\d-\d\d (?!\d)")
_NO_DATE = "".join(f"(?<!{name} )" for name in CALENDAR.split("|"))
# An identifier, an address, an amount, or a number that something names. Process IDs and times
# are none.
_VALUE = re.compile(
    r"(?<![\w./-])(?=[\w./-]*?\d)(?:(?=[\w./-]*?[A-Za-z]|\d{1,3}\.\d{1,3}\.\d)|(?<=[$€£¥])"
    rf"|(?<=[A-Za-z][ =#]){_NO_DATE}|(?<=[a-z][ :][ #])|(?<=\":)|(?<=\":[ \"])|(?<=\": \"))"
    r"[\w./-]{1,80}+(?![\w./-]|:\d\d:)",
    re.ASCII,
)
_MORE = "…"
_SAMPLE_VALUES = 3
_LONGEST_WORD = 24
_MOST_RANGES = 3


def marker(line: str, count: int, numbers: str, values: list[str]) -> str:
    """What follows `line`, the one entry that stays."""
    note = f"+{count} similar {numbers}" + (f", with {', '.join(values)}" if values else "")
    if line.startswith(("{", "\ufeff{")):  # JSON Lines stay JSON Lines
        return json.dumps({"_omitted": note}, ensure_ascii=False)
    return f"[{note}]"


def line_numbers(heads: list[int], ends: dict[int, int], first_number: int) -> str:
    """The lines of these entries: exactly if that is short, else from the first to the last."""

    def named(first: int, last: int) -> str:
        start, end = first + first_number, ends.get(last, last + 1) - 1 + first_number
        return str(start) if start == end else f"{start}-{end}"

    gaps = (pair for pair in pairwise(heads) if ends.get(pair[0], pair[0] + 1) != pair[1])
    edges = [heads[0], *chain(*islice(gaps, _MOST_RANGES)), heads[-1]]
    if len(edges) > 2 * _MOST_RANGES:
        return f"among lines {named(heads[0], heads[-1])}"
    ranges = ",".join(map(named, edges[::2], edges[1::2]))
    return f"at line {ranges}" if ranges.isdigit() else f"at lines {ranges}"


def differing_values(entries: Iterable[str], most: int) -> list[str]:
    """The identifiers and numbers in which the later entries differ from the first.

    Of too many, a place with few values goes first: an error code says more than a request's ID.
    """
    first, *others = dict.fromkeys(_CLOCK.split(entry, maxsplit=1)[-1] for entry in entries)
    shown = {value.rstrip(".") for value in _VALUE.findall(first)}
    in_order: dict[str, None] = {}
    places: defaultdict[int, dict[str, None]] = defaultdict(dict)
    for message in others:
        for place, found in enumerate(_VALUE.findall(message)):
            if (value := found.rstrip(".")) not in shown:
                in_order[value] = places[place][value] = None
    if len(in_order) <= most:
        return list(in_order)
    values: dict[str, None] = {}
    for column in sorted(places.values(), key=len):
        if len(values) + len(column) > most:
            values.update(dict.fromkeys(islice(column, _SAMPLE_VALUES)))
            break
        values.update(column)
    return [*values, _MORE]


def other_words(templates: Iterable[str], most: int) -> list[str]:
    """The words of the later templates that the first one lacks."""
    first, *others = map(str.split, templates)
    shown = set(first)
    new = (word for word in chain(*others) if word not in shown and VARIABLE not in word)
    words = list(dict.fromkeys(word.strip("\"',{}") for word in new))
    short = [word for word in words if 0 < len(word) <= _LONGEST_WORD]
    if len(words) <= most and short == words:
        return words
    return [*short[:_SAMPLE_VALUES], _MORE] if short else []
