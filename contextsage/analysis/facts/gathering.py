"""Reads one passage's values into the ledger."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain

from contextsage.analysis.facts.bulk import OTHER, novel_members, novel_stretches
from contextsage.analysis.facts.fields import (
    Field,
    KeyKind,
    KeyKinds,
    argument_fields,
    json_fields,
    json_strings,
    pair_fields,
    table_fields,
)
from contextsage.analysis.facts.ledger import Candidate, Ledger, Use
from contextsage.analysis.facts.presence import find_whole
from contextsage.analysis.facts.values import MAX_VALUE_CHARACTERS, WORD, Shape, shape_of, tokens
from contextsage.analysis.passages import Passage
from contextsage.analysis.severity import error_lines
from contextsage.analysis.units import Unit
from contextsage.records import Role

_USES = dict.fromkeys(Role, Use.OUTPUT) | {
    Role.USER: Use.USER,
    Role.SYSTEM: Use.USER,
    Role.ASSISTANT: Use.ASSISTANT,
}
_ARGUMENT = Use.ARGUMENT
_QUIET_USES = frozenset({Use.BULK, Use.OUTPUT})
_OUTPUT_USES = _QUIET_USES | {Use.ERROR}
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
_PROSE_CHARACTERS = 20_000
_MAX_ALIKE = 20


class Gatherer:
    """Finds values by shape and by place."""

    def __init__(self, ledger: Ledger, kinds: KeyKinds) -> None:
        self._ledger = ledger
        self._kinds = kinds
        self._words: dict[str, Candidate] = {}

    def read(self, passage: Passage, text: str, units: Sequence[Unit]) -> list[Field]:
        """Notes the values of `text`, the passage without its secrets, and gives its records."""
        said = Use.ERROR if passage.failed else _USES[passage.role]
        recorded: list[Field] = []
        for unit in units:
            kind, start, end = unit[:3]
            is_code, from_json = kind == "code", kind == "json"
            use = Use.BULK if unit.bulk else said
            by_members = unit.bulk and from_json and end - start > _FULL_JSON_CHARACTERS
            if by_members:
                self._members(text, start, end)
            elif unit.bulk:
                self._bulk(text, start, end)
            else:
                self._tokens(text, start, end, use, keyed=not is_code)
            if use in _QUIET_USES and not is_code:
                for line in error_lines(text, start, end):
                    self._tokens(text, *line, Use.ERROR, keyed=True)
            for field in () if is_code or by_members else _fields(text, unit):
                self._place(field, use, from_json)
                if field[3] is not None:
                    recorded.append(field)
        if len(text) > passage.content_end:
            self._arguments(text, passage.content_end)
        return recorded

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

    def _tokens(self, text: str, start: int, end: int, use: Use, keyed: bool = False) -> None:
        note, output = self._ledger.token, use in _OUTPUT_USES
        keyed, passed = keyed and output, use is _ARGUMENT
        for token, at in tokens(text, start, end):
            if keyed and text.startswith(_AFTER_KEY, at + len(token)) and _is_key(token):
                note(token, at, Use.ASIDE)
                continue
            candidate = note(token, at, use)
            if candidate and not output and (passed or text[at - 1 : at] == "`"):
                candidate.placed = True

    def _bulk(self, text: str, start: int, end: int) -> None:
        note, use, keys = self._ledger.identifier, Use.BULK, {"": ""}
        for stretch, at, reading in novel_stretches(text, start, end):
            if reading is not OTHER and (before := stretch[: reading[0]]) in keys:
                candidate = note(stretch[reading[1] : reading[2]], at + reading[1], use)
                if before and candidate and not candidate.label:
                    candidate.label = keys[before]
                continue
            self._tokens(text, at, at + len(stretch), use, keyed=True)
            for field in pair_fields(text, at, at + len(stretch)) if "=" in stretch else ():
                self._place(field, use)
                keys[stretch[: reading[0]]] = field[0]

    def _members(self, text: str, start: int, end: int) -> None:
        note, use, keys = self._ledger.identifier, Use.BULK, dict[str, str]()
        for member, at, reading in novel_members(text, start, end):
            if reading is not OTHER and (key := keys.get(member[: reading[0]])):
                candidate = note(member[reading[1] : reading[2]], at + reading[1], use)
                if candidate and not candidate.label:
                    candidate.label = key
                continue
            if len(member) > MAX_VALUE_CHARACTERS:  # such as a log in a string
                self._bulk(text, at, at + len(member))
            else:
                self._tokens(text, at, at + len(member), use, keyed=True)
            for field in json_strings(text, at, at + len(member)):
                self._place(field, use, from_json=True)
                keys[member[: reading[0]]] = field[0]

    def _arguments(self, text: str, start: int) -> None:
        fields, use = list(argument_fields(text, start)), Use.ARGUMENT
        for key, _, value_start, _ in fields:
            if (line_start := value_start - len(key) - 2) > start:
                self._tokens(text, start, line_start, use)
            start = value_start
        self._tokens(text, start, len(text), use)
        for key, value, value_start, _ in fields:
            if " " not in value or self._kinds[key]:  # with spaces it is a command or a query
                self._place((key.rpartition(".")[2], value, value_start, None), use)

    def _place(self, field: Field, use: Use, from_json: bool = False) -> None:
        key, value, start, _ = field
        kind = self._kinds[key]
        candidate = self._ledger.known(value)
        if candidate is None or candidate.shape in _WEAK_SHAPES:
            candidate = self._placed_word(value, start, use, kind, candidate)
            if candidate is None:
                return
        if kind or use is _ARGUMENT:
            candidate.placed = True
            if candidate.shape not in _STRONG_SHAPES and _identifies(kind, value):
                candidate.shape = Shape.IDENTIFIER
        elif not from_json and (candidate.shape is Shape.SYMBOL or len(key) < _SHORTEST_LABEL):
            return  # a variable in code says nothing about what is assigned to it
        # A record's own key says more than the name of the parameter that the value was passed as.
        if not candidate.label or (from_json and field[3] is not None and not candidate.keyed):
            candidate.label, candidate.keyed = key, from_json and field[3] is not None

    def _placed_word(
        self, value: str, start: int, use: Use, kind: KeyKind, known: Candidate | None
    ) -> Candidate | None:
        """Notes what is a value by its place alone."""
        if not kind and use is Use.BULK:
            return None
        if not _PHRASE.fullmatch(value) or value.lower() in _LITERALS:
            return None
        if len(value) == 1 and kind is not KeyKind.ID:
            return None
        candidate = self._ledger.note(value, start, use)
        if candidate and known is None:
            candidate.shape = min(candidate.shape, Shape.NAME)
            if kind or use is Use.ARGUMENT:
                self._words[value] = candidate
        return candidate


def _fields(text: str, unit: Unit) -> Iterable[Field]:
    kind, start, end = unit[:3]
    if kind == "table":
        return table_fields(text, start, end)
    if kind == "json":
        is_long = end - start > _FULL_JSON_CHARACTERS
        return json_strings(text, start, end) if is_long else json_fields(text, start, end)
    if unit.bulk:
        return json_strings(text, start, end)
    stretch = text[start:end]
    if not ("=" in stretch or ":" in stretch or "：" in stretch):
        return ()
    pairs = pair_fields(text, start, end)
    if ('":' in stretch or "':" in stretch) and "{" in stretch:
        return chain(pairs, json_fields(text, start + stretch.index("{"), end))
    return pairs


def _is_key(token: str) -> bool:
    return shape_of(token) in (Shape.SYMBOL, Shape.NAME)


def _identifies(kind: KeyKind, value: str) -> bool:
    """Whether the key makes an identifier of a value that has not the shape of one."""
    if kind is KeyKind.ID:
        return " " not in value
    return kind is KeyKind.CODE and len(value) >= _SHORTEST_CODE and " " not in value
