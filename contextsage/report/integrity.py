"""Turns a verification into three checks, each of which says what it covers."""

from collections.abc import Sequence
from typing import NamedTuple

from contextsage.errors import StoreKeyError
from contextsage.records import Head, Problem, ProblemKind, Verification
from contextsage.recovery import Recovery
from contextsage.report.wording import PROBLEMS, Tone, count
from contextsage.store import ProvenanceStore

_OF_RECORDS = (ProblemKind.CHANGED, ProblemKind.BROKEN_CHAIN, ProblemKind.UNSEALED)
_OF_DELETION = (ProblemKind.HEAD_MISMATCH, ProblemKind.UNRECORDED)
_NO_KEY = "The store's key is missing or wrong."
_RECORDS = "Were the records changed?"
_DELETION = "Were the latest records deleted?"
_MESSAGES = "Were the messages changed?"
_SUBJECTS = {
    _RECORDS: "Stored records",
    _DELETION: "Deletion of records",
    _MESSAGES: "Summarized messages",
}


class Check(NamedTuple):
    """Holds one question about integrity, its answer, and what that answer covers."""

    question: str
    answer: str
    tone: Tone
    covers: str

    @property
    def brief(self) -> str:
        """Gives the answer in words that stand without the question."""
        return f"{_SUBJECTS[self.question]}: {self.answer.lower()}"


class Integrity(NamedTuple):
    """Holds all that is known about whether records and messages can be trusted."""

    checks: Sequence[Check]
    problems: tuple[Problem, ...] = ()
    notes: tuple[Problem, ...] = ()

    @property
    def is_broken(self) -> bool:
        """Tells whether something was changed or removed."""
        return any(check.tone == "bad" for check in self.checks)

    @property
    def broken_threads(self) -> set[str | None]:
        """Names the threads in which something was changed or removed."""
        return {one.thread_id for one in self.problems if PROBLEMS[one.kind].tone == "bad"}


def check_integrity(
    store: ProvenanceStore, recovery: Recovery | None, thread_id: str | None, heads: Sequence[Head]
) -> Integrity:
    """Verifies one thread, or all that the store sees, against those of `heads` that are its."""
    heads = [head for head in heads if thread_id in (None, head.thread_id)]
    try:
        found = (recovery or store).verify(thread_id, heads=heads)
    except StoreKeyError:
        return Integrity([_skip(one, _NO_KEY) for one in (_RECORDS, _DELETION, _MESSAGES)])
    present = store.heads(thread_id=thread_id, limit=None) if heads else []
    checks = [
        _check_records(found),
        _check_deletion(found, heads, present),
        _check_messages(found),
    ]
    return Integrity(checks, found.problems, found.notes)


def _check_records(found: Verification) -> Check:
    if problems := _count(found, *_OF_RECORDS):
        covers = f"{count(problems, 'problem')} in {count(found.records, 'record')}."
        return Check(_RECORDS, "Changed since they were recorded", "bad", covers)
    if _count(found, ProblemKind.UNCHECKED):
        return _skip(_RECORDS, "A later release wrote some records, and only it can check them.")
    if not found.records:
        return _skip(_RECORDS, "There are no records.")
    covers = (
        f"Covers the {count(found.records, 'record')} in the store now, checked by their seals."
    )
    return Check(_RECORDS, "Unchanged", "good", covers)


def _check_deletion(found: Verification, heads: Sequence[Head], present: Sequence[Head]) -> Check:
    if _count(found, ProblemKind.HEAD_MISMATCH):
        return Check(_DELETION, "Records are missing", "bad", "The heads file names them.")
    if missing := _count(found, ProblemKind.UNRECORDED):
        covers = f"The messages hold {count(missing, 'summary')} that no record describes."
        return Check(_DELETION, "Records are missing", "bad", covers)
    if not heads:
        return _skip(
            _DELETION,
            "Only a heads file, a list of the latest records that was saved earlier, can rule "
            "that out. None was given that covers this.",
        )
    reached: dict[tuple[str, str], int] = {}
    for head in sorted(heads, key=lambda head: head.sequence):
        reached[head.thread_id, head.chain_id] = head.sequence
    newer = sum(one.sequence - reached.get((one.thread_id, one.chain_id), 0) for one in present)
    covers = "Covers the records that existed when the heads file was saved."
    if newer > 0:
        covers += f" It does not cover the {count(newer, 'record')} made since."
        return Check(_DELETION, "Partly checked", "warn", covers)
    return Check(_DELETION, "None deleted", "good", covers)


def _check_messages(found: Verification) -> Check:
    checked, unchecked = found.checked_messages, found.unchecked_messages or 0
    if checked is None:
        return _skip(_MESSAGES, "The messages were not available to this check.")
    others = len(found.problems) - _count(found, *_OF_RECORDS, *_OF_DELETION, ProblemKind.UNCHECKED)
    if altered := _count(found, ProblemKind.ALTERED):
        covers = f"{count(altered, 'problem')} in {count(checked, 'message')} checked."
        return Check(_MESSAGES, "Changed since they were recorded", "bad", covers)
    if others:
        return Check(_MESSAGES, "Problems found", "bad", f"{count(others, 'problem')}, as listed.")
    if not (checked or unchecked):
        return _skip(_MESSAGES, "No record names a message.")
    if unchecked:
        covers = f"{unchecked:,} of {count(checked + unchecked, 'message')} could not be checked."
        return Check(_MESSAGES, "Partly checked" if checked else "Not checked", "warn", covers)
    covers = (
        f"Covers the {count(checked, 'message')} that summaries replaced or made. "
        "Later messages have no record to be checked against."
    )
    return Check(_MESSAGES, "Unchanged", "good", covers)


def _skip(question: str, reason: str) -> Check:
    return Check(question, "Not checked", "warn", reason)


def _count(found: Verification, *kinds: ProblemKind) -> int:
    return sum(problem.kind in kinds for problem in found.problems)
