"""Checks the tables that name a store's keys: its key, its rotations and its seals."""

from collections.abc import Iterator

from sqlalchemy import Connection, select

from contextsage._util.workers import stop_if_cancelled
from contextsage.formats.fingerprints import Fingerprinter, KeySet
from contextsage.records import Problem, ProblemKind
from contextsage.store.db import rotations, tables
from contextsage.store.db.keys import registered_key_ids
from contextsage.store.queries import reading

_IF_ROTATED = "If a rotation to this key has finished before, the store was tampered with"


def check(connection: Connection, keys: KeySet, given: Fingerprinter) -> tuple[list[Problem], bool]:
    """Returns the problems, and whether all that old keys made must have a seal by now.

    Only the key that the verifier was `given` shows that a whole rotation was undone.
    """
    problems, history = [], rotations.read_rotations(connection)
    if registered_key_ids(connection) != [keys.current.key_id]:
        detail = "it must name the store's key, and no other"
        problems.append(_report_change(tables.keys.name, detail))
    unfinished = rotations.list_unfinished(connection, keys.current, history)
    is_sealed = bool(history) and history[-1] not in unfinished
    if (is_sealed and unfinished) or not all(
        one.is_authentic(keys.by_id) and one.number == number
        for number, one in enumerate(history, 1)
    ):
        detail = "a row is missing, or does not match its signature or its seal"
        problems.append(_report_change(tables.rotations.name, detail))
    elif given.key_id != keys.current.key_id or unfinished:
        detail = (
            f"the store is not sealed under key ID {given.key_id}, so an old key can still change "
            f"it: run `contextsage key rotate`. {_IF_ROTATED}"
        )
        problems.append(_report(ProblemKind.UNSEALED, detail))
    return problems, is_sealed


def check_seals(connection: Connection, keys: KeySet) -> Iterator[Problem]:
    """Reports, once, the seals that none of the keys made."""
    false = 0
    with reading.stream(connection, select(tables.seals)) as rows:
        for sealed_hash, key_id, signature in rows:
            stop_if_cancelled()
            key = keys.by_id.get(key_id)
            false += not (key and rotations.is_sealed(key, sealed_hash, signature))
    if false:
        yield _report_change(tables.seals.name, f"{false:,} of its rows have a wrong signature")


def _report_change(table: str, detail: str) -> Problem:
    return _report(ProblemKind.CHANGED, f"the table {table} was changed: {detail}")


def _report(kind: ProblemKind, detail: str) -> Problem:
    return Problem(kind=kind, thread_id=None, summary_id=None, detail=detail)
