import io

import numpy as np
import pytest
from PIL import Image, ImageOps

import regionmatch as rm
from regionmatch.index.images import upright_size
from regionmatch.index.query.box import Part
from tests.support.flags import FLAGS
from tests.support.making import photo, saved, with_chunks
from tests.support.painting import indexed, landscape, names, with_flag


def mask_of(box, shape=(128, 192)):
    mask = np.zeros(shape, bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


def test_a_box_finds_its_part_anywhere_and_at_any_size(flags, collection):
    for name, box in flags.boxes.items():
        others = {other for other in flags.boxes if other[:3] == name[:3]} - {name}
        assert set(names(collection.similar(flags.photos / name, 5, box=box))) == others


def test_a_loose_box_finds_what_is_inside_and_not_its_background(flags, collection):
    query = with_flag(flags.pictures["red-less/0.png"].copy(), FLAGS["green"], (80, 50, 110, 80))
    assert {name[:5] for name in names(collection.search(query, 6, box=(66, 36, 124, 94)))} == {"green"}


def test_a_small_box_in_a_large_photo_keeps_its_detail(collection):
    box = 2000, 1000, 2036, 1036
    photo = with_flag(landscape(np.random.default_rng(1), (3000, 2000)), FLAGS["pink"], box)
    assert np.array_equal(Part(box).cut(photo, upright_size(photo), 128).pixels, photo[1000:1036, 2000:2036])
    assert {name[:4] for name in names(collection.search(photo, 6, box=box))} == {"pink"}


def test_a_huge_transparent_image_is_cut_at_full_size_and_its_mask_at_a_smaller_one(collection, monkeypatch):
    monkeypatch.setattr("regionmatch.index.query.box.MOST_DECODED", 700**2)
    box, shape = (600, 300, 900, 540), (900, 1200)
    photo = with_flag(landscape(np.random.default_rng(1), shape[::-1]), FLAGS["pink"], box)
    photo = np.dstack([photo, mask_of((0, 0, 1000, 900), shape) * np.uint8(255)])
    assert Part(box).cut(photo, upright_size(photo), 128).mask.shape == (102, 128)
    hits = collection.search(photo, 6, mask=Image.fromarray(mask_of(box, shape)))
    assert {name[:4] for name in names(hits)} == {"pink"}


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize("kind", ["png", "jpeg", "tiff", "webp"])
def test_a_part_is_the_crop_of_the_upright_picture(kind, turn):
    exif, box = Image.Exif(), (30, 50, 130, 110)
    exif[0x0112] = turn
    noise = np.random.default_rng(turn).integers(256, size=(200, 300, 3), dtype=np.uint8)
    Image.fromarray(noise).save(file := io.BytesIO(), kind, exif=exif)
    data, expected = file.getvalue(), ImageOps.exif_transpose(Image.open(file)).crop(box)
    assert np.array_equal(Part(box).cut(data, upright_size(data), 128).pixels, expected)


def test_a_size_is_read_without_an_orientation_and_with_one_that_follows_the_pixels():
    assert [upright_size(saved(photo(96, 64), kind)) for kind in ("PNG", "JPEG")] == [(96, 64)] * 2
    exif = Image.Exif()
    exif[0x0112] = 6
    assert upright_size(with_chunks(saved(photo(96, 64)), (b"eXIf", exif.tobytes()[6:]), late=True)) == (64, 96)


def test_a_box_is_in_the_upright_pictures_pixels(flags, collection):
    upright, box = flags.pictures["red/2.png"], flags.boxes["red/2.png"]
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(file, "png", exif=exif)
    assert np.array_equal(ImageOps.exif_transpose(Image.open(file)), upright)
    assert collection.search(file.getvalue(), box=box) == collection.search(upright, box=box)
    assert collection.search(file.getvalue(), mask=mask_of(box)) == collection.search(upright, box=box)


def test_a_box_is_trimmed_to_the_image_and_may_be_text(flags, collection):
    query = flags.pictures["red/2.png"]
    assert collection.search(query, box="(-9, 20, 500, 90)") == collection.search(query, box=(0, 20, 192, 90))


def test_pixels_outside_a_mask_do_not_count(flags, collection):
    query = with_flag(flags.pictures["red-less/0.png"].copy(), FLAGS["red"], (40, 20, 130, 110))
    ring = mask_of((40, 20, 130, 110)) & ~mask_of((55, 35, 115, 95))
    hits = collection.search(query, 6, mask=ring)
    assert {name[:4] for name in names(hits)} == {"red/"}
    assert collection.search(with_flag(query, FLAGS["pink"], (55, 35, 115, 95)), 6, mask=ring) == hits


def test_a_mask_means_the_same_in_every_form(flags, collection, tmp_path):
    query, mask = flags.pictures["red/4.png"], np.hypot(*np.ogrid[-64:64, -96:96]) < 40
    grey = mask * np.uint8(255)
    Image.fromarray(grey).save(tmp_path / "white.png")
    Image.fromarray(np.dstack([0 * grey, grey])).save(tmp_path / "painted.png")
    forms = [mask * 3, mask / 2, mask.tolist(), np.dstack([grey] * 3), Image.fromarray(mask), *tmp_path.iterdir()]
    forms += [Image.fromarray(mask.astype(np.uint8)), mask[..., None]]
    expected = collection.search(query, mask=mask)
    assert [collection.search(query, mask=form) for form in forms] == len(forms) * [expected]


def test_pruning_and_batches_do_not_change_a_parts_hits(flags, collection, monkeypatch):
    queries, box = list(flags.pictures.values())[::4], (30, 20, 150, 100)
    whole = [collection.search(query, box=box, threshold=9)[:3] for query in queries]
    monkeypatch.setattr("regionmatch.index.store.scanning._ROWS_PER_THREAD", 4)
    assert collection.search_many(queries, 3, box=box) == whole


@pytest.mark.parametrize("box", [(5, 5, 6, 6), (0, 127, 192, 128), (191, 0, 192, 128)])
def test_the_thinnest_boxes_are_answered(flags, collection, box):
    assert len(collection.search(flags.pictures["red/0.png"], box=box)) == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"box": "1,2,3"}, "four numbers"),
        ({"box": 7}, "four numbers"),
        ({"box": (50, 50, 20, 80)}, "LEFT,TOP,RIGHT,BOTTOM in pixels"),
        ({"box": (0.1, 0.1, 0.5, 0.5)}, "in pixels"),
        ({"box": (0, 0, np.inf, 9)}, "in pixels"),
        ({"box": (200, 0, 300, 50)}, "outside the image, which is 192×128"),
        ({"mask": np.ones((192, 128))}, "128×192 pixels, and must be 192×128"),
        ({"mask": np.zeros((128, 192))}, "empty"),
        ({"mask": np.zeros((128, 192, 4))}, "empty"),
        ({"mask": [1, 2]}, "a mask is"),
        ({"mask": np.ones((128, 192)), "box": (0, 0, 9, 9)}, "not both"),
        ({"box": (0, 0, 9, 9), "expand": True}, "whole images"),
    ],
)
def test_a_bad_part_is_refused(flags, collection, options, message):
    with pytest.raises(rm.UsageError, match=message):
        collection.search(flags.pictures["red/0.png"], **options)


def test_a_part_needs_visible_pixels(flags, collection):
    query = np.dstack([flags.pictures["red/0.png"], mask_of((0, 0, 50, 50)) * np.uint8(255)])
    with pytest.raises(rm.UsageError, match="transparent"):
        collection.search(query, box=(100, 60, 150, 100))
    with pytest.raises(rm.UsageError, match="signature"):
        collection.search(rm.segment(query).signature, box=(0, 0, 9, 9))


def test_a_papers_profile_takes_parts_and_palettes_and_moments_refuses_them(flags, tmp_path):
    query, box = flags.pictures["pink/4.png"], flags.boxes["pink/4.png"]
    with rm.open(indexed(tmp_path / "a", flags.pictures, profile="partition")) as regions:
        assert {name[:4] for name in names(regions.search(query, 4, box=box))} == {"pink"}
        assert names(regions.search_palette(FLAGS["green"], 1)) == ["green/5.png"]
    with rm.open(indexed(tmp_path / "b", {"a.png": query}, profile="moments")) as moments:
        for search in (lambda: moments.search(query, box=box), lambda: moments.search_palette("red")):
            with pytest.raises(rm.UsageError, match="no regions"):
                search()
