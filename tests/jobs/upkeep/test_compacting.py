"""Compaction, the grace period, leases and records."""

import contextlib
import itertools
import json
import shutil
import subprocess
import time
from unittest import mock

import pytest

import regionmatch as rm
from regionmatch.index.store import runs
from regionmatch.index.store.backends.disk import Disk
from regionmatch.index.store.manifest import EXPIRED
from regionmatch.index.store.store import Store
from regionmatch.jobs.core import publishing as publish, sweeping as sweep
from regionmatch.jobs.core.job import Job
from tests.support.steps import die_at, once, stepping
from tests.support.world import age, album, contents, picture, put, tree

pytestmark = pytest.mark.usefixtures("inline")


def shards(store):
    return len(Store(store).files.names("shards"))


def grow(photos, store, count):
    for seed in range(10, 10 + count):
        rm.build(album(photos, [seed]), store)


def test_a_compaction_merges_shards_and_keeps_the_answers(photos, anywhere):
    grow(photos, anywhere, 2)
    (photos / "0.png").unlink()
    rm.build(photos, anywhere)
    before, report = contents(anywhere), rm.compact(anywhere)
    assert (report.shards_before, report.shards, report.deleted_files, shards(anywhere)) == (3, 1, 0, 4)
    assert Store(anywhere).latest().shards[0].rows == 5
    assert rm.compact(anywhere, grace_days=0).version == report.version
    assert (shards(anywhere), contents(anywhere)) == (1, before)


def test_index_merges_by_itself_when_small_shards_are_many(photos, store, monkeypatch):
    monkeypatch.setattr(publish, "_MANY_SMALL", 3)
    grow(photos, store, 2)
    assert rm.status(store).shards == 3
    assert (rm.build(album(photos, [9]), store).version, rm.status(store).shards) == (3, 1)


def test_night_after_night_files_go_seven_days_after_they_were_replaced(photos, store):
    for night in range(12):
        rm.build(put(photos, {f"{n}.png": 4 * night + n for n in range(4)}), store)
        assert shards(store) == min(night + 1, 8)
        age(store, 1.01)
    manifests = sorted(tree(store / "manifests").items())
    assert [data == EXPIRED for _, data in manifests] == [True] * 4 + [False] * 8


def test_a_late_run_cannot_publish_a_number_that_has_expired(photos, anywhere):
    rm.build(photos, anywhere)
    first = Store(anywhere).latest()
    grow(photos, anywhere, 1)
    rm.compact(anywhere, grace_days=0)
    assert not Store(anywhere).publish(first)


def test_what_a_killed_run_left_goes_after_the_grace_period(photos, store):
    rm.build(photos, store)
    wanted = set(tree(store, but=["runs"]))
    die_at(7, lambda: rm.build(album(photos, range(10, 18)), store))
    assert shards(store) == 3
    (store / "shards/20200101T000000000000-abcdef-index_0123456789ab/keys").mkdir(parents=True)
    (store / "manifests/.partial-0").touch()
    age(store, 6.9)
    rm.compact(store)
    assert shards(store) == 4
    age(store, 0.2)
    rm.compact(store)
    assert (shards(store), set(tree(store, but=["runs"]))) == (1, wanted)


def test_a_live_run_holds_its_version_and_a_silent_one_does_not(photos, store, monkeypatch):
    monkeypatch.setattr(runs, "HEARTBEAT_SECONDS", 1000)
    grow(photos, store, 1)
    with Job("evaluate", store) as reader:
        held = reader.read()
        rm.compact(store, grace_days=0)
        assert len(held.keys()) == 5
        age(store, 1)
        rm.compact(store, grace_days=0)
        assert shards(store) == 1


def test_a_run_that_has_just_failed_keeps_its_shards_through_a_compaction(photos, store):
    rm.build(photos, store)
    with stepping(once("publish", mock.Mock(side_effect=KeyboardInterrupt))), pytest.raises(KeyboardInterrupt):
        rm.build(album(photos, [9]), store)
    rm.compact(store, grace_days=0)
    assert rm.build(photos, store).encoded == 0


