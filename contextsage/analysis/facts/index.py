"""Holds each fact found so far once, with what is known about how much it matters."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from typing import Any

from contextsage.analysis.facts.bulk_values import BulkMention, BulkValues, divide_rows
from contextsage.analysis.scan.bulk import Sightings, Traits
from contextsage.analysis.scan.places import Placing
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
_ASIDE, _BULK = ValueUse.ASIDE, ValueUse.BULK
_VALUE, _IDENTIFIER = FactKind.VALUE, Shape.IDENTIFIER
_KINDS, _USES = {kind.value: kind for kind in FactKind}, dict(ValueUse.__members__)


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

    def place(self, placing: Placing, *, is_keyed: bool = False) -> None:
        """Takes in what a key says about it. `is_keyed` says that the key is its JSON record's."""
        if placing.is_word:
            self.shape = min(self.shape, Shape.NAME)
        if placing.identifies and self.shape < Shape.SYMBOL:
            self.shape = Shape.IDENTIFIER
        self.placed |= placing.is_firm
        # A record's own key says more than the name of the parameter that the value was passed as.
        if placing.label and (not self.label or (is_keyed and not self.keyed)):
            self.label, self.keyed = placing.label, is_keyed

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
    def from_bulk(cls, key: str, mentions: list[BulkMention]) -> "IndexedFact":
        """Makes the fact for a value that was held in columns."""
        _, text, _, traits = next((one for one in mentions if not one.traits.is_aside), mentions[0])
        spans = [(at, start, start + len(its)) for at, its, start, _ in mentions]
        fact = cls(key, text, _VALUE, False, False, spans, traits.shape, _use_of(traits))
        others = dict.fromkeys(one.text for one in mentions if one.text != text)
        fact.spellings = tuple(others)[: _MAX_SPELLINGS - 1]
        for placing in filter(None, (one.traits.placing for one in mentions)):
            fact.place(placing)
        return fact

    @classmethod
    def from_carried(cls, fields: Mapping[str, Any]) -> "IndexedFact":
        """Reads a fact of a summary's record, whichever release wrote it."""
        text, stored = fields["text"], fields.get("kind", FactKind.VALUE)
        return cls(
            normalize(text),
            text,
            _KINDS.get(str(stored), FactKind.REMARK),
            bool(fields.get("must_keep")),
            bool(fields.get("superseded")),
            [],
            shape_of(text) or Shape.NAME,
            _USES.get(str(fields.get("use")).upper(), ValueUse.OUTPUT),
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
        self.bulk = BulkValues()
        """These values move to `by_key` when they are met outside bulk output."""
        self.passage: int | None = None
        """Mentions are noted under this passage's index. It is None while an echo is read."""
        self.fold: int | None = None
        """This is the index of the echo that is being read, if that is a fold."""
        self.mentions = 0
        self.overflowed = False
        self._by_text: dict[str, IndexedFact | None] = {}
        self._in_bulk = self.bulk.keys
        self._sighted: dict[str, IndexedFact] = {}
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
        return self._by_text.get(text) or self._sighted.get(text)

    def spelled(self, text: str) -> IndexedFact | None:
        """Gives the fact that `text` is a spelling of."""
        return self._by_text.get(text) or self.find(normalize(text))

    def find(self, key: str) -> IndexedFact | None:
        """Gives the fact with this normalized text, which is in `by_key` from then on."""
        if key in self._in_bulk:
            self.by_key[key] = IndexedFact.from_bulk(key, self.bulk.read(key))
            self.bulk.remove(key)
        return self.by_key.get(key)

    def add_bulk(self, sightings: Sightings, *, may_hold_back: bool) -> None:
        """Notes the values of bulk output. It may hold back those that could never be listed."""
        texts, traits = list(sightings.traits), list(sightings.traits.values())
        singly: Iterable[int] = range(len(texts))
        held_back: dict[str, int] = {}
        if may_hold_back and self.passage is not None:
            singly, held_back = divide_rows(texts, traits, self.by_key.keys())
        for row in singly:
            self._sight(texts[row], sightings.starts[row], traits[row])
        if len(held_back) > (room := max(MAX_MENTIONS - self.mentions, 0)):
            held_back, self.overflowed = dict(islice(held_back.items(), room)), True
        if held_back and self.passage is not None:
            self.mentions += self.bulk.add(self.passage, held_back, sightings)

    def token(self, text: str, start: int, use: ValueUse) -> IndexedFact | None:
        """Notes a token if it has the shape of a value."""
        if text in self._by_text:
            fact = self._by_text[text]
        elif len(text) <= MAX_VALUE_CHARACTERS and _PLAIN_IDENTIFIER.fullmatch(text):
            return self._identifier(text, start, use)
        else:
            fact = self._by_text[text] = self._shaped(text, use)
        if fact is None:
            return None
        self.mention(fact, text, start, use)
        if text in self._parts:
            for part, offset in self._parts[text]:
                self.note(part, start + offset, ValueUse.ASIDE)
        return fact

    def _identifier(self, text: str, start: int, use: ValueUse) -> IndexedFact | None:
        """Notes a `PLAIN_IDENTIFIER`, the commonest kind of value, in fewer steps."""
        key, index = text.lower(), self.passage
        is_known = key in self.by_key or key in self._in_bulk
        if is_known or index is None or self.mentions >= MAX_MENTIONS:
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
        fact = self.find(key)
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

    def _sight(self, text: str, start: int, traits: Traits) -> None:
        use = _use_of(traits)
        if fact := self.entry(text, use, _VALUE, traits.shape):
            self.mention(fact, text, start, use)
            if traits.placing:
                fact.place(traits.placing)
            if use:
                self._sighted[text] = fact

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


def _use_of(traits: Traits) -> ValueUse:
    return _ASIDE if traits.is_aside else _BULK
