"""Neighbours and rerankers order the results, and an exact identifier still comes first."""

import asyncio
import threading
from types import SimpleNamespace

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from benchmarks.chat_search import measure
from contextsage import ConfigurationError, ModelError
from contextsage._util import local_models
from contextsage.search.ranking import RERANKED
from tests.recovery.agents import Chat, marked, recall_call
from tests.support import prose, thread

APART = ["Hm.", "Well.", "So."]
PARCELS = [
    *(f"The refund status of order ORD-{number} is open." for number in range(20, 24)),
    *APART,
    "ORD-12 went out on Monday.",
]


def texts(excerpts):
    return [one.text for one in excerpts]


def preferring(word):
    """Scores the passages that end their own message with the word."""
    return lambda _, passages: [word in one.rpartition("\n")[2] for one in passages]


def test_words_of_the_neighbouring_messages_break_a_tie(chat):
    chat.tell("The hotel was cheap.", *APART, "How was Lisbon?", "The hotel was noisy.", *APART)
    found = texts(chat.recovery.search("t", "Lisbon hotel"))
    assert found.index("The hotel was noisy.") < found.index("The hotel was cheap.")
    assert len(found) == 3


def test_a_question_finds_a_reply_that_has_none_of_its_words(chat):
    chat.tell(*APART, AIMessage("What are your cats called?"), "Luna and Oliver.", *APART)
    asked, reply, *_ = chat.recovery.search("t", "What are the names of Mia's cats?")
    assert (marked(asked), reply.text, reply.highlights) == (["cats"], "Luna and Oliver.", ())
    assert texts(chat.recovery.search("t", "cats names")) == [asked.text]
    assert "> Luna and Oliver." in chat.recall(query="What are the names of my cats?").text


def test_a_verb_is_found_in_its_irregular_forms(chat):
    chat.tell("The bike is red.", *APART, "I bought the bike in May.")
    assert marked(chat.recovery.search("t", "When did I buy a bike?")[0]) == ["bought", "bike"]


@pytest.mark.parametrize("reranker", [None, preferring("refund")])
@pytest.mark.parametrize(
    "value", ["ORD-12", "src/shop/postage.py", "ana@example.com", "48213", "$1,819.92"]
)
def test_an_exact_identifier_comes_first(store, reranker, value):
    chat, wanted = Chat(store, recall={"reranker": reranker}), f"{value} went out on Monday."
    chat.tell(*PARCELS[:-1], wanted)
    query = f"What is the open refund status of the order with {value}?"
    assert chat.recovery.search("t", query, reranker=reranker)[0].text == wanted
    assert f"> {wanted}" in chat.recall(query=query).text


@pytest.mark.parametrize("reranker", [None, preferring("See")])
@pytest.mark.parametrize(
    ("value", "alike"),
    [
        ("ORD-12", "ORD-12-B"),
        ("ORD-12", "RET-ORD-12"),
        ("#W2378156", "W2378156-2"),
        ("ana@example.com", "maria.ana@example.com"),
        ("ana@example.com", "ana@example.com.au"),
        ("src/config.py", "src/configs.py"),
        ("get_user", "get_user_id"),
    ],
)
def test_an_identifier_comes_before_those_that_look_like_it(store, reranker, value, alike):
    chat = Chat(store, recall={"reranker": reranker, "max_tokens": 200})
    wanted = f"We talked for a long time about {value.upper()}."
    chat.tell(wanted, *(f"See {alike}, as of day {day} {'.' * 90}" for day in range(12)))
    found = texts(chat.recovery.search("t", value, reranker=reranker))
    assert found[0] == wanted
    assert alike in found[1]
    assert f"> {wanted}" in chat.recall(query=value).text


def test_a_name_in_a_path_or_behind_a_dot_is_no_look_alike(chat):
    wanted = "api.get_user failed in src/users.py"
    chat.tell("I like get_user.", "I like users.py too.", *APART, wanted)
    for query in ("get_user failed", "users.py failed"):
        assert chat.recovery.search("t", query)[0].text == wanted


def test_the_local_reranker_fuses_the_two_orders_whatever_the_scale_of_its_scores(
    chat, monkeypatch
):
    chat.tell(*(one for number in range(4) for one in (f"The bike {number} broke.", *APART * 2)))
    monkeypatch.setattr(local_models, "find_spec", bool)
    for scale in (0.001, 1000):

        def classify(_, passage, scale=scale):
            return [scale * {"0": 0, "1": 3, "2": 1, "3": 2}[passage.split()[-2]]]

        model = SimpleNamespace(labels=["score"], classify=classify)
        monkeypatch.setitem(local_models._models, "scripted", model)
        found = chat.recovery.search("t", "bike", reranker="local:scripted")
        assert [one.text.split()[-2] for one in found] == ["1", "0", "3", "2"]


def test_a_year_is_no_identifier(chat):
    chat.tell("Happy 2023!", *APART, "We camped by the lake with the kids.")
    assert "camped" in chat.recovery.search("t", "Where did the kids camp in 2023?")[0].text


