"""Finds where a fact came from, in one thread or in all."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from sqlalchemy import BigInteger, Connection, Executable, LargeBinary, bindparam, select, union_all

from contextsage.errors import StoreError
from contextsage.formats.fingerprints import KeySet
from contextsage.records import Disposition, Fate, Page, Role, Trace
from contextsage.store.db import codes
from contextsage.store.db.database import Database
from contextsage.store.db.tables import AnyRow, compactions, facts, mentions, sources, threads
from contextsage.store.queries import reading
from contextsage.store.queries.facts import PLACE, same
from contextsage.store.queries.paging import DEFAULT_LIMIT, STANDING, PageRequest
from contextsage.store.queries.scope import EVERY_THREAD, Scope

TRACE_ORDER = (int, int)

FactIds = tuple[bytes, ...]
"""These are the IDs of one fact, one under each of the store's keys."""

_FACT_ID = re.compile(r"[0-9a-fA-F]{32}")
_FIRST_KEY, _LAST_KEY = -(2**63), 2**63 - 1

# A range even for one thread: given a constant, PostgreSQL walks the thread once for each row.
_IN_THREADS = facts.c.thread_key.between(
    bindparam("first", type_=BigInteger), bindparam("last", type_=BigInteger)
)
_APPEARANCES = (
    select(
        facts.c.thread_key,
        compactions.c.generation,
        compactions.c.created_at,
        facts.c.sequence,
        threads.c.thread_id,
        compactions.c.summary_id,
        compactions.c.checkpoint_ns,
        compactions.c.checkpoint_id,
        facts.c.kind,
        facts.c.disposition,
        facts.c.superseded,
        facts.c.fact_id,
        *PLACE,
    )
    .join_from(facts, compactions)
    .join(threads)
    .outerjoin(mentions, same(facts, mentions, "number"))
    .outerjoin(sources, same(mentions, sources, "position"))
    .where(_IN_THREADS, STANDING)
)
_APPEARANCES_OF_MANY = _APPEARANCES.where(
    facts.c.fact_id.in_(bindparam("fact_ids", expanding=True))
)
_LIMIT = bindparam("limit", type_=BigInteger)
_IDS_PER_QUERY = 900
_CACHED_SCOPES = 256
_IN_HISTORY_ORDER = itemgetter(0, 1, 2, 3)
_UNSOURCED = codes.DISPOSITIONS.encode(Disposition.UNSOURCED)


def trace(
    database: Database, text: str, thread_id: str | None, scope: Scope, paging: PageRequest
) -> Page[Trace]:
    """Returns a trace for each fact that `text` may stand for, in each thread that holds it."""
    with database.reading() as connection:
        if connection is None or (keys := database.keys(connection)) is None:
            return Page()
        search = _Search(connection, _list_facts(keys, text), scope, paging)
        return search.in_all_threads() if thread_id is None else search.in_thread(thread_id)


def sourced(connection: Connection, thread_key: int, wanted: Mapping[bytes, str]) -> set[str]:
    """Returns the facts whose trace in the thread has an origin. `wanted` maps IDs to facts."""
    fact_ids, rows = list(wanted), list[AnyRow]()
    for start in range(0, len(fact_ids), _IDS_PER_QUERY):
        batch = fact_ids[start : start + _IDS_PER_QUERY]
        bounds = {"fact_ids": batch, "first": thread_key, "last": thread_key}
        rows += connection.execute(_APPEARANCES_OF_MANY, bounds).all()
    found = set()
    for fact, appearances in _group_in_history_order(rows, lambda row: wanted[row.fact_id]).items():
        invented = _find_inventor(appearances) is not None
        roles = {row.role for row in appearances if row.position is not None}
        if any(may_be_origin(codes.ROLES.decode(role), invented=invented) for role in roles):
            found.add(fact)
    return found


def _list_facts(keys: KeySet, text: str) -> list[FactIds]:
    """Lists what `text` may stand for: a fact ID, a whole fact, then the facts inside it."""
    # The analysis takes a while to import, and only a trace needs it.
    from contextsage.analysis.facts.queries import query_keys

    literal = [(bytes.fromhex(text.strip()),)] if _FACT_ID.fullmatch(text.strip()) else []
    return list(dict.fromkeys([*literal, *map(keys.facts, query_keys(text))]))


