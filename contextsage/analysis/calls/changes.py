"""Finds the fields of one record that were seen twice with different values."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from contextsage.analysis.calls.arguments import write_calls
from contextsage.analysis.calls.call import Call
from contextsage.analysis.calls.details import show_key, show_scalar
from contextsage.analysis.calls.effects import Effect, split_name
from contextsage.analysis.calls.records import VOLATILE, as_rows, find_subject
from contextsage.analysis.facts.index import FactIndex, ValueUse
from contextsage.analysis.scan.fields import KeyKind, kind_of_key
from contextsage.analysis.scan.tokens import Shape
from contextsage.analysis.text.brevity import CUT
from contextsage.analysis.types import Passage
from contextsage.records import FactKind

_MOST_VALUES = 3
_MOST_ROWS = 500
_LONGEST_VALUE = 48
_SAME_SHAPE = 0.8
# A tool with such a word in its name gives another record each time.
_OTHER_RECORD = frozenset(
    {"next", "pop", "receive", "random", "latest", "last", "create", "new", "book", "reserve"}
)
_EARLIER_LOOKUP = re.compile(r"- ([^\s(]+\(([^()|]*)\)): ([^;\[]*)")
_EARLIER_FIELD = re.compile(r'(?:\A|, )(\w+)=("[^"]*"|[^,"]+)(?=, |\Z)')


class _Sighting(NamedTuple):
    """One look at a record."""

    call: str
    """This is the tool's name with its arguments."""
    keys: frozenset[str]
    fields: Mapping[str, str]
    passage: int | None
    arguments: Mapping[str, Any] | None = None
    """An earlier summary has only the arguments that it shows."""


_Place = tuple[str, str]
"""It has a record's ID, and the name of the list that it stands in, if any."""


def note_changes(
    index: FactIndex, passages: Sequence[Passage], earlier: Sequence[str], calls: Sequence[Call]
) -> None:
    """Adds a fact for each change. `earlier` has the look-up lines of the earlier summary."""
    tracks: dict[_Place, list[list[_Sighting]]] = {}
    known = {one.terms[:2]: one for one in index.by_key.values() if len(one.terms) > _MOST_VALUES}
    for place, sighting in _read_earlier(earlier):
        # A change that the earlier summary noted is at least as new as its look-ups.
        latest = {key: one.terms[-1] for (name, key), one in known.items() if name == place[0]}
        fields = {**sighting.fields, **latest}
        tracks.setdefault(place, []).append([sighting._replace(fields=fields)])
    sighted = _add_sightings(tracks, calls)
    for (subject, _), its in tracks.items():
        for track in (track for track in its if len(track) > 1):
            for key, seen in _find_differences(track).items():
                if old := known.pop((subject, key), None):
                    del index.by_key[old.key]
                    past = old.terms[2 : -1 if _is_same(old.terms[-1], seen[0][0]) else None]
                    seen = [*((value, None) for value in past), *seen]
                _note(index, passages, subject, key, [seen[0], *seen[1:][1 - _MOST_VALUES :]])
    sighted |= {one.passage for its in tracks.values() for track in its for one in track}
    _mark_outdated(index, [call for call in calls if call.passage not in sighted])


def _add_sightings(
    tracks: dict[_Place, list[list[_Sighting]]], calls: Sequence[Call]
) -> set[int | None]:
    """Follows the records that are seen again, and gives the passages that looked others up."""
    found = [(call, *one) for call in calls for one in _list_records(call)]
    times, write_head = (
        Counter(place for _, place, _ in found),
        cache(lambda one: write_calls([one])),
    )
    others = set()
    for call, place, record in found:
        may_begin = call.effect is not Effect.CHANGE  # a change may answer with a receipt instead
        if times[place] == 1 and place not in tracks:
            others |= {call.passage} if may_begin else set()
            continue
        fields = {key: show_scalar(value) for key, value in record.items()}
        seen = _Sighting(write_head(call), frozenset(record), fields, call.passage, call.arguments)
        its = tracks.setdefault(place, [])
        recent = its[-_MOST_VALUES * 3 :]
        if track := next(
            (one for one in recent if _is_same_record(one[0], seen, place, call)), None
        ):
            track.append(seen)
        elif may_begin:
            its.append([seen])
    return others


def _mark_outdated(index: FactIndex, calls: Sequence[Call]) -> None:
    """After a change that did not answer with the record, its last value may no longer hold."""
    changed_at = {
        show_scalar(value): call.passage or 0
        for call in calls
        if call.effect is Effect.CHANGE and not call.verdict
        for value in call.arguments.values()
    }
    for fact in index.by_key.values() if changed_at else ():
        if fact.kind is FactKind.CONFLICT and fact.terms:
            last_seen = fact.mentions[-1][0] if fact.mentions else -1
            fact.superseded = changed_at.get(fact.terms[0], -1) > last_seen


