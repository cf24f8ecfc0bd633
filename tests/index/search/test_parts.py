"""Palettes and boxes in a store large enough for sketches."""

import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, strategies as st
from PIL import ImageDraw

import regionmatch as rm
from regionmatch.index.colours.cells import BLOCK, cells_of, lab_limits, tones_of
from regionmatch.index.colours.names import NAMES
from regionmatch.index.prefilter import box_estimates, words_of
from regionmatch.index.prefilter.words import Tree
from regionmatch.index.query import Terms, image_query, palette_query
from regionmatch.index.search import parts, ranking
from regionmatch.index.store import Shard, Store, scan, sketches
from regionmatch.index.store.backends import mirror
from tests.support.crowds import archive, near_blank, pictures, placeholder, smooth
from tests.support.painting import indexed
from tests.support.world import in_this_thread


def product(seed):
    """A subject of three colours on a white backdrop."""
    image = smooth(seed).resize((32, 32))
    ImageDraw.Draw(image).rectangle((0, 0, 31, 31), outline="white", width=7)
    return image


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, kinds = (
        tmp_path_factory.mktemp("parts"),
        ((smooth, 900), (product, 200), (placeholder, 150), (near_blank, 50)),
    )
    files = {
        f"{kind.__name__}/{name}": it for kind, count in kinds for name, it in pictures(kind, range(count)).items()
    }
    with in_this_thread():
        rm.build(archive(root / "all.tar", files), root / "store", progress=False)
    return root


