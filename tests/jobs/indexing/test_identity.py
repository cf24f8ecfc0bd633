"""One file is one image, whatever links lead to it, and a file is more than its path, size and time."""

import io
import itertools
import os
import random
import shutil
from unittest import mock

import pytest
from PIL import Image

import regionmatch as rm
from regionmatch.index.sources import locations, reading, steps
from tests.support.making import tar
from tests.support.world import album, contents, counts, ids, names, put, tree

pytestmark = pytest.mark.usefixtures("inline")


def move_and_link(old, new):
    old.rename(new)
    old.symlink_to(new)
    return new


def links(folder, targets):
    folder.mkdir(exist_ok=True)
    for name, target in targets.items():
        (folder / name).symlink_to(target)
    return folder


def bitmap(colour):
    Image.new("RGB", (8, 8), colour).save(file := io.BytesIO(), "BMP")
    return file.getvalue()


def at_one_time(folder, files):
    for name in files:
        os.utime(put(folder, {name: files[name]}) / name, (10**9, 10**9))
    return folder


@pytest.fixture
def reads():
    with mock.patch.object(reading, "_fetch", wraps=reading._fetch) as spy:
        yield spy


@pytest.mark.parametrize("given", ["top/photos", "new/photos"])
@pytest.mark.parametrize("moved", ["the source", "its parent"])
def test_a_source_that_moved_and_left_a_link_has_its_images_once(tmp_path, store, moved, given):
    old = put(album(tmp_path / "top/photos", range(4)), {"bad.jpg": b""})
    rm.build(old, store)
    if moved == "its parent":
        move_and_link(old.parent, tmp_path / "new")
    else:
        (tmp_path / "new").mkdir()
        move_and_link(old, tmp_path / "new/photos")
    (album(old, [9]) / "0.png").unlink()
    dry, report = (rm.build(tmp_path / given, store, dry_run=dry) for dry in (True, False))
    assert (report.images, report.encoded, report.removed) == (4, 1, 1)
    assert (dry.version, dry.images) == (1, 4)
    assert names(store, tmp_path) == [f"new/photos/{seed}.png" for seed in (1, 2, 3, 9)]
    status = rm.status(store)
    assert (status.sources, [it["key"] for it in status.failed]) == (
        [f"{tmp_path}/new/photos"],
        [f"{tmp_path}/new/photos/bad.jpg"],
    )
    assert rm.build(old, store).version == 2


def test_a_store_that_a_move_has_doubled_is_mended_by_the_next_run(photos, store, tmp_path):
    rm.build(photos, store)
    new = photos.rename(tmp_path / "new")
    assert rm.build(new, store).images == 8
    photos.symlink_to(new)
    assert counts(rm.build(photos, store)) == {"removed": 4, "unchanged": 4}
    assert (names(store, new), rm.status(store).sources) == (sorted(os.listdir(new)), [str(new)])


def test_a_moved_source_is_followed_one_folder_at_a_time_and_keeps_its_ids(photos, store, tmp_path):
    rm.build(
        [album(photos / "in", [8, 9]).parent, put(tmp_path, {"l.csv": b"url,id\nphotos/0.png,a\n"}) / "l.csv"], store
    )
    new = move_and_link(photos, tmp_path / "new")
    assert rm.build(photos / "in", store).images == 6
    assert counts(rm.build(photos, store)) == {"unchanged": 6}
    assert (ids(store)[f"{new}/0.png"], rm.status(store).sources) == ("a", [f"{tmp_path}/l.csv", str(new), f"{new}/in"])
    assert rm.build(tmp_path / "l.csv", store).version == 3


def test_a_link_to_other_pictures_in_a_sources_place_is_stopped_by_the_limit_on_removals(photos, store, tmp_path):
    rm.build(photos, store)
    shutil.rmtree(photos)
    photos.symlink_to(album(tmp_path / "others", [9]))
    with pytest.raises(rm.SourceError, match="4 of the 4 images"):
        rm.build(photos, store)
    assert rm.status(store).version == 1


