"""A neural store whose vectors came from a table, under every kind of search and job."""

import csv
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import regionmatch as rm
from regionmatch.index.prefilter import prefilter_under
from regionmatch.index.query import Terms
from regionmatch.index.search import neighbours_of
from tests.support.crowds import pictures, smooth
from tests.support.making import saved
from tests.support.painting import keys
from tests.support.world import in_this_thread, put

IMAGES, KINDS, WIDTH = 520, 13, 70
_random = np.random.default_rng(0)
VECTORS = _random.normal(size=(KINDS, WIDTH))[np.arange(IMAGES) % KINDS] + _random.normal(0, 0.7, (IMAGES, WIDTH))
UNITS = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)


def build(folder, vectors):
    files = pictures(smooth, range(len(vectors)))
    columns = {"file": list(files), "clip": list(vectors), "kind": [f"k{at % KINDS}" for at in range(len(vectors))]}
    pq.write_table(pa.table(columns), table := folder / "table.parquet")
    with in_this_thread(300):
        rm.build(
            put(folder / "photos", files), folder / "store", profile="neural", set="vectors=clip", attributes=table
        )
    return folder / "store"


@pytest.fixture(scope="module", autouse=True)
def _no_libraries():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("onnxruntime", "onnx", "huggingface_hub", "safetensors", "torch"):
            patch.setitem(sys.modules, name, None)
        yield


@pytest.fixture(scope="module")
def collection(_no_libraries, tmp_path_factory):
    return rm.open(build(tmp_path_factory.mktemp("vectors"), VECTORS), threads=1)


def number(key):
    return int(key[-9:-4])


def test_a_vector_finds_the_nearest_by_cosine(collection):
    query = np.random.default_rng(1).normal(size=WIDTH)
    hits, apart = collection.search_vector(query, IMAGES), 1 - UNITS @ query / np.linalg.norm(query)
    assert [hit.distance for hit in hits] == pytest.approx(apart[[number(hit.key) for hit in hits]], abs=0.005)
    assert keys(collection.search_vector(1e-30 * query[None])) == keys(hits[:10])
    assert keys(collection.search_vector(",".join(map(str, query)), prefilter=True)) == keys(hits[:10])
    assert {hit.attributes["kind"] for hit in collection.search_vector(query, where={"kind": "k3"})} == {"k3"}


@pytest.mark.parametrize("weight", [0, 0.01, 0.4, None, 0.99, 1])
def test_the_distance_joins_both_and_its_shares_add_up(collection, weight):
    hits = collection.search(smooth(1000), vector=VECTORS[7], colour_weight=weight, explain=True)
    share = collection.profile.colour_weight if weight is None else weight
    for hit, why in zip(hits, hits.explanations, strict=True):
        g, d = 1 - UNITS[7] @ UNITS[number(hit.key)], rm.distance(smooth(1000), hit.key)
        meaning = g / 4 + 0.8 * g**8 / (g**8 + 0.02)
        assert hit.distance == pytest.approx((1 - share) * meaning + share * d if share else g, abs=0.01)
        assert sum(pair.share for pair in why.pairs) + sum(why.extras.values()) == pytest.approx(hit.distance, abs=1e-5)
        assert why.distance == hit.distance
    assert hits.explanations[0].picture().width > 0


@pytest.mark.parametrize("options", [{}, {"colour_weight": 0.05}, {"colour_weight": 0.97}, {"box": (2, 2, 20, 20)}])
def test_pruning_never_changes_the_hits(collection, options):
    for seed in range(1000, 1006):
        query = {"image": smooth(seed), "vector": VECTORS[seed % 50] + VECTORS[seed % 7], "exhaustive": True} | options
        assert collection.search(k=7, **query) == collection.search(threshold=100, **query)[:7]


