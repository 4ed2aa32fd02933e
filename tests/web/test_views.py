"""Each view, read over HTTP from a real server."""

import asyncio
import re
import shutil
import threading
from datetime import timedelta

import httpx
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.store.memory import InMemoryStore

from contextsage import ProvenanceStore, Recovery
from contextsage.report.conversation import Conversation
from contextsage.web import create_app
from tests.ingest.producers import INVENTED, SUMMARIZERS, make_writer, talk, trimming
from tests.recovery.agents import Chat, tool_turn
from tests.recovery.rig import tamper
from tests.shop import FAREWELL, RULE, file_a_return
from tests.store.builders import KEY, START, edit, entry, fact, finding, record
from tests.support import call, order_turns, prose, scripted, thread
from tests.test_docs import ROOT
from tests.web.serving import is_pending, links_in, text_of

RETURN = "return-1"


def listed(text):
    return re.findall(r"chat-\d+", text.split("Last summarized")[-1])


def link_to(response, view):
    return next(one for one in links_in(response) if one.startswith(view))


@pytest.fixture
def many(database_url):
    """Thirty threads, one a day. Every third has a finding, and every fifth lost a rule."""
    with ProvenanceStore(database_url, key=KEY) as store:
        for number in range(30):
            is_lost = number % 5 == 0
            its = entry(
                f"s{number}",
                f"chat-{number}",
                created_at=START + timedelta(days=number),
                labels={"tenant": "odd" if number % 2 else "even"},
                producer="codex" if number < 4 else "langmem",
                model=f"model-{number % 3}",
                findings=[] if number % 3 else [finding("FAKE-7001")],
                facts=[fact("Never do it.", 0, kind="instruction", must_keep=is_lost)],
                validation_status="failed_unrecovered" if is_lost else "passed",
            )
            record(store, its)
        yield store


def test_the_overview_counts_filters_and_pages_on_each_database(explore, many):
    client = explore(store=many)
    first = client.open("/")
    text = text_of(first)
    assert "30 summaries in 30 conversations" in text
    assert "10 Made-up or wrong statements" in text and "6 Instructions dropped" in text
    assert "model-0 10 10 10 (100%)" in text and "4 Jan 2025 1 1" in text
    following = listed(client.read(link_to(first, "/?cursor")))
    assert listed(text) + following == [f"chat-{number}" for number in reversed(range(30))]

    for filters, expected in [
        ({"label": "tenant=odd", "producer": "codex"}, [3, 1]),
        ({"from": "2025-01-03", "to": "2025-01-05"}, [4, 3, 2]),
        ({"model": "model-1", "show": "losses"}, [25, 10]),
        ({"producer": "codex", "show": "findings"}, [3, 0]),
    ]:
        assert listed(client.read("/", **filters)) == [f"chat-{one}" for one in expected]
    assert "No conversation matches the filters" in client.read("/", label="tenant=none")
    assert re.findall(r"chat-\d+", client.read("losses", label="tenant=odd")) == [
        f"chat-{one}" for one in (25, 15, 5)
    ]
    scoped = explore(store=many, authorize=lambda _: {"tenant": "odd"})
    assert listed(scoped.read("/", show="losses")) == ["chat-25", "chat-15", "chat-5"]


def test_the_overview_says_how_far_it_looked_in_a_large_store(explore, store, monkeypatch):
    saver = InMemorySaver()
    for name in ("old", "new"):
        recovery = file_a_return(store, name, saver)
    for limit in ("MOST_SWEPT", "MOST_RECORDS_COMPARED", "MOST_RECORDS_VERIFIED"):
        monkeypatch.setattr(f"contextsage.web.views.overview.{limit}", 1)
    client = explore(recovery)
    overview = client.open("/")
    assert "Covers the latest 1 conversation" in text_of(overview)
    assert "Not checked yet" in text_of(overview) and "Unchanged" not in text_of(overview)
    assert client.read(link_to(overview, "/uses")).count("gift_card_7100999 to") == 2
    assert "Covers the 4 records" in client.read("integrity")
    assert "Covers the 4 records" in client.read("/")


def test_an_empty_store_says_so(explore, store):
    client = explore()
    assert "No conversation has a record yet" in client.read("/")
    assert "No record has that" in text_of(client.search("ORD-1001"))
    assert "No record names a message" in explore(Recovery(store, InMemorySaver())).read("/")


