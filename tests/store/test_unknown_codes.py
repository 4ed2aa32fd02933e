"""A code that a later release wrote is shown as unrecognized, and hides nothing."""

import copy
import csv
import json
import pickle

import pytest

from contextsage import Compaction, Role, StoreError, TriggerReason
from contextsage.store.db import codes
from contextsage.store.internal import RecordLog
from tests.store.builders import edit, entry, everything_read, exported, record, summary_ids

SECOND = f"thread_key = {codes.id_key('t')} AND sequence = 2"
UNKNOWN = "unrecognized_77"
OF_A_RECORD = ["location", "kind", "trigger_reason", "validation_status", "recovery_status"]
OF_A_RECORD += ["checker", "checker_status"]


def change(url, table, column, value):
    edit(url, f"UPDATE contextsage_{table} SET {column} = {value} WHERE {SECOND}")


def json_lines(store):
    lines = exported(store, thread_id="t").splitlines()
    return [Compaction.model_validate_json(line) for line in lines]


@pytest.mark.parametrize("column", OF_A_RECORD)
def test_a_record_with_an_unknown_code_is_read_whole(filled, database_url, column):
    before = filled.history("t")
    change(database_url, "compactions", column, 77)
    first, second, third = filled.history("t")
    value = getattr(second, column)

    assert (value, value.is_recognized) == (UNKNOWN, False)
    assert isinstance(value, type(getattr(first, column)))
    assert [first, second, third] == [
        before[0],
        before[1].model_copy(update={column: value}),
        before[2],
    ]
    assert getattr(RecordLog(filled).records("t")[1], column) == UNKNOWN
    assert getattr(json_lines(filled)[1], column) == UNKNOWN
    rows = csv.DictReader(exported(filled, "csv", thread_id="t").splitlines())
    assert [row[column] == UNKNOWN for row in rows] == [False, True, False]
    assert [one.summary_id for one in everything_read(filled)["verify"].problems] == ["t-s2"]


def test_an_unknown_role_is_shown_wherever_its_message_is(filled, database_url):
    change(database_url, "sources", "role", 77)

    assert {one.role for one in filled.compaction("t-s2").sources} == {UNKNOWN}
    assert [one.role for one in filled.lineage("t-s3")][1:5] == ["tool", UNKNOWN, UNKNOWN, "user"]
    assert [one.role for one in filled.trace("TX-992", "t")[0].mentions] == ["tool", UNKNOWN]
    assert [one.role for one in filled.facts("t-s2")[1].mentions] == ["tool", UNKNOWN]
    assert UNKNOWN in exported(filled, "prov")
    assert not filled.verify().ok


@pytest.mark.parametrize("column", ["kind", "disposition"])
def test_a_fact_with_an_unknown_code_is_listed_and_traced(filled, database_url, column):
    change(database_url, "facts", column, 77)
    [trace] = filled.trace("TX-992", "t")

    assert [getattr(one, column) for one in filled.facts("t-s2")] == [UNKNOWN] * 3
    assert (trace.kind if column == "kind" else trace.fates[0].disposition) == UNKNOWN
    assert UNKNOWN in exported(filled, "prov")
    assert not filled.verify().ok


@pytest.mark.parametrize("column", ["kind", "checker"])
def test_a_finding_with_an_unknown_code_is_listed_and_exported(filled, database_url, column):
    change(database_url, "findings", column, 77)

    assert [getattr(one, column) for one in filled.findings("t")][2:4] == [UNKNOWN] * 2
    assert list(json_lines(filled)[1].findings) == filled.findings("t")[2:4]
    assert UNKNOWN in exported(filled, "prov")


def test_no_selection_leaves_out_what_it_cannot_judge(filled, database_url):
    ordinary = filled.facts("t-s2")[1].fact_id
    assert ordinary not in exported(filled, "prov", thread_id="t")
    change(database_url, "facts", "disposition", 77)
    change(database_url, "compactions", "validation_status", 77)

    assert ordinary in [one.fact_id for one in filled.compaction("t-s2").facts]
    assert ordinary in exported(filled, "prov", thread_id="t")
    assert summary_ids(filled.history("t", failed=True)) == ["t-s2"]


def test_each_unknown_limit_is_named_beside_the_known_ones(filled, database_url):
    change(database_url, "compactions", "skipped", 2 + 2**20 + 2**30)

    limits = ["json_depth", f"unrecognized_{2**20}", f"unrecognized_{2**30}"]
    assert list(filled.history("t")[1].skipped) == limits
    assert json.loads(exported(filled, thread_id="t").splitlines()[1])["skipped"] == limits
    assert not filled.verify().ok


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("column", "value"),
    [("kind", "'fold'"), ("kind", 2.5), ("location", "x'00'"), ("skipped", "'a'"), ("skipped", -1)],
)
def test_a_value_that_is_no_code_is_reported_as_damage(filled, database_url, column, value):
    change(database_url, "compactions", column, value)

    with pytest.raises(StoreError, match="damaged; run `contextsage verify`"):
        filled.history("t")


def test_an_unrecognized_value_is_no_member_and_survives_copying():
    value = TriggerReason.unrecognized(77)

    assert value not in list(TriggerReason)
    assert TriggerReason.UNKNOWN.is_recognized
    for same in (pickle.loads(pickle.dumps(value)), copy.deepcopy(value), TriggerReason(UNKNOWN)):
        assert (type(same), same.value, hash(same)) == (TriggerReason, UNKNOWN, hash(value))
    assert pickle.loads(pickle.dumps(Role.USER)) is Role.USER
    with pytest.raises(ValueError, match="not a valid Role"):
        Role("unrecognized")


@pytest.mark.parametrize("fields", [{"kind": UNKNOWN}, {"skipped": [UNKNOWN]}], ids=str)
def test_an_unrecognized_value_is_never_written(empty, fields):
    with pytest.raises(StoreError, match=r"unrecognized .* cannot be stored"):
        record(empty, entry("s", **fields))
