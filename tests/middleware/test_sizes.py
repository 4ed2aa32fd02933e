"""What a history is taken to cost."""

import base64
import random

import pytest
import tiktoken
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately

from contextsage import tiktoken_counter
from contextsage.tokens import estimate_tokens
from tests.support import call, order_turns, prose, scripted

NOISE = random.Random(1).randbytes(900_000)
BYTES = tiktoken.Encoding(
    "bytes",
    pat_str=r"[\s\S]",
    mergeable_ranks={bytes([n]): n for n in range(256)},
    special_tokens={},
)


def pdf_forms(pages):
    raw = b"%PDF-1.7 <</Type /Pages>>" + b"<</Type/Page>>" * pages + NOISE
    data = base64.b64encode(raw).decode()
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    return [
        {"type": "file", "mime_type": "application/pdf", "base64": data},
        {"type": "file", "source_type": "base64", "mime_type": "application/pdf", "data": data},
        {"type": "document", "source": source},
        {"type": "input_file", "file_data": f"data:application/pdf;base64,{data}"},
        {"type": "media", "mime_type": "application/pdf", "data": raw},
        {"document": {"format": "pdf", "name": "a", "source": {"bytes": raw}}},
        {"type": "tool_result", "content": [{"type": "document", "source": source}]},
    ]


def reporting(tokens, **fields):
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    return AIMessage(**{"content": "Noted.", "usage_metadata": usage, **fields})


def test_plain_english_counts_as_in_langchain():
    history = [
        *order_turns(5),
        call("c", filters={"a": [1, 2]}),
        HumanMessage([{"type": "text", "text": "Hi."}]),
    ]
    assert estimate_tokens(history) == count_tokens_approximately(history)


@pytest.mark.parametrize("counter", [estimate_tokens, tiktoken_counter(BYTES)])
@pytest.mark.parametrize(("pages", "thousands"), [(3, 3), (40, 40), (0, 18)])
def test_a_pdf_costs_by_its_pages_in_every_form(counter, pages, thousands):
    assert {counter([HumanMessage([block])]) // 1_000 for block in pdf_forms(pages)} == {thousands}


@pytest.mark.parametrize(
    ("block", "tokens"),
    [
        ({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}, 1_000),
        (
            {
                "type": "image_url",
                "image_url": {"url": "data:image/png;base64,QUJD", "detail": "low"},
            },
            85,
        ),
        ({"type": "image_generation_call", "result": "QUJD" * 500_000}, 1_000),
        (
            {"type": "input_audio", "input_audio": {"data": "QUJD" * 1_000_000, "format": "mp3"}},
            3_000,
        ),
        ({"type": "file", "mime_type": "text/plain", "base64": "QUJD" * 4_000}, 3_000),
    ],
)
def test_other_media_do_not_cost_by_their_base64(block, tokens):
    assert estimate_tokens([HumanMessage([block])]) == pytest.approx(tokens, abs=5)


@pytest.mark.parametrize(
    ("word", "least", "most"), [("仓库搬迁", 0.6, 1), ("склад", 0.3, 0.6), ("गोदाम", 0.4, 1)]
)
def test_a_script_costs_the_same_wherever_it_stands(word, least, most):
    words = word * 1_000
    gemini = AIMessage([], tool_calls=[{"id": "c", "name": "save", "args": {"notes": [words]}}])
    for message in (HumanMessage(words), HumanMessage([words]), call("c", notes=words), gemini):
        assert least < estimate_tokens([message]) / len(words) < most


def test_a_call_that_the_content_repeats_counts_once():
    plain = call("c", notes=[prose(500)])
    use = {"type": "tool_use", "id": "c", "name": "lookup", "input": plain.tool_calls[0]["args"]}
    assert estimate_tokens([plain.model_copy(update={"content": [use]})]) == estimate_tokens(
        [plain]
    )


def test_the_model_sees_a_large_pdf(rig):
    agent = rig(maximum_context_tokens=50_000)
    said = [
        HumanMessage(pdf_forms(3)[:1]),
        call("c"),
        ToolMessage(pdf_forms(0)[:1], tool_call_id="c"),
    ]
    agent.send(said)
    assert agent.seen == said


@pytest.mark.parametrize(
    ("reported", "words", "is_due"), [(7_500, 500, True), (100, 6_000, True), (100, 500, False)]
)
def test_usage_raises_the_count_and_never_lowers_it(rig, reported, words, is_due):
    agent = rig(maximum_context_tokens=10_000, keep=("messages", 2))
    agent.send([prose(words), reporting(reported), "Go on."])
    assert bool(agent.events) is is_due


def test_a_providers_own_prompt_is_not_taken_for_dense_text(rig):
    agent = rig(maximum_context_tokens=20_000)
    asking = reporting(400, content="", tool_calls=call("c").tool_calls)
    agent.send(["Read.", asking, ToolMessage(prose(6_000), tool_call_id="c")])
    assert not agent.events


def test_the_summed_usage_of_server_tools_is_not_the_historys_size(rig):
    searching = [{"type": "server_tool_call", "id": "s", "name": "web_search", "args": {}}]
    agent = rig(model=scripted(), maximum_context_tokens=10_000, keep=("messages", 1))
    agent.send([*order_turns(1), "Search.", reporting(50_000, content=searching), "Go on."])
    assert not agent.events


@pytest.mark.parametrize(
    "options", [{"trigger": ("tokens", 8_000)}, {"maximum_context_tokens": 12_000}]
)
def test_usage_that_no_summary_lowers_does_not_bring_one_at_every_step(rig, options):
    agent = rig(model=scripted(reporting(13_000)), keep=("messages", 2), **options)
    for _ in range(10):
        agent.send(["Go on."])
    assert len(agent.events) == 2


def test_usage_far_beyond_the_window_is_not_believed(rig):
    agent = rig(keep=("messages", 1), maximum_context_tokens=10_000)
    agent.send([*order_turns(1), "Hello.", reporting(500_000), "Go on."])
    assert not agent.events


def test_an_attachment_above_the_trigger_stays_and_does_not_bring_a_summary_at_every_step(rig):
    def lookup(page: int) -> str:
        """Reads a page."""
        return f"Page {page}."

    model = scripted(*(call(f"c{page}", page=page) for page in range(10)), "Done.")
    agent = rig(
        model=model, agent={"tools": [lookup]}, trigger=("tokens", 20_000), keep=("messages", 2)
    )
    [pdf, *_] = pdf_forms(30)
    agent.send([HumanMessage(["Compare this with the pages.", pdf])])

    assert len(agent.events) == 2
    assert agent.seen[0].content[1:] == [pdf]
