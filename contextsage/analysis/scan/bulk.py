"""Finds the distinct values of a long log, table or JSON array.

Lines of one form have their values in the same columns. So each form is scanned once, and the
values of its other lines are only cut out.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from contextsage.analysis.scan.fields import (
    find_header,
    find_json_strings,
    find_pair_fields,
)
from contextsage.analysis.scan.places import WEAK_SHAPES, Placing, judge_place
from contextsage.analysis.scan.tokens import (
    BULK_NOISE,
    MAX_VALUE_CHARACTERS,
    Shape,
    find_tokens,
    is_key,
    parts_of,
    shape_of,
)
from contextsage.analysis.text.outline import Outline

_STRETCH = re.compile(r"\S++")
_NEXT_MEMBER = re.compile(r',(?=\s{0,200}+["{\[])')
_REMEMBERED_PIECES = 4_096


@dataclass(frozen=True, slots=True, eq=False)
class Traits:
    """Holds what the form of a line tells about one of its values."""

    shape: Shape
    is_aside: bool = False
    """It is only a key, or a part of another value."""
    placing: Placing | None = None
    has_zeroed_label: bool = False
    """Its label was read from a form, and has to be read again from the line."""

    def merge(self, later: "Traits") -> "Traits":
        """Gives the traits of a value that was found again."""
        placings = filter(None, (self.placing, later.placing))
        placing = max(placings, key=lambda one: (one.is_firm, bool(one.label)), default=None)
        return _make_traits(self.shape, self.is_aside and later.is_aside, placing)


class Sightings(NamedTuple):
    """Holds distinct values in the order of their first places."""

    traits: dict[str, Traits]
    """The keys are the values' texts."""
    starts: list[int]

    def list_words(self) -> list[str]:
        """Lists the values that only their keys revealed."""
        worded = {one for one in set(self.traits.values()) if one.placing and one.placing.is_word}
        return [text for text, its in self.traits.items() if its in worded] if worded else []


_Spot = tuple[int, int, Traits]
"""It has the start and the end of a value, and its traits."""
_Piece = tuple[int, tuple[_Spot, ...]]
"""It has the start of a stretch, cell or member in its line, and the spots within it."""


def scan_lines(outline: Outline, most: int) -> Sightings:
    """Scans a log, or any text, by the stretches between its spaces. It stops past `most`."""
    return _cut_out(outline, _FormScanner().read_line, most)


def scan_table(outline: Outline, most: int) -> Sightings:
    """Scans a table by its cells, whose keys are in its header."""
    scanner, starts = _FormScanner(), outline.starts
    header = find_header(outline.text, starts[0], outline.end)
    above = outline.forms[: bisect_left(starts, header.end)] if header else []

    def read_row(form: str) -> Iterable[_Piece]:
        cells = header and header.find_cells(form, 0, len(form.rstrip("\r")))
        if not cells:
            return scanner.read_line(form)
        is_header = form in above
        return (
            (cell.start(), scanner.read_cell(cell[0], None if is_header else key))
            for key, cell in cells
        )

    return _cut_out(outline, read_row, most)


def scan_records(outline: Outline, most: int) -> Sightings:
    """Scans JSON by the members between its commas."""
    return _cut_out(outline, _FormScanner().read_record, most)


def _cut_out(outline: Outline, read: Callable[[str], Iterable[_Piece]], most: int) -> Sightings:
    text, counts, merge = outline.text, outline.counts, lru_cache(_REMEMBERED_PIECES)(Traits.merge)
    found: dict[str, Traits] = {}
    starts: list[int] = []
    varying: dict[str, list[_Spot]] = {}
    for line, form in zip(outline.starts, outline.forms, strict=True):
        spots: Iterable[_Spot] | None = varying.get(form)
        if spots is None:
            spots = _flatten(read(form))
            if counts[form] > 1:
                # What has no digit is the same in each line of the form.
                spots = list(spots)
                varying[form] = [spot for spot in spots if "0" in form[spot[0] : spot[1]]]
        for start, end, traits in spots:
            if traits.has_zeroed_label and (placing := traits.placing):
                at = line + form.rfind(placing.label, 0, start)
                placing = placing._replace(label=text[at : at + len(placing.label)])
                traits = _make_traits(traits.shape, traits.is_aside, placing)
            known = found.get(value := text[line + start : line + end])
            if known is None:
                found[value] = traits
                starts.append(line + start)
            elif known is not traits:
                found[value] = merge(known, traits)
        if len(found) > most:
            break
    return Sightings(found, starts)


