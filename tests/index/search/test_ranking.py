import numpy as np
from hypothesis import given, strategies as st

from regionmatch.index.search.ranking import _places_among

# Multiples of 2²⁴ all hash to one slot of a small table.
ROWS = st.lists(st.integers(0, 60) | st.integers(0, 2**31 - 1) | st.integers(0, 60).map(lambda n: n << 24), unique=True)


@given(ROWS, ROWS)
def test_each_candidate_is_found_among_those_already_scored(scored, asked):
    places = _places_among(np.array(scored, np.int64), np.array(asked, np.int64))
    assert places.tolist() == [scored.index(row) if row in scored else -1 for row in asked]
