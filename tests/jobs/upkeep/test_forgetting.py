"""`--root`, `relocate` and `forget`."""

import shutil

import pytest

import regionmatch as rm
from tests.support.world import album, contents, counts, ids, names, put

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture(autouse=True)
def _as_a_large_store(monkeypatch):
    """Each shard is a task of its own. The tests of the frozen stores take the other way."""
    monkeypatch.setattr("regionmatch.jobs.core.job.FEW_IMAGES", 0)
    monkeypatch.setattr("regionmatch.jobs.upkeep.renaming.SHARD_ROWS", 1)


def test_a_root_keeps_the_keys_and_decodes_only_what_is_new(photos, store, tmp_path):
    rm.build(photos, store)
    here = photos.rename(tmp_path / "here")
    assert rm.build(photos, store, root=f"{photos}={here}").version == 1
    assert rm.build(album(here, [9]), store, root=f"{photos}={here}").encoded == 1
    assert names(store, photos) == ["0.png", "1.png", "2.png", "3.png", "9.png"]


@pytest.mark.parametrize("how", ["plainly", "with a link left behind", "with the root that stood for it"])
def test_a_relocated_source_is_as_if_it_had_been_indexed_there(photos, store, tmp_path, how):
    rm.build(put(photos, {"bad.jpg": b""}), store)
    new = photos.rename(tmp_path / "new")
    if "link" in how:
        photos.symlink_to(new)
    assert rm.relocate(photos, new, store, root={photos: new} if "root" in how else None).moved == 4
    report = rm.build(new, store)
    assert (report.version, report.failed[0].key, rm.status(store).sources) == (2, f"{new}/bad.jpg", [str(new)])
    rm.build(new, tmp_path / "fresh")
    assert contents(store) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("target", ["photos/renamed", "outside"])
def test_a_relocated_subfolder_still_has_a_source(photos, store, tmp_path, target):
    rm.build(put(photos, {"in/a.png": 8, "in/b.png": 9}), store)
    new = (photos / "in").rename(tmp_path / target)
    (photos / "in").symlink_to(new)
    assert rm.relocate(photos / "in", new, store).moved == 2
    (photos / "in").unlink()
    assert rm.build(photos, store).version == 2
    for source in rm.status(store).sources:
        rm.forget(source, store)
    assert rm.status(store).images == 0


def test_a_relocated_list_keeps_its_ids(photos, store, tmp_path):
    rm.build(put(photos, {"l.csv": b"url,id\n0.png,a\n"}) / "l.csv", store)
    new = photos.rename(tmp_path / "new")
    rm.relocate(photos, new, store)
    assert (ids(store), rm.build(new / "l.csv", store).version) == ({f"{new}/0.png": "a"}, 2)


def test_a_relocated_mount_is_still_watched(photos, store, tmp_path, mount):
    mount(photos / "disk")
    rm.build(put(photos, {"disk/a.png": 9}), store)
    new = shutil.copytree(photos, tmp_path / "new")
    rm.relocate(photos, new, store)
    assert rm.build(new, store).version == 2
    (new / "disk/a.png").unlink()
    with pytest.raises(rm.SourceError, match="no longer mounted"):
        rm.build(new, store)


def test_a_source_relocated_to_s3_is_not_decoded_again(photos, store, upload):
    rm.build(photos, store)
    new = upload({f"p/{path.name}": path.read_bytes() for path in photos.iterdir()}) + "/p"
    rm.relocate(photos, new, store)
    assert counts(rm.build(new, store)) == {"unchanged": 4}


def test_an_unknown_source_or_a_taken_place_changes_nothing(photos, store, tmp_path):
    rm.build([photos, album(tmp_path / "others", [0])], store)
    for mistake in lambda: rm.forget(tmp_path, store), lambda: rm.relocate(tmp_path / "nowhere", photos, store):
        with pytest.raises(rm.SourceError, match=f"no source at .* it has .*{photos}"):
            mistake()
    with pytest.raises(rm.SourceError, match="already"):
        rm.relocate(photos, tmp_path / "others", store)
    assert rm.status(store).version == 1


def test_a_forgotten_source_need_not_exist_and_takes_its_failures_along(photos, store, tmp_path):
    rm.build([put(photos, {"bad.jpg": b""}), album(tmp_path / "others", [9])], store)
    shutil.rmtree(photos)
    assert rm.forget(photos, store).removed == 4
    assert (names(store, tmp_path), rm.status(store).failed) == (["others/9.png"], [])


@pytest.mark.parametrize("forgotten", [("", "in"), ("in", "")])
@pytest.mark.parametrize("indexed", [("", "in"), ("in", "")])
def test_nested_sources_keep_an_image_until_both_are_forgotten(photos, store, indexed, forgotten):
    album(photos / "in", [9])
    for source in indexed:
        rm.build(photos / source, store)
    assert rm.forget(photos / forgotten[0], store).images == (5 if forgotten[0] else 1)
    assert "in/9.png" in names(store, photos)
    assert rm.forget(photos / forgotten[1], store).images == 0


def test_a_forgotten_hidden_folder_does_not_pass_to_the_folder_around_it(photos, store):
    rm.build([photos, album(photos / ".private", [9])], store)
    assert rm.forget(photos / ".private", store).removed == 1


@pytest.mark.parametrize("forgotten", ["photos", "l.csv"])
def test_a_list_and_a_folder_each_keep_what_they_hold(photos, store, tmp_path, forgotten):
    rm.build(photos, store)
    rm.build(put(tmp_path, {"l.csv": b"url,id\nphotos/0.png,a\nphotos/1.png,\n"}) / "l.csv", store)
    rm.forget(tmp_path / forgotten, store)
    assert [name for _, name in sorted(ids(store).items())] == (["a", None] if forgotten == "photos" else [None] * 4)


@pytest.mark.parametrize("target", ["nowhere", "empty", "others", "s3"])
def test_relocating_to_a_place_without_the_images_is_refused(photos, store, tmp_path, target, request):
    rm.build(photos, store)
    (tmp_path / "empty").mkdir()
    album(tmp_path / "others", [9])
    new = request.getfixturevalue("s3") + "/nowhere" if target == "s3" else tmp_path / target
    with pytest.raises(rm.SourceError, match=r"does not exist|the images are not at"):
        rm.relocate(photos, new, store)
    assert rm.status(store).version == 1


def test_a_source_may_be_relocated_to_a_place_that_this_machine_has_elsewhere(photos, store):
    rm.build(photos, store)
    assert rm.relocate(photos, "/on/the/server", store, root={"/on/the/server": photos.rename(f"{photos}2")}).moved == 4
