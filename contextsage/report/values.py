"""Follows each fact of a thread: where it first appears, and what each compaction did with it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from contextsage._util.cached import cached_property
from contextsage.analysis.calls.edits import list_edited_files
from contextsage.analysis.calls.effects import Effect, judge_effect
from contextsage.analysis.scan.tokens import find_whole
from contextsage.analysis.types import SENTENCE_KINDS
from contextsage.formats.fingerprints import normalize
from contextsage.records import CompactionKind, Disposition, Fact, FactKind, Role
from contextsage.recovery.actions.origins import list_values
from contextsage.report.conversation import Conversation, Place, SummaryText
from contextsage.report.quoting import Quote, quote_around
from contextsage.report.timeline import Step
from contextsage.report.wording import FACT_KINDS, FATES
from contextsage.search.words import Span

_KEY_BEFORE = re.compile(
    r"""([^\W\d][\w.-]{0,39})\\?["']?[ ]?[:=][ ]?(?:\[(?:"[^"\n]{0,40}", ?){0,8})?\\?["']?#?\Z"""
)
_BYTES_PER_VALUE = 1500
_SHORTEST_DISTINCTIVE = 4  # a shorter value in an earlier turn is likely to be another thing
_SHORTEST_UNMISTAKABLE = 6  # a user or a tool may well bring up a shorter one anew
_KEY_REACH = 200
_SURROUNDINGS = 36
_LONGEST_ARGUMENT = 300
_CHANGE, _EDIT = "Passed to a call that changes something", "File that the agent edited"
_IMPORTANCE = [
    "Made up by a summary",
    "Instruction",
    "Correction",
    _EDIT,
    "Named by the user",
    _CHANGE,
    "Key value",
    "Remark",
]


class Run(NamedTuple):
    """Says that some compactions in a row did the same with a value."""

    fate: str
    first: Step
    last: Step


