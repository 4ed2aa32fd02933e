"""Finds a value that a summary puts with one record, and the tools' results with another."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from contextsage.analysis.calls.effects import Effect, split_name
from contextsage.analysis.claims.evidence import Evidence
from contextsage.analysis.claims.holdings import (
    Datum,
    Holdings,
    KnownRecord,
    read_data,
    read_moment,
    spell,
)
from contextsage.analysis.scan.amounts import find_amounts
from contextsage.analysis.scan.dates import find_moments
from contextsage.analysis.scan.tokens import Shape, find_tokens, find_whole, shape_of
from contextsage.analysis.text.brevity import show_value
from contextsage.analysis.types import Flag, Span
from contextsage.records import FindingKind

_LONGEST_GAP = 4
_STEM = 5
_SHORTEST_NAME = 4
_MOST_NAMES = 2_000
_LINKS = """
a an the is was has had in of on at from her his their its my id no number dated
cost costs costing priced worth total totals
"""
_LINK_WORDS = frozenset(_LINKS.split())
_CONTRAST = re.compile(
    r"\b(?:to|for|and|or|but|not|no|than|instead|vs|with|new|old|other|previous\w*|original\w*)\b"
    r"|[;→>+=/]|\)(?! (?:in|of|on|from) )|,.*\w.*[:(]",
    re.IGNORECASE,
)
_OPERATOR = re.compile(r"\** ?(?:[-+−×*/x] |less\b|minus\b|plus\b|reduced|waived)")
_WORD = re.compile(r"[^\W_]+")


class _Named(NamedTuple):
    """A value that a sentence names."""

    start: int
    end: int
    data: frozenset[Datum]
    record: KnownRecord | None = None


def check_owners(
    summary: str, sentences: Iterable[Span], evidence: Evidence, holdings: Holdings
) -> Iterator[Flag]:
    """Flags a value only if it is written right beside the ID, and no message pairs the two."""
    lowered = spell(summary)
    names = [one for one in holdings.names if len(one) >= _SHORTEST_NAME][:_MOST_NAMES]
    names = [one for one in names if one in lowered]
    stems = {word[:_STEM] for word in holdings.words}
    labels = _list_labels(holdings)
    for span in sentences:
        named = _find_named(summary, span, names, holdings)
        for at, owner in enumerate(named):
            for value, is_direct in _find_bound(summary, named, at, stems) if owner.record else ():
                others = [one.record for one in named if one.record and one is not value]
                if other := _find_true_owner(owner, value, is_direct, others, holdings):
                    yield from _flag(summary, owner, value, other, evidence, holdings)
            yield from _check_status(summary, owner, evidence, holdings)
            yield from _check_label(summary, owner, labels, evidence)


def _find_named(summary: str, span: Span, names: Sequence[str], holdings: Holdings) -> list[_Named]:
    start, text = span[0], summary[slice(*span)]
    found = [_Named(one.start, one.end, frozenset(one.readings)) for one in find_amounts(text)]
    moments: defaultdict[Span, set[Datum]] = defaultdict(set)
    for moment in (one for one in find_moments(text) if one.is_certain):
        moments[moment.start, moment.end] |= read_moment(moment)
    found += (_Named(*place, frozenset(data)) for place, data in moments.items())
    for token, at in find_tokens(text, 0, len(text)):
        record = holdings.records.get(name := spell(token))
        is_id = record or (name in holdings.holders and shape_of(token) is Shape.IDENTIFIER)
        if is_id and not any(one.start <= at < one.end for one in found):
            found.append(_Named(at, at + len(token), frozenset({name}), record))
    for name in sorted(names, key=len, reverse=True):
        at = find_whole(text.lower(), name) if len(text.lower()) == len(text) else -1
        if at >= 0 and not any(one.start < at + len(name) and at < one.end for one in found):
            found.append(_Named(at, at + len(name), frozenset({name}), holdings.records[name]))
    return sorted(
        (one._replace(start=one.start + start, end=one.end + start) for one in found),
        key=lambda one: one.start,
    )


def _find_bound(
    summary: str, named: Sequence[_Named], at: int, stems: set[str]
) -> Iterator[tuple[_Named, bool]]:
    """Yields the values that only describing words part from the ID, and if each is the next."""
    record = named[at].record
    # In "A and B cost $1 and $2", the value after B is not B's.
    joint = summary[named[at - 1].end : named[at].start] if at and named[at - 1].record else ""
    is_listed = joint.strip(" ,*`") in ("and", "or", "&")
    for step in (1, -1):
        position = at
        while 0 <= position + step < len(named):
            first, second = (named[one] for one in sorted((position, position + step)))
            gap, position = summary[first.end : second.start], position + step
            words = [word.lower() for word in _WORD.findall(gap)]
            value, is_first = named[position], abs(position - at) == 1
            if (
                len(words) > _LONGEST_GAP
                or _CONTRAST.search(gap)
                or any(word not in _LINK_WORDS and word[:_STEM] not in stems for word in words)
                or (value.record and record and value.record.key == record.key)
                or (step < 0 and "," in gap and not (is_first and value.record))
                or (step > 0 and ")" in gap and not (value.record and "," not in gap))
            ):
                break
            yield value, is_first and step > 0 and "," not in gap and not is_listed


def _find_true_owner(
    owner: _Named, value: _Named, is_direct: bool, others: Sequence[KnownRecord], holdings: Holdings
) -> str | None:
    """Gives the like record that holds the value under a key where this one has another."""
    record = owner.record
    data = value.data | {one * 100 for one in value.data if isinstance(one, int)}
    if (
        record is None
        or data & record.related
        or (value.record and owner.data & value.record.related)
    ):
        return None
    if any(data & one.related and not (is_direct and one.key == record.key) for one in others):
        return None
    holders = sorted(place for datum in data for place in holdings.holders.get(datum, ()))
    return next(
        (
            name
            for name, key in holders
            if holdings.records[name].key == record.key
            and (key in record.fields or not record.fields)
        ),
        None,
    )


def _flag(
    summary: str, owner: _Named, value: _Named, other: str, evidence: Evidence, holdings: Holdings
) -> Iterator[Flag]:
    [name] = owner.data
    if not _is_paired(str(name), value.data, evidence, holdings):
        text, subject = summary[value.start : value.end], summary[owner.start : owner.end]
        true_owner = _respell(other, evidence)
        reason = f"The tools' results put {text} with {true_owner}, and not with {subject}."
        yield Flag(FindingKind.OWNER, value.start, value.end, text, reason)


def _is_paired(name: str, data: Iterable[Datum], evidence: Evidence, holdings: Holdings) -> bool:
    """Tells whether a message's sentence has both, or a result that was not read has the ID."""
    if any(name in text.casefold() for text in holdings.unread):
        return True
    for _, _, sentence in evidence.prose:
        if name in (lowered := sentence.casefold()):
            held = read_data(sentence)
            if any(one in lowered if isinstance(one, str) else one in held for one in data):
                return True
    return False


