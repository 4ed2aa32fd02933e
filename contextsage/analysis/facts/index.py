"""Holds each fact found so far once, with what is known about how much it matters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from contextsage.analysis.scan.tokens import (
    MAX_VALUE_CHARACTERS,
    PLAIN_IDENTIFIER,
    Shape,
    parts_of,
    shape_of,
)
from contextsage.formats.fingerprints import normalize
from contextsage.records import FactKind

MAX_MENTIONS = 1_000_000
_MAX_SPELLINGS = 3
_PLAIN_IDENTIFIER = re.compile(PLAIN_IDENTIFIER)


class ValueUse(IntEnum):
    """Says where a value stood, from the weakest sign that it will be needed to the strongest."""

    ASIDE = 0  # only a key, or a part of another value: indexed, never listed
    BULK = 1
    OUTPUT = 2
    ASSISTANT = 3
    ERROR = 4
    ARGUMENT = 5
    USER = 6


# Looking up a member of an enum costs more than the work around it.
_BULK, _VALUE, _IDENTIFIER = ValueUse.BULK, FactKind.VALUE, Shape.IDENTIFIER


@dataclass(slots=True)
class IndexedFact:
    """One fact of the passages, with what is known about how much it matters."""

    key: str
    """This is the normalized text. No two facts have the same."""
    text: str
    kind: FactKind
    must_keep: bool
    superseded: bool
    mentions: list[tuple[int, int, int]]
    """Each has a passage's index, then the start and end of the first place in it, in order."""
    shape: Shape = Shape.NAME
    use: ValueUse = ValueUse.ASIDE
    label: str = ""
    keyed: bool = False
    """The label is its key in a JSON record."""
    placed: bool = False
    """Its place shows that it is a value, whatever its shape."""
    spellings: tuple[str, ...] = ()
    """These texts have the same key. In code, letter case tells two names apart."""
    terms: tuple[str, ...] = ()
    """A conflict has its entity here, then its key, and then its values in order."""
    is_firm: bool = False
    """It is true of a statement with a clear cue, which earlier releases must carry on."""
    inherited: bool = False
    fold: int | None = None
    """This is the index of the first fold that shows it. The original result has the mention."""

    @property
    def seen_in(self) -> list[int]:
        """These are the indexes of the passages that mention it and of its fold, in order."""
        seen = [at for at, _, _ in self.mentions]
        return seen if self.fold is None else sorted([*seen, self.fold])

    def as_carried(self) -> dict[str, Any]:
        """Gives a statement or a change as a summary's record has it."""
        fields = {"text": self.text, "kind": self.kind.value}
        return fields | (
            {"terms": list(self.terms)}
            if self.terms
            else {"must_keep": True}
            if self.is_firm
            else {}
        )

    @classmethod
    def from_carried(cls, fields: Mapping[str, Any]) -> "IndexedFact":
        """Reads a fact of a summary's record, whichever release wrote it."""
        text, stored = fields["text"], fields.get("kind", FactKind.VALUE)
        return cls(
            normalize(text),
            text,
            next((kind for kind in FactKind if kind == stored), FactKind.REMARK),
            bool(fields.get("must_keep")),
            bool(fields.get("superseded")),
            [],
            shape_of(text) or Shape.NAME,
            ValueUse.__members__.get(str(fields.get("use")).upper(), ValueUse.OUTPUT),
            str(fields.get("label", "")),
            placed=True,
            spellings=tuple(map(str, fields.get("spellings", ()))),
            terms=tuple(map(str, fields.get("terms", ()))),
            is_firm=bool(fields.get("must_keep")),
            inherited=True,
        )


