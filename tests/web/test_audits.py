"""An auditor's work from start to end, in a real browser."""

import asyncio
import threading
from contextlib import contextmanager

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from playwright.sync_api import expect

from contextsage import ProvenanceStore, Recovery
from contextsage.web.gate import TokenGate
from tests.browsing import DESKTOP, MARKUP, PHONE, list_barriers, print_to_text, squeeze, watch
from tests.cli.conftest import CHECKPOINTS, STORE
from tests.recovery.agents import Chat
from tests.shop import FAREWELL, RULE, file_a_return
from tests.store.builders import entry, record
from tests.support import call
from tests.web import coding_log
from tests.web.serving import is_pending, text_of

RETURN = "return-1"
MOST_TABS = 150


class Auditor:
    """Has only a keyboard. Each page that it comes to must be free of barriers."""

    def __init__(self, page):
        self.page, self._checked = page, set()

    def follow(self, name, within="main"):
        """Presses Tab until the link or button is reached, and then Enter."""
        target = self.page.locator(f"{within} :is(a, button)", has_text=name).first
        self._reach(target)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def choose(self, label, words):
        self._reach(self.page.get_by_label(label))
        self.page.keyboard.type(words)

    def search(self, words):
        self.page.keyboard.press("/")
        self.page.keyboard.press("Control+a")
        self.page.keyboard.type(words)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def save_report(self, name):
        self._reach(self.page.get_by_role("link", name=name))
        with self.page.expect_download() as download:
            self.page.keyboard.press("Enter")
        return download.value.path().read_text(encoding="utf-8")

    def sees(self, *texts, within="main"):
        self.page.locator("[data-pending]").first.wait_for(state="detached")
        shown = squeeze(self.page.inner_text(within))
        assert [one for one in texts if squeeze(one) not in shown] == []
        if (view := self.page.url.partition("?")[0]) not in self._checked:
            self._checked.add(view)
            assert list_barriers(self.page) == []

    def prints(self, *texts):
        printed = print_to_text(self.page, "A4")
        assert [one for one in texts if squeeze(one) not in printed] == []

    def _reach(self, target):
        element = target.element_handle()
        for _ in range(MOST_TABS):
            if element.evaluate("one => one === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {target}")


@pytest.fixture(params=["light on a desktop", "dark on a phone"])
def audit(request, browser, explore):
    """Opens the link that `serve` would print. Any request elsewhere or error fails the test."""
    is_phone = "phone" in request.param
    looks = {"viewport": PHONE, "color_scheme": "dark"} if is_phone else {"viewport": DESKTOP}

    @contextmanager
    def begin(store, recovery):
        gate = TokenGate(0)
        home = str(explore(recovery, store, authorize=gate).base_url)
        with browser.new_context(**looks) as context:
            surprises = watch(page := context.new_page(), home)
            page.goto(f"{home}/?token={gate.token}")
            yield Auditor(page)
        assert surprises == []

    return begin


def test_on_the_demo_an_invention_is_followed_from_its_summary_to_its_call(audit, demo):
    with (
        ProvenanceStore(STORE) as store,
        SqliteSaver.from_conn_string(CHECKPOINTS) as saver,
        audit(store, Recovery(store, saver)) as auditor,
    ):
        auditor.sees("The agent passed the made-up value CHG-7702 to roll_back", "Unchanged")
        auditor.follow("CHG-7702")
        auditor.sees("Made up by Summary 2", "Called roll_back")
        auditor.follow("Summary 2")
        auditor.sees("No source has CHG-7702", within="#evidence")
        auditor.follow("The connection pool was exhausted")
        auditor.sees("connection pool exhausted for TX-991", "From a tool", within="#evidence")
        auditor.page.go_back()
        auditor.sees("No source has CHG-7702", within="#evidence")
        auditor.follow("Story")
        auditor.sees("Never restart the payments database.", "checkout is healthy again")
        auditor.prints("09:03:19 INFO checkout heartbeat", "The rollback was approved")
        auditor.follow("What the agent had here", within="#m10")
        auditor.sees("It no longer had messages 1–8", "CHG-7702")
        auditor.follow("Overview", within=".bar")
        auditor.search("TX-991")
        auditor.sees("demo-incident", "In a message from a tool")
        auditor.follow("Overview", within=".bar")
        auditor.follow("See the full check")
        auditor.sees("Covers the 2 records", "Not checked")
        auditor.follow("Terms", within=".bar")
        auditor.sees("Engineers call that a compaction")


