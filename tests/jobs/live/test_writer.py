import io
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pytest
import zarr
from PIL import Image

import regionmatch as rm
from regionmatch.index.store.store import Store
from regionmatch.jobs.live.changes import Change, prepared
from regionmatch.jobs.live.writing import Publisher
from tests.support.making import photo
from tests.support.uploading import saved_images, uploads_of
from tests.support.world import album, counts, picture, put, tree

pytestmark = pytest.mark.usefixtures("inline")


def test_an_upload_is_found_replaced_kept_by_a_nightly_run_rebuilt_and_removed(photos, anywhere):
    uploads, values = f"{anywhere}-uploads", {"gender": "Men", "year": 2012, "since": date(2020, 5, 1), "sale": True}
    rm.build(photos, anywhere)
    with rm.writer(anywhere, uploads=uploads) as writer:
        first = writer.add(picture(10), id="SKU-1", attributes={"old": 1})
        second = writer.add(picture(11), id="SKU-1", attributes=values)
        assert (first.version, first.existed, second.version, second.existed) == (2, False, 3, True)
        collection = rm.open(anywhere)
        [hit] = collection.search(picture(11), k=1)
        assert (hit.id, hit.key, hit.distance, len(collection)) == ("SKU-1", second.key, 0, 5)
        assert Image.open(io.BytesIO(collection.preview("SKU-1"))).size == (24, 16)

        nightly = rm.build([photos, uploads], anywhere)
        assert (counts(nightly), nightly.version) == ({"unchanged": 5}, 3)
        rm.build(uploads, f"{anywhere}-2")
        assert uploads_of(anywhere) == uploads_of(f"{anywhere}-2") == {"SKU-1": (picture(11), values)}

        assert writer.remove("SKU-1") == ("SKU-1", second.key, 4, True)
    assert (uploads_of(anywhere), saved_images(uploads), rm.build(uploads, anywhere).version) == ({}, [], 4)
    assert rm.verify(anywhere).ok


def test_an_empty_folder_of_uploads_builds_an_empty_store(store, tmp_path):
    rm.writer(store, uploads=tmp_path / "new").close()
    rm.build(tmp_path / "new", store)
    assert len(rm.open(store)) == 0


def test_the_users_own_images_and_files_are_never_changed(photos, store, tmp_path):
    (tmp_path / "list.csv").write_text(f"url,id\n{photos}/0.png,theirs\n")
    rm.build([photos, tmp_path / "list.csv"], store)
    before = tree(photos)
    with rm.writer(store, uploads=photos) as writer:
        for name in "theirs", str(photos / "1.png"):
            with pytest.raises(rm.ConflictError):
                writer.add(picture(10), name)
            with pytest.raises(rm.ConflictError):
                writer.remove(name)
        for id in "1.png", "../1.png", "/etc/x", "records/../../2.png":
            with pytest.raises(rm.UnknownKeyError):
                writer.remove(id)
            assert writer.add(photos / "2.png", id).key.startswith(f"{photos}/regionmatch-uploads/images/")
            writer.remove(id)
        writer.add(picture(10), "ours")
    assert tree(photos, but=["regionmatch-uploads"]) == before
    assert counts(rm.build(photos, store)) == {"unchanged": 5}
    assert counts(rm.build(photos, tmp_path / "rebuilt")) == {"added": 5, "encoded": 5}
    assert uploads_of(tmp_path / "rebuilt") == {"ours": (picture(10), {})}


def test_what_is_refused_changes_nothing(store, tmp_path):
    with rm.writer(store, uploads=tmp_path / "new") as writer:
        writer.add(picture(1), "a", attributes={"year": 2012})
        before = tree(tmp_path)
        for image in b"", b"no image", picture(2)[:80], np.zeros(7), 3.5:
            with pytest.raises(rm.ImageError):
                writer.add(image, "a")
        for id in "", " ", "a\nb", "a\0", "\udce9", "x" * 513, None, 1.5:
            with pytest.raises(rm.UsageError, match=r"\bid\b"):
                writer.add(picture(2), id)
        for more in {"attributes": {"year": "soon"}}, {"attributes": {"a": [1]}}, {"attributes": 3}, {"vector": [1]}:
            with pytest.raises(rm.UsageError):
                writer.add(picture(2), "a", **more)
        assert tree(tmp_path) == before
    with pytest.raises(rm.UsageError, match="closed"):
        writer.remove("a")
    for uploads in store / "new", next((tmp_path / "new").rglob("*.png")):
        with pytest.raises(rm.UsageError, match="`uploads`"):
            rm.writer(store, uploads=uploads)


def test_an_image_without_a_file_is_saved_as_one_that_matches_it(store, tmp_path):
    images = [photo(seed=1), np.array(photo(seed=2)), photo(seed=3).convert("CMYK"), io.BytesIO(picture(4))]
    with rm.writer(store, uploads=tmp_path / "new") as writer:
        for number, image in enumerate(images):
            writer.add(image, number)
    found = rm.open(store).search_many([*images[:3], picture(4)], k=1)
    assert [(hit.id, hit.distance) for [hit] in found] == [(str(number), 0) for number in range(4)]


