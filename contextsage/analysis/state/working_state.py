"""Fits the working state beside a summary, and says what became of each fact."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from contextsage.analysis.facts.bulk_values import BulkValues
from contextsage.analysis.facts.coverage import find_candidates, held_by
from contextsage.analysis.facts.index import IndexedFact
from contextsage.analysis.state.files import find_covered
from contextsage.analysis.state.log import Log
from contextsage.analysis.state.priorities import Priorities
from contextsage.analysis.state.selection import Selection
from contextsage.analysis.types import SENTENCE_KINDS, Dispositions, Passage, Preservation
from contextsage.records import Disposition, FactKind

CHARACTERS_PER_TOKEN = 4

_MOST_POINTED = 100


class WorkingState:
    """All that could follow a summary."""

    def __init__(
        self, log: Log, facts: Sequence[IndexedFact], bulk: BulkValues, passages: Sequence[Passage]
    ) -> None:
        self.log, self.facts, self.bulk, self.passages = log, facts, bulk, passages
        self._priorities = Priorities(log, facts, passages)

    def preserve(
        self,
        summary: str,
        budget: int,
        count: Callable[[str], int],
        request: str = "",
        *,
        is_fold: bool = False,
    ) -> Preservation:
        """Writes the state that follows `summary`, in at most `budget` tokens beside `request`.

        `request` is the text to quote the latest message with, whatever the budget.
        """
        room, chosen = budget * CHARACTERS_PER_TOKEN, Selection(self.log, summary, request)
        budget += count(self.write_request(request))
        while room > 0:
            tried = self._priorities.select(summary, request, room, is_fold=is_fold)
            if (size := count(text := tried.write()[0])) <= budget:
                chosen = tried
                break
            excess = (size - budget) * len(text) // size
            room = min(room, tried.used) - max(excess, room // 50, 1)
        return self._account(chosen)

    def write_request(self, request: str) -> str:
        """Writes the state that has nothing but `request`."""
        return Selection(self.log, "", request).write()[0]

    def find_dispositions(
        self, summary: str, beside: str, listed: Iterable[str] = ()
    ) -> Dispositions:
        """Counts a fact as summarized if `summary` holds it, else as restated if `beside` does."""
        rest = beside.replace(summary, "\n", 1) if summary else beside
        facts = [*self.facts, *find_candidates(f"{summary}\n{rest}", self.bulk)]
        fates = dict.fromkeys([*held_by(rest, facts), *listed], Disposition.RESTATED)
        fates |= dict.fromkeys(held_by(summary, facts), Disposition.SUMMARIZED)
        files = self._priorities.files
        for path in find_covered(files, summary):
            fates[files[path].key] = Disposition.SUMMARIZED
        return Dispositions(fates)

    def _account(self, chosen: Selection) -> Preservation:
        text, line_kinds, request = chosen.write()
        listed = [
            *chosen.values.values(),
            *map(self._priorities.files.__getitem__, chosen.files),
            *chosen.changes,
        ]
        dispositions = self.find_dispositions(chosen.summary, text, (one.key for one in listed))
        fates = dispositions.by_key
        in_view = [(fact, fates[fact.key]) for fact in self.facts if fact.key in fates]
        summarized = {fact.key for fact, fate in in_view if fate is Disposition.SUMMARIZED}
        held = (
            one for one in self._priorities.ranked if one.key in summarized and not one.must_keep
        )
        values = [fact for fact, _ in in_view if fact.kind is FactKind.VALUE]
        statements = [fact for fact, _ in in_view if fact.kind in SENTENCE_KINDS]
        quoted = held_by(text, statements)
        return Preservation(
            appendix=text,
            dispositions=dispositions,
            carried=[
                *(one.as_carried() for one in statements if one.key in quoted),
                *(one.as_carried() for one in chosen.changes),
            ],
            line_kinds=line_kinds,
            pointed={
                "required": [one.text for one in values if one.must_keep],
                "held": [one.text for one in islice(held, _MOST_POINTED)],
                "superseded": [one.text for one in values if one.superseded],
            },
            request=request,
        )