def test_figures_across_threads_say_what_they_count_and_leave_out(explore, store):
    kept = [fact("BAY-2210", 0, disposition="summarized")]
    record(store, entry("s1", "old", created_at=START, facts=kept))
    record(store, entry("s2", "new", created_at=START + timedelta(days=100)))
    client = explore()
    overview = client.read("/")
    assert "the 90 days up to 11 Apr 2025" in overview and "own page can show more" in overview
    assert "Examined With something made up or wrong" in overview
    assert "A later summary may have dropped" in text_of(client.search("BAY-2210"))
    assert "Checker A second model" in client.read("terms")


def test_a_long_thread_is_paged_and_every_message_has_an_address(explore, store):
    chat = Chat(store)
    for start in (0, 15):
        chat.tell(*order_turns(15, start))
    client, numbers, address = explore(chat.recovery), [], "/thread?id=t"
    while address:
        page = client.open(address)
        numbers += map(int, re.findall(r'<article[^>]* id="m(\d+)"', page.text))
        following = re.search(r'rel="next" href="([^"#]+)', page.text)
        address = following and following[1].replace("&amp;", "&")
    assert numbers == list(range(1, len(chat.recovery.transcript("t")) + 1))
    assert "Messages 101–130 of 130" in client.read("thread/find", id="t", at=101)
    assert "It has shipped" not in client.read("thread", id="t", show="user").split("Messages")[1]


def test_what_the_agent_had_is_read_from_the_saved_history(explore, store):
    client = explore(file_a_return(store))
    early, late = (client.read("thread/message", id=RETURN, at=at) for at in (4, 9))
    assert "It had messages 1–3 in full" in early and "no longer had" not in early
    assert "at its next reply, message 10" in late and "saved at that moment" in late
    assert "It no longer had messages 1–8" in late and "gift_card_7100999" in late
    assert RULE not in late


def test_the_agent_is_not_said_to_have_lost_a_message_that_has_no_id(explore, store):
    agent = SUMMARIZERS["deepagents"](saver := InMemorySaver(), make_writer())
    for _ in range(4):
        agent.invoke({"messages": ["Go on."]}, thread())
    (recovery := Recovery(store, saver)).backfill()
    assert recovery.transcript("t")[0].source.message_id is None
    client = explore(recovery)
    early, late = (client.read("thread/message", id="t", at=at) for at in (4, 8))
    assert "It had messages 1–3 in full" in early and "no longer had" not in early
    assert "no longer had messages 1–4," in late and "It had messages 5–7 in full" in late


def test_where_no_history_was_saved_the_records_say_what_the_agent_had(explore, store):
    chat = Chat(store)
    chat.tell("Hello.")
    chat.tell("Again.")
    client = explore(chat.recovery)
    # Both came as input. The first was kept by the summary, and so was written before it.
    kept, later = (client.read("thread/message", id="t", at=at) for at in (4, 8))
    assert "worked out from the records" in kept and "It had messages 1–3 in full" in kept
    assert "It no longer had messages 1–3" in later and "It had messages 4–7 in full" in later


def test_a_values_life_has_its_origin_its_fates_and_its_calls(explore, store):
    client = explore(file_a_return(store))
    life = client.read(link_to(client.search("8830127745"), "/thread/value"))
    assert "item_id 8830127745" in life and "From a tool, message 3" in life
    assert "Dropped Summary 1" in life and "Called return_items" in life


def test_the_search_finds_words_tools_summaries_and_ids(explore, store):
    client = explore(file_a_return(store))
    assert "Message 7 from the user" in text_of(client.search("flickering", id=RETURN))
    assert "Message 10 from the agent" in text_of(client.search("return_items", id=RETURN))
    assert "Summary 2" in text_of(client.search("refund goes", id=RETURN))
    assert FAREWELL in text_of(client.search("label way"))
    assert "Made up by a summary" in text_of(client.search("Was gift_card_7100999 real?"))
    assert "the ID of the conversation" in text_of(client.search(RETURN))
    assert "No message or summary has" in text_of(client.search('"(*', id=RETURN))


def test_the_search_finds_no_secret(explore, store):
    chat = Chat(store)
    chat.tell("My password is Tr0ub4dor-xk.", AIMessage("I typed Tr0ub4dor-xk."))
    client = explore(chat.recovery)
    assert "No message or summary has" in text_of(client.search("Tr0ub4dor-xk", id="t"))
    assert not any("Tr0ub4dor" in one.text for one in client.crawl().values())


