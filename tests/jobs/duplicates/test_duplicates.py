"""The job, from files to groups."""

import csv
import io
import json
import os
import shutil
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import regionmatch as rm
from regionmatch.cli import run
from regionmatch.index.copies.specimen import Specimen
from regionmatch.index.copies.verdict import Verdict, compare
from regionmatch.jobs.duplicates import families, matches, reading
from tests.stores.frozen import FULL, Frozen, unpack
from tests.support.copying import COPIES, copy_of, invoice, lipstick, recoloured, sample, scaled
from tests.support.making import photo, saved, tar
from tests.support.world import put

ORIGINAL = saved(sample(), "JPEG", quality=85)
SMALLER = saved(scaled(Image.open(io.BytesIO(ORIGINAL)), 0.5), "JPEG")


def named(groups):
    return [[Path(key).name for key in group] for group in groups]


def groups_of(folder, files=(), **options):
    """Index files that are ever newer, and give the names in each group."""
    rm.build(put(folder / "photos", dict(files)), folder / "s.rm")
    return named(rm.duplicates(folder / "s.rm", **options).groups)


def tagged(data, tags):
    """A JPEG file with some EXIF, and the same coded pixels."""
    exif = Image.Exif()
    exif.update(tags)
    block = exif.tobytes()
    return data[:2] + b"\xff\xe1" + (len(block) + 2).to_bytes(2) + block + data[2:]


@pytest.fixture
def compared(monkeypatch):
    """A list that gains an item for each comparison of two files."""
    calls = []
    monkeypatch.setattr(reading, "compare", lambda *pair: calls.append(1) or compare(*pair))
    return calls


@pytest.mark.parametrize("profile", ["default", "partition", "moments"])
def test_each_original_keeps_its_copies_and_no_look_alike(here, tmp_path, profile, monkeypatch):
    files, expected = {}, []
    for name, picture in {"coffee": sample(), "red": lipstick((170, 60, 70))}.items():
        original = saved(picture, "JPEG", quality=90)
        made = [copy_of(Image.open(io.BytesIO(original)), change) for change in COPIES]
        copies = {f"{name}-{at}.{ending}": data for at, (ending, data) in enumerate(made)}
        files |= copies | {f"{name}.jpg": original}
        expected.append([f"{name}.jpg", *copies])
    others = [recoloured(lipstick((170, 60, 70)), turn) for turn in (20, 180)] + [invoice(total) for total in (3, 8)]
    others += [Image.new("RGB", (50, 50), fill) for fill in ("#4c4c4c", "#4d4d4d")]
    files |= {f"other{at}.png": saved(picture) for at, picture in enumerate(others)}
    rm.build(put(tmp_path / "photos", files), tmp_path / "s.rm", profile=profile)
    if profile == "moments":  # As in a large store, whose thumbnails are sorted on the workers.
        monkeypatch.setattr(families, "_STRETCH", 7)
        monkeypatch.setattr("regionmatch.jobs.core.job.FEW_IMAGES", 0)
    assert named(rm.duplicates(tmp_path / "s.rm").groups) == expected


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("text-pages", [{"page0.jpg", "page0-copy.jpg"}]),
        ("memes", [{"meme0.jpg", "meme0-copy.jpg"}]),
        ("first-frame", [{"a.gif", "a-copy.gif"}]),
        ("retagged", [{"letter.jpg", "letter-tagged.jpg"}, {"sky.jpg", "sky-tagged.jpg"}]),
        ("flattened", []),
    ],
)
def test_look_alike_pages_captions_and_animations_are_not_grouped(here, data, tmp_path, case, expected):
    rm.build(data / "cases" / case, tmp_path / "s.rm")
    assert list(map(set, named(rm.duplicates(tmp_path / "s.rm").groups))) == expected


def test_different_products_of_a_shop_are_not_grouped(here, data, tmp_path):
    pairs = list(csv.reader((data / "fashion/different.csv").read_text().splitlines()))[1:]
    wanted = {f"{name}.jpg" for pair in pairs for name in pair}
    with tarfile.open(data / "fashion/images.tar") as archive:
        files = {Path(it.name).name: archive.extractfile(it).read() for it in archive if Path(it.name).name in wanted}
    assert files.keys() == wanted
    groups = groups_of(tmp_path, files)
    assert not [pair for pair in pairs for group in groups if {f"{name}.jpg" for name in pair} <= set(group)]


