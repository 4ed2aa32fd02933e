import pytest
from langchain_core.messages import HumanMessage
from langchain_core.messages.utils import count_tokens_approximately

from tests.compacted import output
from tests.support import order_turns

LISTING = " ".join(f"JOB-{5000 + number}" for number in range(200))


def tokens_after_the_notes(thread):
    appendix = thread.text.partition("Notes.\n\n")[2]
    empty = count_tokens_approximately([HumanMessage("")])
    return count_tokens_approximately([HumanMessage(appendix)]) - empty


@pytest.mark.parametrize(("budget", "listed"), [(0, 0), (30, 6), (120, 14)])
def test_what_does_not_fit_is_dropped_and_stays_traceable(compacted, budget, listed):
    thread = compacted(*output(LISTING), fact_budget=budget)

    assert tokens_after_the_notes(thread) <= budget
    assert thread.text.count("JOB-") == listed
    assert thread.fact("JOB-5199").disposition == "dropped"
    assert thread.trace("JOB-5199").origin.role == "tool"
    assert thread.event.validation_status == "passed"


def test_the_budget_is_a_ceiling_that_loose_values_do_not_fill(compacted):
    ample, vast = (compacted(*output(LISTING), fact_budget=budget) for budget in (400, 4_000))

    assert ample.text == vast.text
    assert tokens_after_the_notes(vast) < 100


def test_must_keep_facts_go_before_all_others(compacted):
    thread = compacted("Never page the owner of INC-77.", *output(LISTING), fact_budget=40)

    assert "Never page the owner of INC-77." in thread.text
    assert thread.event.validation_status == "failed_recovered"


def test_a_must_keep_fact_that_does_not_fit_fails_the_validation(compacted):
    request = "Cancel " + ", ".join(f"JOB-{5000 + number}" for number in range(18))
    event = compacted(request, fact_budget=40).event

    assert (event.validation_status, event.must_preserve_facts) == ("failed_unrecovered", 18)


def test_at_most_twenty_values_must_be_kept(compacted):
    assert compacted(" ".join(LISTING.split()[:50])).event.must_preserve_facts == 20


def test_the_policy_sets_the_default_budget(compacted):
    turns = order_turns(60)
    policies = ["maximum_compression", "balanced", "maximum_preservation"]
    least, usual, most = (len(compacted(*turns, policy=policy).text) for policy in policies)

    assert least < usual < most


def test_past_the_limit_on_mentions_the_agent_goes_on_and_says_so(compacted, monkeypatch):
    monkeypatch.setattr("contextsage.analysis.facts.index.MAX_MENTIONS", 50)
    thread = compacted(*output(LISTING), "Look at INC-9931.")

    assert (
        thread.event.skipped == thread.store.history(thread.thread_id)[0].skipped == ("mentions",)
    )
    assert thread.trace("JOB-5049")
    assert not thread.trace("JOB-5050")
    assert thread.fact("INC-9931").must_keep


def test_remarks_get_budget_but_do_not_crowd_out_the_values(compacted):
    remarks = [f"Minä olen aina kotona {'hyvin ' * number}myöhään." for number in range(20)]

    thread = compacted(*remarks, *output("JOB-5001 JOB-5002 JOB-5003"), fact_budget=150)

    assert thread.text.endswith(f'"{remarks[-1]}"\n- lookup(): "JOB-5001 JOB-5002 JOB-5003"')
    assert "\n[user messages left out]\n" in thread.text
    assert {thread.fact(remark).disposition for remark in remarks} == {"restated", "dropped"}
    assert thread.trace(remarks[0]).kind == "remark"