def test_without_content_every_page_works_and_says_what_it_cannot_show(explore, store):
    file_a_return(store)
    client = explore()
    pages = {address: one for address, one in client.crawl().items() if "report" not in address}
    assert len(pages) > 30
    for address, page in pages.items():
        assert page.status_code == 200 and "W4417230" not in page.text
        assert "/thread" not in address or "The messages are not available" in page.text
    assert "In a message from the user" in text_of(client.search("#W4417230"))


@pytest.mark.parametrize("producer", ["deepagents", "langmem", "custom-state-key", "trimming"])
def test_another_systems_compactions_stand_in_their_places(explore, store, producer):
    build, saver = SUMMARIZERS.get(producer, trimming), InMemorySaver()
    said = talk(build(saver, make_writer()), 4)
    recovery = Recovery(store, saver)
    recovery.backfill()
    client, blind = explore(recovery), explore()
    story = client.read("thread", id="t")
    assert f"{len(said)} messages" in story and "Outside the main" not in story
    assert (INVENTED if producer != "trimming" else "Removal 1 removed messages 1–") in story
    assert "outside the main" not in story and "added back" not in story
    assert "Outside the main" not in blind.read("thread", id="t")
    for summary in {one for one in links_in(client.open("thread?id=t")) if "/summary?" in one}:
        assert "Missing" not in client.read(summary)
    assert "From a tool, message 3" in text_of(client.search("TRK700000", id="t"))


def test_a_summarys_counts_agree_with_the_fates_of_its_values(explore, store):
    talk(SUMMARIZERS["custom-user-in-front"](saver := InMemorySaver(), make_writer()), 3)
    (recovery := Recovery(store, saver)).backfill()
    client, second = explore(recovery), store.history("t")[1]
    assert second.summarized_facts == 0  # it tracks only the values of its own messages
    page = client.open("thread/summary", id="t", summary=second.summary_id)
    counts = f"Kept 2 values, dropped {page.text.count('<tr class=')}."
    for text in (text_of(page), client.read("thread/summaries", id="t")):
        assert counts in text and "Kept 0" not in text
    assert counts in client.read("thread/report", id="t", content="yes")
    assert "Kept 0" not in client.read("thread", id="t")
    assert "What became of 3 more is not recorded" in explore().read("thread/summaries", id="t")


def test_a_rule_that_another_producers_second_summary_drops_needs_attention(explore, store):
    writer = scripted(f"The user said: {RULE}", "They asked about orders.")
    agent = SUMMARIZERS["custom-user-in-front"](saver := InMemorySaver(), writer)
    agent.invoke({"messages": [RULE]}, thread())
    talk(agent, 3)
    (recovery := Recovery(store, saver)).backfill()
    assert f"Summary 2 dropped 1 instruction {RULE}" in explore(recovery).read("thread", id="t")
    assert "kept the instructions of the summary before" in explore().read("thread/checks", id="t")


def test_messages_that_vanished_without_a_record_are_shown_as_a_gap(explore, store):
    agent, recovery = trimming(saver := InMemorySaver()), Recovery(store, saver)
    talk(agent, 2)
    recovery.backfill()
    talk(agent, 2, start=2)
    story = explore(recovery).read("thread", id="t")
    assert "8 messages could not be recovered" in story and "no record explains that" in story
    assert "Missing. To pass on to an engineer:" in story


def test_every_page_of_a_thread_says_that_a_record_was_changed(explore, store, monkeypatch):
    monkeypatch.setattr("contextsage.web.views.thread.MESSAGES_PER_PAGE", 5)
    client = explore(file_a_return(store))
    edit(f"sqlite:///{store.location}", "UPDATE contextsage_compactions SET finding_count = 0")
    pages = [one for address, one in client.crawl().items() if address.startswith("/thread")]
    for page in [*pages, client.search("lamp", id=RETURN)]:
        assert text_of(page).count("Something was changed or removed") == 1, page.url


def test_the_list_of_threads_marks_the_one_that_was_changed(explore, store):
    record(store, entry("s1", "honest"), entry("s2", "forged", findings=[finding("FAKE-7001")]))
    hiding = "UPDATE contextsage_compactions SET finding_count = 0 WHERE finding_count = 1"
    edit(f"sqlite:///{store.location}", hiding)
    overview = explore().read("/")
    assert "forged Changed or removed" in overview and "honest Changed" not in overview
    assert "forged Nothing noted" not in overview


