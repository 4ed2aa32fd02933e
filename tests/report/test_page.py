"""The report is checked in headless Chromium."""

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from contextsage import NotFoundError, ProvenanceStore, Recovery
from contextsage.report import render_report
from tests.recovery.agents import Chat, tool_turn
from tests.store.builders import edit, entry, fact, generations, record, source
from tests.support import prose, thread

MARKUP = (
    "</script></pre></title><!--<script>document.title='run'</script>"
    '"\'><img src="missing.png" onerror="alert(1)">{{ 7 * 7 }}&amp;'
)


@pytest.fixture
def chat(store):
    """Two generations: the model keeps ORD-1001 at first, then loses it and invents an ID."""
    chat = Chat(store, fact_budget=0)
    chat.tell(
        HumanMessage("😀𠮷😀 Where is\r\nORD-1001 now?", id="question"),
        *tool_turn('{"order_id": "ORD-1001", "tracking": "TRK700001"}'),
        summary="They asked about ORD-1001.",
    )
    chat.tell("Thanks.", summary="😀 Refund RF-88231 was paid.")
    return chat


@pytest.fixture
def page(show, chat):
    return show(render_report(chat.store, "t", chat.recovery))


def names(page):
    return page.locator("#rows button").all_text_contents()


def fates(page, name):
    bars = page.locator("#rows tr", has_text=name).get_by_role("img").all()
    return [bar.get_attribute("aria-label") for bar in bars]


def figure(page, card):
    return page.inner_text(f"#{card} .figure")


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


def test_the_top_tells_of_the_chain_the_inventions_and_the_failures(page, chat):
    failed = chat.store.history("t", failed=True)
    assert failed
    assert figure(page, "chain") == "Intact"
    assert figure(page, "unsourced") == "1"
    assert figure(page, "validations") == str(len(failed))
    page.click("#show-unsourced")
    assert names(page) == ["RF-88231"]


def test_each_finding_is_listed_with_its_text_only_if_the_page_holds_content(page, show, chat):
    assert figure(page, "findings") == "1"
    assert "No checker read all the prose" in page.inner_text("#findings")
    assert "Identifier with no source in generation 2: RF-88231" in page.inner_text("#claims")
    assert "generation 2: characters" in show(render_report(chat.store, "t")).inner_text("#claims")


def test_the_table_shows_each_facts_fate_in_each_generation(page):
    assert fates(page, "ORD-1001") == ["summarized in 1", "dropped in 2"]
    assert fates(page, "TRK700001")[0].startswith("dropped in 1")
    assert fates(page, "RF-88231") == ["unsourced in 2"]
    first, second = page.locator("#rows tr", has_text="ORD-1001").get_by_role("img").all()
    for bar, label in zip([first, second], page.locator("#generations span").all(), strict=True):
        assert bar.bounding_box()["x"] == pytest.approx(label.bounding_box()["x"], abs=1)


def test_by_default_the_file_holds_no_content_and_facts_go_by_their_ids(show, chat):
    html = render_report(chat.store, "t")
    for content in ("ORD-1001", "TRK700001", "RF-88231", "Where is", "They asked", "lookup"):
        assert content not in html
    page = show(html)
    assert "No conversation content" in page.inner_text("#privacy")
    [trace] = chat.store.trace("ORD-1001", "t")
    page.fill("#filter", trace.fact_id)
    page.click("#rows button")
    assert page.locator("#places option").first.inner_text().startswith("user question")
    assert "--checkpoints" in page.inner_text("#message-note")


def test_with_checkpoints_it_says_so_and_shows_the_summaries(page):
    assert "holds conversation content" in page.inner_text("#privacy")
    page.locator("#compactions summary").first.click()
    assert "They asked about ORD-1001." in page.inner_text("#compactions")


def test_a_click_highlights_the_span_though_emoji_come_before_it(page):
    page.get_by_role("button", name="ORD-1001").click()
    assert page.text_content("#message") == "😀𠮷😀 Where is\r\nORD-1001 now?"
    assert page.text_content("#message mark") == "ORD-1001"
    page.select_option("#places", index=1)
    assert "tracking" in page.text_content("#message")
    assert page.text_content("#message mark") == "ORD-1001"


