import pytest

from tests.analysis.folding.texts import clock, fold, folded_lines, kinds, orders

STYLES = {
    "csv": ("{},{},{}", []),
    "semicolons": ("{};{};{}", []),
    "tsv": ("{}\t{}\t{}", []),
    "markdown": ("| {} | {} | {} |", ["|---|---|---|"]),
    "sql client": (" {:<9}| {:<7}| {}", ["----------+--------+------"]),
    "aligned": ("{:<12}{:<10}{}", []),
}


@pytest.mark.parametrize("style", STYLES)
def test_a_long_table_keeps_its_header_its_ends_and_its_outliers(style):
    row, rule = STYLES[style]
    records = orders(200)
    records[70]["status"], records[120]["total"] = "failed", 90_000
    head = [row.format("id", "status", "total"), *rule]
    rows = [row.format(*record.values()) for record in records]
    assert folded_lines([*head, *rows]) == [
        *head,
        *(rows[at] for at in (0, 1, 2, 70, 120, 199)),
        "[+194 similar rows; status: queued 194; total: min 20, max 28]",
    ]


def test_identical_rows_are_counted():
    lines = ["host,check,state", *["web-1,disk,healthy"] * 9, "web-2,disk,degraded"]
    assert folded_lines(lines) == [*lines[:2], "[+8 identical rows]", lines[-1]]


def test_a_short_table_stays_as_it_is():
    text = "\n".join(["id,status,total", *(f"ORD-{at},queued,20" for at in range(39))])
    assert (fold(text).text, kinds(fold(text))) == (text, ["table"])


def test_rows_that_begin_with_a_time_are_no_log():
    rows = [f"2026-03-01 {clock(at)},web-1,{900 if at == 50 else at % 5}" for at in range(100)]
    folded = fold("\n".join(["time,host,load", *rows]))
    assert kinds(folded) == ["table"]
    assert rows[50] in folded.text


def test_a_quoted_cell_may_hold_the_divider():
    rows = [f'{at},"Leeds, UK",{at % 5}' for at in range(100)]
    assert "city: Leeds, UK 96" in folded_lines(["id,city,load", *rows])[-1]