def test_behind_a_deleted_record_the_story_is_not_called_whole(explore, store):
    recovery = file_a_return(store)
    for table in ("mentions", "summary_spans", "facts", "findings", "sources", "parents"):
        edit(f"sqlite:///{store.location}", f"DELETE FROM contextsage_{table} WHERE sequence = 2")
    edit(f"sqlite:///{store.location}", "DELETE FROM contextsage_compactions WHERE sequence = 2")
    client = explore(recovery)
    for text in (client.read(one, id=RETURN, content="yes") for one in ("thread", "thread/report")):
        assert "The whole conversation" not in text and "may have asked more before" in text
        assert "may have come before a summary that has no record" in text
    assert {one.status_code for one in client.crawl().values()} == {200}
    assert "From a summary" not in client.read("thread/values", id=RETURN)


def test_a_log_that_starts_late_is_not_called_whole(explore, store):
    record(store, entry("s", skipped=("missing_sources",)))
    story = explore(Recovery(store, InMemorySaver())).read("thread", id="t")
    assert "only a part of the conversation" in story


def test_the_last_replaced_message_is_not_passed_off_as_the_end(explore, store):
    chat = Chat(store, storage=(storage := InMemoryStore()))
    chat.tell("Hello.")
    for recovery in (Recovery(store, storage=storage), Recovery(store, InMemorySaver())):
        story = explore(recovery).read("thread", id="t")
        assert "this may not be the end" in story and "The whole conversation" not in story
    whole = explore(chat.recovery).read("thread", id="t")
    assert "The whole conversation" in whole and "may not be the end" not in whole
    assert "may number them differently" in explore().read("thread", id="t")


def test_an_unreadable_summary_is_not_called_clean(explore, store):
    record(store, entry("s", skipped=("summary_unreadable",), validation_status="skipped"))
    story = explore().read("thread", id="t")
    assert "Not examined for made-up or wrong statements" in story and "Nothing made" not in story


def test_a_reworded_instruction_and_a_shortened_path_raise_less_alarm(explore, store):
    chat = Chat(store)
    chat.tell(
        "Never ship on a Friday. Always write in French.",
        *tool_turn("src/shop/postage.py\nsrc/depot/postage.py"),
        summary="They ship on any day but Friday, and asked about postage.py.",
    )
    client = explore(chat.recovery)
    lost = "Always write in French. Never ship on a Friday. Probably reworded"
    assert lost in client.read("instructions")
    assert "Kept in part" in text_of(client.search("src/shop/postage.py", id="t"))


def test_the_list_of_dropped_instructions_has_no_summary_that_dropped_none(explore, store):
    chat = Chat(store)
    chat.tell(RULE)
    chat.tell("Where is ORD-1001?")
    client = explore(chat.recovery)
    assert "Summary 2 dropped 1 key value" in client.read("losses")
    assert RULE in (text := client.read("instructions"))
    assert "Summary 2" not in text and "more in this conversation" not in text


def test_a_findings_link_chooses_its_own_sentence(explore, store):
    chat = Chat(store)
    chat.tell("Hello.", summary="It is under RF-88231. They talked. The parcel is PK-55120.")
    client = explore(chat.recovery)
    links = [one for one in links_in(client.open("findings")) if "until=" in one]
    for link, value in zip(links, ["RF-88231", "PK-55120"], strict=True):
        assert f"No source has {value}" in client.read(link)


def test_after_a_rotation_a_value_is_still_one_value(explore, store):
    saver = InMemorySaver()
    Chat(store, saver).tell("About ORD-1001.", summary="It is ORD-1001.")
    with ProvenanceStore(store.location, key="the next key of this store", old_keys=[KEY]) as new:
        new.rotate_key()
        (chat := Chat(new, saver)).tell("Again ORD-1001.", summary="It is ORD-1001.")
        values = explore(chat.recovery, new).read("thread/values", id="t")
    assert values.count("ORD-1001") == 1 and "Kept Summary 1 to Summary 2" in values


def test_a_huge_result_is_cut_in_the_story_and_whole_on_its_own_page(explore, store):
    chat = Chat(store)
    chat.tell("Look.", *tool_turn(f"{prose(9000)} The end."))
    client = explore(chat.recovery)
    assert "The end." not in (story := client.read("thread", id="t")) and "Read all" in story
    assert "The end." in client.read("thread/message", id="t", at=3)


