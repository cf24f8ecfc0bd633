"""The check of one pair of files."""

import csv
import io
import itertools
import tarfile
from random import Random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

from regionmatch.index.edits.probe import Probe
from tests.support.editing import EDITS, edited, jpeg, sample, screenshot


def changes(stored, query):
    """The changes from one file or picture to another, or None if they are different pictures."""
    stored, query = (it if isinstance(it, bytes) else jpeg(it, 90) for it in (stored, query))
    finding = Probe(query).finding(stored)
    return finding and finding.changes


def product(colour):
    """A shop's template: one bottle on white, whose contents have a colour."""
    picture = Image.new("RGB", (240, 320), "white")
    draw = ImageDraw.Draw(picture)
    draw.rounded_rectangle((60, 130, 180, 290), 20, colour)
    picture.paste(sample("chelsea.png").resize((60, 100)), (90, 30))
    draw.text((72, 190), "NAIL\npolish 12 ml", "white", ImageFont.load_default(18))
    return picture


def invoice(total):
    page = Image.new("RGB", (600, 840), "white")
    lines = [f"Item {number * 37 % 101} .... {number * 913 % 997}.00" for number in range(18)]
    ImageDraw.Draw(page).text((90, 90), "\n".join([*lines, f"Total {total}"]), "black", ImageFont.load_default(28))
    return page


@pytest.mark.parametrize("kind", EDITS)
@pytest.mark.parametrize("name", ["coffee.png", "astronaut.png"])
def test_each_edit_is_named_whichever_file_is_the_query(name, kind):
    photo, edit = sample(name), edited(sample(name), kind, name)
    assert changes(photo, edit) == changes(edit, photo) == [EDITS[kind][0]]


def test_several_changes_are_all_named():
    photo = sample("astronaut.png")
    edit = ImageOps.mirror(photo.crop((20, 10, 250, 220))).rotate(90, expand=True).convert("L")
    assert changes(photo, edit) == ["cropped", "mirrored", "turned", "recoloured"]


def test_a_squeezed_photo_is_stretched_and_a_sepia_one_recoloured():
    photo = sample("chelsea.png")
    assert changes(photo, photo.resize((200, 200))) == ["stretched"]
    assert changes(photo, ImageOps.colorize(photo.convert("L"), "#201000", "#fff0d0")) == ["recoloured"]


def test_a_logo_in_a_corner_is_a_caption():
    photo = sample("coffee.png")
    marked = photo.copy()
    ImageDraw.Draw(marked).ellipse((280, 175, 310, 205), "blue", "white", 4)
    assert changes(photo, marked) == ["captioned"]


@pytest.mark.parametrize("seed", range(6))
def test_the_outline_is_where_the_crop_was_cut(seed):
    photo, random = sample("astronaut.png"), Random(seed)
    left, top = random.randrange(120), random.randrange(120)
    right, bottom = left + random.randrange(150, 200), top + random.randrange(150, 200)
    crop, corners = photo.crop((left, top, right, bottom)), [(left, top), (right, top), (right, bottom), (left, bottom)]
    if seed % 2:
        crop, corners = ImageOps.mirror(crop), [corners[at] for at in (1, 0, 3, 2)]
    outline = Probe(jpeg(crop)).finding(jpeg(photo, 90)).outline
    np.testing.assert_allclose(np.multiply(outline, photo.size), corners, atol=1)


def test_another_shot_of_the_same_scene_is_no_edit():
    assert changes(sample("motorcycle_left.png"), sample("motorcycle_right.png")) is None


@pytest.mark.parametrize("pair", ["horses/763 horses/770", "horses/763 horses/791", "buildings/209 buildings/210"])
def test_what_differs_between_two_shots_is_no_caption(data, pair):
    first, second = ((data / f"wang/{name}.jpg").read_bytes() for name in pair.split())
    assert changes(first, second) is changes(second, first) is None


