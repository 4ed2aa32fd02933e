"""Recognizes values by their place: under a JSON key, in a pair, in a table, as an argument."""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate, chain, islice, repeat

Field = tuple[str, str, int, int | None]
"""A field is a key, a value, the value's start, and the start of its own record, if any."""


class KeyKind(IntEnum):
    """Classifies a key by what it says about its values."""

    PLAIN = 0
    NAME = 1  # it names a thing, as `name` or `service` does
    CODE = 2  # it holds a code or an address, as `sku` or `host` does
    ID = 3  # it identifies its record


_KEY_KINDS = {
    word: kind
    for kind, words in {
        KeyKind.ID: "id uuid guid",
        KeyKind.CODE: (
            "key ref reference code number no num sku slug handle username login account host "
            "hostname pod namespace branch commit sha hash email phone path file filename url "
            "version zip ticket order booking confirmation pnr locator serial iban"
        ),
        KeyKind.NAME: "name title user owner customer service node cluster region project repo",
    }.items()
    for word in words.split()
}
_LAST_WORD = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+s?)$")

_KEY = r"[^\W\d][\w .-]{0,39}+"
_JSON = re.compile(
    rf"""(?:["'](?P<key>{_KEY})["']\s{{0,3}}:\s*+)?"""
    r"""(?:(?P<open>[{\[])|(?P<close>[}\]])|"(?P<double>(?:[^"\\\n]++|\\.)*+)"?(?P<is_key>:)?"""
    r"""|'(?P<single>[^'\n]{0,200}+)'|(?P<number>-?\d[\d.]*+))"""
)
_JSON_STRING = re.compile(rf'"({_KEY})": ?"([^"\\\n]{{1,80}}+)"')
_PAIR = re.compile(
    r"(?<![\w.-])(?P<key>[^\W\d][\w.-]{0,39}+(?: (?:ID|[Ii]d|[Nn]umber|[Cc]ode|[Nn]ame))?)"
    r"""(?:(?:=| = )(?:"(?P<quoted>[^"\n]{1,80}+)"|(?P<bare>[^\s,;&=()\[\]{}<>"']{1,200}+))"""
    r"|[:：][ \t]{1,40}+(?P<stated>[^\s,;|]{1,80}+(?: [^\s,;|:]{1,30}+){0,2}+)(?=[,;]| \||\r?$))",
    re.MULTILINE,
)
_ARGUMENT = re.compile(r"^(?P<key>[^\W\d][\w.-]{0,80}+): (?P<value>[^\n]*+)", re.MULTILINE)
_LINE = re.compile(r"[^\r\n]++")
_ALIGNED = "  "
_CELLS = {
    "|": re.compile(r"[^|\s](?:[^|]*[^|\s])?"),
    "\t": re.compile(r"[^\t]++"),
    _ALIGNED: re.compile(r"\S++(?: \S++)*+"),
    ",": re.compile(r'(?<=")[^",][^"]*+(?=")|[^,"\s][^,"]*+'),
    ";": re.compile(r'[^;"\s][^;"]*+'),
}
_MAX_ROW_CHARACTERS = 4_000
_MOST_TITLE_ROWS = 4
# A heading may have digits, as `ipv4` has, but is no number, address or serial number.
_DATUM = re.compile(r"\A\W{0,2}\d|\w@\w|\d{5}|-\d{3}")


@lru_cache(maxsize=10_000)
def kind_of_key(key: str) -> KeyKind:
    """Judges a key by its last word: `orderId`, `item_ids` and `Booking ID` all identify."""
    last = _LAST_WORD.search(key[-20:])
    word = last[0].lower() if last else ""
    return _KEY_KINDS.get(word) or _KEY_KINDS.get(word.removesuffix("s"), KeyKind.PLAIN)


