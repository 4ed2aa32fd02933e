"""Folding a log to one entry for each template."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from contextsage.analysis.folding.log_markers import (
    differing_values,
    line_numbers,
    marker,
    other_words,
)
from contextsage.analysis.folding.thresholds import BULK_ITEMS, Thresholds
from contextsage.analysis.severity import reports_error
from contextsage.analysis.templates import FIXED, Templates, kindred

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
    joined: bool = False
    """Its entries differ in words too."""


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
    target = max(size * thresholds.log_share, thresholds.log_characters)
    kept: dict[int, list[str]] = {}
    folded = False
    for group in _generalized(log, groups, target, thresholds):
        first, *others = group.heads
        if len(group.heads) >= thresholds.repeats:
            # In a short log, each line may matter as much as an error does in a long one.
            detailed = group.failed or len(rows) < BULK_ITEMS
            values = _differences(log, group, ends, detailed, thresholds.named_values)
            numbers = line_numbers(others, ends, first_number)
            note = marker(log.lines[first], len(others), numbers, values)
            if len(note) < sum(map(len, _entry(log, first, ends))) * len(others):
                kept[first] = [*_entry(log, first, ends), note]
                folded = True
                continue
        kept.update((head, _entry(log, head, ends)) for head in group.heads)
    return [line for head in sorted(kept) for line in kept[head]] if folded else None


def _differences(
    log: Log, group: _Group, ends: dict[int, int], detailed: bool, most: int
) -> list[str]:
    """What the marker says of how the omitted entries differ from the first."""
    values = []
    if group.joined:
        shapes = dict.fromkeys(map(log.shapes.__getitem__, group.heads))
        values += other_words(dict.fromkeys(map(log.templates.__getitem__, shapes)), most)
    if detailed:
        entries = ("\n".join(_entry(log, head, ends)) for head in group.heads)
        values += differing_values(entries, most)
    return values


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
            name = f"{template} {FIXED}{','.join(variant)}" if variant else template
            yield _Group(alike, name if joinable else None, failed)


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
    for group in groups:
        if group.template is not None:
            joinable[group.template] += group.heads
    joined = set()
    for general, family in kindred(joinable, thresholds.variants):
        joined.add(general)
        members = [
            joinable.pop(template) for template in {*family, general} if template in joinable
        ]
        joinable[general] = sorted(chain(*members))
        excess -= sum(map(size, members)) - size(joinable[general])
        if excess <= 0:
            break
    return fixed + [
        _Group(sorted(heads), template, joined=template in joined)
        for template, heads in joinable.items()
    ]