def test_a_run_leaves_alone_a_moved_source_that_it_was_not_given(photos, store, tmp_path):
    rm.build([photos, others := album(tmp_path / "others", [9])], store)
    move_and_link(photos, tmp_path / "new")
    assert rm.build(others, store).version == 1


@pytest.mark.parametrize("runs", [["photos best"], ["photos", "best"], ["best", "photos"]], ids=str)
def test_a_file_and_the_links_to_it_are_one_image(photos, store, tmp_path, runs):
    outside = album(tmp_path / "outside", [9])
    album(photos / "in", [8])
    links(tmp_path / "best", {"a.png": "../photos/0.png", "all": "../photos/in", "far.png": outside / "9.png"})
    links(tmp_path / "more", {"far.png": outside / "9.png", "b.png": "../best/a.png"})
    for run in [*runs, "more"]:
        report = rm.build([tmp_path / name for name in run.split()], store)
    assert names(store, tmp_path) == ["best/far.png", *(f"photos/{name}.png" for name in (0, 1, 2, 3, "in/8"))]
    for name in "best", "more", "photos":
        assert rm.build(tmp_path / name, store).version == report.version
    rm.forget(photos, store)
    assert (rm.build(tmp_path / "best", store).encoded, rm.status(store).images) == (0, 3)


def test_a_link_stays_if_its_file_is_excluded_or_if_it_has_an_id(photos, store, tmp_path):
    best = links(tmp_path / "best", {"a.png": photos / "0.png", "b.png": photos / "1.png", "c.png": photos / "1.png"})
    listed = put(tmp_path, {"l.csv": b"url,id\nbest/b.png,b\nbest/c.png,c\n"}) / "l.csv"
    rm.build([photos, best], store)
    rm.build([photos, best], store, exclude="0.png")
    version = rm.build(listed, store).version
    assert names(store, tmp_path) == ["best/a.png", "best/b.png", "best/c.png", "photos/2.png", "photos/3.png"]
    assert rm.build([photos, best], store, exclude="0.png").version == version


def test_an_image_keeps_its_key_while_the_link_that_is_to_replace_it_cannot_be_read(photos, store, tmp_path):
    links(tmp_path / "best", {f"{n}.png": photos / f"{n}.png" for n in range(4)})
    listed = put(tmp_path, {"l.csv": b"url,id\n" + b"".join(b"best/%d.png,%d\n" % (n, n) for n in range(4))}) / "l.csv"
    rm.build(photos, store)
    before = contents(store)
    away = photos.rename(tmp_path / "unmounted")
    for _ in range(2):
        with pytest.raises(rm.SourceError, match="no image of"):
            rm.build(listed, store)
        assert contents(store) == before
    away.rename(photos)
    assert rm.build(listed, store).encoded == 0
    assert ids(store) == {f"{tmp_path}/best/{n}.png": str(n) for n in range(4)}


def test_following_files_that_are_each_a_source_takes_work_in_step_with_their_number(tmp_path):
    def comparisons(count):
        folder, store = album(tmp_path / f"old{count}", range(count)), tmp_path / f"store{count}"
        rm.build(sorted(folder.iterdir()), store)
        new = move_and_link(folder, tmp_path / f"new{count}")
        with mock.patch.object(locations, "under", wraps=locations.under) as spy:
            rm.build(sorted(folder.iterdir()), store)
        assert rm.status(store).sources == sorted(ids(store)) == sorted(map(str, new.iterdir()))
        return spy.call_count

    assert comparisons(40) < 5 * comparisons(10)


def test_a_hard_link_is_an_image_of_its_own_and_costs_no_decoding(photos, store):
    rm.build(photos, store)
    os.link(photos / "0.png", photos / "hard.png")
    assert counts(rm.build(photos, store)) == {"added": 1, "unchanged": 4}


