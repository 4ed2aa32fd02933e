import json
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from contextsage.analysis.folding.fold import TextFolder
from contextsage.analysis.text.severity import find_error_lines
from contextsage.analysis.types import Policy
from tests.analysis.folding.texts import entry, functions, orders_json, routine, word

FOLDERS = st.sampled_from([TextFolder(policy) for policy in Policy])
FRAGMENTS = st.sampled_from(
    [
        *["\n", "\r\n", "\r", " ", "\t", "\ufeff", "\ud800", "İ", "\x1b[31m", "Aa0" * 100],
        *[
            "```",
            "```py\n",
            "\n```\n",
            "[",
            "]",
            "{",
            "}",
            '"',
            ",",
            "|",
            "a,b,c\n",
            "1,2,3\n" * 12,
        ],
        *["ERROR boom\n", "\tat a.B.c(B.java:1)\n", '"error": "x"', "Never do that.\n"],
        *["\n".join(routine(12)), orders_json(12), functions(9), "step 1 of 9\n" * 12],
    ]
)
TEXTS = st.lists(FRAGMENTS | st.text(max_size=8), max_size=12).map("".join)
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | FRAGMENTS
    | st.text(max_size=8)
)
KEYS = st.sampled_from(["id", "error", "level", "_omitted", ""]) | st.text(max_size=3)


def long_lists(items):
    return st.builds(
        lambda some, times: some * times, st.lists(items, max_size=14), st.integers(1, 4)
    )


VALUES = st.recursive(
    SCALARS, lambda inner: long_lists(inner) | st.dictionaries(KEYS, inner, max_size=4)
)
RECORDS = long_lists(st.fixed_dictionaries({"id": st.integers()}, optional={"note": SCALARS}))


def refuse(constant):
    raise ValueError(constant)


@settings(max_examples=200)
@given(FOLDERS, TEXTS)
def test_units_cover_the_text_and_give_the_folded_text_which_is_never_longer(folder, text):
    folded = folder.fold(text)
    edges = [0, *(unit.end for unit in folded.units)]
    assert [(unit.start, unit.end) for unit in folded.units] == list(pairwise(edges))
    assert edges == sorted(set(edges))
    assert edges[-1] == len(text)
    assert folded.text == "".join(
        text[unit.start : unit.end] if unit.replacement is None else unit.replacement
        for unit in folded.units
    )
    assert len(folded.text) <= len(text)


@settings(max_examples=150)
@given(FOLDERS, VALUES | RECORDS, st.sampled_from([None, 0, 2, "\t"]), st.booleans())
def test_json_stays_valid(folder, value, indent, escaped):
    text = json.dumps({"result": value}, indent=indent, ensure_ascii=escaped)
    assert list(json.loads(folder.fold(text).text, parse_constant=refuse)) == ["result"]


@given(FOLDERS, st.lists(st.integers(0, 30), min_size=10, max_size=150), st.integers(1, 4))
def test_no_record_is_lost_from_the_count(folder, totals, times):
    records = [{"status": "queued", "total": total} for total in totals] * times
    kept = json.loads(folder.fold(json.dumps(records)).text)
    assert sum(one.get("_omitted", one.get("_count", 1)) for one in kept) == len(records)


@given(
    FOLDERS,
    st.lists(st.tuples(st.sampled_from(["INFO", "INFO", "ERROR"]), st.integers(0, 20)), min_size=9),
)
def test_a_log_keeps_the_first_line_of_each_error_and_counts_every_line(folder, events):
    lines = [
        entry(at, f"request {at} went to {word(host)}", level)
        for at, (level, host) in enumerate(events * 3)
    ]
    kept = folder.fold("\n".join(lines)).text.split("\n")
    whole = [line for line in kept if not line.startswith("[+")]
    omitted = sum(int(line[2:].split()[0]) for line in kept if line.startswith("[+"))
    assert whole == [line for line in lines if line in whole]
    assert len(whole) + omitted == len(lines)
    assert all(lines[events.index(event)] in whole for event in events if event[0] == "ERROR")


@given(FOLDERS, TEXTS, st.integers(0, 600))
def test_shortening_meets_its_limit(folder, text, limit):
    shortened = folder.shorten(text, limit)
    assert len(shortened) <= limit
    assert shortened == text or len(text) > limit


@settings(max_examples=200)
@given(TEXTS)
def test_error_spans_are_in_order_apart_and_inside_the_text(text):
    previous = 0
    for start, end in find_error_lines(text):
        assert previous <= start < end <= len(text)
        previous = end