def test_a_run_whose_lease_has_lapsed_publishes_nothing(photos, store, monkeypatch):
    now = time.time
    with (
        stepping(once("write", lambda: monkeypatch.setattr(time, "time", lambda: now() + runs.LEASE_SECONDS))),
        pytest.raises(rm.StoreError, match="lost its lease"),
    ):
        rm.build(photos, store)
    assert rm.status(store).version == 0
    assert rm.build(photos, store).encoded == 0


@pytest.mark.parametrize("left", [b"", EXPIRED])
def test_nothing_is_deleted_while_the_newest_manifest_says_nothing(photos, store, left):
    rm.build(photos, store)
    (store / "manifests/00000001.json").write_bytes(left)
    age(store, 30)
    with Job("compact", store) as job:
        job.write()
        assert sweep.sweep(job, 0) == []


def test_a_sweep_overtaken_between_any_two_of_its_reads_deletes_nothing_needed(photos, store, monkeypatch):
    grow(photos, store, 1)
    for number in range(10):
        step = once(number, lambda: (rm.build(album(photos, [number + 20]), store), rm.compact(store, grace_days=0)))  # noqa: B023
        with Job("compact", store) as job:
            job.write()
            files = job.store.files
            for verb in "walk", "names", "read":
                call = getattr(files, verb)
                monkeypatch.setattr(files, verb, lambda name, c=call, s=step: ("/" in name or s("", name), c(name))[1])
            sweep.sweep(job, 0)
        assert rm.verify(store).damaged == []
    assert rm.status(store).images >= 11


