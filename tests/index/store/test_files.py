"""What a store asks of a disk or a bucket, and what it lays there."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

import regionmatch as rm
from regionmatch.index.store.store import Store
from tests.support.making import tar
from tests.support.world import album, contents, picture, snapshot, tree

pytestmark = pytest.mark.usefixtures("inline")


def test_everything_is_synced_before_what_names_it(photos, tmp_path, monkeypatch):
    store, events = tmp_path / "new/store", []

    def record(owner, name, call, event):
        monkeypatch.setattr(owner, name, lambda *given, **more: (call(*given, **more), events.append(event(*given)))[0])

    record(os, "fsync", os.fsync, lambda descriptor: ("sync", os.readlink(f"/proc/self/fd/{descriptor}")))
    record(os, "link", os.link, lambda temporary, path: ("link", path, temporary))
    record(os, "open", os.open, lambda path, flags, *_: ("write" if flags & os.O_CREAT else "read", path))
    rm.build(photos, store)

    def is_safe(path, moment):
        """Whether its bytes and each name on the way to it were synced after it was begun, and before a moment."""
        synced = {event[1] for event in events[events.index(("write", str(path))) : moment] if event[0] == "sync"}
        return {str(place) for place in (path, *path.parents) if place.is_relative_to(store)} <= synced

    [published] = (at for at, event in enumerate(events) if event[:2] == ("link", f"{store}/manifests/00000001.json"))
    [finished] = store.glob("shards/*/finished.json")
    arrays = [path for path in finished.parent.rglob("*") if path.is_file() and path != finished]
    assert len(arrays) == 35
    assert all(is_safe(path, events.index(("write", str(finished)))) for path in arrays)
    assert is_safe(finished, published)
    assert {("sync", str(place)) for place in (events[published][2], store.parent, tmp_path)} <= set(events[:published])
    assert ("sync", f"{store}/manifests") in events[published:]


def test_a_full_disk_fails_cleanly_wherever_it_fills(photos, tmp_path, mount):
    mount(small := tmp_path / "small")
    subprocess.run(["mount", "-o", "remount,size=1m", small], check=True)
    rm.build(photos, store := small / "store")
    before, reasons = contents(store), []
    album(photos, [9])
    for pages in range(0, 60, 2):
        (small / "filler").write_bytes(bytes((os.statvfs(small).f_bavail - pages) * 4096))
        try:
            rm.build(photos, store)
            break
        except rm.StoreError as error:
            reasons.append(str(error))
        finally:
            (small / "filler").unlink()
        assert (contents(store), rm.verify(store).damaged, list(store.rglob(".partial-*"))) == (before, [], [])
    assert len(reasons) > 8
    assert all("No space left on device; free some space" in reason for reason in reasons)
    assert (rm.status(store).images, rm.verify(store).damaged) == (5, [])


def test_of_many_writers_exactly_one_creates_a_file(anywhere):
    Store(anywhere).prepare()
    files = Store(anywhere).files
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: files.create("manifests/1", b"%d" % n), range(8)))
    assert (sum(won), files.read("manifests/1")) == (1, b"%d" % won.index(True))


def test_plain_zarr_reads_a_shard(photos, store):
    rm.build(photos, store)
    [shard] = snapshot(store).shards
    group = zarr.open(store / shard.entry.folder, mode="r")
    keys = [group.attrs["prefix"] + rest for rest in group["keys"][:].tobytes().decode().split("\0")[:-1]]
    assert keys == sorted(map(str, photos.iterdir()))
    for key, regions in zip(keys, np.split(group["regions"][:], group["offsets"][1:-1]), strict=True):
        assert np.array_equal(regions, rm.segment(key).signature.regions)
    assert group["files"][:, 0].tolist() == list(map(os.path.getsize, keys))


FORKING_SERVER = """
import os, re, signal, sys
import regionmatch as rm
from regionmatch.index.sources.listing import list_source
from regionmatch.index.store.store import Store

top = sys.argv[1]
collection = rm.open(f"{top}/store", refresh=0)
assert len(collection) == 4
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(100)
print("forked", flush=True)
input()
for key in f"{top}/p/100% é.png", f"{top}/p/0.tar/a.png":
    assert collection.search(key, k=1)[0].key == key
    assert collection.preview(key)
assert (collection.version, rm.status(f"{top}/store").last_run["state"]) == (2, "done")
assert len(list_source(f"{top}/p").entries.keys) == 6
assert rm.compact(f"{top}/store").version == 3
for fault, words in [
    (lambda: collection.search(f"{top}/p/gone.png"), "ReadError.*no such object"),
    (lambda: Store(f"{top}/store").manifest(9), "DamageError.*is missing"),
    (lambda: Store(f"{top}-not/store").manifest(1), "StoreError.*no such bucket"),
]:
    try:
        sys.exit(f"{fault()} is no error")
    except rm.Error as error:
        assert re.match(words, repr(error)), error
"""


def test_a_server_that_forks_follows_reads_and_writes_a_store_on_s3(photos, upload):
    top = upload({f"p/{name}": data for name, data in tree(photos).items()})
    rm.build(f"{top}/p", f"{top}/store")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", FORKING_SERVER, top], **pipes) as server:
        assert server.stdout.readline() == "forked\n", server.stderr.read()
        upload({"p/100% é.png": picture(8), "p/0.tar": tar({"a.png": picture(9)})})
        rm.build(f"{top}/p", f"{top}/store")
        errors = server.communicate("\n")[1]
    assert server.returncode == 0, errors
