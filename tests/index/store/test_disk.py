"""A store on disk, when other programs touch it, and on file systems other than Linux's own."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys

import pytest

import regionmatch as rm
from regionmatch.index.store.store import Store
from tests.support.hosts import Hosts, until
from tests.support.world import album, picture

pytestmark = pytest.mark.usefixtures("inline")


def test_published_files_are_read_only(photos, store):
    rm.build(photos, store)
    published = [path for path in store.rglob("*") if path.is_file() and path.parent.name != "runs"]
    assert len(published) > 20
    assert {path.stat().st_mode & 0o222 for path in published} == {0}


def test_a_backup_that_is_renamed_into_place_is_followed_by_an_open_collection(photos, store, tmp_path):
    rm.build(photos, store)
    subprocess.run(["cp", "-a", store, tmp_path / "backup"], check=True)
    rm.build(album(photos, [9]), store)
    with rm.open(store, refresh=0.01) as collection:
        assert len(collection.search(picture(0))) == 5
        restore = 'cp -a "$0" "$1.new" && mv "$1" "$1.old" && mv "$1.new" "$1"'
        subprocess.run(["sh", "-c", restore, tmp_path / "backup", store], check=True)
        shutil.rmtree(f"{store}.old")
        until(lambda: len(collection.search(picture(0))) == 4)


def test_a_bus_error_is_logged():
    script = "import os, regionmatch.cli as cli; cli.run = lambda _: os.kill(os.getpid(), {:d}); cli.main()"
    with Hosts() as hosts:
        command = "sh", "-c", 'ulimit -c 0; exec "$@"', "sh", sys.executable, "-c", script.format(signal.SIGBUS)
        assert "Bus error" in hosts.start(*command).ends(-signal.SIGBUS).log


@pytest.mark.parametrize("failure", [None, errno.ENOTSUP, errno.EIO])
def test_the_drives_cache_is_emptied_where_fsync_does_not_do_that(failure, store, monkeypatch):
    def control(descriptor, command):
        events.append((command, os.fstat(descriptor).st_ino))
        if failure:
            raise OSError(failure, os.strerror(failure))

    Store(store).prepare()
    files, events = Store(store).files, []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(("fsync", os.fstat(descriptor).st_ino)))
    if failure == errno.EIO:
        with pytest.raises(rm.StoreError, match="Input/output error"):
            files.write({"shards/a/1": b"1"})
        return
    files.write({"shards/a/1": b"1", "shards/a/2": b"2"})
    assert [command for command, _ in events] == ["fsync"] * 5 + [51]
    assert files.create("manifests/1", b"1")
    assert (51, (store / "manifests/1").stat().st_ino) in events
    assert events[-1] == (51, (store / "manifests").stat().st_ino)


def test_a_link_that_nfs_sent_twice_is_not_a_lost_race(store, monkeypatch):
    Store(store).prepare()
    link = os.link
    monkeypatch.setattr(os, "link", lambda *paths: [link(*paths), link(*paths)])
    assert [Store(store).files.create("manifests/1", b"1") for _ in range(2)] == [True, False]
