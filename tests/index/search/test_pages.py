"""A query has one list of hits for a version. Any k gives its start, so pages neither repeat nor skip."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

import regionmatch as rm
from regionmatch.index.store.store import Store
from tests.support.crowds import archive, pictures, smooth

IMAGES = 1200


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """Its prefilter visits too few lists, so that every round misses hits. A tenth of the pictures are there twice."""
    root = tmp_path_factory.mktemp("pages")
    sources = [archive(root / f"{count}.tar", pictures(smooth, range(count))) for count in (1090, 110)]
    rm.build(sources, root / "store", workers=1, progress=False)
    store = Store(root / "store")
    latest = store.latest()
    assert store.publish(replace(latest, version=2, prefilter=replace(latest.prefilter, candidates=130, probes=5)))
    return rm.open(root / "store")


@given(
    number=st.integers(0, IMAGES - 1),
    stored=st.booleans(),
    depths=st.sets(st.sampled_from([1, 9, 10, 11, 100, 101, 500, 501, 1000]) | st.integers(1, IMAGES + 9), min_size=3),
    filtered=st.booleans(),
    threshold=st.none() | st.just("dynamic") | st.floats(0.5, 0.8),
    expand=st.booleans(),
)
def test_the_hits_for_any_k_are_the_start_of_those_for_a_larger_k(
    collection, number, stored, depths, filtered, threshold, expand
):
    keys = collection.keys()
    options = {"within": keys[::2] if filtered else None, "threshold": threshold, "expand": expand, "prefilter": True}
    search, query = (collection.similar, keys[number]) if stored else (collection.search, smooth(IMAGES + number))
    longest = search(query, k=max(depths), **options)
    assert len({hit.key for hit in longest}) == len(longest)
    for k in depths:
        assert search(query, k=k, **options) == longest[:k]


def test_pages_show_every_image_once_even_those_that_the_first_candidates_missed(collection):
    late = 0
    for query in map(smooth, range(IMAGES, IMAGES + 4)):
        pages = [collection.search(query, k=at + 70, prefilter=True)[at:] for at in range(0, IMAGES, 70)]
        listed = [hit for page in pages for hit in page]
        assert sorted(listed) == sorted(collection.search(query, k=IMAGES, exhaustive=True))
        late += np.count_nonzero(np.diff([hit.distance for hit in listed]) < 0)
    assert late > 0
