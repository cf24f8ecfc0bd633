"""Hashing files on the workers, for the sections that ask for it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from regionmatch.index.errors import Error
from regionmatch.index.sources import Entries, Keep, Parcel, Roots, read_many
from regionmatch.index.store import file_hash
from regionmatch.jobs.indexing.batches import Batch, Desk, Limits, images_in, packed
from regionmatch.jobs.indexing.crew import Crew

_LIMITS = Limits(16384, 4 << 30, 2048)

Hashed = Parcel[tuple[np.ndarray, np.ndarray]]
"""The places of some of a section's files, and their hashes. A hash is empty if its file cannot be read."""


def as_digests(hashes: np.ndarray) -> np.ndarray:
    """(n, 16) uint8 hashes as (n,) values that sort and compare."""
    return np.ascontiguousarray(hashes).view("S16").reshape(-1)


def to_hash(desk: Desk, section: int, entries: Entries, places: np.ndarray) -> list[Batch]:
    chosen = entries.take(places)
    return desk.batches(chosen, _LIMITS, lambda some: (places[some], chosen.take(some)), section)


def hash_files(roots: Roots, keep: Keep, task: list[Batch]) -> list[Hashed]:
    def hashes(entries: Entries) -> np.ndarray:
        return np.array([b"" if isinstance(it, Error) else file_hash(it) for it in read_many(entries, roots)], "S16")

    return [keep((places, hashes(entries))) for places, entries in (batch.open() for batch in task)]


def hash_all(crew: Crew, some: Sequence[Batch]) -> Mapping[int, list[Hashed]]:
    """The hashes of some batches, by section."""
    job, hashed = crew.job, defaultdict(list)
    if some:
        tasks, work = packed(some, job.cluster.threads, _LIMITS), partial(hash_files, job.roots, crew.keep)
        job.stage("hashing", images_in(some))
        for task, results in job.map(crew.apart(work), tasks, images_in):
            for batch, result in zip(task, results, strict=True):
                hashed[batch.section].append(result)
        job.stage("planning")
    return hashed


def with_hashes(hashes: np.ndarray, hashed: Sequence[Hashed]) -> np.ndarray:
    hashes = hashes.copy()
    for places, found in (parcel() for parcel in hashed):
        hashes[places] = found
    return hashes