def find_json_fields(text: str, start: int, end: int) -> Iterator[Field]:
    """Yields the scalars of JSON or of a Python literal, even if it is cut short."""
    open_brackets: list[tuple[str, int | None]] = [("", None)]
    for match in _JSON.finditer(text, start, end):
        group, key = match.lastgroup or "", match["key"]
        if group == "open":
            record = match.end() if match[group] == "{" else None
            open_brackets.append((key or open_brackets[-1][0], record))
        elif group == "close":
            if len(open_brackets) > 1:
                open_brackets.pop()
        elif group != "is_key":
            outer_key, record = open_brackets[-1]
            if key or outer_key:
                yield key or outer_key, match[group], match.start(group), record if key else None


def find_json_strings(text: str, start: int, end: int) -> Iterator[Field]:
    """Yields each key with a short string value, which is cheap enough for bulk JSON."""
    for match in _JSON_STRING.finditer(text, start, end):
        yield match[1], match[2], match.start(2), None


def find_pair_fields(text: str, start: int, end: int) -> Iterator[Field]:
    """Yields `key=value` and `key: value` pairs."""
    for match in _PAIR.finditer(text, start, end):
        group = match.lastgroup or ""
        yield match["key"], match[group].rstrip(".!?"), match.start(group), None


class Header:
    """Holds the keys of a table's columns. `divider` stands between the cells of `line`.

    Attributes:
        end: The position after the header in its text. The table's rows follow.
    """

    def __init__(self, line: str, divider: str, end: int) -> None:
        self.end = end
        self._divider, self._cell = divider, _CELLS[divider]
        cells = list(self._cell.finditer(line))
        self._keys = [cell[0][:40].strip(" \ufeff") for cell in cells]
        *columns, self._dividers = self._count_dividers(line, 0, len(line), cells)
        self._by_column = dict(zip(columns, self._keys, strict=True))

    def find_cells(self, text: str, start: int, end: int) -> list[tuple[str | None, re.Match[str]]]:
        """Lists a row's cells with their keys. A very long row has none."""
        if end - start > _MAX_ROW_CHARACTERS:
            return []
        cells = list(self._cell.finditer(text, start, end))
        keys: Iterable[str | None] = self._keys
        if len(cells) != len(self._keys):
            *columns, dividers = self._count_dividers(text, start, end, cells)
            # Unless cells are just empty, only the first is sure to stand under its key.
            is_even = dividers == self._dividers and self._divider != _ALIGNED
            keys = map(self._by_column.get, columns) if is_even else self._keys[:1]
        return list(zip(chain(keys, repeat(None)), cells, strict=False))

    def _count_dividers(
        self, text: str, start: int, end: int, cells: list[re.Match[str]]
    ) -> Iterator[int]:
        """Counts those before each cell, and then all."""
        edges = [start, *(edge for cell in cells for edge in cell.span()), end]
        return accumulate(map(text.count, repeat(self._divider), edges[::2], edges[1::2]))


def find_header(text: str, start: int, end: int) -> Header | None:
    """Finds a table's header, below any title. A table that begins with data has none."""
    for line in islice(_LINE.finditer(text, start, end), _MOST_TITLE_ROWS + 1):
        divider = next((mark for mark in _CELLS if mark in line[0]), None)
        if divider is None or len(line[0]) > _MAX_ROW_CHARACTERS:
            return None
        cells = _CELLS[divider].findall(line[0])
        if divider == "|":  # in Markdown the first line is a header, whatever it holds
            return Header(line[0], divider, line.end())
        is_title = divider != _ALIGNED and len(cells) * 2 <= line[0].count(divider) + 1
        if not is_title:
            return None if any(map(_DATUM.search, cells)) else Header(line[0], divider, line.end())
    return None


def find_table_fields(text: str, start: int, end: int) -> Iterator[Field]:
    """Yields the cells of each row that stand under a key of the header."""
    if header := find_header(text, start, end):
        for line in _LINE.finditer(text, header.end, end):
            for key, cell in header.find_cells(text, *line.span()):
                if key is not None:
                    yield key, cell[0], cell.start(), line.start()


def find_argument_fields(text: str, start: int) -> Iterator[Field]:
    """Yields the first line of each tool-call argument."""
    for match in _ARGUMENT.finditer(text, start):
        yield match["key"], match["value"], match.start("value"), None
