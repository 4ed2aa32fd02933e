"""Reads one passage's values into the index."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain

from contextsage.analysis.facts.index import MAX_MENTIONS, FactIndex, ValueUse
from contextsage.analysis.scan.bulk import scan_lines, scan_records, scan_table
from contextsage.analysis.scan.fields import (
    Field,
    find_argument_fields,
    find_json_fields,
    find_json_strings,
    find_pair_fields,
    find_table_fields,
    kind_of_key,
)
from contextsage.analysis.scan.places import WEAK_SHAPES, judge_place
from contextsage.analysis.scan.tokens import WORD, find_tokens, find_whole, is_key
from contextsage.analysis.text.outline import Outline, OutlineOf
from contextsage.analysis.text.severity import find_error_lines, find_outlined_error_lines
from contextsage.analysis.types import Passage, Span, Unit
from contextsage.records import Role

_USES = dict.fromkeys(Role, ValueUse.OUTPUT) | {Role.ASSISTANT: ValueUse.ASSISTANT}
_ARGUMENT, _BULK = ValueUse.ARGUMENT, ValueUse.BULK
_OUTPUT_USES = frozenset({ValueUse.OUTPUT, ValueUse.ERROR})
_FULL_JSON_CHARACTERS = 100_000
_WORDS = re.compile(f"[{WORD}]++")
_CODE_LINE = re.compile(r"(?: {0,8}+\d{1,7}+[\t→])?+[ \t]*+(.*+)\n?")
_PROSE_CHARACTERS = 20_000
_MAX_ALIKE = 20


class ValueCollector:
    """Finds values by shape and by place."""

    def __init__(self, index: FactIndex, outline_of: OutlineOf) -> None:
        self._index, self._outline_of = index, outline_of
        self._words: dict[str, None] = {}
        self._code_lines: dict[str, tuple[tuple[str, int], ...]] = {}

    def read(self, passage: Passage, text: str, units: Sequence[Unit]) -> None:
        """Notes the values of `text`, which is the passage without its secrets."""
        said = ValueUse.USER if passage.sent else ValueUse.ERROR if passage.failed else None
        quotes = bool(passage.quoted)
        for unit in units:
            kind, start, end = unit[:3]
            if unit.bulk:
                self._bulk(text, unit, is_quoting=quotes)
                continue
            if quotes and passage.role_at(start) is Role.TOOL:
                use = ValueUse.OUTPUT
            else:
                use = _USES[passage.role] if said is None else said
            if kind == "code":
                self._code(text, start, end, use)
                continue
            self._tokens(text, start, end, use, keyed=True)
            if use is ValueUse.OUTPUT:
                self._errors(text, find_error_lines(text, start, end))
            for field in _fields(text, unit):
                self._place(field, use, kind == "json")
        if len(text) > passage.content_end:
            self._arguments(text, passage.content_end)

    def find_words(self, passages: Sequence[Passage]) -> None:
        """Adds the places in prose of the values that only a key revealed, such as a user name."""
        by_first_word: dict[str, list[str]] = {}
        for value in self._words:
            alike = by_first_word.setdefault("".join(_WORDS.findall(value)[:1]), [])
            if len(alike) < _MAX_ALIKE:
                alike.append(value)
        for index, passage in enumerate(passages if by_first_word else ()):
            if passage.echo:
                continue
            text = passage.text[:_PROSE_CHARACTERS]
            for word in by_first_word.keys() & _WORDS.findall(text):
                for value in by_first_word[word]:
                    mentions = fact.mentions if (fact := self._index.spelled(value)) else []
                    at = bisect_left(mentions, (index,))
                    is_noted = at < len(mentions) and mentions[at][0] == index
                    if not is_noted and (start := find_whole(text, value)) >= 0:
                        mentions.insert(at, (index, start, start + len(value)))

    def _tokens(self, text: str, start: int, end: int, use: ValueUse, keyed: bool = False) -> None:
        note, output = self._index.token, use in _OUTPUT_USES
        keyed, passed = keyed and output, use is _ARGUMENT
        for token, at in find_tokens(text, start, end):
            if keyed and is_key(text, token, at):
                note(token, at, ValueUse.ASIDE)
                continue
            fact = note(token, at, use)
            if fact and not output and (passed or text[at - 1 : at] == "`"):
                fact.placed = True

    def _code(self, text: str, start: int, end: int, use: ValueUse) -> None:
        """The numbers of a listing's lines are no values, and a file is often shown again."""
        if use is not ValueUse.OUTPUT:
            self._tokens(text, start, end, use)
            return
        note, noted = self._index.token, set()
        for line in _CODE_LINE.finditer(text, start, end):
            if (tokens := self._code_lines.get(code := line[1])) is None:
                tokens = self._code_lines[code] = tuple(find_tokens(code, 0, len(code)))
            for token, at in tokens:
                if token not in noted:
                    noted.add(token)
                    note(token, line.start(1) + at, use)

    def _errors(self, text: str, lines: Iterable[Span]) -> None:
        for line in lines:
            self._tokens(text, *line, ValueUse.ERROR, keyed=True)

    def _bulk(self, text: str, unit: Unit, is_quoting: bool) -> None:
        kind, start, end = unit[:3]
        # The records of a shorter array are read whole, so that numbers get their keys too.
        is_read_whole = kind == "json" and end - start <= _FULL_JSON_CHARACTERS
        if kind == "json" and not is_read_whole:
            outline, scan = Outline.of_records(text, start, end).coarse, scan_records
        else:
            outline = self._outline_of(text).coarse.clip(start, end)
            scan = scan_table if kind == "table" else scan_lines
        sightings = scan(outline, MAX_MENTIONS)
        # The columns do not say whose words a mention is.
        self._index.add_bulk(sightings, may_hold_back=not (is_read_whole or is_quoting))
        self._words |= dict.fromkeys(sightings.list_words())
        self._errors(text, find_outlined_error_lines(outline))
        for field in find_json_fields(text, start, end) if is_read_whole else ():
            self._place(field, ValueUse.BULK, is_json=True)

    def _arguments(self, text: str, start: int) -> None:
        fields, use = list(find_argument_fields(text, start)), ValueUse.ARGUMENT
        for key, _, value_start, _ in fields:
            if (line_start := value_start - len(key) - 2) > start:
                self._tokens(text, start, line_start, use)
            start = value_start
        self._tokens(text, start, len(text), use)
        for key, value, value_start, _ in fields:
            if " " not in value or kind_of_key(key):  # with spaces it is a command or a query
                self._place((key.rpartition(".")[2], value, value_start, None), use)

    def _place(self, field: Field, use: ValueUse, is_json: bool = False) -> None:
        key, value, start, record = field
        fact = self._index.known(value)
        shape = fact.shape if fact else None
        is_bulk, is_argument = use is _BULK, use is _ARGUMENT
        placing = judge_place(
            key, value, shape, is_json=is_json, is_bulk=is_bulk, is_argument=is_argument
        )
        if placing and (shape is None or shape in WEAK_SHAPES):
            fact = self._index.note(value, start, use)
        if placing and fact:
            fact.place(placing, is_keyed=is_json and record is not None)
            if placing.is_word and placing.is_firm:
                self._words[value] = None


def _fields(text: str, unit: Unit) -> Iterable[Field]:
    kind, start, end = unit[:3]
    if kind == "table":
        return find_table_fields(text, start, end)
    if kind == "json":
        is_long = end - start > _FULL_JSON_CHARACTERS
        return (
            find_json_strings(text, start, end) if is_long else find_json_fields(text, start, end)
        )
    stretch = text[start:end]
    if not ("=" in stretch or ":" in stretch or "：" in stretch):
        return ()
    pairs = find_pair_fields(text, start, end)
    if ('":' in stretch or "':" in stretch) and "{" in stretch:
        return chain(pairs, find_json_fields(text, start + stretch.index("{"), end))
    return pairs
