"""Writers beside `index`, `compact`, tidying and sweeps."""

import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import pytest

import regionmatch as rm
from regionmatch.index.store import runs, store as stores
from regionmatch.index.store.backends import disk
from regionmatch.index.store.store import Store
from regionmatch.jobs.core.job import Job
from regionmatch.jobs.indexing import survey, update
from regionmatch.jobs.live import tidying
from tests.support.steps import Killed, once, stepping
from tests.support.uploading import saved_images, tidy_now, uploads_of
from tests.support.world import age, album, picture

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def uploads(tmp_path):
    return tmp_path / "new"


@pytest.fixture
def writer(photos, store, uploads):
    rm.build(photos, store)
    with rm.writer(store, uploads=uploads) as opened:
        yield opened


@contextmanager
def around(module, name, before=list, after=list):
    """Do something just before and just after the first call of a function."""
    real = getattr(module, name)

    def call(*arguments):
        setattr(module, name, real)
        before()
        result = real(*arguments)
        after()
        return result

    with mock.patch.object(module, name, call):
        yield


def unpublished(change):
    """Make a change whose writer dies once the folder has it."""
    with mock.patch.object(Store, "publish", side_effect=Killed), pytest.raises(Killed):
        change()


@pytest.mark.parametrize("when", ["listed", "encoded"])
def test_a_removed_upload_does_not_come_back_from_a_stale_listing(photos, store, uploads, writer, when):
    def add():
        writer.add(picture(10), "gone")

    hook = around(survey, "_list", after=lambda: writer.remove("gone"))
    if when == "encoded":
        hook = stepping(once("publish", lambda: writer.remove("gone")))
    with around(update, "take_survey", before=add), hook:
        report = rm.build([album(photos, [9]), uploads], store)
    assert (report.failed, report.images, uploads_of(store)) == ([], 5, {})


def test_removing_every_upload_during_a_run_does_not_stop_it(store, uploads, writer):
    writer.add(picture(10), "a")
    with around(update, "take_survey", before=lambda: writer.remove("a")):
        assert rm.build(uploads, store).images == 4


def test_the_next_run_finishes_what_a_killed_writer_began(store, uploads, writer):
    writer.add(picture(10), "removed")
    writer.add(picture(11), "replaced")
    unpublished(lambda: writer.remove("removed"))
    unpublished(lambda: writer.add(picture(12), "replaced"))
    unpublished(lambda: writer.add(picture(13), "withdrawn"))
    assert uploads_of(store) == {"removed": (picture(10), {}), "replaced": (picture(11), {})}
    writer.remove("withdrawn")
    rm.build(uploads, store)
    assert (uploads_of(store), len(saved_images(uploads))) == ({"replaced": (picture(12), {})}, 3)

    (uploads / "regionmatch-uploads/images/mine.png").write_bytes(picture(1))
    age(uploads, 2)
    with mock.patch.object(tidying, "DUE_ROWS", 1):
        writer.add(picture(14), "new")
        writer.close()
    assert (len(uploads_of(store)), len(saved_images(uploads))) == (2, 3)


def test_long_jobs_finish_while_a_writer_never_pauses(photos, store, uploads, writer):
    stop, started, model = threading.Event(), threading.Event(), {}

    def write():
        for number in itertools.count():
            writer.add(picture(number % 7), str(number % 5))
            model[str(number % 5)] = picture(number % 7), {}
            started.set()
            if stop.is_set():
                return

    def lose_unless_asked(verb, name):
        if verb == "publish" and not (store / "turn.txt").exists():
            started.clear()
            started.wait()

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            with stepping(lose_unless_asked), mock.patch.object(update, "take_survey", wraps=update.take_survey) as spy:
                assert (rm.build([album(photos, [9]), uploads], store).failed, spy.call_count) == ([], 1)
                rm.compact(store, grace_days=0)
        finally:
            stop.set()
    writing.result()
    assert (uploads_of(store), len(rm.open(store)), rm.verify(store).ok) == (model, 5 + len(model), True)
    assert sum(not shard.pack for shard in Store(store).latest().shards) == 1


def test_a_turn_that_a_killed_job_left_is_given_up(store, writer, monkeypatch):
    monkeypatch.setattr("regionmatch.index.store.turns._SECONDS", (0.01, 0.02))
    (store / "turn.txt").write_text("1000 dead\n")
    assert (writer.add(picture(10), "a").version, (store / "turn.txt").exists()) == (2, False)


