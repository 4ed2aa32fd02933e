"""Where a fact came from, in one thread or in all."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter

from sqlalchemy import BigInteger, Connection, bindparam, select

from contextsage.errors import StoreError
from contextsage.fingerprints import Fingerprinter
from contextsage.records import Fate, Page, Trace
from contextsage.store import codes, values
from contextsage.store.database import Database
from contextsage.store.facts import PLACE, same
from contextsage.store.filters import STANDING
from contextsage.store.paging import DEFAULT_LIMIT, Window
from contextsage.store.tables import (
    AnyRow,
    compactions,
    facts,
    mentions,
    sources,
    threads,
)

TRACE_ORDER = (int, int)

_FACT_ID = re.compile(r"[0-9a-fA-F]{32}")
_FIRST_KEY, _LAST_KEY = -(2**63), 2**63 - 1

# A range even for one thread: given a constant, PostgreSQL walks the thread once for each row.
_IN_THREADS = (
    facts.c.fact_id == bindparam("fact_id"),
    facts.c.thread_key.between(
        bindparam("first", type_=BigInteger), bindparam("last", type_=BigInteger)
    ),
)
_HOLDERS = (
    select(facts.c.thread_key)
    .join_from(facts, compactions)
    .where(*_IN_THREADS, STANDING)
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
    .where(*_IN_THREADS, STANDING)
)
_IN_HISTORY_ORDER = itemgetter(0, 1, 2, 3)


def trace(database: Database, text: str, thread_id: str | None, window: Window) -> Page[Trace]:
    """The traces of whatever `text` may stand for."""
    with database.reading() as connection:
        if connection is None:
            return Page()
        # A fingerprint that is found proves its key, which saves a server one round trip.
        known = database.keyring.checked
        if known and (page := _page(connection, _fact_ids(known, text), thread_id, window)):
            return page
        key = database.key(connection)
        if key is None or key is known:
            return Page()
        return _page(connection, _fact_ids(key, text), thread_id, window)


def _fact_ids(key: Fingerprinter, text: str) -> list[bytes]:
    """What `text` may stand for: a fact ID, a whole fact, then the facts inside it."""
    # The analysis takes a while to import, and only a trace needs it.
    from contextsage.analysis.facts.queries import query_keys

    literal = [bytes.fromhex(text.strip())] if _FACT_ID.fullmatch(text.strip()) else []
    return list(dict.fromkeys([*literal, *map(key.fact, query_keys(text))]))


def _page(
    connection: Connection, fact_ids: Sequence[bytes], thread_id: str | None, window: Window
) -> Page[Trace]:
    """A trace for each fact in each thread that holds it: by fact, then in the index's order."""
    if thread_id is not None:
        return _in_one_thread(connection, fact_ids, thread_id, window)

    def build(found: Sequence[tuple[int, int]]) -> list[Trace]:
        traces: list[Trace] = []
        for number, holders in groupby(found, itemgetter(0)):
            keys = [holder for _, holder in holders]
            traces += _traces(connection, fact_ids[number], keys[0], keys[-1])
        return traces

    return window.page(_holders(connection, fact_ids, window), tuple, build)


def _in_one_thread(
    connection: Connection, fact_ids: Sequence[bytes], thread_id: str, window: Window
) -> Page[Trace]:
    key = codes.id_key(thread_id)
    start = window.after[0] + 1 if window.after else 0
    found = (
        (number, one)
        for number, fact_id in enumerate(fact_ids)
        if number >= start
        for one in _traces(connection, fact_id, key, key)
        if one.thread_id == thread_id
    )
    return window.page(
        list(islice(found, window.limit and window.limit + 1)),
        lambda item: (item[0], key),
        lambda items: [one for _, one in items],
    )


def _holders(
    connection: Connection, fact_ids: Sequence[bytes], window: Window
) -> list[tuple[int, int]]:
    """The fact's number and the thread's key for each trace of the page, and for one more."""
    after_number, after_key = window.after or (-1, 0)
    wanted = (window.limit or DEFAULT_LIMIT) + 1
    found: list[tuple[int, int]] = []
    for number, fact_id in enumerate(fact_ids):
        first = after_key + 1 if number == after_number else _FIRST_KEY
        if number >= after_number and first <= _LAST_KEY and len(found) < wanted:
            bounds = {"fact_id": fact_id, "first": first, "last": _LAST_KEY}
            keys = connection.scalars(_HOLDERS, {**bounds, "limit": wanted - len(found)})
            found += ((number, key) for key in keys)
    return found


def _traces(connection: Connection, fact_id: bytes, first: int, last: int) -> Iterator[Trace]:
    by_thread = defaultdict(list)
    bounds = {"fact_id": fact_id, "first": first, "last": last}
    rows = connection.execute(_APPEARANCES, bounds).all()
    try:
        in_order = sorted(rows, key=_IN_HISTORY_ORDER)
    except TypeError:  # SQLite lets an edit put text among the numbers
        raise StoreError(codes.DAMAGED) from None
    for row in in_order:
        by_thread[row[0]].append(row)
    return (_trace(fact_id, appearances) for appearances in by_thread.values())


def _trace(fact_id: bytes, appearances: Sequence[AnyRow]) -> Trace:
    fates, places = {}, []
    for row in appearances:
        _, generation, _, sequence, _, summary_id, namespace, checkpoint_id = row[:8]
        _, disposition, superseded, *place = row[8:]
        if sequence not in fates:
            fates[sequence] = Fate(
                summary_id=summary_id,
                generation=generation,
                disposition=codes.DISPOSITIONS.member(disposition),
                superseded=superseded,
            )
        if place[0] is not None:
            places.append(values.mention_of((summary_id, namespace, checkpoint_id), place))
    places.sort(key=lambda mention: mention.ordinal)
    return Trace(
        fact_id=fact_id.hex(),
        kind=codes.FACT_KINDS.member(appearances[0].kind),
        thread_id=appearances[0].thread_id,
        origin=places[0] if places else None,
        mentions=tuple(places),
        fates=tuple(fates.values()),
    )
