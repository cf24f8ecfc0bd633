"""What keeps a large store's images out of the job's process gives the same answers as doing it all there."""

import csv
import mmap
import pickle
import shutil
import sys
from unittest import mock

import pytest
from PIL import ImageOps

import regionmatch as rm
from regionmatch.cluster.connect import local_client
from regionmatch.index.store import Names, Run, Snapshot, Store, key_order, names, snapshot as snapshots
from regionmatch.jobs.core import Job, Scratch, job as core, pieces
from regionmatch.jobs.duplicates import proposing, workers
from regionmatch.jobs.evaluate import scoring
from tests.support.editing import jpeg, sample
from tests.support.world import _unguarded, in_this_thread, put

SIZES = "7", "7.5", "large"  # A whole number in one run's shards, a decimal in the next one's, and text in the last.
TONES = "Red", "red", "blue"


@pytest.fixture(scope="module")
def scattered(tmp_path_factory):
    """Three runs of small shards whose keys lie among one another's, with a removed row, copies and an edit."""
    folder, photo = tmp_path_factory.mktemp("scattered"), sample("coffee.png").resize((150, 100))
    files = {f"{'abé'[number % 5 % 3]}/{number:02}.png": number % 21 for number in range(24)}
    files |= {"a/coffee.jpg": jpeg(photo), "b/mirror.jpg": jpeg(ImageOps.mirror(photo))}
    paths = [put(folder / "photos", files) / name for name in files]
    with in_this_thread(3):
        for run, own in [(0, paths[::3]), (1, paths[1::3]), (2, paths[2::3]), (0, paths[3::3])]:
            rows = [f"{path},{path.stem},{SIZES[run]},{TONES[run]}" for path in own]
            (folder / f"{run}.csv").write_text("\n".join(["path,id,size,tone", *rows]))
            rm.build(folder / f"{run}.csv", folder / "store", attributes=folder / f"{run}.csv", progress=False)
    return folder / "store"


@pytest.fixture(scope="module")
def client():
    with local_client(2, dashboard=False) as client:
        yield client


def opened(store):
    return Snapshot(Store(store), Store(store).latest())


@pytest.mark.parametrize("most", [1, 4, 7, 100])
def test_pieces_hold_every_image_once_and_name_only_their_own_shards(scattered, most):
    whole, found = opened(scattered), []
    for piece in pickle.loads(pickle.dumps(list(pieces(whole, most)))):
        few, rows = piece.open()
        assert {few.locate(row)[0] for row in rows} == set(few.shards)
        assert piece.span.start == len(found)
        assert len(rows) <= most
        found += map(few.key, rows)
    assert found == [whole.key(row) for row in whole.rows]


def test_merged_shards_give_the_images_in_the_order_of_their_keys(scattered, monkeypatch):
    monkeypatch.setattr(names, "_MERGED_ROWS", 2)
    monkeypatch.setattr(names, "_BLOCK_ROWS", 4)
    whole = opened(scattered)
    rows = key_order(whole)
    assert rows.tolist() == sorted(whole.rows, key=whole.key) != whole.rows.tolist()
    assert list(Names(whole, "keys", rows)) == [whole.key(row) for row in rows]
    assert list(Names(whole, "ids", rows)[::-2]) == [whole.id(row) for row in rows[::-2]]


def test_a_leased_version_travels_without_its_manifest_and_is_refused_in_another_store(
    scattered, tmp_path, monkeypatch
):
    monkeypatch.setattr(snapshots, "_SENT_SHARDS", 0)
    with Job("export", copy := shutil.copytree(scattered, tmp_path / "copy")) as job:
        sent = pickle.dumps(snapshot := job.read())
        assert snapshot.manifest.shards[0].name.encode() not in sent
        assert pickle.loads(sent).manifest == snapshot.manifest
    max(copy.glob("manifests/*")).unlink()
    with pytest.raises(rm.StoreError, match="sees another store"):
        pickle.loads(sent)


def test_a_part_is_read_back_from_the_store_and_goes_with_its_run(anywhere):
    Store(anywhere).prepare()
    ours, theirs = (Scratch(Store(anywhere), Run(Store(anywhere), "export").id) for _ in range(2))
    with mmap.mmap(-1, 5) as data:
        data[:] = b"hello"
        part, other = pickle.loads(pickle.dumps(ours.put(data))), theirs.put(b"other")
    assert (part.is_shared, part.read(), part.map().tobytes()) == (True, b"hello", b"hello")
    ours.clear()
    assert [f"parts/{name}" for name in ours.place.files.names("parts")] == [other.file.name]


def test_a_part_that_cannot_be_written_carries_its_bytes(tmp_path):
    part = Scratch(tmp_path / "absent", "run").put(b"hello")
    assert (part.is_shared, part.read(), part.map().tobytes()) == (False, b"hello", b"hello")


def test_an_export_in_pieces_takes_its_types_and_its_spellings_from_the_whole_store(
    scattered, tmp_path, inline, monkeypatch
):
    monkeypatch.setattr(sys.modules[rm.export.__module__], "_PART_IMAGES", 2)
    for where, expected in [(None, {*zip(SIZES, TONES, strict=True)}), ("tone=Red", {("7", "Red")})]:
        rm.export(scattered, tmp_path / "a.csv", where=where)
        rows = list(csv.DictReader((text := (tmp_path / "a.csv").read_text()).splitlines()))
        assert {(row["size"], row["tone"]) for row in rows} == expected
        assert '"7","Red"' in text


@pytest.mark.parametrize("writable", [True, False])
def test_the_workers_give_the_answers_that_the_jobs_process_gives(scattered, client, tmp_path, monkeypatch, writable):
    (tmp_path / "apart.csv").write_text("first,second\nb/01.png,22\n")

    def answers(**options):
        report = rm.evaluate(scattered, "attribute:tone", where="size!=7", gallery=["04", "05", "07"], **options)
        folders = rm.evaluate(scattered, "folder", threshold="dynamic", **options)
        copies = rm.duplicates(scattered, edits=True, distinct=tmp_path / "apart.csv", where="bytes>0", **options)
        rm.neighbours(scattered, tmp_path / "n.csv", where="tone=Red,blue", same="tone", **options)
        return [it.json() | {"seconds": 0} for it in (report, folders, copies)], (tmp_path / "n.csv").read_text()

    with mock.patch.multiple(workers, guarded=_unguarded, start_children=lambda *_: None):
        with in_this_thread():
            expected = answers(progress=False)
        monkeypatch.setattr(core, "FEW_IMAGES", 0)
        monkeypatch.setattr(snapshots, "_SENT_SHARDS", 0)
        monkeypatch.setattr(scoring, "_SORTED_PAIRS", 1)
        monkeypatch.setattr(proposing, "_FEW_KEYPOINTS", 0)
        if not writable:
            monkeypatch.setattr(Run, "begin", mock.Mock(side_effect=rm.StoreError("it is read-only")))
        assert answers(client=client, progress=False) == expected
    assert (bool(expected[0][2]["edits"]), expected[0][2]["unknown_pairs"]) == (True, 0)
    assert not list(scattered.glob("parts/*"))
