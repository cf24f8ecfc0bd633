"""Damage is found, named and mended, and nothing else passes for it."""

import errno
import json
import shutil
from unittest import mock

import pytest

import regionmatch as rm
from regionmatch.index.store.backends import disk
from regionmatch.index.store.checksums import seal
from regionmatch.index.store.store import Store
from tests.support.steps import once, stepping
from tests.support.world import age, album, contents, counts, in_this_thread, names, picture, put, tree

pytestmark = pytest.mark.usefixtures("inline")

HARMS = {
    "flipped": lambda data: data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :],
    "cut": lambda data: data[:-1],
    "zeroed": lambda data: bytes(len(data)) if any(data) else b"",
    "missing": None,
}


def harm(store, name, how):
    files = Store(store).files
    files.replace(name, HARMS[how](files.read(name))) if HARMS[how] else files.delete([name])


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Photos, their store of two versions with a shard each, and its contents."""
    top = tmp_path_factory.mktemp("sound")
    with in_this_thread():
        for seeds in range(4), [4]:
            rm.build(album(top / "photos", seeds), top / "store")
    return top / "photos", top / "store", contents(top / "store")


@pytest.mark.parametrize("how", HARMS)
def test_harm_to_any_file_of_a_shard_is_named_and_never_gives_a_wrong_answer(sound, store, how):
    shutil.copytree(sound[1], store)
    refused = []
    for name, data in tree(store).items():
        if name.startswith(Store(store).latest().shards[0].folder):
            harm(store, name, how)
            assert [fault["file"] for fault in rm.verify(store).damaged] == [name]
            try:
                assert contents(store) == sound[2]
            except rm.DamageError:
                refused.append(name.split("/")[2])
            (store / name).write_bytes(data)
    assert {"regions", "offsets", "checks", "keys", "moments"} <= set(refused)


@pytest.mark.parametrize(("name", "named"), [("regions/c.0.0", True), ("keys/c.0", False)])
def test_a_repair_drops_the_shard_and_the_next_run_encodes_it_again(anywhere, tmp_path, name, named, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_CACHE_GB", "0")
    photos = album(tmp_path / "eight", range(8))
    rm.build(photos, anywhere)
    (photos / "0.png").unlink()
    rm.build(photos, anywhere)
    harm(anywhere, f"{Store(anywhere).latest().shards[0].folder}/{name}", "missing")
    assert not rm.verify(anywhere).ok
    for job in rm.compact, contents:
        with pytest.raises(rm.DamageError, match="verify --repair"):
            job(anywhere)
    report = rm.verify(anywhere, repair=True)
    assert (report.dropped, report.unnamed) == (([f"{photos}/{n}.png" for n in "123"], 0) if named else ([], 3))
    assert counts(rm.build(photos, anywhere)) == {"added": 3, "unchanged": 4, "encoded": 3}
    assert rm.verify(anywhere).damaged == []


def test_a_moved_image_whose_shard_is_damaged_is_encoded_and_not_copied(photos, store):
    rm.build(photos, store)
    harm(store, f"{Store(store).latest().shards[0].folder}/regions/c.0.0", "flipped")
    (photos / "0.png").rename(photos / "moved.png")
    assert rm.build(photos, store).encoded == 1


def test_the_record_of_another_shard_is_damage(sound, store):
    first, second = sorted(shutil.copytree(sound[1], store).glob("shards/*/finished.json"))
    shutil.copy(first, second)
    assert [store / fault["file"] for fault in rm.verify(store).damaged] == [second]


@pytest.mark.parametrize("how", HARMS)
@pytest.mark.parametrize("versions", [[2], [2, 1]])
def test_a_damaged_manifest_is_mended_and_costs_no_decoding(sound, store, how, versions):
    age(shutil.copytree(sound[1], store), 30)
    manifests = [f"manifests/0000000{version}.json" for version in versions]
    for name in manifests:
        harm(store, name, how)
    if how != "missing":
        with pytest.raises(rm.DamageError, match=manifests[0]):
            rm.open(store)
    assert [fault["file"] for fault in rm.verify(store).damaged] == manifests
    report = rm.verify(store, repair=True)
    assert (report.version, report.went_back_to) == (3, versions[-1] - 1)
    rm.compact(store)
    assert rm.build(sound[0], store).encoded == 0
    assert (contents(store), rm.verify(store).damaged) == (sound[2], [])


def test_a_flipped_format_digit_is_damage_and_not_a_later_format(sound, store):
    path = shutil.copytree(sound[1], store) / "manifests/00000002.json"
    path.write_bytes(path.read_bytes().replace(b'"format":2', b'"format":3'))
    with pytest.raises(rm.DamageError, match="format 3"):
        rm.open(store)
    assert rm.verify(store, repair=True).repaired


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("manifests/00000003.json", seal({"format": 7, "profile": "of another shape"})),
        ("manifests/00000003.json", json.dumps({"a seal": "of another kind", "format": 7}, indent=1).encode()),
        ("regionmatch.json", b'{"format": 7}'),
    ],
)
def test_a_later_format_is_refused_by_name_and_left_untouched(sound, store, name, data):
    before = tree(put(shutil.copytree(sound[1], store), {name: data}))
    photos = sound[0]
    for job in [
        *(rm.open, rm.status, rm.verify, rm.compact),
        lambda store: rm.verify(store, repair=True),
        lambda store: rm.build(photos, store),
        lambda store: rm.forget(photos, store),
        lambda store: rm.relocate(photos, "/new", store),
        lambda store: rm.evaluate(store, labels="folder"),
    ]:
        with pytest.raises(rm.StoreError, match=r"has format 7.*upgrade"):
            job(store)
    assert tree(store) == before


@pytest.mark.parametrize("name", ["regions/c.0.0", "finished.json", "00000002.json"])
@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES, errno.ESTALE])
def test_a_read_error_stops_a_repair_with_nothing_changed(sound, store, name, code):
    before = tree(shutil.copytree(sound[1], store), but=["runs"])

    def failing(path, mode):
        if str(path).endswith(name):
            raise OSError(code, "it failed")
        return open(path, mode)

    with (
        mock.patch.object(disk, "open", failing, create=True),
        pytest.raises(rm.StoreError, match="it failed") as fault,
    ):
        rm.verify(store, repair=True)
    assert not isinstance(fault.value, rm.DamageError)
    assert tree(store, but=["runs"]) == before


def test_a_store_that_goes_away_is_neither_damaged_nor_made_again(sound, store, tmp_path):
    def unmount():
        store.rename(tmp_path / "away")
        store.mkdir()

    shutil.copytree(sound[1], store)
    with stepping(once("write", unmount)), pytest.raises(rm.StoreError, match="is not there"):
        rm.compact(store)
    with pytest.raises(rm.StoreError, match="is not there"):
        Store(store).manifest(2)
    assert not any(store.iterdir())


def test_a_missing_bucket_is_not_damage(s3):
    with pytest.raises(rm.StoreError, match="no such bucket") as fault:
        Store(f"{s3}-not/store").manifest(1)
    assert not isinstance(fault.value, rm.DamageError)


def test_a_spoilt_local_copy_is_fetched_again_and_verify_reads_the_bucket(photos, s3, tmp_path):
    rm.build(photos, s3)
    before = contents(s3)
    for path in (tmp_path / "cache/stores").iterdir():
        path.write_bytes(b"spoilt")
    assert contents(s3) == before
    harm(s3, f"{Store(s3).latest().shards[0].folder}/regions/c.0.0", "flipped")
    assert not rm.verify(s3).ok


def test_files_that_others_left_in_a_store_are_left_alone(sound, store, tmp_path):
    strays = {f"{folder}/.DS_Store": b"x" for folder in ("shards", "runs", "manifests", "prefilter")}
    age(put(shutil.copytree(sound[1], store), strays | {"runs/9-index.json": b"[]"}), 30)
    rm.build(album(tmp_path / "more", [9]), store)
    rm.compact(store, grace_days=0)
    assert strays.items() <= tree(store).items()
    assert rm.open(store).search(picture(9), k=1)[0].distance == 0
    assert rm.status(store).images == len(names(store, tmp_path)) == 6


def test_a_verify_that_finds_damage_is_recorded_as_failed_and_a_repair_says_what_it_dropped(sound, store):
    def record():
        return json.loads(max(store.glob("runs/*-verify.json")).read_bytes())

    shutil.copytree(sound[1], store)
    harm(store, f"{Store(store).latest().shards[1].folder}/regions/c.0.0", "flipped")
    assert not rm.verify(store).ok
    assert (record()["state"], record()["result"]["damaged"]) == ("failed", 1)
    assert record()["error"].startswith("1 file damaged")
    rm.verify(store, repair=True)
    assert (record()["state"], record()["published"]) == ("done", 3)
    assert {"repaired": True, "dropped": 1, "dropped_keys": [f"{sound[0]}/4.png"]}.items() <= record()["result"].items()
