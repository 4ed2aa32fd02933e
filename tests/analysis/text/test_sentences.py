import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contextsage.analysis.text.sentences import find_sentences


def sentences(text, *bounds):
    return [text[start:end] for start, end in find_sentences(text, *bounds)]


@pytest.mark.parametrize(
    "sentence",
    [
        "Pin requests==2.31.0 in setup.cfg and call os.path.join.",
        "Open https://example.com/a.b?q=1&r=2 or write to a.b@example.co.uk.",
        "The host 10.0.0.12 billed $1,819.92.",
        "Ask Dr. Okafor or Mrs. J. K. Lee, e.g. Monday.",
        "Bring pens, paper, etc. and be there by 9 a.m. sharp.",
        "See invoice no. 4471 from Oct. 12.",
        "Nimm z. B. Berlin bzw. Bonn am 3. Oktober.",
        "Well... maybe later.",
        "1. Run the tests.",
        "他说版本是2.4.1，路径是app/main.py。",
        "「止めて。」と言われました。",
    ],
)
def test_dots_inside_a_sentence_do_not_end_it(sentence):
    assert sentences(f"{sentence} Next one.") == [sentence, "Next one."]


@pytest.mark.parametrize(
    "parts",
    [
        ["It failed! ", "Why?! ", "Nobody knows."],
        ["we use v2.1. ", "never upgrade it."],
        ['He said "stop." ', "Then he left."],
        ["Take plan B. ", "It is cheaper."],
        ["I said no. ", "Leave it."],
        ["We are 12. ", "Book a table."],
        ["不要重启。", "为什么？", "好的！"],
        ["今後は日本語で。", "ありがとう!", "以上です"],
        ["मुझे चाय पसंद है। ", "धन्यवाद।"],
        ["first line\r\n", "second line\n\n", "- third"],
    ],
)
def test_stops_and_line_breaks_end_sentences(parts):
    assert sentences("".join(parts)) == [part.strip() for part in parts]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_line_wrapped_by_an_editor_stays_one_sentence(newline):
    text = f"Whatever happens during the migration this weekend, please do not{newline}restart it."
    assert sentences(text) == [text]


def test_bounds_limit_what_is_read():
    assert sentences("One. Two. Three.", 5, 13) == ["Two.", "Thr"]


@settings(derandomize=True, deadline=None)
@given(st.text(' \n\r\t.!?。」"aA1中e.g'), st.integers(0, 20), st.integers(0, 60))
def test_sentences_are_ordered_trimmed_and_lose_only_space(text, start, end):
    spans = list(find_sentences(text, start, end))
    edges = [edge for span in spans for edge in span]
    found = sentences(text, start, end)
    assert edges == sorted(edges)
    assert all(sentence and sentence == sentence.strip() for sentence in found)
    assert "".join("".join(found).split()) == "".join(text[start:end].split())
