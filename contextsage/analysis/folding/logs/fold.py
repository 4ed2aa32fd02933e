"""Folds a log to one entry for each template, followed by a marker for the omitted ones.

An entry is a line with its continuation lines, and is known by its head, the index of its first
line. `ends` maps the head of each entry of several lines to the index after its last.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

from contextsage.analysis.folding.thresholds import BULK_ITEMS, Thresholds
from contextsage.analysis.text.log_templates import CALENDAR, FIXED, VARIABLE, group_similar
from contextsage.analysis.text.severity import reports_error

FRAME = re.compile(
    r"(?:^ ?|\t|  )(?:at [^\s(]{1,300}+(?: ?\(| \[as |(?<=\d)$)|File \"[^\"]{1,300}+\", line \d)"
    r"|^\t\S{1,300}\.go:\d"
)

# Numbers that tell one event from another: status codes, and whether a count of errors is zero.
_OUTCOME = re.compile(
    r"(?:HTTP/[\d.]{1,3}|[sS]tatus(?:_?[cC]ode)?|[cC]ode|[eE]rrno|signal|\"level|\brc"
    r"|(?:GET|POST|PUT|PATCH|DELETE) /\S{0,200}+)[\"=: (]{1,4}(-?\d++)(?![.:]\d)"
    r"|(?<![\w.:,/-])(\d{1,9}+) (?:[a-z]{1,12} )?(?i:err|fail)"
    r"|(?i:errors?|failed|failures?)(?:\(s\))?\"?(?: count)? ?[:=] {0,8}(\d)"
)
_LONGEST_CODE = 3
_MARKER_SIZE = 30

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


class LogLines(NamedTuple):
    """Holds classified lines, some of which belong to logs."""

    lines: list[str]
    zeroed_lines: list[str]
    kinds: str
    """It has a letter for each line: an entry begins at "E", and "X" is part of a stack trace."""
    template_of: Callable[[str], str]
    """It gives the template of a zeroed line."""


class _EntryGroup(NamedTuple):
    """Holds the entries that share a template."""

    heads: list[int]
    """These are the indexes of the entries' first lines."""
    template: str | None
    """It is None if the group may not be merged, as with errors and stack traces."""
    failed: bool = False
    joined: bool = False
    """It is true if the group was merged from several, so its entries differ in words too."""


def fold_log(
    log: LogLines, rows: range, first_number: int, thresholds: Thresholds
) -> list[str] | None:
    """Returns the lines that replace `rows`, or None if nothing repeats."""
    ends = {
        run.start(): run.end()
        for run in re.compile("E[^E]+").finditer(log.kinds, rows.start, rows.stop)
    }
    size = sum(map(len, log.lines[rows.start : rows.stop]))
    groups = list(_group_entries(log, rows, ends))
    target = max(size * thresholds.log_share, thresholds.log_characters)
    kept: dict[int, list[str]] = {}
    folded = False
    for group in _merge_groups(log, groups, target, thresholds):
        first, *others = group.heads
        if len(group.heads) >= thresholds.repeats:
            # In a short log, each line may matter as much as an error does in a long one.
            detailed = group.failed or len(rows) < BULK_ITEMS
            values = _list_differences(log, group, ends, detailed, thresholds.named_values)
            numbers = _format_line_numbers(others, ends, first_number)
            note = _format_marker(log.lines[first], len(others), numbers, values)
            if len(note) < sum(map(len, _lines_of(log, first, ends))) * len(others):
                kept[first] = [*_lines_of(log, first, ends), note]
                folded = True
                continue
        kept.update((head, _lines_of(log, head, ends)) for head in group.heads)
    return [line for head in sorted(kept) for line in kept[head]] if folded else None


def _lines_of(log: LogLines, head: int, ends: dict[int, int]) -> list[str]:
    return log.lines[head : ends.get(head, head + 1)]


def _group_entries(log: LogLines, rows: range, ends: dict[int, int]) -> Iterator[_EntryGroup]:
    heads: Iterable[int] = [at for at in rows if log.kinds[at] == "E"] if ends else rows
    by_template: defaultdict[str, list[int]] = defaultdict(list)
    template_of, zeroed_lines = log.template_of, log.zeroed_lines
    for head in heads:
        by_template[template_of(zeroed_lines[head])].append(head)
    for template, members in by_template.items():
        variants: dict[tuple[str, ...], list[int]] = {(): members}
        has_outcome = _OUTCOME.search(log.lines[members[0]])
        if ends or has_outcome:
            variants = defaultdict(list)
            for head in members:
                outcome = _find_outcomes(log.lines[head]) if has_outcome else ()
                variants[(*outcome, *_describe_continuation(log, head, ends))].append(head)
        for variant, alike in variants.items():
            failed = reports_error("\n".join(_lines_of(log, alike[0], ends)))
            joinable = not failed and not (variant and alike[0] in ends)
            name = f"{template} {FIXED}{','.join(variant)}" if variant else template
            yield _EntryGroup(alike, name if joinable else None, failed)