def test_in_a_shop_the_return_and_the_rule_that_was_lost_are_found(audit, store):
    saver = InMemorySaver()
    Chat(store.scoped(shop="north"), saver).tell("Where is ORD-1001?", thread_id="other")
    with audit(store, file_a_return(store.scoped(shop="south"), saver=saver)) as auditor:
        auditor.choose("Label", "shop=south")
        auditor.follow("Filter")
        auditor.sees("2 summaries in 1 conversation", RULE)
        auditor.page.go_back()
        auditor.sees("3 summaries in 2 conversations")
        assert auditor.page.get_by_label("Label").input_value() == ""
        auditor.follow("See all", within="#losses")
        auditor.sees(RULE)
        auditor.follow(RETURN)
        auditor.sees("return_items", "8830127745", FAREWELL, within="#outline")
        auditor.follow("See every call")
        auditor.sees("gift_card_7100999 Made up by Summary 2", "from a tool, message 3")
        auditor.search("flickers")
        auditor.sees("Message 7 from the user")
        auditor.follow("Summaries")
        auditor.sees("Summary 1 replaced messages 1–4")
        auditor.follow("Summary 1")
        auditor.sees(RULE, within="#dropped tbody tr >> nth=0")
        auditor.prints(RULE, "64.25")
        auditor.follow("Values")
        auditor.sees("gift_card_7100342", "Dropped")
        auditor.follow("Checks")
        auditor.sees("What else was not checked")
        assert RULE in auditor.save_report("with the messages")
        assert RULE not in auditor.save_report("without any content")


def test_in_a_coding_log_the_edits_and_what_the_summary_lost_are_found(audit, store, tmp_path):
    recovery = Recovery(store, logs=coding_log.write_log(tmp_path))
    recovery.import_logs()
    record(store, entry("another", "of another producer", producer="langmem"))
    with audit(store, recovery) as auditor:
        auditor.choose("Producer", "claude")
        auditor.follow("Filter")
        auditor.sees("1 summary in 1 conversation", "coder-1", coding_log.RULE)
        auditor.sees(f"passed the made-up value {coding_log.INVENTED} to Bash", within="#acted")
        auditor.follow(coding_log.SESSION)
        auditor.sees("postage.py, 1 edit", "basket.py, 1 edit", "Failed", within="#outline")
        auditor.prints("/work/shop/src/part_119.py", "The mended postage is published.")
        auditor.follow("Summary 1")
        auditor.sees(coding_log.RULE, within="#dropped tbody tr >> nth=0")
        auditor.sees(coding_log.FORGOTTEN_FILE, within="#dropped tbody tr >> nth=1")
        assert "ContextSage" not in auditor.page.inner_text("main")
        auditor.follow(coding_log.FORGOTTEN_FILE)
        auditor.sees("File that the agent edited", "Dropped Summary 1", "Called Edit")
        auditor.follow("Story")
        auditor.follow("What the agent had here", within="#m11")
        auditor.sees("saved at that moment", "It no longer had messages 1–9")
        auditor.follow("Checks")
        auditor.sees("Covers the 10 messages")


def test_a_findings_link_brings_its_sentence_into_view(audit, store):
    chat = Chat(store)
    talk = " ".join(f"They talked{' on' * number}." for number in range(30))
    chat.tell("Hello.", summary=f"{talk} It is under RF-88231.")
    with audit(store, chat.recovery) as auditor:
        auditor.sees("RF-88231")
        auditor.follow("Summary 1", "#findings")
        for part in (".claim[aria-current]", "#evidence"):
            expect(auditor.page.locator(part)).to_be_in_viewport()


def test_markup_stays_text_on_every_page(browser, explore, store):
    chat = Chat(store.scoped(**{MARKUP[:60]: MARKUP}))
    result = {"role": "tool", "content": MARKUP, "tool_call_id": "c"}
    said = f"{MARKUP} ORD-1001\nNever write <b>bold</b> text."
    chat.tell(said, call("c", MARKUP, **{MARKUP: MARKUP}), result, thread_id=MARKUP, summary=MARKUP)
    client = explore(chat.recovery)
    pages = [*client.crawl().values(), client.search(MARKUP), client.search(MARKUP, id=MARKUP)]
    assert not any("<img" in one.text or "<b>" in one.text for one in pages)
    assert sum(MARKUP in text_of(one) for one in pages) > 20
    with browser.new_page() as page:
        surprises = watch(page, str(client.base_url))
        page.goto(str(client.open("thread", id=MARKUP).url))
        assert (page.text_content("#m1 .words"), surprises) == (said, [])


class SlowToList(InMemorySaver):
    """Gives single checkpoints at once, and lists them only when it is released."""

    def __init__(self):
        super().__init__()
        self.released = threading.Event()

    async def alist(self, *arguments, **options):
        await asyncio.to_thread(self.released.wait)
        for one in self.list(*arguments, **options):
            yield one


def test_a_page_comes_before_its_slow_checks_and_fills_in_by_itself(
    explore, store, browser, monkeypatch
):
    monkeypatch.setattr("contextsage.web.cache.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("contextsage.web.cache.lifetime", lambda _: 600)
    client = explore(file_a_return(store, saver=(saver := SlowToList())))
    with browser.new_page() as page:
        try:
            early = client.get("thread", params={"id": RETURN})
            page.goto(str(early.url))
        finally:
            saver.released.set()
        assert is_pending(early) and FAREWELL in early.text and "unchanged" not in text_of(early)
        page.get_by_text("The agent passed the made-up value").wait_for()
        page.get_by_text("Summarized messages: unchanged").wait_for()