@pytest.mark.parametrize("source", ["bitmaps", "l.csv"])
def test_files_renumbered_under_one_size_and_time_get_their_own_signatures(tmp_path, store, source):
    colours = "red", "green", "blue", "yellow"
    folder = at_one_time(tmp_path / "bitmaps", {f"{n}.bmp": bitmap(colour) for n, colour in enumerate(colours)})
    rm.build(put(tmp_path, {"l.csv": b"url\n" + b"".join(b"bitmaps/%d.bmp\n" % n for n in range(4))}) / source, store)
    for number in 1, 2:
        (folder / f"{number + 1}.bmp").replace(folder / f"{number}.bmp")
    put(tmp_path, {"l.csv": b"url\n" + b"".join(b"bitmaps/%d.bmp\n" % n for n in range(3))})
    assert counts(rm.build(tmp_path / source, store)) == {"changed": 2, "removed": 1, "moved": 1, "unchanged": 1}
    rm.build(folder, tmp_path / "fresh")
    assert contents(store) == contents(tmp_path / "fresh")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.bmp", bitmap("red"), bitmap("blue")),
        ("a.bmp", bytes(len(bitmap("red"))), bitmap("blue")),
        ("a.tar", tar({"a.bmp": bitmap("red")}), tar({"a.bmp": bitmap("blue")})),
    ],
    ids=["an image", "a file that failed", "an archive"],
)
def test_a_file_written_over_under_its_size_and_time_is_encoded_again(photos, store, name, before, after):
    rm.build(at_one_time(photos, {name: before}), store)
    report = rm.build(at_one_time(photos, {name: after}), store)
    assert (report.encoded, report.failed) == (1, [])
    assert rm.open(store).search(bitmap("blue"), k=1)[0].distance == 0


def test_a_new_identity_costs_one_hash_and_no_version(photos, store, tmp_path, reads):
    rm.build(photos, store)
    copy = shutil.copytree(photos, tmp_path / "copy")  # As another machine, or a restored backup, has it.
    (photos / "0.png").chmod(0o600)
    before = tree(store)
    assert (rm.build(photos, store, dry_run=True).unchanged, tree(store)) == (4, before)
    hashed = []
    for root in [None, {photos: copy}] * 2:
        reads.reset_mock()
        report = rm.build(photos, store, root=root)
        assert (report.version, counts(report)) == (1, {"unchanged": 4})
        hashed.append(reads.call_count)
    assert hashed == [1, 4, 0, 0]
    (store / "rechecked.bin").write_bytes(b"damaged")
    assert (rm.build(photos, store).version, reads.call_count) == (1, 1)


@pytest.mark.parametrize(("field", "hashed"), [(0, 0), (1, 4), (2, 4)], ids=["device", "inode", "change time"])
def test_an_identity_that_differs_on_every_run_costs_a_hash_and_never_a_decode(photos, store, reads, field, hashed):
    rm.build(photos, store)
    walk, runs = steps.Finds.pop_entries, itertools.count(1)

    def unstable(self):
        entries = walk(self)
        entries.identities[:, field] += next(runs)
        return entries

    for _ in range(2):
        reads.reset_mock()
        with mock.patch.object(steps.Finds, "pop_entries", unstable):
            report = rm.build(photos, store)
        assert (report.version, counts(report), reads.call_count) == (1, {"unchanged": 4}, hashed)


@pytest.mark.parametrize("seed", range(4))
def test_after_any_moves_and_links_the_store_has_each_reachable_file_once(tmp_path, store, seed):
    chance = random.Random(seed)
    sources = [album(tmp_path / name, [number]) for number, name in enumerate("abc")]
    for step in range(10, 24):
        source, other = chance.sample(sources, 2)
        own = sorted(path for path in source.glob("??.png") if not path.is_symlink())
        match chance.randrange(5):
            case 0:
                move_and_link(source.resolve(), tmp_path / f"moved{step}")
            case 1:
                links(source, {f"{step}.png": chance.choice(sorted(other.glob("*.png")))})
            case 2:
                links(source, {f"folder{step}": album(other / f"in{step}", [step])})
            case 3 if own:
                put(source, {own[0].name: step})
            case _:
                album(source, [step])
        rm.build(chance.sample(sources, chance.randint(1, 3)), store)
    version = [rm.build(source, store).version for source in sources][-1]
    files = sorted({str(path.resolve()) for source in sources for path in source.resolve().rglob("*.png")})
    assert sorted(ids(store)) == files
    assert rm.status(store).sources == sorted(str(source.resolve()) for source in sources)
    assert rm.build(sources, store).version == version