def test_an_open_collection_answers_through_a_run_and_a_compaction(photos, anywhere, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_CACHE_GB", "0")
    grow(photos, anywhere, 1)
    expected = list(rm.open(anywhere).search(picture(0), k=5))
    untouched, busy, following = rm.open(anywhere), rm.open(anywhere), rm.open(anywhere, refresh=0)

    def ask(verb, name):
        assert list(busy.search(picture(0), k=5)) == expected
        assert following.search(picture(1), k=1)[0].distance == 0

    with stepping(ask):
        rm.build(put(photos, {"0.png": 9}), anywhere)
        rm.compact(anywhere, grace_days=0)
    assert (shards(anywhere), following.version) == (1, 3)
    assert list(untouched.search(picture(0), k=5)) == expected
    assert len(untouched.similar(photos / "0.png")) == 4


def test_a_store_works_after_being_copied(photos, store, tmp_path, upload):
    grow(photos, store, 1)
    before = contents(store)
    copies = [shutil.copytree(store, tmp_path / "copy", copy_function=shutil.copyfile), upload(tree(store))]
    shutil.rmtree(store)
    for copy in copies:
        assert (contents(copy), rm.build(photos, copy).version, rm.verify(copy).damaged) == (before, 1, [])
        rm.compact(copy, grace_days=0)
        assert (contents(copy), shards(copy)) == (before, 1)


def test_a_write_protected_store_serves_the_jobs_that_only_read(photos, store, tmp_path, mount):
    rm.build(photos, store)
    mount(view := tmp_path / "view", bind=store)
    subprocess.run(["mount", "-o", "remount,ro,bind", view], check=True)
    assert (rm.verify(view).ok, rm.evaluate(view, labels="folder").images, contents(view)) == (True, 4, contents(store))
    assert rm.build(photos, view, dry_run=True).unchanged == 4
    with pytest.raises(rm.StoreError, match="Read-only"):
        rm.build(photos, view)
    following = rm.open(view, refresh=0)
    gone, kept, *_ = sorted(photos.iterdir())
    gone.unlink()
    rm.build(photos, store)
    rm.compact(store)
    assert (following.search(kept, k=1)[0].key, len(following)) == (str(kept), 3)


def test_a_writer_that_may_not_delete_still_indexes(photos, store):
    with mock.patch.object(Disk, "delete", side_effect=rm.StoreError("denied")):
        assert rm.build(photos, store).images == 4


def test_a_run_has_a_record_while_it_runs_when_it_ends_and_when_it_fails(photos, store):
    seen = []
    with stepping(once("publish", lambda: seen.append(rm.status(store).last_run))):
        rm.build(photos, store)
    assert (seen[0]["state"], seen[0]["progress"]["stage"], seen[0]["finished"]) == ("running", "publishing", None)
    done = rm.status(store).last_run
    assert (done["id"], done["state"], done["published"], done["result"]["added"]) == (seen[0]["id"], "done", 1, 4)
    with pytest.raises(rm.SourceError) as fault:
        rm.build(photos / "nowhere", store)
    assert {"state": "failed", "error": str(fault.value)}.items() <= rm.status(store).last_run.items()


@pytest.mark.parametrize(("silence", "state"), [(1, "running"), (100, "dead")])
def test_a_run_on_another_machine_is_dead_once_it_is_silent(photos, store, silence, state):
    rm.build(photos, store)
    [path] = (store / "runs").iterdir()
    news = {"state": "running", "machine": "another", "updated": runs.timestamp(time.time() - silence)}
    path.write_text(json.dumps(json.loads(path.read_bytes()) | news))
    assert rm.status(store).last_run["state"] == state


@pytest.mark.parametrize("spoilt", [b"", b"[]", b'{"state": "running"}', b"\xff"])
def test_a_spoilt_record_stops_nothing(photos, store, spoilt):
    rm.build(photos, store)
    next((store / "runs").iterdir()).write_bytes(spoilt)
    assert (rm.status(store).last_run, rm.verify(store).ok, rm.compact(store).images) == (None, True, 4)


def test_only_the_newest_records_of_each_job_are_kept(photos, store, monkeypatch):
    monkeypatch.setattr(sweep, "RECORDS_KEPT", 3)
    rm.build(photos, store)
    rm.verify(store)
    for _ in range(4):
        rm.build(photos, store)
    assert [record["job"] for record in runs.read_runs(Store(store))] == ["index"] * 3 + ["verify"]


def test_a_run_frozen_past_its_lease_as_it_publishes_loses_no_file_to_a_sweep(photos, store, monkeypatch):
    monkeypatch.setattr(runs, "HEARTBEAT_SECONDS", 1000)
    rm.build(photos, store)
    with stepping(once("publish", lambda: (age(store, 30), rm.compact(store, grace_days=0)))):
        assert rm.build(album(photos, [9]), store).version == 2
    assert (rm.verify(store).damaged, rm.status(store).images) == ([], 5)


def fill_up(disk):
    with contextlib.suppress(OSError), open(disk / "ballast", "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


@pytest.fixture
def small_disk(tmp_path, mount):
    mount(disk := tmp_path / "disk")
    subprocess.run(["mount", "-o", "remount,size=2m", disk], check=True)
    return disk


def test_a_compaction_frees_files_on_a_disk_that_is_too_full_for_its_record(photos, small_disk):
    store = small_disk / "store"
    for night in range(3):
        rm.build(put(photos, {f"{n}.png": 4 * night + n for n in range(4)}), store)
    before = contents(store)
    fill_up(small_disk)
    report = rm.compact(store, grace_days=0)
    assert (report.deleted_files > 0, shards(store), contents(store), rm.verify(store).ok) == (True, 1, before, True)


def test_a_compaction_that_fills_the_disk_deletes_what_it_wrote(photos, small_disk, monkeypatch):
    grow(photos, store := small_disk / "store", 2)
    monkeypatch.setattr("regionmatch.jobs.core.copying.SHARD_ROWS", 3)
    writes = itertools.count()
    with (  # Each shard takes three writes.
        stepping(lambda verb, _: verb == "write" and next(writes) == 3 and fill_up(small_disk)),
        pytest.raises(rm.StoreError, match="free some space"),
    ):
        rm.compact(store)
    assert (len(list(store.glob("shards/*/finished.json"))), rm.verify(store).ok) == (3, True)


def test_a_compaction_with_no_room_for_its_prefilter_deletes_the_shards_that_it_merged(photos, store, monkeypatch):
    grow(photos, store, 2)
    before = sorted(store.glob("shards/*"))
    monkeypatch.setattr(publish, "with_prefilter", mock.Mock(side_effect=rm.StoreError("free some space")))
    with pytest.raises(rm.StoreError, match="free some space"):
        rm.compact(store)
    assert (sorted(store.glob("shards/*")), rm.verify(store).ok) == (before, True)
