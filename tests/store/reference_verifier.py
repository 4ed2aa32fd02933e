"""A verifier written from docs/chain.md, which shares no code with the package.

It reads its lists of columns from that page, so the page cannot drift from the format.
"""

import hmac
import re
from collections import defaultdict
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "chain.md").read_text(encoding="utf-8")
_LISTS = PAGE.partition("| Table | Columns, in order |")[2].partition("\n\n")[0]
COLUMNS = {
    table: re.findall(r"`(\w+)`(?: \((text|bytes)\))?", listed)
    for table, listed in re.findall(r"^\| `(\w+)` \| (.*) \|$", _LISTS, re.MULTILINE)
}
RECORD_TABLES = list(COLUMNS)[:7]


def sign(key, domain, data):
    message = b"contextsage/1/" + domain.encode() + b"\0" + data
    return hmac.digest(key.strip().encode(), message, "sha256")


def key_id(key):
    return sign(key, "key-id", b"")[:8].hex()


def thread_tag(key, thread_id):
    return sign(key, "thread", thread_id.encode())[:16]


def numbers(values):
    return b"".join(value.to_bytes(8, "big", signed=True) for value in values)


def block(table, rows):
    data = numbers([len(rows)])
    for name, kind in COLUMNS[table]:
        cells = [row[name] for row in rows]
        if kind:
            cells = [cell.encode() if kind == "text" and cell else cell for cell in cells]
            data += numbers(-1 if cell is None else len(cell) for cell in cells)
            data += b"".join(filter(None, cells))
        else:
            data += numbers(cells)
    return data


def record_hash(key, rows):
    return sign(key, "record", b"".join(block(table, rows[table]) for table in RECORD_TABLES))


def signature(key, tombstone):
    return sign(key, "tombstone", block("erasures", [tombstone]))


def failed_checks(key, tables, heads):
    """The numbers of the page's checks that fail. Each table's rows are in primary key order."""
    tombstones = [one for one in tables["erasures"] if one["signature"] == signature(key, one)]
    threads = {one["thread_key"]: one for one in tables["threads"]}
    records = {(one["thread_key"], one["sequence"]): one for one in tables["compactions"]}
    parts = defaultdict(lambda: defaultdict(list))
    for table in RECORD_TABLES[1:]:
        for row in tables[table]:
            parts[row["thread_key"], row["sequence"]][table].append(row)
    owned = {place: one for place, one in records.items() if place[0] in threads}
    for place in owned:
        parts[place]["threads"] = [threads[place[0]]]

    def follows(thread_key, sequence):
        before = {"hash": bytes(32)} if sequence == 1 else records.get((thread_key, sequence - 1))
        return before and before["hash"] == records[thread_key, sequence]["previous_hash"]

    def accounted_for(head):
        name, chain_id = head["thread_id"], bytes.fromhex(head["chain_id"])
        link = (head["sequence"], bytes.fromhex(head["hash"]))
        return any(
            (threads[thread_key]["thread_id"], threads[thread_key]["chain_id"]) == (name, chain_id)
            and (sequence, one["hash"]) == link
            for (thread_key, sequence), one in owned.items()
        ) or any(
            (one["thread_tag"], one["chain_id"]) == (thread_tag(key, name), chain_id)
            and (one["sequence"] > link[0] or (one["sequence"], one["head_hash"]) == link)
            for one in tombstones
        )

    passed = {
        1: tables["keys"] == [{"key_id": key_id(key)}],
        2: all(
            (one["chain_version"], one["hash"]) == (1, record_hash(key, parts[place]))
            for place, one in owned.items()
        ),
        3: all(follows(*place) for place in records),
        4: parts.keys() == records.keys() and threads.keys() == {place[0] for place in records},
        5: tombstones == tables["erasures"],
        6: {one["chain_id"] for one in tombstones}.isdisjoint(
            one["chain_id"] for one in threads.values()
        ),
        7: all(map(accounted_for, heads)),
    }
    return [number for number, ok in passed.items() if not ok]