def test_a_writer_that_opened_before_the_first_run_uses_that_runs_profile(photos, store, tmp_path):
    with rm.writer(store, uploads=tmp_path / "new") as writer:
        rm.build(photos, store, profile="moments")
        writer.add(photos / "2.png", "a")
    signatures = [rm.open(store).signature(name) for name in ("a", photos / "2.png")]
    assert np.array_equal(*(signature.regions for signature in signatures))


def test_a_writer_that_is_never_closed_leaves_no_thread_behind(store, tmp_path):
    before = set(threading.enumerate())
    rm.writer(store, uploads=tmp_path / "new").add(picture(1), "a")
    assert [thread for thread in set(threading.enumerate()) - before if "regionmatch" in thread.name] == []


def test_changes_that_arrive_together_share_a_version_and_keep_their_order(store, tmp_path):
    busy, free = threading.Event(), threading.Event()
    publisher = Publisher(store, tmp_path / "new", published=lambda _: (busy.set(), free.wait()))

    def add(id, seed):
        return publisher.submit(prepared(publisher.newest(), picture(seed), id, None, None))

    add("a", 1)
    busy.wait()
    futures = [add("b", 2), add("b", 3), publisher.submit(Change("a")), add("c", 4), publisher.submit(Change("c"))]
    unknown = publisher.submit(Change("a"))
    free.set()
    publisher.close()
    assert [future.result()[2:] for future in futures] == [(2, False), (2, True), (2, True), (2, False), (2, True)]
    assert isinstance(unknown.exception(), rm.UnknownKeyError)
    assert (uploads_of(store), len(saved_images(tmp_path / "new"))) == ({"b": (picture(3), {})}, 1)


def test_two_writers_that_fight_over_an_id_leave_the_store_and_the_folder_alike(store, tmp_path):
    def fight(first):
        with rm.writer(store, uploads=tmp_path / "new") as writer:
            for seed in range(first, first + 6):
                writer.add(picture(seed), "same", attributes={"seed": seed})

    rm.writer(store, uploads=tmp_path / "new").close()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fight, (10, 20)))
    assert uploads_of(store)["same"] in [(picture(seed), {"seed": seed}) for seed in (15, 25)]
    assert (counts(rm.build(tmp_path / "new", store)), len(saved_images(tmp_path / "new"))) == ({"unchanged": 1}, 1)


def test_uploads_whose_folder_is_away_or_emptied_are_not_removed(photos, store, tmp_path):
    rm.build(photos, store)
    with rm.writer(store, uploads=photos / "new") as writer:
        writer.add(picture(10), "a")
    shutil.move(photos / "new", tmp_path / "away")
    (photos / "new").mkdir()
    assert rm.build(photos, store).images == 5
    with pytest.raises(rm.SourceError):
        rm.build(photos / "new", store)
    with pytest.raises(rm.StoreError, match="mount it"):
        rm.writer(store, uploads=photos / "new")

    rm.relocate(photos / "new", tmp_path / "away", store)
    assert uploads_of(store) == {"a": (picture(10), {})}
    [record] = (tmp_path / "away").rglob("records/*")
    record.write_text("{")
    with pytest.raises(rm.SourceError, match="damaged"):
        rm.build(tmp_path / "away", store)
    for folder in "records", "images":
        shutil.rmtree(tmp_path / "away/regionmatch-uploads" / folder)
    with pytest.raises(rm.SourceError, match="max_removed"):
        rm.build(tmp_path / "away", store)
    assert rm.forget(tmp_path / "away", store).removed == 1


def test_uploads_do_not_hide_that_the_images_around_them_are_gone(tmp_path, store):
    photos = album(tmp_path / "photos", [0])
    rm.build(photos, store)
    with rm.writer(store, uploads=photos) as writer:
        writer.add(picture(1), "a")
        writer.add(picture(2), "b")
    (photos / "0.png").unlink()
    with pytest.raises(rm.SourceError, match="1 of the 1 images"):
        rm.build(photos, store)


def test_zarr_opens_a_pack_and_verify_finds_damage_in_it(store, tmp_path):
    with rm.writer(store, uploads=tmp_path / "new") as writer:
        writer.add(picture(1), "a")
    path = store / Store(store).latest().shards[0].folder
    with zarr.storage.ZipStore(path) as pack:
        group = zarr.open_group(pack, mode="r")
        assert (group["ids"][:].tobytes(), group["width"][:].tolist()) == (b"a\0", [24])
    data = path.read_bytes()
    path.unlink()
    put(path.parent, {path.name: data[:99] + bytes([data[99] ^ 1]) + data[100:]})
    assert [fault["file"] for fault in rm.verify(store, repair=True).damaged] == [f"packs/{path.name}"]
    rm.build(tmp_path / "new", store)
    assert uploads_of(store) == {"a": (picture(1), {})}