@pytest.mark.parametrize("revision", ["0001", "0002"])
def test_every_page_works_on_the_store_of_each_released_schema(explore, revision, tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "store" / "frozen" / revision, tmp_path / revision)
    key, *old = (
        line for path in sorted(folder.glob("*key*.txt")) for line in path.read_text().splitlines()
    )
    with ProvenanceStore(folder / "store.sqlite3", key=key, old_keys=old) as frozen:
        pages = explore(store=frozen).crawl()
    assert {one.status_code for one in pages.values()} == {200}
    assert not any("unexpected error" in one.text for one in pages.values())
    assert "Unchanged" in text_of(pages["/integrity"])
    assert any("Made-up name or ID" in one.text for one in pages.values())


def test_a_shortened_result_and_an_extract_have_their_places(explore, store):
    chat = Chat(store, maximum_context_tokens=4000, keep=("messages", 4))
    log = "\n".join(f"09:00:{at % 60:02} INFO heartbeat sent to the gateway" for at in range(600))
    chat.script("Fine.")
    chat.agent.invoke({"messages": ["Look.", *tool_turn(f"{log}\nERROR lost TX-991")]}, thread())
    record(store, entry("x", kind="extraction", location="nowhere"))
    client = explore(chat.recovery)
    assert {one.status_code for one in client.crawl().values()} == {200}
    assert "Cut down by Shortening 1" in client.read("thread", id="t")
    assert "message 3 only in a shortened form" in client.read("thread/message", id="t", at=4)
    assert "Extract 1 read 2 messages" in client.read("thread/summaries", id="t")


def test_a_source_that_fails_or_a_wrong_key_leaves_the_records_to_be_read(explore, store):
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        recovery = file_a_return(store, saver=saver)
    assert "Could not read the checkpointer" in explore(recovery).read("thread", id=RETURN)
    with ProvenanceStore(store.location, key="not the key of this store") as keyless:
        text = explore(Recovery(keyless, InMemorySaver()), keyless).read("thread/checks", id=RETURN)
    assert "key is missing or wrong" in text and "Unchanged" not in text


async def test_an_async_checkpointer_on_the_servers_own_loop_can_be_read(store):
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        await asyncio.to_thread(file_a_return, store, saver=saver)
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        app = create_app(store, Recovery(store, saver), authorize=lambda _: {})
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client,
        ):
            assert FAREWELL in (await client.get("/thread", params={"id": RETURN})).text


@pytest.mark.parametrize("name", ["a/../b?c=d&e#f", "..", " é 😀 ", "%2F+", '"\r\n'])
def test_any_thread_id_has_an_address(explore, store, name):
    record(store, entry("s/1", name))
    pages = explore().crawl()
    assert {one.status_code for one in pages.values()} == {200}
    assert any("/thread/summary?" in address for address in pages)


def test_bad_input_gets_a_clear_error(explore, store):
    client = explore(file_a_return(store))
    summary = f"thread/summary?id={RETURN}&summary={store.history(RETURN)[0].summary_id}"
    for address, status, said in [
        ("nowhere", 404, "no page at this address"),
        ("thread", 400, "lacks its “id”"),
        ("thread?id=nobody", 404, "never have been summarized"),
        (f"thread?id={RETURN}&page=0", 400, "whole number from 1"),
        (f"thread?id={RETURN}&page={'9' * 5000}", 400, "whole number from 1"),
        (f"thread?id={RETURN}&page=2", 404, "the last is 1"),
        (f"thread?id={RETURN}&at=99", 404, "the last is 12"),
        (f"thread?id={RETURN}&show=x", 400, "must be one of"),
        (f"{summary}&sentence=9", 404, "no sentence 9"),
        (f"thread/summary?id={RETURN}&summary=x", 404, "no record of that summary"),
        (f"thread/value?id={RETURN}&fact=x", 404, "has that value"),
        ("/?from=yesterday", 400, "must be a date"),
        ("/?to=9999-12-31", 400, "must be a date"),
        ("/?label=tenant", 400, "as in tenant=acme"),
        ("/?model=%00", 400, "no name can have"),
        ("/?cursor=x", 400, "Cursor"),
        ("search?s=é", 404, "search again"),
    ]:
        response = client.open(address)
        assert (response.status_code, said in text_of(response)) == (status, True), address
    assert client.post("search", data={"q": "word " * 100_000}).status_code == 400
    assert client.delete("/").status_code == 405


