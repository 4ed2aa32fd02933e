"""The commands and the report, on a store in which a later release wrote every code."""

import re
from pathlib import Path

import pytest

from tests.cli.conftest import STORE, THREAD
from tests.store.builders import edit

UNKNOWN = "unrecognized_77"
CODES = {
    "compactions": ["location", "kind", "trigger_reason", "validation_status", "recovery_status"],
    "sources": ["role"],
    "facts": ["kind", "disposition"],
}


@pytest.fixture
def newer(demo):
    edit(
        f"sqlite:///{Path(STORE).absolute()}",
        f"UPDATE contextsage_compactions SET skipped = {2**20}",
        *(f"UPDATE contextsage_{table} SET {one} = 77" for table in CODES for one in CODES[table]),
    )


def test_every_command_gives_the_records_and_names_what_it_does_not_know(cli, newer):
    summary_id = re.search(r"[0-9a-f-]{36}", cli("history").out)[0]
    formats = [("export", "--format", one) for one in ("jsonl", "csv", "prov")]
    for line in [("history",), ("show", summary_id), ("trace", "TX-991"), *formats]:
        result = cli(*line)
        assert (result.code, UNKNOWN in result.out) == (0, True), line

    assert f"unrecognized_{2**20}" in cli("show", summary_id).out
    assert "an earlier generation" not in cli("show", summary_id).out
    assert "this version does not know" in cli("trace", "TX-991").out
    assert "TX-991" in cli("recover", summary_id).out
    assert THREAD in cli("threads").out
    assert cli("verify").code == 1


def test_the_report_does_not_take_an_unknown_status_for_a_pass(cli, newer):
    cli("report", "-o", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")

    assert UNKNOWN in page
    assert "status that this version does not know" in page
    assert "Every summary kept its must-keep facts" not in page
