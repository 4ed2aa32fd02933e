import re

from hypothesis import given, settings
from hypothesis import strategies as st

from contextsage.analysis.text.alternation import any_of

ATOMS = [
    "a",
    "b",
    " ",
    "a?",
    "b+",
    "a{2}",
    r"\(",
    "[|)]",
    "(?:a|ab)",
    "(?:b|)",
    "(?:a|b)?",
    "(?!a)",
]
PATTERNS = st.lists(st.sampled_from([*ATOMS, "|"]), min_size=1, max_size=5).map("".join)


@settings(derandomize=True, deadline=None, max_examples=250)
@given(st.lists(PATTERNS, min_size=1, max_size=6), st.text("ab (|", max_size=4))
def test_the_tree_matches_what_the_patterns_match(patterns, text):
    expected = any(re.fullmatch(pattern, text) for pattern in patterns)
    assert bool(re.fullmatch(any_of(patterns), text)) == expected