@pytest.mark.parametrize("weight", [0, 0.3, None, 0.9, 1])
@pytest.mark.parametrize("where", [None, "kind!=k0"])
def test_the_prefilter_puts_the_true_nearest_early_at_every_weight(collection, weight, where):
    snapshot, places = collection.snapshot, []
    terms = Terms(snapshot, colour_weight=weight, where=where)
    prefilter = prefilter_under(snapshot, terms.rule)
    for row in range(0, IMAGES, 20):
        vector = prefilter.embedding.vectors(snapshot.profile, snapshot.signature(row))
        offered = prefilter.candidates(vector, 100, prefilter.lists, terms.allowed).rows
        hits = collection.similar(snapshot.key(row), colour_weight=weight, where=where, exhaustive=True)
        places += [snapshot.find(hit) in offered for hit in hits]
    assert np.mean(places) >= 0.98


def test_expansion_keeps_to_the_meaning(collection):
    for hits in (
        collection.similar(collection.keys()[3], 30, expand=True),
        collection.search_vector(UNITS[3], 30, expand=True),
    ):
        assert {number(hit.key) % KINDS for hit in hits} == {3}


def test_colours_and_copies_need_no_vector(collection):
    key = collection.keys()[5]
    assert len(collection.search_palette("gold")) == 10
    assert collection.search(key, colour_weight=1)[0][:2] == (key, 0)
    assert collection.search(key, box=(0, 0, 32, 24))[0].key == key
    assert key in keys(collection.copies(key))
    with pytest.raises(rm.UsageError, match=r"column clip, so give this image's with `vector`.*`colour_weight=1`"):
        collection.search(key)


def test_jobs_use_the_joined_distance(collection, tmp_path):
    store = collection.store.location
    with in_this_thread():
        rm.neighbours(store, out=tmp_path / "out.csv", k=3)
        reports = [rm.evaluate(store, "attribute:kind", queries=40, colour_weight=it) for it in (None, 1)]
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))[:30]
    assert [row["neighbour"] for row in rows] == [
        key for row in rows[::3] for key in keys(collection.similar(row["key"], 3))
    ]
    assert reports[0].map > 0.8 > 0.2 > reports[1].map


@pytest.mark.parametrize("weight", [0, 0.05, None, 1])
@pytest.mark.parametrize("prefilter", [False, True])
def test_neighbours_in_batches_are_those_of_single_searches(collection, weight, prefilter):
    snapshot, rows = collection.snapshot, np.arange(0, IMAGES, 40)
    found = neighbours_of(Terms(snapshot, colour_weight=weight, prefilter=prefilter), snapshot, rows)
    for row, ranking in zip(rows, found, strict=True):
        hits = collection.similar(snapshot.key(row), colour_weight=weight, exhaustive=True)
        assert [hit[:2] for hit in hits] == list(zip(map(snapshot.key, ranking.rows), ranking.distances, strict=True))


def test_an_upload_is_found_by_its_vector(tmp_path):
    store = build(tmp_path, VECTORS[:4])
    with rm.writer(store, uploads=tmp_path / "uploads") as writer:
        writer.add(saved(smooth(99)), id="new", vector=VECTORS[99])
    assert rm.open(store).search_vector(VECTORS[99])[0][1:] == (0, "new")


@pytest.mark.parametrize(
    ("bad", "reason"), [(np.ones(3), "has 3 numbers"), (np.full(WIDTH, np.nan), "NaN"), (np.zeros(WIDTH), "all zeros")]
)
def test_a_bad_vector_is_refused_and_names_its_row(collection, tmp_path, bad, reason):
    with pytest.raises(rm.UsageError, match=rf"row 3\b.*{reason}"):
        build(tmp_path, [VECTORS[0], VECTORS[1], bad, VECTORS[3]])
    with pytest.raises(rm.UsageError, match=rf"the vector .*{reason}"):
        collection.search_vector(bad)


def test_a_store_without_vectors_says_how_to_get_them(tmp_path):
    with in_this_thread():
        rm.build(put(tmp_path / "photos", {"a.png": 0}), tmp_path / "store")
    plain = rm.open(tmp_path / "store")
    for search in (lambda: plain.search_vector([1, 2]), lambda: plain.search(smooth(0), colour_weight=0.5)):
        with pytest.raises(rm.UsageError, match="index with `profile='neural'`"):
            search()
