"""Long logs, tables and arrays take shortcuts, which must not change what is found."""

import json
import random
import re
import uuid

import pytest
from langchain_core.messages import AIMessage

from contextsage.analysis.analyzer import Analyzer
from contextsage.analysis.facts import bulk_values
from contextsage.analysis.passages import read_passages
from contextsage.analysis.scan.bulk import scan_lines
from contextsage.analysis.text.outline import Outline
from contextsage.analysis.text.secrets import find as secrets
from contextsage.analysis.text.severity import find_error_lines, find_outlined_error_lines
from tests.compacted import output

SEEDS = range(6)
NAMES = ["Ada Lindqvist", "Bo Tran", "Cy Okafor", "Di Marsh"]
WORDS = [
    *("INFO", "took", "GET", "/cart", "worker-#", "ORD-#####", "#.#.#.#", "$##.##", "##ms"),
    *("#,###", "%%%%%%%%-%%%%-%%%%-%%%%-" + "%" * 12),
    *("user=u###", "id=##", "src/v#/mod#.py:##", "2026-0#-1#T10:00:0#Z", '{"sku":"A###"},', "é###"),
    *("# errors", "status=#0#", "HTTP/1.1 #00", "failed", "\x1b[31mERROR\x1b[0m", "E/net: x", "\r"),
    *("password=hunter##", "card 4111 1111 1111 111#", "ghp_" + "a#" * 18, '"level":#0', "\t"),
    *("%" * 8, "req_" + "%" * 12, "1." + "%" * 9, "-" + "%" * 10),
]


def make_log(rng, lines=300):
    """Each line has one of a few forms, with other digits and other hexadecimal each time."""
    forms = [" ".join(rng.choices(WORDS, k=rng.randint(0, 5))) for _ in range(40)]
    alphabets = {"#": "0123456789", "%": "0123456789abcdef"}
    text = "\n".join(rng.choices(forms, k=lines))
    return re.sub("[#%]", lambda mark: rng.choice(alphabets[mark[0]]), text)


def make_rows(rng, size=120):
    return [
        {
            "order_id": f"ORD-{rng.randrange(1000, 1400)}",
            "name": f"{rng.choice(NAMES)} {rng.choice('ABCDEFGH')}",
            "email": f"u{rng.randrange(100, 300)}@example.com",
            "ref": str(uuid.UUID(int=rng.getrandbits(128))),
            "total": rng.choice(["", "17.5", f"{rng.randrange(1000, 1200)}.25"]),
            "at": f"2026-03-{rng.randint(10, 28)} 10:{rng.randint(10, 59)}:00",
            "note": rng.choice(["ok"] * 30 + ["payment failed"]),
        }
        for _ in range(size)
    ]


def as_csv(rows):
    return "\n".join(",".join(cells) for cells in [rows[0], *(row.values() for row in rows)])


def as_log(rows):
    return "\n".join(
        f"{r['at']} INFO order_id={r['order_id']} {r['ref']} {r['note']}" for r in rows
    )


def as_json(rows):
    """The filler makes it long enough to be read by forms."""
    return json.dumps([row | {"text": "so on " * 150} for row in rows])


def recorded(thread):
    """What the store has about each fact of the latest summary."""
    found = {}
    for fact in thread.store.facts(thread.history[0].id, limit=2_000):
        [trace] = thread.store.trace(fact.fact_id, thread.thread_id)
        places = [(one.ordinal, one.start, one.end) for one in trace.mentions]
        found[fact.fact_id] = fact.kind, fact.disposition, fact.must_keep, places
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_scanning_by_forms_finds_what_scanning_each_line_finds(seed):
    text = make_log(random.Random(seed))
    expected, start = {}, 0
    for line in text.split("\n"):
        found = scan_lines(Outline.of(line), 10**6)
        for (value, traits), at in zip(found.traits.items(), found.starts, strict=True):
            expected.setdefault(value, (start + at, traits.shape))
        start += len(line) + 1

    found = scan_lines(Outline.of(text).coarse, 10**6)

    shapes = [traits.shape for traits in found.traits.values()]
    assert dict(zip(found.traits, zip(found.starts, shapes, strict=True), strict=True)) == expected
    assert len(expected) > 100


@pytest.mark.parametrize("seed", SEEDS)
def test_an_outline_finds_the_same_errors_in_any_part_of_a_text(seed):
    text = make_log(rng := random.Random(seed))
    start, end = rng.randrange(500), len(text) - rng.randrange(500)

    found = list(find_outlined_error_lines(Outline.of(text).clip(start, end).coarse))

    assert found == list(find_error_lines(text, start, end))
    assert found


@pytest.mark.parametrize("seed", SEEDS)
def test_an_outline_finds_the_same_secrets(seed, monkeypatch):
    text = make_log(random.Random(seed))
    monkeypatch.setattr(secrets, "_SHORT_TEXT", 10**9)
    expected = secrets.find_secrets(text)
    monkeypatch.setattr(secrets, "_SHORT_TEXT", 0)
    monkeypatch.setattr(secrets, "_LONG_TEXT", 0)

    assert secrets.find_secrets(text) == expected
    assert expected


