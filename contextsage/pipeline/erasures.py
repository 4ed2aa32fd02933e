"""Tells what in a history dates from before its thread was erased. No clock takes part.

A thread's epoch is its number of tombstones. A compaction reads it as it begins and puts it into
its marks, and the store refuses a record whose epoch has passed.
"""

from collections.abc import Collection, Iterator

from contextsage.formats.marks import Mark, is_derived, mark_of
from contextsage.formats.messages import role_of
from contextsage.pipeline.prepare import CompactionInput
from contextsage.records import Role


def list_doubtful(given: CompactionInput, epoch: int) -> list[int]:
    """Lists the positions of the summaries and folds that do not say they are of this epoch."""
    return [at for at, mark in _find_own_marks(given) if mark is None or mark.epoch != epoch]


def place_in_epoch(given: CompactionInput, epoch: int, erased: Collection[int]) -> tuple[int, int]:
    """Gives the epoch of a compaction, and the first ordinal whose values it may record.

    `erased` has the positions of the summaries and folds that were made before the last erasure.
    So were the messages beside them, and the rest of that turn goes with them.
    """
    marks = dict(_find_own_marks(given))
    resumed_at = max((mark.resumed_at for mark in marks.values() if mark), default=0)
    if not erased:
        return epoch, resumed_at
    last_erased = max(at + (mark.kept if (mark := marks[at]) else 0) for at in erased)
    for at in range(last_erased + 1, len(given.history)):
        if role_of(given.history[at]) is Role.USER:
            return epoch, max(resumed_at, given.ordinals[at])
    return epoch - 1, resumed_at


def guess_epoch(given: CompactionInput) -> int | None:
    """Gives the epoch that the history says it is of, for when the store cannot be asked.

    An epoch of 0 is left unsaid, since only a later one shows that an erasure was taken in.
    """
    epochs = ((mark and mark.epoch) or 0 for _, mark in _find_own_marks(given))
    return min(epochs, default=0) or None


def _find_own_marks(given: CompactionInput) -> Iterator[tuple[int, Mark | None]]:
    """Yields the summaries and folds by position, without those brought from another thread."""
    for at, message in enumerate(given.history):
        if is_derived(message) and (
            (mark := mark_of(message)) is None or mark.thread_id == given.thread_id
        ):
            yield at, mark
