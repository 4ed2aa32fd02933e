from pathlib import Path

import pytest

from contextsage import ProvenanceStore
from tests.cli.conftest import CHECKPOINTS, STORE, THREAD
from tests.compacted import Compacted
from tests.support import scripted


def test_findings_are_listed_without_content_unless_checkpoints_are_named(cli, demo, monkeypatch):
    monkeypatch.setenv("CONTEXTSAGE_CHECKPOINTS", CHECKPOINTS)
    plain, quoted = cli("findings"), cli("findings", "--checkpoints", CHECKPOINTS)

    assert (plain.code, plain.err, "CHG-7702" in plain.out) == (0, "", False)
    assert quoted.out.split()[-3:] == ["identifier", "rules", "CHG-7702"]
    [finding] = cli("findings", "--json", "--checkpoints", CHECKPOINTS).json["findings"]
    assert (finding["thread_id"], finding["text"]) == (THREAD, "CHG-7702")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [([THREAD], 0), (["other"], 1), (["--kind", "identifier"], 0), (["--kind", "date"], 1)],
)
def test_filters_narrow_the_findings(cli, demo, arguments, code):
    assert cli("findings", *arguments).code == code


def test_an_unknown_kind_is_named_with_the_known_ones(cli, demo):
    assert "consent" in cli("findings", "--kind", "typo").error


def test_what_was_not_checked_does_not_pass_for_no_finding(cli):
    Path(STORE).parent.mkdir()
    with ProvenanceStore(STORE) as store:
        Compacted(store, "See RF-88231.", validation_enabled=False).send("Hello.")
        other = Compacted(store, "Hello again.", checker=lambda claim: 1 / 0).send("Hello.")

    assert cli("findings").err.splitlines() == [
        "No finding is recorded.",
        "Summaries that were not checked for findings: 1. "
        "`contextsage explain` checks one now, or says why it cannot.",
        "Summaries whose checker for prose did not finish: 1.",
    ]
    assert "not checked" not in cli("findings", other.thread_id).err
    assert "checker not_run" in cli("history", other.thread_id).out


def test_show_and_trace_name_the_finding_and_the_inventor(cli, demo):
    [finding] = cli("findings", "--json").json["findings"]
    assert "Findings\nKind" in cli("show", finding["summary_id"]).out
    assert f"Invented  by summary {finding['summary_id']}" in cli("trace", "CHG-7702").out


def test_explain_with_a_checker_that_fails_does_not_end_as_if_all_was_checked(
    cli, demo, monkeypatch
):
    judge = scripted("I would rather not.")
    monkeypatch.setattr("contextsage.pipeline.chat_models.init_chat_model", lambda name: judge)
    monkeypatch.setattr("contextsage.pipeline.model.FIRST_PAUSE_SECONDS", 0)

    result = cli("explain", "--checker", "some:judge")

    assert (result.code, "Not checked: claim, consent" in result.out) == (2, True)
    assert "the checker did not finish" in result.err
