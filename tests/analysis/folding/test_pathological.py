"""Texts on which a pattern that backtracks, or a quadratic loop, would hang the test."""

import json

import pytest

from contextsage.analysis.folding.fold import TextFolder
from contextsage.analysis.text.severity import find_error_lines
from tests.analysis.folding.texts import entry, fenced, routine, word

SIZE = 150_000
FOLDER = TextFolder("maximum_compression")
LAST_ERROR = entry(0, "payment failed for TX-991", "ERROR")
RUNS = [
    *"a0 \t,|\"'{[(-=*`/.\x1b",
    *["a.", "0.", "0:", "a ", "a=", "a0", "a  ", "a,", "./", "Aa0", "\\n", "'a", "GET /", "code "],
    *["[1,", '{"a":', "error ", "  at a", "SELECT ", "select a ", "curl ", "f("],
]
LINES = ["", "INFO a", "INFO a\nb", "```", "```py", "[", '{"a":1}', "a,b", "a" * 61, "\tat a(b)"]
PLACES = {
    "alone": lambda run: run,
    "in an error": lambda run: f"10:00:00 ERROR job J-1 {run}\n10:00:01 ERROR job J-2 {run}\nINFO",
    "in an entry": lambda run: f"10:00:00 web cron: sent {run}\nINFO a\nINFO b",
    "in a frame": lambda run: f"INFO a\nINFO b\nINFO c\n\tat a(b) {run}",
    "in code": lambda run: f"import os\n{run}",
    "in a header": lambda run: f'a,"b",{run}\n1,2,3\n4,5,6',
    "in a line": lambda run: f"a {run}\n" + "a b 1\n" * 12,
    "in a cell": lambda run: f"a|b|c\n1|2|{run}\n" + "".join(f"{at}|2|3\n" for at in range(12)),
    "in a record": lambda run: json.dumps([{"note": run}, *({"note": f"n{n}"} for n in range(12))]),
}
CROWDS = {
    "templates": lambda at: entry(at, f"sent {word(at)} to {word(at // 7)} by mail") + "\n",
    "errors": lambda at: entry(at, f"lost {word(at // 2)} in J-{at}", "ERROR") + "\n",
    "logs": lambda at: "\n".join([*routine(3), f"Then we saw {word(at)}.\n"]),
    "fields": lambda at: json.dumps({"a": 1, "b": 2, word(at): at}) + ",",
    "tables": lambda at: f"a,b,c\n1,2,3\n4,5,{at}\n\n",
}


def assert_is_read_to_its_end(text):
    text = f"{text}\n\nThat is all of it.\n{LAST_ERROR}"
    assert FOLDER.fold(text).text.endswith(LAST_ERROR)
    *_, (start, end) = find_error_lines(text)
    assert text[start:end] == LAST_ERROR


@pytest.mark.parametrize("run", RUNS)
def test_a_long_run_in_each_place(run):
    for place in PLACES.values():
        assert_is_read_to_its_end(place(run * (SIZE // len(run))))


@pytest.mark.parametrize("run", ['{"', "{error}", "\x1b[0", "data:a;base64,"])
def test_a_long_run_of_openings(run):
    assert_is_read_to_its_end(run * (SIZE // len(run)))


@pytest.mark.parametrize("run", ["a", "0", " ", "不", "error 1\n", '[{"error": "x"},'])
def test_a_long_run_is_shortened(run):
    assert FOLDER.shorten(f"{run * (SIZE // len(run))}\n{LAST_ERROR}", 900).endswith(LAST_ERROR)


@pytest.mark.parametrize("line", LINES)
def test_very_many_lines(line):
    assert_is_read_to_its_end(f"{line}\n" * (SIZE // (len(line) + 1)))


@pytest.mark.parametrize("name", CROWDS)
def test_very_many_different_things(name):
    assert_is_read_to_its_end("".join(map(CROWDS[name], range(6_000))))


@pytest.mark.parametrize(("language", "line"), [("javascript", "/*\n"), ("java", "a <\n")])
def test_a_listing_that_no_grammar_can_recover_from_is_left_as_written(language, line):
    text = fenced(language, line * (SIZE // len(line)))
    assert FOLDER.fold(text).text == text
