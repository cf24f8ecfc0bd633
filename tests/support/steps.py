"""Stopping a job, or letting another in, at each step at which it writes, publishes or deletes."""

import contextlib
import itertools
import shutil
import threading
from unittest import mock

import xxhash

import regionmatch as rm
from regionmatch.index.sources.rules import MARKER
from regionmatch.index.store import store as stores
from regionmatch.index.store.backends.choice import open_files
from regionmatch.jobs.core import sweeping as sweep
from tests.support.world import album, contents, put


class Killed(BaseException):
    pass


class Stepped:
    """A store's files, calling `step(verb, name)` before each change and in the middle of those of many files."""

    def __init__(self, location, step):
        self._files, self._step = open_files(location), step

    def __getattr__(self, name):
        return getattr(self._files, name)

    def write(self, files):
        items = list(files.items())
        for part in filter(None, (items[: len(items) // 2], items[len(items) // 2 :])):
            self._step("write", part[0][0])
            self._files.write(dict(part))

    def delete(self, names):
        half = max(1, len(names) // 2)
        for part in filter(None, (names[:1], names[1:half], names[half:])):
            self._step("delete", part[0])
            self._files.delete(part)

    def create(self, name, data):
        self._step("create" if name == MARKER else "publish", name)
        return self._files.create(name, data)

    def replace(self, name, data):
        if threading.current_thread().name != "regionmatch-lease":  # Its beats come at any time.
            self._step("replace", name)
        self._files.replace(name, data)


def stepping(step):
    """A context whose jobs call `step`."""
    return mock.patch.object(stores, "open_files", lambda location: Stepped(location, step))


def once(when, action):
    """A step that runs `action`, unwatched, the first time that `when` is the step's number or its verb."""
    numbers, done = itertools.count(), []

    def step(verb, name):
        if when in (next(numbers), verb) and not done:
            done.append(name)
            with stepping(lambda *_: None):
                action()

    return step


def die_at(number, job):
    """Run a job that changes nothing from that step on, as if it were killed."""
    numbers = itertools.count()

    def step(verb, name):
        if next(numbers) >= number:
            raise Killed

    with stepping(step), contextlib.suppress(Killed):
        job()


def steps_of(job):
    verbs = []
    with stepping(lambda verb, name: verbs.append(verb)):
        job()
    return verbs


def no_grace():
    assert rm.compact  # Loaded under the patch, it would keep a default of no grace.
    return mock.patch.object(sweep, "GRACE_DAYS", 0)


class Scene:
    """A store with a history, whose source has since had an image added, changed, moved and deleted."""

    def __init__(self, folder, held=4, new=4):
        self.photos, self.others = album(folder / "photos", range(held)), album(folder / "others", [2000])
        self.store = folder / "template"
        rm.build(self.photos, self.store, progress=False)
        (self.photos / "0.png").unlink()
        rm.build(album(self.photos, [held]), self.store, progress=False)
        (self.photos / "1.png").unlink()
        (self.photos / "2.png").rename(self.photos / "moved.png")
        album(put(self.photos, {"3.png": 3000}), range(3001, 3001 + new))
        rm.build([self.photos, self.others], folder / "fresh", progress=False)
        self.fresh = contents(folder / "fresh")

    def copy_to(self, location):
        if not str(location).startswith("s3://"):
            return shutil.copytree(self.store, location)
        paths = (path for path in self.store.rglob("*") if path.is_file())
        open_files(location).write({str(path.relative_to(self.store)): path.read_bytes() for path in paths})
        return location

    def command(self, name, store):
        """A job as a function of nothing. Under `no_grace`, both delete what they replace."""
        if name == "index":
            return lambda: rm.build(self.photos, store, workers=1, progress=False)
        return lambda: rm.compact(store, grace_days=0, workers=1, progress=False)

    def undone(self, store):
        """How many of the photos are in no finished shard, from the store's bare files."""
        files = open_files(str(store))
        records = (file.name for file in files.walk("shards") if file.name.endswith("/finished.json") and file.size)
        hashes = b""
        for record in records:
            with contextlib.suppress(rm.DamageError):  # S3 deletes a shard's files in any order.
                hashes += files.read(record.replace("finished.json", "hashes/c.0.0"))
        return sum(xxhash.xxh3_128_digest(path.read_bytes()) not in hashes for path in self.photos.iterdir())

    def check(self, store, undone):
        """The store is sound, the next run decodes only the undone photos, and then all is as in a fresh build."""
        assert rm.verify(store, progress=False).damaged == []
        assert rm.build(self.photos, store, progress=False).encoded == undone
        rm.build(self.others, store, progress=False)
        assert contents(store) == self.fresh