def _read_earlier(lines: Sequence[str]) -> Iterator[tuple[_Place, _Sighting]]:
    for found in filter(None, map(_EARLIER_LOOKUP.match, lines)):
        asked, fields = (dict(_EARLIER_FIELD.findall(part)) for part in found.group(2, 3))
        if subject := find_subject({**asked, **fields}, asked.values()):
            yield (subject, ""), _Sighting(found[1], frozenset(), fields, None)


def _list_records(call: Call) -> Iterator[tuple[_Place, Mapping[str, Any]]]:
    """Gives the result's own record, and the rows of its lists that have an ID of their own."""
    if call.verdict or call.records is None or not _OTHER_RECORD.isdisjoint(split_name(call.name)):
        return
    asked = set(map(str, call.arguments.values()))
    records = call.records
    places: list[tuple[str | None, str, Mapping[str, Any]]] = []
    lists = {"list": records}
    if isinstance(records, dict):
        places.append((find_subject(records, asked), "", records))
        lists = records
    for name, value in lists.items():
        if not (rows := (as_rows(value) or [])[:_MOST_ROWS]):
            continue
        subjects = list(map(find_subject, rows))
        # An ID that was asked for may be that of the rows' owner.
        if len(set(subjects)) == len(subjects) and asked.isdisjoint(subjects):
            places += ((subject, name, row) for subject, row in zip(subjects, rows, strict=True))
    for subject, name, record in places:
        if subject and (shown := show_scalar(subject)):
            yield (shown, name), record


def _is_same_record(first: _Sighting, later: _Sighting, place: _Place, call: Call) -> bool:
    """An ID alone is not enough: one flight has many dates, and one user many accounts."""
    if first.call == later.call:
        return (
            CUT not in first.call if first.arguments is None else first.arguments == call.arguments
        )
    if place[1] or call.effect is Effect.LOOKUP or first.call.startswith(f"{call.name}("):
        return False
    # Whatever else the look-up needed to find the record has to agree too.
    if any(first.fields.get(key) != later.fields.get(key) for key in first.arguments or ()):
        return False
    return len(first.keys & later.keys) >= _SAME_SHAPE * len(first.keys | later.keys)


def _find_differences(track: Sequence[_Sighting]) -> dict[str, list[tuple[str, int | None]]]:
    values: dict[str, list[tuple[str, int | None]]] = {}
    for sighting in track:
        for key, value in sighting.fields.items():
            is_plain = 0 < len(value) <= _LONGEST_VALUE and " ago" not in value
            if is_plain and show_key(key) == key and not VOLATILE.search(key):
                seen = values.setdefault(key, [])
                if not seen or not _is_same(seen[-1][0], value):
                    seen.append((value, sighting.passage))
    changed = {key: seen for key, seen in values.items() if len(seen) > 1}
    # If a look-up gave another ID the second time, it gave another record.
    by_lookups = len({sighting.call for sighting in track}) == 1
    return {} if by_lookups and any(kind_of_key(key) is KeyKind.ID for key in changed) else changed


def _note(
    index: FactIndex,
    passages: Sequence[Passage],
    subject: str,
    key: str,
    seen: Sequence[tuple[str, int | None]],
) -> None:
    values = [value for value, _ in seen]
    text = f"{subject} {key}: earlier {', then '.join(values[:-1])}, later {values[-1]}"
    if fact := index.entry(text, ValueUse.ERROR, FactKind.CONFLICT, Shape.NAME):
        fact.use, fact.terms = ValueUse.ERROR, (subject, key, *values)
        places = {
            at: _locate(passages[at].text, subject, key, value.strip('"'))
            for value, at in seen
            if at is not None
        }
        fact.mentions = sorted((at, *span) for at, span in places.items())


def _locate(text: str, subject: str, key: str, value: str) -> tuple[int, int]:
    """Finds the value after its record's ID and its key, as far as those are in that order."""
    at_subject = max(text.find(subject), 0)
    for start in (text.find(key, at_subject), at_subject, 0):
        if start >= 0 and (found := text.find(value, start)) >= 0:
            return found, found + len(value)
    return at_subject, at_subject + len(subject)


def _is_same(earlier: str, later: str) -> bool:
    return earlier.casefold().removesuffix(".0") == later.casefold().removesuffix(".0")
