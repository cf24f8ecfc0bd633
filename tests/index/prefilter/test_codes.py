"""Picking candidates among allowed rows, against faiss's own decoding and NumPy."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

import regionmatch as rm
from regionmatch.index.prefilter import index
from regionmatch.index.prefilter.codes import NOTHING, Chosen, Quantiser, nearest
from regionmatch.index.prefilter.index import Prefilter
from regionmatch.index.prefilter.model import Model, embed_rows, read_index
from regionmatch.index.store.store import Store
from tests.support.crowds import archive, pictures, smooth
from tests.support.shop import shared_shop
from tests.support.world import in_this_thread


@given(st.integers(0, 2000), st.integers(1, 300), st.sampled_from([64, 128]), st.sampled_from([1, 127]))
def test_the_nearest_codes_are_those_that_a_sort_finds_even_among_ties(size, count, width, most):
    random = np.random.default_rng(size)
    values = random.integers(-most, most + 1, (size, width), np.int8)
    values[::3] = values[:1]
    places, starts = random.permutation(size).astype(np.uint32), np.array([0, size // 3, size // 2, size])
    queries = random.integers(-1000, 1001, (2, width), np.int16)
    found = np.sort(nearest(Chosen(values, starts, places, places), queries, np.array([[2, 0, 1], [2, -1, 1]]), count))
    for words, query, seen in zip(found, queries, (places, places[size // 2 :]), strict=True):
        squares = np.square(values.astype(int) - query).sum(axis=1)
        rows, estimates = words[words < NOTHING] & 0xFFFFFFFF, words[words < NOTHING] >> 32
        assert estimates.tolist() == squares[rows].tolist() == sorted(squares[seen])[:count]
        assert len(set(rows) & set(seen)) == len(rows)


def test_codes_are_those_that_faiss_makes_and_unpack_to_the_vectors_that_it_decodes(tmp_path_factory):
    snapshot = rm.open(shared_shop(tmp_path_factory).store).snapshot
    model = Model.load(snapshot.manifest.prefilter.model, snapshot.derived()[0])
    codes, empty, ids = model.codes(snapshot, snapshot.rows), read_index(model.empty), snapshot.rows * 2
    assert np.mean(codes == empty.sa_encode(embed_rows(model.embedding, snapshot, snapshot.rows))) > 0.9999
    quantiser = Quantiser(empty)
    unpacked = quantiser.unpacked(read_index(model.part([codes], ids)), ids[-1] + 1)
    vectors = unpacked.values[unpacked.places[ids]] * quantiser.step
    assert np.abs(vectors - empty.sa_decode(codes)).max() <= 0.51 * quantiser.step
    assert np.array_equal(unpacked.lists[ids], codes[:, 0])
    listed = quantiser.by_list(codes)
    assert np.array_equal(listed.values, unpacked.values)
    assert np.array_equal(np.diff(listed.starts), np.bincount(codes[:, 0], minlength=quantiser.lists))


@pytest.mark.parametrize("radius", [None, 1e-9])
def test_the_fast_scan_gives_the_nearest_codes_even_if_its_radius_holds_too_few(tmp_path_factory, monkeypatch, radius):
    snapshot = rm.open(shared_shop(tmp_path_factory).store).snapshot
    prefilter = snapshot.once(Prefilter)
    vectors = embed_rows(prefilter.embedding, snapshot, snapshot.rows[:20])
    unpacked = prefilter.candidates_of_many(vectors, 120, 20)
    monkeypatch.setattr(index, "_MOST_UNPACKED", 0)
    if radius:
        monkeypatch.setattr(index._OpenModel, "radius", lambda *_: radius)
    for ours, theirs in zip(unpacked, prefilter.candidates_of_many(vectors, 120, 20), strict=True):
        assert len(set(ours.rows) & set(theirs.rows)) >= 0.9 * len(theirs.rows) == 108
        assert theirs.distances == pytest.approx(ours.distances, abs=0.05 * float(ours.distances[-1]))


@pytest.mark.parametrize("most_unpacked", [0, 100, 10**6])
def test_searches_see_removals_a_second_index_file_and_shards_that_none_holds(
    tmp_path_factory, tmp_path, monkeypatch, most_unpacked
):
    monkeypatch.setattr(index, "_MOST_UNPACKED", most_unpacked)  # faiss scans both files, the larger one, or neither.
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
