"""Palettes and boxes in a store large enough for sketches."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import ImageDraw

import regionmatch as rm
from regionmatch.index.colours.cells import BLOCK, block_limits, cells_of, tones_of
from regionmatch.index.colours.names import NAMES
from regionmatch.index.query import Terms, palette_query
from regionmatch.index.store import Shard, scan, sketches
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


def test_a_colour_lies_within_the_limits_of_its_block():
    lab = np.random.default_rng(0).uniform([[-5], [-150], [-150]], [[105], [150], [150]], (3, 100_000))
    lab[1:] *= np.random.default_rng(1).random(100_000) ** 3
    least, greatest = block_limits(cells_of(tones_of(lab.astype(np.float32))) // BLOCK)
    assert (least <= lab).all()
    assert (lab <= greatest).all()
    assert np.median(greatest - least, axis=1).max() < 9


@given(palette=palettes(), backdrop=st.booleans())
def test_a_palettes_bound_is_never_above_its_distance(collection, palette, backdrop):
    snapshot = collection.snapshot
    scorer = palette_query(Terms(snapshot, backdrop=backdrop), palette).scorer
    assert (scorer.bounds(snapshot.rows) <= scan(snapshot, scorer, snapshot.rows)).all()


@pytest.mark.parametrize("palette", ["navy", "red:30%", "#c0392b:0.6,gold:0.4", "green,blue,#202020"])
def test_a_palettes_bound_rules_out_most_images(collection, palette):
    bounds = palette_query(Terms(collection.snapshot), palette).scorer.bounds(collection.snapshot.rows)
    assert np.mean(bounds <= collection.search_palette(palette, exhaustive=True)[-1].distance) < 0.1


@given(
    palette=palettes(),
    k=st.sampled_from([None, 1, 10, 70, 2000]),
    threshold=st.none() | st.floats(0, 0.3),
    step=st.sampled_from([None, 3, 500]),
)
def test_a_palette_gets_exactly_the_hits_of_a_scan(collection, palette, k, threshold, step):
    options = {"threshold": threshold, "within": step and collection.keys()[::step]}
    expected = collection.search_palette(palette, k, exhaustive=True, **options)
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