def _find_outcomes(line: str) -> list[str]:
    return [
        code if 0 < len(code) <= _LONGEST_CODE else str(not (before + after).strip("0"))
        for code, before, after in _OUTCOME.findall(line)
    ]


def _describe_continuation(log: LogLines, head: int, ends: dict[int, int]) -> Iterator[str]:
    """Yields what identifies the lines of an entry after its first.

    Frames keep their line numbers, since those tell one stack trace from another.
    """
    for at in range(head + 1, ends.get(head, 0)):
        if log.kinds[at] == "X" and (frame := FRAME.search(log.lines[at])):
            yield log.lines[at][frame.start() :]
        elif log.kinds[at] != "B":
            yield log.template_of(log.zeroed_lines[at])
            yield from _find_outcomes(log.lines[at])


def _merge_groups(
    log: LogLines, groups: list[_EntryGroup], target: float, thresholds: Thresholds
) -> list[_EntryGroup]:
    """Merges groups with similar templates, the surest first, until the log is small enough."""

    def estimate_size(heads: list[int]) -> int:
        line = len(log.lines[heads[0]])
        return line * len(heads) if len(heads) < thresholds.repeats else line + _MARKER_SIZE

    excess = sum(estimate_size(group.heads) for group in groups) - target
    if excess <= 0 or thresholds.log_share >= 1:
        return groups
    fixed = [group for group in groups if group.template is None]
    joinable: defaultdict[str, list[int]] = defaultdict(list)
    for group in groups:
        if group.template is not None:
            joinable[group.template] += group.heads
    joined = set()
    for general, family in group_similar(joinable, thresholds.variants):
        joined.add(general)
        members = [
            joinable.pop(template) for template in {*family, general} if template in joinable
        ]
        joinable[general] = sorted(chain(*members))
        excess -= sum(map(estimate_size, members)) - estimate_size(joinable[general])
        if excess <= 0:
            break
    return fixed + [
        _EntryGroup(sorted(heads), template, joined=template in joined)
        for template, heads in joinable.items()
    ]


def _list_differences(
    log: LogLines, group: _EntryGroup, ends: dict[int, int], detailed: bool, most: int
) -> list[str]:
    """Lists the words and values in which the omitted entries differ from the first."""
    values = []
    if group.joined:
        zeroed_lines = dict.fromkeys(map(log.zeroed_lines.__getitem__, group.heads))
        values += _find_differing_words(dict.fromkeys(map(log.template_of, zeroed_lines)), most)
    if detailed:
        entries = ("\n".join(_lines_of(log, head, ends)) for head in group.heads)
        values += _find_differing_values(entries, most)
    return values


def _find_differing_words(templates: Iterable[str], most: int) -> list[str]:
    """Returns the words of the later templates that the first one lacks."""
    first, *others = map(str.split, templates)
    shown = set(first)
    new = (word for word in chain(*others) if word not in shown and VARIABLE not in word)
    words = list(dict.fromkeys(word.strip("\"',{}") for word in new))
    short = [word for word in words if 0 < len(word) <= _LONGEST_WORD]
    if len(words) <= most and short == words:
        return words
    return [*short[:_SAMPLE_VALUES], _MORE] if short else []


def _find_differing_values(entries: Iterable[str], most: int) -> list[str]:
    """Returns the identifiers and numbers in which the later entries differ from the first.

    If there are too many, the places in the line that have the fewest distinct values go first: an
    error code says more than a request's ID.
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


def _format_line_numbers(heads: list[int], ends: dict[int, int], first_number: int) -> str:
    """Names the entries' lines: exactly if they form few ranges, else by the first and last."""

    def format_range(first: int, last: int) -> str:
        start, end = first + first_number, ends.get(last, last + 1) - 1 + first_number
        return str(start) if start == end else f"{start}-{end}"

    gaps = (pair for pair in pairwise(heads) if ends.get(pair[0], pair[0] + 1) != pair[1])
    edges = [heads[0], *chain(*islice(gaps, _MOST_RANGES)), heads[-1]]
    if len(edges) > 2 * _MOST_RANGES:
        return f"among lines {format_range(heads[0], heads[-1])}"
    ranges = ",".join(map(format_range, edges[::2], edges[1::2]))
    return f"at line {ranges}" if ranges.isdigit() else f"at lines {ranges}"


def _format_marker(line: str, count: int, numbers: str, values: list[str]) -> str:
    """Formats the marker that follows `line`, the one entry of a group that is kept."""
    note = f"+{count} similar {numbers}" + (f", with {', '.join(values)}" if values else "")
    if line.startswith(("{", "\ufeff{")):  # JSON Lines stay JSON Lines
        return json.dumps({"_omitted": note}, ensure_ascii=False)
    return f"[{note}]"
