"""Tables: Markdown and SQL-client output, CSV and TSV, and columns aligned with spaces."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from contextsage.analysis.folding.lines import Lines
from contextsage.analysis.folding.outliers import Selection, selection
from contextsage.analysis.folding.reading import Reading
from contextsage.analysis.folding.thresholds import BULK_ITEMS, Thresholds
from contextsage.analysis.units import ContentKind, Unit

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
"""What divides the cells of a line, and how many of those it has."""


def find_tables(reading: Reading, start: int, end: int) -> Iterator[Unit]:
    """The runs of lines that divide into the same cells."""
    if reading.text.count("\n", start, end) < _FEWEST_LINES - 1:
        return
    lines = Lines(reading.text, start, end)
    first = 0
    for layout, run in groupby(_layouts(lines.items)):
        rows = range(first, first + len(list(run)))
        first = rows.stop
        if layout and len(rows) >= _FEWEST_LINES:
            table = lines.items[rows.start : rows.stop]
            headed = _is_header(table[0], layout[0])
            if headed or (layout[0] != _ALIGNED and layout[1] >= 2 and len(rows) >= BULK_ITEMS):
                kept = _folded(table, layout[0], headed, reading.thresholds)
                yield lines.unit(ContentKind.TABLE, rows, len(rows) > BULK_ITEMS, kept)


def is_header_of(header: str, row: str) -> bool:
    """Whether `header` names the cells of `row`."""
    layout = _layout(header)
    return layout is not None and layout == _layout(row) and _is_header(header, layout[0])


def _layouts(lines: list[str]) -> Iterator[Layout | None]:
    layout = None
    for line in lines:
        if not (layout and _continues(layout, line)):
            layout = _layout(line)
        yield layout


def _continues(layout: Layout, line: str) -> bool:
    """A row may hold another divider in a cell, and a rule belongs to the table above it."""
    divider, count = layout
    return (divider != _ALIGNED and line.count(divider) == count) or bool(_RULE.match(line))


def _layout(line: str) -> Layout | None:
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


def _cells(line: str, divider: str) -> list[str]:
    if divider in _CELL_BORDERS:
        inner = line if divider == "\t" else line.strip().strip(divider)
        return [cell.strip() for cell in _CELL_BORDERS[divider].split(inner)]
    if '"' not in line:
        return line.split(divider)
    hidden = _QUOTED.sub(lambda quoted: quoted[0][1:-1].replace(divider, "\n"), line)
    return [cell.replace("\n", divider) for cell in hidden.split(divider)]


def _is_header(line: str, divider: str) -> bool:
    cells = _cells(line.removeprefix("\ufeff"), divider)
    named = sum(bool(_HEADING.fullmatch(cell)) for cell in cells)
    return named == len(cells) or (line.startswith("|") and named * 2 >= len(cells))


def _folded(
    table: list[str], divider: str, headed: bool, thresholds: Thresholds
) -> list[str] | None:
    body = [at for at in range(headed, len(table)) if not _RULE.match(table[at])]
    if not body:
        return None
    above, below = table[: body[0]], table[body[-1] + 1 :]
    rows = [table[at] for at in body]
    counts = Counter(rows)
    if len(counts) >= thresholds.records:
        names = _cells(table[0].removeprefix("\ufeff"), divider) if headed else []
        columns = _columns(names, [_cells(row, divider) for row in rows])
        if chosen := selection(columns, len(rows), thresholds):
            return [*above, *(rows[at] for at in chosen.kept), *below, _marker(chosen, len(rows))]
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


def _columns(names: list[str], rows: list[list[str]]) -> dict[str, list[Any]]:
    """Cells past the usual width of a row go into its last one."""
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
        values = {cell: _value(cell) for cell in set(cells)}
        columns[name] = list(map(values.__getitem__, cells))
    return columns


def _value(cell: str) -> str | int | bytes:
    if not cell.isascii() or not _NUMBER.fullmatch(cell):
        return cell
    return int(cell) if "." not in cell and str(int(cell)) == cell else cell.encode()


def _marker(chosen: Selection, size: int) -> str:
    notes = [f"+{size - len(chosen.kept)} similar rows"]
    for name, description in chosen.others.items():
        parts = (
            f"{key or 'empty'} {value.decode() if isinstance(value, bytes) else value}"
            for key, value in description.items()
        )
        notes.append(f"{name}: {', '.join(parts)}")
    return f"[{'; '.join(notes)}]"