def test_of_equal_pictures_the_one_with_most_metadata_is_kept_and_then_the_oldest(here, tmp_path):
    files = {"z-old.jpg": ORIGINAL, "a-new.jpg": ORIGINAL}
    assert groups_of(tmp_path, files) == [["z-old.jpg", "a-new.jpg"]]
    files = {"some.jpg": tagged(ORIGINAL, {271: "Make"})}
    files |= {name: tagged(ORIGINAL, {271: "Make", 315: name}) for name in ("most-2.jpg", "most-1.jpg")}
    assert groups_of(tmp_path, files) == [["most-2.jpg", "a-new.jpg", "most-1.jpg", "some.jpg", "z-old.jpg"]]


def test_links_to_one_file_are_not_copies(here, tmp_path):
    photos = put(tmp_path / "photos", {"file.jpg": ORIGINAL})
    os.link(photos / "file.jpg", photos / "hard.jpg")
    os.symlink("file.jpg", photos / "a-soft.jpg")
    assert groups_of(tmp_path) == []
    [[keeper, copy]] = groups_of(tmp_path, {"smaller.jpg": SMALLER})
    assert (keeper in ("file.jpg", "hard.jpg"), copy) == (True, "smaller.jpg")


def test_a_copy_that_has_become_a_link_is_no_copy(here, tmp_path):
    assert groups_of(tmp_path, {"a.jpg": ORIGINAL, "b.jpg": ORIGINAL}) == [["a.jpg", "b.jpg"]]
    (tmp_path / "photos/a.jpg").unlink()
    os.symlink("b.jpg", tmp_path / "photos/a.jpg")
    report = rm.duplicates(tmp_path / "s.rm")
    assert (report.groups, named(report.links)) == ([], [["b.jpg", "a.jpg"]])


def test_files_that_changed_or_went_are_left_out_and_counted(here, tmp_path, capsys):
    files = dict.fromkeys(["changed.jpg", "gone.jpg", "kept.jpg"], ORIGINAL) | {"smaller.jpg": SMALLER}
    groups_of(tmp_path, files)
    (tmp_path / "photos/gone.jpg").unlink()
    (tmp_path / "photos/changed.jpg").write_bytes(ORIGINAL[:-20] + bytes(18) + ORIGINAL[-2:])
    report = rm.duplicates(tmp_path / "s.rm")
    assert named(report.groups) == [["kept.jpg", "smaller.jpg"]]
    assert (report.json()["unchecked"], named([report.unchecked_files])) == (2, [["changed.jpg", "gone.jpg"]])
    assert run(["duplicates", "--store", str(tmp_path / "s.rm")]) == 0
    assert "left out 2 files" in capsys.readouterr().err


def test_a_decoder_that_crashes_or_hangs_costs_only_its_file(tmp_path, monkeypatch):
    files = {
        f"{width}-{level}.png": saved(photo(width, 9), compress_level=level) for width in (1, 2) for level in (0, 9)
    }
    rm.build(put(tmp_path / "photos", files | {"a.jpg": ORIGINAL, "b.jpg": SMALLER}), tmp_path / "s.rm", workers=1)
    for name in ("1-9.png", "2-9.png"):  # One of each will do, and a hang takes its time.
        (tmp_path / "photos" / name).unlink()
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "support/hazards")
    monkeypatch.setenv("HAZARD_NOTES", str(tmp_path))
    monkeypatch.setenv("REGIONMATCH_IMAGE_SECONDS", "2")
    report = rm.duplicates(tmp_path / "s.rm", workers=1, out=tmp_path / "out")
    assert named(report.groups) == [["a.jpg", "b.jpg"]]
    reasons = {Path(key).name: why for key, why in report.unchecked_files.items()}
    assert reasons["1-0.png"] == "it crashed its decoder (segmentation fault)"
    assert reasons["2-0.png"] == "it hung its decoder"


