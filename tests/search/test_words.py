"""Text is cut into words and passages without losing track of where they stand."""

from hypothesis import given
from hypothesis import strategies as st

from contextsage.search.words import locate_words, split_into_pieces, split_words

TRICKY = st.lists(
    st.sampled_from(
        [*"\"'*()^:-\\ \n\0é\u0301猫ｶﾞ½😀", "\\n", "\\u732b", "\\ud83d", "\\ude00", "AND"]
    )
    | st.text(max_size=4)
).map("".join)


@given(TRICKY)
def test_each_word_has_a_span_that_holds_it(text):
    assert [split_words(text[start:end]) for start, end in locate_words(text)] == [
        [word] for word in split_words(text)
    ]


@given(TRICKY, st.integers(1, 20))
def test_pieces_are_small_and_cover_the_text(text, size):
    parts = [text[start:end] for start, end in split_into_pieces(text, size)]
    assert "".join(parts) == text
    assert max(map(len, parts)) <= size