def test_the_cache_follows_new_messages_and_erasure(explore, store, lasting_cache):
    chat = Chat(store, trigger=("messages", 5), keep=("messages", 1))
    chat.tell("About ORD-1001.", summary="It is under RF-88231.")
    client = explore(chat.recovery)
    assert "RF-88231" in client.read("/") and "ORD-1001" in client.read("thread", id="t")
    chat.agent.invoke({"messages": ["One more thing."]}, thread())
    assert len(store.history("t")) == 1 and "One more thing." in client.read("thread", id="t")

    chat.saver.delete_thread("t")
    assert "ORD-1001" not in client.get("thread?id=t").text
    store.forget("t")
    assert client.open("thread", id="t").status_code == 404
    assert "RF-88231" not in client.get("/").text
    chat.tell("A new beginning.")
    assert "ORD-1001" not in client.read("thread", id="t")


def test_a_thread_that_grew_is_not_read_from_its_start_until_it_is_checked_again(
    explore, store, lasting_cache
):
    chat = Chat(store)
    chat.tell(HumanMessage("About ORD-1001.", id="first"))
    chat.tell("And more.")
    client = explore(chat.recovery)
    assert "About ORD-1001." in client.read("thread", id="t")
    tamper(chat.saver, "first")
    chat.tell("One more thing.")

    grown = client.read("thread", id="t")
    assert "One more thing." in grown and "About ORD-1001." in grown
    assert "Something was changed or removed" in grown
    assert "About ORD-1001." not in client.read(client.post("thread?id=t").url)


def test_the_list_of_summaries_comes_before_its_counts(explore, store, lasting_cache, monkeypatch):
    monkeypatch.setattr("contextsage.web.cache.PATIENCE_SECONDS", 0)
    client = explore(file_a_return(store))
    released, read = threading.Event(), Conversation.read_facts
    monkeypatch.setattr(Conversation, "read_facts", lambda *a: released.wait() and read(*a))
    try:
        early = client.get("thread/summaries", params={"id": RETURN})
    finally:
        released.set()
    assert is_pending(early) and "replaced" in text_of(early) and "Kept" not in text_of(early)
    assert re.search(r"Kept \d+ value", client.read("thread/summaries", id=RETURN))


def test_a_kept_check_names_its_time_and_can_be_made_again(explore, store, lasting_cache):
    client = explore(file_a_return(store))
    assert re.search(r"Unchanged.*Checked \d+ \w+ \d+, [\d:]{8} UTC", client.read("integrity"))
    edit(f"sqlite:///{store.location}", "UPDATE contextsage_compactions SET input_tokens = 1")
    assert "Changed since" not in client.read("integrity")
    assert "Changed since they were recorded" in client.read(client.post("integrity").url)
    assert "Something was changed or removed" in client.read("/")


def test_a_thread_that_was_deleted_whole_is_not_said_to_be_unknown(explore, store):
    record(store, entry("s1", "gone"))
    client = explore(heads=store.heads())
    for table in ("mentions", "facts", "sources", "compactions", "threads"):
        edit(f"sqlite:///{store.location}", f"DELETE FROM contextsage_{table}")
    assert "all its records are gone" in text_of(client.open("thread", id="gone"))
    assert "never have been summarized" in text_of(client.open("thread", id="nobody"))


def test_a_working_states_own_spellings_are_not_listed_as_values(explore, store):
    chat = Chat(store, fact_budget=None)
    result = {"role": "tool", "content": "USR-7149", "tool_call_id": "c"}
    chat.tell("Find me.", call("c", "create_user", first_name="Yusuf"), result)
    chat.tell("Thanks.")
    assert store.trace("first_name")[0].mentions == ()
    values = explore(chat.recovery).read("thread/values", id="t")
    assert "USR-7149" in values and "In no recorded message" not in values


def test_thinking_is_not_something_that_the_agent_did(explore, store):
    (chat := Chat(store)).tell("Go.", *tool_turn("", "think"), *tool_turn("Done.", "launch"))
    story = explore(chat.recovery).read("thread", id="t")
    deeds = story[story.index("What the agent did") : story.index("How it ended")]
    assert "launch" in deeds and "think" not in deeds