def test_a_slow_fade_is_cut_into_groups_that_each_match_their_keeper(here, tmp_path, compared):
    ends = photo(48, 32), photo(48, 32, seed=1)
    files = {f"{at:03}.webp": saved(Image.blend(*ends, at / 600), "WEBP", quality=95) for at in range(100)}
    groups = groups_of(tmp_path, files)
    assert len(groups) > 3
    for keeper, *others in groups:
        verdicts = {compare(Specimen(files[keeper]), Specimen(files[name])) for name in others}
        assert verdicts <= {Verdict.FIRST, Verdict.EQUAL}
    assert len(compared) < 12 * len(files)


@pytest.mark.parametrize("exact_search", [40, 1000])
def test_copies_are_found_among_many_look_alikes_in_few_comparisons(
    here, tmp_path, compared, monkeypatch, exact_search
):
    monkeypatch.setattr(matches, "_EXACT_SEARCH", exact_search)
    files = {f"{at}.jpg": saved(invoice(1000 + at * 7, (200, 120)), "JPEG", quality=85) for at in range(90, 150)}
    expected = [[f"{at}.jpg", f"{at}-copy.jpg"] for at in range(100, 150, 10)]
    for name, copy in expected:
        files[copy] = saved(scaled(Image.open(io.BytesIO(files[name])), 0.75), "JPEG")
    assert groups_of(tmp_path, files) == expected
    assert len(compared) < 4 * len(files)


def test_many_copies_of_one_picture_are_one_group_under_the_original(here, tmp_path, compared):
    original = saved(scaled(sample(), 0.4), "JPEG", quality=95)
    picture = Image.open(io.BytesIO(original))
    made = {(scale, quality): scaled(picture, scale) for scale in (0.5, 0.75, 1) for quality in range(50, 90, 4)}
    files = {f"{scale}-{quality}.jpg": saved(it, "JPEG", quality=quality) for (scale, quality), it in made.items()}
    files |= {f"tagged{at}.jpg": tagged(files["0.5-50.jpg"], {315: str(at)}) for at in range(40)}
    assert groups_of(tmp_path, files | {"original.jpg": original}) == [["original.jpg", *sorted(files)]]
    assert len(compared) < 10 * len(files)


def test_distinct_pairs_never_share_a_group(here, tmp_path):
    files = {"a.jpg": ORIGINAL, "b.jpg": ORIGINAL, "small.jpg": SMALLER, "small2.jpg": SMALLER}

    def apart(*pairs):
        lines = [",".join(str(tmp_path / "photos" / name) for name in pair) for pair in pairs]
        (tmp_path / "distinct.csv").write_text("\n".join(["first,second", *lines]))
        return groups_of(tmp_path, files, distinct=tmp_path / "distinct.csv")

    assert apart() == [list(files)]
    assert apart(("small.jpg", "b.jpg")) == [["a.jpg", "b.jpg"], ["small.jpg", "small2.jpg"]]
    assert apart(("a.jpg", "b.jpg"), ("a.jpg", "deleted.jpg")) == [["a.jpg", "small.jpg", "small2.jpg"]]
    assert rm.duplicates(tmp_path / "s.rm", distinct=tmp_path / "distinct.csv").unknown_pairs == 1
    assert apart(("small.jpg", "small2.jpg")) == [["a.jpg", "b.jpg", "small.jpg"]]
    (tmp_path / "distinct.csv").write_text("first,second\na.jpg,\n")
    with pytest.raises(rm.UsageError, match="line 2"):
        rm.duplicates(tmp_path / "s.rm", distinct=tmp_path / "distinct.csv")