def test_a_line_of_text_across_the_middle_is_a_caption():
    photo = sample("coffee.png")
    marked = photo.copy()
    ImageDraw.Draw(marked).text((160, 105), "SAMPLE, DO NOT COPY", "white", ImageFont.load_default(22), "mm")
    assert changes(photo, marked) == ["captioned"]


def test_a_scene_in_which_something_has_moved_is_no_edit():
    photo = sample("coffee.png")
    later = photo.copy()
    later.paste(sample("chelsea.png").resize((40, 40)), (140, 90))
    assert changes(photo, later) is None


@pytest.mark.parametrize("other", [(30, 60, 170), (190, 70, 110), (90, 10, 15), (70, 70, 70)])
def test_a_template_in_another_colour_is_another_product_also_in_a_mirror_or_a_crop(other):
    red = product((170, 20, 30))
    for picture in (product(other), ImageOps.mirror(product(other)), product(other).crop((30, 20, 220, 300))):
        assert changes(red, picture) is None


def test_a_product_whose_whole_photo_has_changed_tone_is_recoloured():
    red = product((170, 20, 30))
    assert changes(red, red.convert("L")) == changes(red, ImageEnhance.Contrast(red).enhance(1.3)) == ["recoloured"]


def test_invoices_that_differ_in_one_digit_are_no_edits():
    assert changes(invoice("1,208.00"), invoice("1,203.00")) is None


def test_screenshots_of_one_page_round_different_photos_are_no_edits():
    first, second = (screenshot(sample(name).resize((300, 200)), Random(1)) for name in ("coffee.png", "rocket.jpg"))
    assert changes(first, second) is None


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 7), (16, 16), (40, 40)])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_tiny_thin_and_blank_pictures_match_only_themselves(size, mode):
    noise = Image.fromarray(np.random.default_rng(0).integers(100, 256, (*size[::-1], len(mode)), np.uint8))
    files = [jpeg(sample("coffee.png"))]
    for picture in (noise, Image.new(mode, size, "teal")):
        picture.save(buffer := io.BytesIO(), "PNG")
        files.append(buffer.getvalue())
    for first, second in itertools.product(files, files):
        assert changes(first, second) == ([] if first is second else None)


def test_the_shops_different_products_are_no_edits(data):
    with tarfile.open(data / "fashion/images.tar") as archive, (data / "fashion/different.csv").open() as file:
        members = {member.name.rpartition("/")[2]: member for member in archive}
        for pair in [*list(csv.reader(file))[1:], ("25885", "25886"), ("52811", "52812")]:  # Black against dark.
            assert changes(*(archive.extractfile(members[f"{id}.jpg"]).read() for id in pair[:2])) is None, pair


@pytest.mark.parametrize(
    ("stored", "query", "expected"),
    [
        ("memes/meme0.jpg", "memes/meme0-copy.jpg", []),
        *((f"memes/meme{n}.jpg", "memes/meme0.jpg", ["captioned"]) for n in (1, 2, 3)),
        *((f"text-pages/page{n}.jpg", "text-pages/page0.jpg", None) for n in (1, 2, 3, 4, 5)),
        *(
            (f"flattened/cut{n}.png", f"flattened/cut{n}-{colour}.jpg", ["flattened"])
            for n in range(3)
            for colour in ("white", "black")
        ),
        ("first-frame/a.gif", "first-frame/b.gif", None),
        ("first-frame/a.tif", "first-frame/still.png", None),
    ],
)
def test_the_hard_cases(data, stored, query, expected):
    assert changes(*((data / "cases" / name).read_bytes() for name in (stored, query))) == expected


@pytest.mark.parametrize("kind", ["mirror", "caption", "grey"])
def test_a_very_small_shop_photo_has_edits_too(data, kind):
    with tarfile.open(data / "fashion/images.tar") as archive:
        members = itertools.islice((member for member in archive if member.isfile()), 10)
        files = [archive.extractfile(member).read() for member in members]
    found = [changes(file, edited(Image.open(io.BytesIO(file)), kind)) for file in files]
    assert sum(EDITS[kind][0] in (words or ()) for words in found) >= 8
