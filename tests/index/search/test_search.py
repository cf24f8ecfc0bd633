import io
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from PIL import Image

import regionmatch as rm
from regionmatch.index.prefilter.calibration import choose
from regionmatch.index.prefilter.index import Prefilter
from regionmatch.index.prefilter.model import Model, embed_rows, read_index
from regionmatch.index.prefilter.truth import unrelated_from
from regionmatch.index.profiles.default import KNEE
from regionmatch.index.query.image import image_query
from regionmatch.index.query.query import Terms
from regionmatch.index.search import ranking
from regionmatch.index.store import scanning
from regionmatch.index.store.checksums import File
from regionmatch.index.store.derived import IndexFile
from regionmatch.index.store.manifest import ShardEntry
from regionmatch.index.store.snapshot import Snapshot
from regionmatch.index.store.store import Store
from regionmatch.jobs.core.prefilter import kept_parts
from tests.support.crowds import recall, smooth
from tests.support.plain import plain_costs, plain_irm, shares


def paint(folder, numbers):
    folder.mkdir(exist_ok=True)
    for number in numbers:
        smooth(number).save(folder / f"{number:04d}.png")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("search")
    paint(root / "pictures", range(1200))
    paint(root / "queries", range(5000, 5060))
    for name in ("z", "b", "m"):
        shutil.copy(root / "pictures/0007.png", root / f"pictures/{name}.png")
    rm.build(root / "pictures", root / "store", workers=2)
    return root


@pytest.fixture(scope="module")
def collection(root):
    return rm.open(root / "store")


def test_a_search_ranks_as_plain_irm_does(root, collection):
    query = rm.segment(root / "queries/5000.png").signature.regions
    plain = {}
    for key in collection.keys():  # noqa: SIM118 - not a dict
        other = collection.signature(key).regions
        plain[key] = plain_irm(plain_costs(query, other, KNEE), shares(query), shares(other))
    hits = collection.search(root / "queries/5000.png", k=20)
    assert [hit.key for hit in hits] == sorted(plain, key=plain.get)[:20]
    assert [hit.distance for hit in hits] == pytest.approx([plain[hit.key] for hit in hits], abs=1e-5)
    assert rm.distance(root / "queries/5000.png", hits[3].key) == hits[3].distance


@pytest.mark.parametrize("threads", [1, 3])
def test_a_pruned_search_is_exactly_the_start_of_the_unpruned_scan(root, threads, monkeypatch):
    monkeypatch.setattr(scanning, "_ROWS_PER_THREAD", 10)
    with rm.open(root / "store", threads=threads) as collection:
        for path in sorted((root / "queries").iterdir())[:15]:
            whole = collection.search(path, threshold=1)
            assert len(whole) == len(collection)
            for k in (1, 10, 100):
                assert collection.search(path, k=k, exhaustive=True) == whole[:k]


def test_a_stored_image_finds_itself_at_zero_however_it_is_given(root, collection):
    for path in sorted((root / "pictures").iterdir())[10:1200:100]:
        image = Image.open(io.BytesIO(path.read_bytes()))
        for given in (path, str(path), path.read_bytes(), image, np.asarray(image), collection.signature(path)):
            assert collection.search(given, k=1) == [rm.Hit(str(path), 0.0)]


def test_ties_come_in_key_order_and_similar_leaves_out_only_the_image_itself(root, collection):
    copies = [str(root / f"pictures/{name}.png") for name in ("0007", "b", "m", "z")]
    for k in (1, 2, 4):
        assert [hit.key for hit in collection.search(copies[3], k=k)] == copies[:k]
    assert [hit.key for hit in collection.similar(copies[1], k=3)] == [copies[0], *copies[2:]]
    assert [hit.key for hit in collection.similar(copies[3], k=1)] == copies[:1]


def test_the_dynamic_threshold_is_midway_between_the_nearest_and_the_farthest(root, collection):
    whole = collection.search(root / "queries/5001.png", k=10**9)
    middle = (whole[0].distance + whole[-1].distance) / 2
    expected = [hit for hit in whole if hit.distance <= middle]
    assert collection.search(root / "queries/5001.png", threshold="dynamic") == expected
    assert collection.search(root / "queries/5001.png", threshold=middle, k=3) == expected[:3]


def test_threads_share_a_collection(root, collection):
    queries = sorted((root / "queries").iterdir())
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(collection.search, queries)) == collection.search_many(queries)


def test_threads_that_map_an_array_at_once_get_the_same_pages(root):
    store, both = Store(root / "store"), threading.Barrier(2)
    shard, map_files = Snapshot(store, store.latest()).shards[0], store.files.map
    store.files.map = lambda wanted: (both.wait(), time.sleep(0.05 * both.wait()), map_files(wanted))[-1]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(shard.unchecked, ["regions"] * 2)
    assert first is second


@pytest.mark.filterwarnings("error")
def test_plain_zarr_lists_and_reads_a_shard(root, collection):
    group = zarr.open(min((root / "store/shards").iterdir()), mode="r")
    arrays = {name: array[:] for name, array in group.arrays()}
    key = group.attrs["prefix"] + arrays["keys"].tobytes().partition(b"\0")[0].decode()
    assert np.array_equal(arrays["regions"][: arrays["offsets"][1]], collection.signature(key).regions)


