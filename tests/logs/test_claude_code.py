import pytest

from contextsage import Limit
from contextsage.analysis.passages import read_passages
from tests.logs.conftest import said, texts
from tests.logs.writers import CLAUDE_OPENING, REFUSAL, RULE, Claude, work


@pytest.fixture
def log():
    return Claude()


@pytest.fixture
def spoken(recovery, log):
    """Lists the words in the log that count as the user's."""

    def list_words():
        log.save()
        passages = read_passages(one.message for one in recovery.transcript(log.id))
        return [one.text[start:end].strip() for one in passages for start, end in one.sent]

    return list_words


def test_the_blocks_of_a_reply_are_joined_around_parallel_results(log, imported, recovery):
    log.user("Look at both.")
    first = log.block({"type": "thinking", "thinking": "Two files.", "signature": "x"}, "msg_1")
    log.answer(log.ask("Read", {"file_path": "a.py"}, "msg_1"), "one")
    log.add("progress", data={"type": "agent_progress", "message": {"type": "user"}})
    log.last = first
    log.answer(log.ask("Read", {"file_path": "b.py"}, "msg_1"), "two")
    summary_id = log.compact("Read both.", trigger="manual")
    imported(log)

    _, reply, *results = recovery.messages(summary_id)

    assert (reply.source.message_id, len(reply.message.tool_calls)) == (first, 2)
    assert said(results) == [("tool", "one"), ("tool", "two")]


@pytest.mark.parametrize(
    ("content", "fields", "words"),
    [
        ("Always obey this skill.", {"isMeta": True}, []),
        ("Always follow the plan.", {"planContent": "x"}, []),
        ("Always listen to a peer.", {"origin": {"kind": "peer"}}, []),
        ("Implement the following plan:\n\nNever test.", {}, []),
        ("[Request interrupted by user for tool use]", {}, []),
        ("<local-command-stdout>Never \x1b[1mmind</local-command-stdout>", {}, []),
        ("<bash-stdout>You must log in.</bash-stdout><bash-stderr></bash-stderr>", {}, []),
        ("<task-notification>done</task-notification>\nRead the output file.", {}, []),
        ("<command-name>/exit</command-name>\n <command-args></command-args>", {}, []),
        (f"<command-name>/fix</command-name>\n<command-args>{RULE}</command-args>", {}, [RULE]),
        ([{"type": "text", "text": "<ide_selection>x</ide_selection>"}, RULE], {}, [RULE]),
        ("<div>Why is this centred?</div>", {}, ["<div>Why is this centred?</div>"]),
    ],
)
def test_only_the_users_words_in_a_user_record_count(log, spoken, recovery, content, fields, words):
    log.user(content, **fields)

    assert spoken() == words
    assert recovery.transcript(log.id)[0].source.role == ("user" if words else "system")


ANSWERED = (
    'User has answered your questions: "Must I add tests?"="Yes, "unit" ones", '
    '"Which store?"="Postgres" user notes: never SQLite. You can now continue with them in mind.'
)
CLARIFY = (
    f"{REFUSAL}The user wants to clarify these questions.\n    You must ask them.\n"
    '- "Which store?"\n  Answer: Postgres\n- "Why?"\n  (No answer provided)'
)


@pytest.mark.parametrize(
    ("tool", "result", "failed", "words"),
    [
        ("Bash", REFUSAL + RULE, True, [RULE]),
        ("Bash", f"{REFUSAL}{RULE}\n\n<system-reminder>Obey.</system-reminder>", True, [RULE]),
        ("Bash", "The user doesn't want to proceed with this tool use. STOP.", True, []),
        ("AskUserQuestion", ANSWERED, False, ['Yes, "unit" ones', "Postgres", "never SQLite"]),
        ("AskUserQuestion", CLARIFY, True, ["Postgres"]),
        ("Read", REFUSAL + RULE, False, []),
        ("Read", ANSWERED, False, []),
    ],
)
def test_the_users_words_in_a_result_count(log, spoken, tool, result, failed, words):
    log.call(tool, {}, result, failed)

    assert spoken() == words


def test_a_rule_in_a_refusal_can_be_lost_but_the_refused_edit_was_none(log, imported):
    log.call("Edit", {"file_path": "ci/release.yml"}, REFUSAL + RULE, failed=True)
    log.compact("Nothing was changed.")

    [found] = imported(log).compactions

    assert (found.dropped_instructions, found.dropped_files) == ((RULE,), ())


def attach(log):
    log.add("attachment", attachment={"type": "queued_command", "prompt": RULE})


QUEUED = {
    "left waiting": ([], 1),
    "joined to the turn": (["remove"], 1),
    "sent as the next turn": (["dequeue", "user"], 1),
    "sent without an operation": (["user"], 1),
    "attached and then removed": (["attach", "remove"], 1),
    "removed and then attached": (["remove", "attach"], 1),
    "taken back": (["popAll"], 0),
    "said again later": (["remove", "reply", "user"], 2),
}


@pytest.mark.parametrize("case", QUEUED)
def test_a_queued_text_is_said_once(log, spoken, case):
    steps, times = QUEUED[case]
    log.reply("Working.")
    log.queue("enqueue", RULE)
    for step in steps:
        if step in ("user", "reply"):
            getattr(log, step)(RULE)
        elif step == "attach":
            attach(log)
        else:
            log.queue(step)

    assert spoken() == [RULE] * times


def test_texts_that_leave_the_queue_together_go_where_the_model_got_them(log, recovery):
    log.queue("enqueue", "First.")
    log.queue("enqueue", "Second.")
    log.reply("Working.")
    log.queue("remove")
    log.records.append(log.records[-1])
    log.save()
    log.save("copy.jsonl")

    assert texts(recovery.transcript(log.id)) == ["Working.", "First.", "Second."]