@pytest.fixture(scope="module")
def collection(root):
    return rm.open(root / "store")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, which keeps the sketch of any shard."""
    monkeypatch.setattr(mirror, "cache_folder", lambda name: tmp_path / name)
    monkeypatch.setattr(sketches, "FEWEST_KEPT", 1)
    return tmp_path / "stores"


@st.composite
def palettes(draw):
    colour = st.sampled_from([*NAMES, "teal", "cream", "darkgrey", "#fff", "#000"]) | st.tuples(
        *[st.integers(0, 255)] * 3
    )
    colours = draw(st.lists(colour, min_size=1, max_size=draw(st.sampled_from([1, 2, 5, 16]))))
    shares = np.array([draw(st.floats(0.01, 1)) for _ in colours])
    return list(zip(colours, shares / shares.sum() * draw(st.sampled_from([1, 1, 0.9, 0.3, 0.001])), strict=True))


@pytest.mark.parametrize(("size", "width"), [(1, 4.5), (BLOCK, 9)])
def test_a_colour_lies_within_the_limits_of_its_cell_and_block(size, width):
    lab = np.random.default_rng(0).uniform([[-5], [-150], [-150]], [[105], [150], [150]], (3, 20_000))
    lab[1:] *= np.random.default_rng(1).random(20_000) ** 3
    least, greatest = lab_limits(cells_of(tones_of(lab.astype(np.float32))) // size, size)
    assert (least <= lab).all()
    assert (lab <= greatest).all()
    assert np.median(greatest - least, axis=1).max() < width


@given(palette=palettes(), backdrop=st.booleans())
def test_a_palettes_bound_is_never_above_its_distance(collection, palette, backdrop):
    snapshot = collection.snapshot
    scorer = palette_query(Terms(snapshot, backdrop=backdrop), palette).scorer
    bounds = np.array([scorer.bounds(snapshot.rows, 1, fine, near) for fine in (False, True) for near in (0.0, 1.0)])
    assert (bounds <= scan(snapshot, scorer, snapshot.rows)).all()


@pytest.mark.parametrize("palette", ["navy", "red:30%", "#c0392b:0.6,gold:0.4", "green,blue,#202020"])
def test_a_palettes_bound_rules_out_most_images(collection, palette):
    bounds = palette_query(Terms(collection.snapshot), palette).scorer.bounds(collection.snapshot.rows)
    assert np.mean(bounds <= collection.search_palette(palette, exhaustive=True)[-1].distance) < 0.1


@given(
    palette=palettes(),
    k=st.sampled_from([None, 1, 10, 70, 10**12]),
    threshold=st.none() | st.floats(0, 0.3),
    step=st.sampled_from([None, 3, 500]),
)
def test_a_palette_gets_exactly_the_hits_of_a_scan(collection, palette, k, threshold, step):
    options = {"threshold": threshold, "within": step and collection.keys()[::step]}
    expected = collection.search_palette(palette, k, exhaustive=True, **options)
    for refined in (0, 2000):
        with mock.patch.object(parts, "_REFINED", refined):
            assert collection.search_palette(palette, k, prefilter=True, **options) == expected


def test_a_palettes_bound_holds_for_many_regions_of_floats(tmp_path):
    store = indexed(tmp_path, {f"{n}.png": np.array(product(n).resize((64, 64))) for n in range(8)}, profile="slic")
    snapshot = rm.open(store).snapshot
    assert snapshot.mean_regions > 16
    for backdrop in (False, True):
        scorer = palette_query(Terms(snapshot, backdrop=backdrop), "red:0.5,#3070c0:0.3").scorer
        bounds, distances = scorer.bounds(snapshot.rows), scan(snapshot, scorer, snapshot.rows)
        assert (bounds <= distances).all()
        assert bounds.mean() > distances.mean() / 2


def test_a_sketch_gives_the_colours_that_are_worked_out_without_it(root, collection):
    collection.search_palette("navy")
    with rm.open(root / "store") as fresh:
        assert all(fresh.colours(key) == collection.colours(key) for key in fresh.keys()[::40])


def test_a_later_process_reads_the_cached_sketches_and_makes_a_damaged_one_again(root, cache, monkeypatch):
    made, read = [], Shard.signatures
    monkeypatch.setattr(Shard, "signatures", lambda shard: made.append(shard) or read(shard))
    expected, files = rm.open(root / "store").search_palette("navy"), list(cache.iterdir())
    assert rm.open(root / "store").search_palette("navy") == expected
    assert len(made) == len(files) > 0
    for spoilt in (b"", files[0].read_bytes()[:-200] + bytes(range(200))):
        files[0].unlink()
        files[0].write_bytes(spoilt)
        assert rm.open(root / "store").search_palette("navy") == expected
    assert len(made) == len(files) + 2


def test_sketches_stay_in_memory_if_the_cache_cannot_be_written(root, collection, cache):
    cache.write_text("a file is in the way")
    assert rm.open(root / "store").search_palette("navy") == collection.search_palette("navy", exhaustive=True)


BOX = (4, 3, 26, 20)


def box_recall(collection, images, **options):
    """The share of the true ten nearest that the forced prefilter finds. A hit that ties with one of them counts."""
    exact = collection.search_many(images, box=BOX, exhaustive=True, **options)
    quick = collection.search_many(images, box=BOX, prefilter=True, **options)
    return np.mean([hit.distance <= best[-1].distance for best, hits in zip(exact, quick, strict=True) for hit in hits])


def test_a_regions_word_is_reached_by_the_nearest_centre_at_each_depth(collection):
    regions = collection.snapshot.signatures(collection.snapshot.rows[::2]).regions
    tree = Tree.train(collection.profile, regions, np.random.default_rng(0))
    tree, points, nodes = Tree.load(collection.profile, np.frombuffer(tree.dump(), "u1")), regions[::9, 2:20], 0
    for centres in tree.levels:
        children = centres.reshape(-1, 16, 18)[nodes].astype(int)
        nodes = 16 * nodes + np.square(children - points[:, None]).sum(axis=2).argmin(axis=1)
    assert len(tree.levels) == 2
    assert np.array_equal(tree.words_of(regions[::9]), nodes)
    assert np.square(tree.levels[-1][nodes] - points.astype(int)).mean() < 0.2 * points.var(axis=0).mean()


def assert_estimates_are_distances_to_words(snapshot, **options):
    query, rows = image_query(Terms(snapshot, box=BOX, **options), smooth(5000).resize((64, 64))), snapshot.rows[1::3]
    block, tree = snapshot.signatures(rows, query.scorer.extras), Tree.load(snapshot.profile, snapshot.derived()[-1])
    words = words_of(snapshot).regions[tree.words_of(block.regions)]
    words[:, :2] = 1
    expected = query.scorer.distances(block._replace(regions=words))
    assert box_estimates(snapshot, query.scales, rows) == pytest.approx(expected, abs=0.01)


def test_a_boxs_estimate_is_its_distance_to_the_words_of_an_image(collection):
    assert_estimates_are_distances_to_words(collection.snapshot)


@pytest.mark.parametrize("kind", [smooth, product, placeholder, near_blank])
def test_a_box_finds_its_nearest_images_in_and_beside_crowds(root, collection, kind):
    images = list(map(kind, range(5000, 5015)))
    assert box_recall(collection, images) >= 0.98
    assert box_recall(collection, images, within=collection.keys()[::2]) >= 0.98
    assert rm.status(root / "store").prefilter["box_recall"] >= 0.98


@pytest.mark.parametrize("threshold", [None, 0.6])
def test_a_boxs_pages_neither_repeat_nor_skip(collection, threshold):
    options, key = {"box": BOX, "prefilter": True, "threshold": threshold}, collection.keys()[-1]
    longest = collection.similar(key, 2000, **options)
    assert sorted(longest) == sorted(collection.similar(key, 2000, box=BOX, threshold=threshold, exhaustive=True))
    for k in (1, 10, 11, 100, 101):
        assert collection.similar(key, k, **options) == longest[:k]


def test_a_box_under_another_rule_scans(collection):
    options = {"box": BOX, "weights": "uniform"}
    assert collection.search(smooth(5000), **options) == collection.search(smooth(5000), exhaustive=True, **options)
    with pytest.raises(rm.UsageError, match="default distance and weights"):
        collection.search(smooth(5000), prefilter=True, **options)


def test_a_live_change_is_found_at_once_and_only_its_pack_is_sketched(root, tmp_path, monkeypatch):
    store, image = shutil.copytree(root / "store", tmp_path / "store"), smooth(5000)
    collection, made, read = rm.open(store, refresh=0), [], Shard.signatures

    def firsts():
        boxes = collection.search(image, box=(0, 0, 32, 24), prefilter=True)
        return boxes[0].id, collection.search_palette("#00ffff")[0].id

    assert firsts() == (None, None)
    with rm.writer(store, uploads=tmp_path / "uploads") as writer:
        writer.add(image, id="same")
        writer.add(np.full((24, 32, 3), (0, 255, 255), np.uint8), id="cyan")
        monkeypatch.setattr(Shard, "signatures", lambda shard: made.append(shard.entry.rows) or read(shard))
        assert firsts() == ("same", "cyan")
        assert max(made) <= 2
        writer.remove("same")
        writer.remove("cyan")
        assert firsts() == (None, None)


def test_a_job_broadens_the_search_for_boxes_when_its_check_falls_short(root, tmp_path, monkeypatch):
    store = Store(shutil.copytree(root / "store", tmp_path / "store"))
    latest = store.latest()
    narrow = latest.prefilter.boxes._replace(breadth=1.0, recall=1.0, checked_at=None)
    assert store.publish(replace(latest, version=2, prefilter=replace(latest.prefilter, boxes=narrow)))
    monkeypatch.setattr(ranking, "wanted", lambda *_: 0)  # So that no search widens by itself.
    monkeypatch.setattr(ranking, "FEWEST_SCORED", 12)
    images = list(map(smooth, range(5000, 5030)))
    assert box_recall(rm.open(store.location), images) < 0.95
    with in_this_thread():
        rm.build(archive(tmp_path / "more.tar", pictures(smooth, [2000])), store.location, progress=False)
    assert store.latest().prefilter.boxes.breadth > 1
    assert store.latest().prefilter.boxes.words == narrow.words
    assert box_recall(rm.open(store.location), images) >= 0.95
    assert 0.98 <= rm.status(store.location).prefilter["box_recall"] < 1


def test_a_box_in_a_store_of_vectors_adds_their_distance_to_its_estimate(tmp_path):
    files, random = pictures(smooth, range(500)), np.random.default_rng(0)
    vectors = random.normal(size=(4, 8))[random.integers(4, size=500)] + random.normal(0, 0.3, (500, 8))
    pq.write_table(pa.table({"file": list(files), "clip": vectors.tolist()}), table := tmp_path / "vectors.parquet")
    with in_this_thread():
        source = archive(tmp_path / "all.tar", files)
        rm.build(source, tmp_path / "store", profile="neural", set="vectors=clip", attributes=table, progress=False)
    collection = rm.open(tmp_path / "store")
    assert_estimates_are_distances_to_words(collection.snapshot, vector=vectors[0])
    options = {"box": BOX, "vector": vectors[0]}
    assert collection.search(smooth(5000), prefilter=True, **options) == collection.search(smooth(5000), **options)
