"""Decides what the working state holds, and what goes first when room runs out.

Each kind of line gets a share of the room in its turn, so that no kind crowds out the rest, and
what is left is offered again. The budget is a ceiling: what would be noise is left out anyway.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain, filterfalse, islice
from typing import TypeVar

from contextsage._util.cached import cached_property
from contextsage.analysis.calls.records import find_names
from contextsage.analysis.facts.coverage import held_by
from contextsage.analysis.facts.index import IndexedFact, ValueUse
from contextsage.analysis.scan.tokens import Shape
from contextsage.analysis.state import files, values
from contextsage.analysis.state.call_lines import CallLine
from contextsage.analysis.state.lines import CALLS, QUOTES, Line, LineKind
from contextsage.analysis.state.log import Log
from contextsage.analysis.state.quotes import SURE, Quote
from contextsage.analysis.state.selection import Selection
from contextsage.analysis.types import Passage
from contextsage.records import FactKind

AnyLine = TypeVar("AnyLine", bound=Line)

_RECENT_ACTIONS = 6
_RECENT_QUOTES = 6
_MOST_CHANGES = 6
# Records are described only while the state is below this share of the text that it replaces,
# less a fixed part, so that a short history shrinks too.
_DESCRIBED_SHARE, _UNDESCRIBED = 0.38, 700
_ASKED_SHARE = 0.05  # what the record that the user asked about may take beyond that
# Each character that the model wrote takes this many from the room for loose values and minor
# calls. A model that wrote much has already chosen those that matter.
_WEIGHT_OF_SUMMARY = 4
_LEAST_EXTRA = 100


class Priorities:
    """Fills a selection from the log, and from the values that it does not show."""

    def __init__(self, log: Log, facts: Sequence[IndexedFact], passages: Sequence[Passage]) -> None:
        self._log, self._facts, self._passages = log, facts, passages
        self._fresh = sum(len(one.text) for one in passages if one.mark is None)

    @cached_property
    def ranked(self) -> list[IndexedFact]:
        """These values may be listed, the likeliest to be needed first."""
        return values.rank_values(self._facts, self._passages)

    @cached_property
    def files(self) -> dict[str, IndexedFact]:
        """These are the files among them, by path."""
        return files.gather_files(self.ranked)

    def select(self, summary: str, request: str, room: int, *, is_fold: bool) -> Selection:
        """Chooses about `room` characters to follow `summary`."""
        spare = room if is_fold else room - _WEIGHT_OF_SUMMARY * len(summary)
        # Beside a full summary, brevity counts for more than a path that can be copied whole.
        is_full = spare < 0
        chosen = Selection(
            self._log, summary, request, files.find_root(self.files) if is_full else ""
        )
        covered = files.find_covered(self.files, summary)
        paths = [path for path in self.files if path not in covered]
        self._add_essentials(chosen, room, {self.files[path].key for path in covered})
        self._add_findings(chosen, room, paths, is_full)
        self._add_descriptions(chosen, room)
        if not is_full:
            self._add_extras(chosen, spare, paths, is_fold)
        return chosen

    def _add_essentials(self, chosen: Selection, room: int, covered: set[str]) -> None:
        """Adds what is open, the user's words, the changes made, and the must-keep values."""
        log, more = self._log, partial(_limit, chosen, room)
        rules, changes = self._rules, self._newest(LineKind.CHANGE)
        inherited = set(log.earlier.lines)
        chosen.add_titled(LineKind.TODO, log.todos, more(0.3))
        chosen.add_titled(LineKind.GUIDES, ", ".join(log.guides), more(0.1))
        chosen.add_quotes((one for one in rules if one.standing == SURE), int(room * 0.75))
        chosen.add_quotes(rules, int(room * 0.4))
        chosen.add_lines(changes, 0, more(0.35))
        chosen.add_latest_quotes(more(0.1))
        chosen.add_lines((line for line in changes if line not in inherited), 0, int(room * 0.9))
        chosen.add_quotes(rules, int(room * 0.8))
        if not chosen.add_together(log.quotes, 0, min(more(0.3), int(room * 0.8))):
            chosen.add_quotes(_from_both_ends(self._newest(LineKind.WISH)), more(0.2))
        owed = [*(one for one in self.ranked if one.must_keep), *log.earlier.values]
        chosen.add_values((one for one in owed if not (one.superseded or one.key in covered)), room)
        chosen.add_latest_quotes(more(0.15))

    def _add_findings(
        self, chosen: Selection, room: int, paths: Sequence[str], is_full: bool
    ) -> None:
        """Adds what the calls gave and the files, then more of the essentials."""
        log, more = self._log, partial(_limit, chosen, room)
        changes, lookups = self._newest(LineKind.CHANGE), self._newest(LineKind.LOOKUP)
        actions = self._newest(LineKind.ACTION)[
            : _RECENT_ACTIONS // 2 if is_full else _RECENT_ACTIONS
        ]
        if is_full:
            inherited = set(log.earlier.lines)
            lookups = [one for one in lookups if one in inherited or one.write(1) != one.write(0)]
        chosen.add_lines(actions, 1, more(0.25))
        chosen.add_lines((line for line in changes if line in chosen.details), 1, more(0.1))
        chosen.add_lines(lookups, 1, max(more(0.4), int(room * 0.9)))
        read = [path for path in paths if path in log.files_read]
        listed = [
            path for path in paths if files.is_listed_as_file(self.files[path], self._passages)
        ]
        chosen.add_files(
            list(dict.fromkeys(read + listed)), more(0.07 if is_full else 0.25), may_group=True
        )
        chosen.add_quotes(self._rules, room)
        chosen.add_lines(changes, 0, room)
        changed = [
            fact for fact in self._facts if fact.kind is FactKind.CONFLICT and not fact.superseded
        ]
        held = held_by(chosen.summary, changed)
        chosen.add_changes([one for one in changed if one.key not in held][-_MOST_CHANGES:], room)
        chosen.add_latest_quotes(room)
        # Without its values, a look-up is worth a line only if it says how it ended.
        chosen.add_lines((line for line in lookups if not line.write(0).endswith(")")), 0, room)

    def _add_descriptions(self, chosen: Selection, room: int) -> None:
        """Shows long messages whole, and describes the record asked about, then the cheapest."""
        chosen.add_lines(
            [line for line in self._newest(*QUOTES) if line in chosen.details], 1, room
        )
        limit = int(self._fresh * _DESCRIBED_SHARE) - _UNDESCRIBED - len(chosen.request)
        limit = min(limit + self._log.earlier.characters, room)
        calls = [line for line in self._newest(*CALLS) if line in chosen.details]
        chosen.add_lines(
            islice(filter(self._is_asked_about, calls), 1),
            2,
            min(max(limit, chosen.used + int(self._fresh * _ASKED_SHARE)), room),
        )
        for detail in (1, 2, 3):
            chosen.add_lines(
                sorted(calls, key=partial(chosen.measure, detail=detail)), detail, limit
            )

    def _add_extras(
        self, chosen: Selection, spare: int, paths: Sequence[str], is_fold: bool
    ) -> None:
        """Adds the safety net for a thin summary, each part as a share of the text replaced."""

        def more(share: float, carried: int = 0) -> int:
            size = max(int(self._fresh * share), _LEAST_EXTRA) + carried
            return spare if is_fold else min(chosen.used + size, spare)

        actions, loose = self._newest(LineKind.ACTION), self._loose
        chosen.add_lines(actions, 0, more(0.03))
        used = (one for one in loose if one.use >= ValueUse.ASSISTANT)
        chosen.add_values(used, more(0.08, self._log.earlier.characters))
        chosen.add_files(paths, more(0.01))
        chosen.add_values(filterfalse(values.is_name, loose), more(0.01))
        chosen.add_values(filter(values.is_name, loose), more(0.04))
        chosen.add_lines([*actions, *self._newest(LineKind.MINOR)], 0, more(0.008))

    def _is_asked_about(self, line: Line) -> bool:
        names = find_names(line.records) if isinstance(line, CallLine) else ()
        return any(len(name) > 3 and name.casefold() in self._said_lately for name in names)

    @cached_property
    def _said_lately(self) -> str:
        return "\n".join(one.write(0) for one in self._log.quotes[-_RECENT_QUOTES:]).casefold()

    @cached_property
    def _rules(self) -> list[Quote]:
        """These messages may hold for later requests, the surest first, or else the shortest."""
        quotes = _from_both_ends([quote for quote in reversed(self._log.quotes) if quote.standing])
        return sorted(quotes, key=lambda one: (-one.standing, len(one.text) * (one.standing == 1)))

    @cached_property
    def _loose(self) -> list[IndexedFact]:
        """Out of its record, a word such as "economy" says nothing."""
        in_records = {call.passage for call in self._log.calls if call.records is not None}
        todos = (todo for call in self._log.calls for todo in call.todos or ())
        in_todos = {str(one) for todo in todos if isinstance(todo, dict) for one in todo.values()}
        return [
            one
            for one in self.ranked
            if values.is_worth_listing(one)
            and one.text not in in_todos
            and not files.find_file(one.text)
            and (
                one.shape >= Shape.SYMBOL
                or one.use > ValueUse.OUTPUT
                or any(at not in in_records for at, _, _ in one.mentions)
            )
        ]

    def _newest(self, *kinds: LineKind) -> list[Line]:
        return [line for line in reversed(self._log.lines) if line.kind in kinds]


def _limit(chosen: Selection, room: int, share: float) -> int:
    """Gives the limit that allows `share` of the room beyond what is used."""
    return min(chosen.used + int(room * share), room)


def _from_both_ends(newest_first: Sequence[AnyLine]) -> list[AnyLine]:
    """A conversation's first rules are its ground rules, and its latest are the most in point."""
    pairs = zip(reversed(newest_first), newest_first, strict=True)
    return list(dict.fromkeys(chain.from_iterable(pairs)))
