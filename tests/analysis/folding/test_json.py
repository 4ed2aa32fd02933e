import base64
import json
import random

import pytest

from tests.analysis.folding.texts import fold, kinds, orders, orders_json, routine, word


def folded_json(value, **options):
    return json.loads(fold(json.dumps(value, **options)).text)


def test_identical_records_become_one_counted_entry():
    check = {"check": "disk", "state": "healthy"}
    other = {"check": "disk", "state": "degraded"}
    document = {"region": "eu-west-1", "checks": [check] * 20 + [other] + [check] * 20}
    assert folded_json(document) == {
        "region": "eu-west-1",
        "checks": [{"_count": 40, "_each": check}, other],
    }


def test_plain_values_are_counted_only_in_runs():
    assert folded_json(["healthy"] * 9 + ["degraded"] + ["healthy"] * 9) == [
        {"_count": 9, "_each": "healthy"},
        "degraded",
        {"_count": 9, "_each": "healthy"},
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_long_array_keeps_its_ends_and_describes_the_rest(indent):
    records = orders(500)
    values = {"status": {"queued": 496}, "total": {"min": 20, "max": 28}}
    assert folded_json(records, indent=indent) == [
        *records[:3],
        records[-1],
        {"_omitted": 496, "_values": values},
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"status": "failed"},
        {"status": "held"},
        {"status": None},
        {"total": 90_000},
        {"total": -500.5},
        {"total": "n/a"},
        {"id": "legacy order"},
        {"note": "call first"},
        {"payment": {"error": {"code": 51}}},
    ],
    ids=str,
)
def test_an_outlier_stays(change):
    records = orders(500)
    records[250] |= change
    *kept, marker = folded_json(records)
    assert kept == [*records[:3], records[250], records[-1]]
    assert marker["_omitted"] == 495


def test_each_distinct_error_stays_however_many_there_are():
    records = orders(600)
    for at in range(100, 200):
        records[at]["status"] = f"failed at {word(at)}"
    kept = folded_json(records)
    assert all(record in kept for record in records[100:200])
    assert len(kept) < 150


def test_records_keyed_by_their_ids_fold_too():
    records = {record.pop("id"): record for record in orders(100)}
    records["ORD-1050"]["status"] = "failed"
    kept = folded_json(records)
    assert list(kept) == ["ORD-1000", "ORD-1001", "ORD-1002", "ORD-1050", "ORD-1099", "_omitted"]


def test_a_short_array_and_search_results_stay_as_they_are():
    results = [{"text": " ".join(map(word, range(at, at + 30)))} for at in range(60)]
    for text in (orders_json(39), json.dumps(results)):
        folded = fold(text)
        assert (folded.text, kinds(folded)) == (text, ["json"])


def test_numbers_and_letters_stay_as_they_were_written():
    record = '{"price": 19.90, "big": 1E+400, "name": "Zoë 東京", "half": "\\ud800"}'
    assert fold(f"[{', '.join([record] * 5)}]").text == f'[{{"_count": 5, "_each": {record}}}]'


def test_json_lines_fold_to_json_lines():
    records = orders(100)
    *kept, marker = map(json.loads, fold("\n".join(map(json.dumps, records))).text.split("\n"))
    assert (kept, marker["_omitted"]) == ([*records[:3], records[-1]], 96)


def test_what_is_whole_of_a_cut_off_array_folds():
    text = fold(orders_json(100)[:-30]).text
    assert '"_omitted": 95' in text
    assert text.endswith(orders_json(100)[-53:-30])


def test_a_log_in_a_string_folds():
    folded = folded_json({"exit": 0, "stdout": "\n".join(routine(50))})
    assert folded == {"exit": 0, "stdout": f"{routine(1)[0]}\n[+49 similar at lines 2-50]"}


def test_base64_gives_way_to_its_length():
    data = base64.b64encode(random.Random(0).randbytes(900)).decode()
    document = {"file": data, "image": f"data:image/png;base64,{data}", "path": "/srv/A1" * 60}
    assert folded_json(document) == document | {
        "file": "[base64, 1200 characters]",
        "image": "[image/png data, 1200 characters]",
    }
