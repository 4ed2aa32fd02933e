"""A haystack finds the same places whether or not it was told which values to expect."""

import random

import pytest

from contextsage.report.quoting import Haystack

PIECES = [*"  --./,:#\n", "ORD", "ord", "1", "12", "000", "é", "İ", "東京", "_", "a b"]


@pytest.mark.parametrize("seed", range(20))
def test_expecting_values_changes_no_answer(seed):
    chance = random.Random(seed)

    def write(most):
        return "".join(chance.choices(PIECES, k=chance.randrange(most)))

    texts, values = [write(12) for _ in range(40)], [write(4) for _ in range(200)]
    plain, prepared = Haystack(texts), Haystack(texts)
    prepared.expect(values[:150])
    queries = [(value, before) for value in values for before in (None, chance.randrange(41))]

    expected = [list(plain.find(*one)) for one in queries]

    assert any(expected)
    assert [list(prepared.find(*one)) for one in queries] == expected
