import io
import json
import tarfile

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageDraw

import regionmatch as rm
from tests.support.minio import client
from tests.support.painting import indexed, stripes
from tests.support.world import in_this_thread


def assert_adds_up(explanation, hit):
    assert (explanation.key, explanation.distance) == (hit.key, hit.distance)
    assert sum(pair.share for pair in explanation.pairs) == pytest.approx(hit.distance, abs=1e-6)
    assert sum(pair.flow for pair in explanation.pairs) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "area"},
        {"box": (20, 10, 170, 120)},
        {"mask": np.tri(128, 192)},
        {"distance": lambda ours, theirs: np.abs(ours.means[:, None, 0] - theirs.means[:, 0]) / 100},
    ],
)
def test_the_shares_add_up_to_the_distance_that_the_search_gave(flags, collection, options):
    query = flags.photos / "red/5.png"
    hits = collection.search(query, 30, explain=True, **options)
    for hit, along in zip(hits, hits.explanations, strict=True):
        assert_adds_up(alone := collection.explain(query, hit.key, **options), hit)
        assert alone.json() == json.loads(json.dumps(along.json()))
    for hit in collection.similar(query, 3, **options):
        assert_adds_up(explanation := collection.explain(query, hit, stored=True, **options), hit)
        assert explanation.picture().info["notes"] == []


def test_a_palettes_shares_add_up(collection):
    for hit in collection.search_palette("red:20%,white:10%"):
        assert_adds_up(explanation := collection.explain_palette("red:20%,white:10%", hit.key), hit)
    assert sum(pair.flow for pair in explanation.pairs if pair.query_region == 0) == pytest.approx(2 / 3)
    assert Image.open(io.BytesIO(explanation._repr_png_())).format == "PNG"


def test_the_pairs_use_up_both_signatures_weights(flags, collection):
    first, second = flags.photos / "red/3.png", flags.photos / "pink/1.png"
    ours, theirs, flows, *_ = zip(*collection.explain(first, second).pairs, strict=True)
    assert np.bincount(ours, flows) == pytest.approx(collection.signature(first).weights, abs=1e-6)
    assert np.bincount(theirs, flows) == pytest.approx(collection.signature(second).weights, abs=1e-6)


@pytest.fixture
def halves(tmp_path):
    """A picture that is red and blue, and a store of its mirror image."""
    pixels = stripes([(200, 0, 0), (0, 0, 200)], [0.5, 0.5], np.random.default_rng(0), noise=0)
    with rm.open(indexed(tmp_path, {"a.png": pixels[:, ::-1]})) as collection:
        yield pixels, collection, tmp_path / "photos/a.png"


def marked_columns(explanation, tint=0.7):
    """For each pair, the quarters of the width that have its colour, in the row of panels with the regions."""
    band = np.asarray(explanation.picture(), float)[360]
    marks = [np.array(ImageColor.getrgb(pair["colour"])) * tint for pair in explanation.json()["pairs"]]
    middles = band[len(band) // 8 :: len(band) // 4]
    return [set(np.flatnonzero(np.ptp(middles - mark, axis=1) < 3).tolist()) for mark in marks]


def test_the_picture_marks_matched_regions_alike(halves):
    pixels, collection, path = halves
    assert sorted(marked_columns(collection.explain(pixels, path)), key=min) == [{0, 3}, {1, 2}]


def test_a_palettes_colours_are_drawn_as_themselves(halves):
    _, collection, path = halves
    explanation = collection.explain_palette("#0000ff:0.5,#ffd700:0.5", path)
    colours = {pair["query_region"]: pair["colour"] for pair in explanation.json()["pairs"]}
    assert colours == {0: "#0000ff", 1: "#ffd700"}
    assert [(len(quarters), min(quarters) < 2 <= max(quarters)) for quarters in marked_columns(explanation, 1)] == [
        (2, True)
    ] * 2


@pytest.mark.parametrize("narrow", [False, True])
def test_each_matched_region_has_its_number_written_on_it(halves, monkeypatch, narrow):
    pixels, collection, path = halves
    explanation, written, write = collection.explain(pixels, path), [], ImageDraw.ImageDraw.text

    def text(pen, place, words, *style):
        if words.isdigit():  # Note the mark under it, from the same column's top.
            under = np.subtract(pen.im.getpixel((place[0], 1)), 0.0)
            marks = {pair["colour"] for pair in explanation.json()["pairs"]}
            written.append(
                (int(words), min(marks, key=lambda it: np.ptp(under - 0.7 * np.array(ImageColor.getrgb(it)))))
            )
        write(pen, place, words, *style)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", text)
    explanation.picture(narrow)
    sides = ("query_region", "stored_region")
    assert sorted(written) == sorted(
        (pair[side], pair["colour"]) for pair in explanation.json()["pairs"] for side in sides
    )


def test_the_picture_says_if_the_source_has_changed_or_is_gone(halves):
    pixels, collection, path = halves
    before = collection.explain(pixels, path).json()
    Image.fromarray(255 - pixels).save(path)
    [note] = collection.explain(pixels, path).picture().info["notes"]
    assert "has changed" in note
    path.unlink()
    [note] = collection.explain(pixels, path).picture().info["notes"]
    assert "is gone" in note
    assert collection.explain(pixels, path).json() == before
    assert collection.explain(path, path).distance == 0  # By its key, as no file has that name now.
    with pytest.raises(rm.ReadError, match=r"a\.png"):
        collection.preview(path)
    with pytest.raises(rm.ReadError, match=r"b\.png"):
        collection.explain("b.png", path)


def test_only_stored_images_have_previews(flags, collection):
    with pytest.raises(rm.UnknownKeyError):
        collection.preview(flags.store / "regionmatch.json")


def assert_previews(source, store, pixels, **opening):
    with rm.open(store, **opening) as collection:
        [key] = collection.keys()
        assert key.startswith(str(source))
        preview = Image.open(io.BytesIO(collection.preview(key, 96)))
        assert (preview.format, preview.size) == ("JPEG", (96, 64))
        assert np.abs(np.asarray(preview, float) - pixels[::2, ::2]).mean() < 3
        assert collection.explain(pixels, key).picture().info["notes"] == []


def test_previews_come_from_archives_that_have_moved(flags, tmp_path):
    (tmp_path / "old").mkdir()
    with tarfile.open(tmp_path / "old/a.tar", "w") as archive:
        archive.add(flags.photos / "red-less/0.png", "in/0.png")
    with in_this_thread():
        rm.build(tmp_path / "old", tmp_path / "store")
    root = {tmp_path / "old": (tmp_path / "old").rename(tmp_path / "new")}
    assert_previews(tmp_path / "old", tmp_path / "store", flags.pictures["red-less/0.png"], root=root)


def test_previews_come_from_s3(flags, tmp_path, s3, minio):
    client(minio).upload_file(str(flags.photos / "red-less/0.png"), s3.removeprefix("s3://"), "0.png")
    with in_this_thread():
        rm.build(s3, tmp_path / "store")
    assert_previews(s3, tmp_path / "store", flags.pictures["red-less/0.png"])
