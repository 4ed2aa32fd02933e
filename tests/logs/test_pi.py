import pytest

from contextsage import Limit
from tests.logs.conftest import said, texts
from tests.logs.writers import RULE, Pi, work


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_entries_from_the_cut_on_are_kept(version, imported, recovery):
    log = Pi(version=version)
    log.user("One.")
    cut = log.add("thinking_level_change")
    log.user(RULE)
    later_cut = log.reply("Three.")
    log.compact("Counted.", cut)
    log.user("Four.")
    log.compact("Counted on.", later_cut)

    first, second = imported(log).compactions

    assert texts(recovery.messages(first.summary_id)) == ["One."]
    assert texts(recovery.messages(second.summary_id)) == ["Counted.", RULE]
    assert texts(recovery.transcript(log.id)) == ["One.", RULE, "Three.", "Four."]


def test_a_tail_that_the_compaction_repeats_is_kept(imported, recovery):
    log = Pi()
    log.user("One.")
    log.user("Two.")
    log.add("compaction", summary="Counted.", retainedTail=[log.records[-1]["message"]])

    assert texts(recovery.messages(imported(log).compactions[0].summary_id)) == ["One."]


def test_a_file_that_pi_upgraded_still_matches_its_records(imported, recovery):
    imported(work(Pi(version=1)))

    assert imported(work(Pi(version=3))).records == 0
    assert recovery.verify(strict=True).ok


def test_each_branch_has_its_own_history(imported, recovery):
    log = Pi()
    fork = log.user("Choose a store.")
    log.call("try", {}, "RDS-20417 is up.")
    log.compact("Tried RDS-20417.")
    log.last = fork
    log.add("branch_summary", summary="The first try failed.")
    log.user("Try files.")
    log.compact("Tried RDS-20417, and files.")

    abandoned, current = imported(log).compactions

    assert texts(recovery.messages(abandoned.summary_id)) == ["Choose a store.", "RDS-20417 is up."]
    assert said(recovery.transcript(log.id)) == [
        ("user", "Choose a store."),
        ("system", "The first try failed."),
        ("user", "Try files."),
    ]
    assert [one.text for one in current.findings] == ["RDS-20417"]


def test_the_lists_that_pi_appends_hold_files_and_are_not_checked(imported):
    lists = "<read-files>\nold/unseen_1.py\n</read-files>\n\n<modified-files>\nsrc/basket.py\n"
    log = work(Pi(), f"Fixed postage.py.\n\n{lists}</modified-files>")

    [found] = imported(log).compactions

    assert (found.findings, found.dropped_files) == ((), ())


def test_the_other_roles_are_not_the_user(recovery):
    log = Pi()
    log.message("bashExecution", command="make", output="Stop.", exitCode=2)
    log.message("bashExecution", command="env", output="hidden", excludeFromContext=True)
    log.message("assistant", content=[], stopReason="aborted")
    log.message("hookMessage", content="From a hook.")
    log.add("custom_message", content="From an extension.")
    log.add("custom", data={"count": 1})
    log.save()

    assert said(recovery.transcript(log.id)) == [
        ("system", "$ make\nStop.\nExit code: 2"),
        ("system", "From a hook."),
        ("system", "From an extension."),
    ]


def test_a_tree_without_its_root_raises_no_finding(imported):
    log = work(Pi())
    del log.records[1:3]

    [found] = imported(log).compactions

    assert (found.skipped, found.findings) == ((Limit.MISSING_SOURCES,), ())
