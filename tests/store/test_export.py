"""JSON Lines, CSV and PROV-JSON."""

import csv
import io
import json
import sys
from datetime import timedelta
from urllib.parse import unquote

import pytest
from prov.model import ProvActivity, ProvDerivation, ProvDocument, ProvUsage

from contextsage import ConfigurationError, ProvenanceStore
from contextsage.records import Compaction
from tests.store.builders import AUTHORSHIP, KEY, START, entry, exported, fact_id, record, source


def json_records(store, **filters):
    lines = exported(store, **filters).splitlines()
    return {one.summary_id: one for one in map(Compaction.model_validate_json, lines)}


def csv_rows(store, **filters):
    return list(csv.DictReader(io.StringIO(exported(store, "csv", **filters), newline="")))


def prov_document(store, **filters):
    return ProvDocument.deserialize(content=exported(store, "prov", **filters))


def number(literal):
    return int(literal["$"])


def test_json_lines_hold_each_record_whole(filled):
    record(filled, entry("retry\N{LINE SEPARATOR}\x1b", step=3, sources=[], facts=[]))
    found = json_records(filled)

    assert filled.export(io.StringIO()) == len(found) == 7
    assert found["t-s3"].superseded
    for summary_id, one in found.items():
        facts = tuple(filled.facts(summary_id))
        assert one == filled.compaction(summary_id).model_copy(update={"facts": facts})


def test_the_filters_choose_the_same_records_in_each_format(filled):
    record(filled, entry("v-s1", "v", generation=9, validation_status="failed_unrecovered"))
    whole = json_records(filled)
    cases = [
        ({"thread_id": "u", "since": START + timedelta(days=2)}, {"u-s2", "u-s3"}),
        ({"until": START + timedelta(days=2), "unsourced": True}, {"t-s1", "u-s1"}),
        ({"failed": True}, {"v-s1"}),
        ({"flagged": True, "since": START + timedelta(days=3)}, {"t-s3", "u-s3"}),
        ({"thread_id": "unknown"}, set()),
    ]
    for filters, expected in cases:
        assert json_records(filled, **filters) == {name: whole[name] for name in expected}
        assert {row["summary_id"] for row in csv_rows(filled, **filters)} == expected
        assert len(list(prov_document(filled, **filters).get_records(ProvActivity))) == len(
            expected
        )


def test_csv_has_a_row_for_each_record(filled):
    row = csv_rows(filled, thread_id="t")[1]

    assert (row["generation"], row["created_at"]) == ("2", "2025-01-03T00:00:00Z")
    assert (json.loads(row["parent_ids"]), row["trace_id"]) == (["t-s1"], "")
    assert (row["finding_count"], "findings" in row) == ("2", False)
    assert json.loads(row["labels"]) == {"tenant": "acme", "user": "user of t"}
    assert {name: row[name] for name in AUTHORSHIP} == {
        name: str(value) for name, value in AUTHORSHIP.items()
    }


def test_csv_cells_stay_text_in_a_spreadsheet():
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1", "'quoted"]
    converted = ["007", "123456789012", "12e45", "1.50", "3/4", "MAR-1", "50%", "$5", "TRUE"]
    plain = ["42", "ORD-1", 'a,"b"\nc', "会话", "5f0c3a52-9a0e-4a5b-8f6d-1c2b3a4d5e6f"]
    with ProvenanceStore(":memory:", key=KEY) as store:
        record(store, *(entry(name, name, model=name) for name in (*formulas, *converted, *plain)))
        rows = csv_rows(store)

    expected = {*(f"'{name}" for name in (*formulas, *converted)), *plain}
    assert {row["thread_id"] for row in rows} == {row["summary_id"] for row in rows} == expected
    assert {row["model"] for row in rows} == expected


def test_prov_links_a_summary_to_the_first_messages_through_earlier_summaries(filled):
    document = prov_document(filled, thread_id="t")
    derived_from = {}
    for derivation in document.get_records(ProvDerivation):
        made, used, *_ = (str(name).split("/")[2] for name in derivation.args[:2])
        derived_from.setdefault(made, set()).add(used)

    assert derived_from["t-s3"] == {"t-s2", "t-m6", "t-m7"}
    assert derived_from["t-s1"] == {"t-m2", "t-m3"}
    usages = list(document.get_records(ProvUsage))
    entities = {usage.args[1] for usage in usages}
    assert (len(usages), len(entities)) == (8, 8)
    names = json.loads(document.serialize())["entity"]
    assert sum(name.startswith("cs:message/t/t-s2/") for name in names) == 1


def test_prov_has_each_finding_at_its_place_in_its_summary_and_says_who_wrote_that(filled):
    document = json.loads(prov_document(filled, thread_id="t").serialize())
    places = {
        one["prov:influencee"]: (one["prov:influencer"].split("/")[2], number(one["cs:start"]))
        for one in document["wasInfluencedBy"].values()
        if "cs:start" in one
    }
    value, claim = (f"cs:finding/t/t-s2/{n}" for n in range(2))

    assert (len(places), places[value], places[claim]) == (6, ("t-s2", 50), ("t-s2", 60))
    assert document["entity"][value]["cs:fact_id"] == fact_id("FAKE-702").hex()
    assert document["entity"][claim] == {"cs:kind": "claim", "cs:checker": "judge"}
    activity = document["activity"]["cs:compaction/t/t-s2"]
    assert (activity["cs:label/user"], activity["cs:model"]) == ("user of t", "writer-1")
    assert {f"cs:{name}" for name in (*AUTHORSHIP, "finding_count")} <= activity.keys()


def test_prov_takes_awkward_labels(empty):
    labels = {"a b/c:d#é": "会话", " ": "", "end.": "=1", "prov:type": "x"}
    record(empty, entry("s", labels=labels))

    [activity] = prov_document(empty).get_records(ProvActivity)
    assert labels == {
        unquote(name.localpart.removeprefix("label/")): value
        for name, value in activity.attributes
        if name.localpart.startswith("label/")
    }


def test_prov_takes_awkward_and_missing_ids(empty):
    sources = [source(0, None), source(1, None), source(2, "a b/c:d#é")]
    record(empty, entry("s:1", "thread one/会话", sources=sources))

    assert len({usage.args[1] for usage in prov_document(empty).get_records(ProvUsage)}) == 3


def test_prov_without_its_library_names_the_extra(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "prov.model", None)
    with pytest.raises(ConfigurationError, match="`prov` extra"):
        exported(store, "prov")


def test_a_failing_file_is_not_blamed_on_the_store(filled):
    class ClosedPipe(io.StringIO):
        def write(self, _):
            raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        filled.export(ClosedPipe())
    assert filled.forget("t").records == 3


def test_an_export_is_one_snapshot_and_holds_up_no_writer(filled):
    class Busy(io.StringIO):
        def write(self, line):
            record(filled, entry(f"meanwhile-{self.tell()}"), entry(f"too-{self.tell()}", "u"))
            return super().write(line)

    assert filled.export(Busy()) == 6
    assert filled.verify().records == 18
