"""Where a fact came from, in one thread or in all."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import BigInteger, Connection, Row, bindparam, select

from contextsage.fingerprints import Fingerprinter
from contextsage.records import Fate, Page, Trace
from contextsage.store import codes, values
from contextsage.store.facts import PLACE, same
from contextsage.store.filters import SUPERSEDED
from contextsage.store.paging import Window
from contextsage.store.tables import compactions, facts, mentions, sources, threads
from contextsage.store.threads import key_of

TRACE_ORDER = (int, int)

_FACT_ID = re.compile(r"[0-9a-fA-F]{32}")
_ALL_THREADS = (-(2**63), 2**63 - 1)

_IN_THREADS = (
    facts.c.fact_id == bindparam("fact_id"),
    facts.c.thread_key.between(
        bindparam("first", type_=BigInteger), bindparam("last", type_=BigInteger)
    ),
)
_HOLDERS = (
    select(facts.c.thread_key)
    .join_from(facts, compactions)
    .where(*_IN_THREADS, ~SUPERSEDED)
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
    .where(*_IN_THREADS, ~SUPERSEDED)
)
_IN_HISTORY_ORDER = itemgetter(0, 1, 2, 3)


def fact_ids_for(key: Fingerprinter, text: str) -> list[bytes]:
    """What `text` may stand for: a fact ID, a whole fact, then the facts inside it."""
    # The analysis takes a while to import, and only a trace needs it.
    from contextsage.analysis.queries import query_keys

    literal = [bytes.fromhex(text.strip())] if _FACT_ID.fullmatch(text.strip()) else []
    return list(dict.fromkeys([*literal, *map(key.fact, query_keys(text))]))


def list_traces(
    connection: Connection, fact_ids: Sequence[bytes], thread_id: str | None, window: Window
) -> Page[Trace]:
    """A trace for each fact in each thread that holds it: by fact, then in the index's order."""
    thread_key = None
    if thread_id is not None and (thread_key := key_of(connection, thread_id)) is None:
        return Page()

    def build(found: Sequence[tuple[int, int]]) -> list[Trace]:
        traces: list[Trace] = []
        for number, holders in groupby(found, itemgetter(0)):
            keys = [holder for _, holder in holders]
            traces += _traces(connection, fact_ids[number], keys[0], keys[-1])
        return traces

    return window.page(_holders(connection, fact_ids, thread_key, window), tuple, build)


def _holders(
    connection: Connection, fact_ids: Sequence[bytes], thread_key: int | None, window: Window
) -> list[tuple[int, int]]:
    """The fact's number and the thread's key for each trace of the page, and for one more."""
    first, last = _ALL_THREADS if thread_key is None else (thread_key, thread_key)
    after_number, after_key = window.after or (0, first - 1)
    wanted = window.limit + 1 if window.limit else len(fact_ids)
    found: list[tuple[int, int]] = []
    for number, fact_id in enumerate(fact_ids):
        start = max(first, after_key + 1) if number == after_number else first
        if number >= after_number and start <= last and len(found) < wanted:
            bounds = {"fact_id": fact_id, "first": start, "last": last}
            keys = connection.scalars(_HOLDERS, {**bounds, "limit": wanted - len(found)})
            found += ((number, key) for key in keys)
    return found


def _traces(connection: Connection, fact_id: bytes, first: int, last: int) -> Iterator[Trace]:
    by_thread = defaultdict(list)
    rows = connection.execute(_APPEARANCES, {"fact_id": fact_id, "first": first, "last": last})
    for row in sorted(rows, key=_IN_HISTORY_ORDER):
        by_thread[row[0]].append(row)
    return (_trace(fact_id, appearances) for appearances in by_thread.values())


def _trace(fact_id: bytes, appearances: Sequence[Row[Any]]) -> Trace:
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
