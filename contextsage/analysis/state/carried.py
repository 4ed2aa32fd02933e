"""What a summary carries into the next generation, and how that is read back.

The record points into the summary's text instead of copying it. docs/formats.md specifies it.
"""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from contextsage.analysis.facts.index import FactIndex, IndexedFact, ValueUse
from contextsage.analysis.scan.tokens import Shape, find_tokens, find_whole, shape_of
from contextsage.analysis.state.call_lines import read_call_line
from contextsage.analysis.state.files import ROOT, read_files
from contextsage.analysis.state.lines import CALLS, QUOTES, Line, LineKind
from contextsage.analysis.state.quotes import EXCERPT, USER, Quote, weigh
from contextsage.analysis.state.values import find_label, read_values
from contextsage.analysis.statements.detect import is_lasting
from contextsage.analysis.text.brevity import (
    flatten,
)
from contextsage.analysis.types import SENTENCE_KINDS, Passage, Preservation
from contextsage.formats.marks import Mark
from contextsage.records import FactKind

CALLS_LEFT_OUT = "some calls are left out"

_POINTED = ("required", "held", "superseded")
_LIST = re.compile(r"[^:\n]{1,80}: (.*)")


@dataclass
class EarlierState:
    """The working state of the summaries among the passages."""

    lines: list[Line] = field(default_factory=list)
    lists: dict[LineKind, str] = field(default_factory=dict)
    """These are the lines after the log, such as the to-dos, without their titles."""
    values: list[IndexedFact] = field(default_factory=list)
    """A summary of the first release listed these, and has no log to show them in."""
    characters: int = 0
    lacks_calls: bool = False
    unreadable: list[int] = field(default_factory=list)
    """These are the indexes of the passages whose record does not fit their text."""


def write_record(text: str, preservation: Preservation) -> dict[str, Any]:
    """Writes the `state` of the record inside a summary whose whole text is `text`."""
    record: dict[str, Any] = {"lines": preservation.line_kinds}
    for name in _POINTED:
        places = ((find_whole(text, one), len(one)) for one in preservation.pointed.get(name, ()))
        if numbers := [number for place in places if place[0] >= 0 for number in place]:
            record[name] = numbers
    return {**record, "text": _sum_up(text)}


def read_earlier_state(passages: Sequence[Passage], index: FactIndex) -> EarlierState:
    """Reads the earlier summaries back, and puts their facts into `index`."""
    earlier = EarlierState()
    for position, passage in enumerate(passages):
        if (mark := passage.mark) is None:
            continue
        facts = list(map(index.inherit, mark.facts))
        try:
            has_log = mark.state is not None and _read_log(
                passage, position, mark.state, index, earlier
            )
        except (KeyError, TypeError, ValueError):
            has_log = False
        if None in facts or (mark.state is not None and not has_log):
            earlier.unreadable.append(position)
        if not has_log:
            _read_facts(passage, position, mark, filter(None, facts), earlier)
        for fact in filter(None, facts):
            if fact.kind is not FactKind.VALUE:
                fact.must_keep &= fact.kind is FactKind.INSTRUCTION and is_lasting(fact.text)
        earlier.characters += max(len(passage.own_text) - mark.narrative[1], 0)
    return earlier


def _sum_up(text: str) -> list[int]:
    return [len(text), zlib.crc32(text.encode("utf-8", "replace"))]