class FactIndex:
    """Collects the facts of one analysis, in the order that they were first seen."""

    def __init__(self) -> None:
        self.by_key: dict[str, IndexedFact] = {}
        self.passage: int | None = None
        """Mentions are noted under this passage's index. It is None while an echo is read."""
        self.fold: int | None = None
        """This is the index of the echo that is being read, if that is a fold."""
        self.mentions = 0
        self.overflowed = False
        self._by_text: dict[str, IndexedFact | None] = {}
        self._parts: dict[str, list[tuple[str, int]]] = {}

    def inherit(self, fields: Mapping[str, Any]) -> IndexedFact | None:
        """Takes over a fact from an earlier summary. A damaged one gives None."""
        try:
            fact = IndexedFact.from_carried(fields)
        except (AttributeError, KeyError, TypeError, ValueError):
            return None
        if not fact.key or (fact.kind is FactKind.CONFLICT and len(fact.terms) < 4):
            return None
        return self.by_key.setdefault(fact.key, fact)

    def known(self, text: str) -> IndexedFact | None:
        """Gives the fact for a token that was noted because of its shape."""
        return self._by_text.get(text)

    def spelled(self, text: str) -> IndexedFact | None:
        """Gives the fact that `text` is a spelling of."""
        return self._by_text.get(text) or self.by_key.get(normalize(text))

    def token(self, text: str, start: int, use: ValueUse) -> IndexedFact | None:
        """Notes a token if it has the shape of a value."""
        if text in self._by_text:
            fact = self._by_text[text]
        elif len(text) <= MAX_VALUE_CHARACTERS and _PLAIN_IDENTIFIER.fullmatch(text):
            return self.identifier(text, start, use)
        else:
            fact = self._by_text[text] = self._shaped(text, use)
        if fact is None or (use is _BULK and fact.shape <= Shape.TIME):
            return None
        self.mention(fact, text, start, use)
        if text in self._parts:
            for part, offset in self._parts[text]:
                self.note(part, start + offset, ValueUse.ASIDE)
        return fact

    def identifier(self, text: str, start: int, use: ValueUse) -> IndexedFact | None:
        """Notes a `PLAIN_IDENTIFIER` faster than `token`, since one message can hold a million."""
        key, index = text.lower(), self.passage
        if key in self.by_key or index is None or self.mentions >= MAX_MENTIONS:
            known = self._by_text[text] = self.entry(text, use, _VALUE, _IDENTIFIER)
            return known and self.token(text, start, use)
        self.mentions += 1
        mentions = [(index, start, start + len(text))]
        fact = IndexedFact(key, text, _VALUE, False, False, mentions, _IDENTIFIER, use)
        self.by_key[key] = self._by_text[text] = fact
        return fact

    def note(
        self, text: str, start: int, use: ValueUse, kind: FactKind = FactKind.VALUE
    ) -> IndexedFact | None:
        """Notes a fact of any shape."""
        fact = self._by_text.get(text) or self.entry(text, use, kind)
        if fact is not None:
            self.mention(fact, text, start, use)
        return fact

    def entry(
        self, text: str, use: ValueUse, kind: FactKind, shape: Shape | None = None
    ) -> IndexedFact | None:
        """Finds or makes the fact for `text`. Gives None past the limit, and for punctuation."""
        key = normalize(text)
        fact = self.by_key.get(key)
        if fact is None and key and self._has_room(use):
            shape = shape or shape_of(text) or Shape.NAME
            fact = self.by_key[key] = IndexedFact(key, text, kind, False, False, [], shape)
        return fact

    def mention(self, fact: IndexedFact, text: str, start: int, use: ValueUse) -> None:
        """Notes that `fact` stands at `start`, spelled as `text`."""
        if use and text != fact.text and text not in fact.spellings:
            self._respell(fact, text, use)
        if use > fact.use:
            fact.use = use
        index, mentions = self.passage, fact.mentions
        if index is None:
            if fact.fold is None:
                fact.fold = self.fold
            return
        if mentions and mentions[-1][0] == index:
            if start < mentions[-1][1]:
                mentions[-1] = (index, start, start + len(text))
        elif self._has_room(use):
            mentions.append((index, start, start + len(text)))
            self.mentions += 1

    def _shaped(self, text: str, use: ValueUse) -> IndexedFact | None:
        shape = shape_of(text)
        if shape is None or len(text) == 1:
            return None
        if parts := parts_of(text, shape):
            self._parts[text] = parts
        return self.entry(text, use, FactKind.VALUE, shape)

    def _has_room(self, use: ValueUse) -> bool:
        # Once tool output has reached the limit, errors and what was said may still double it.
        if self.mentions < MAX_MENTIONS or (
            use > ValueUse.OUTPUT and self.mentions < 2 * MAX_MENTIONS
        ):
            return True
        self.overflowed = True
        return False

    @staticmethod
    def _respell(fact: IndexedFact, text: str, use: ValueUse) -> None:
        if fact.kind is not FactKind.VALUE:
            return
        fact.shape = max(fact.shape, shape_of(text) or Shape.SMALL)
        others = fact.spellings
        if use > fact.use:
            others = (fact.text, *others) if fact.use else ()
            fact.text = text
        else:
            others = (*others, text)
        fact.spellings = others[: _MAX_SPELLINGS - 1]
