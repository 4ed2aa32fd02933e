"""Folding a log to one entry for each template."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

from contextsage.analysis.severity import reports_error
from contextsage.analysis.templates import CALENDAR, Templates, kindred
from contextsage.analysis.thresholds import Thresholds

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
_CLOCK = re.compile(r"\d:\d\d?:\d\S{0,20}")
_NO_DATE = "".join(f"(?<!{name} )" for name in CALENDAR.split("|"))
# An identifier, an address, or a number that something names. Process IDs and times are none.
_VALUE = re.compile(
    r"(?<![\w./-])(?=[\w./-]*?\d)(?:(?=[\w./-]*?[A-Za-z]|\d{1,3}\.\d{1,3}\.\d)"
    rf"|(?<=[A-Za-z][ =#]){_NO_DATE}|(?<=[a-z][ :][ #])|(?<=\":)|(?<=\":[ \"])|(?<=\": \"))"
    r"[\w./-]{1,80}+(?![\w./-]|:\d\d:)",
    re.ASCII,
)
_SAMPLE_VALUES = 3
_MOST_RANGES = 3
_MARKER_SIZE = 30


class Log(NamedTuple):
    """Lines, some of which belong to logs."""

    lines: list[str]
    shapes: list[str]
    kinds: str
    """A letter for each line. An entry begins at each "E"; "X" is part of a stack trace."""
    templates: Templates


class _Group(NamedTuple):
    """The entries of one template."""

    heads: list[int]
    """The first line of each."""
    template: str | None
    """None if it may not be joined with others: an error, or one told apart by more than words."""
    failed: bool = False


def folded_log(
    log: Log, rows: range, first_number: int, thresholds: Thresholds
) -> list[str] | None:
    """The lines that stand for `rows`, or None if nothing repeats."""
    ends = {
        run.start(): run.end()
        for run in re.compile("E[^E]+").finditer(log.kinds, rows.start, rows.stop)
    }
    size = sum(map(len, log.lines[rows.start : rows.stop]))
    groups = list(_groups(log, rows, ends))
    groups = _generalized(log, groups, size * thresholds.log_share, thresholds)
    kept: dict[int, list[str]] = {}
    folded = False
    for group in groups:
        first, *others = group.heads
        if len(group.heads) >= thresholds.repeats:
            values = (
                _values(log, group.heads, ends, thresholds.error_values) if group.failed else []
            )
            marker = _marker(
                log.lines[first], _numbers(others, ends, first_number), len(others), values
            )
            if len(marker) < len(log.lines[first]) * len(others) or first in ends:
                kept[first] = [*_entry(log, first, ends), marker]
                folded = True
                continue
        kept.update((head, _entry(log, head, ends)) for head in group.heads)
    return [line for head in sorted(kept) for line in kept[head]] if folded else None


def _entry(log: Log, head: int, ends: dict[int, int]) -> list[str]:
    return log.lines[head : ends.get(head, head + 1)]


def _groups(log: Log, rows: range, ends: dict[int, int]) -> Iterator[_Group]:
    heads: Iterable[int] = [at for at in rows if log.kinds[at] == "E"] if ends else rows
    by_template: defaultdict[str, list[int]] = defaultdict(list)
    templates, shapes = log.templates, log.shapes
    for head in heads:
        by_template[templates[shapes[head]]].append(head)
    for template, members in by_template.items():
        variants: dict[tuple[str, ...], list[int]] = {(): members}
        has_outcome = _OUTCOME.search(log.lines[members[0]])
        if ends or has_outcome:
            variants = defaultdict(list)
            for head in members:
                outcome = _outcome(log.lines[head]) if has_outcome else ()
                variants[(*outcome, *_continuation(log, head, ends))].append(head)
        for variant, alike in variants.items():
            failed = reports_error("\n".join(_entry(log, alike[0], ends)))
            joinable = not failed and not (variant and alike[0] in ends)
            yield _Group(alike, " ".join([template, *variant]) if joinable else None, failed)


def _outcome(line: str) -> list[str]:
    return [
        code if 0 < len(code) <= _LONGEST_CODE else str(not (before + after).strip("0"))
        for code, before, after in _OUTCOME.findall(line)
    ]


def _continuation(log: Log, head: int, ends: dict[int, int]) -> Iterator[str]:
    """Frames count with their line numbers, since those tell one stack trace from another."""
    for at in range(head + 1, ends.get(head, 0)):
        if log.kinds[at] == "X" and (frame := FRAME.search(log.lines[at])):
            yield log.lines[at][frame.start() :]
        elif log.kinds[at] != "B":
            yield log.templates[log.shapes[at]]
            yield from _outcome(log.lines[at])


def _generalized(
    log: Log, groups: list[_Group], target: float, thresholds: Thresholds
) -> list[_Group]:
    """Joins templates, the surest first, until the log is small enough."""

    def size(heads: list[int]) -> int:
        line = len(log.lines[heads[0]])
        return line * len(heads) if len(heads) < thresholds.repeats else line + _MARKER_SIZE

    excess = sum(size(group.heads) for group in groups) - target
    if excess <= 0 or thresholds.log_share >= 1:
        return groups
    fixed = [group for group in groups if group.template is None]
    joinable: defaultdict[str, list[int]] = defaultdict(list)
    for heads, template, _ in groups:
        if template is not None:
            joinable[template] += heads
    for general, family in kindred(joinable, thresholds.variants):
        members = [
            joinable.pop(template) for template in {*family, general} if template in joinable
        ]
        joinable[general] = sorted(chain(*members))
        excess -= sum(map(size, members)) - size(joinable[general])
        if excess <= 0:
            break
    return fixed + [_Group(sorted(heads), None) for heads in joinable.values()]


def _values(log: Log, heads: list[int], ends: dict[int, int], most: int) -> list[str]:
    """The identifiers and numbers in which the later entries differ from the first."""

    def message(head: int) -> str:
        return _CLOCK.split("\n".join(_entry(log, head, ends)), maxsplit=1)[-1]

    shown = set(_VALUE.findall(message(heads[0])))
    values: dict[str, None] = {}
    for text in dict.fromkeys(map(message, heads)):
        values.update((one.rstrip("."), None) for one in _VALUE.findall(text) if one not in shown)
        if len(values) > most:
            return [*islice(values, _SAMPLE_VALUES), "…"]
    return list(values)


def _numbers(heads: list[int], ends: dict[int, int], first_number: int) -> str:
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


def _marker(line: str, numbers: str, count: int, values: list[str]) -> str:
    note = f"+{count} similar {numbers}" + (f", with {', '.join(values)}" if values else "")
    if line.startswith("{"):  # JSON Lines stay JSON Lines
        return json.dumps({"_omitted": note}, ensure_ascii=False)
    return f"[{note}]"
