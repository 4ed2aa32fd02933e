import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from contextsage import CheckpointError, Judgement, NotFoundError, Recovery
from contextsage.formats.messages import render
from tests.analysis.logged import used
from tests.recovery.agents import Chat, marked, tool_turn
from tests.support import prose

COMPLAINT = HumanMessage("My blue kettle arrived dented, and I paid $1,819.92 for it.", id="kettle")


def explained(chat, summary, *messages):
    return chat.recovery.explain(chat.tell(*messages, summary=summary)).sentences


def test_each_sentence_gets_its_passage_and_one_without_support_is_marked(chat):
    summary = "The user said the kettle arrived dented. A zeppelin will bring a free piano."
    true, false = explained(chat, summary, "Good morning.", COMPLAINT)

    assert (true.text, true.supported) == ("The user said the kettle arrived dented.", True)
    assert [(one.message_id, marked(one)) for one in true.excerpts] == [
        ("kettle", ["kettle", "arrived", "dented"])
    ]
    assert (false.supported, false.overlap, false.excerpts) == (False, 0, ())


def test_support_comes_from_originals_of_any_generation_and_never_from_a_summary(chat):
    summary = "The kettle arrived dented. A zeppelin will bring a free piano."
    first = chat.tell(COMPLAINT, summary=summary)
    chat.tell("More talk.", summary=summary)
    true, false = explained(chat, summary, "Yet more talk.")
    assert [(one.message_id, one.summary_id) for one in true.excerpts] == [("kettle", first)]
    assert not false.supported


@pytest.mark.parametrize(
    ("said", "summary", "verdict"),
    [
        ("Do not restart the database.", "Restart the database.", "unconfirmed"),
        ("The refund was paid.", "The refund was not paid.", "unconfirmed"),
        ("Don't restart the database.", "Never restart the database.", "supported"),
        ("The refund was paid. Do not call.", "The refund was paid.", "supported"),
    ],
)
def test_shared_words_do_not_support_their_negation(chat, said, summary, verdict):
    assert [one.verdict for one in explained(chat, summary, said)] == [verdict]


def test_later_messages_support_nothing(chat):
    summary_id = chat.tell("Good morning.", summary="The kettle arrived dented.")
    chat.tell(COMPLAINT)
    assert not chat.recovery.explain(summary_id).sentences[0].supported


def test_a_sentence_may_draw_on_several_messages(chat):
    summary = "The kettle arrived dented and the warehouse approved a replacement."
    [sentence] = explained(chat, summary, COMPLAINT, *tool_turn("warehouse: replacement approved"))
    assert sentence.overlap == 1
    assert {one.role for one in sentence.excerpts} == {"user", "tool"}


def test_an_invented_identifier_outweighs_any_overlap(chat):
    [sentence] = explained(chat, "The blue kettle of ORD-99812 arrived dented.", COMPLAINT)
    assert sentence.overlap > 0.5
    assert (sentence.supported, sentence.unsourced) == (False, ("ORD-99812",))


@pytest.mark.parametrize(("amount", "supported"), [("1819.92", True), ("$75", False)])
def test_a_figure_must_be_in_a_source_though_its_commas_need_not(chat, amount, supported):
    [sentence] = explained(chat, f"Paid {amount} for the dented blue kettle.", COMPLAINT)
    assert sentence.supported is supported


def test_titles_and_list_markers_are_no_claims(chat):
    summary = "## SESSION INTENT\n\n10. The kettle arrived dented.\n---\n**Next steps:**\n"
    assert [one.supported for one in explained(chat, summary, COMPLAINT)] == [True]


def test_chinese_sentences_are_explained(chat):
    sentences = explained(
        chat, "收货地址改成上海。飞艇会送来钢琴。", "请把我的收货地址改成上海浦东。"
    )
    assert [one.supported for one in sentences] == [True, False]


def test_a_passage_deep_in_a_long_message_points_into_it(chat):
    message = HumanMessage(f"😀 {prose(500)} The voucher expires on Friday. {prose(500, 'more')}")
    [sentence] = explained(chat, "The voucher expires Friday.", message)
    [excerpt] = sentence.excerpts
    assert marked(excerpt) == ["voucher", "expires", "Friday"]
    assert render(message)[excerpt.start :].startswith(excerpt.text)


def test_an_excerpt_of_a_log_leaves_out_the_lines_around_it(chat):
    log = ["heartbeat sent"] * 3 + ["ERROR connection pool exhausted"] + ["heartbeat sent"] * 3
    [sentence] = explained(chat, "The pool was exhausted.", *tool_turn("\n".join(log)))
    assert [one.text for one in sentence.excerpts] == ["ERROR connection pool exhausted"]


def with_only_the_latest_checkpoint(chat):
    latest = chat.saver.get_tuple({"configurable": {"thread_id": "t"}})
    pruned = InMemorySaver()
    versions = latest.checkpoint["channel_versions"]
    pruned.put(latest.parent_config, latest.checkpoint, latest.metadata, versions)
    return pruned


