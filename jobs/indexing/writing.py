"""Writing a plan's images as shards, on the cluster: by copying a donor's row, or else by encoding."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.cluster import end_children, start_children
from regionmatch.index.errors import Error, ImageError, ReadError, SourceError
from regionmatch.index.images import decoder_versions
from regionmatch.index.io import is_web
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import number_setting
from regionmatch.index.sources import Entries, Listing, Roots, read_many
from regionmatch.index.store import FailureEntry, ShardEntry
from regionmatch.jobs.core import SHARD_ROWS, Job, Renaming, copy_rows
from regionmatch.jobs.indexing.encoding import Encoded, encode_files, encode_shard
from regionmatch.jobs.indexing.filling import fill_rows
from regionmatch.jobs.indexing.plan import Inventory, batches
from regionmatch.jobs.indexing.reuse import Donors

SHARD_IMAGES = 8192
SHARD_BYTES = 2 << 30
FEWEST_IMAGES = 128
_WATCHED_IMAGES = 20_000  # A local job of this size is worth Dask's dashboard.


class Written(NamedTuple):
    """New shards, how many of their images were decoded, and the images that are not in them."""

    shards: list[ShardEntry]
    encoded: int
    failures: list[FailureEntry]


def image_seconds() -> float:
    """How long one image may take before it counts as hung."""
    return number_setting("IMAGE_SECONDS", 120, "seconds", 0.1)


def _readable(entries: Entries, roots: Roots) -> bool:
    return any(not isinstance(data, Error) for data in read_many(entries, roots))


def _require_visible(source: str, entries: Entries, roots: Roots) -> None:
    if not _readable(entries, roots):
        raise SourceError(f"it cannot read the images of {source}; mount them there, or give it credentials")


def require_sources(job: Job, listings: Sequence[Listing]) -> None:
    """Have each worker of a remote cluster show, before its first task, that it can read the sources."""
    for listing in [] if job.cluster.local else listings[:16]:
        count = len(listing.entries.keys)
        sample = listing.entries.take(np.arange(0, count, count // 3 + 1))
        sample = sample.take(~sample.web)  # A URL that fails is no fault of the worker's.
        if _readable(sample, job.roots):
            job.cluster.checks.append(partial(_require_visible, listing.location, sample, job.roots))


def warm_up(job: Job, profile: Profile, count: int) -> None:
    """Start up to `count` encoding processes of a local cluster, so that they get ready in the background."""
    job.cluster.at_exit(end_children, job.run.id)
    if job.cluster.local:
        start_children(job.run.id, min(count, job.cluster.workers), partial(encode_files, profile, (), Entries.of([])))


def prepare_encoders(job: Job, profile: Profile, images: Inventory) -> None:
    """Get a cluster ready for as much work as encoding these images would be."""
    work = float(np.maximum(images.entries.sizes / (SHARD_BYTES / SHARD_IMAGES), 1).sum())
    work *= profile.cost
    warm_up(job, profile, int(np.ceil(work / FEWEST_IMAGES)))
    job.cluster.want_dashboard |= job.cluster.local and work > _WATCHED_IMAGES


def _keys(images: Inventory) -> list[str]:
    return images.entries.keys


def _encode(job: Job, profile: Profile, images: Inventory) -> Written:
    work = partial(encode_shard, job.store, job.run.id, profile, job.roots, image_seconds())
    suspects: list[Inventory] = []

    def split(batch: Inventory) -> list[Inventory]:
        if batch.number == 1:
            suspects.append(batch)
            return []
        return [batch.take(part) for part in np.array_split(np.arange(batch.number), min(8, batch.number))]

    smaller = round(profile.cost**0.5)  # A slow profile gets smaller tasks, but not so small that shards abound.
    most, fewest = max(1, SHARD_IMAGES // smaller), max(1, FEWEST_IMAGES // smaller)
    groups = batches(images.entries.sizes, job.cluster.threads, most, SHARD_BYTES, fewest)
    job.cluster.start()
    job.stage("encoding", images.number)
    done = list(job.map(work, map(images.take, groups), lambda batch: batch.number, split, _keys))
    for image in suspects:  # Dask blames every task that a dead worker held, so each is tried once more, alone.
        killer = image, Encoded(None, {0: ReadError("killed every worker that tried it, perhaps for want of memory")})
        done += list(job.map(work, [image], lambda _: 1, lambda _: [], _keys)) or [killer]

    failures, decoders = [], decoder_versions()
    for batch, (_, errors) in done:
        for at, error in errors.items():
            key, size, stamp = batch.entries.keys[at], batch.entries.sizes[at], batch.entries.stamps[at]
            changed = int(batch.entries.identities[at, 2])
            final = decoders if isinstance(error, ImageError) and not is_web(key) else ""
            failures.append(FailureEntry(key, str(error), batch.sources[at], int(size), int(stamp), final, changed))
    return Written([shard for _, (shard, _) in done if shard], images.number - len(failures), failures)


def write_images(job: Job, profile: Profile, images: Inventory, donors: Donors) -> Written:
    """Write images as new shards. An image is encoded if it has no donor, or if its donor's row cannot be used."""
    shards, fresh = [], np.ones(images.number, bool)
    fill = partial(fill_rows, job.run.id, profile, job.roots, image_seconds())
    for which, how, most in (~donors.unfilled, None, SHARD_ROWS), (donors.unfilled, fill, SHARD_IMAGES):
        known = np.flatnonzero(which & (donors.rows >= 0))
        entries, sources, _, supplied = images.take(known)
        made, copied = copy_rows(
            job, donors.shards, donors.rows[known], Renaming(entries, sources), how, most, supplied
        )
        shards += made
        fresh[known[copied]] = False
    written = _encode(job, profile, images.take(fresh)) if fresh.any() else Written([], 0, [])
    return written._replace(shards=sorted(shards + written.shards, key=lambda shard: shard.prefix))
