"""Records are added up in the database."""

from datetime import timedelta

import pytest

from contextsage import ConfigurationError
from tests.store.builders import START, entry, finding, record

CHEAP = {"model": "cheap", "model_input_tokens": 900, "model_output_tokens": 50}


@pytest.fixture
def mixed(empty):
    late = START + timedelta(days=1, hours=23, minutes=59)
    record(
        empty,
        entry("attempt", step=1, findings=[finding("X-1")] * 5, **CHEAP),
        entry("retry", step=1, findings=[finding("X-1"), finding("X-2")], latency_ms=100, **CHEAP),
        entry("fold", kind="fold", latency_ms=100, created_at=late, labels={"model": "m"}),
        entry(
            "failed",
            "u",
            generation=2,
            model="cheap",
            findings=[],
            latency_ms=301,
            output_tokens=1000,
            validation_status="failed_recovered",
            recovery_status="trimmed_fallback",
        ),
        entry("good", "v", model="dear", producer="custom", prompt_id="ab" * 16, labels={"v": "2"}),
    )
    return empty


def test_each_figure_counts_the_standing_records_of_its_group(mixed):
    cheap, dear, none = mixed.stats(by="model")

    assert cheap.model_dump() == {
        "group": "cheap",
        "compactions": 2,
        "threads": 2,
        "summaries": 2,
        "input_tokens": 6000,
        "output_tokens": 1200,
        "compression_ratio": 0.2,
        "model_input_tokens": 900,
        "model_output_tokens": 50,
        "mean_latency_ms": 200.5,
        "checked": 2,
        "flagged": 1,
        "findings": 2,
        "unsourced_facts": 0,
        "failed_validations": 1,
        "model_failures": 1,
    }
    assert (dear.group, dear.checked, dear.model_input_tokens) == ("dear", 0, None)
    assert (none.group, none.compactions, none.summaries) == (None, 1, 0)
    assert (none.input_tokens, none.compression_ratio) == (0, None)


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("day", {"2025-01-02": 3, "2025-01-03": 1}),
        ("producer", {"custom": 1, None: 3}),
        ("prompt", {"ab" * 16: 1, None: 3}),
        ("v", {"2": 1, None: 3}),
        ("label:model", {"m": 1, None: 3}),
        ("'; DROP TABLE x; --", {None: 4}),
    ],
)
def test_records_are_grouped_by(mixed, by, expected):
    assert [(one.group, one.compactions) for one in mixed.stats(by)] == list(expected.items())


def test_the_filters_apply(mixed):
    second_day = START + timedelta(days=2)

    assert [one.model_failures for one in mixed.stats(since=second_day)] == [1]
    assert sum(one.compactions for one in mixed.stats(until=second_day)) == 3
    assert [one.group for one in mixed.stats(thread_id="v")] == ["dear"]
    assert mixed.stats(thread_id="nobody") == []


def test_an_empty_store_has_no_groups_and_still_checks_the_argument(store):
    assert store.stats() == []
    with pytest.raises(ConfigurationError, match="name"):
        store.stats(by="")