def _flatten(pieces: Iterable[_Piece]) -> Iterator[_Spot]:
    return ((at + start, at + end, traits) for at, spots in pieces for start, end, traits in spots)


class _FormScanner:
    """Scans the forms of one text. Distinct forms share most pieces, so it remembers those."""

    def __init__(self) -> None:
        remember = lru_cache(_REMEMBERED_PIECES)
        self._read_stretch = remember(_read_stretch)
        self._read_member = remember(_read_member)
        self._read_json_string = remember(_read_json_string)
        self.read_cell = remember(_read_cell)

    def read_line(self, form: str) -> Iterator[_Piece]:
        start = 0
        for stretch in form.split():
            start = form.find(stretch, start)
            if spots := self._read_stretch(stretch):
                yield start, spots
            start += len(stretch)
        if '":' in form:
            for key, value, start, _ in find_json_strings(form, 0, len(form)):
                yield start, self._read_json_string(key, value)

    def read_record(self, form: str) -> Iterator[_Piece]:
        start = 0
        for member in _NEXT_MEMBER.split(form):
            if len(member) > MAX_VALUE_CHARACTERS:  # such as a log in a string
                yield from ((start + at, spots) for at, spots in self.read_line(member))
            else:
                yield start, self._read_member(member)
            start += len(member) + 1


def _read_stretch(form: str) -> tuple[_Spot, ...]:
    if BULK_NOISE.fullmatch(form):
        return ()
    spots = _read_tokens(form, 0, len(form))
    _place_pairs(spots, form)
    return _list_spots(spots)


def _read_cell(form: str, key: str | None) -> tuple[_Spot, ...]:
    spots: dict[tuple[int, int], Traits] = {}
    for stretch in _STRETCH.finditer(form):
        spots |= _read_tokens(form, *stretch.span())
    _place_pairs(spots, form)
    if key is not None:
        _place(spots, key, form, 0, is_in_header=True)
    return _list_spots(spots)


def _read_member(form: str) -> tuple[_Spot, ...]:
    spots = _read_tokens(form, 0, len(form))
    for key, value, start, _ in find_json_strings(form, 0, len(form)):
        _place(spots, key, value, start, is_json=True)
    return _list_spots(spots)


def _read_json_string(key: str, value: str) -> tuple[_Spot, ...]:
    spots = {} if " " in value else _read_tokens(value, 0, len(value))
    _place(spots, key, value, 0)
    return tuple(spot for spot in _list_spots(spots) if spot[2].placing)


def _read_tokens(form: str, start: int, end: int) -> dict[tuple[int, int], Traits]:
    spots = {}
    for token, at in find_tokens(form, start, end):
        if len(token) == 1 or (shape := shape_of(token)) is None:
            continue
        spots[at, at + len(token)] = _make_traits(shape, is_key(form, token, at), None)
        if shape not in WEAK_SHAPES:
            for part, offset in parts_of(token, shape):
                traits = _make_traits(shape_of(part) or Shape.NAME, True, None)
                spots[at + offset, at + offset + len(part)] = traits
    return spots


def _place_pairs(spots: dict[tuple[int, int], Traits], form: str) -> None:
    for key, value, start, _ in find_pair_fields(form, 0, len(form)) if "=" in form else ():
        _place(spots, key, value, start)


def _place(
    spots: dict[tuple[int, int], Traits],
    key: str,
    value: str,
    start: int,
    *,
    is_json: bool = False,
    is_in_header: bool = False,
) -> None:
    token = spots.get(span := (start, start + len(value)))
    if " " in value:  # no stretch holds all of a phone number, an amount or a written date
        token = _read_tokens(value, 0, len(value)).get((0, len(value)))
    shape = token.shape if token and not token.is_aside else None
    if placing := judge_place(key, value, shape, is_json=is_json, is_bulk=True):
        shape = shape or shape_of(value) or Shape.NAME
        if "0" in placing.label and not is_in_header:
            spots[span] = Traits(shape, False, placing, has_zeroed_label=True)
        else:
            spots[span] = _make_traits(shape, False, placing)


def _list_spots(spots: dict[tuple[int, int], Traits]) -> tuple[_Spot, ...]:
    """Leaves out the times and the small numbers that no key vouches for."""
    return tuple(
        (start, end, traits)
        for (start, end), traits in spots.items()
        if traits.placing or traits.is_aside or traits.shape not in WEAK_SHAPES
    )


# Equal traits are one object, so that a repeat is known at a glance.
_make_traits = lru_cache(_REMEMBERED_PIECES)(Traits)