@pytest.mark.parametrize(("write", "kind"), [(as_csv, "table"), (as_log, "log"), (as_json, "json")])
def test_values_in_columns_are_recorded_like_any_other(compacted, monkeypatch, write, kind):
    rng = random.Random(0)
    first, second = make_rows(rng), make_rows(rng)
    summary = f"Look at {first[70]['ref']} and {second[90]['order_id']}."
    messages = [
        f"Check {first[80]['order_id']} for {first[60]['name']}.",
        *output(write(first)),
        *output(write([*second, *first[:30]])),
        AIMessage(f"It is {second[100]['ref']}, of {first[60]['name']}."),
    ]

    as_objects = recorded(compacted(*messages, summary=summary, fact_budget=0))
    monkeypatch.setattr(bulk_values, "MOST_LISTED", 3)
    thread = compacted(*messages, summary=summary, fact_budget=0)

    assert kind in thread.event.content_kinds
    assert recorded(thread) == as_objects
    assert thread.fact(first[70]["ref"]).disposition == "summarized"
    assert len(thread.trace(first[20]["ref"]).mentions) == 2
    assert thread.event.unsourced_facts == 0
    counted = thread.store.compaction(thread.history[0].id)
    assert counted.summarized_facts + counted.restated_facts + counted.dropped_facts == len(
        as_objects
    )
    assert thread.store.verify().ok


def test_the_last_value_of_a_long_table_is_traced_to_its_cell(compacted):
    rows = make_rows(random.Random(1), 2_500)
    text = as_csv(rows)

    origin = compacted(*output(text)).trace(rows[-1]["ref"]).origin

    assert text[origin.start : origin.end] == rows[-1]["ref"]


def test_a_secret_in_a_long_table_is_not_recorded(compacted, monkeypatch):
    monkeypatch.setattr(bulk_values, "MOST_LISTED", 3)
    rows = make_rows(random.Random(2))
    rows[100]["ref"] = "Tr0ub4dor2026"

    thread = compacted(*output(as_csv(rows)), "My password is Tr0ub4dor2026.")

    assert thread.trace(rows[99]["ref"])
    assert not thread.trace("Tr0ub4dor2026")


def test_the_limit_on_mentions_holds_for_columns(compacted, monkeypatch):
    monkeypatch.setattr(bulk_values, "MOST_LISTED", 3)
    monkeypatch.setattr("contextsage.analysis.facts.index.MAX_MENTIONS", 50)
    rows = [{"job_id": f"JOB-{5000 + number}", "state": "done"} for number in range(200)]

    thread = compacted(*output(as_csv(rows)))

    assert thread.event.skipped == ("mentions",)
    assert thread.trace("JOB-5040")
    assert not thread.trace("JOB-5060")


def test_rows_with_a_time_stay_a_table_however_far_they_are_from_its_header(compacted):
    # Only where the note is short does the time stand early enough for a log's.
    rows = [
        {"note": "x" * 70 * (n % 10 < 5), "at": f"2026-03-10 10:{n:02d}:00", "name": f"Row n{n}"}
        for n in range(60)
    ]

    thread = compacted(*output(as_csv(rows)))

    assert thread.event.content_kinds == ("table",)
    assert thread.trace("Row n57")


@pytest.mark.parametrize("divider", [",", ";", "\t", " | "])
def test_a_row_with_an_empty_cell_keeps_its_keys(compacted, divider):
    rows = [["id", "phone", "name"], ["C-1001", "", "Bo Tran"], ["C-1002", "5550101", "Di Marsh"]]

    thread = compacted(*output("\n".join(map(divider.join, rows))))

    assert "[id, name, phone] C-1001, Bo Tran, - | C-1002, Di Marsh, 5550101" in thread.text


@pytest.mark.parametrize("write", [as_csv, json.dumps])
@pytest.mark.parametrize("is_typed_first", [True, False])
def test_a_value_with_spaces_keeps_its_shape_in_bulk_output(compacted, write, is_typed_first):
    rows = [{"phone": f"+1 415 555 {1000 + n}", "order": f"{n + 100} EUR"} for n in range(300)]
    typed, result = ["Call +1 415 555 1070 about the 170 EUR."], output(write(rows))

    thread = compacted(*(typed + result if is_typed_first else result + typed))

    assert thread.fact("+1 415 555 1070").must_keep
    assert thread.fact("170 EUR").must_keep


def as_pairs(rows):
    return "\n".join(f"10:00:00 INFO {key}={row[key]}" for row in rows for key in row)


def as_pairs_in_cells(rows):
    return as_csv([{"v0": key, "info": f"{key}={row[key]}"} for row in rows for key in row])


@pytest.mark.parametrize("write", [as_csv, as_json, as_pairs, as_pairs_in_cells])
def test_a_label_keeps_the_digits_of_its_key(write):
    firsts = {"s3_key": 1000, "s4_key": 3000, "s40_key": 5000}
    rows = [{key: f"OBJ-{first + n}" for key, first in firsts.items()} for n in range(200)]

    facts = Analyzer().analyze(read_passages(output(write(rows)))).facts

    labels = {fact.text: fact.label for fact in facts}
    assert [labels[f"OBJ-{first + 77}"] for first in firsts.values()] == list(firsts)


def test_a_command_with_a_digit_in_its_name_begins_a_listing(compacted):
    script = "python3 -m venv .venv\npython3 tools/build.py --all\npython3 -m pytest -q"

    assert compacted(*output(script)).event.content_kinds == ("code",)


@pytest.mark.parametrize("size", [4, 40])
def test_the_header_is_found_below_a_title_and_without_its_spaces(compacted, size):
    rows = [f"ORD-{1000 + n},Row n{n},{n}.5,0" for n in range(size)]

    thread = compacted(
        *output("\n".join(["Open orders,,,", "What,,Costs,", "order_id ,name ,total,tax", *rows]))
    )

    assert "[order_id, name" in thread.text
    assert thread.trace("Row n3")


def test_the_first_row_of_a_table_without_a_header_labels_nothing(compacted):
    rows = [f"ORD-{1000 + n},u{100 + n}@example.com,{n}.5" for n in range(40)]

    thread = compacted(*output("\n".join(rows)))

    assert "u101@example.com" in thread.text
    assert "u100@example.com:" not in thread.text
    assert "[ORD-1000" not in thread.text