def test_lost_originals_are_counted(chat):
    summary_id = chat.tell(COMPLAINT, summary="The kettle arrived dented.")

    explanation = Recovery(chat.store, with_only_the_latest_checkpoint(chat)).explain(summary_id)

    assert explanation.missing_messages == chat.store.compaction(summary_id).source_count
    assert not explanation.sentences[0].supported


def test_a_lost_or_unknown_summary_is_an_error_that_says_why(chat):
    summary_id = chat.tell(COMPLAINT)
    with pytest.raises(CheckpointError, match="nothing of this thread"):
        Recovery(chat.store, InMemorySaver()).explain(summary_id)
    with pytest.raises(NotFoundError):
        chat.recovery.explain("unknown")


async def test_the_async_twin_agrees_and_both_say_that_it_is_no_proof(chat):
    summary_id = chat.tell(COMPLAINT, summary="The kettle arrived dented.")
    explanation = await chat.recovery.aexplain(summary_id, "t")
    assert explanation == chat.recovery.explain(summary_id)
    assert "word overlap, not proof" in explanation.caveat


REFUSED = used("cancel_order", {"order_id": "ORD-1001"}, "Error: it has left the depot")
MIXED = "The kettle arrived dented. A zeppelin is due. It cost $75. ORD-1001 was cancelled."
VERDICTS = [
    ("supported", "The passages have 100% of its words."),
    ("unconfirmed", "Nothing shows it wrong, but no passage has most of its words."),
    ("flagged", "No source has $75, and it is no sum or difference of the other amounts."),
    ("flagged", "The call to cancel_order failed, and no other call did it."),
]


@pytest.mark.parametrize("was_checked", [True, False])
def test_each_sentence_has_a_verdict_and_a_reason_whenever_the_rules_ran(store, was_checked):
    chat = Chat(store, validation_enabled=was_checked)
    explanation = chat.recovery.explain(chat.tell(COMPLAINT, *REFUSED, summary=MIXED))

    assert [(one.verdict, one.reason) for one in explanation.sentences] == VERDICTS
    assert [one.supported for one in explanation.sentences] == [True, False, False, False]
    assert [one.findings for one in explanation.sentences] == [(), (), ("amount",), ("outcome",)]
    assert explanation.checked == ("identifier", "date", "amount", "owner", "outcome")


@pytest.mark.parametrize(("was_checked", "flagged"), [(True, 2), (False, 0)])
def test_lost_sources_neither_add_a_flag_nor_take_a_recorded_one_away(store, was_checked, flagged):
    chat = Chat(store, validation_enabled=was_checked)
    summary_id = chat.tell(COMPLAINT, *REFUSED, summary=MIXED)

    explanation = Recovery(store, with_only_the_latest_checkpoint(chat)).explain(summary_id)

    assert [one.verdict for one in explanation.sentences].count("flagged") == flagged
    assert bool(explanation.checked) is was_checked


def test_a_date_or_a_total_that_the_rules_accept_is_not_doubted(chat):
    said = "The kettle was $19.50 and the toaster $30, delivered 2026-03-14."
    summary = "The kettle ($19.50) and toaster ($30), $49.50, were delivered March 14."
    assert [one.verdict for one in explained(chat, summary, said)] == ["supported"]


def test_a_finding_in_a_title_is_not_hidden(chat):
    sentences = explained(chat, "## load_invoice_rows\n\nThe kettle arrived dented.", COMPLAINT)
    assert [one.verdict for one in sentences] == ["flagged", "supported"]


def deny_dents(claim):
    if "mint" in claim.text:
        return Judgement(ruling="contradicted", quotation="arrived dented")
    return "supported"


@pytest.mark.parametrize("when", ["recording", "explaining"])
async def test_a_checker_flags_prose_whether_it_ran_then_or_runs_now(store, when):
    chat = Chat(store, checker=deny_dents if when == "recording" else None)
    summary_id = chat.tell(COMPLAINT, summary="The kettle arrived in mint condition.")

    now = deny_dents if when == "explaining" else None
    explanation = await chat.recovery.aexplain(summary_id, checker=now)

    [sentence] = explanation.sentences
    assert (sentence.verdict, sentence.findings) == ("flagged", ("claim",))
    assert ("arrived dented" in sentence.reason) is bool(now)
    assert (explanation.checker, explanation.checker_status) == ("function", "complete")
    assert {"claim", "consent"} <= set(explanation.checked)
    assert len(store.findings("t")) == (when == "recording")


def test_a_checker_confirms_a_paraphrase_and_one_that_fails_has_checked_nothing(chat):
    summary_id = chat.tell(COMPLAINT, summary="Upon delivery her kettle showed visible damage.")
    confirmed, failed = (
        chat.recovery.explain(summary_id, checker=one) for one in (deny_dents, lambda claim: 1 / 0)
    )

    assert [one.sentences[0].verdict for one in (confirmed, failed)] == ["supported", "unconfirmed"]
    assert (failed.checker_status, "claim" in failed.checked) == ("not_run", False)