def _respell(name: str, evidence: Evidence) -> str:
    found = re.search(rf"#?{re.escape(name)}", evidence.text, re.IGNORECASE)
    return found[0] if found else name


def _check_status(
    summary: str, owner: _Named, evidence: Evidence, holdings: Holdings
) -> Iterator[Flag]:
    """Checks a status such as that of "pending order #W1", if no call can have changed it."""
    if not (owner.record and owner.record.statuses and (noun := split_name(owner.record.key)[:1])):
        return
    start = max(owner.start - 40, 0)
    said = re.search(rf"\b(?<!-)([a-z]+) {noun[0]} [*`]*$", summary[start : owner.start])
    [name] = map(str, owner.data)
    if not said or any(said[1] in status for status in owner.record.statuses):
        return
    alike = (one for one in holdings.records.values() if one.key == owner.record.key)
    is_status = any(said[1] in one.statuses for one in alike)
    changes = (call for call in evidence.calls if call.effect is not Effect.LOOKUP)
    if not is_status or any(name in repr(call.arguments).casefold() for call in changes):
        return
    if not _is_paired(name, [said[1]], evidence, holdings):
        subject, statuses = (
            summary[owner.start : owner.end],
            sorted(owner.record.statuses)[:_LONGEST_GAP],
        )
        given = " and ".join(filter(None, map(show_value, statuses))) or "something else"
        reason = f"The tools' results give {subject} as {given}, not {said[1]}."
        yield Flag(FindingKind.OWNER, owner.start, owner.end, subject, reason)


def _list_labels(holdings: Holdings) -> dict[str, set[int]]:
    """Maps each key of several words, as prose would write it, to the amounts under it."""
    labels = defaultdict(set)
    for datum, places in holdings.holders.items():
        for _, key in places if isinstance(datum, int) else ():
            if 1 < len(words := split_name(key)) <= _LONGEST_GAP:
                labels[" ".join(words)].add(int(datum))  # type: ignore[arg-type]
    return labels


def _check_label(
    summary: str, amount: _Named, labels: dict[str, set[int]], evidence: Evidence
) -> Iterator[Flag]:
    """Checks an amount such as that of "a $75 change fee" against the fields of that name."""
    after = summary[amount.end : amount.end + 60].lower()
    if not any(isinstance(one, int) and one for one in amount.data) or _OPERATOR.match(after):
        return
    before = re.sub(
        r"(?::| of| is| was)? \**$", "", summary[max(amount.start - 60, 0) : amount.start].lower()
    )
    for label, values in labels.items():
        if not (after.startswith(f" {label}") or before.endswith(label)):
            continue
        other = next((one for one in labels if labels[one] & amount.data), None)
        if not other or amount.data & {*values, sum(values)}:
            continue
        qualifier = label[:_STEM].strip()
        if not any(
            qualifier in sentence.casefold() and amount.data & read_data(sentence)
            for _, _, sentence in evidence.prose
        ):
            text = summary[amount.start : amount.end]
            reason = f"The tools' results give {text} as the {other}, and not as the {label}."
            yield Flag(FindingKind.OWNER, amount.start, amount.end, text, reason)
