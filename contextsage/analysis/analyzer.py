"""Turns passages into their facts, their folded text and their working state."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from contextsage.analysis.calls.call import Call
from contextsage.analysis.calls.changes import note_changes
from contextsage.analysis.calls.effects import Effect, judge_effect
from contextsage.analysis.claims.evidence import Evidence
from contextsage.analysis.claims.inventions import Inventions, withhold_inventions
from contextsage.analysis.facts.collect import ValueCollector
from contextsage.analysis.facts.corrections import Corrections
from contextsage.analysis.facts.index import FactIndex, IndexedFact, ValueUse
from contextsage.analysis.facts.must_keep import MustKeepRules
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.folding.custom import Parser
from contextsage.analysis.folding.fold import TextFolder
from contextsage.analysis.folding.quoted import fold_passage
from contextsage.analysis.folding.shortening import blank_marker_counts
from contextsage.analysis.scan.tokens import blank_escapes
from contextsage.analysis.state.budget import DefaultBudget
from contextsage.analysis.state.carried import EarlierState, read_earlier_state
from contextsage.analysis.state.lines import LineKind
from contextsage.analysis.state.log import Log
from contextsage.analysis.state.values import is_record_id
from contextsage.analysis.state.working_state import WorkingState
from contextsage.analysis.statements.detect import TYPED_CHARACTERS
from contextsage.analysis.statements.own_words import Speech, read_speech
from contextsage.analysis.text.outline import Outline, OutlineOf
from contextsage.analysis.types import (
    AgentContext,
    ContentKind,
    Folded,
    Passage,
    Policy,
    Unit,
)
from contextsage.errors import ConfigurationError
from contextsage.records import Limit, Role

# A longer result may be bulk data, of which only the novel parts are indexed.
_LONGEST_LISTING = 200_000
_NO_CONTEXT = AgentContext()
_ACTS = (LineKind.CHANGE, LineKind.ACTION)


class FoldedPassages(NamedTuple):
    """Holds what the summary model reads, which is all that it has to wait for."""

    passages: Sequence[Passage]
    folds: Sequence[Folded]
    outline_of: OutlineOf
    earlier: EarlierState
    facts: FactIndex
    """It has the facts that earlier summaries carry. The analysis adds the others."""
    default_budget: DefaultBudget


class Analysis:
    """What one batch of passages holds: its facts, its folded text and its working state."""

    def __init__(
        self,
        state: WorkingState,
        folds: Sequence[Folded],
        index: FactIndex,
        inventions: Inventions,
    ) -> None:
        units = [unit for fold in folds for unit in fold.units]
        self.state = state
        self.secrets = state.log.secrets
        self.inventions = inventions
        """Earlier summaries made these values up, and nobody has given them since."""
        self.facts: list[IndexedFact] = list(state.facts)
        self.bulk = state.bulk
        """These are the other facts: values of bulk output that nothing else refers to."""
        self.folded = [fold.text for fold in folds]
        self.content_kinds = {unit.kind.value for unit in units}
        self.compacted_units = sum(unit.replacement is not None for unit in units)
        self.must_preserve_units = len(
            {
                (at, bisect_right(folds[at].units, start, key=lambda unit: unit.start) or 1)
                for fact in self.facts
                if fact.must_keep
                for at, start, _ in fact.mentions
            }
        )
        self.skipped = {limit for fold in folds for limit in fold.skipped}
        if index.overflowed:
            self.skipped.add(Limit.MENTIONS)

    def list_keys(self) -> set[str]:
        """Gives the normalized texts of all the facts, those of bulk output too."""
        return {fact.key for fact in self.facts}.union(self.bulk.keys)

    def gather_evidence(self, kept: Sequence[Passage] = ()) -> Evidence:
        """Gives what a summary of the passages is checked against, with the history's rest."""
        state = self.state
        earlier = [line.write(1) for line in state.log.earlier.lines if line.kind in _ACTS]
        keys, calls = self.list_keys(), state.log.calls
        return Evidence(state.passages, kept, keys, calls, earlier, self.inventions, self.secrets)