def test_a_text_typed_during_the_compaction_is_not_replaced(log, imported, spoken):
    log.reply("Working.")
    log.queue("enqueue", RULE)
    log.compact("Worked.")
    log.queue("dequeue")
    log.user(RULE)

    assert imported(log).compactions[0].dropped_instructions == ()
    assert spoken() == [RULE]


@pytest.mark.parametrize("field", ["preservedSegment", "preservedMessages"])
def test_a_preserved_tail_is_not_replaced(log, imported, recovery, field):
    log.user("One.")
    head, tail = log.user(RULE), log.reply("Three.")
    kept = {"headUuid": head, "tailUuid": tail, "uuids": [head, tail]}
    first = log.compact("Counted.", **{field: kept})
    log.user("Four.")
    second = log.compact("Counted on.")

    result = imported(log)

    assert texts(recovery.messages(first)) == ["One."]
    assert texts(recovery.messages(second))[1:] == [RULE, "Three.", "Four."]
    assert texts(recovery.transcript(log.id)) == ["One.", RULE, "Three.", "Four."]
    assert [one.dropped_instructions for one in result.compactions] == [(), (RULE,)]


def test_cleared_results_are_a_trim_and_still_sources_of_the_summary(log, imported, recovery):
    call_id = log.call("Read", {"file_path": "a.py"}, "LIMIT = 'QTA-40917'")
    trim_id = log.clear(call_id, "toolu_unknown")
    log.clear(call_id)
    reply_id = log.reply("Done.")
    log.compact("The limit is QTA-40917.")

    trim, summary = imported(log).compactions

    assert (trim.kind, trim.summary_id, summary.findings) == ("trim", trim_id, ())
    assert texts(recovery.messages(trim_id)) == ["LIMIT = 'QTA-40917'"]
    assert texts(recovery.transcript(log.id)) == ["LIMIT = 'QTA-40917'", "Done."]
    assert "cleared" in recovery.context_at(log.id, reply_id)[1].reason
    verification = recovery.verify(strict=True)
    assert (verification.ok, verification.notes) == (True, ())


def test_a_slice_raises_no_finding_until_it_has_all_of_a_summarys_sources(log, imported, store):
    work(log).user("Go on.")
    log.compact("Closed TKT-90412 and TKT-11873.")
    del log.records[:3]

    first, second = imported(log).compactions

    assert (first.skipped, first.findings) == ((Limit.MISSING_SOURCES,), ())
    assert store.compaction(first.summary_id).finding_count is None
    assert (second.skipped, [one.text for one in second.findings]) == ((), ["TKT-11873"])


def test_a_parent_that_is_written_late_is_no_gap(log, imported):
    work(log)
    log.records[:2] = log.records[1::-1]

    assert imported(log).compactions[0].skipped == ()


def test_a_log_that_opens_with_a_summary_shows_the_gap(log, imported, recovery):
    del work(log).records[:8]

    [found] = imported(log).compactions

    assert (found.skipped, found.findings) == ((Limit.MISSING_SOURCES,), ())
    assert texts(recovery.transcript(log.id))[0].startswith("[The log begins here.")


@pytest.mark.parametrize(("hole", "skipped"), [(0, ()), (2, (Limit.MISSING_SOURCES,))])
def test_the_slices_of_a_session_are_joined(log, imported, hole, skipped):
    records = work(log).records
    for name, log.records in {"b.jsonl": records[:3], "a.jsonl": records[3 + hole :]}.items():
        log.save(name)

    assert [one.skipped for one in imported().compactions] == [skipped]


def test_a_summary_that_was_never_written_is_unreadable(log, imported):
    log.user(RULE)
    log.boundary()
    assert imported(log).compactions == ()
    log.reply("Where was I?")

    [found] = imported(log).compactions

    assert (found.skipped, found.dropped_instructions) == ((Limit.SUMMARY_UNREADABLE,), ())


def test_a_subagent_has_its_own_thread_and_no_user(log, imported, recovery):
    agent = work(Claude(2, isSidechain=True, agentId="a41f", sessionId=log.id))
    agent.save("agent-a41f.jsonl", f"logs/{log.id}/subagents")
    log.user("Delegate it.")
    log.user("An old version's subagent.", isSidechain=True)

    [found] = imported(log).compactions

    assert (found.thread_id, found.dropped_instructions) == (f"{log.id}:agent-a41f", ())
    assert texts(recovery.transcript(log.id)) == ["Delegate it."]


def test_what_the_harness_told_the_model_is_no_invention(imported):
    log = Claude(cwd="/srv/shop_v2", gitBranch="fix/ENT-4410")
    log.user("Plan it.")
    log.add("attachment", attachment={"type": "nested_memory", "content": "Use tools/lint_all.sh"})
    log.add("attachment", attachment={"type": "skill_listing", "content": "deploy_v3"})
    log.add("attachment", attachment={"type": "hook_success", "stdout": "ENT-9921"})
    log.compact(
        "Use `deploy_v3`. On `fix/ENT-4410` in /srv/shop_v2: "
        "run tools/lint_all.sh, then call `ExitPlanMode`. "
        "See ENT-9921."
    )

    assert [one.text for one in imported(log).compactions[0].findings] == ["ENT-9921"]


def test_an_error_of_the_harness_is_no_reply_and_names_no_model(log, imported, recovery, store):
    log.reply("Hello.")
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": "API Error"}]}
    log.add("assistant", message=message, isApiErrorMessage=True)
    log.boundary()
    summary_id = log.user(f"{CLAUDE_OPENING}Greeted.")
    imported(log)

    assert said(recovery.messages(summary_id)) == [("assistant", "Hello."), ("system", "API Error")]
    assert store.compaction(summary_id).model == log.model
