"""Checks the chains, the tombstones and exported heads."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Table, bindparam, literal, select

from contextsage._util.workers import stop_if_cancelled
from contextsage.errors import ConfigurationError
from contextsage.formats.fingerprints import Fingerprinter, KeySet
from contextsage.records import Head, Problem, ProblemKind, Verification
from contextsage.store.db import codes, migrate, rotations
from contextsage.store.db.database import Database
from contextsage.store.db.keys import key_ids_in_use, registered_key_ids
from contextsage.store.db.tables import AnyRow, AnySelect, compactions, erasures, threads
from contextsage.store.integrity import chain, key_history
from contextsage.store.queries import reading
from contextsage.store.queries.reading import Rows
from contextsage.store.queries.scope import Conditions, Scope

_LINK = (
    select(threads.c.chain_id, compactions.c.hash)
    .join_from(compactions, threads)
    .where(compactions.c.thread_key == bindparam("thread_key"))
    .where(compactions.c.sequence == bindparam("sequence", type_=BigInteger))
)
_MISMATCH = "does not match its hash: it, or a row that belongs to it, was changed"
# Where no row names a key there is no hash to check, but there may be rows left of records.
_NO_KEYS = KeySet(Fingerprinter("no key"))
_UNSEALED = "was made with a retired key and has no seal: it was changed, or added since"


def verify(
    database: Database, thread_id: str | None, scope: Scope, heads: Iterable[Head]
) -> Verification:
    """Checks one thread or all of the scope, in one snapshot."""
    wanted = _heads_of(thread_id, heads)
    with database.reading() as connection:
        if connection is None:
            problems = tuple(map(_head_mismatch, wanted))
            return Verification(ok=not problems, problems=problems, threads=0, records=0)
        with database.backend.tolerate_damage(connection):
            named = registered_key_ids(connection) + key_ids_in_use(connection)
            keys = database.keyring.check(connection, named) if named else _NO_KEYS
            found, is_sealed = list[Problem](), False
            if named:
                given = database.keyring.load().current
                found, is_sealed = key_history.check(connection, keys, given)
            audit = _Audit(connection, keys, scope, expects_seals=is_sealed)
            if thread_id is None and not scope.is_limited:
                found += key_history.check_seals(connection, keys)
            problems = (
                *found,
                *audit.chains(thread_id),
                *audit.tombstones(thread_id),
                *audit.revivals(thread_id),
                *(_head_mismatch(head) for head in wanted if not audit.accounts_for(head)),
            )
    return Verification(
        ok=not problems, problems=problems, threads=audit.threads, records=audit.records
    )


def _heads_of(thread_id: str | None, heads: Iterable[Head]) -> Iterator[Head]:
    for head in heads:
        if not isinstance(head, Head):
            raise ConfigurationError(f"heads must hold Head values, not {type(head).__name__}")
        if thread_id in (None, head.thread_id):
            yield head


class _Chain:
    """Tracks one thread's chain, as far as it has been read."""

    def __init__(self, thread_key: Any, row: "AnyRow | None", asked_for: str | None) -> None:
        self.thread_key = thread_key
        self.row = row
        self._name = asked_for
        if asked_for is None and row is not None:
            self._name = _printable(row.thread_id)
        self.sequence = 0
        self.hash = chain.FIRST_PREVIOUS_HASH
        self.has_records = False
        self.unsealed: AnyRow | None = None
        """This is the last record under an old key so far, if it has no seal."""

    def problem(self, kind: ProblemKind, record: "AnyRow | None", detail: str) -> Problem:
        return Problem(
            kind=kind,
            thread_id=self._name,
            summary_id=None if record is None else _printable(record.summary_id),
            detail=detail,
        )

    def extend(self, record: AnyRow) -> Iterator[Problem]:
        """Checks the link to `record` and goes on from it, so that a break is reported once."""
        if record.sequence != self.sequence + 1:
            detail = f"record {record.sequence!r} stands where record {self.sequence + 1} belongs"
            yield self.problem(ProblemKind.BROKEN_CHAIN, record, detail)
        elif record.previous_hash != self.hash:
            detail = f"record {record.sequence} does not follow from the record before it"
            yield self.problem(ProblemKind.BROKEN_CHAIN, record, detail)
        if isinstance(record.sequence, int):
            self.sequence = record.sequence
        self.hash, self.has_records = record.hash, True

    def end(self) -> Iterator[Problem]:
        if self.row is not None and not self.has_records:
            yield self.problem(ProblemKind.BROKEN_CHAIN, None, "all its records are missing")
        if (record := self.unsealed) is not None:
            detail = f"the chain up to record {record.sequence!r} {_UNSEALED}"
            yield self.problem(ProblemKind.UNSEALED, record, detail)