class Analyzer:
    """Holds settings alone, so one instance serves any number of threads at once.

    Without `folds_files`, which only a summary model needs, a result that shows files is taken for
    code and left whole. That is much faster.
    """

    def __init__(
        self,
        *,
        policy: str = Policy.BALANCED,
        identifier_patterns: Iterable[str | re.Pattern[str]] | None = None,
        code_languages: Iterable[str] | None = None,
        routes: Mapping[str | re.Pattern[str], Parser] | None = None,
        fence_routes: Mapping[str, Parser] | None = None,
        folds_files: bool = True,
    ) -> None:
        if policy not in list(Policy):
            raise ConfigurationError(f"policy must be one of {', '.join(Policy)}, not {policy!r}")
        self._policy, self._folds_files = Policy(policy), folds_files
        self._must_keep = MustKeepRules(identifier_patterns)
        self.folder = TextFolder(self._policy, code_languages, routes, fence_routes)

    def fold(self, passages: Sequence[Passage]) -> FoldedPassages:
        """Divides each passage's content into units, and shortens the repetitive ones."""
        outline_of = cache(Outline.of)
        fold = partial(self.folder.fold, outline_of=outline_of)
        listings = () if self._folds_files else _find_listings(passages)
        folds = [
            fold_passage(one, _skip if one.role == "summary" else _keep if at in listings else fold)
            for at, one in enumerate(passages)
        ]
        earlier = read_earlier_state(passages, index := FactIndex())
        budget = DefaultBudget(self._policy, earlier.characters, bool(earlier.values))
        return FoldedPassages(passages, folds, outline_of, earlier, index, budget)

    def analyze(
        self,
        given: Sequence[Passage] | FoldedPassages,
        context: AgentContext = _NO_CONTEXT,
        before: Iterable[Passage] = (),
        secrets: KnownSecrets | None = None,
    ) -> Analysis:
        """Indexes the facts of the passages, and logs what happened. It folds them if need be.

        The passages `before` them tell which values are inventions. `secrets` may have learned
        from more of the conversation than these.
        """
        folded = given if isinstance(given, FoldedPassages) else self.fold(given)
        passages, folds, outline_of, earlier, index, _ = folded
        inventions = Inventions()
        for passage in before:
            inventions.read(passage)
        secrets = secrets or KnownSecrets()
        if not secrets.has_learned:
            secrets.learn(passages, outline_of=outline_of)
        speeches = self._index_passages(folded, secrets)

        log = Log(earlier, context, secrets)
        log.unsourced = withhold_inventions(inventions, passages, index)
        inventions.forget([one for one in inventions if secrets.locate(one)])
        for at, passage in enumerate(passages):
            log.read(at, passage, speeches.get(at), folds[at].units)
        log.finish(index.by_key.values())
        lookups = [line.write(1) for line in earlier.lines if line.kind is LineKind.LOOKUP]
        note_changes(index, passages, lookups, log.calls)

        self._must_keep.settle(index, _make_essential_test(log, speeches))
        secrets.remove_from(index)
        facts = [
            one for one in index.by_key.values() if one.mentions or one.inherited or one.must_keep
        ]
        state = WorkingState(log, facts, index.bulk, passages)
        return Analysis(state, folds, index, inventions)

    def read_call(self, asked: Passage, answer: Passage) -> Call:
        """Judges the one call of `asked` by its answer as `analyze` would, and finds no facts."""
        secrets, units = KnownSecrets(), fold_passage(answer, self.folder.fold).units
        secrets.learn([asked, answer])
        log = Log(EarlierState(), _NO_CONTEXT, secrets)
        log.read(0, asked, None, ())
        is_spoken = answer.sent and not answer.echo
        log.read(1, answer, read_speech(answer, units) if is_spoken else None, units)
        return log.calls[0]

    def _index_passages(self, folded: FoldedPassages, secrets: KnownSecrets) -> dict[int, Speech]:
        passages, folds, outline_of, _, index, _ = folded
        collector, corrections = ValueCollector(index, outline_of), Corrections(index, secrets.hide)
        speeches = {}
        for at, (passage, fold) in enumerate(zip(passages, folds, strict=True)):
            if passage.role == "summary":  # only what it carries is known to be true
                continue
            if fold.skipped and Limit.MESSAGE_SIZE in fold.skipped:
                speeches[at] = Speech(passage.sent, (), ())
                continue
            index.passage = None if passage.echo else at
            index.fold = at if passage.is_fold else None
            text = blank_escapes(secrets.blank(passage.text, index))
            if passage.is_fold:
                text = blank_marker_counts(text)
            collector.read(passage, text, fold.units)
            self._must_keep.read(text, fold.units, index)
            if passage.sent and not passage.echo:
                speeches[at] = read_speech(passage, fold.units)
                corrections.read(passage, text, speeches[at].statements)
        collector.find_words(passages)
        return speeches


def _find_listings(passages: Sequence[Passage]) -> set[int]:
    """Finds the results that show files, as a tool that reads, searches or edits them does."""
    calls: dict[str | None, Call] = {}
    found = set()
    for at, passage in enumerate(passages):
        for call_id, name, arguments in passage.calls:
            calls[call_id] = Call(name, arguments, judge_effect(name, arguments, None), 0)
        is_output = passage.role is Role.TOOL and not (passage.failed or passage.sent)
        for call_id, _, _ in passage.results if is_output else ():
            call = calls.get(call_id)
            is_short = 0 < passage.content_end <= _LONGEST_LISTING
            if call and is_short and (call.is_about_files or call.edited_file):
                found.add(at)
    return found


def _skip(summary: str) -> Folded:
    return Folded(summary, ())


def _keep(listing: str) -> Folded:
    return Folded(listing, (Unit(ContentKind.CODE, 0, len(listing)),))


def _make_essential_test(log: Log, speeches: Mapping[int, Speech]) -> Callable[[IndexedFact], bool]:
    """A value is essential if the user typed it, a change was made to it, or it is in an error."""
    changed = {
        str(value)
        for call in log.calls
        if call.effect is Effect.CHANGE and not (call.command or call.edited_file)
        for value in call.arguments.values()
        if isinstance(value, str | int)
    }
    # The "errors" in source code and in a build's output name nothing that has to be remembered.
    listings = {
        call.result_at
        for call in log.calls
        if call.is_about_files or (call.command and call.effect is not Effect.LOOKUP)
    }

    def is_essential(value: IndexedFact) -> bool:
        if value.text in changed:
            return True
        if value.use is ValueUse.ERROR:
            return is_record_id(value) and any(at not in listings for at in value.seen_in)
        return any(
            first <= start < last <= first + TYPED_CHARACTERS
            for at, start, _ in value.mentions
            if at in speeches
            for first, last in speeches[at].own
        )

    return is_essential
