"""The facts found so far, each once, with what is known about how much it matters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from contextsage.analysis.facts.values import (
    MAX_VALUE_CHARACTERS,
    PLAIN_IDENTIFIER,
    Shape,
    parts_of,
    shape_of,
)
from contextsage.analysis.passages import Finding
from contextsage.fingerprints import normalize
from contextsage.records import FactKind

MAX_MENTIONS = 1_000_000
_MAX_SPELLINGS = 3
_PLAIN_IDENTIFIER = re.compile(PLAIN_IDENTIFIER)


class Use(IntEnum):
    """Where a value stood, from the weakest sign that it will be needed to the strongest."""

    ASIDE = 0  # only a key, or a part of another value: indexed, never listed
    BULK = 1
    OUTPUT = 2
    ASSISTANT = 3
    ERROR = 4
    ARGUMENT = 5
    USER = 6


# Looking up a member of an enum costs more than the work around it.
_BULK, _VALUE, _IDENTIFIER = Use.BULK, FactKind.VALUE, Shape.IDENTIFIER


@dataclass(slots=True)
class Candidate(Finding):
    """A finding that may be restated."""

    shape: Shape = Shape.NAME
    use: Use = Use.ASIDE
    label: str = ""
    keyed: bool = False
    """The label is its key in a JSON record."""
    placed: bool = False
    """Its place shows that it is a value, whatever its shape."""
    spellings: tuple[str, ...] = ()
    """Other texts with the same key. In code, letter case tells two names apart."""
    terms: tuple[str, ...] = ()
    """Of a conflict: its entity, its key, and then its values in order."""
    state: Mapping[str, str] | None = None
    """Of an entity: its fields as last seen, for the next generation to compare with."""
    inherited: bool = False

    def as_carried(self) -> dict[str, Any]:
        """The form that a summary's mark keeps; docs/formats.md specifies it."""
        fields = {
            "text": self.text,
            "kind": None if self.kind is FactKind.VALUE else self.kind.value,
            "must_keep": self.must_keep,
            "superseded": self.superseded,
            "use": self.use.name.lower(),
            "label": self.label,
            "spellings": list(self.spellings),
            "terms": list(self.terms),
            "state": self.state,
        }
        return {name: value for name, value in fields.items() if value}

    @classmethod
    def from_carried(cls, fields: Mapping[str, Any]) -> "Candidate":
        """The reverse of `as_carried`."""
        text = fields["text"]
        return cls(
            normalize(text),
            text,
            FactKind(fields.get("kind", FactKind.VALUE)),
            bool(fields.get("must_keep")),
            bool(fields.get("superseded")),
            [],
            shape_of(text) or Shape.NAME,
            Use[str(fields.get("use", "output")).upper()],
            str(fields.get("label", "")),
            placed=True,
            spellings=tuple(map(str, fields.get("spellings", ()))),
            terms=tuple(map(str, fields.get("terms", ()))),
            state={str(k): str(v) for k, v in dict(fields.get("state", ())).items()} or None,
            inherited=True,
        )


