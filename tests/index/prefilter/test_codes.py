"""Picking candidates, against faiss's own search and NumPy."""

import shutil
from dataclasses import replace

import faiss
import numpy as np
import pytest
from hypothesis import given, strategies as st

import regionmatch as rm
from regionmatch.index.prefilter.codes import codes_of
from regionmatch.index.prefilter.index import Prefilter
from regionmatch.index.prefilter.model import _empty_index, embed_rows, read_index
from regionmatch.index.prefilter.nearest import Lists, nearest, split
from regionmatch.index.store.store import Store
from tests.support.crowds import archive, pictures, smooth
from tests.support.shop import shared_shop
from tests.support.world import in_this_thread


def ranked(lists, queries, scales, visits, count):
    return split(np.sort(nearest(lists, np.float32(queries), np.float32(scales), np.array(visits), count)), count)


@given(
    st.integers(0, 2000), st.integers(1, 300), st.sampled_from([[1], [1, 2], [0, 1, 1]]), st.booleans(), st.booleans()
)
def test_the_nearest_codes_are_those_that_a_sort_finds_even_among_ties(size, count, scales, packed, alike):
    random, width = np.random.default_rng(size), 64 * len(scales)
    numbers = random.integers(0, 2 if alike else 16, (size + 1, width)) * 16 - 128 * (not packed)
    numbers[::3] = numbers[:1]
    values = np.uint8(numbers[:, ::2] // 16 + numbers[:, 1::2]) if packed else np.int8(numbers)
    rows, starts = random.permutation(size).astype(np.uint32), np.array([0, size // 3, size // 2, size])
    places, origins = np.uint32([*rows * (values.shape[1] // 8), *[0] * 16]), random.integers(-9, 9, (3, width))
    lists = Lists(values.ravel(), np.float32(origins), np.ones(len(scales), np.float32), starts, places, rows)
    numbers[rows] += origins.repeat(np.diff(starts), axis=0)
    queries = random.integers(-30, 30, (2, width))
    found = ranked(lists, queries, scales, [[2, 0, 1], [2, -1, 1]], count)
    for picked, estimates, query, seen in zip(*found, queries, (rows, rows[size // 2 :]), strict=True):
        squares = np.square((numbers - query) * np.repeat(scales, 64)).sum(axis=1)
        picked, estimates = picked[picked >= 0], estimates[picked >= 0]
        assert estimates.tolist() == squares[picked].tolist() == sorted(squares[seen])[:count]
        assert len(set(picked) & set(seen)) == len(picked)


@pytest.mark.parametrize(("width", "fast_scan"), [(64, False), (192, False), (64, True)])
def test_estimates_are_the_distances_to_the_vectors_that_faiss_decodes(width, fast_scan):
    random = np.random.default_rng(0)
    vectors = np.float32(random.normal(size=(700, width)) * np.geomspace(5, 0.2, width) + 3)
    turns, index = _empty_index(vectors, 30)
    vectors = np.hstack(np.stack(np.hsplit(vectors, len(turns))) @ turns)
    if fast_scan:
        index = faiss.index_factory(width, "IVF5,PQ64x4np")
        index.by_residual = False
        index.train(vectors)
    index.add_with_ids(vectors[:200], np.arange(200) * 2)  # So few that some lists stay empty.
    decoded = index.sa_decode(index.sa_encode(vectors[:200]))
    assert np.square(decoded - vectors[:200]).sum() < 0.02 * 200 * vectors.var(axis=0).sum()
    data = faiss.serialize_index(faiss.IndexIVFPQFastScan(index) if fast_scan else index)
    lists = codes_of(read_index(data), data, 400).of_rows(np.array([[0, 400, 0]]), np.arange(0, 400, 2))
    rows, estimates = ranked(lists, vectors[-5:], [1] * len(turns), [range(index.nlist)] * 5, 200)
    assert np.array_equal(np.sort(rows), [range(0, 400, 2)] * 5)
    assert estimates == pytest.approx(np.square(decoded[rows // 2] - vectors[-5:, None]).sum(axis=2), rel=0.02)


def test_the_candidates_are_those_of_a_search_by_faiss(tmp_path_factory):
    snapshot = rm.open(shared_shop(tmp_path_factory).store).snapshot
    prefilter, index = snapshot.once(Prefilter), read_index(snapshot.derived()[1])
    vectors = embed_rows(prefilter.embedding, snapshot, snapshot.rows[:20])
    theirs = index.search(vectors, 100, params=faiss.SearchParametersIVF(nprobe=20))
    for ours, estimates, rows in zip(prefilter.candidates_of_many(vectors, 100, 20), *theirs, strict=True):
        assert len(set(ours.rows) & set(rows)) >= 95
        assert ours.distances == pytest.approx(estimates, abs=0.02 * float(estimates[-1]))


def test_searches_see_removals_a_second_index_file_and_shards_that_none_holds(tmp_path_factory, tmp_path):
    shop = shared_shop(tmp_path_factory)
    store = Store(shutil.copytree(shop.store, tmp_path / "store"))
    with in_this_thread(400):
        rm.build(archive(tmp_path / "new.tar", pictures(smooth, range(2000, 2030))), store.location, progress=False)
    snapshot = rm.open(store.location).snapshot
    latest = snapshot.manifest.without(np.array([snapshot.find(f"{number:05}") for number in range(0, 60, 2)]))
    assert len(latest.prefilter.parts) == 2
    for parts in (2, 1):
        prefilter = replace(latest.prefilter, parts=latest.prefilter.parts[:parts])
        assert store.publish(replace(latest, version=store.version() + 1, prefilter=prefilter))
        with rm.open(store.location) as collection:
            assert len(collection.snapshot.once(Prefilter).unindexed(None)) == (30 if parts == 1 else 0)
            for where, numbers in ((None, {1, 5, 2001}), ("tone!=cold", {2001}), ("rank>=0", {1, 5})):
                for number in (0, 2, *numbers, 2002):
                    hits = collection.search(smooth(number), k=3, prefilter=True, where=where)
                    assert hits == collection.search(smooth(number), k=3, exhaustive=True, where=where)
                    assert hits[0].distance == 0 or number not in numbers