@dataclass(eq=False)
class Value:
    """Follows one fact through all the compactions."""

    conversation: Conversation
    fact_id: str
    kind: FactKind
    text: str = ""
    """It is empty if no message or summary that has the value can be shown."""
    is_key: bool = False
    is_corrected: bool = False
    use: str | None = None
    """Says how a call that changes something used it."""
    places: list[Place] = field(default_factory=list)
    fates: dict[Step, str] = field(default_factory=dict)
    invention: tuple[Step, Span] | None = None
    """Locates it in the summary that had it before any message did."""

    @cached_property
    def origin(self) -> Place | None:
        """Finds the first message that has it."""
        if self.invention or not self.places:
            return None
        first = min(self.places, key=lambda place: place.message.number)
        # An aside is numbered after the main line, although it may have been said before.
        is_doubtful = first.message.is_aside or len(self.text) < _SHORTEST_UNMISTAKABLE
        if first.speaker != Role.ASSISTANT and is_doubtful:
            return first
        # A value is not indexed in every message that has it, so this one may only repeat it.
        earlier = self._search(first.message.number - 1)
        if len(self.text) < _SHORTEST_DISTINCTIVE:
            before = self.conversation.messages[: first.message.number - 1]
            turn = next((one.number for one in reversed(before) if one.spoken), 0)
            earlier = (place for place in earlier if place.message.number >= turn)
        return next((place for place in earlier if place.speaker != Role.SUMMARY), first)

    def list_places(self) -> list[Place]:
        """Lists the messages that have it, also those that no compaction has replaced."""
        found = {place.message.number: place for place in (*self._search(None), *self.places)}
        return [found[number] for number in sorted(found)]

    def _search(self, before: int | None) -> Iterator[Place]:
        words = "" if self.is_masked else self.text
        for index, span in self.conversation.haystack.find(words, before):
            if passage := (message := self.conversation.messages[index]).passage:
                role = passage.role_at(span[0])
                speaker = message.speaker if role is passage.role else role
                yield Place(message, speaker, span, message.text)

    @property
    def is_masked(self) -> bool:
        """Tells whether its text hides a secret, and so looks like that of any other."""
        return self.kind is FactKind.SECRET

    @property
    def label(self) -> str | None:
        """Gives the name that stands before it, as `price` does in `"price": 12.5`."""
        for place in (self.origin, *self.places[:3]) if self.kind is FactKind.VALUE else ():
            start = place.span[0] if place else 0
            if place and (
                key := _KEY_BEFORE.search(place.text[max(start - _KEY_REACH, 0) : start])
            ):
                return key[1]
        return None

    @property
    def surroundings(self) -> Quote:
        """Quotes the words around a number, which says nothing by itself."""
        is_bare = self.text and not any(map(str.isalpha, self.text))
        origin = self.origin if is_bare else None
        return quote_around(origin.text, [origin.span], _SURROUNDINGS) if origin else []

    @cached_property
    def significance(self) -> str | None:
        """Says why it matters, if anything shows that."""
        if self.invention:
            return _IMPORTANCE[0]
        if self.kind is not FactKind.VALUE:
            return FACT_KINDS[self.kind].words
        is_users = any(place.speaker == Role.USER for place in self.places)
        if self.is_key and is_users and self.use != _EDIT:
            return "Named by the user"
        return self.use or ("Key value" if self.is_key else None)

    @property
    def rank(self) -> tuple[int, bool, bool, int]:
        """Sorts the important first, then what people said, then what came up most often."""
        known = self.significance in _IMPORTANCE
        return (
            _IMPORTANCE.index(self.significance or "") if known else len(_IMPORTANCE),
            not self.is_key,
            all(place.speaker != Role.USER for place in self.places),
            -len(self.places) if self.kind is FactKind.VALUE and not known else 0,
        )

    @property
    def runs(self) -> list[Run]:
        """Lists its fates, with equal ones in a row joined."""
        runs: list[Run] = []
        for step, fate in self.fates.items():
            goes_on = runs and runs[-1].last in step.parents
            if goes_on and FATES[runs[-1].fate].words == FATES[fate].words:
                runs[-1] = runs[-1]._replace(last=step)
            else:
                runs.append(Run(fate, step, step))
        return runs

    def counts_as(self, step: Step) -> str | None:
        """Gives its fate in one compaction. A key value that is kept only in part was dropped."""
        fate = self.fates.get(step)
        return Disposition.DROPPED if fate == "named" and self.is_key else fate

    @property
    def was_dropped(self) -> bool:
        """Tells whether any compaction dropped it."""
        return Disposition.DROPPED in self.fates.values()

    @property
    def was_kept(self) -> bool:
        """Tells whether every compaction that was given it kept it."""
        return all(FATES[fate].tone == "good" for fate in self.fates.values())


