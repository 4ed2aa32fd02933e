"""Leaves out the calls, and the parts of results, that say nothing new."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice
from typing import Any

from contextsage.analysis.calls.arguments import list_leaves, list_targets, strip_command
from contextsage.analysis.calls.call import FAILED, PREVIEW, Call
from contextsage.analysis.calls.effects import Effect, only_thinks
from contextsage.analysis.calls.records import STATUS_KEYS, as_rows, find_subject
from contextsage.analysis.scan.fields import KeyKind, kind_of_key
from contextsage.analysis.text.brevity import CUT

_LONGEST_PRUNED = 100_000
_FEW_ROWS = 12
_PREVIEW_SWITCH = re.compile(r"confirm(?:ed)?|dry_?run|preview|simulate", re.IGNORECASE)

_Key = tuple[object, ...]


def drop_repeats(calls: Iterable[Call]) -> list[Call]:
    """Keeps the last of equal calls, with their number, and none that a later one outdates."""
    latest: dict[_Key, Call] = {}
    last_action: _Key = ()
    for call in filterfalse(_needs_no_line, calls):
        latest.pop(_find_outdated(call), None)
        key = _identify(call)
        if _depends_on_order(call):
            # On, off and on again are three steps, so only neighbours count as repeats.
            key = last_action = last_action if last_action[:1] == (key,) else (key, id(call))
        # The count stands beside the outcome, so it counts only calls that ended alike.
        earlier = latest.pop(key, None)
        if earlier and call.effect is not Effect.LOOKUP and earlier.verdict == call.verdict:
            call.times = earlier.times + 1
        latest[key] = call
    return list(latest.values())


def prune_records(calls: Sequence[Call]) -> dict[Call, Any]:
    """Gives each call's records without what its arguments or an earlier call have said."""
    pruned = {call: call.records for call in calls if call.verdict in ("", PREVIEW)}
    spelled = {
        call: {key: repr(value) for key, value in records.items()}
        for call, records in pruned.items()
        if isinstance(records, dict) and len(call.result or "") < _LONGEST_PRUNED
    }
    variants = Counter(
        key for key, _ in {item for fields in spelled.values() for item in fields.items()}
    )
    given: set[tuple[str, str]] = set()
    said: dict[tuple[str | None, str], str] = {}
    for call in calls:
        given |= {(key, value) for key, value in call.arguments.items() if isinstance(value, str)}
        if call not in spelled:
            continue
        asked, pruned[call] = set(map(str, call.arguments.values())), {}
        subject = find_subject(call.records, asked)
        for key, value in call.records.items():
            text = spelled[call][key]
            if variants[key] == 1 and (isinstance(value, dict) or kind_of_key(key)):
                # The same address or customer on every order is said once.
                parts = value.items() if isinstance(value, dict) else [(key, value)]
                place: tuple[str | None, str] = (None, key)
                is_said = place in said or all((name, str(part)) in given for name, part in parts)
            else:
                # A change that answers with the whole record is shown by what it made different.
                place = (subject, key)
                is_said = (
                    bool(subject) and call.effect is not Effect.LOOKUP and said.get(place) == text
                )
            if _says_more(call, key, value, asked, is_said):
                pruned[call][key] = _drop_echoes(call, value)
            if call.verdict != PREVIEW:
                said[place] = text
    return pruned


def _depends_on_order(call: Call) -> bool:
    if call.command:
        return call.effect is Effect.CHANGE and call.verdict != PREVIEW
    is_outdated_later = call.edited_file or call.verdict == PREVIEW or _sets_status(call)
    return call.effect is not Effect.LOOKUP and not is_outdated_later


def _needs_no_line(call: Call) -> bool:
    """To-dos, and a question that its answer repeats, are shown elsewhere."""
    if call.is_recall or only_thinks(call.name):
        return True
    if call.verdict:
        return False
    if call.is_answered_by_user:
        asked = [text for key, text in list_leaves(call.arguments) if key == "question"]
        return bool(asked) and asked[0].strip(f'"` {CUT}') in (call.result or "")
    return call.todos is not None


def _identify(call: Call) -> _Key:
    if call.edited_file:
        return call.edited_file, call.verdict
    if call.verdict == PREVIEW:
        return call.name, _spell_without_switches(call)
    if call.command and call.effect is not Effect.CHANGE:
        return call.name, strip_command(call.command), *list_targets(call)
    if _sets_status(call):
        return call.name, "status of", repr({**call.arguments, "status": None})
    turn = None if call.effect is Effect.LOOKUP else call.turn
    return call.name, repr(call.arguments), call.result, turn


def _find_outdated(call: Call) -> _Key:
    """A change outdates its preview, a failed edit of its file, and its record's last status."""
    if call.verdict or call.effect is not Effect.CHANGE:
        return ()
    if call.edited_file:
        return call.edited_file, FAILED
    return _identify(call) if _sets_status(call) else (call.name, _spell_without_switches(call))


def _sets_status(call: Call) -> bool:
    others = call.arguments.keys() - {"status"}
    is_change = call.effect is Effect.CHANGE and not call.verdict
    return is_change and len(call.arguments) == 2 and [*map(kind_of_key, others)] == [KeyKind.ID]


def _spell_without_switches(call: Call) -> str:
    return repr([item for item in call.arguments.items() if not _PREVIEW_SWITCH.fullmatch(item[0])])


def _says_more(call: Call, key: str, value: Any, asked: set[str], is_said: bool) -> bool:
    if key.lower() in STATUS_KEYS:
        return str(value).lower() not in ("ok", "success") and call.verdict != PREVIEW
    if is_said or (key in ("ok", "success") and value is True):
        return False
    return call.arguments.get(key, ...) != value and not (
        isinstance(value, str | list) and str(value) in asked
    )


def _drop_echoes(call: Call, value: Any) -> Any:
    """Leaves out of rows what was searched for, and a list of IDs that the record has elsewhere."""
    if not (isinstance(value, list) and len(value) <= _FEW_ROWS and as_rows(value)):
        return value
    echoes = {
        key for key, asked in call.arguments.items() if all(row.get(key) == asked for row in value)
    }
    if len(value) == 1 and len(call.records) <= _FEW_ROWS * 2:
        for key, items in islice(value[0].items(), _FEW_ROWS):
            if isinstance(items, list) and all(
                (call.result or "").count(f'"{one}"') > 1 for one in items[:_FEW_ROWS]
            ):
                echoes.add(key)
    return [{key: item for key, item in row.items() if key not in echoes} for row in value]
