import pytest

from contextsage.analysis.folding.fold import TextFolder
from contextsage.analysis.types import Policy
from contextsage.errors import ConfigurationError
from tests.analysis.folding.texts import entry, fenced, fold, functions, kinds, orders_json, routine

PARTS = {
    "log": "\n".join(routine(100)),
    "json": orders_json(100),
    "table": "\n".join(["id,status,total", *(f"{at},queued,20" for at in range(100))]),
    "code": fenced("python", functions(60)),
}


def test_each_part_of_a_mixed_message_folds_and_the_prose_stays():
    folded = fold("".join(f"Here is the {name}.\n{part}\n" for name, part in PARTS.items()))
    assert kinds(folded) == list(PARTS)
    assert all(unit.replacement for unit in folded.units if unit.kind != "text")
    assert all(f"Here is the {name}.\n" in folded.text for name in PARTS)


def test_json_inside_a_sentence_folds():
    text = fold(f"The call gave {orders_json(100)} and then ended [1].").text
    assert text == f"The call gave {fold(orders_json(100)).text} and then ended [1]."


@pytest.mark.parametrize("kind", PARTS)
def test_windows_line_ends_change_nothing_else(kind):
    text = f"Look:\n{PARTS[kind]}\nDone.\n"
    assert fold(text.replace("\n", "\r\n")).text == fold(text).text.replace("\n", "\r\n")


@pytest.mark.parametrize("part", [*PARTS.values(), functions(60)], ids=[*PARTS, "unfenced"])
def test_a_byte_order_mark_changes_nothing_else(part):
    assert fold(f"\ufeff{part}").text == f"\ufeff{fold(part).text}"


@pytest.mark.parametrize(
    ("text", "folding"),
    [
        ("\n".join(routine(9)), [False, True, True]),
        ("\n".join(routine(10)), [True, True, True]),
        (orders_json(10), [False, False, True]),
        (orders_json(40), [False, True, True]),
        (orders_json(200), [True, True, True]),
        (functions(10), [False, False, True]),
        (functions(600), [False, True, True]),
    ],
    ids=lambda value: str(len(value)),
)
def test_the_policy_sets_where_folding_begins(text, folding):
    policies = ["maximum_preservation", "balanced", "maximum_compression"]
    assert [fold(text, policy).text != text for policy in policies] == folding


def test_an_unknown_policy_is_refused():
    with pytest.raises(ConfigurationError, match=", ".join(Policy)):
        TextFolder("tight")


@pytest.mark.parametrize(("lines", "bulk"), [(29, False), (30, True)])
def test_only_a_long_log_is_bulk(lines, bulk):
    assert [unit.bulk for unit in fold("\n".join(routine(lines))).units] == [bulk]


def test_shortening_folds_before_it_cuts():
    assert TextFolder().shorten(PARTS["log"], 200) == fold(PARTS["log"]).text


def test_shortening_keeps_the_head_the_errors_and_the_tail():
    error = entry(0, "payment failed for TX-991", "ERROR")
    filler = "Some more words follow. " * 200
    text = TextFolder().shorten(f"First. {filler}\n{error}\n{filler} Last.", 400)
    assert text.startswith("First.")
    assert text.endswith("Last.")
    assert f"characters left out]\n{error}\n[… " in text
