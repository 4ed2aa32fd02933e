"""Reads one passage's values into the index."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain

from contextsage.analysis.facts.index import FactIndex, IndexedFact, ValueUse
from contextsage.analysis.scan.bulk import OTHER, find_novel_members, find_novel_stretches
from contextsage.analysis.scan.fields import (
    Field,
    KeyKind,
    find_argument_fields,
    find_json_fields,
    find_json_strings,
    find_pair_fields,
    find_table_fields,
    kind_of_key,
)
from contextsage.analysis.scan.tokens import (
    MAX_VALUE_CHARACTERS,
    WORD,
    Shape,
    find_tokens,
    find_whole,
    shape_of,
)
from contextsage.analysis.text.severity import find_error_lines
from contextsage.analysis.types import Passage, Unit
from contextsage.records import Role

_USES = dict.fromkeys(Role, ValueUse.OUTPUT) | {Role.ASSISTANT: ValueUse.ASSISTANT}
_ARGUMENT = ValueUse.ARGUMENT
_QUIET_USES = frozenset({ValueUse.BULK, ValueUse.OUTPUT})
_OUTPUT_USES = _QUIET_USES | {ValueUse.ERROR}
_WEAK_SHAPES = frozenset({Shape.SMALL, Shape.TIME})
_STRONG_SHAPES = frozenset({Shape.SYMBOL, Shape.IDENTIFIER})
_AFTER_KEY = ('":', "':", "=")
# A longer text is prose, which could smuggle an instruction into the summary.
_PHRASE = re.compile(r"(?=.{1,60}$)[\w#@+(][\w#@+()&'./:-]*+(?: [\w#@+()&'./:-]++){0,3}")
_LITERALS = frozenset({"true", "false", "null", "none", "yes", "no", "n/a"})
_FULL_JSON_CHARACTERS = 100_000
_SHORTEST_CODE = 4
_SHORTEST_LABEL = 3
_WORDS = re.compile(f"[{WORD}]++")
_CODE_LINE = re.compile(r"(?: {0,8}+\d{1,7}+[\t→])?+[ \t]*+(.*+)\n?")
_PROSE_CHARACTERS = 20_000
_MAX_ALIKE = 20


class ValueCollector:
    """Finds values by shape and by place."""

    def __init__(self, index: FactIndex) -> None:
        self._index = index
        self._words: dict[str, IndexedFact] = {}
        self._code_lines: dict[str, tuple[tuple[str, int], ...]] = {}

    def read(self, passage: Passage, text: str, units: Sequence[Unit]) -> None:
        """Notes the values of `text`, which is the passage without its secrets."""
        said = ValueUse.USER if passage.sent else ValueUse.ERROR if passage.failed else None
        quotes = bool(passage.quoted)
        for unit in units:
            kind, start, end = unit[:3]
            is_code, from_json = kind == "code", kind == "json"
            if unit.bulk or (quotes and passage.role_at(start) is Role.TOOL):
                use = ValueUse.BULK if unit.bulk else ValueUse.OUTPUT
            else:
                use = _USES[passage.role] if said is None else said
            by_members = unit.bulk and from_json and end - start > _FULL_JSON_CHARACTERS
            if by_members:
                self._members(text, start, end)
            elif unit.bulk:
                self._bulk(text, start, end)
            elif is_code:
                self._code(text, start, end, use)
            else:
                self._tokens(text, start, end, use, keyed=True)
            if use in _QUIET_USES and not is_code:
                for line in find_error_lines(text, start, end):
                    self._tokens(text, *line, ValueUse.ERROR, keyed=True)
            for field in () if is_code or by_members else _fields(text, unit):
                self._place(field, use, from_json)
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
                    mentions = self._words[value].mentions
                    at = bisect_left(mentions, (index,))
                    is_noted = at < len(mentions) and mentions[at][0] == index
                    if not is_noted and (start := find_whole(text, value)) >= 0:
                        mentions.insert(at, (index, start, start + len(value)))

    def _tokens(self, text: str, start: int, end: int, use: ValueUse, keyed: bool = False) -> None:
        note, output = self._index.token, use in _OUTPUT_USES
        keyed, passed = keyed and output, use is _ARGUMENT
        for token, at in find_tokens(text, start, end):
            if keyed and text.startswith(_AFTER_KEY, at + len(token)) and _is_key(token):
                note(token, at, ValueUse.ASIDE)
                continue
            fact = note(token, at, use)
            if fact and not output and (passed or text[at - 1 : at] == "`"):
                fact.placed = True

    def _code(self, text: str, start: int, end: int, use: ValueUse) -> None:
        """The numbers of a listing's lines are no values, and a file is often shown again."""
        if use not in _QUIET_USES:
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

    def _bulk(self, text: str, start: int, end: int) -> None:
        note, use, keys = self._index.identifier, ValueUse.BULK, {"": ""}
        for stretch, at, reading in find_novel_stretches(text, start, end):
            if reading is not OTHER and (before := stretch[: reading[0]]) in keys:
                fact = note(stretch[reading[1] : reading[2]], at + reading[1], use)
                if before and fact and not fact.label:
                    fact.label = keys[before]
                continue
            self._tokens(text, at, at + len(stretch), use, keyed=True)
            for field in find_pair_fields(text, at, at + len(stretch)) if "=" in stretch else ():
                self._place(field, use)
                keys[stretch[: reading[0]]] = field[0]

    def _members(self, text: str, start: int, end: int) -> None:
        note, use, keys = self._index.identifier, ValueUse.BULK, dict[str, str]()
        for member, at, reading in find_novel_members(text, start, end):
            if reading is not OTHER and (key := keys.get(member[: reading[0]])):
                fact = note(member[reading[1] : reading[2]], at + reading[1], use)
                if fact and not fact.label:
                    fact.label = key
                continue
            if len(member) > MAX_VALUE_CHARACTERS:  # such as a log in a string
                self._bulk(text, at, at + len(member))
            else:
                self._tokens(text, at, at + len(member), use, keyed=True)
            for field in find_json_strings(text, at, at + len(member)):
                self._place(field, use, from_json=True)
                keys[member[: reading[0]]] = field[0]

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

    def _place(self, field: Field, use: ValueUse, from_json: bool = False) -> None:
        key, value, start, _ = field
        kind = kind_of_key(key)
        fact = self._index.known(value)
        if fact is None or fact.shape in _WEAK_SHAPES:
            fact = self._placed_word(value, start, use, kind, fact)
            if fact is None:
                return
        if kind or use is _ARGUMENT:
            fact.placed = True
            if fact.shape not in _STRONG_SHAPES and _identifies(kind, value):
                fact.shape = Shape.IDENTIFIER
        elif not from_json and (fact.shape is Shape.SYMBOL or len(key) < _SHORTEST_LABEL):
            return  # a variable in code says nothing about what is assigned to it
        # A record's own key says more than the name of the parameter that the value was passed as.
        if not fact.label or (from_json and field[3] is not None and not fact.keyed):
            fact.label, fact.keyed = key, from_json and field[3] is not None

    def _placed_word(
        self, value: str, start: int, use: ValueUse, kind: KeyKind, known: IndexedFact | None
    ) -> IndexedFact | None:
        """Notes a word or phrase that only its key shows to be a value."""
        if not kind and use is ValueUse.BULK:
            return None
        if not _PHRASE.fullmatch(value) or value.lower() in _LITERALS:
            return None
        if len(value) == 1 and kind is not KeyKind.ID:
            return None
        fact = self._index.note(value, start, use)
        if fact and known is None:
            fact.shape = min(fact.shape, Shape.NAME)
            if kind or use is ValueUse.ARGUMENT:
                self._words[value] = fact
        return fact


def _fields(text: str, unit: Unit) -> Iterable[Field]:
    kind, start, end = unit[:3]
    if kind == "table":
        return find_table_fields(text, start, end)
    if kind == "json":
        is_long = end - start > _FULL_JSON_CHARACTERS
        return (
            find_json_strings(text, start, end) if is_long else find_json_fields(text, start, end)
        )
    if unit.bulk:
        return find_json_strings(text, start, end)
    stretch = text[start:end]
    if not ("=" in stretch or ":" in stretch or "：" in stretch):
        return ()
    pairs = find_pair_fields(text, start, end)
    if ('":' in stretch or "':" in stretch) and "{" in stretch:
        return chain(pairs, find_json_fields(text, start + stretch.index("{"), end))
    return pairs


def _is_key(token: str) -> bool:
    return shape_of(token) in (Shape.SYMBOL, Shape.NAME)


def _identifies(kind: KeyKind, value: str) -> bool:
    """Tells whether the key makes an identifier of a value that has not the shape of one."""
    if kind is KeyKind.ID:
        return " " not in value
    return kind is KeyKind.CODE and len(value) >= _SHORTEST_CODE and " " not in value
