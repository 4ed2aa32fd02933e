"""The report is checked in headless Chromium."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from contextsage import NotFoundError, ProvenanceStore, Recovery
from contextsage.report import render_report
from tests.browsing import MARKUP, PHONE, list_barriers, print_to_text, squeeze
from tests.recovery.agents import Chat, tool_turn
from tests.shop import FAREWELL, RULE, SUMMARIES, file_a_return
from tests.store.builders import edit, entry, fact, generations, record, source
from tests.support import call, prose, thread

THREAD = "return-1"


@pytest.fixture
def recovery(store):
    return file_a_return(store)


@pytest.fixture
def page(show, store, recovery):
    return show(render_report(store, THREAD, recovery))


def row(page, text):
    return page.locator("#values tbody tr", has=page.locator("th > .words", has_text=text))


def fates(page, text):
    return [" ".join(one.split()) for one in row(page, text).locator("li").all_inner_texts()]


def answers(page):
    return page.locator(".checks strong").all_inner_texts()


def shown(page, selector):
    return page.locator(selector).filter(visible=True)


def tamper(store, statement):
    edit(f"sqlite:///{store.location}", statement)


def test_the_top_tells_what_is_wrong_and_what_happened(page):
    attention, outline = page.inner_text("#attention"), page.inner_text("#outline")
    assert "passed the made-up value gift_card_7100999 to return_items" in attention
    assert attention.index("made-up value") < attention.index(RULE)
    for told in ("send back something", "return_items", "8830127745", FAREWELL):
        assert told in outline
    assert "get_order" not in outline


def test_a_long_request_is_not_cut_down_to_its_greeting(show, store):
    chat = Chat(store)
    chat.tell(f"Thanks, that helps. Please move my flight{' and my seat' * 30} to Friday.")
    asked = show(render_report(store, "t", chat.recovery)).inner_text("#outline .said >> nth=0")
    assert "Please move my flight and my seat" in asked and "…" in asked


def test_every_message_is_there_with_the_summaries_in_place(page, recovery):
    order = page.locator(".story > *").evaluate_all("all => all.map(one => one.id || 'summary')")
    assert len(order) == len(recovery.transcript(THREAD)) + 2
    assert order[3:6] == ["m4", "summary", "m5"]
    assert "Not summarized" in page.inner_text(".message >> nth=-1")


def test_each_sentence_of_a_summary_stands_beside_its_evidence(page):
    true, false = page.locator("#s2 .claims li").all()
    assert "Has a source" in true.inner_text() and "From a tool, message 3" in true.inner_text()
    assert false.locator("mark").first.inner_text() == "gift_card_7100999"
    assert "Made up or wrong" in false.inner_text()


def test_by_default_the_file_holds_no_content_and_values_go_by_their_fingerprints(
    show, store, recovery
):
    html = render_report(store, THREAD)
    for content in ("W4417230", "gift_card", "Never refund", "desk lamp", "get_order", "item_id"):
        assert content not in html
    page = show(html)
    assert "No conversation content" in page.inner_text("#privacy")
    assert "cannot be told without the messages" in page.inner_text("#attention")
    [trace] = store.trace("#W4417230", THREAD)
    page.fill("#search", trace.fact_id)
    assert "From the user, message 1" in shown(page, "#values tbody tr").inner_text()


def test_the_important_values_come_first_and_numbers_have_a_label(page):
    names = [one.split("\n")[0] for one in page.locator("#values tbody th").all_inner_texts()]
    assert names[:2] == ["gift_card_7100999", RULE]
    assert row(page, "64.25").locator(".label").inner_text() == "price"
    assert "photo 48213 taken" in row(page, "48213").inner_text().lower()


def test_a_value_that_a_summary_still_holds_is_kept_and_no_fate_is_blank(show, store):
    chat = Chat(store)
    chat.tell("Look.", *tool_turn('{"bay": "BAY-2210"}'), summary="It is in BAY-2210.")
    chat.tell("Thanks.", summary="It is still in BAY-2210.")
    chat.tell("Fine.", summary="They talked.")
    page = show(render_report(store, "t", chat.recovery))
    assert fates(page, "BAY-2210") == ["Kept Summary 1 to Summary 2", "Dropped Summary 3"]
    assert page.locator("#values .fates:not(:has(li))").count() == 0


def test_the_model_gets_no_credit_for_an_untracked_value_that_was_added_back(show, store):
    chat = Chat(store, fact_budget=400)
    chat.tell("Look.", *tool_turn("09:02:20 ERROR the pool is exhausted for TX-991"))
    chat.tell("Thanks.")
    assert len(store.trace("09:02:20", "t")[0].fates) == 1
    page = show(render_report(store, "t", chat.recovery))
    assert fates(page, "09:02:20") == ["Added back Summary 1 to Summary 2"]


def test_a_fate_that_only_the_text_could_show_is_called_not_recorded(show, store):
    kept = [fact("BAY-2210", 0, disposition="summarized")]
    later = {"generation": 2, "sources": [source(0, "s1", derived=True)], "facts": []}
    record(store, entry("s1", facts=kept), entry("s2", **later))
    assert "Not recorded" in show(render_report(store, "t")).inner_text("#values tbody")


def test_a_value_that_the_agent_only_repeats_is_credited_to_the_tool(show, store):
    chat = Chat(store)
    log = "\n".join(f"09:00:{at:02} INFO the pool has 640 connections" for at in range(60))
    chat.tell("Look.", *tool_turn(log), AIMessage("The pool has 640 connections."))
    assert store.trace("640", "t")[0].origin.role == "assistant"
    page = show(render_report(store, "t", chat.recovery))
    assert "From a tool, message 3" in row(page, "640").inner_text()


def test_a_value_that_a_tool_only_repeats_is_credited_to_the_user(show, store):
    chat = Chat(store)
    item = '{"name": "Mechanical Keyboard", "item_id": "1151293680"}'
    chat.tell("I would like to exchange the mechanical keyboard.", *tool_turn(item))
    assert store.trace("Mechanical Keyboard", "t")[0].origin.role == "tool"
    page = show(render_report(store, "t", chat.recovery))
    assert "From the user, message 1" in row(page, "Mechanical Keyboard").inner_text()


def test_an_edited_file_stands_out_from_its_look_alikes(show, store):
    chat = Chat(store)
    listing = "\n".join(f"src/shop/part_{number}.py" for number in range(150))
    edited = call("e", "edit_file", path="src/shop/part_101.py", old="a", new="b")
    done = {"role": "tool", "content": "Done.", "tool_call_id": "e"}
    chat.tell("Mend it.", *tool_turn(listing), edited, done)
    page = show(render_report(store, "t", chat.recovery))
    assert "part_101.py, 1 edit\nin src/shop" in page.inner_text("#outline")
    assert "src/shop/part_101.py" in page.inner_text("#values tbody tr >> nth=0")


def test_what_was_added_back_raises_no_alarm(show, store):
    chat = Chat(store, fact_budget=400)
    chat.tell("Where is ORD-1001?")
    assert store.history("t", failed=True)
    page = show(render_report(store, "t", chat.recovery))
    assert fates(page, "ORD-1001") == ["Added back Summary 1"]
    assert page.locator("#attention .bad, #attention .warn").count() == 0
    for jargon in ("compaction", "generation", "must-keep", "validation", "unsourced"):
        assert page.inner_text("main").lower().count(jargon) == (
            page.inner_text("#terms").lower().count(jargon)
        )


def test_secrets_are_hidden_also_where_they_stand_bare(show, store):
    key, password = "ghp_" + "a1B2c3D4e5F6" * 3, "Tr0ub4dor-xk"
    chat = Chat(store)
    chat.tell(
        f"😀𠮷 Use {key} for 90417. My password is {password}.",
        call("c", "log_in", word=password),
        {"role": "tool", "content": f"Welcome, {password} works.", "tool_call_id": "c"},
        summary=f"They gave {key}, and {password} works.",
    )
    html = render_report(store, "t", chat.recovery)
    assert "c3D4" not in html and "Tr0ub4dor" not in html
    assert row(show(html), "90417").locator("mark").inner_text() == "90417"


def test_the_filter_searches_the_messages_and_says_what_it_hides(page):
    page.keyboard.press("/")
    page.keyboard.type("FLICKERS")
    assert shown(page, ".message").get_attribute("id") == "m7"
    assert page.inner_text("#matches") == "Showing only what has “FLICKERS”. Messages: 1."
    page.fill("#search", ".*[")
    assert "the filter hides everything" in page.inner_text("#matches")
    page.click("#clear")
    assert shown(page, ".message").count() == page.locator(".message").count()


def test_the_filter_finds_and_unfolds_the_end_of_a_long_message(show, store):
    chat = Chat(store)
    chat.tell(f"{prose(900)} Mind the zebra.")
    page = show(render_report(store, "t", chat.recovery))
    assert not page.get_by_text("Mind the zebra").last.is_visible()
    page.fill("#search", "zebra")
    assert shown(page, "#m1 .rest .words").inner_text().endswith("Mind the zebra.")


def test_a_number_matches_no_id_and_no_count(show, store):
    chat = Chat(store)
    chat.tell(HumanMessage("Hello.", id="message-7741"), "Room 7741, please.")
    page = show(render_report(store, "t", chat.recovery))
    page.fill("#search", "7741")
    assert shown(page, ".message").get_attribute("id") == "m2"


def test_a_link_leaves_the_filter_and_back_restores_the_box_and_the_rows_together(page):
    page.fill("#search", "64.25")
    filtered = shown(page, ".item").count()
    shown(page, "#values").get_by_role("link", name="Summary 1").click()
    assert page.input_value("#search") == "" and page.is_visible("#s1:target")
    page.go_back()
    page.wait_for_selector("#filtered")
    assert (page.input_value("#search"), shown(page, ".item").count()) == ("64.25", filtered)
    page.go_forward()
    page.wait_for_selector("#filtered", state="hidden")
    assert page.input_value("#search") == ""


def test_every_link_has_its_target(page):
    targets = page.locator("a").evaluate_all("all => all.map(one => one.hash)")
    assert len(targets) > 50
    assert [one for one in set(targets) if page.locator(one).count() != 1] == []


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_it_prints_whole_whatever_is_filtered_or_folded(show, store, paper):
    chat = Chat(store)
    codes = [f"PART-{7000 + number}" for number in range(190)]
    path = "src/" + "very_long_folder_name/" * 12 + "end.py"
    chat.tell("List them.", *tool_turn(" ".join([*codes, path])), summary=f"{prose(300)} RF-88231.")
    page = show(render_report(store, "t", chat.recovery))
    page.fill("#search", "nothing has this")
    text = print_to_text(page, paper)
    assert [code for code in codes if text.count(code) < 2] == []  # in its message and its row
    assert text.count(path) >= 2 and squeeze(prose(300)) in text
    assert "Made-upnameorID:RF-88231" in text
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 900})  # the text's width on A4
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_it_is_accessible_in_light_and_dark_and_fits_a_phone(page):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(map(int, colour.strip("rgb()").split(","))) / 3

    assert (list_barriers(page), brightness() > 200) == ([], True)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    page.wait_for_selector("#theme[aria-pressed=true]")
    assert (list_barriers(page), brightness() < 60) == ([], True)
    page.click("#theme")
    assert brightness() > 200


def test_markup_in_messages_and_ids_stays_text(show, store):
    chat = Chat(store)
    text = f"{MARKUP} ORD-1001\nNever write <b>bold</b> text."
    chat.tell(HumanMessage(text, id=MARKUP), thread_id=MARKUP, summary=MARKUP)
    record(store, entry(MARKUP, MARKUP, checkpoint_ns=MARKUP))
    page = show(render_report(store, MARKUP, chat.recovery))

    assert page.title() == f"Audit report: {MARKUP}"
    assert page.text_content("#m1 .words") == text
    assert MARKUP in page.text_content("#s2")
    assert (page.locator("img, b").count(), page.locator("script").count()) == (0, 1)


def test_the_policy_stops_a_script_or_an_image_that_got_into_the_file(show, store, recovery):
    extra = "<script>document.title = 'run'</script><img src='data:image/gif;base64,'></main>"
    page = show(render_report(store, THREAD).replace("</main>", extra))
    assert page.title() != "run"
    assert sum("Content Security Policy" in line for line in show.surprises) == 2
    show.surprises.clear()


def test_a_branch_that_was_left_behind_has_its_summary_and_its_messages(show, store):
    chat = Chat(store)
    chat.tell("About ORD-1001.")
    fork = chat.agent.get_state(thread()).config
    chat.tell("About ORD-1002.")
    chat.agent.invoke({"messages": ["About ORD-1003.", "Well?", "Hello?"]}, fork)
    page = show(render_report(store, "t", chat.recovery))

    assert fates(page, "ORD-1003") == ["Dropped Summary 2B"]
    assert "outside the main conversation" in page.inner_text("#s2 h3")
    main, aside = page.inner_text("#messages").split("Outside the main conversation")
    assert ("ORD-1003" in main, "ORD-1002" in main, "ORD-1002" in aside) == (True, False, True)


def test_the_chart_is_to_scale_and_200_summaries_fit(show, store):
    record(store, *generations(count=200))
    page = show(render_report(store, "t"))
    before, after = (page.locator(f"rect.{one}").last.bounding_box() for one in ("whole", "part"))
    assert before["height"] / after["height"] == pytest.approx(3000 / 200, rel=0.02)
    assert page.locator("#values tbody tr").count() == 401
    assert "Kept Summary 1 to Summary 200" in page.inner_text("#values")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_green_mark_says_what_it_covers_and_the_rest_is_called_unchecked(
    page, show, store, recovery
):
    assert answers(page) == ["Unchanged", "Not checked", "Unchanged"]
    assert "Covers the 2 records" in page.inner_text(".checks")
    assert answers(show(render_report(store, THREAD))) == ["Unchanged", *["Not checked"] * 2]
    whole = show(render_report(store, THREAD, recovery, heads=store.heads()))
    assert answers(whole) == ["Unchanged", "None deleted", "Unchanged"]


def test_heads_do_not_vouch_for_later_records(show, store):
    first, *later = generations()
    record(store, first)
    heads = store.heads()
    record(store, *later)
    page = show(render_report(store, "t", heads=heads))
    assert "does not cover the 2 records made since" in page.inner_text(".checks .warn >> nth=0")


def test_a_deleted_last_record_shows_by_the_heads_or_by_the_messages(show, store, recovery):
    heads = store.heads()
    for table in ("mentions", "summary_spans", "facts", "findings", "sources", "parents"):
        tamper(store, f"DELETE FROM contextsage_{table} WHERE sequence = 2")
    tamper(store, "DELETE FROM contextsage_compactions WHERE sequence = 2")

    assert answers(show(render_report(store, THREAD)))[1] == "Not checked"
    for html in (render_report(store, THREAD, heads=heads), render_report(store, THREAD, recovery)):
        page = show(html)
        assert answers(page)[1] == "Records are missing"
        assert page.is_visible("#broken") and not page.is_visible("#all-clear")


def test_an_altered_message_is_named_and_not_shown(show, store):
    chat = Chat(store)
    chat.tell(HumanMessage("Refund 20 euros.", id="ask"))
    for key, (kind, data) in chat.saver.blobs.items():
        chat.saver.blobs[key] = kind, data.replace(b"Refund 20", b"Refund 90")
    page = show(render_report(store, "t", chat.recovery))
    assert answers(page)[2] == "Changed since they were recorded"
    assert "Changed since it was recorded" in page.inner_text("#m1")
    assert page.is_visible("#broken") and "Refund 90" not in page.content()


def test_a_changed_record_is_named(show, store, recovery):
    tamper(store, "UPDATE contextsage_compactions SET input_tokens = 1")
    page = show(render_report(store, THREAD))
    assert answers(page)[0] == "Changed since they were recorded"
    assert store.history(THREAD)[0].summary_id in page.inner_text("#problems")


def test_without_the_key_or_in_a_later_format_nothing_is_green(show, store, recovery):
    with ProvenanceStore(store.location, key="not the key of this store") as keyless:
        assert answers(show(render_report(keyless, THREAD))) == ["Not checked"] * 3
    tamper(store, "UPDATE contextsage_compactions SET chain_version = 9")
    assert answers(show(render_report(store, THREAD))) == ["Not checked"] * 3


def test_lost_messages_are_counted_and_explained(show, store, recovery):
    page = show(render_report(store, THREAD, Recovery(store, InMemorySaver())))
    assert answers(page)[2] == "Not checked"
    assert "8 messages could not be recovered" in page.inner_text("#omissions")
    assert "nothing of this thread" in page.inner_text("#m1")
    assert SUMMARIES[0] not in page.content()


def test_every_kind_of_record_and_of_gap_has_its_words(show, store):
    unread = {"validation_status": "skipped", "skipped": ("summary_unreadable",)}
    record(
        store,
        entry("f1", kind="fold", facts=[]),
        entry("t1", kind="trim", facts=[fact("ORD-1", 0)]),
        entry("s1", facts=[fact("ORD-2", 0, disposition="unknown")], **unread),
        entry("s2", generation=2, sources=[source(0, "gone", derived=True)], facts=[]),
        entry("s3", generation=3, skipped=("missing_sources",), facts=[]),
    )
    page = show(render_report(store, "t"))
    assert "Removal 1 removed messages 1–2, and left no summary" in page.inner_text("#summaries")
    assert "Cannot tell" in page.inner_text("#values tbody")
    for gap in ("backfill", "cannot be read", "earlier messages are missing", "not fully examined"):
        assert gap in page.inner_text("#omissions")


def test_a_thread_without_records_has_no_report(store):
    with pytest.raises(NotFoundError, match="'t' has no records"):
        render_report(store, "t")