def _read_log(
    passage: Passage, position: int, record: Mapping[str, Any], index: FactIndex, into: EarlierState
) -> bool:
    """Counts the lines from the end, where the summary model cannot have written any."""
    size, checksum = record["text"]
    text = passage.text[:size]
    is_unchanged = _sum_up(text) == [size, checksum]
    if not is_unchanged:  # as after a redaction, which keeps the lines but moves the spans
        text = passage.own_text.rstrip("\n")
    letters = str(record["lines"])
    entries: list[tuple[str, str]] = []
    for letter, line in zip(
        letters, text.split("\n")[-len(letters) :] if letters else (), strict=True
    ):
        if letter == LineKind.CONTINUED and entries:
            entries[-1] = (entries[-1][0], f"{entries[-1][1]}\n{line}")
        else:
            entries.append((letter, line))
    # A later release may have kinds of line that this one does not know.
    known = [(LineKind(letter), line) for letter, line in entries if letter in set(LineKind)]
    if known and known[-1][0] is LineKind.ROOT:
        root = known.pop()[1].removeprefix(f"{ROOT}: ")
        known = [(kind, line.replace(f"{ROOT}/", f"{root}/")) for kind, line in known]
    lines = [_read_line(kind, line, position) for kind, line in known]
    pointed = {name: _read_spans(text, record.get(name, ())) for name in _POINTED if is_unchanged}

    into.lines += filter(None, lines)
    for kind, line in known:
        into.lacks_calls |= kind is LineKind.HEADING and CALLS_LEFT_OUT in line
        if kind in QUOTES or kind in CALLS:
            _inherit_shown(kind, line, index)
        else:
            into.lists[kind] = line.partition(": ")[2]
            _inherit_listed(kind, into.lists[kind], index)
    for name, spans in pointed.items():
        for start, end in spans:
            if value := _inherit(text[start:end], ValueUse.ASSISTANT, index):
                value.label = value.label or find_label(text, start)
                value.must_keep |= name == "required"
                value.superseded |= name == "superseded"
                value.placed = True
    return True


def _read_line(kind: LineKind, text: str, position: int) -> Line | None:
    if kind in QUOTES:
        if quote := Quote.read(kind, text, position):
            return quote
    elif kind in CALLS:
        if text.startswith("- "):
            return read_call_line(kind, text)
    elif kind is LineKind.GAP:
        return Line(kind, forms={0: text})
    elif kind is LineKind.HEADING or _LIST.fullmatch(text):
        return None
    raise ValueError("the line is not of its kind")


def _read_spans(text: str, numbers: Sequence[int]) -> list[tuple[int, int]]:
    spans = [(start, start + size) for start, size in zip(numbers[::2], numbers[1::2], strict=True)]
    if not all(0 <= start < end <= len(text) and text[start:end] for start, end in spans):
        raise ValueError("a span is outside the text")
    return spans


def _inherit_shown(kind: LineKind, line: str, index: FactIndex) -> None:
    """These values keep a fate in each generation, but are not listed once their line is gone."""
    for token, _ in find_tokens(line, line.find("(") + 1 if kind in CALLS else 0, len(line)):
        if (shape_of(token) or Shape.SMALL) >= Shape.DATE:
            value = _inherit(token, ValueUse.USER if kind in QUOTES else ValueUse.ASIDE, index)
            if value and "\n" in line:  # a long request is about to be shortened
                value.placed = True


def _inherit_listed(kind: LineKind, content: str, index: FactIndex) -> None:
    listed: Iterable[tuple[str, str]] = ()
    if kind in (LineKind.READ, LineKind.SEEN):
        listed = (("", path) for path in read_files(content))
    elif kind in (LineKind.VALUES, LineKind.NAMES):
        listed = read_values(content)
    for label, text in listed:
        if value := _inherit(text, ValueUse.ASSISTANT, index):
            value.label, value.placed = value.label or label, True
            if text != value.text and text not in value.spellings:
                value.spellings += (text,)


def _inherit(text: str, use: ValueUse, index: FactIndex) -> IndexedFact | None:
    if value := index.entry(text, use, FactKind.VALUE):
        value.inherited, value.use = True, max(value.use, use)
    return value


def _read_facts(
    passage: Passage, position: int, mark: Mark, facts: Iterable[IndexedFact], into: EarlierState
) -> None:
    """Makes a log of a record without one. That has sentences, and does not say who wrote them."""
    request = passage.text[slice(*mark.request)] if mark.request else ""
    for fact in facts:
        if fact.kind is FactKind.VALUE:
            into.values.append(fact)
        elif fact.kind in SENTENCE_KINDS and fact.text not in request:
            text = flatten(fact.text)
            into.lines.append(Quote(weigh(text, [(fact.kind, text)]), text, EXCERPT))
    if request and (quote := Quote.read(LineKind.WISH, f'{USER}: "{request}"', position)):
        into.lines.append(quote)
