"""The release's loop over `similar`, for `benchmarks.neighbours`. The release's own Python runs this file.

write ARRAYS.npz STORE: make a store in the release's format from the signatures in a file.
all ARRAYS.npz STORE:   print the seconds for each image, from a sample of them.
same ARRAYS.npz STORE:  the same, with each search kept `within` the keys of the image's group.
"""

import sys
import time
from functools import partial

import numpy as np

import regionmatch as rm

SAMPLE, GROUPED_SAMPLE = 1000, 150


def key_of(row: int) -> str:
    return f"/catalogue/{row:07}.jpg"


def write(arrays: dict[str, np.ndarray], store: str) -> None:
    from importlib import import_module

    rows, writer, manifest, entries, signatures, job, publishing = (
        import_module(f"regionmatch.{name}")  # These are the release's modules, whose names have changed since.
        for name in (
            *("index.store.rows", "index.store.writer", "index.store.manifest", "index.sources.entries"),
            *("index.signatures", "jobs.job", "jobs.publish"),
        )
    )
    count, profile = len(arrays["moments"]), rm.segment(np.zeros((8, 8, 3), np.uint8)).signature.profile
    whole = rows.Rows(
        entries.Entries([key_of(row) for row in range(count)], [""] * count, *np.zeros((3, count), np.int64)),
        ["/catalogue"] * count,
        *(np.zeros((count, width), np.uint8) for width in (16, 64)),
        arrays["moments"],
        signatures.Signatures(arrays["offsets"], arrays["regions"]),
    )
    with job.Job("index", store) as running:
        running.write()
        parts = map(whole.take, np.array_split(np.arange(count), -(-count // 32768)))
        shards = [writer.write_shard(running.store.files, running.run.id, profile, part) for part in parts]
        publishing.publish(running, lambda _: manifest.Manifest(profile.record(), shards=shards))


def time_loop(same: bool, arrays: dict[str, np.ndarray], store: str) -> None:
    """The lists of each group's keys are made beforehand, and nothing is written."""
    groups = arrays["groups"]
    sample = np.random.default_rng(0).choice(len(groups), GROUPED_SAMPLE if same else SAMPLE).tolist()
    lists = {group: list(map(key_of, np.flatnonzero(groups == group))) for group in set(groups[sample]) if same}
    with rm.open(store) as collection:
        collection.similar(key_of(0))
        start = time.perf_counter()
        for row in sample:
            collection.similar(key_of(row), within=lists.get(groups[row]))
        print((time.perf_counter() - start) / len(sample))


if __name__ == "__main__":
    tasks = {"write": write, "all": partial(time_loop, False), "same": partial(time_loop, True)}
    tasks[sys.argv[1]](dict(np.load(sys.argv[2])), sys.argv[3])
