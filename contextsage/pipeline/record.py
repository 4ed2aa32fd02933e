"""The last stage: writes a compaction to the store."""

import logging
import os
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from contextsage._util.steps import Steps, offload
from contextsage.analysis.types import Flag
from contextsage.errors import ConfigurationError, NotFoundError, StoreError
from contextsage.formats.fingerprints import Fingerprinter, KeySet, normalize
from contextsage.pipeline.drafts import Draft
from contextsage.pipeline.entries import Measures, list_facts, make_entry
from contextsage.pipeline.erasures import guess_epoch, list_doubtful, place_in_epoch
from contextsage.pipeline.labelling import Labeller, LabelsLike
from contextsage.pipeline.prepare import CompactionInput
from contextsage.store import ProvenanceStore
from contextsage.store.append import ErasedError, FactEntry, OutOfScopeError, StaleKeyError
from contextsage.store.internal import RecordLog
from contextsage.telemetry import note_failed_write

StoreLike = ProvenanceStore | str | os.PathLike[str]
OnStoreError = Literal["warn", "raise"]

logger = logging.getLogger("contextsage")

_NOT_RECORDED = "Compaction %s of thread %r was not recorded"
_REMEMBERED_STEPS = 4_096


class Recorder:
    """Is the pipeline's only use of the store. Each call to the store has a deadline.

    Give it an `epoch` if the messages were read earlier, when their thread was in that epoch.
    """

    def __init__(
        self,
        store: StoreLike | None,
        on_error: OnStoreError = "warn",
        labels: LabelsLike | None = None,
        *,
        epoch: int | None = None,
    ) -> None:
        if on_error not in ("warn", "raise"):
            raise ConfigurationError(f'on_store_error must be "warn" or "raise", not {on_error!r}')
        self.store = store if isinstance(store, ProvenanceStore) else ProvenanceStore(store)
        self.on_error, self.labeller, self._epoch = on_error, Labeller(labels), epoch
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
        given: The compaction's input, with its labels and its place among the thread's erasures.
        was_refused: Says that the thread is erased or another scope's, so no record can follow.
    """

    def __init__(self, recorder: Recorder, given: CompactionInput) -> None:
        self.given, self.was_refused = given, False
        self._recorder, self._log = recorder, RecordLog(recorder.store)
        self._keys: KeySet | None = None
        self._failure: StoreError | None = None
        self._bad_labels: StoreError | None = None

    def prepare(self) -> Steps[None]:
        """Loads the keys, and finds out what in the history dates from before an erasure."""
        self._add_labels()
        given, log = self.given, self._log
        try:
            self._keys, present = yield from log.read(partial(log.keys_and_epoch, given.thread_id))
            # This sets an empty store up, because only then does an erasure leave a tombstone.
            keys = yield from self._load_keys()
            epoch = self._recorder.find_first_epoch(given, present.number)
            erased = (yield from self._find_erased(keys, epoch)) if epoch else []
        except StoreError as error:
            self._failure = error
            _, resumed_at = place_in_epoch(given, 0, ())
            self.given = replace(given, epoch=guess_epoch(given), resumed_at=resumed_at)
        else:
            epoch, resumed_at = place_in_epoch(given, epoch, erased)
            self.given = replace(given, epoch=epoch, resumed_at=resumed_at)

    def find_keys(self) -> KeySet | None:
        """Gives the store's keys if they are at hand. It never waits for a database."""
        try:
            return self._keys or self._log.local_keys()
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
        values = {flag: normalize(flag.text) for flag in flags if flag.is_invention}
        if self._failure or not values:
            return flags
        find_sourced = self.given.find_sourced or partial(self._log.sourced, self.given.thread_id)
        try:
            known = yield from self._log.read(partial(find_sourced, set(values.values())))
        except StoreError:
            return flags  # `record` meets the same fault and reports it
        return [flag for flag in flags if values.get(flag) not in known]

    def record(self, drafts: Sequence[Draft], measures: Measures) -> Steps[bool]:
        """Stores all of the drafts or none, and says which."""
        named = drafts[0].mark.summary_id, self.given.thread_id
        try:
            try:
                yield from self._append(drafts, measures)
            except StaleKeyError:  # the key was rotated while the model wrote
                self._keys = None
                yield from self._append(drafts, measures)
        except StoreError as error:
            self.was_refused = isinstance(error, ErasedError | OutOfScopeError)
            is_erased = isinstance(error, ErasedError)
            if is_erased and self._failure is None:
                logger.warning(_NOT_RECORDED + ", because the thread was erased", *named)
                return False
            # Without the first read, that erasure may as well have been long ago.
            cause = self._failure if is_erased and self._failure else error
            if self.given.observed_at is None:
                note_failed_write("store", cause)
            if self._recorder.on_error == "raise":
                raise cause from cause.__cause__
            hint = "" if isinstance(cause, OutOfScopeError) else "; backfill can add it later"
            logger.warning(_NOT_RECORDED + hint + ": %s", *named, cause)
            return False
        return True

    def _add_labels(self) -> None:
        try:
            found = self._recorder.labeller.read()
        except StoreError as error:
            self._bad_labels, found = error, {}
        labels = {**dict(self._log.scope.owned), **self.given.labels, **found}
        self.given = replace(self.given, labels=labels)

    def _append(self, drafts: Sequence[Draft], measures: Measures) -> Steps[None]:
        if self._bad_labels:
            raise self._bad_labels
        key = (yield from self._load_keys()).current
        facts = yield from offload(lambda: [list_facts(draft, key) for draft in drafts])
        if self.given.epoch:
            facts = yield from self._drop_erased(drafts, facts, key)
        entries = yield from offload(
            lambda: [
                make_entry(draft, its, key, measures)
                for draft, its in zip(drafts, facts, strict=True)
            ]
        )
        yield from self._log.write(partial(self._log.append, entries))

    def _drop_erased(
        self, drafts: Sequence[Draft], facts: list[list[FactEntry]], key: Fingerprinter
    ) -> Steps[list[list[FactEntry]]]:
        """What a summary carries from before an erasure must not come back."""
        said = {one.fact_id for its in facts for one in its if one.mentions or one.summary_span}
        known = (one for draft in drafts for one in draft.prepared.analysis.list_keys())
        carried = yield from offload(lambda: {one for one in known if key.fact(one) not in said})
        held = yield from self._log.read(partial(self._log.held, self.given.thread_id, carried))
        kept = said.union(map(key.fact, held))
        return [[fact for fact in its if fact.fact_id in kept] for its in facts]

    def _load_keys(self) -> Steps[KeySet]:
        if self._keys is None:
            self._keys = yield from self._log.write(partial(self._log.keys, create=True))
        return self._keys

    def _find_erased(self, keys: KeySet, epoch: int) -> Steps[list[int]]:
        """Lists the positions of the summaries and folds that date from before the last erasure."""
        given, log = self.given, self._log

        def find() -> list[int]:
            doubtful = {at: given.history[at] for at in list_doubtful(given, epoch)}
            names = {at: [one.id] if one.id else keys.digests(one) for at, one in doubtful.items()}
            recorded = log.recorded(given.thread_id, [one for its in names.values() for one in its])
            return [at for at, its in names.items() if recorded.isdisjoint(its)]

        return log.read(find)