class _Search:
    """Makes one page of traces, in the order of `wanted` and then of the threads' keys."""

    def __init__(
        self, connection: Connection, wanted: Sequence[FactIds], scope: Scope, paging: PageRequest
    ) -> None:
        self._connection, self._wanted = connection, wanted
        self._scope, self._paging = scope, paging

    def in_all_threads(self) -> Page[Trace]:
        def build(found: Sequence[tuple[int, int]]) -> list[Trace]:
            traces: list[Trace] = []
            for number, holders in groupby(found, itemgetter(0)):
                keys = [holder for _, holder in holders]
                traces += self._read_traces(self._wanted[number], keys, EVERY_THREAD)
            return traces

        return self._paging.build_page(self._list_holders(), tuple, build)

    def in_thread(self, thread_id: str) -> Page[Trace]:
        key, paging = codes.id_key(thread_id), self._paging
        start = paging.after[0] + 1 if paging.after else 0
        found = (
            (number, one)
            for number, fact_ids in enumerate(self._wanted)
            if number >= start
            for one in self._read_traces(fact_ids, [key], self._scope)
            if one.thread_id == thread_id
        )
        return paging.build_page(
            list(islice(found, paging.limit and paging.limit + 1)),
            lambda item: (item[0], key),
            lambda items: [one for _, one in items],
        )

    def _list_holders(self) -> list[tuple[int, int]]:
        """Lists the fact's number and the thread's key for each trace of the page, and one more."""
        after_number, after_key = self._paging.after or (-1, 0)
        most = (self._paging.limit or DEFAULT_LIMIT) + 1
        found: list[tuple[int, int]] = []
        for number, fact_ids in enumerate(self._wanted):
            first = after_key + 1 if number == after_number else _FIRST_KEY
            if number >= after_number and first <= _LAST_KEY and (room := most - len(found)):
                query = _select_holders(len(fact_ids), self._scope)
                bounds = {**_bind(fact_ids, first, _LAST_KEY), "limit": room}
                keys = set(self._connection.scalars(query, bounds))
                found += ((number, key) for key in sorted(keys)[:room])
        return found

    def _read_traces(self, fact_ids: FactIds, keys: Sequence[int], scope: Scope) -> Iterator[Trace]:
        """Reads the threads with these keys, which rise, if they are in `scope`."""
        has_gaps = self._scope.is_limited and len(keys) > 1  # other tenants' threads lie between
        query = _select_appearances(len(fact_ids), scope, has_gaps)
        bounds = _bind(fact_ids, keys[0], keys[-1]) | ({"keys": keys} if has_gaps else {})
        rows = self._connection.execute(query, bounds).all()
        return map(_trace, _group_in_history_order(rows, itemgetter(0)).values())


def _bind(fact_ids: FactIds, first: int, last: int) -> dict[str, Any]:
    return {"first": first, "last": last, **{f"id{at}": one for at, one in enumerate(fact_ids)}}


# Building a statement takes longer than running it.
@lru_cache(maxsize=_CACHED_SCOPES)
def _select_holders(id_count: int, scope: Scope) -> Executable:
    """Selects the first threads for each ID apart, since only then does the index sort them."""
    each = [
        select(facts.c.thread_key)
        .join_from(facts, compactions)
        .where(facts.c.fact_id == bindparam(f"id{at}"), _IN_THREADS)
        .where(*scope.admits(facts.c.thread_key), STANDING)
        .distinct()
        .order_by(facts.c.thread_key)
        .limit(_LIMIT)
        for at in range(id_count)
    ]
    return union_all(*(select(one.subquery()) for one in each)) if each[1:] else each[0]


@lru_cache(maxsize=_CACHED_SCOPES)
def _select_appearances(id_count: int, scope: Scope, lists_keys: bool) -> Executable:
    fact_ids = [bindparam(f"id{at}", type_=LargeBinary) for at in range(id_count)]
    query = _APPEARANCES.where(facts.c.fact_id.in_(fact_ids), *scope.admits(facts.c.thread_key))
    # Written into the statement, as there can be more of them than it may have parameters.
    keys = bindparam("keys", type_=BigInteger, expanding=True, literal_execute=True)
    return query.where(facts.c.thread_key.in_(keys)) if lists_keys else query


def _group_in_history_order(
    rows: Iterable[AnyRow], group_of: Callable[[AnyRow], Any]
) -> dict[Any, list[AnyRow]]:
    try:
        in_order = sorted(rows, key=_IN_HISTORY_ORDER)
    except TypeError:  # SQLite lets an edit put text among the numbers
        raise StoreError(codes.DAMAGED) from None
    groups = defaultdict(list)
    for row in in_order:
        groups[group_of(row)].append(row)
    return groups


def _find_inventor(appearances: Iterable[AnyRow]) -> str | None:
    """Returns the ID of the summary that held a fact unsourced before any record mentioned it."""
    for row in appearances:
        if row.position is not None:
            return None
        if row.disposition == _UNSOURCED:
            return codes.check_type(str, row.summary_id)
    return None


def may_be_origin(role: Role, *, invented: bool) -> bool:
    """Rules out the agent's repeats of an invention, which release 0.1 recorded as mentions."""
    return not (invented and role is Role.ASSISTANT)


def _trace(appearances: Sequence[AnyRow]) -> Trace:
    fates, places = {}, []
    for row in appearances:
        _, generation, _, sequence, _, summary_id, namespace, checkpoint_id = row[:8]
        _, disposition, superseded, _, *place = row[8:]
        if sequence not in fates:
            fates[sequence] = Fate(
                summary_id=summary_id,
                generation=generation,
                disposition=codes.DISPOSITIONS.decode(disposition),
                superseded=superseded,
            )
        if place[0] is not None:
            places.append(reading.mention_of((summary_id, namespace, checkpoint_id), place))
    places.sort(key=lambda mention: mention.ordinal)
    inventor = _find_inventor(appearances)
    origins = (one for one in places if may_be_origin(one.role, invented=inventor is not None))
    return Trace(
        fact_id=appearances[-1].fact_id.hex(),
        kind=codes.FACT_KINDS.decode(appearances[0].kind),
        thread_id=appearances[0].thread_id,
        origin=next(origins, None),
        mentions=tuple(places),
        fates=tuple(fates.values()),
        invented_by=inventor,
    )