class _Audit:
    def __init__(
        self, connection: Connection, keys: KeySet, scope: Scope, *, expects_seals: bool
    ) -> None:
        self._connection, self._keys, self._scope = connection, keys, scope
        self._expects_seals = expects_seals
        # A hash covers all that is stored, even in columns and tables that this version lacks.
        stored = migrate.stored_tables(connection)
        self._thread_table, self._record_table = stored[threads.name], stored[compactions.name]
        self._erasure_table = stored[erasures.name]
        self._part_tables = [table for table in stored.values() if _holds_parts(table)]
        self.threads = self.records = 0

    def chains(self, thread_id: str | None) -> Iterator[Problem]:
        # A thread's own row is read as if it were a record that sorts before all others.
        first = literal(-(2**63)).label("sequence")
        own, records, *queries = (
            select(table).where(*self._narrow(table, thread_id)).order_by(*table.primary_key)
            for table in (self._thread_table, self._record_table, *self._part_tables)
        )
        queries[:0] = own.add_columns(first), self._add_seal(records, self._record_table.c.hash)
        current = _Chain(None, None, None)
        with reading.merge_by_record(self._connection, queries) as found:
            for thread, record, *parts in found:
                stop_if_cancelled()
                any_row = next(filter(None, (thread, record, *parts)))[0]
                thread_key, sequence = any_row.thread_key, any_row.sequence
                if thread_key != current.thread_key:
                    yield from current.end()
                    current = _Chain(thread_key, thread[0] if thread else None, thread_id)
                    self.threads += 1
                if record:
                    self.records += 1
                    yield from current.extend(record[0])
                    yield from self._changes(current, record[0], parts)
                    if record[0].key_id != self._keys.current.key_id:
                        is_sealed = self._is_sealed(record[0], record[0].hash)
                        current.unsealed = None if is_sealed else record[0]
                elif any(parts):
                    detail = f"there are rows of record {sequence!r}, but no such record"
                    yield current.problem(ProblemKind.BROKEN_CHAIN, None, detail)
        yield from current.end()

    def tombstones(self, thread_id: str | None) -> Iterator[Problem]:
        """A tombstone has no labels, so a scope sees only those of a thread that it names."""
        if self._scope.is_limited and not (thread_id and self._sees(thread_id)):
            return
        with reading.stream(self._connection, self._erasures(thread_id)) as rows:
            for row in filterfalse(self._is_authentic, rows):
                kind, cause = _explain_failure(row, "was changed or forged")
                if self._is_signed(row):
                    kind, cause = ProblemKind.UNSEALED, _UNSEALED
                detail = f"the tombstone with erased_at {row.erased_at!r} {cause}"
                yield Problem(kind=kind, thread_id=thread_id, summary_id=None, detail=detail)

    def revivals(self, thread_id: str | None) -> Iterator[Problem]:
        """Reports chains that are there although a tombstone says that they were erased."""
        query = self._erasures(thread_id).add_columns(threads.c.thread_id)
        same_chain = self._erasure_table.c.chain_id == threads.c.chain_id
        query = query.join_from(self._erasure_table, threads, same_chain)
        query = query.where(*self._narrow(threads, thread_id))
        with reading.stream(self._connection, query) as rows:
            for row in filter(self._is_authentic, rows):
                yield Problem(
                    kind=ProblemKind.BROKEN_CHAIN,
                    thread_id=_printable(row.thread_id),
                    summary_id=None,
                    detail="its records were erased, and have been put back",
                )

    def accounts_for(self, head: Head) -> bool:
        """Returns whether the head is in its thread's chain, or in one that was erased whole."""
        if not 0 < head.sequence < 2**63:
            return False
        place = {"thread_key": codes.id_key(head.thread_id), "sequence": head.sequence}
        link = self._connection.execute(_LINK, place).first()
        if link is not None and [*map(_hex, link)] == [head.chain_id, head.hash]:
            return not self._scope.owned or self._sees(head.thread_id)
        return any(
            row.sequence > head.sequence
            or (row.sequence, row.head_hash.hex()) == (head.sequence, head.hash)
            for row in self._tombstones_of(head.thread_id, head.chain_id)
        )

    def _changes(self, its: _Chain, record: AnyRow, parts: Sequence[Rows]) -> Iterator[Problem]:
        if its.row is None:
            kind, cause = ProblemKind.CHANGED, "belongs to a thread whose row is missing"
        elif not self._matches(its.row, record, parts):
            kind, cause = _explain_failure(record, _MISMATCH)
        else:
            return
        yield its.problem(kind, record, f"record {record.sequence!r} {cause}")

    def _matches(self, thread: AnyRow, record: AnyRow, parts: Sequence[Rows]) -> bool:
        columns = {
            table.name: dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))
            for table, rows in zip(self._part_tables, parts, strict=True)
            if rows
        }
        own_rows = _named(self._thread_table, thread), _named(self._record_table, record)
        try:
            expected = chain.hash_record(self._find_key(record), *own_rows, columns)
        except ValueError:
            return False
        return bool(expected == record.hash)

    def _sees(self, thread_id: str) -> bool:
        return self._scope.holds(self._connection, codes.id_key(thread_id))

    def _narrow(self, table: Table, thread_id: str | None) -> Conditions:
        if thread_id is None:
            return self._scope.lists(table.c.thread_key)
        thread_key = codes.id_key(thread_id)
        return [table.c.thread_key == thread_key, *self._scope.admits(thread_key)]

    def _find_key(self, row: AnyRow) -> Fingerprinter:
        """A row that names none of the store's keys fails under any."""
        return self._keys.by_id.get(row.key_id, self._keys.current)

    def _add_seal(self, query: AnySelect, sealed_hash: ColumnElement[bytes]) -> AnySelect:
        if not self._expects_seals:
            return query
        seal = rotations.select_seal(self._keys.current, sealed_hash)
        return query.add_columns(seal.label("its_seal"))

    def _is_sealed(self, row: AnyRow, its_hash: object) -> bool:
        """Tells whether the row has its seal, or needs none."""
        if not self._expects_seals or self._find_key(row) is self._keys.current:
            return True
        return rotations.is_sealed(self._keys.current, its_hash, row.its_seal)

    def _erasures(self, thread_id: str | None) -> AnySelect:
        table = self._erasure_table
        query = self._add_seal(select(table), table.c.signature)
        if thread_id is None:
            return query
        tags = [chain.thread_tag(key, thread_id) for key in self._keys]
        return query.where(table.c.thread_tag.in_(tags))

    def _tombstones_of(self, thread_id: str, chain_id: str) -> Rows:
        rows = self._connection.execute(self._erasures(thread_id)).all()
        return [row for row in rows if self._is_authentic(row) and row.chain_id.hex() == chain_id]

    def _is_authentic(self, tombstone: AnyRow) -> bool:
        return self._is_signed(tombstone) and self._is_sealed(tombstone, tombstone.signature)

    def _is_signed(self, tombstone: AnyRow) -> bool:
        row = _named(self._erasure_table, tombstone)
        try:
            return bool(chain.sign_tombstone(self._find_key(tombstone), row) == tombstone.signature)
        except ValueError:
            return False


