import re

import pytest

from contextsage import Parsed, Parser
from contextsage.analysis.folding.fold import TextFolder
from contextsage.errors import ConfigurationError
from tests.analysis.folding.texts import fenced, fold, kinds, routine

READINGS = "OBX|1|glucose|high\nOBX|2|sodium|normal"


class Recording:
    """Answers as it is told to, and remembers what it was given."""

    def __init__(self, answer):
        self.answer, self.texts = answer, []

    def parse(self, text):
        self.texts.append(text)
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


@pytest.mark.parametrize("pattern", [r"^OBX\|", re.compile(r"obx\|", re.IGNORECASE)])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_route_gets_the_whole_lines_that_its_pattern_touches(pattern, newline):
    parser = Recording(Parsed("2 readings", ["glucose"]))
    text = f"Results:\n{READINGS}\nThat is all.".replace("\n", newline)
    folded = fold(text, routes={pattern: parser})
    assert isinstance(parser, Parser)
    assert parser.texts == [READINGS.replace("\n", newline)]
    assert folded.text == "Results:\n2 readings\nThat is all.".replace("\n", newline)
    assert [unit.values for unit in folded.units if unit.kind == "custom"] == [("glucose",)]


def test_a_fence_route_gets_the_inside_of_its_fence_and_goes_before_a_grammar():
    parser = Recording(Parsed("a query"))
    text = f"{fenced('SQL', 'SELECT id FROM orders;')}\n{fenced('sh', 'ls -l')}"
    folded = fold(text, fence_routes={"sql": parser})
    assert parser.texts == ["SELECT id FROM orders;"]
    assert folded.text == text.replace("SELECT id FROM orders;", "a query")


def test_routes_go_before_the_built_in_folding_and_in_their_order():
    first, second = Recording(Parsed()), Recording(Parsed("short"))
    text = "\n".join(routine(50))
    folded = fold(text, routes={"batch": first, "INFO": second})
    assert (folded.text, kinds(folded), second.texts) == (text, ["custom"], [])


def test_a_longer_text_and_a_value_that_is_not_in_the_source_are_ignored():
    parser = Recording(Parsed("x" * 100, ["glucose", "potassium", ""]))
    folded = fold(READINGS, routes={"OBX": parser})
    assert (folded.text, folded.units[0].values) == (READINGS, ("glucose",))


@pytest.mark.parametrize(
    ("answer", "warnings"), [(None, 0), ("batch text", 1), (ValueError("batch 7 is bad"), 1)]
)
def test_a_parser_that_declines_or_fails_leaves_the_text_to_the_folding(answer, warnings, caplog):
    folded = fold("\n".join(routine(50)), routes={"INFO": Recording(answer)})
    assert kinds(folded) == ["log"]
    assert [record.name for record in caplog.records] == ["contextsage"] * warnings
    assert "batch" not in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {"routes": [("OBX", Recording(None))]},
        {"routes": {"(": Recording(None)}},
        {"routes": {re.compile(b"OBX"): Recording(None)}},
        {"routes": {"OBX": Recording}},
        {"routes": {"OBX": str.upper}},
        {"fence_routes": {"two words": Recording(None)}},
        {"fence_routes": {"hl7": None}},
    ],
)
def test_a_bad_route_is_refused(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        TextFolder(**options)


@pytest.mark.parametrize("fields", [{"text": 3}, {"values": "glucose"}, {"values": [3]}])
def test_a_bad_answer_is_refused(fields):
    with pytest.raises(ConfigurationError, match=next(iter(fields))):
        Parsed(**fields)
