"""docs/schema.md and docs/chain.md agree with the code."""

import json
import re
import shutil

import pytest

from contextsage import ProvenanceStore
from contextsage.formats.fingerprints import Fingerprinter
from contextsage.store.db import codes, tables
from contextsage.store.integrity import chain
from tests.store import reference_verifier as reference
from tests.store import schema_page
from tests.store.builders import KEY, all_rows, edit, editing, generations, record
from tests.store.freeze import FROZEN, OLD_KEY

T = f"thread_key = {codes.id_key('t')}"
ERASED_CHAIN = "SELECT chain_id FROM contextsage_erasures"


def code_block(page, language):
    return re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1]


def failed_checks(url, heads):
    rows = {name.removeprefix(tables.PREFIX): found for name, found in all_rows(url).items()}
    return reference.failed_checks(KEY, rows, heads, [OLD_KEY])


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


def vector_rows(version):
    first, second = map(json.loads, re.findall("```json\n(.*?)```", reference.PAGE, re.DOTALL))
    rows = {
        table: [
            {
                name: bytes.fromhex(cell) if kind == "bytes" and cell else cell
                for (name, kind), cell in zip(reference.COLUMNS[table], row, strict=True)
            }
            for row in listed
        ]
        for table, listed in first.items()
    }
    if version == 2:
        for row in second["findings"]:
            row["fact_id"] = row["fact_id"] and bytes.fromhex(row["fact_id"])
        for table, listed in second.items():
            rows[table] = [rows[table][0] | listed[0]] if table in rows else listed
    return rows


@pytest.mark.parametrize("version", chain.FORMATS)
def test_both_implementations_give_the_pages_test_vectors(version):
    rows = vector_rows(version)
    key = re.search(r"With the key `(.*)`", reference.PAGE)[1]

    def listed(name):
        found = re.findall(rf"\| {name} \| `([0-9a-f]+)` \|", reference.PAGE)
        return list(map(bytes.fromhex, found))

    [key_id], [thread_tag] = listed("Key ID"), listed("`thread_tag`")
    record_hash, signature = listed("`hash`")[version - 1], listed("`signature`")[version - 1]
    [tombstone], [thread], [compaction] = rows.pop("erasures"), rows["threads"], rows["compactions"]
    columns = {
        tables.PREFIX + table: {name: [row[name] for row in part] for name in part[0]}
        for table, part in rows.items()
        if part and table not in ("threads", "compactions")
    }
    signer, name = Fingerprinter(key), thread["thread_id"]

    assert key_id.hex() == reference.key_id(key) == signer.key_id
    assert record_hash == reference.record_hash(key, rows)
    assert record_hash == chain.hash_record(signer, thread, compaction, columns)
    assert thread_tag == reference.thread_tag(key, name) == chain.thread_tag(signer, name)
    assert signature == reference.signature(key, tombstone)
    assert signature == chain.sign_tombstone(signer, tombstone)
    assert thread["thread_key"] == codes.id_key(name)


@pytest.mark.parametrize("folder", sorted(FROZEN.iterdir()), ids=lambda folder: folder.name)
def test_the_pages_verifier_accepts_a_frozen_store_that_has_grown(folder):
    shutil.copy(folder / "store.sqlite3", "store.db")
    heads = map(json.loads, (folder / "heads.jsonl").read_text().splitlines())
    with ProvenanceStore("store.db", key=KEY, old_keys=[OLD_KEY]) as store:
        record(store, *generations("t", 4))

    assert failed_checks(f"sqlite:///{store.location}", heads) == []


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
        ([f"UPDATE contextsage_compactions SET model = NULL WHERE {T}"], [2]),
        ([f"UPDATE contextsage_compactions SET chain_version = 1 WHERE {T}"], [2]),
        ([f"DELETE FROM contextsage_findings WHERE {T} AND number = 1"], [2]),
        (without_record(2), [3]),
        (["INSERT INTO contextsage_mentions VALUES (1, 1, 0, 0, 0, 5, NULL)"], [4]),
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
