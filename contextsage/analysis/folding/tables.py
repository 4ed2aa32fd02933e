"""Finds and folds tables: Markdown, SQL clients' output, CSV, TSV and space-aligned columns."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import groupby, pairwise, repeat
from operator import contains, sub
from typing import Any

from contextsage.analysis.folding.blocks import TextLines
from contextsage.analysis.folding.context import FoldContext
from contextsage.analysis.folding.outliers import RecordSelection, select_records
from contextsage.analysis.folding.thresholds import BULK_ITEMS, Thresholds
from contextsage.analysis.types import ContentKind, Unit

_ALIGNED = "  "
_GAP = re.compile(r" {2,}+")
_DIVIDER = re.compile(r"[|│\t]|[;,][^ ]|  ")
_QUOTED = re.compile(r'"[^"]*+"')
_RULE = re.compile(r"(?=.*?(?:--|==|──))[-=+|:─┼├┤ ]++$|\|[-:| ]++$")
_NUMBER = re.compile(r"\n(-?\d{1,30}(?:\.\d{1,30})?)(?![^\n])", re.ASCII)
_HEADING = re.compile(r"[\"']?[^\W\d][^=:;{}]{0,60}|#?")
_CELL_BORDERS = {
    "|": re.compile(r"(?<!\\)\|"),
    "│": re.compile("│"),
    "\t": re.compile("\t"),
    _ALIGNED: _GAP,
}
_FEWEST_LINES = 3

Layout = tuple[str, int]
"""A layout is the divider between the cells of a line, and how often it occurs there."""


def find_tables(context: FoldContext, start: int, end: int) -> Iterator[Unit]:
    """Yields a unit for each run of lines that split into the same columns."""
    if context.text.count("\n", start, end) < _FEWEST_LINES - 1:
        return
    lines = TextLines(context.text, start, end)
    forms, first = context.read_forms(start, end), 0
    for layout, run in groupby(_detect_layouts(forms)):
        rows = range(first, first + len(list(run)))
        first = rows.stop
        if layout and len(rows) >= _FEWEST_LINES:
            table = lines.items[rows.start : rows.stop]
            headed = _is_header(table[0], layout[0])
            if headed or (layout[0] != _ALIGNED and layout[1] >= 2 and len(rows) >= BULK_ITEMS):
                kept = _fold_table(
                    table, forms[rows.start : rows.stop], layout[0], headed, context.thresholds
                )
                yield lines.make_unit(ContentKind.TABLE, rows, len(rows) > BULK_ITEMS, kept)


class TableRows:
    """Tells which lines stand under a table's header. Ask about them in order."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._asked, self._was_under_header = -1, False

    def is_under_header(self, row: int) -> bool:
        """Looks up through the rows of the same layout, at most to the one last asked about."""
        lines, asked = self._lines, self._asked
        first = row
        if layout := _detect_layout(lines[row]):
            while first > max(asked, 0) and _is_row_of(layout, lines[first - 1]):
                first -= 1
        above = (*lines[max(row - 2, 0) : row], *(lines[first : min(first + 2, row)]))
        self._asked = row
        self._was_under_header = (first == asked and self._was_under_header) or any(
            layout and layout == _detect_layout(one) and _is_header(one, layout[0]) for one in above
        )
        return self._was_under_header


def _is_row_of(layout: Layout, line: str) -> bool:
    return _continues_table(layout, line) or _detect_layout(line) == layout


def _detect_layouts(forms: list[str]) -> Iterator[Layout | None]:
    @cache
    def follow(layout: Layout | None, form: str) -> Layout | None:
        line = form.removesuffix("\r")
        return layout if layout and _continues_table(layout, line) else _detect_layout(line)

    layout = None
    for form in forms:
        yield (layout := follow(layout, form))


def _continues_table(layout: Layout, line: str) -> bool:
    """Tells whether `line` belongs to the table above it.

    A row may hold another kind of divider inside a cell, and a horizontal rule has no cells.
    """
    divider, count = layout
    return (divider != _ALIGNED and line.count(divider) == count) or bool(_RULE.match(line))


def _detect_layout(line: str) -> Layout | None:
    if not _DIVIDER.search(line.strip()):
        return None
    bare = _QUOTED.sub("", line) if '"' in line else line
    for divider in "|│":
        if count := line.count(divider) - line.count(f"\\{divider}"):
            return divider, count
    if "\t" in line.strip() and not line.startswith(" "):
        return "\t", line.count("\t")
    if len(_GAP.findall(line.strip())) >= 2:
        return _ALIGNED, 2  # a cell may be empty or overflow, so the count says little
    for divider in ";,":
        # Prose and code put a space after most of them.
        if (count := bare.count(divider)) > bare.count(f"{divider} ") * 2 + bare.endswith(divider):
            return divider, count
    return None


