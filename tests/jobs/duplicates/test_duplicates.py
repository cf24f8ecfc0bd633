import csv
import json
import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

import regionmatch as rm
from benchmarks.duplicates import COPIES, recoloured, save_copy
from regionmatch.cli import run
from regionmatch.jobs.duplicates import job
from regionmatch.jobs.duplicates.groups import components, links
from regionmatch.jobs.duplicates.likeness import HUES
from regionmatch.jobs.duplicates.pairs import nearest_followers, sketch_of

AWKWARD = "same-<b>=1\udcff.png"


def sample(name):
    return Image.open(files("skimage") / "data" / name).convert("RGB").resize((240, 200))


def shirt(colour):
    picture = Image.new("RGB", (200, 200), "white")
    ImageDraw.Draw(picture).polygon([(70, 60), (130, 60), (150, 90), (125, 90), (125, 150), (75, 150)], colour)
    return picture


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Files whose names begin alike, up to the dash, are copies."""
    folder = tmp_path_factory.mktemp("copies")
    red = shirt((170, 90, 90))
    for name, photo in {"coffee": sample("coffee.png"), "grey": sample("camera.png"), "red": red}.items():
        for number, change in enumerate(COPIES):
            save_copy(photo, change, folder / f"{name}-{number}")
    ImageEnhance.Brightness(sample("coffee.png")).enhance(0.92).save(folder / "coffee-darker.png")
    others = {f"turned{turn}": recoloured(red, turn) for turn in (90, 180, 270)}
    others |= {f"shirt{level}": shirt((level,) * 3) for level in (0, 60, 114)}
    others |= {f"flat{at}": Image.new("RGB", (50, 50), fill) for at, fill in enumerate(["red", "#4c4c4c", "#4d4d4d"])}
    for text in ("yes", "no", "on"):
        others[text] = Image.new("RGB", (200, 200), "white")
        ImageDraw.Draw(others[text]).text((105, 105), text, "black")
    others |= {"tinted": recoloured(sample("coffee.png"), 120), "same-1": Image.new("RGB", (9, 9))}
    for name, picture in others.items():
        picture.save(folder / f"{name}.png")
    shutil.copy(folder / "same-1.png", folder / AWKWARD)
    return folder


def planted(folder):
    return [sorted(map(str, folder.glob(f"{name}-*"))) for name in ("coffee", "grey", "red", "same")]


@pytest.mark.parametrize("profile", ["default", "partition"])
def test_copies_are_grouped_but_not_other_colours_nor_other_blanks(folder, tmp_path, profile, monkeypatch):
    rm.build(folder, tmp_path / "s.rm", profile=profile)
    assert rm.duplicates(tmp_path / "s.rm").groups == planted(folder)
    for size in ("_SKETCH_ROWS", "_STRETCH_ROWS", "_CONFIRMED_PAIRS"):
        monkeypatch.setattr(job, size, 15)
    assert rm.duplicates(tmp_path / "s.rm", workers=1).groups == planted(folder)


def test_a_small_label_in_another_shade_makes_another_product(tmp_path):
    for name, colour in {
        "blue": (70, 95, 220),
        "navy": (30, 35, 80),
        "red": (200, 60, 60),
        "wine": (75, 22, 30),
    }.items():
        picture = shirt((70, 70, 70))
        ImageDraw.Draw(picture).rectangle((96, 96, 104, 104), colour)
        picture.save(tmp_path / f"{name}.png")
    copy = save_copy(picture, "scaled to double", tmp_path / "copy")
    rm.build(tmp_path, tmp_path / "s.rm")
    assert rm.duplicates(tmp_path / "s.rm").groups == [[str(copy), str(tmp_path / "wine.png")]]


def test_textures_with_one_thumbnail_are_told_apart_by_their_regions(tmp_path):
    down, across = np.indices((128, 128))
    for name, pattern in {"smooth": 0, "stripes": across % 4 // 2 * 100 - 50}.items():
        Image.fromarray((60 + down + pattern).astype(np.uint8)).save(tmp_path / f"{name}.png")
    rm.build(tmp_path, tmp_path / "s.rm")
    assert rm.duplicates(tmp_path / "s.rm").groups == []


def test_the_report_shows_stored_images_as_they_are_now_and_nothing_is_deleted(folder, tmp_path, capsys):
    photos, store = shutil.copytree(folder, tmp_path / "photos"), str(tmp_path / "s.rm")
    rm.build(photos, store)
    (photos / "red-0.jpg").unlink()
    rm.build(photos, store)
    expected, moved = planted(photos), photos.rename(tmp_path / "moved")
    (moved / "grey-0.jpg").unlink()
    before = sorted(moved.iterdir())
    assert run(["duplicates", "--store", store, "--out", str(tmp_path), "--root", f"{photos}={moved}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["groups"] == expected
    page = (tmp_path / "duplicates.html").read_text()
    assert (page.count('src="data:image/jpeg'), page.count("cannot be read")) == (28, 1)
    assert "same-&lt;b&gt;" in page
    assert "same-<b>" not in page
    rows = list(csv.DictReader((tmp_path / "duplicates.csv").read_text(errors="surrogateescape").splitlines()))
    assert [row["key"] for row in rows] == [key for group in expected for key in group]
    assert Path(rows[-1]["same_file_as"]).name == "same-1.png"
    assert sorted(moved.iterdir()) == before


@pytest.mark.parametrize("count", [1, 3])
def test_a_store_of_only_blanks_has_a_report_too(tmp_path, count):
    for level in range(count):
        Image.new("L", (4, 4), level).save(tmp_path / f"{level}.png")
    rm.build(tmp_path, tmp_path / "s.rm")
    assert rm.duplicates(tmp_path / "s.rm", out=tmp_path).groups == []
    assert "No copies" in (tmp_path / "duplicates.html").read_text()


def grouped(grey, tints=None):
    """Each image's group, from thumbnails alone."""
    thumbnails = np.rint(grey).astype(np.uint8)
    tints = np.zeros((len(grey), HUES), np.uint8) if tints is None else tints
    pairs = []
    for order in sketch_of(thumbnails, tints).codes.argsort(axis=0).T:
        followers = nearest_followers(thumbnails[order], tints[order])
        pairs.append(np.column_stack([order, order[followers]])[followers >= 0])
    return components(len(grey), links(thumbnails, tints, np.concatenate(pairs).astype(np.int32)))