def test_a_reranker_orders_the_best_matches_and_leaves_the_rest(chat):
    chat.tell(*(f"Parcel number {number:02} is here." for number in range(RERANKED + 3)))
    plain = chat.recovery.search("t", "parcel", limit=99)

    def backwards(_, passages):
        return range(len(passages))

    reranked = chat.recovery.search("t", "parcel", limit=99, reranker=backwards)
    assert reranked == plain[:RERANKED][::-1] + plain[RERANKED:]
    assert chat.recovery.search("t", "parcel", limit=1, reranker=backwards) == reranked[:1]


def test_a_reranker_is_shown_what_led_to_a_message_and_the_matching_part_of_a_long_one(chat):
    shown = []
    chat.tell(
        "Which one?",
        HumanMessage("The kettle.", name="Ana"),
        f"{prose(900)} The kettle leaks. {prose(900, 'more')}",
    )
    chat.recovery.search("t", "kettle", reranker=lambda *given: shown.extend(given) or [0, 0])
    query, (short, long) = shown
    assert (query, short) == ("kettle", "Which one?\nAna: The kettle.")
    assert "The kettle leaks." in long
    assert len(long) <= 1000


async def test_an_async_reranker_runs_on_the_callers_loop_and_serves_sync_calls_too(chat):
    threads = []

    async def reranker(query, passages):
        threads.append(threading.current_thread())
        await asyncio.sleep(0)
        return preferring("ORD-23")(query, passages)

    chat.tell(*PARCELS)
    found = await chat.recovery.asearch("t", "refund", reranker=reranker)
    assert "ORD-23" in found[0].text
    assert threads == [threading.current_thread()]
    assert chat.recovery.search("t", "refund", reranker=reranker) == found


async def test_the_recall_tool_quotes_what_its_reranker_prefers_and_shows_it_no_secret(store):
    shown, notes = [], [f"Parcel {word} is late. {prose(60, word)}" for word in "abcdefghij"]

    def reranker(query, passages):
        shown.extend(passages)
        return preferring("zebra")(query, passages)

    chat = Chat(store, recall={"reranker": reranker, "max_tokens": 200})
    chat.tell(*notes, f"My password is hunter2xyz9. The parcel has a zebra. {prose(150)}")
    chat.script(recall_call(query="late parcel"), "Done.")
    await chat.agent.ainvoke({"messages": [HumanMessage("Continue.")]}, thread())

    assert "zebra" in chat.model.prompts[-1][-1].text
    assert any("password" in one for one in shown)
    assert not any("hunter2xyz9" in one for one in shown)


def fail(_, passages):
    raise RuntimeError(passages[0])


@pytest.mark.parametrize(
    "reranker",
    [fail, lambda *_: None, lambda *_: [1], lambda _, passages: [float("nan")] * len(passages)],
)
def test_a_failing_reranker_fails_a_search_but_not_the_recall_tool(store, reranker, caplog):
    chat = Chat(store, recall={"reranker": reranker})
    chat.tell(*PARCELS)
    with pytest.raises(ModelError, match="the reranker") as raised:
        chat.recovery.search("t", "refund", reranker=reranker)
    assert "ORD-20" in chat.recall(query="refund").text
    assert "without its reranker" in caplog.text
    assert "ORD-" not in f"{raised.value} {caplog.text}"


@pytest.mark.parametrize(
    ("reranker", "error"),
    [
        ("best", "not 'best'"),
        (7, "not int"),
        ("local:", "name or the folder"),
        (len, "two arguments"),
    ],
)
def test_a_bad_reranker_is_refused_before_anything_is_read(chat, reranker, error):
    with pytest.raises(ConfigurationError, match=error):
        chat.recovery.search("t", "kettle", reranker=reranker)
    with pytest.raises(ConfigurationError, match=error):
        chat.recovery.as_tool(reranker=reranker)


def test_the_local_reranker_names_the_extra_that_it_needs(chat, monkeypatch):
    monkeypatch.setattr("contextsage._util.local_models.find_spec", lambda _: None)
    with pytest.raises(ConfigurationError, match=r"a local reranker needs torch.*`models` extra"):
        chat.recovery.search("t", "kettle", reranker="local")


def test_the_benchmark_counts_hits_and_misses():
    said = ["I adopted a cat.", *APART * 4, "My bike broke.", *APART * 4]
    turns = [
        {"speaker": ("Ana", "Bo")[at % 2], "dia_id": f"D1:{at}", "text": text}
        for at, text in enumerate(said)
    ]
    asked = [{"question": "Who adopted a cat?", "evidence": [f"D1:{at}"]} for at in (0, 13, 99)]
    chats = [{"conversation": {"session_1": turns, "session_1_date_time": "May"}, "qa": asked}]
    [counts] = measure(chats, None, has_names=True, with_tool=True).values()
    assert (counts["questions"], counts["top five"], counts["recalled"]) == (2, 1, 1)


@pytest.mark.parametrize("collect", [dict.fromkeys, set])
def test_scores_that_have_no_order_are_refused(chat, collect):
    chat.tell(*PARCELS)
    with pytest.raises(ModelError, match="in a list"):
        chat.recovery.search("t", "refund", reranker=lambda _, its: collect(range(len(its))))