class Ledger:
    """Collects the candidates of one analysis, in the order that they were first seen."""

    def __init__(self) -> None:
        self.by_key: dict[str, Candidate] = {}
        self.passage: int | None = None
        """The index that mentions are noted under; None while reading an echo."""
        self.mentions = 0
        self.overflowed = False
        self._by_text: dict[str, Candidate | None] = {}
        self._parts: dict[str, list[tuple[str, int]]] = {}

    def inherit(self, fields: Mapping[str, Any]) -> None:
        """Takes over a fact from an earlier summary. A damaged one is passed over."""
        try:
            candidate = Candidate.from_carried(fields)
        except (AttributeError, KeyError, TypeError, ValueError):
            return
        self.by_key.setdefault(candidate.key, candidate)

    def known(self, text: str) -> Candidate | None:
        """The candidate that `text` was noted as by its shape."""
        return self._by_text.get(text)

    def spelled(self, text: str) -> Candidate | None:
        """The candidate that `text` is a spelling of."""
        return self._by_text.get(text) or self.by_key.get(normalize(text))

    def token(self, text: str, start: int, use: Use) -> Candidate | None:
        """Notes a token if it has the shape of a value."""
        if text in self._by_text:
            candidate = self._by_text[text]
        elif len(text) <= MAX_VALUE_CHARACTERS and _PLAIN_IDENTIFIER.fullmatch(text):
            return self.identifier(text, start, use)
        else:
            candidate = self._by_text[text] = self._shaped(text, use)
        if candidate is None or (use is _BULK and candidate.shape <= Shape.TIME):
            return None
        self.mention(candidate, text, start, use)
        if text in self._parts:
            for part, offset in self._parts[text]:
                self.note(part, start + offset, Use.ASIDE)
        return candidate

    def identifier(self, text: str, start: int, use: Use) -> Candidate | None:
        """`token` for a `PLAIN_IDENTIFIER`, of which one message can hold a million."""
        key, index = text.lower(), self.passage
        if key in self.by_key or index is None or self.mentions >= MAX_MENTIONS:
            known = self._by_text[text] = self.entry(text, use, _VALUE, _IDENTIFIER)
            return known and self.token(text, start, use)
        self.mentions += 1
        mentions = [(index, start, start + len(text))]
        candidate = Candidate(key, text, _VALUE, False, False, mentions, _IDENTIFIER, use)
        self.by_key[key] = self._by_text[text] = candidate
        return candidate

    def note(
        self, text: str, start: int, use: Use, kind: FactKind = FactKind.VALUE
    ) -> Candidate | None:
        """Notes a fact of any shape."""
        candidate = self._by_text.get(text) or self.entry(text, use, kind)
        if candidate is not None:
            self.mention(candidate, text, start, use)
        return candidate

    def entry(
        self, text: str, use: Use, kind: FactKind, shape: Shape | None = None
    ) -> Candidate | None:
        """The candidate for `text`, made if it is new. None past the limit, or for punctuation."""
        key = normalize(text)
        candidate = self.by_key.get(key)
        if candidate is None and key and self._has_room(use):
            shape = shape or shape_of(text) or Shape.NAME
            candidate = self.by_key[key] = Candidate(key, text, kind, False, False, [], shape)
        return candidate

    def mention(self, candidate: Candidate, text: str, start: int, use: Use) -> None:
        """Notes that `candidate` stands at `start`, spelled as `text`."""
        if use and text != candidate.text and text not in candidate.spellings:
            self._respell(candidate, text, use)
        if use > candidate.use:
            candidate.use = use
        index, mentions = self.passage, candidate.mentions
        if index is None:
            return
        if mentions and mentions[-1][0] == index:
            if start < mentions[-1][1]:
                mentions[-1] = (index, start, start + len(text))
        elif self._has_room(use):
            mentions.append((index, start, start + len(text)))
            self.mentions += 1

    def _shaped(self, text: str, use: Use) -> Candidate | None:
        shape = shape_of(text)
        if shape is None or len(text) == 1:
            return None
        if parts := parts_of(text, shape):
            self._parts[text] = parts
        return self.entry(text, use, FactKind.VALUE, shape)

    def _has_room(self, use: Use) -> bool:
        # What people said, and errors, get as much room again as the output that filled the first.
        if self.mentions < MAX_MENTIONS or (use > Use.OUTPUT and self.mentions < 2 * MAX_MENTIONS):
            return True
        self.overflowed = True
        return False

    @staticmethod
    def _respell(candidate: Candidate, text: str, use: Use) -> None:
        if candidate.kind is not FactKind.VALUE:
            return
        candidate.shape = max(candidate.shape, shape_of(text) or Shape.SMALL)
        others = candidate.spellings
        if use > candidate.use:
            others = (candidate.text, *others) if candidate.use else ()
            candidate.text = text
        else:
            others = (*others, text)
        candidate.spellings = others[: _MAX_SPELLINGS - 1]
