"""Finds the keys of one entity that had different values."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from contextsage.analysis.facts.fields import Field, KeyKind, KeyKinds
from contextsage.analysis.facts.ledger import Ledger, Use
from contextsage.analysis.facts.values import Shape, tokens
from contextsage.records import FactKind

MAX_VALUES = 3
_STATE_KEYS = 8
# These differ between any two looks at an entity.
_VOLATILE = re.compile(
    r"(?i:(?<![a-z])(?:at|ts|age|timestamp|uptime|elapsed|took|latency|duration|message|msg))$|At$"
)
_LONGEST_VALUE = 48
_MOST_WORDS = 5
_SUBJECT_REACH = 200

_Sighting = tuple[str, int | None, int]
"""A value, its passage (None in an earlier generation), and its start."""


class Conflicts:
    """Follows the fields of each entity from passage to passage."""

    def __init__(self, ledger: Ledger, kinds: KeyKinds) -> None:
        self._ledger = ledger
        self._kinds = kinds
        self._latest: defaultdict[str, dict[str, _Sighting]] = defaultdict(dict)
        """By entity, then by key."""
        self._changes: dict[tuple[str, str], list[_Sighting]] = {}
        """The values of each entity and key that has had more than one."""
        self._ambiguous: set[str] = set()
        """IDs that turned out to be shared by several things, as a product's is by its variants."""
        self._followed: dict[str, bool] = {}

    def inherit(self) -> None:
        """Starts from what the earlier summaries knew."""
        for candidate in self._ledger.by_key.values():
            for key, value in (candidate.state or {}).items():
                self._latest[candidate.text].setdefault(key, (value, None, 0))
            if candidate.kind is FactKind.CONFLICT and len(candidate.terms) > MAX_VALUES:
                name, key, *values = candidate.terms
                self._changes[name, key] = [(value, None, 0) for value in values]
                self._latest[name][key] = self._changes[name, key][-1]

    def read(self, index: int, text: str, fields: Sequence[Field], from_user: bool) -> None:
        """Takes in the records of one passage."""
        records: defaultdict[int | None, list[Field]] = defaultdict(list)
        for one in fields:
            records[one[3]].append(one)
        for record in records.values():
            if name := self._subject(text, record):
                self._compare(name, index, record)
            elif from_user:  # the user's own settings, such as timeout=30
                settings = [one for one in record if "=" in text[max(one[2] - 3, 0) : one[2]]]
                self._compare("", index, settings)

    def settle(self) -> None:
        """Puts the conflicts into the ledger, and gives each entity its latest state."""
        current = {
            subject: sightings
            for subject, sightings in self._changes.items()
            if sightings[-1][1] is not None and subject[0] not in self._ambiguous
        }
        if current:
            for key, candidate in list(self._ledger.by_key.items()):
                if candidate.terms[:2] in current:
                    del self._ledger.by_key[key]
        for (name, key), sightings in current.items():
            self._report(name, key, sightings)
        for name, latest in self._latest.items():
            if name not in self._ambiguous and (entity := self._ledger.spelled(name)):
                state = ((key, seen[0]) for key, seen in latest.items() if seen[0] != name)
                entity.state = dict(islice(state, _STATE_KEYS)) or None

    def _subject(self, text: str, record: Sequence[Field]) -> str | None:
        """What the record is about: its ID, else its first field, else the ID just before it."""
        kinds, identifying = self._kinds, KeyKind.ID
        if ids := [one for one in record if kinds[one[0]] is identifying]:
            return next((one[1] for one in ids if one[0].lower() == "id"), ids[0][1])
        key, value, start, record_start = record[0]
        if len(record) > 1 and (kinds[key] or self._is_identifier(value)):
            return value
        before = tokens(text, max(record_start or 0, start - _SUBJECT_REACH), start)
        named = {token for token, _ in before if self._is_identifier(token)}
        return named.pop() if len(named) == 1 else None

    def _compare(self, name: str, index: int, record: Sequence[Field]) -> None:
        latest, followed = self._latest[name], self._followed
        for key, value, start, _ in record:
            if key not in followed:
                followed[key] = not _VOLATILE.search(key)
            is_short = 0 < len(value) <= _LONGEST_VALUE and value.count(" ") < _MOST_WORDS
            if not (followed[key] and is_short):
                continue
            if (seen := latest.get(key)) is None:
                latest[key] = (value, index, start)
            elif not _same(seen[0], value):
                if name and (self._kinds[key] is KeyKind.ID or seen[1] == index):
                    self._ambiguous.add(name)
                latest[key] = (value, index, start)
                self._changes.setdefault((name, key), [seen]).append(latest[key])

    def _report(self, name: str, key: str, sightings: Sequence[_Sighting]) -> None:
        shown = [sightings[0], *sightings[1:][1 - MAX_VALUES :]]
        values = [value for value, _, _ in shown]
        text = f"{name} {key}: earlier {', then '.join(values[:-1])}, later {values[-1]}".lstrip()
        if candidate := self._ledger.entry(text, Use.ERROR, FactKind.CONFLICT, Shape.NAME):
            candidate.must_keep, candidate.terms = True, (name, key, *values)
            spans = {at: (at, s, s + len(v)) for v, at, s in reversed(shown) if at is not None}
            candidate.mentions = sorted(spans.values())

    def _is_identifier(self, value: str) -> bool:
        candidate = self._ledger.known(value)
        return candidate is not None and candidate.shape is Shape.IDENTIFIER


def _same(earlier: str, later: str) -> bool:
    return earlier.casefold().removesuffix(".0") == later.casefold().removesuffix(".0")
