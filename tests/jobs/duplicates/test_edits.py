"""`duplicates --edits`."""

import json
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

import regionmatch as rm
from regionmatch.cli import run
from regionmatch.index.edits.voting import PARTNERS
from tests.support.editing import EDITS, caption, edited, jpeg, sample
from tests.support.world import in_this_thread, put

QUIET = {"workers": 1, "progress": False}


def store_of(folder, files, **options):
    with in_this_thread():
        rm.build(put(folder / "photos", files), folder / "store", **options)
    return folder / "store"


def pairs(edits):
    return {(Path(edit["first"]).stem, Path(edit["second"]).stem): edit["changes"] for edit in edits}


def test_each_edit_is_paired_with_its_original_and_joins_no_group(tmp_path, capsys):
    coffee = sample("coffee.png")
    files = {"coffee.jpg": jpeg(coffee, 95), "copy.jpg": jpeg(coffee, 95)}
    files |= {f"{kind}.jpg": edited(coffee, kind) for kind in EDITS}
    others = ("rocket.jpg", "motorcycle_left.png", "motorcycle_right.png")
    store = store_of(tmp_path, files | {f"other-{name}": jpeg(sample(name)) for name in others})
    assert run(["duplicates", "--store", str(store), "--edits", "--json", "--workers", "1"]) == 0
    answer = json.loads(capsys.readouterr().out)
    found = pairs(answer["edits"])
    assert [[Path(key).stem for key in group] for group in answer["groups"]] == [["coffee", "copy"]]
    assert {second: changes for (first, second), changes in found.items() if first == "coffee"} == {
        kind: [word] for kind, (word, _) in EDITS.items()
    }
    assert {name for pair in found for name in pair} == {"coffee", *EDITS}


def test_against_pairs_only_across_stores_and_tells_the_original_by_its_pixels(tmp_path):
    coffee, rocket = sample("coffee.png"), sample("rocket.jpg")
    own = store_of(tmp_path / "own", {f"{kind}.jpg": edited(coffee, kind) for kind in ("crop-50", "grey")})
    theirs = {"coffee.jpg": jpeg(coffee), "rocket.jpg": jpeg(rocket), "mirror.jpg": edited(rocket, "mirror")}
    report = rm.duplicates(own, edits=True, against=store_of(tmp_path / "theirs", theirs, profile="moments"), **QUIET)
    assert pairs(report.edits) == {("coffee", "crop-50"): ["cropped"], ("coffee", "grey"): ["recoloured"]}


def test_a_family_gives_a_few_edits_for_each_member_and_not_every_pair(tmp_path):
    photo, count = sample("astronaut.png").resize((96, 96)), 60
    store = store_of(tmp_path, {f"{n}.jpg": jpeg(caption(photo, Random(n))) for n in range(count)})
    report = rm.duplicates(store, edits=True, **QUIET)
    members = {key for edit in report.edits for key in (edit["first"], edit["second"])}
    assert len(members) + report.copies == count
    assert len(report.edits) <= count * PARTNERS < count * (count - 1) / 2


def test_a_file_that_has_changed_is_counted_and_is_no_edit(tmp_path):
    coffee, blank = sample("coffee.png"), jpeg(Image.new("RGB", (30, 30)))
    store = store_of(tmp_path, {"coffee.jpg": jpeg(coffee), "blank.jpg": blank, "was.jpg": jpeg(sample("rocket.jpg"))})
    put(tmp_path / "photos", {"was.jpg": edited(coffee, "mirror")})
    report = rm.duplicates(store, edits=True, **QUIET)
    assert (report.edits, [Path(key).name for key in report.unchecked_files]) == ([], ["was.jpg"])


def test_the_hard_cases(data, tmp_path):
    folders = ("flattened", "memes", "text-pages", "first-frame", "hdr-avif", "adobe-rgb-exif")
    with in_this_thread():
        rm.build([data / "cases" / name for name in folders], tmp_path / "store")
    report = rm.duplicates(tmp_path / "store", edits=True, **QUIET)
    found = {frozenset(pair): changes for pair, changes in pairs(report.edits).items()}
    for number, colour in np.ndindex(3, 2):
        assert found[frozenset({f"cut{number}", f"cut{number}-{('white', 'black')[colour]}"})] == ["flattened"]
    assert [changes for pair, changes in found.items() if "meme0" in pair] == [["captioned"]] * 3
    assert not [edit for edit in report.edits if "text-pages" in edit["first"]]
    assert not [edit for edit in report.edits if "first-frame" in edit["first"] and "first-frame" in edit["second"]]
    keeper = {Path(key).stem: Path(group[0]).stem for group in report.groups for key in group}
    for number in range(3):
        for endings in (("pq", "sdr"), ("adobe", "srgb")):
            pair = frozenset(keeper.get(name, name) for name in (f"p{number}-{ending}" for ending in endings))
            assert len(pair) == 1 or pair in found