def _split_cells(line: str, divider: str) -> list[str]:
    if divider in _CELL_BORDERS:
        inner = line if divider == "\t" else line.strip().strip(divider)
        return [cell.strip() for cell in _CELL_BORDERS[divider].split(inner)]
    if '"' not in line:
        return line.split(divider)
    hidden = _QUOTED.sub(lambda quoted: quoted[0][1:-1].replace(divider, "\n"), line)
    return [cell.replace("\n", divider) for cell in hidden.split(divider)]


def _is_header(line: str, divider: str) -> bool:
    cells = _split_cells(line.removeprefix("\ufeff"), divider)
    named = sum(bool(_HEADING.fullmatch(cell)) for cell in cells)
    return named == len(cells) or (line.startswith("|") and named * 2 >= len(cells))


def _fold_table(
    table: list[str], forms: list[str], divider: str, headed: bool, thresholds: Thresholds
) -> list[str] | None:
    """Returns the lines that replace `table`, or None if it stays whole."""
    rules = {form for form in set(forms) if _RULE.match(form.removesuffix("\r"))}
    body = [at for at in range(headed, len(table)) if forms[at] not in rules]
    if not body:
        return None
    above, below = table[: body[0]], table[body[-1] + 1 :]
    rows = [table[at] for at in body]
    counts = Counter(rows)
    if len(counts) >= thresholds.records:
        names = _split_cells(table[0].removeprefix("\ufeff"), divider) if headed else []
        columns = _name_columns(names, _split_columns(rows, divider))
        if chosen := select_records(columns, len(rows), thresholds):
            return [
                *above,
                *(rows[at] for at in chosen.kept),
                *below,
                _format_marker(chosen, len(rows)),
            ]
    kept = []
    counted = set()
    for row in rows:
        marker = f"[+{counts[row] - 1} identical rows]"
        if counts[row] < thresholds.repeats or len(marker) >= len(row) * (counts[row] - 1):
            kept.append(row)
        elif row not in counted:
            counted.add(row)
            kept += [row, marker]
    return [*above, *kept, *below] if counted else None


def _split_columns(rows: list[str], divider: str) -> list[list[str]]:
    """Turns rows into columns. Cells past the usual width of a row join its last one."""
    # A list for each row would set off the garbage collector.
    cells: list[str] = []
    ends = []
    for row in rows:
        cells += _split_cells(row, divider)
        ends.append(len(cells))
    widths = list(map(sub, ends, [0, *ends]))
    width = min(Counter(widths).most_common(1)[0][0], 2 * len(cells) // len(rows))
    if widths.count(width) < len(rows):
        ragged, cells, padding = cells, [], [""] * width
        for start, end in pairwise([0, *ends]):
            own = ragged[start:end]
            cells += [*(own + padding)[: width - 1], " ".join(own[width - 1 :])]
    return [cells[at::width] for at in range(width)]


def _name_columns(names: list[str], columns: list[list[str]]) -> dict[str, list[Any]]:
    named: dict[str, list[Any]] = {}
    for at, cells in enumerate(columns):
        name = names[at] if at < len(names) else ""
        named[name if name and name not in named else f"column {at + 1}"] = _parse_cells(cells)
    return named


def _parse_cells(cells: list[str]) -> list[Any]:
    """Gives numbers as integers, or else as the bytes that they were written as."""
    found = _NUMBER.findall("\n".join(["", *cells]))
    if len(found) == len(cells) and all(map(contains, cells, repeat("."))):
        return list(map(str.encode, cells))
    numbers = {
        cell: int(cell) if "." not in cell and str(int(cell)) == cell else cell.encode()
        for cell in set(found)
    }
    return list(map(numbers.get, cells, cells)) if numbers else cells


def _format_marker(chosen: RecordSelection, size: int) -> str:
    notes = [f"+{size - len(chosen.kept)} similar rows"]
    for name, description in chosen.others.items():
        parts = (
            f"{key or 'empty'} {value.decode() if isinstance(value, bytes) else value}"
            for key, value in description.items()
        )
        notes.append(f"{name}: {', '.join(parts)}")
    return f"[{'; '.join(notes)}]"
