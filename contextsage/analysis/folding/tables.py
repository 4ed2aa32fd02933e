"""Finds and folds tables: Markdown, SQL clients' output, CSV, TSV and space-aligned columns."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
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
_NUMBER = re.compile(r"-?\d{1,30}(?:\.\d{1,30})?")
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
    first = 0
    for layout, run in groupby(_detect_layouts(lines.items)):
        rows = range(first, first + len(list(run)))
        first = rows.stop
        if layout and len(rows) >= _FEWEST_LINES:
            table = lines.items[rows.start : rows.stop]
            headed = _is_header(table[0], layout[0])
            if headed or (layout[0] != _ALIGNED and layout[1] >= 2 and len(rows) >= BULK_ITEMS):
                kept = _fold_table(table, layout[0], headed, context.thresholds)
                yield lines.make_unit(ContentKind.TABLE, rows, len(rows) > BULK_ITEMS, kept)


def is_header_of(header: str, row: str) -> bool:
    """Tells whether `header` names the cells of `row`."""
    layout = _detect_layout(header)
    return layout is not None and layout == _detect_layout(row) and _is_header(header, layout[0])


def _detect_layouts(lines: list[str]) -> Iterator[Layout | None]:
    layout = None
    for line in lines:
        if not (layout and _continues_table(layout, line)):
            layout = _detect_layout(line)
        yield layout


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
    table: list[str], divider: str, headed: bool, thresholds: Thresholds
) -> list[str] | None:
    """Returns the lines that replace `table`, or None if it stays whole."""
    body = [at for at in range(headed, len(table)) if not _RULE.match(table[at])]
    if not body:
        return None
    above, below = table[: body[0]], table[body[-1] + 1 :]
    rows = [table[at] for at in body]
    counts = Counter(rows)
    if len(counts) >= thresholds.records:
        names = _split_cells(table[0].removeprefix("\ufeff"), divider) if headed else []
        columns = _build_columns(names, [_split_cells(row, divider) for row in rows])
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


def _build_columns(names: list[str], rows: list[list[str]]) -> dict[str, list[Any]]:
    """Turns rows into named columns. Cells past the usual width of a row join its last one."""
    width = Counter(map(len, rows)).most_common(1)[0][0]
    width = min(width, 2 * sum(map(len, rows)) // len(rows))
    padding = [""] * width
    fitted = (
        row if len(row) == width else [*(row + padding)[: width - 1], " ".join(row[width - 1 :])]
        for row in rows
    )
    columns: dict[str, list[Any]] = {}
    for at, cells in enumerate(zip(*fitted, strict=True)):
        name = names[at] if at < len(names) else ""
        name = name if name and name not in columns else f"column {at + 1}"
        values = {cell: _parse_cell(cell) for cell in set(cells)}
        columns[name] = list(map(values.__getitem__, cells))
    return columns


def _parse_cell(cell: str) -> str | int | bytes:
    if not cell.isascii() or not _NUMBER.fullmatch(cell):
        return cell
    return int(cell) if "." not in cell and str(int(cell)) == cell else cell.encode()


def _format_marker(chosen: RecordSelection, size: int) -> str:
    notes = [f"+{size - len(chosen.kept)} similar rows"]
    for name, description in chosen.others.items():
        parts = (
            f"{key or 'empty'} {value.decode() if isinstance(value, bytes) else value}"
            for key, value in description.items()
        )
        notes.append(f"{name}: {', '.join(parts)}")
    return f"[{'; '.join(notes)}]"