def test_the_prefilter_holds_its_recall_as_the_store_grows_and_shrinks(root, tmp_path):
    pictures, store, queries = tmp_path / "pictures", tmp_path / "store", sorted((root / "queries").iterdir())
    paint(pictures, range(1500))
    rm.build(pictures, store)
    first = rm.open(store).snapshot.manifest.prefilter
    assert first.candidates < 750
    paint(pictures, range(1500, 1600))
    for number in range(0, 1500, 10):
        (pictures / f"{number:04d}.png").unlink()
    rm.build(pictures, store)
    collection = rm.open(store)
    grown = collection.snapshot.manifest.prefilter
    assert (grown.model, grown.parts[0], len(grown.parts)) == (first.model, first.parts[0], 2)
    assert recall(collection, queries) >= 0.99
    assert collection.search(pictures / "1555.png", prefilter=True)[0].distance == 0
    assert collection.search(root / "pictures/0010.png", prefilter=True)[0].distance > 0

    rm.compact(store, grace_days=0)
    assert rm.open(store).search_many(queries, exhaustive=True) == collection.search_many(queries, exhaustive=True)
    assert recall(rm.open(store), queries) >= 0.99
    paint(pictures, range(1600, 2400))
    rm.build(pictures, store)
    assert rm.open(store).snapshot.manifest.prefilter.model != first.model


def test_a_part_with_long_lists_holds_every_row(collection):
    snapshot = collection.snapshot
    model = Model.load(snapshot.manifest.prefilter.model, snapshot.derived()[0])
    codes = np.repeat(model.codes(snapshot, snapshot.rows[:3]), 4096, axis=0)
    index = read_index(model.part(np.split(codes, [5000]), np.arange(len(codes))))
    found = index.search(embed_rows(model.embedding, snapshot, snapshot.rows[:3]), 4096)[1]
    assert np.array_equal(np.sort(found).ravel(), np.arange(len(codes)))


def test_a_query_that_the_prefilter_suits_badly_gets_more_candidates_whatever_k_is(root, monkeypatch):
    collection, path = rm.open(root / "store"), root / "queries/5002.png"
    exact, prefilter = collection.search(path, k=100, exhaustive=True), collection.snapshot.once(Prefilter)
    terms = Terms(collection.snapshot, prefilter=True)
    query = image_query(terms, path)
    usual = len(ranking.rerank(terms, query).rows)
    assert usual <= prefilter.entry.candidates + 1

    order = prefilter.candidates(prefilter.embedding.vectors(terms.profile, query.signature), 1203, prefilter.lists)
    late = order._replace(rows=np.roll(order.rows, usual - 3))
    monkeypatch.setattr(prefilter, "candidates", lambda vector, count, *_: late.take(slice(count)))
    for k in (1, 5, 100):
        assert collection.search(path, k=k, prefilter=True) == exact[:k]


def test_calibration_takes_the_least_setting_that_holds_the_recall():
    needed = np.array([[50, 3]] * 980 + [[900, 3]] * 12 + [[5000, 8]] * 7 + [[20, 900]])[:, None]
    assert choose([needed[:980]], 10**6) == (2600, 3)
    assert choose([needed], 10**4) == (5000, 8)
    assert choose([needed, np.array([[[7000, 2]]] * 3)], 10**4) == (7000, 8)  # A small group counts in full.
    assert choose([np.vstack([needed, np.zeros((9000, 1, 2), int)])], 10**4) == (
        5000,
        8,
    )  # Those beside a crowd do not.


def test_calibration_leaves_out_near_copies_however_many_there_are():
    unrelated = 0.6 + 0.012 * np.log(np.arange(1, 5000))
    for copies in (0, 5, 50):
        distances = np.concatenate([np.linspace(0.3, 0.6, copies), unrelated])
        assert unrelated[2] < unrelated_from(distances, 200_000) < unrelated[11]


def test_nightly_additions_keep_the_prefilters_parts_few():
    shards, parts = [], []
    for night in range(300):
        shards.append(ShardEntry(str(night), 100_000 if night == 0 else 100, "", [], {}))
        parts = kept_parts(parts, shards)
        covered = {name for part in parts for name in part.shards}
        parts.append(
            IndexFile(File("", 0, ""), {shard.name: shard.rows for shard in shards if shard.name not in covered})
        )
        assert len(parts) <= 6
        assert sorted(name for part in parts for name in part.shards) == sorted(shard.name for shard in shards)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "`k` must"),
        ({"distance": "kl"}, "no distance"),
        ({"distance": "frechet:3"}, "no distance"),
        ({"weights": "heavy"}, "`weights` must"),
        ({"weights": np.ones(3)}, "`weights` must"),
        ({"weights": "uniform", "prefilter": True}, "default distance and weights; leave out"),
        ({"threshold": "nan"}, "threshold must"),
        ({"distance": lambda a, b: np.zeros((99, 1))}, "shape"),
        ({"distance": lambda a, b: np.full((len(a), len(b)), np.nan)}, "finite"),
    ],
)
def test_a_wrong_option_is_named(root, collection, options, message):
    with pytest.raises(rm.UsageError, match=message):
        collection.search(root / "queries/5000.png", **options)


def imported_by(*arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "regionmatch", *arguments], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines()}


def test_a_query_never_imports_dask_and_help_imports_nothing_heavy(root):
    query = imported_by("query", root / "queries/5000.png", "--store", root / "store", "--prefilter")
    assert "faiss" in query
    assert not query & {"dask", "distributed", "zarr", "matplotlib", "skimage"}
    assert not imported_by("--help") & {"numba", "faiss", "zarr", "PIL", "numpy", "dask"}
