import multiprocessing
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import regionmatch as rm
from tests.support.world import album, in_this_thread, picture, tree


@pytest.fixture
def grow(tmp_path):
    """Make the store hold so many pictures, and give its folder."""

    def build(count):
        with in_this_thread():
            rm.build(album(tmp_path / "photos", range(count)), tmp_path / "store")
        return tmp_path / "store"

    return build


def test_only_a_collection_whose_refresh_is_due_moves_on(grow):
    store = grow(3)
    fixed, slow, quick = rm.open(store), rm.open(store, refresh=3600), rm.open(store, refresh=0)
    grow(9)
    with in_this_thread():
        rm.compact(store)
    assert [len(each.search(picture(0))) for each in (fixed, slow, quick)] == [3, 3, 9]


def test_following_writes_nothing(grow):
    collection = rm.open(store := grow(3), refresh=0)
    grow(5)
    before = tree(store), [path.stat().st_mtime_ns for path in store.rglob("*")]
    assert len(collection.search(picture(0), expand=True)) == 5
    assert (tree(store), [path.stat().st_mtime_ns for path in store.rglob("*")]) == before


def test_a_store_that_is_deleted_still_answers_and_is_followed_once_it_is_built_again(grow):
    collection = rm.open(store := grow(3), refresh=0)
    shutil.rmtree(store)
    assert len(collection.search(picture(0))) == 3
    grow(5)
    assert (collection.version, len(collection)) == (1, 5)


def test_threads_get_whole_versions_while_the_store_grows(grow):
    collection, done = rm.open(grow(1), refresh=0), threading.Event()

    def watch():
        seen = set()
        while True:
            last, hits = done.wait(0.002), collection.search(picture(0), 100)
            seen.add((hits.version, len(hits)))
            if last:
                return seen

    with ThreadPoolExecutor(3) as pool:
        watchers = [pool.submit(watch) for _ in range(3)]
        try:
            for count in range(2, 6):
                grow(count)
            while len(collection) < 5:  # Another thread may be in the middle of opening it.
                assert not any(watcher.done() for watcher in watchers)
                time.sleep(0.01)
        finally:
            done.set()
    for watcher in watchers:
        assert (5, 5) in watcher.result()
        assert all(version == count for version, count in watcher.result())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_follows_the_store(grow):
    collection = rm.open(grow(3), refresh=0, threads=2)
    collection.search_many([picture(0), picture(1)], expand=True)  # The parent has threads now.
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def serve():
        while theirs.recv():
            theirs.send([len(hits) for hits in collection.search_many([picture(0), picture(1)], expand=True)])

    with collection._follower._locks[os.getpid()]:  # As if another thread were looking for a version.
        worker = context.Process(target=serve, daemon=True)
        worker.start()
    try:
        for count in (3, 6):
            grow(count)
            ours.send(True)
            assert ours.poll(120)
            assert ours.recv() == [count, count]
    finally:
        worker.kill()
        worker.join()
