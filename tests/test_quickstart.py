import runpy
from pathlib import Path

QUICKSTART = Path(__file__).parents[1] / "examples" / "quickstart.py"


def test_the_quickstart_keeps_both_ids_in_a_fraction_of_the_tokens(capsys):
    names = runpy.run_path(str(QUICKSTART))
    event = names["event"]

    assert 3_000 < event.input_tokens < 3_600
    assert event.prepared_tokens <= 200
    assert event.output_tokens <= 100
    assert event.validation_status == "passed"
    with names["store"] as store:
        expected = {store.trace(value)[0].fact_id for value in ("INC-9931", "TX-991")}
        assert {fact.fact_id for fact in store.compaction(event.summary_id).facts} == expected
    assert capsys.readouterr().out.splitlines()[2:] == [
        "TX-991 came from the tool message 'diagnostics'",
        "recovered exactly: True",
    ]
