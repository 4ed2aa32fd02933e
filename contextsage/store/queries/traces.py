"""Finds where a fact came from, in one thread or in all."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from sqlalchemy import BigInteger, Connection, bindparam, select

from contextsage.errors import StoreError
from contextsage.formats.fingerprints import Fingerprinter
from contextsage.records import Disposition, Fate, Page, Role, Trace
from contextsage.store.db import codes
from contextsage.store.db.database import Database
from contextsage.store.db.tables import AnyRow, compactions, facts, mentions, sources, threads
from contextsage.store.queries import reading
from contextsage.store.queries.facts import PLACE, same
from contextsage.store.queries.paging import DEFAULT_LIMIT, STANDING, PageRequest

TRACE_ORDER = (int, int)

_FACT_ID = re.compile(r"[0-9a-fA-F]{32}")
_FIRST_KEY, _LAST_KEY = -(2**63), 2**63 - 1

# A range even for one thread: given a constant, PostgreSQL walks the thread once for each row.
_IN_THREADS = facts.c.thread_key.between(
    bindparam("first", type_=BigInteger), bindparam("last", type_=BigInteger)
)
_IS_THE_FACT = facts.c.fact_id == bindparam("fact_id")
_HOLDERS = (
    select(facts.c.thread_key)
    .join_from(facts, compactions)
    .where(_IS_THE_FACT, _IN_THREADS, STANDING)
    .distinct()
    .order_by(facts.c.thread_key)
    .limit(bindparam("limit", type_=BigInteger))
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
        *PLACE,
    )
    .join_from(facts, compactions)
    .join(threads)
    .outerjoin(mentions, same(facts, mentions, "number"))
    .outerjoin(sources, same(mentions, sources, "position"))
    .where(_IN_THREADS, STANDING)
)
_APPEARANCES_OF_ONE = _APPEARANCES.where(_IS_THE_FACT)
_APPEARANCES_OF_MANY = _APPEARANCES.add_columns(facts.c.fact_id).where(
    facts.c.fact_id.in_(bindparam("fact_ids", expanding=True))
)
_IDS_PER_QUERY = 900
_IN_HISTORY_ORDER = itemgetter(0, 1, 2, 3)
_UNSOURCED = codes.DISPOSITIONS.encode(Disposition.UNSOURCED)


def trace(database: Database, text: str, thread_id: str | None, paging: PageRequest) -> Page[Trace]:
    """Returns the traces of whatever `text` may stand for."""
    with database.reading() as connection:
        if connection is None:
            return Page()
        # A fingerprint that is found proves its key, which saves a server one round trip.
        known = database.keyring.checked
        if known and (page := _page(connection, _fact_ids(known, text), thread_id, paging)):
            return page
        key = database.key(connection)
        if key is None or key is known:
            return Page()
        return _page(connection, _fact_ids(key, text), thread_id, paging)


def sourced(connection: Connection, thread_key: int, fact_ids: Collection[bytes]) -> set[bytes]:
    """Returns those of the facts whose trace in the thread has an origin."""
    wanted = list(fact_ids)
    found = set()
    for start in range(0, len(wanted), _IDS_PER_QUERY):
        batch = wanted[start : start + _IDS_PER_QUERY]
        bounds = {"fact_ids": batch, "first": thread_key, "last": thread_key}
        rows = connection.execute(_APPEARANCES_OF_MANY, bounds).all()
        for fact_id, appearances in _group_in_history_order(rows, -1).items():
            invented = _find_inventor(appearances) is not None
            roles = {row.role for row in appearances if row.position is not None}
            if any(may_be_origin(codes.ROLES.decode(role), invented=invented) for role in roles):
                found.add(fact_id)
    return found


def _fact_ids(key: Fingerprinter, text: str) -> list[bytes]:
    """Lists what `text` may stand for: a fact ID, a whole fact, then the facts inside it."""
    # The analysis takes a while to import, and only a trace needs it.
    from contextsage.analysis.facts.queries import query_keys

    literal = [bytes.fromhex(text.strip())] if _FACT_ID.fullmatch(text.strip()) else []
    return list(dict.fromkeys([*literal, *map(key.fact, query_keys(text))]))


def _page(
    connection: Connection, fact_ids: Sequence[bytes], thread_id: str | None, paging: PageRequest
) -> Page[Trace]:
    """Returns a trace for each fact in each thread that holds it, by fact and thread key."""
    if thread_id is not None:
        return _in_one_thread(connection, fact_ids, thread_id, paging)

    def build(found: Sequence[tuple[int, int]]) -> list[Trace]:
        traces: list[Trace] = []
        for number, holders in groupby(found, itemgetter(0)):
            keys = [holder for _, holder in holders]
            traces += _traces(connection, fact_ids[number], keys[0], keys[-1])
        return traces

    return paging.build_page(_holders(connection, fact_ids, paging), tuple, build)


def _in_one_thread(
    connection: Connection, fact_ids: Sequence[bytes], thread_id: str, paging: PageRequest
) -> Page[Trace]:
    key = codes.id_key(thread_id)
    start = paging.after[0] + 1 if paging.after else 0
    found = (
        (number, one)
        for number, fact_id in enumerate(fact_ids)
        if number >= start
        for one in _traces(connection, fact_id, key, key)
        if one.thread_id == thread_id
    )
    return paging.build_page(
        list(islice(found, paging.limit and paging.limit + 1)),
        lambda item: (item[0], key),
        lambda items: [one for _, one in items],
    )


def _holders(
    connection: Connection, fact_ids: Sequence[bytes], paging: PageRequest
) -> list[tuple[int, int]]:
    """Lists the fact's number and the thread's key for each trace of the page, and one more."""
    after_number, after_key = paging.after or (-1, 0)
    wanted = (paging.limit or DEFAULT_LIMIT) + 1
    found: list[tuple[int, int]] = []
    for number, fact_id in enumerate(fact_ids):
        first = after_key + 1 if number == after_number else _FIRST_KEY
        if number >= after_number and first <= _LAST_KEY and len(found) < wanted:
            bounds = {"fact_id": fact_id, "first": first, "last": _LAST_KEY}
            keys = connection.scalars(_HOLDERS, {**bounds, "limit": wanted - len(found)})
            found += ((number, key) for key in keys)
    return found


def _traces(connection: Connection, fact_id: bytes, first: int, last: int) -> Iterator[Trace]:
    bounds = {"fact_id": fact_id, "first": first, "last": last}
    by_thread = _group_in_history_order(connection.execute(_APPEARANCES_OF_ONE, bounds).all(), 0)
    return (_trace(fact_id, appearances) for appearances in by_thread.values())


def _group_in_history_order(rows: Iterable[AnyRow], column: int) -> dict[Any, list[AnyRow]]:
    try:
        in_order = sorted(rows, key=_IN_HISTORY_ORDER)
    except TypeError:  # SQLite lets an edit put text among the numbers
        raise StoreError(codes.DAMAGED) from None
    groups = defaultdict(list)
    for row in in_order:
        groups[row[column]].append(row)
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


def _trace(fact_id: bytes, appearances: Sequence[AnyRow]) -> Trace:
    fates, places = {}, []
    for row in appearances:
        _, generation, _, sequence, _, summary_id, namespace, checkpoint_id = row[:8]
        _, disposition, superseded, *place = row[8:]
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
        fact_id=fact_id.hex(),
        kind=codes.FACT_KINDS.decode(appearances[0].kind),
        thread_id=appearances[0].thread_id,
        origin=next(origins, None),
        mentions=tuple(places),
        fates=tuple(fates.values()),
        invented_by=inventor,
    )
