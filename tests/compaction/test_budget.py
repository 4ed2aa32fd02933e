import pytest

from contextsage import ConfigurationError
from contextsage.compaction import BudgetManager


def test_a_report_replaces_the_categorys_earlier_one():
    budget = BudgetManager(1000)
    budget.report("history", 900)
    before = budget.check()
    budget.report("history", 200)
    budget.report("tools", 50)

    assert before.breakdown == {"history": 900}
    assert budget.check().model_dump() == {
        "used": 250,
        "available": 750,
        "pressure": 0.25,
        "level": "normal",
        "breakdown": {"history": 200, "tools": 50},
    }


@pytest.mark.parametrize("limit", [100, 1_000, 128_000])
@pytest.mark.parametrize(
    ("percent", "below", "level"), [(70, "normal", "warning"), (90, "warning", "critical")]
)
def test_each_level_begins_at_its_threshold(limit, percent, below, level):
    budget = BudgetManager(limit)
    budget.report("history", limit * percent // 100 - 1)
    assert budget.check().level == below
    budget.report("history", limit * percent // 100)
    assert budget.check().level == level


def test_past_the_limit_pressure_is_one_and_nothing_is_available():
    budget = BudgetManager(100, 0.2, 1)
    budget.report("history", 250)
    state = budget.check()
    assert (state.used, state.available, state.pressure, state.level) == (250, 0, 1, "critical")


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: BudgetManager(0), "limit"),
        (lambda: BudgetManager(100, 70, 90), "warning_threshold"),
        (lambda: BudgetManager(100, 0.5, float("nan")), "critical_threshold"),
        (lambda: BudgetManager(100, 0.95), "must not be above"),
        (lambda: BudgetManager(100).report("history", -1), "tokens"),
        (lambda: BudgetManager(100).report(5, "history"), "category"),
    ],
)
def test_a_bad_argument_is_named(mistake, named):
    with pytest.raises(ConfigurationError, match=named):
        mistake()
