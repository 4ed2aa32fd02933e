import json
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from contextsage.formats.json_values import dump_json, limit_depth

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=10,
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(VALUES)
def test_a_value_is_written_alike_at_any_depth(value):
    depth, deep = sys.getrecursionlimit() + 10, value
    for _ in range(depth):
        deep = [deep]
    plain = json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    assert dump_json(deep) == "[" * depth + plain + "]" * depth
    assert limit_depth(value) is value


def test_what_lies_too_deep_becomes_its_json():
    assert limit_depth({"a": [{"b": (1,)}, 2], "c": 3}, 2) == {"a": ['{"b":[1]}', 2], "c": 3}


def test_a_value_that_holds_itself_has_an_end():
    value = [1]
    value.append(value)
    assert dump_json(value) == "[1,null]"