def test_against_reports_only_groups_that_span_the_stores(here, tmp_path, capsys):
    own = {"leak.jpg": SMALLER, "same.png": 1, "twin1.png": 2, "twin2.png": 2}
    other = {"source.jpg": ORIGINAL, "held.png": 1, "pair1.png": 3, "pair2.png": 3}
    rm.build(put(tmp_path / "test", own), tmp_path / "test.rm")
    rm.build(put(tmp_path / "train", other), tmp_path / "train.rm", profile="moments")
    assert (
        run(["duplicates", "--store", str(tmp_path / "test.rm"), "--against", str(tmp_path / "train.rm"), "--json"])
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert named(found["groups"]) == [["held.png", "same.png"], ["source.jpg", "leak.jpg"]]
    assert found["spare_bytes"] == len(SMALLER) + (tmp_path / "test/same.png").stat().st_size
    with pytest.raises(rm.UsageError, match="itself"):
        rm.duplicates(tmp_path / "test.rm", against=tmp_path / "test.rm")
    with pytest.raises(rm.StoreError):
        rm.duplicates(tmp_path / "test.rm", against=tmp_path / "missing.rm")


@pytest.mark.parametrize("folder", FULL, ids=lambda folder: folder.parent.name)
def test_a_store_of_a_released_format_has_its_copies_confirmed(here, folder, tmp_path):
    frozen, images = Frozen(folder), unpack(folder.parent / "images.tar.gz", tmp_path / "images")
    name = next(name for name in sorted(frozen.signatures) if (images / name).is_file())
    rm.build(put(tmp_path / "new", {"copy.png": (images / name).read_bytes() + b"\0"}), tmp_path / "new.rm")
    old = unpack(frozen.archive, tmp_path / "old.rm")
    report = rm.duplicates(old, against=tmp_path / "new.rm", root=f"{frozen.root}={images}", out=tmp_path / "out")
    [group] = report.groups
    assert {frozen.key(name), str(tmp_path / "new/copy.png")} <= set(group)


def test_sources_on_s3_and_in_archives_are_confirmed_and_dated(here, upload, tmp_path):
    archive = io.BytesIO(tar({"old.jpg": ORIGINAL}))
    with tarfile.open(fileobj=archive, mode="a") as more:
        link = tarfile.TarInfo("z-link.jpg")
        link.type, link.linkname = tarfile.LNKTYPE, "old.jpg"
        more.addfile(link)
    url = upload({"a.jpg": ORIGINAL, "b.tar": archive.getvalue(), "c.jpg": SMALLER})
    rm.build([url, put(tmp_path / "disk", {"d.tar": tar({"d.jpg": SMALLER})})], tmp_path / "s.rm")
    assert named(rm.duplicates(tmp_path / "s.rm").groups) == [["old.jpg", "d.jpg", "a.jpg", "c.jpg"]]


def test_the_table_and_the_summary_give_sizes_dates_and_space(here, tmp_path, capsys):
    groups_of(tmp_path, {"a.jpg": ORIGINAL, "b.jpg": ORIGINAL, "c.jpg": SMALLER})
    photos, moved = tmp_path / "photos", shutil.move(tmp_path / "photos", tmp_path / "moved")
    os.utime(moved / "a.jpg", (86400, 86400))
    before = sorted(moved.iterdir())
    options = ["--store", str(tmp_path / "s.rm"), "--out", str(tmp_path / "out"), "--root", f"{photos}={moved}"]
    assert run(["duplicates", *options]) == 0
    assert f"would free {(len(ORIGINAL) + len(SMALLER)) / 1000:.1f} kB" in capsys.readouterr().out
    rows = list(csv.DictReader((tmp_path / "out/duplicates.csv").read_text().splitlines()))
    assert [[row[name] for name in ("key", "keep", "width", "height", "bytes", "same_file_as")] for row in rows] == [
        [f"{photos}/a.jpg", "yes", "240", "200", str(len(ORIGINAL)), ""],
        [f"{photos}/b.jpg", "no", "240", "200", str(len(ORIGINAL)), f"{photos}/a.jpg"],
        [f"{photos}/c.jpg", "no", "120", "100", str(len(SMALLER)), ""],
    ]
    assert rows[0]["modified"] == "1970-01-02T00:00:00+00:00"
    assert sorted(moved.iterdir()) == before


@pytest.mark.parametrize("count", [1, 3])
def test_a_store_of_only_blanks_has_a_report_too(here, tmp_path, count):
    files = {f"{level}.png": saved(Image.new("L", (4, 4), level)) for level in range(count)}
    assert groups_of(tmp_path, files, out=tmp_path / "out") == []
    assert "No copies" in (tmp_path / "out/duplicates.html").read_text()


def test_against_names_a_file_that_both_stores_hold_and_wins_no_space_by_it(here, tmp_path, capsys):
    both = put(tmp_path / "both", {"leak.jpg": ORIGINAL})
    rm.build(both, tmp_path / "test.rm")
    rm.build(both, tmp_path / "train.rm")
    stores = "--store", str(tmp_path / "test.rm"), "--against", str(tmp_path / "train.rm")
    assert run(["duplicates", *stores, "--out", str(tmp_path / "out")]) == 0
    said = capsys.readouterr().out
    assert "leak.jpg" in said
    assert "would free" not in said
    assert "leak.jpg" in (tmp_path / "out/duplicates.html").read_text()


def test_against_finds_the_edit_of_a_picture_whose_best_file_is_our_own(here, tmp_path):
    mirrored = saved(sample().transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    rm.build(put(tmp_path / "test", {"best.jpg": ORIGINAL, "mirrored.png": mirrored}), tmp_path / "test.rm")
    rm.build(put(tmp_path / "train", {"small.jpg": SMALLER}), tmp_path / "train.rm")
    found = rm.duplicates(tmp_path / "test.rm", against=tmp_path / "train.rm", edits=True)
    assert named(found.groups) == [["best.jpg", "small.jpg"]]
    assert named(sorted([it["first"], it["second"]]) for it in found.edits) == [["mirrored.png", "small.jpg"]]


def test_a_distinct_pair_may_give_only_the_ends_of_its_paths(here, tmp_path):
    (tmp_path / "distinct.csv").write_text("first,second\na.jpg,photos/small.jpg\n")
    assert groups_of(tmp_path, {"a.jpg": ORIGINAL, "small.jpg": SMALLER}, distinct=tmp_path / "distinct.csv") == []


@pytest.mark.parametrize("name", ["café.jpg", "海.jpg"])
@pytest.mark.parametrize("whole", [False, True])
def test_a_distinct_file_in_another_encoding_is_refused_and_not_ignored(here, tmp_path, name, whole):
    table, files = tmp_path / "distinct.csv", {name: ORIGINAL, "small.jpg": SMALLER}
    text = f"first,second\n{tmp_path / 'photos' / name if whole else name},small.jpg\n"
    table.write_text(text, "utf-8")
    assert groups_of(tmp_path, files, distinct=table) == []
    table.write_text(text, "cp1252", "replace")
    with pytest.raises(rm.UsageError, match="save it as CSV UTF-8"):
        rm.duplicates(tmp_path / "s.rm", distinct=table)


def test_where_limits_the_images_that_take_part(here, tmp_path, capsys):
    mirrored = saved(scaled(sample(), 0.9).transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    files = {"a.jpg": ORIGINAL, "b.jpg": ORIGINAL, "small.jpg": SMALLER, "mirrored.png": mirrored}
    assert groups_of(tmp_path, files, where="width>200") == [["a.jpg", "b.jpg"]]
    assert run(["duplicates", "--store", str(tmp_path / "s.rm"), "--where", "width<230", "--edits", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["images"], found["groups"]) == (2, [])
    assert named(sorted([it["first"], it["second"]]) for it in found["edits"]) == [["mirrored.png", "small.jpg"]]
    assert groups_of(tmp_path, where="width>9000", edits=True) == []


def test_a_store_with_given_vectors_finds_copies_and_edits_whatever_they_are(here, tmp_path):
    mirrored = saved(sample().transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    files = {"a.jpg": ORIGINAL, "small.jpg": SMALLER, "mirrored.png": mirrored}
    vectors = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0]]
    pq.write_table(pa.table({"file": list(files), "clip": vectors}), table := tmp_path / "table.parquet")
    rm.build(put(tmp_path / "photos", files), tmp_path / "s.rm", profile="neural", set="vectors=clip", attributes=table)
    found = rm.duplicates(tmp_path / "s.rm", edits=True)
    assert named(found.groups) == [["a.jpg", "small.jpg"]]
    assert [edit["changes"] for edit in found.edits] == [["mirrored"]]
    assert [hit.changes for hit in rm.open(tmp_path / "s.rm").copies(ORIGINAL)] == [[], [], ["mirrored"]]
