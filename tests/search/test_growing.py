import pytest
from hypothesis import given
from hypothesis import strategies as st

from contextsage.search.growing import GrowingIndex
from contextsage.search.index import SearchIndex
from contextsage.search.ranking import rank_messages, read_query

TEXT = st.lists(st.sampled_from(["kettle", "dented", "ORD-12", "猫", "went"])).map(" ".join)
QUERY = read_query("Where did the dented kettle of ORD-12 go, 猫?")


@given(st.lists(st.lists(TEXT, max_size=6), max_size=5))
def test_an_updated_index_ranks_as_a_new_one_does(versions):
    kept = GrowingIndex()
    for texts in versions:
        with kept.open(texts, str) as updated, SearchIndex(texts) as new:
            assert rank_messages(updated, QUERY) == rank_messages(new, QUERY)
            assert list(map(updated.score, QUERY.terms)) == list(map(new.score, QUERY.terms))


def test_an_update_that_fails_leaves_nothing_half_done():
    kept = GrowingIndex()
    with pytest.raises(TypeError), kept.open(["kettle", None], lambda one: one):
        pass
    with kept.open(["Hello.", "kettle"], str) as index:
        assert rank_messages(index, read_query("kettle")) == [(1, 0.0)]
