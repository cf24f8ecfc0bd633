"""Tiny collections, what a store holds of them, and a stand-in for the cluster."""

import contextlib
import functools
import itertools
import os
import pickle
from pathlib import Path
from unittest import mock

import regionmatch as rm
from regionmatch.cluster.tasks import Cluster
from regionmatch.index.io import piles
from regionmatch.index.sources import blocks, steps
from regionmatch.index.store.snapshot import Snapshot
from regionmatch.index.store.store import Store
from regionmatch.jobs.core import shelves
from regionmatch.jobs.indexing import (
    crew,
    dealing,
    encoding,
    filling,
    matching,
    repeats,
    sections,
    tracing,
    vectors,
    writing,
)
from tests.support.making import photo, saved

_ticks = itertools.count(10**18, 10**9)


@functools.cache
def picture(seed):
    return saved(photo(24, 16, seed))


def put(folder, files):
    """Write {name: bytes, or the seed of a picture}, each with a modification time of its own."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture(content) if isinstance(content, int) else content)
        os.utime(path, ns=(next(_ticks),) * 2)
    return Path(folder)


def album(folder, seeds):
    return put(folder, {f"{seed}.png": seed for seed in seeds})


def counts(report):
    """The counts of a run that are not zero."""
    names = "added", "changed", "removed", "moved", "unchanged", "encoded"
    return {name: getattr(report, name) for name in names if getattr(report, name)}


def snapshot(store):
    return Snapshot(Store(store), Store(store).latest())


def ids(store):
    """Each image's id, or None, by its key."""
    held = snapshot(store)
    return {held.key(row): held.id(row) for row in held.rows}


def names(store, top):
    return sorted(key.removeprefix(f"{top}/") for key in ids(store))


def contents(store):
    """Every key in order, with its signature, and some exhaustive answers."""
    with rm.open(store, threads=1) as collection:
        signatures = [(key, collection.signature(key)) for key in collection.keys()]  # noqa: SIM118
        answers = collection.search_many([picture(0), picture(999)], k=100, exhaustive=True)
    stored = [(key, it.regions.tobytes(), it.extras["moments"].tobytes()) for key, it in signatures]
    return stored, [[(hit.key, hit.distance) for hit in hits] for hits in answers]


def tree(folder, but=()):
    """The bytes of each file below a folder, outside the top folders named in `but`."""
    files = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if name.split("/")[0] not in but}


def age(store, days):
    """Make it as if all that happened to a store on disk had happened earlier."""
    for path in Path(store).rglob("*"):
        os.utime(path, (path.stat().st_mtime - days * 86400,) * 2)


def _unguarded(job, work, count, seconds):
    return list(work(0, count))


def _sent(value):
    return pickle.loads(pickle.dumps(value))


@contextlib.contextmanager
def in_sections(keys, own=0):
    """Cut runs as if so many keys were a great many. The job's process lists and plans only up to `own` images."""
    with (
        mock.patch.multiple(crew, OWN_IMAGES=own, FEW_IMAGES=own, _SMALL_BYTES=400),
        mock.patch.multiple(blocks, BLOCK_IMAGES=keys, SAMPLE_EVERY=1),
        mock.patch.object(steps, "TASK_NAMES", keys),
        mock.patch.object(sections, "SECTION_KEYS", (keys, keys)),
        mock.patch.object(shelves, "_GROUP_IMAGES", 4 * keys),
        mock.patch.object(repeats, "TASK_MARKS", 4 * keys),
        mock.patch.object(tracing, "TASK_TRACES", keys),
        mock.patch.object(piles, "CHUNK", keys),
        mock.patch.object(dealing, "DEALT_ROWS", 2 * keys),
        mock.patch.object(matching, "_NAMES_AT_ONCE", 4 * keys),
        mock.patch.object(vectors, "OFFER_BYTES", keys),
    ):
        yield


@contextlib.contextmanager
def in_this_thread(shard_images=4):
    """Run the jobs' tasks one by one, with no Dask and no child. A build writes shards of up to `shard_images`."""
    with (
        mock.patch.multiple(
            Cluster, start=lambda _: None, threads=1, map=lambda _, work, tasks, *rest: ((t, work(t)) for t in tasks)
        ),
        mock.patch.object(encoding, "guarded", _unguarded),
        mock.patch.object(filling, "guarded", _unguarded),
        mock.patch.object(crew, "guarded", lambda job, work, *rest: _sent(_unguarded(job, _sent(work), *rest))),
        mock.patch.multiple(
            writing, start_children=lambda *_: None, SHARD_IMAGES=shard_images, FEWEST_IMAGES=shard_images
        ),
    ):
        yield
