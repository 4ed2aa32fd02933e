"""The last stage: writes a compaction to the store, with every text replaced by a keyed hash."""

import logging
import os
from collections import Counter, OrderedDict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Literal, NamedTuple

from langchain_core.messages import BaseMessage

from contextsage._util.steps import Steps, offload
from contextsage.analysis.types import Flag, Span
from contextsage.errors import ConfigurationError, NotFoundError, StoreError
from contextsage.formats.fingerprints import Fingerprinter, normalize
from contextsage.formats.marks import MARK_KEY, Mark
from contextsage.formats.messages import RENDERING_VERSION, role_of
from contextsage.pipeline.erasures import guess_epoch, list_doubtful, place_in_epoch
from contextsage.pipeline.prepare import CompactionInput, PreparedInput
from contextsage.records import (
    CheckerKind,
    CheckerStatus,
    Compaction,
    Disposition,
    FactKind,
    Finding,
    FindingKind,
    Limit,
    Role,
)
from contextsage.store import ProvenanceStore
from contextsage.store.append import Entry, ErasedError, FactEntry, SourceEntry
from contextsage.store.internal import RecordLog
from contextsage.telemetry import current_trace_id

StoreLike = ProvenanceStore | str | os.PathLike[str]
OnStoreError = Literal["warn", "raise"]

logger = logging.getLogger("contextsage")

_NOT_RECORDED = "Compaction %s of thread %r was not recorded"
_REMEMBERED_STEPS = 4_096


class Review(NamedTuple):
    """What the checks made of a model's text. By default, none was run."""

    flags: Sequence[Flag] = ()
    was_checked: bool = False
    is_noted: bool = False
    """It says whether the agent is to be told of the flags."""
    revised: bool = False
    skipped: frozenset[Limit] = frozenset()
    checker: CheckerKind | None = None
    checker_model: str | None = None
    checker_status: CheckerStatus | None = None

    @property
    def inventions(self) -> list[Flag]:
        """These are the flags on values that have no source."""
        return [flag for flag in self.flags if flag.is_invention]

    def move_to(self, span: Span) -> "Review":
        """Moves the flags to the text's place in its message, dropping any that was cut off."""
        moved = (flag.move(span[0]) for flag in self.flags)
        return self._replace(flags=[flag for flag in moved if flag.end <= span[1]])


class Draft(NamedTuple):
    """A new message with all that is known about it. Unlike its record, it holds content."""

    prepared: PreparedInput
    message: BaseMessage
    mark: Mark
    dispositions: Sequence[Disposition]
    """There is one for each fact of the analysis."""
    review: Review = Review()
    """The spans of its flags point into `message`."""
    shown: Collection[int] = ()
    """These are the indexes, among the sources, of those that the model was given."""


class Recorder:
    """Is the pipeline's only use of the store. Each call to the store has a deadline.

    Give it an `epoch` if the messages were read earlier, when their thread was in that epoch.
    """

    def __init__(
        self, store: StoreLike | None, on_error: OnStoreError = "warn", *, epoch: int | None = None
    ) -> None:
        if on_error not in ("warn", "raise"):
            raise ConfigurationError(f'on_store_error must be "warn" or "raise", not {on_error!r}')
        self.store = store if isinstance(store, ProvenanceStore) else ProvenanceStore(store)
        self.on_error, self._epoch = on_error, epoch
        self._epochs_of_steps: OrderedDict[tuple[str, str], int] = OrderedDict()

    def begin(self, given: CompactionInput) -> Steps["Recording"]:
        """Asks the store what a compaction must know at its start. A failure waits for `record`."""
        recording = Recording(self, given)
        yield from recording.prepare()
        return recording

    def find_first_epoch(self, given: CompactionInput, present: int) -> int:
        """Gives the epoch in which the history was read. A retry has that of the first attempt."""
        if self._epoch is not None:
            return self._epoch
        if (step := given.location.step_id("")) is None:
            return present
        if len(self._epochs_of_steps) >= _REMEMBERED_STEPS:
            self._epochs_of_steps.popitem(last=False)
        return self._epochs_of_steps.setdefault((given.thread_id, step), present)


