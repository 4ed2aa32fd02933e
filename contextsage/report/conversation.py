"""Reads a thread as one numbered conversation, with each compaction in its place."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from contextsage._util.cached import cached_property
from contextsage._util.workers import stop_if_cancelled
from contextsage.errors import NotFoundError
from contextsage.formats.messages import RENDERING_VERSION, render
from contextsage.lineage import ThreadRecords, is_detached
from contextsage.pipeline.compose import narrative_span
from contextsage.records import Compaction, CompactionKind, Fact, Finding, Location, Mention, Source
from contextsage.recovery.api import Recovery
from contextsage.recovery.internal import reader_of
from contextsage.recovery.locate import Wanted
from contextsage.recovery.logged import read_unfolded
from contextsage.recovery.reading import passages_of
from contextsage.recovery.results import MessageStatus, Recovered
from contextsage.report.messages import Message, Veil
from contextsage.report.quoting import Haystack, Quote, quote_around
from contextsage.report.timeline import Step, build_timeline
from contextsage.search.words import Span
from contextsage.sources.base import Pointer
from contextsage.store import ProvenanceStore
from contextsage.store.internal import RecordLog


class Place(NamedTuple):
    """Locates a value in a message. `text` is the rendering that `span` points into."""

    message: Message
    speaker: str
    span: Span
    text: str

    @property
    def words(self) -> str:
        """Gives the value as it is spelled here. It is empty if the message cannot be shown."""
        return self.text[slice(*self.span)]

    @property
    def quote(self) -> Quote:
        """Quotes the value with its surroundings."""
        return quote_around(self.text, [self.span])


class SummaryText(NamedTuple):
    """Holds the message that a compaction made, or why it cannot be shown."""

    text: str = ""
    narrative: Span = (0, 0)
    """The model wrote this part. ContextSage appended what follows it."""
    reason: str | None = None
    is_altered: bool = False


class Conversation:
    """Holds a thread's messages and records. Without a `recovery`, no message has any text."""

    def __init__(
        self,
        store: ProvenanceStore,
        recovery: Recovery | None,
        history: Sequence[Compaction],
        records: ThreadRecords,
        said: Sequence[Recovered],
        aside: Sequence[Recovered],
    ) -> None:
        self.store, self.recovery, self.records = store, recovery, records
        self.thread_id = history[0].thread_id
        self.steps = build_timeline(history)
        self.findings: Sequence[Finding] = store.findings(self.thread_id)
        everything = [*said, *aside]
        shown = [one.message for one in everything if one.message]
        passages = passages_of(reader_of(recovery) if recovery else None, shown)
        self.veil, unread = Veil(passages), iter(passages)
        self.messages = [
            Message(
                number, one, next(unread) if one.message else None, self.veil, number > len(said)
            )
            for number, one in enumerate(everything, 1)
        ]
        self.main_line = self.messages[: len(said)]
        self.by_id = {
            name: one for one in reversed(self.messages) if (name := one.found.source.message_id)
        }
        self.by_source: dict[tuple[str, int], Message] = {}
        """The key is the ID of a compaction that has the message as a source, and its position."""
        self._summaries: dict[Step, SummaryText] = {}
        self._notable: dict[Step, Sequence[Fact]] = {}
        self._spellings: dict[str, str] = {}
        self._name_tools()
        self._place_steps()
        replaced = (one.number for one in self.main_line if one.replaced_by)
        self.last_replaced = max(replaced, default=0)

    @property
    def has_content(self) -> bool:
        """Tells whether it was read with a source of content."""
        return self.recovery is not None

    @cached_property
    def unreadable(self) -> list[Message]:
        """Lists the messages that were looked for and not recovered."""
        return [one for one in self.messages if one.found.reason and one.passage is None]

    @cached_property
    def size(self) -> int:
        """Estimates the bytes that it holds in memory."""
        return sum(4 * len(one.passage.text if one.passage else "") + 4000 for one in self.messages)

    @cached_property
    def haystack(self) -> Haystack:
        """Holds the texts of all messages, in order."""
        return Haystack([message.text for message in self.messages])

    def locate(self, mention: Mention) -> Place | None:
        """Finds the place that a recorded mention points to."""
        if (message := self.by_source.get((mention.summary_id, mention.position))) is None:
            return None
        text, version = message.text, self.records.by_id[mention.summary_id].rendering_version
        if version != RENDERING_VERSION and message.found.message:
            text = self.veil.cover(render(message.found.message, version), is_new=True)
        speaker = message.speaker if mention.role is message.found.source.role else mention.role
        return Place(message, speaker, (mention.start, mention.end), text)

    def read_facts(self) -> Iterator[tuple[Step, list[tuple[Fact, list[Place]]]]]:
        """Yields each step's facts with their places, and keeps what the next two methods need."""
        earliest: dict[str, tuple[int, str]] = {}
        for step in self.steps.values():
            stop_if_cancelled()
            facts = self.store.facts(step.record.summary_id, self.thread_id)
            self._notable[step] = [one for one in facts if one.must_keep or one.summary_span]
            located = [(fact, list[Place]()) for fact in facts]
            for fact, places in located:
                for mention in fact.mentions:
                    places += filter(None, [place := self.locate(mention)])
                    known = earliest.get(fact.fact_id)
                    if place and place.words and (not known or mention.ordinal < known[0]):
                        earliest[fact.fact_id] = mention.ordinal, place.words
            yield step, located
        wanted = (one.fact_id for its in self._notable.values() for one in its)
        self._spellings |= {one: earliest[one][1] for one in wanted if one in earliest}

    def read_notable_facts(self, step: Step) -> Sequence[Fact]:
        """Returns a step's must-keep and unsourced facts."""
        if step not in self._notable:
            record = self.store.compaction(step.record.summary_id, self.thread_id)
            self._notable[step] = record.facts
        return self._notable[step]

    def spell(self, fact: Fact) -> str:
        """Gives a fact's words. One that was carried over has them in an earlier step's sources."""
        if fact.mentions or not self.has_content:
            return self._find_words(fact.mentions)
        if fact.fact_id not in self._spellings:
            traces = self.store.trace(fact.fact_id, self.thread_id, limit=1)
            self._spellings[fact.fact_id] = self._find_words(traces[0].mentions if traces else ())
        return self._spellings[fact.fact_id]

    def _find_words(self, mentions: Iterable[Mention]) -> str:
        places = filter(None, map(self.locate, mentions))
        return next((place.words for place in places if place.words), "")

    def read_summary(self, step: Step) -> SummaryText:
        """Returns the message that a step made."""
        return self.read_summaries([step])[0]

    def read_summaries(self, steps: Iterable[Step]) -> list[SummaryText]:
        """Returns the messages that the steps made, and looks for all of them in one search."""
        steps = list(steps)
        missing = [one for one in steps if one.has_text and one not in self._summaries]
        if self.recovery and missing:
            makers = [self.records.by_id[one.record.summary_id] for one in missing]
            found = reader_of(self.recovery).read_summaries(makers, self.records)
            self._summaries |= {
                step: self._prepare_summary(step, one)
                for step, one in zip(missing, found, strict=True)
            }
        return [self._summaries.get(one, SummaryText()) for one in steps]

    def _prepare_summary(self, step: Step, found: Recovered) -> SummaryText:
        if found.message is None:
            is_altered = found.status is MessageStatus.ALTERED
            return SummaryText(reason=found.reason, is_altered=is_altered)
        text = self.veil.cover(render(found.message, step.record.rendering_version), is_new=True)
        is_fold = step.record.kind is CompactionKind.FOLD
        return SummaryText(text, (0, len(text)) if is_fold else narrative_span(found.message))

    def _name_tools(self) -> None:
        tools: dict[str | None, str] = {}
        for message in self.messages:
            if passage := message.passage:
                tools |= {call_id: tool for call_id, tool, _ in passage.calls}
                message.tool = tools.get(passage.results[0][0]) if passage.results else None

    def _place_steps(self) -> None:
        own = {
            (one.found.source.summary_id, one.found.source.position): one for one in self.messages
        }
        alike = {_identify(one.found.source): one for one in reversed(self.messages)}
        on_main_line = {one.found.source.summary_id for one in self.main_line}
        for summary_id, step in self.steps.items():
            its = []
            for source in self.records.by_id[summary_id].sources:
                key = (summary_id, source.position)
                if message := own.get(key) or alike.get(_identify(source)):
                    self.by_source[key] = message
                    its.append(message)
            if step.record.kind in (CompactionKind.SUMMARY, CompactionKind.FOLD):
                step.is_aside = bool(its) and summary_id not in on_main_line
            else:  # a later summary may have replaced the same messages
                step.is_aside = any(message.is_aside for message in its)
            folds = (one for one in step.parents if one.record.kind is CompactionKind.FOLD)
            its += (self.messages[number - 1] for fold in folds for number in fold.replaced)
            step.replaced = sorted({message.number for message in its})
            self._mark_replaced(step, its)

    def _mark_replaced(self, step: Step, messages: Sequence[Message]) -> None:
        for message in (one for one in messages if one.is_aside or not step.is_aside):
            if step.record.kind is CompactionKind.FOLD:
                message.shortened_by = message.shortened_by or step
            elif step.replaces_history:
                message.replaced_by = message.replaced_by or step
        earlier = step
        while not earlier.replaced and earlier.parents:  # it replaced nothing but a summary
            earlier = earlier.parents[-1]
        if earlier.replaced and step.record.kind is not CompactionKind.FOLD:
            self.messages[earlier.replaced[-1] - 1].followed_by.append(step)