def test_an_unsourced_fact_is_highlighted_in_its_summary(page):
    page.get_by_role("button", name="RF-88231").click()
    assert "was paid" in page.text_content("#message")
    assert page.text_content("#message mark") == "RF-88231"


def test_a_span_deep_in_a_long_message_is_scrolled_into_view(show, store):
    chat = Chat(store)
    chat.tell(f"{prose(6000)} See ORD-1001. {prose(6000, 'more')}")
    page = show(render_report(store, "t", chat.recovery))
    page.get_by_role("button", name="ORD-1001").click()
    mark, view = (page.locator(one).bounding_box() for one in ("mark", "#message"))
    assert view["y"] < mark["y"] < view["y"] + view["height"]
    assert page.inner_text("#message-note").startswith("Characters ")


def test_secrets_are_hidden_without_moving_the_spans(show, store):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    chat = Chat(store)
    chat.tell(f"Use {secret} for ORD-1001.", summary=f"They gave {secret}.")
    html = render_report(store, "t", chat.recovery)
    assert "c3D4" not in html
    page = show(html)
    page.get_by_role("button", name="ORD-1001", exact=True).click()
    assert page.text_content("#message mark") == "ORD-1001"


def test_the_filter_narrows_the_table(page):
    everything = names(page)
    page.fill("#filter", "trk7")
    assert names(page) == ["TRK700001"]
    page.fill("#filter", "question must-keep")
    assert names(page) == ["ORD-1001"]
    page.fill("#filter", ".*[")
    assert (names(page), page.inner_text("#shown")) == ([], "No facts")
    page.fill("#filter", "")
    assert names(page) == everything
    page.select_option("#fate", "lost")
    assert names(page) == ["ORD-1001"]


def test_the_keyboard_alone_reaches_a_source_and_comes_back(page):
    page.keyboard.press("/")
    assert (focused(page), page.input_value("#filter")) == ("filter", "")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    assert focused(page) == "ORD-1001"
    page.keyboard.press("Enter")
    assert page.is_visible("#message mark")
    assert focused(page) == "close"
    page.keyboard.press("Escape")
    assert not page.is_visible("#detail")
    assert focused(page) == "ORD-1001"


def test_it_follows_the_systems_light_or_dark_and_can_be_switched(page):
    def brightness(name):
        colour = page.evaluate(f"getComputedStyle(document.body).{name}")
        return sum(map(int, colour.strip("rgb()").split(","))) / 3

    assert brightness("backgroundColor") > 200 > 60 > brightness("color")
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("#theme[aria-pressed=true]")
    assert brightness("color") > 200 > 60 > brightness("backgroundColor")
    page.click("#theme")
    assert brightness("backgroundColor") > 200


def test_markup_in_messages_and_ids_stays_text(show, store):
    chat = Chat(store)
    text = f"{MARKUP} ORD-1001\nNever write <b>bold</b> text."
    chat.tell(HumanMessage(text, id=MARKUP), thread_id=MARKUP, summary=MARKUP)
    record(store, entry(MARKUP, MARKUP, checkpoint_ns=MARKUP))
    page = show(render_report(store, MARKUP, chat.recovery))
    page.get_by_role("button", name="ORD-1001").first.click()

    assert page.title() == f"Audit report: {MARKUP}"
    assert page.text_content("h1 bdi") == MARKUP
    assert page.text_content("#message") == text
    assert MARKUP in page.text_content("#places")
    assert MARKUP in page.text_content("#compactions pre")
    assert MARKUP in page.locator("#compactions code").all_text_contents()
    assert any("<b>bold</b>" in name for name in names(page))
    assert (page.locator("img, b").count(), page.locator("script").count()) == (0, 2)


def test_the_policy_stops_a_script_or_an_image_that_got_into_the_file(show, chat):
    extra = "<script>document.title = 'run'</script><img src='data:image/gif;base64,'></main>"
    page = show(render_report(chat.store, "t").replace("</main>", extra))
    assert page.title() != "run"
    assert sum("Content Security Policy" in line for line in show.surprises) == 2
    show.surprises.clear()