class Values:
    """Holds every fact of a thread, the important first."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.by_id: dict[str, Value] = {}
        """A fact has an ID under each of the store's keys."""
        self.dropped_unrecorded: dict[Step, list[Value]] = {}
        """Lists what each compaction dropped although its record does not say so."""
        self._by_text: dict[str, Value] = {}
        self._held: dict[Step, list[Value]] = {}
        summaries = conversation.read_summaries(conversation.steps.values())
        for (step, facts), summary in zip(conversation.read_facts(), summaries, strict=True):
            recorded = [self._add(step, fact, places, summary.text) for fact, places in facts]
            carried = list(self._follow_untracked(step, summary))
            gone = [one for one in carried if one.fates[step] == Disposition.DROPPED]
            self.dropped_unrecorded[step] = gone
            self._held[step] = [
                one for one in (*recorded, *carried) if one.fates[step] != Disposition.DROPPED
            ]
        self._note_uses()
        self.size = conversation.size + _BYTES_PER_VALUE * len(self.by_id)
        # The others are a working state's own spellings, such as a record's options joined by "/".
        said = (one for one in self.by_id.values() if one.places or one.invention or one.is_key)
        self.all = sorted(dict.fromkeys(said), key=lambda value: value.rank)

    @cached_property
    def fates(self) -> list[str]:
        """Lists the fates that occur, one for each wording."""
        found = {FATES[fate].words for value in self.all for fate in value.fates.values()}
        return [code for code, phrase in FATES.items() if phrase.words in found and code != "held"]

    def dropped_by(self, step: Step) -> list[Value]:
        """Lists what one compaction dropped, the important first."""
        return [one for one in self.all if one.counts_as(step) == Disposition.DROPPED]

    @cached_property
    def tallies(self) -> dict[Step, Counter[str | None]]:
        """Counts each compaction's fates. Its record counts only the values that it tracked."""
        tallies: dict[Step, Counter[str | None]] = defaultdict(Counter)
        for value in self.all:
            for step in value.fates:
                tallies[step][value.counts_as(step)] += 1
        return tallies

    def _add(self, step: Step, fact: Fact, places: list[Place], summary: str) -> Value:
        span = fact.summary_span
        text = summary[slice(*span)] if span else next((p.words for p in places if p.words), "")
        # A secret's mask, and the one value that stands for a change, do not identify their fact.
        key = normalize(text) if fact.kind not in (FactKind.SECRET, FactKind.CONFLICT) else ""
        key = "" if "•" in text else key
        value = self.by_id.get(fact.fact_id) or self._by_text.get(key)
        value = self.by_id[fact.fact_id] = value or Value(
            self.conversation, fact.fact_id, fact.kind
        )
        if key:
            self._by_text.setdefault(key, value)
        if span and not (value.places or value.invention):
            value.invention = step, span
        value.text = value.text or text
        value.is_key |= fact.must_keep
        value.is_corrected |= fact.superseded
        known = {place.message for place in value.places} if places else ()
        value.places += (place for place in places if place.message not in known)
        value.fates[step] = _judge_recorded(value, step, fact.disposition, summary)
        return value

    def _follow_untracked(self, step: Step, summary: SummaryText) -> Iterator[Value]:
        """Gives a fate to what the step's parents held and its own record does not mention."""
        if step.record.kind is CompactionKind.EXTRACTION:
            return
        flat = " ".join(summary.text.split())
        written = " ".join(summary.text[: summary.narrative[1]].split()) if step.adds_back else ""
        for value in (one for parent in step.parents for one in self._held[parent]):
            if step not in value.fates:
                fate = _judge_untracked(value, step, flat)
                is_appended = fate == "held" and step.adds_back and not _holds(written, value)
                value.fates[step] = Disposition.RESTATED if is_appended else fate
                yield value

    def _note_uses(self) -> None:
        passages = (message.passage for message in self.conversation.messages)
        for _, tool, arguments in (call for one in passages if one for call in one.calls):
            paths = list_edited_files(tool, arguments)
            for file in filter(None, (self._by_text.get(normalize(path)) for path in paths)):
                file.use = _EDIT
            if paths or judge_effect(tool, arguments, None) is not Effect.CHANGE:
                continue
            for text in (str(leaf.value) for leaf in list_values(arguments)):
                if len(text) <= _LONGEST_ARGUMENT and (value := self._by_text.get(normalize(text))):
                    value.use = value.use or _CHANGE


def _judge_recorded(value: Value, step: Step, disposition: Disposition, summary: str) -> str:
    if disposition is Disposition.RESTATED and not step.adds_back:
        return Disposition.SUMMARIZED
    is_named = disposition is Disposition.DROPPED and _names_file(summary, value)
    return "named" if is_named else disposition


def _names_file(summary: str, value: Value) -> bool:
    folder, _, name = value.text.rpartition("/")
    is_file = value.kind is FactKind.VALUE and bool(folder) and "." in name.strip(".")
    return is_file and find_whole(summary, name, as_part=True) >= 0


def _holds(summary: str, value: Value) -> bool:
    words = " ".join(value.text.split()).removeprefix("#")
    words = words.rstrip(".!。！") if value.kind in SENTENCE_KINDS else words
    return bool(words) and find_whole(summary, words, as_part=not words[0].isdigit()) >= 0


def _judge_untracked(value: Value, step: Step, summary: str) -> str:
    if step.record.kind is CompactionKind.TRIM:
        return Disposition.DROPPED
    if not step.has_text:
        return Disposition.UNKNOWN
    if not (summary and value.text):
        return "untracked"
    if _holds(summary, value):
        return Disposition.UNSOURCED if value.invention and not value.places else "held"
    return "named" if _names_file(summary, value) else Disposition.DROPPED