def read_conversation(
    store: ProvenanceStore, thread_id: str, recovery: Recovery | None
) -> Conversation:
    """Reads a thread, and raises `NotFoundError` if it has no records."""
    # The messages are read first, since a summary is recorded before it is saved.
    records, said = ThreadRecords(()), list[Recovered]()
    if recovery and store.heads(thread_id=thread_id):
        records, said = read_unfolded(reader_of(recovery), thread_id, Pointer("", None))
    history = store.history(thread_id)
    records = records or ThreadRecords(RecordLog(store).records(thread_id))
    if not (standing := [one for one in history if one.summary_id in records.by_id]):
        raise NotFoundError(f"thread {thread_id!r} has no records")
    if recovery is None:
        said = list(map(_without_content, _list_recorded(records)))
    wanted = _want_asides(records, said)
    if recovery is None:
        aside = [_without_content(one.source) for one in wanted]
    else:
        aside = reader_of(recovery).find(wanted)
    return Conversation(store, recovery, standing, records, said, aside)


def _list_recorded(records: ThreadRecords) -> list[Source]:
    """Lists the main line's replaced messages from the records alone."""
    led_to = records.list_originals(records.list_last_known(""))
    loose = (
        source
        for record in records
        if (is_detached(record) or record.kind is CompactionKind.TRIM)
        and not (record.superseded or record.checkpoint_ns)
        and record.kind is not CompactionKind.EXTRACTION
        for source in record.sources
        if not source.derived
    )
    known = set(map(_identify, led_to))
    others = {_identify(one): one for one in loose if _identify(one) not in known}
    sources = [*others.values(), *led_to]
    is_log = all(record.location is Location.LOG for record in records)  # it numbers them all
    return sorted(sources, key=lambda one: one.ordinal) if is_log else sources


def _want_asides(records: ThreadRecords, said: Sequence[Recovered]) -> list[Wanted]:
    """Lists the replaced messages that the main line lacks: other branches' and subagents'."""
    seen = {_identify(one.source) for one in said}
    listed = {(one.source.summary_id, one.source.position) for one in said}
    wanted = []
    for record in records:
        if record.superseded or record.kind is CompactionKind.EXTRACTION:
            continue
        for source in record.sources:
            is_listed = (record.summary_id, source.position) in listed
            if not (source.derived or is_listed or (identity := _identify(source)) in seen):
                seen.add(identity)
                wanted.append(Wanted(source, record))
    return wanted


def _identify(source: Source) -> Hashable:
    return source.message_id or source.ordinal, source.digest


def _without_content(source: Source) -> Recovered:
    return Recovered(source=source, status=MessageStatus.UNAVAILABLE)
