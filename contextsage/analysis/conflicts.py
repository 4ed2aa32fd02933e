"""Finds the keys of one entity that had different values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from contextsage.analysis.fields import Field, KeyKind, key_kind
from contextsage.analysis.ledger import Candidate, Ledger, Use
from contextsage.analysis.values import Shape, tokens
from contextsage.records import FactKind

MAX_VALUES = 3
_STATE_KEYS = 8
# These differ between any two looks at an entity.
_VOLATILE = re.compile(
    r"(?i:(?<![a-z])(?:at|ts|age|timestamp|uptime|elapsed|took|latency|duration|message|msg))$|At$"
)
_SHORT = re.compile(r"(?=.{1,48}$)\S++(?: \S++){0,4}")
_SUBJECT_REACH = 200

_Sighting = tuple[str, int | None, int]
"""A value, its passage (None in an earlier generation), and its start."""


@dataclass
class _Entity:
    values: dict[str, list[_Sighting]] = field(default_factory=dict)
    ambiguous: bool = False
    """Its ID turned out to be shared by several things, as a product's is by its variants."""


class Conflicts:
    """Follows the fields of each entity from passage to passage."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._entities: dict[str, _Entity] = {}
        self._kinds: dict[str, KeyKind | None] = {}

    def inherit(self) -> None:
        """Starts from what the earlier summaries knew."""
        inherited = list(self._ledger.by_key.values())
        for candidate in inherited:
            for key, value in (candidate.state or {}).items():
                self._entity(candidate.text).values[key] = [(value, None, 0)]
        for candidate in inherited:
            if candidate.kind is FactKind.CONFLICT and len(candidate.terms) > MAX_VALUES:
                name, key, *values = candidate.terms
                self._entity(name).values[key] = [(value, None, 0) for value in values]

    def read(self, index: int, text: str, fields: Sequence[Field], from_user: bool) -> None:
        """Takes in the records of one passage."""
        records: dict[int | None, list[Field]] = {}
        for one in fields:
            records.setdefault(one[3], []).append(one)
        for record in records.values():
            name = self._subject(text, record)
            if name:
                self._compare(self._entity(name), index, record)
            elif from_user:  # the user's own settings, such as timeout=30
                for key, value, start, _ in record:
                    if "=" in text[max(start - 3, 0) : start]:
                        self._see(self._entity(""), key, (value, index, start))

    def settle(self) -> None:
        """Puts the conflicts into the ledger, and gives each entity its latest state."""
        for name, entity in self._entities.items():
            if entity.ambiguous:
                continue
            for key, sightings in entity.values.items():
                if len(sightings) > 1 and sightings[-1][1] is not None:
                    self._report(name, key, sightings)
            if (candidate := self._ledger.spelled(name)) is not None:
                latest = [(k, seen[-1][0]) for k, seen in entity.values.items()]
                candidate.state = dict([p for p in latest if p[1] != name][:_STATE_KEYS]) or None
        for key, candidate in list(self._ledger.by_key.items()):
            if candidate.kind is FactKind.CONFLICT and self._is_outdated(candidate):
                del self._ledger.by_key[key]

    def _subject(self, text: str, record: Sequence[Field]) -> str | None:
        """What the record is about: its ID, else its first field, else the ID just before it."""
        ids = [one for one in record if self._kind(one[0]) is KeyKind.ID]
        if ids:
            return next((one[1] for one in ids if one[0].lower() == "id"), ids[0][1])
        key, value, start, record_start = record[0]
        if len(record) > 1 and (self._kind(key) or self._is_identifier(value)):
            return value
        before = tokens(text, max(record_start or 0, start - _SUBJECT_REACH), start)
        named = {token for token, _ in before if self._is_identifier(token)}
        return named.pop() if len(named) == 1 else None

    def _compare(self, entity: _Entity, index: int, record: Sequence[Field]) -> None:
        for key, value, start, _ in record:
            kind = self._kind(key)
            if kind is None:
                continue
            seen = entity.values.get(key)
            if seen and seen[-1][0] != value and (kind is KeyKind.ID or seen[-1][1] == index):
                entity.ambiguous = True
            self._see(entity, key, (value, index, start))

    @staticmethod
    def _see(entity: _Entity, key: str, sighting: _Sighting) -> None:
        seen = entity.values.get(key)
        if (not seen or not _same(seen[-1][0], sighting[0])) and _SHORT.fullmatch(sighting[0]):
            entity.values.setdefault(key, []).append(sighting)

    def _report(self, name: str, key: str, sightings: Sequence[_Sighting]) -> None:
        shown = [sightings[0], *sightings[1:][1 - MAX_VALUES :]]
        values = [value for value, _, _ in shown]
        text = f"{name} {key}: earlier {', then '.join(values[:-1])}, later {values[-1]}".lstrip()
        candidate = self._ledger.entry(text, Use.ERROR, FactKind.CONFLICT, Shape.NAME)
        if candidate is not None:
            candidate.must_keep, candidate.terms = True, (name, key, *values)
            spans = {at: (at, s, s + len(v)) for v, at, s in reversed(shown) if at is not None}
            candidate.mentions, candidate.inherited = sorted(spans.values()), False

    def _is_outdated(self, conflict: Candidate) -> bool:
        if not conflict.inherited or len(conflict.terms) <= MAX_VALUES:
            return False
        entity = self._entity(conflict.terms[0])
        return not entity.ambiguous and entity.values[conflict.terms[1]][-1][1] is not None

    def _entity(self, name: str) -> _Entity:
        if name not in self._entities:
            self._entities[name] = _Entity()
        return self._entities[name]

    def _is_identifier(self, value: str) -> bool:
        candidate = self._ledger.known(value)
        return candidate is not None and candidate.shape is Shape.IDENTIFIER

    def _kind(self, key: str) -> KeyKind | None:
        if key not in self._kinds:
            self._kinds[key] = None if _VOLATILE.search(key) else key_kind(key)
        return self._kinds[key]


def _same(earlier: str, later: str) -> bool:
    return earlier.casefold().removesuffix(".0") == later.casefold().removesuffix(".0")
