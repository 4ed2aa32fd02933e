import base64
import json
import random

import pytest
from hypothesis import given
from langchain_core.messages import AIMessage, HumanMessage

from contextsage import ConfigurationError
from contextsage.formats.messages import render
from tests.recovery.agents import Chat, marked, tool_turn
from tests.search.test_words import TRICKY
from tests.support import order_turns, prose, thread


def test_replaced_and_live_messages_are_found_with_their_ids(chat):
    first = chat.tell(HumanMessage("The blue kettle arrived dented.", id="old"))
    chat.tell("Something else entirely.")
    chat.agent.update_state(thread(), {"messages": [AIMessage("A new kettle is due.", id="new")]})

    found = chat.recovery.search("t", "dented kettle")

    assert [(one.message_id, one.role, one.summary_id) for one in found] == [
        ("old", "user", first),
        ("new", "assistant", None),
    ]
    assert marked(found[0]) == ["kettle", "dented"]


def test_a_summary_is_not_part_of_the_transcript(chat):
    chat.tell("Hello there.", summary="They discussed zeppelins.")
    assert chat.recovery.search("t", "zeppelins") == []


def test_eight_shuffled_words_of_a_message_find_it(chat):
    rng = random.Random(1)
    vocabulary = ["".join(rng.choices("bdgkmptv", k=6)) for _ in range(300)]
    texts = [rng.choices(vocabulary, k=rng.choice([10, 30, 90])) for _ in range(60)]
    chat.tell(*(HumanMessage(" ".join(text), id=f"m{at}") for at, text in enumerate(texts)))
    for at in range(0, 60, 3):
        found = chat.recovery.search("t", " ".join(rng.sample(texts[at], 8)), limit=1)
        assert [one.message_id for one in found] == [f"m{at}"]


def test_the_excerpt_of_a_long_message_is_short_and_has_the_words_together(chat):
    text = f"A voucher. {prose(900)} The voucher expires on Friday. {prose(900, 'more')}"
    chat.tell(text)
    [excerpt] = chat.recovery.search("t", "when does the voucher expire?")
    assert "The voucher expires on Friday." in excerpt.text
    assert len(excerpt.text) <= 300
    assert text[excerpt.start :].startswith(excerpt.text)


@pytest.mark.parametrize(
    ("text", "query", "highlights"),
    [
        ("我想把订单的收货地址改成上海。", "地址 收货", ["收货地址"]),
        ("我的猫叫小白。", "猫在哪里", ["猫"]),
        ("配送先を東京のホテルに変更してください。", "ホテル 東京", ["東京", "ホテル"]),
        ("ﾎﾃﾙのｶﾞｲﾄﾞ", "ガイド", ["ｶﾞｲﾄﾞ"]),
        ("请查询ORD-77的状态", "ord-77", ["ORD-77"]),
        (json.dumps({"city": "😀北京市"}), "北京", ["\\u5317\\u4eac"]),
        (json.dumps("first\nsecond"), "second", ["second"]),
        ("배송지를 바꿔 주세요", "배송지", ["배송지"]),
        ("मुझे किताब चाहिए", "किताब", ["किताब"]),
        ("Ein CAFÉ in der Straße", "cafe strasse", ["CAFÉ", "Straße"]),
        ("😀😀 two refunds were issued", "refunded", ["refunds"]),
        ("It costs $1,819.92 now", "1819.92", ["1,819.92"]),
        ("total=1819.92", "$1,819.92", ["1819.92"]),
        ('{"orderId": 5}', "order_id", ["orderId"]),
        ('{"order_id": 5}', "orderId", ["order_id"]),
    ],
)
def test_words_are_found_in_any_script_and_spelling(chat, text, query, highlights):
    chat.tell("今天天气很好。", "明日は雨です。", HumanMessage(text, id="wanted"))
    best = chat.recovery.search("t", query)[0]
    assert (best.message_id, marked(best)) == ("wanted", highlights)


def test_an_identifier_finds_neither_a_longer_one_nor_its_siblings(chat):
    chat.tell("See ORD-12.", "See ORD-1.", "See ORD-7, item 1.")
    assert [one.text for one in chat.recovery.search("t", "ORD-1")] == ["See ORD-1."]


def test_tool_arguments_are_searched(chat):
    chat.tell(*order_turns(3))
    found = chat.recovery.search("t", "order_id ORD-1001", limit=2)
    assert {one.role for one in found} == {"assistant", "tool"}


@pytest.mark.parametrize(
    "query", ['"kettle', "kettle NOT dented", "-kettle", "NEAR(kettle", "stems:kettle", "^kettle*"]
)
def test_quotes_and_operators_are_plain_text(chat, query):
    chat.tell("The kettle is dented.")
    assert [one.text for one in chat.recovery.search("t", query)] == ["The kettle is dented."]


@pytest.mark.parametrize("query", ["", "  ", "*", '""', "kett*", "what about the zeppelin?"])
def test_a_query_with_no_telling_word_in_common_finds_nothing(chat, query):
    chat.tell("What about the kettle?")
    assert chat.recovery.search("t", query) == []


def test_a_query_of_only_common_words_still_finds_them(chat):
    chat.tell("To be or to have been.")
    assert len(chat.recovery.search("t", "to be")) == 1


def test_the_longest_query_works_and_a_longer_one_is_refused(chat):
    text = base64.b64encode(random.Random(0).randbytes(7_500)).decode()
    chat.tell(text)
    assert len(chat.recovery.search("t", text)) == 1
    with pytest.raises(ConfigurationError, match="at most 10,000 characters"):
        chat.recovery.search("t", text + "x")


@pytest.mark.parametrize(("query", "limit", "name"), [(None, 1, "query"), ("x", 0, "limit")])
def test_a_bad_argument_is_named(chat, query, limit, name):
    with pytest.raises(ConfigurationError, match=name):
        chat.recovery.search("t", query, limit=limit)


def test_another_threads_messages_are_not_found(chat):
    chat.tell("The kettle is dented.", thread_id="other")
    assert chat.recovery.search("t", "kettle") == []


def test_a_recall_result_is_not_found_beside_its_original(chat):
    chat.tell(*tool_turn("The locker code is LK-4471."))
    assert "LK-4471" in chat.recall(query="locker").text
    assert [one.text for one in chat.recovery.search("t", "LK-4471")] == [
        "The locker code is LK-4471."
    ]


async def test_the_async_twin_agrees(chat):
    chat.tell(*order_turns(3))
    found = await chat.recovery.asearch("t", "shipped tracking")
    assert found
    assert found == chat.recovery.search("t", "shipped tracking")


def test_searching_writes_no_content_to_disk(chat, tmp_path, monkeypatch):
    monkeypatch.setenv("SQLITE_TMPDIR", str(tmp_path))
    chat.tell("The kettle is dented.")
    assert chat.recovery.search("t", "kettle")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files
    assert not [path for path in files if b"kettl" in path.read_bytes()]


@given(text=TRICKY, query=TRICKY)
def test_any_query_gives_excerpts_that_point_into_their_messages(store, text, query):
    chat = Chat(store)
    chat.agent.update_state(thread(), {"messages": [HumanMessage(text + " " + query)]})
    [entry] = chat.recovery.transcript("t")
    for excerpt in chat.recovery.search("t", query):
        assert render(entry.message)[excerpt.start :].startswith(excerpt.text)
        assert excerpt.highlights
        assert all(marked(excerpt))
