"""docs/schema.md and docs/chain.md agree with the code."""

import json
import re
import shutil

import pytest

from contextsage.fingerprints import Fingerprinter
from contextsage.store import chain, codes, tables
from tests.store import reference_verifier as reference
from tests.store import schema_page
from tests.store.builders import KEY, all_rows, edit, editing, generations, record
from tests.store.freeze import FROZEN

T = f"thread_key = {codes.id_key('t')}"
ERASED_CHAIN = "SELECT chain_id FROM contextsage_erasures"


def code_block(page, language):
    return re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1]


def failed_checks(url, heads):
    rows = {name.removeprefix(tables.PREFIX): found for name, found in all_rows(url).items()}
    return reference.failed_checks(KEY, rows, heads)


def without_record(sequence):
    where = f"WHERE {T} AND sequence = {sequence}"
    return [f"DELETE FROM {one.name} {where}" for one in (tables.compactions, *tables.PARTS)]


def test_the_schema_page_shows_the_tables_of_the_code():
    page = schema_page.PAGE.read_text(encoding="utf-8")
    assert page == schema_page.up_to_date_page(), "run: python -m tests.store.schema_page"


def test_the_schema_pages_query_runs(filled, database_url):
    query = code_block(schema_page.PAGE.read_text(encoding="utf-8"), "sql")
    with editing(database_url) as connection:
        assert connection.exec_driver_sql(query).all() == [("t", 3), ("u", 3)]


def test_both_implementations_give_the_pages_test_vectors():
    rows = {
        table: [
            {
                name: bytes.fromhex(cell) if kind == "bytes" and cell else cell
                for (name, kind), cell in zip(reference.COLUMNS[table], row, strict=True)
            }
            for row in listed
        ]
        for table, listed in json.loads(code_block(reference.PAGE, "json")).items()
    }
    key = re.search(r"With the key `(.*)`", reference.PAGE)[1]
    key_id, *hashes = re.findall(r"\| `([0-9a-f]{16,})` \|", reference.PAGE)
    record_hash, thread_tag, signature = map(bytes.fromhex, hashes)
    [thread], [compaction], *parts, [tombstone] = rows.values()
    columns = [list(zip(*(row.values() for row in part), strict=True)) for part in parts]
    signer, name = Fingerprinter(key), thread["thread_id"]

    assert key_id == reference.key_id(key) == signer.key_id
    assert record_hash == reference.record_hash(key, rows)
    assert record_hash == chain.record_hash(signer, thread, compaction, columns)
    assert thread_tag == reference.thread_tag(key, name) == chain.thread_tag(signer, name)
    assert signature == reference.signature(key, tombstone)
    assert signature == chain.tombstone_signature(signer, tombstone)
    assert thread["thread_key"] == codes.id_key(name)


def test_the_pages_verifier_accepts_the_frozen_store():
    shutil.copy(FROZEN / "0001" / "store.sqlite3", "store.db")
    heads = map(json.loads, (FROZEN / "0001" / "heads.jsonl").read_text().splitlines())

    assert failed_checks("sqlite:///store.db", heads) == []


def test_the_pages_verifier_accepts_what_is_written_today(filled, database_url):
    heads = [head.model_dump() for head in filled.heads()]
    filled.forget("u")
    record(filled, *generations("u", 1))

    assert failed_checks(database_url, heads) == []


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("statements", "checks"),
    [
        (["UPDATE contextsage_keys SET key_id = 'other'"], [1]),
        ([f"UPDATE contextsage_mentions SET span_end = 99 WHERE {T}"], [2]),
        (without_record(2), [3]),
        (["INSERT INTO contextsage_mentions VALUES (1, 1, 0, 0, 0, 5)"], [4]),
        (["UPDATE contextsage_erasures SET sequence = 9"], [5, 7]),
        ([f"UPDATE contextsage_threads SET chain_id = ({ERASED_CHAIN})"], [2, 6, 7]),
        (without_record(3), [7]),
    ],
)
def test_each_check_of_the_page_finds_an_edit_that_verify_finds_too(
    filled, database_url, statements, checks
):
    heads = filled.heads()
    filled.forget("u")
    edit(database_url, *statements)

    assert failed_checks(database_url, [head.model_dump() for head in heads]) == checks
    assert not filled.verify(heads=heads).ok
