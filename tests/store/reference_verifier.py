"""A verifier written from docs/chain.md, which shares no code with the package.

It reads format 1's lists of columns from that page, so the page cannot drift from the format.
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
TYPES = {int: 1, str: 2, bytes: 3}
OWN_HASH = {"compactions": "hash", "erasures": "signature"}


def sign(key, domain, data):
    message = b"contextsage/1/" + domain.encode() + b"\0" + data
    return hmac.digest(key.strip().encode(), message, "sha256")


def key_id(key):
    return sign(key, "key-id", b"")[:8].hex()


def thread_tag(key, thread_id):
    return sign(key, "thread", thread_id.encode())[:16]


def numbers(values):
    return b"".join(value.to_bytes(8, "big", signed=True) for value in values)


def first_block(table, rows):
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


def name_of(text):
    return numbers([len(text.encode())]) + text.encode()


def hashed_columns(table, rows):
    """The columns with a value, apart from a row's own hash and a part's link to its record."""
    left_out = {"thread_key", "sequence"}
    if table in ("threads", *OWN_HASH):
        left_out = {OWN_HASH.get(table)}
    return {name for row in rows for name in row if row[name] is not None} - left_out


def second_block(table, rows):
    names = sorted(hashed_columns(table, rows))
    data = name_of(f"contextsage_{table}") + numbers([len(rows), len(names)])
    for name in names:
        nulls = [index for index, row in enumerate(rows) if row[name] is None]
        values = [row[name] for row in rows if row[name] is not None]
        [kind] = {type(value) for value in values}
        data += name_of(name) + numbers([len(nulls), *nulls, TYPES[kind]])
        if kind is int:
            data += numbers(values)
        else:
            values = [value.encode() if kind is str else value for value in values]
            data += numbers(map(len, values)) + b"".join(values)
    return data


def keyed_hash(key, domain, version, rows, first_tables):
    """The hash of each table's rows in a format, or None if the format has none for them."""
    filled = sorted(table for table in rows if rows[table])
    if version == 2:
        return sign(key, f"{domain}-2", b"".join(second_block(one, rows[one]) for one in filled))
    if version == 1 and all(
        table in first_tables and hashed_columns(table, rows[table]) <= dict(COLUMNS[table]).keys()
        for table in filled
    ):
        return sign(key, domain, b"".join(first_block(one, rows[one]) for one in first_tables))
    return None


def record_hash(key, rows):
    return keyed_hash(key, "record", rows["compactions"][0]["chain_version"], rows, RECORD_TABLES)


def signature(key, tombstone):
    rows = {"erasures": [tombstone]}
    return keyed_hash(key, "tombstone", tombstone["chain_version"], rows, ["erasures"])


def rotation_signature(key, row):
    fields = (row[name] for name in ("number", "old_key_id", "key_id", "rotated_at"))
    return sign(key, "rotation", " ".join(map(str, fields)).encode())


def failed_checks(key, tables, heads, old_keys=()):
    """The numbers of the page's checks that fail. Each table's rows are in primary key order."""
    keys = {key_id(one): one for one in (*old_keys, key)}
    rotations, seals = tables.get("rotations", []), tables.get("seals", [])

    def key_of(row):
        return keys.get(row["key_id"], key)

    def is_sealed(its_hash):
        seal = {"hash": its_hash, "key_id": key_id(key), "signature": sign(key, "seal", its_hash)}
        return seal in seals

    signed = [one for one in tables["erasures"] if one["signature"] == signature(key_of(one), one)]
    tombstones = [one for one in signed if key_of(one) == key or is_sealed(one["signature"])]
    last_under_an_old_key = {
        one["thread_key"]: one["hash"] for one in tables["compactions"] if key_of(one) != key
    }
    threads = {one["thread_key"]: one for one in tables["threads"]}
    records = {(one["thread_key"], one["sequence"]): one for one in tables["compactions"]}
    parts = defaultdict(lambda: defaultdict(list))
    for table, rows in tables.items():
        for row in rows:
            if {"thread_key", "sequence"} <= row.keys():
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
            (one["thread_tag"], one["chain_id"]) == (thread_tag(key_of(one), name), chain_id)
            and (one["sequence"] > link[0] or (one["sequence"], one["head_hash"]) == link)
            for one in tombstones
        )

    passed = {
        1: tables["keys"] == [{"key_id": key_id(key)}],
        2: all(
            one["hash"] == record_hash(key_of(one), parts[place]) for place, one in owned.items()
        ),
        3: all(follows(*place) for place in records),
        4: parts.keys() == records.keys() and threads.keys() == {place[0] for place in records},
        5: tombstones == tables["erasures"],
        6: {one["chain_id"] for one in tombstones}.isdisjoint(
            one["chain_id"] for one in threads.values()
        ),
        7: all(map(accounted_for, heads)),
        8: all(map(is_sealed, last_under_an_old_key.values())),
        9: all(
            one["number"] == number
            and one["signature"] == rotation_signature(key_of(one), one)
            and is_sealed(one["signature"])
            for number, one in enumerate(rotations, 1)
        )
        and all(
            one["key_id"] in keys and one["signature"] == sign(key_of(one), "seal", one["hash"])
            for one in seals
        ),
    }
    return [number for number, ok in passed.items() if not ok]