def test_a_fork_is_drawn_as_a_branch_from_its_parent(show, store):
    chat = Chat(store)
    chat.tell("About ORD-1001.")
    fork = chat.agent.get_state(thread()).config
    chat.tell("About ORD-1002.")
    chat.agent.invoke({"messages": ["About ORD-1003.", "Well?", "Hello?"]}, fork)
    page = show(render_report(store, "t", chat.recovery))

    assert page.locator("#generations span").all_text_contents() == ["1", "2", "2B"]
    assert fates(page, "ORD-1003") == ["dropped in 2B"]
    lines = page.locator("svg .growth").all()
    assert len({line.get_attribute("x1") for line in lines}) == 1
    assert len({line.evaluate("line => getComputedStyle(line).stroke") for line in lines}) == 2


def test_the_chart_is_to_scale(show, store):
    record(store, entry("s1", input_tokens=4000, output_tokens=1000))
    page = show(render_report(store, "t"))
    zero = float(page.locator("svg .grid").first.get_attribute("y1"))
    before, after = (float(page.get_attribute(f"svg .{one}", "cy")) for one in ("before", "after"))
    assert (zero - before) / (zero - after) == pytest.approx(4, abs=0.01)


def test_200_generations_keep_the_page_small_and_every_fact_within_reach(show, store):
    record(store, *generations(count=200))
    page = show(render_report(store, "t"))
    assert page.locator("svg .drop").count() == 200
    assert page.inner_text("#shown") == "1–50 of 401"
    assert page.locator("#fact-table *").count() < 1000
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.locator("#rows button").last.press("ArrowDown")
    assert page.inner_text("#shown") == "51–100 of 401"
    page.click("#previous")
    assert page.inner_text("#shown") == "1–50 of 401"
    page.fill("#filter", "must-keep")
    assert fates(page, "must-keep") == ["restated in 1 to 200"]


def test_a_changed_record_shows_as_a_broken_chain(show, chat):
    edit(f"sqlite:///{chat.store.location}", "UPDATE contextsage_compactions SET input_tokens = 1")
    page = show(render_report(chat.store, "t"))
    assert figure(page, "chain") == "Broken"
    assert chat.store.history("t")[0].summary_id in page.inner_text("#problems")


def test_without_the_key_the_chain_is_not_called_intact(show, chat):
    with ProvenanceStore(chat.store.location, key="not the key of this store") as keyless:
        assert figure(show(render_report(keyless, "t")), "chain") == "Not checked"


def test_a_chain_in_a_later_format_is_not_called_intact(show, chat):
    edit(f"sqlite:///{chat.store.location}", "UPDATE contextsage_compactions SET chain_version = 9")
    assert figure(show(render_report(chat.store, "t")), "chain") == "Not checked"


def test_the_top_says_how_many_messages_were_checked(page, show, chat):
    checked, _, total = figure(page, "messages").split()
    assert checked == total != "0"
    emptied = show(render_report(chat.store, "t", Recovery(chat.store, InMemorySaver())))
    assert figure(emptied, "messages") == f"0 of {total}"
    assert "could not be checked" in emptied.inner_text("#messages")
    assert "messages were not checked" in show(render_report(chat.store, "t")).inner_text("#chain")


def test_a_lost_message_is_explained(show, chat):
    page = show(render_report(chat.store, "t", Recovery(chat.store, InMemorySaver())))
    assert "Not recovered" in page.inner_text("#problems")
    page.click("#rows button >> nth=1")
    assert "nothing of this thread" in page.inner_text("#message-note")


def test_folds_gaps_and_empty_records_have_their_places(show, store):
    nothing = {"input_tokens": 0, "output_tokens": 0, "validation_status": "disabled"}
    record(
        store,
        entry("f1", kind="fold", facts=[fact("ORD-1")], **nothing),
        entry("f2", kind="fold", facts=[], **nothing),
        entry("s2", generation=2, sources=[source(0, "gone", derived=True)], facts=[], **nothing),
    )
    page = show(render_report(store, "t"))
    assert page.locator("#generations span").all_text_contents() == ["1 fold", "1 fold 2", "2"]
    assert "backfill" in page.inner_text("#problems")
    assert "Not validated" in page.inner_text("#validations")
    page.click("#rows button")
    assert "No recorded message" in page.inner_text("#message-note")


def test_a_thread_without_records_has_no_report(store):
    with pytest.raises(NotFoundError, match="'t' has no records"):
        render_report(store, "t")
