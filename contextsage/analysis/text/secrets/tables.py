"""Finds the cells under a column's name in CSV, TSV, Markdown and aligned text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from contextsage.analysis.text.secrets.labels import Label, read_name
from contextsage.analysis.text.secrets.spans import Secret
from contextsage.analysis.text.secrets.values import Bond, judge_value

_LONGEST_ROW = 4_000
_DELIMITERS = ("|", "│", "\t", "\\t", ",", ";", "  ")
_BESIDE_A_CELL = re.compile(r"""["'`*]{0,2}(?: ?[|│\t,;]|\\[tn"]|  |\r?\n| \r?\n)""")
_HEADER_START = re.compile(r'.*(?:\\n|":"|: "?|\A"(?=[^"]*\Z))', re.DOTALL)
# A table inside a JSON string has escaped line breaks, and ends with that string.
_ROW = re.compile(rf"([^\r\n]{{0,{_LONGEST_ROW}}}+)(?:\r?\n|\Z)")
_ESCAPED_ROW = re.compile(rf'((?:[^\\"\n]|\\[^nr\n]){{0,{_LONGEST_ROW}}}+)(?:(?:\\r)?\\n|(?="))')
_RULE = re.compile(r"[-=+:|│─┼├┤ \t]{3,}")
_NAME = re.compile(r"[^\W\d](?:[\w#./'-]| (?! )|\([\w ]+\)){0,40}|#|")
_PADDING = " \"'`*\\"
_CELLS = {
    delimiter: re.compile(
        rf'(?:\A|{re.escape(delimiter)})( ?"[^"]*+"|(?:(?!{re.escape(delimiter)}).)*+)'
    )
    for delimiter in _DELIMITERS
} | {"  ": re.compile(r"(\S++(?: \S++)*+)")}


class Table(NamedTuple):
    """A header with the rows under it."""

    names: list[str]
    rows: list[list[tuple[int, int]]]
    """Each has the span of every cell."""
    end: int
    is_sure: bool
    """Otherwise its header may be a row of data, or a line of code."""


def read_table(text: str, start: int, end: int) -> Table | None:
    """Reads the table whose header has the name from `start` to `end` as a cell, if one does."""
    if not _BESIDE_A_CELL.match(text, end):
        return None
    reach = max(start - _LONGEST_ROW // 4, 0)
    first = text.rfind("\n", reach, start) + 1 or reach
    if lead := _HEADER_START.match(text[first:start]):
        first += lead.end()
    escaped = _ESCAPED_ROW.match(text, first)
    pattern = _ESCAPED_ROW if escaped and escaped[0].endswith("\\n") else _ROW
    if not (header := pattern.match(text, first)):
        return None
    if (delimiter := next((one for one in _DELIMITERS if one in header[1].strip()), None)) is None:
        return None
    names = [text[slice(*cell)] for cell in _split(header, delimiter)]
    if not all(map(_NAME.fullmatch, names)) or sum(map(bool, names)) < 2:
        return None
    second = pattern.match(text, header.end())
    is_ruled = bool(second and _RULE.fullmatch(second[1]))
    if delimiter in "|│" and not is_ruled and delimiter in text[max(first - 3, 0) : first]:
        return None  # a row of a table that has its names down the side
    lines = list(_list_lines(header, delimiter))
    cells = (_split(line, delimiter) for line in lines if not _RULE.fullmatch(line[1]))
    is_code = ", " in header[1] or (delimiter in ",;" and not names[-1])
    return Table(
        names,
        [row for row in cells if len(row) == len(names)],
        (lines[-1] if lines else header).end(),
        is_sure=is_ruled or not (is_code or delimiter == "  "),
    )


def _list_lines(header: re.Match[str], delimiter: str) -> Iterator[re.Match[str]]:
    position = header.end()
    while (line := header.re.match(header.string, position)) and line[1] != header[1]:
        if delimiter not in line[1] and not _RULE.fullmatch(line[1]):
            return
        yield line
        position = line.end()


def find_in_columns(table: Table, text: str) -> Iterator[Secret]:
    """Yields the cells of the columns whose names are labels."""
    labels: list[Label | None] = list(map(read_name, table.names))
    for column, label in enumerate(labels):
        # `password,hunter` and `host,db1` may be two settings, and not a header and a row.
        is_side = column == 0 and len(labels) == 2
        bond = Bond.SET if table.is_sure and not is_side else Bond.NEAR
        for row in table.rows if label else ():
            value = text[slice(*row[column])]
            if label and (secret := judge_value(label, value, 0, len(value), bond)):
                yield Secret(*row[column], secret.guessable)


def _split(row: re.Match[str], delimiter: str) -> list[tuple[int, int]]:
    spans = []
    for cell in _CELLS[delimiter].finditer(row[1]):
        start = row.start(1) + cell.end(1) - len(cell[1].lstrip(_PADDING))
        spans.append((start, start + len(cell[1].strip(_PADDING))))
    return spans