def test_writers_versions_are_swept_after_minutes_but_for_those_in_use(store, writer, monkeypatch):
    def versions():
        return sorted(int(path.stem) for path in (store / "manifests").iterdir())

    monkeypatch.setattr(runs, "HEARTBEAT_SECONDS", 1000)
    for seed in 10, 11:
        writer.add(picture(seed), str(seed), attributes={"seed": seed})
    opened = rm.open(store)
    with Job("evaluate", store) as reader:
        held = reader.read()
        writer.add(picture(12), "12")
        tidy_now(store)
        assert (versions(), len(list(store.glob("packs/*")))) == ([1, 2, 3, 4, 5], 4)
        age(store, 0.01)
        reader.run.save()
        writer.remove("12")
        tidy_now(store)
        assert (versions(), sorted(list(held.texts("ids"))[4:])) == ([1, 3, 4, 5, 6, 7], ["10", "11"])
    age(store, 0.01)
    tidy_now(store)
    assert (versions(), len(list(store.glob("packs/*"))), rm.verify(store).ok) == ([1, 7, 8], 1, True)
    assert len(list(store.glob("runs/*tidy*"))) == 1
    assert uploads_of(store, opened) == uploads_of(store)


def test_a_number_that_a_sweep_has_freed_is_not_taken_for_the_newest(photos, anywhere):
    rm.build(photos, anywhere)
    with rm.writer(anywhere, uploads=f"{anywhere}-new") as other:

        def overtake():
            other.add(picture(10), "a")
            other.add(picture(11), "b")
            rm.compact(anywhere, grace_days=0)

        with stepping(once("publish", overtake)), rm.writer(anywhere, uploads=f"{anywhere}-new") as late:
            assert late.add(picture(12), "c").version == 5
    assert sorted(uploads_of(anywhere)) == ["a", "b", "c"]


def test_the_newest_version_is_found_without_listing_them_all(anywhere, monkeypatch):
    monkeypatch.setattr(stores, "_HINT_EVERY", 2)
    with rm.writer(anywhere, uploads=f"{anywhere}-new") as writer:
        for seed in range(3):
            writer.add(picture(seed), "a")
    with mock.patch.object((store := Store(anywhere)).files, "names", side_effect=AssertionError):
        assert store.version() == 3
    rm.compact(anywhere, grace_days=0)
    assert Store(anywhere).version() == 4


def test_a_new_version_maps_only_what_is_new(store, writer):
    collection = rm.open(store, refresh=0)
    writer.add(picture(10), "a")
    with mock.patch.object(disk, "map_file", wraps=disk.map_file) as spy:
        assert collection.search(picture(10))[0].id == "a"
    assert [call.args[0].split("/")[-2] for call in spy.call_args_list] == ["packs"]


def test_a_store_that_only_has_uploads_gets_a_prefilter_that_finds_the_newest(store, uploads, monkeypatch):
    monkeypatch.setattr(disk, "_sync", lambda *_: None)
    with rm.writer(store, uploads=uploads) as writer, ThreadPoolExecutor(64) as pool:
        list(pool.map(lambda seed: writer.add(picture(seed), seed), range(520)))
    with rm.writer(store, uploads=uploads) as writer:
        writer.add(picture(999), "last")
    manifest = Store(store).latest()
    assert (manifest.prefilter.recall >= 0.99, 0 < manifest.uncovered < 256, len(manifest.shards) < 6) == (True,) * 3
    found = rm.open(store).search_many([picture(seed) for seed in (0, 519, 999)], k=1, prefilter=True)
    assert [hit.id for [hit] in found] == ["0", "519", "last"]


def test_a_writer_follows_a_rebuilt_store_that_is_put_in_place(store, uploads, writer, tmp_path):
    writer.add(picture(10), "a")
    rm.build(uploads, tmp_path / "rebuilt")
    shutil.rmtree(store)
    with pytest.raises(rm.StoreError):
        writer.add(picture(11), "b")
    (tmp_path / "rebuilt").rename(store)
    assert writer.add(picture(11), "b").version == 2
    assert (sorted(uploads_of(store)), len(rm.open(store))) == (["a", "b"], 2)