class Recording:
    """Holds one compaction's dealings with the store.

    Attributes:
        given: The compaction's input, with its place among the thread's erasures.
        key: The store's key, unless the store failed before it gave that.
    """

    def __init__(self, recorder: Recorder, given: CompactionInput) -> None:
        self.given = given
        self.key: Fingerprinter | None = None
        self._recorder, self._log = recorder, RecordLog(recorder.store)
        self._failure: StoreError | None = None

    def prepare(self) -> Steps[None]:
        """Loads the key, and finds out what in the history dates from before an erasure."""
        given, log = self.given, self._log
        try:
            self.key, present = yield from log.read(partial(log.key_and_epoch, given.thread_id))
            # This sets an empty store up, because only then does an erasure leave a tombstone.
            key = yield from self._load_key()
            epoch = self._recorder.find_first_epoch(given, present.number)
            erased = (yield from self._find_erased(key, epoch)) if epoch else []
        except StoreError as error:
            self._failure = error
            _, resumed_at = place_in_epoch(given, 0, ())
            self.given = replace(given, epoch=guess_epoch(given), resumed_at=resumed_at)
        else:
            epoch, resumed_at = place_in_epoch(given, epoch, erased)
            self.given = replace(given, epoch=epoch, resumed_at=resumed_at)

    def find_key(self) -> Fingerprinter | None:
        """Gives the store's key if it is at hand. It never waits for a database that is down."""
        try:
            return self.key or self._log.local_key()
        except StoreError:
            return None  # `record` meets the same fault and reports it

    def find_generation(self, summary_id: str) -> Steps[int | None]:
        """Gives the generation that backfill gave another system's summary, if it has."""
        if self._failure:
            return None
        find = partial(self._recorder.store.compaction, summary_id, self.given.thread_id)
        try:
            return (yield from self._log.read(find)).generation
        except (NotFoundError, StoreError):
            return None

    def drop_sourced(self, flags: Sequence[Flag]) -> Steps[Sequence[Flag]]:
        """Leaves out the inventions that a source of an earlier generation held after all."""
        given, key = self.given, self.key
        if self._failure or key is None or not any(flag.is_invention for flag in flags):
            return flags
        find_sourced = given.find_sourced or partial(self._log.sourced, given.thread_id)
        fact_ids = {one: key.fact(normalize(one.text)) for one in flags if one.is_invention}
        try:
            known = yield from self._log.read(partial(find_sourced, list(fact_ids.values())))
        except StoreError:
            return flags  # `record` meets the same fault and reports it
        return [flag for flag in flags if fact_ids.get(flag) not in known]

    def record(self, drafts: Sequence[Draft], before: int, after: int) -> Steps[bool]:
        """Stores all of the drafts or none, with the history's tokens, and says which."""
        named = drafts[0].mark.summary_id, self.given.thread_id
        try:
            yield from self._append(drafts, before, after)
        except StoreError as error:
            is_refused = isinstance(error, ErasedError)
            if is_refused and self._failure is None:
                logger.warning(_NOT_RECORDED + ", because the thread was erased", *named)
                return False
            # Without the first read, that erasure may as well have been long ago.
            cause = self._failure if is_refused and self._failure else error
            if self._recorder.on_error == "raise":
                raise cause from cause.__cause__
            logger.warning(_NOT_RECORDED + "; backfill can add it later: %s", *named, cause)
            return False
        return True

    def _append(self, drafts: Sequence[Draft], before: int, after: int) -> Steps[None]:
        given, log = self.given, self._log
        created_at = given.observed_at or datetime.now(UTC)
        key = yield from self._load_key()
        facts = yield from offload(lambda: [_list_facts(draft, key) for draft in drafts])
        if given.epoch:
            # What a summary carries from before an erasure must not come back.
            listed = [fact for its in facts for fact in its]
            said = {fact.fact_id for fact in listed if fact.mentions or fact.summary_span}
            erased = {fact.fact_id for fact in listed} - said
            erased -= yield from log.read(partial(log.held, given.thread_id, erased))
            facts = [[fact for fact in its if fact.fact_id not in erased] for its in facts]
        entries = yield from offload(
            lambda: [
                _make_entry(draft, its, key, created_at, (before, after))
                for draft, its in zip(drafts, facts, strict=True)
            ]
        )
        yield from log.write(partial(log.append, entries))

    def _load_key(self) -> Steps[Fingerprinter]:
        if self.key is None:
            self.key = yield from self._log.write(partial(self._log.fingerprinter, create=True))
        return self.key

    def _find_erased(self, key: Fingerprinter, epoch: int) -> Steps[list[int]]:
        """Lists the positions of the summaries and folds that date from before the last erasure."""
        given, log = self.given, self._log

        def find() -> list[int]:
            doubtful = {at: given.history[at] for at in list_doubtful(given, epoch)}
            names = {at: one.id or key.digest(one).hex() for at, one in doubtful.items()}
            recorded = log.recorded(given.thread_id, names.values())
            return [at for at, name in names.items() if name not in recorded]

        return log.read(find)


