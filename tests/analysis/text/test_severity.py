import json

import pytest

from contextsage.analysis.text.severity import find_error_lines


def errors(text, *span):
    return [text[start:end] for start, end in find_error_lines(text, *span)]


@pytest.mark.parametrize(
    "line",
    [
        "10:00:00 ERROR pool exhausted",
        "E0301 10:00:00.120000 1 cart.go:88] no price",
        "03-01 10:00:00.120 12 12 E Cart: no price",
        "KeyError: 'pear'",
        "FAILED tests/test_cart.py::test_total",
        "connect: Connection refused",
        "cart-7d9 0/1 CrashLoopBackOff 12",
        '"GET /cart HTTP/1.1" 503 12',
        "\x1b[31mERR\x1b[0m no price",
        "支付 failed for 订单 TX-1",
    ],
)
@pytest.mark.parametrize("filler", [1, 500])
def test_an_error_line_is_found_in_short_and_long_text(line, filler):
    assert errors("all is well\r\n" * filler + f"{line}\r\nand goes on") == [line]


@pytest.mark.parametrize(
    "line",
    [
        "finished with 0 errors",
        "12 passed, 0 failed",
        '{"error": null}',
        "errors=0 warnings=2",
        "see src/errors.py",
        "the terror of the seas",
        '"GET /cart HTTP/1.1" 200 503',
    ],
)
def test_a_line_that_only_holds_the_word_is_no_error(line):
    assert errors(line) == []


@pytest.mark.parametrize("indent", [None, 2])
def test_in_json_the_error_is_the_record(indent):
    records = [{"id": f"J-{at}", "status": "failed" if at == 2 else "done"} for at in range(5)]
    assert list(map(json.loads, errors(json.dumps(records, indent=indent)))) == [records[2]]


def test_only_the_range_is_read():
    assert errors("ERROR one\nERROR two\nERROR three", 10, 19) == ["ERROR two"]