def _holds_parts(table: Table) -> bool:
    key = table.primary_key.columns.keys()
    return key[:2] == ["thread_key", "sequence"] and table.name != compactions.name


def _named(table: Table, row: AnyRow) -> chain.NamedRow:
    """Names a row's values, without those that its query added after the table's own."""
    return dict(zip(table.columns.keys(), row, strict=False))


def _explain_failure(row: AnyRow, mismatch: str) -> tuple[ProblemKind, str]:
    """Says why a record or a tombstone did not pass. Either reason fails the verification."""
    if not chain.names_later_format(row._mapping):
        return ProblemKind.CHANGED, mismatch
    return ProblemKind.UNCHECKED, (
        f"names chain format {row.chain_version}, which this version does not know: "
        "do not rely on it until a later release has verified it"
    )


def _printable(identifier: object) -> str:
    return str(identifier).encode("utf-8", "backslashreplace").decode()


def _hex(value: object) -> str | None:
    return value.hex() if isinstance(value, bytes) else None


def _head_mismatch(head: Head) -> Problem:
    return Problem(
        kind=ProblemKind.HEAD_MISMATCH,
        thread_id=head.thread_id,
        summary_id=None,
        detail=f"record {head.sequence}, an exported head, is gone or replaced, and was not erased",
    )