def _make_entry(
    draft: Draft,
    facts: Sequence[FactEntry],
    fingerprinter: Fingerprinter,
    created_at: datetime,
    tokens: tuple[int, int],
) -> Entry:
    mark, given, review = draft.mark, draft.prepared.given, draft.review
    location, backfilled = given.location, given.observed_at is not None
    sources, (before, after) = _list_sources(draft, fingerprinter), tokens
    findings = [_make_finding(flag, draft, fingerprinter) for flag in review.flags]
    if given.epoch:  # a finding must not name a value that was left out as erased
        named = {None, *(fact.fact_id.hex() for fact in facts)}
        findings = [
            one if one.fact_id in named else one.model_copy(update={"fact_id": None})
            for one in findings
        ]
    counts = Counter(fact.disposition for fact in facts)
    compaction = Compaction(
        summary_id=mark.summary_id,
        thread_id=location.thread_id,
        checkpoint_ns=location.checkpoint_ns,
        checkpoint_id=location.checkpoint_id,
        location=location.location,
        kind=mark.kind,
        generation=mark.generation,
        parent_ids=tuple(one.message_id for one in sources if one.derived and one.message_id),
        created_at=created_at,
        trigger_reason=mark.trigger_reason,
        validation_status=mark.validation_status,
        recovery_status=mark.recovery_status,
        input_tokens=before,
        output_tokens=after,
        source_count=len(sources),
        must_keep_facts=sum(fact.must_keep for fact in facts),
        summarized_facts=counts[Disposition.SUMMARIZED],
        restated_facts=counts[Disposition.RESTATED],
        dropped_facts=counts[Disposition.DROPPED],
        unsourced_facts=counts[Disposition.UNSOURCED],
        skipped=mark.skipped,
        summary_digest=fingerprinter.digest(draft.message).hex(),
        key_id=fingerprinter.key_id,
        trace_id=None if backfilled else current_trace_id(),
        backfilled=backfilled,
        finding_count=len(review.flags) if review.was_checked else None,
        findings=tuple(findings),
        checker=review.checker,
        checker_model=review.checker_model,
        checker_status=review.checker_status,
        revised=review.revised,
        rendering_version=RENDERING_VERSION,
    )
    return Entry(compaction, mark.step_id, sources, facts, given.epoch or 0)


def _make_finding(flag: Flag, draft: Draft, fingerprinter: Fingerprinter) -> Finding:
    is_value = flag.is_invention or flag.kind is FindingKind.OWNER
    return Finding(
        thread_id=draft.prepared.given.thread_id,
        summary_id=draft.mark.summary_id,
        kind=flag.kind,
        span=(flag.start, flag.end),
        fact_id=fingerprinter.fact(normalize(flag.text)).hex() if is_value else None,
        checker=flag.checker,
    )


def _list_sources(draft: Draft, fingerprinter: Fingerprinter) -> list[SourceEntry]:
    given, shown = draft.prepared.given, draft.shown
    history, ordinals = given.history, given.ordinals
    return [
        SourceEntry(
            position,
            ordinals[position],
            (message := history[position]).id or None,
            role := role_of(message),
            fingerprinter.digest(message),
            index in shown,
            role == "summary" or MARK_KEY in message.additional_kwargs,
        )
        for index, position in enumerate(draft.prepared.positions)
    ]


def _list_facts(draft: Draft, fingerprinter: Fingerprinter) -> list[FactEntry]:
    positions, given = draft.prepared.positions, draft.prepared.given
    moved = positions[-1] != len(positions) - 1
    quoting = {
        at: one for at, one in enumerate(draft.prepared.analysis.state.passages) if one.quoted
    }
    # Keyed by ID, because two texts that differ only in lone surrogates hash alike.
    facts: dict[bytes, FactEntry] = {}
    for fact, disposition in zip(draft.prepared.analysis.facts, draft.dispositions, strict=True):
        fact_id, mentions = fingerprinter.fact(fact.key), fact.mentions
        quoted_in = quoting and {
            positions[index]
            for index, start, _ in mentions
            if index in quoting and quoting[index].role_at(start) is Role.TOOL
        }
        if moved:
            mentions = [(positions[index], start, end) for index, start, end in mentions]
        if given.resumed_at:
            mentions = [one for one in mentions if given.ordinals[one[0]] >= given.resumed_at]
        facts[fact_id] = FactEntry(
            fact_id,
            fact.kind,
            disposition,
            fact.must_keep,
            fact.superseded,
            mentions,
            None,
            quoted_in,
        )
    for flag in draft.review.inventions:
        fact_id, span = fingerprinter.fact(normalize(flag.text)), (flag.start, flag.end)
        unsourced = FactEntry(
            fact_id, FactKind.VALUE, Disposition.UNSOURCED, False, False, (), span
        )
        facts.setdefault(fact_id, unsourced)
    return list(facts.values())
