"""Telling how many candidates a query needs, from the places of its nearest."""

import numpy as np
from hypothesis import given, strategies as st

from regionmatch.index.prefilter.widening import are_enough, wanted
from regionmatch.index.store import least

WATCHED = 20
RISING = np.log(np.arange(2, 402, dtype=np.float32))


@given(st.lists(st.sampled_from([0, 0.25, 0.5, 1, np.inf]), max_size=60), st.integers(1, 70))
def test_the_least_distances_are_those_of_a_stable_sort(distances, count):
    distances = np.array(distances, np.float32)
    assert least(distances, count).tolist() == np.argsort(distances, kind="stable")[:count].tolist()


def test_candidates_are_enough_only_if_the_nearest_come_early_and_the_estimates_rise():
    one_late, all_late = RISING.copy(), np.roll(RISING, 100)
    one_late[390] = 0
    crowd_last, all_alike = np.minimum(RISING, RISING[200]), RISING + 100
    estimates = np.array([RISING, RISING, RISING, crowd_last, all_alike])
    distances = np.array([RISING, one_late, all_late, RISING, RISING])
    assert are_enough(estimates, distances, WATCHED).tolist() == [True, False, False, False, False]


def test_the_later_the_nearest_come_the_more_candidates_are_wanted():
    counts = [wanted(RISING, np.roll(RISING, shift), WATCHED) for shift in (0, 20, 100, 300)]
    assert WATCHED < counts[0] < counts[1] < len(RISING) < counts[2] < counts[3]
