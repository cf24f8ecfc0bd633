"""The review page, in Chromium."""

import io
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

import regionmatch as rm
from regionmatch.jobs.duplicates import report
from tests.support.browser import chromium, watched
from tests.support.copying import sample, scaled
from tests.support.making import photo, saved
from tests.support.world import put

AWKWARD = '</script><img src=x onerror="alert(1)">=1,\udcff.jpg'.replace("/", "\\")
MARKED = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((value, at) => at % 4 === 3 && value > 0).length / (data.length / 4);
}"""


@pytest.fixture(scope="module")
def browser():
    yield from chromium()


@pytest.fixture
def page(browser):
    yield from watched(browser, "file:|data:|blob:")


def review(page, folder, files=(), **options):
    rm.build(put(folder / "photos", dict(files)), folder / "s.rm")
    found = rm.duplicates(folder / "s.rm", out=folder / "out", **options)
    page.goto(Path(found.files[0]).as_uri())
    expect(page.locator("figure img").first).to_be_visible()
    return found


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def download(page, key):
    with page.expect_download() as saving:
        press(page, key)
    return Path(saving.value.path()).read_bytes()


def listed(page):
    return [Path(os.fsdecode(line)).name for line in download(page, "s").splitlines()]


def test_the_keyboard_changes_a_keeper_and_parts_a_copy_for_good(here, page, tmp_path):
    original = saved(sample(), "JPEG", quality=90)
    smaller = saved(scaled(Image.open(io.BytesIO(original)), 0.5), "JPEG")
    files = {"a.jpg": original, AWKWARD: original, "small.jpg": smaller, "x.png": 1, "y.png": 1, "z\nz.png": 1}
    review(page, tmp_path, files)
    expect(page.locator(".name").nth(1)).to_contain_text(AWKWARD[:-5])
    expect(page.locator("figure img")).to_have_count(6)
    assert listed(page) == [AWKWARD, "small.jpg", "y.png"]
    press(page, "ArrowDown", "ArrowRight", "ArrowRight", "x", "ArrowDown", "ArrowRight", "k")
    expect(page.locator("#total")).to_contain_text("2 files to delete")
    page.reload()
    assert listed(page) == [AWKWARD, "x.png"]
    (tmp_path / "distinct.csv").write_bytes(pairs := download(page, "d"))
    again = review(page, tmp_path, distinct=tmp_path / "distinct.csv")
    assert [[Path(key).name for key in group] for group in again.groups][1:] == [["a.jpg", AWKWARD]]
    assert again.unknown_pairs == 0
    assert download(page, "d") == pairs


def test_later_pages_load_their_pictures_from_the_folder(here, page, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_PAGE_ITEMS", 2)
    monkeypatch.setattr(report, "_MOST_EMBEDDED", 2)
    files = {f"{seed}{letter}.png": seed for seed in range(5) for letter in "ab"}
    review(page, tmp_path, files | {f"many{at:02}.png": saved(photo(seed=9)) for at in range(14)})
    expect(page.locator("figure")).to_have_count(12 + 2)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("figure")).to_have_count(14 + 2)
    press(page, "ArrowDown", "ArrowDown")
    expect(page.locator("figure:focus .name")).to_contain_text("1a.png")
    expect(page.locator("figure img")).to_have_count(4)
    shutil.rmtree(tmp_path / "out/duplicates-pictures")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("figure").first).to_contain_text("duplicates-pictures is missing")
    assert len(listed(page)) == 13 + 5


def test_an_edit_is_reported_apart_from_the_groups_with_its_change_marked(here, page, tmp_path):
    edited = sample("astronaut.png").resize((480, 400)).crop((40, 30, 440, 360))
    ImageDraw.Draw(edited).rectangle((0, 290, 400, 330), "blue")
    files = {"whole.png": saved(sample("astronaut.png").resize((480, 400))), "part.jpg": saved(edited, "JPEG")}
    found = review(page, tmp_path, files, edits=True)
    [edit] = found.json()["edits"]
    assert (found.groups, Path(edit["first"]).name, Path(edit["second"]).name) == ([], "whole.png", "part.jpg")
    assert "cropped" in edit["changes"]
    expect(page.locator("h2")).to_contain_text("cropped")
    assert 0.1 < page.locator("#file-0-1 canvas").evaluate(MARKED) < 0.25
    assert listed(page) == []
    page.get_by_role("button", name="Not an edit").click()
    (tmp_path / "distinct.csv").write_bytes(download(page, "d"))
    assert rm.duplicates(tmp_path / "s.rm", edits=True, distinct=tmp_path / "distinct.csv").edits == []


def test_a_file_that_was_not_confirmed_against_the_chosen_keeper_is_not_listed(here, page, tmp_path):
    # Two JPEG files of one quality each match the original, but not each other.
    first, second = (saved(sample().point(lambda level, up=up: level + up), "JPEG", quality=80) for up in (0, 1))
    small = saved(scaled(Image.open(io.BytesIO(first)), 0.5), "JPEG")
    review(page, tmp_path, {"a.png": saved(sample()), "b.jpg": first, "c.jpg": second, "d.jpg": first, "e.jpg": small})
    assert listed(page) == ["b.jpg", "c.jpg", "d.jpg", "e.jpg"]
    press(page, "ArrowDown", "ArrowRight", "k")
    assert listed(page) == ["a.png", "d.jpg", "e.jpg"]
    expect(page.locator(".fate").nth(2)).to_contain_text("Not confirmed")