def test_a_slow_fade_does_not_join_its_two_ends():
    first, last = np.random.default_rng(0).uniform(40, 210, (2, 64))
    frames = np.linspace(first, last, 500)
    groups = grouped(frames)
    assert 5 < groups.max() < 100
    assert min(np.corrcoef(frames[groups == group]).min() for group in set(groups)) > 0.98


def test_thousands_of_near_copies_are_one_group_and_hide_no_others():
    random = np.random.default_rng(0)
    pictures = random.uniform(40, 210, (3001, 64))
    which = np.r_[np.zeros(5000, int), np.repeat(np.arange(1, 3001), 2)]
    groups = grouped(pictures[which] + random.normal(0, 0.7, (len(which), 64)))
    assert len(set(groups)) == len(set(zip(groups, which, strict=True))) == 3001


def test_one_shape_in_many_colours_pairs_each_colour_with_its_copy():
    random = np.random.default_rng(0)
    colours = np.unravel_index(random.choice(3**HUES, 500, replace=False), (3,) * HUES)
    tints = np.repeat(np.column_stack(colours).astype(np.uint8) * 60, 2, axis=0)
    groups = grouped(random.uniform(40, 210, 64) + random.normal(0, 0.5, (1000, 64)), tints)
    assert np.mean(groups[::2] == groups[1::2]) >= 0.99
    assert len(set(groups[::2])) == 500
