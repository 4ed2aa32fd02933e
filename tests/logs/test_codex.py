import pytest

from contextsage import CheckpointError, Limit
from tests.logs.conftest import said, texts
from tests.logs.writers import RULE, Codex, work

ENVIRONMENT = "<environment_context>\n<cwd>/srv/shop</cwd>\n</environment_context>"


@pytest.fixture
def log():
    return Codex()


@pytest.mark.parametrize("retained", [[RULE, "Three."], None])
def test_retained_messages_are_not_replaced_and_keep_their_places(
    log, imported, recovery, retained
):
    log.user(RULE)
    log.reply("Two.")
    log.user("Three.")
    log.reply("Four.")
    log.compact("Counted.", retained)
    log.reply("Five.")
    log.compact("Counted on.", ["Three."])
    log.reply("Six.")

    first, second = imported(log).compactions

    assert texts(recovery.messages(first.summary_id)) == ["Two.", "Four."]
    assert (first.dropped_instructions, second.dropped_instructions) == ((), (RULE,))
    assert texts(recovery.transcript(log.id)) == [RULE, "Two.", "Three.", "Four.", "Five.", "Six."]


def test_an_encrypted_summary_is_recorded_and_not_judged(log, imported, recovery, store):
    log.user(RULE)
    log.call("get_order", {}, "ORD-7731")
    log.compact_remotely()
    log.user("Go on.")
    log.compact("It was about ORD-7731 and ORD-7732.")

    sealed, later = imported(log).compactions

    assert (sealed.skipped, sealed.dropped_instructions) == ((Limit.SUMMARY_UNREADABLE,), ())
    assert (later.skipped, later.findings) == ((Limit.MISSING_SOURCES,), ())
    assert [one.disposition for one in store.trace("ORD-7731")[0].fates] == ["unknown"]
    assert texts(recovery.messages(sealed.summary_id)) == [RULE, "ORD-7731"]
    with pytest.raises(CheckpointError, match="cannot be read"):
        recovery.uses(log.id)


def test_the_own_compactions_of_two_forks_are_told_apart(log, imported):
    log.user("Review it.")
    log.reply("Done.")
    log.compact_remotely("Review it.")
    forks = [log.fork(2), log.fork(3)]
    for fork in forks:
        fork.user("Again.")
        fork.compact_remotely()

    result = imported(*forks)

    assert (result.records, result.copies) == (3, 1)


def test_injected_messages_are_the_systems(log, recovery):
    for text in (ENVIRONMENT, "# AGENTS.md instructions for /srv\n\nNever test."):
        log.item(**log.message("user", text))
    log.item(**log.message("developer", "Always ask."))
    log.user("<my_note>Typed by hand.</my_note>")
    log.save()

    roles = [role for role, _ in said(recovery.transcript(log.id))]

    assert roles == ["system", "system", "system", "user"]


def test_a_subagents_task_is_not_the_users(log, recovery):
    log.user("From the user.")
    agent = log.fork(2, source={"subagent": {"thread_spawn": {"depth": 1}}})
    agent.user("From the parent's model.")
    agent.save()

    assert [role for role, _ in said(recovery.transcript(agent.id))] == ["user", "system"]


def test_a_slice_goes_by_its_name_and_raises_no_finding(log, imported):
    del work(log).records[:6]
    log.save(f"rollout-2025-03-01T10-00-00-{log.id}.jsonl")

    [found] = imported().compactions

    assert (found.thread_id, found.skipped) == (log.id, (Limit.MISSING_SOURCES,))


def test_calls_are_read_in_all_their_forms(log, recovery):
    header = (
        "Chunk ID: 8c\nWall time: 0.1 seconds\nProcess exited with code {}\nTokens: 4\nOutput:\n"
    )
    log.user("Test it.")
    log.item(type="reasoning", summary=[{"type": "summary_text", "text": "Run make."}])
    for code in (0, 2):
        log.call("exec_command", {"cmd": "make test"}, f"{header.format(code)}done")
    log.item(type="function_call", name="broken", arguments="{", call_id="c1")
    log.item(type="local_shell_call", call_id="c2", action={"command": ["ls", "-l"]})
    log.item(
        type="function_call_output", call_id="c2", output=[{"type": "input_text", "text": "a"}]
    )
    log.save()

    assert [(one.tool, one.outcome) for one in recovery.actions(log.id)] == [
        ("exec_command", "ok"),
        ("exec_command", "failed"),
        ("local_shell", "ok"),
        ("broken", "no_result"),
    ]
