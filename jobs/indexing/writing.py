"""Writing a plan's images as shards, on the cluster: by copying a donor's row, or else by encoding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.cluster import end_children, start_children
from regionmatch.index.errors import Error, ImageError, ReadError, SourceError
from regionmatch.index.images import decoder_versions
from regionmatch.index.io import Cells, is_web
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import cores, number_setting
from regionmatch.index.sources import Entries, Held, Roots, SplitListing, read_many
from regionmatch.index.store import FailureEntry, Rows, ShardEntry
from regionmatch.jobs.core import SHARD_ROWS, Job, Renaming, Shelf, Supplied, copy_shard, firsts_of
from regionmatch.jobs.indexing.batches import Batch, Desk, Limits, images_in, packed, urls_in
from regionmatch.jobs.indexing.crew import Crew
from regionmatch.jobs.indexing.encoding import Encoded, encode_files, encode_shard
from regionmatch.jobs.indexing.filling import fill_rows
from regionmatch.jobs.indexing.plan import Inventory

Fill = Callable[[Rows, Entries], tuple[Rows, np.ndarray]]

SHARD_IMAGES = 8192
SHARD_BYTES = 2 << 30
FEWEST_IMAGES = 128
_WATCHED_IMAGES = 200_000  # A local job of this size is worth the second that it takes to start a dashboard.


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


def require_sources(job: Job, listings: Sequence[SplitListing]) -> None:
    """Have each worker of a remote cluster show, before its first task, that it can read the sources."""
    for listing, blocks in [] if job.cluster.local else [it for it in listings if it.blocks][:16]:
        entries = Entries.join([block.entries() for block in blocks[:: len(blocks) // 2 + 1]])
        sample = entries.take(np.arange(0, len(entries.keys), len(entries.keys) // 3 + 1))
        sample = sample.take(~sample.web)  # A URL that fails is no fault of the worker's.
        if _readable(sample, job.roots):
            job.cluster.checks.append(partial(_require_visible, listing.location, sample, job.roots))


def _start_encoders(job: Job, profile: Profile, count: int) -> None:
    """Start up to `count` encoding processes of a local cluster, so that they get ready in the background."""
    job.cluster.at_exit(end_children, job.run.id)
    if job.cluster.local:
        start_children(job.run.id, min(count, job.cluster.workers), partial(encode_files, profile, (), Entries.of([])))


def warm_up(job: Job, profile: Profile, count: int) -> None:
    """Start some before the sources are listed, but leave a core to the job's process: they would only wait for it."""
    _start_encoders(job, profile, min(count, cores() - 1))


def work_of(entries: Entries) -> float:
    """How many small images would take as long to encode."""
    return float(np.maximum(entries.sizes / (SHARD_BYTES / SHARD_IMAGES), 1).sum())


def prepare_encoders(job: Job, profile: Profile, work: float) -> None:
    """Get a cluster ready for so much work."""
    _start_encoders(job, profile, int(np.ceil(work * profile.cost / FEWEST_IMAGES)))
    job.cluster.want_dashboard |= job.cluster.local and work * profile.cost > _WATCHED_IMAGES


class Sizes(NamedTuple):
    """The limits of each kind of task."""

    encoding: Limits
    copying: Limits
    filling: Limits

    @classmethod
    def of(cls, profile: Profile) -> Sizes:
        smaller = round(profile.cost**0.5)  # A slow profile gets smaller tasks, but not so small that shards abound.
        encoding = Limits(max(1, SHARD_IMAGES // smaller), SHARD_BYTES, max(1, FEWEST_IMAGES // smaller))
        return cls(encoding, Limits(SHARD_ROWS, np.inf, SHARD_ROWS), Limits(SHARD_IMAGES, np.inf, SHARD_IMAGES))


class Orders(NamedTuple):
    """A section's images to encode, to copy from donors, and to copy and fill in.

    A batch to encode holds an inventory, and the others also each image's row to copy.
    """

    encode: list[Batch]
    copy: list[Batch]
    fill: list[Batch]


def _to_encode(desk: Desk, limits: Limits, images: Inventory) -> list[Batch]:
    return desk.batches(images.entries, limits, images.take)


def to_copy(desk: Desk, limits: Limits, starts: list[int], images: Inventory, rows: np.ndarray) -> list[Batch]:
    """Batches in the order of the rows, so that each reads few shards. `starts` has those shards' first rows."""
    order = np.argsort(rows, kind="stable")
    images, rows = images.take(order), rows[order]
    contents, shards = (lambda at: (images.take(at), rows[at])), lambda at: firsts_of(starts, rows[at])
    return desk.batches(images.entries, limits, contents, shards=shards)


def to_write(
    desk: Desk,
    sizes: Sizes,
    starts: list[int],
    images: Inventory,
    places: np.ndarray,
    donors: np.ndarray,
    unfilled: np.ndarray,
) -> Orders:
    """The orders for the images at some places, given the donor of each."""
    fresh, copied = places[donors < 0], (donors >= 0) & ~unfilled
    return Orders(
        _to_encode(desk, sizes.encoding, images if len(fresh) == images.number else images.take(fresh)),
        to_copy(desk, sizes.copying, starts, images.take(places[copied]), donors[copied]),
        to_copy(desk, sizes.filling, starts, images.take(places[unfilled]), donors[unfilled]),
    )


def _joined(parts: Sequence[Inventory]) -> Inventory:
    """The images of some batches, with what is supplied to them."""
    if len(parts) == 1:
        return parts[0]
    given = [(part.supplied, Cells.absent(part.number)) for part in parts if part.supplied]
    names = dict.fromkeys(name for it, _ in given for name in it.attributes)
    attributes = {name: Cells.join([it.attributes.get(name, absent) for it, absent in given]) for name in names}
    columns = {name: np.concatenate([it.columns[name] for it, _ in given]) for name in given[0][0].columns}
    return Inventory.join(parts)._replace(supplied=Supplied(attributes, columns))


def _failures(images: Inventory, errors: dict[int, Error], decoders: str) -> list[FailureEntry]:
    failures, entries = [], images.entries
    for at, error in errors.items():
        key, size, stamp, changed = entries.keys[at], entries.sizes[at], entries.stamps[at], entries.identities[at, 2]
        final = decoders if isinstance(error, ImageError) and not is_web(key) else ""
        failures.append(FailureEntry(key, str(error), images.sources[at], int(size), int(stamp), final, int(changed)))
    return failures


def _encode_batches(
    encode: Callable[[Inventory], Encoded], decoders: str, task: list[Batch]
) -> tuple[ShardEntry | None, list[FailureEntry]]:
    shard, errors = encode(images := _joined([batch.open() for batch in task]))
    return shard, _failures(images, errors, decoders)


def _encode(job: Job, profile: Profile, limits: Limits, batches: list[Batch]) -> Written:
    encode = partial(encode_shard, job.store, job.run.id, profile, job.roots, image_seconds())
    work, suspects = partial(_encode_batches, encode, decoder_versions()), list[list[Batch]]()

    def split(task: list[Batch]) -> list[list[Batch]]:
        if images_in(task) == 1:
            suspects.append(task)
            return []
        images = _joined([batch.open() for batch in task])
        parts = map(images.take, np.array_split(np.arange(images.number), min(8, images.number)))
        return [[Batch(Held(part), part.number, 0, urls_in(task))] for part in parts]

    tasks = packed(batches, job.cluster.threads, limits)
    job.cluster.start()
    job.stage("encoding", images_in(batches))
    done = [result for _, result in job.map(work, tasks, images_in, split, urls_in)]
    for task in suspects:  # Dask blames every task that a dead worker held, so each is tried once more, alone.
        killer = {0: ReadError("killed every worker that tried it, perhaps for want of memory")}
        again = [result for _, result in job.map(work, [task], images_in, lambda _: [], urls_in)]
        done += again or [(None, _failures(task[0].open(), dict(killer), ""))]
    failures = [failure for _, some in done for failure in some]
    return Written([shard for shard, _ in done if shard], images_in(batches) - len(failures), failures)


class _Copying(NamedTuple):
    batches: list[Batch]
    shelf: Shelf


def _copy_batches(
    run: str, renames: bool, fill: Fill | None, leave: Callable[[Inventory], list[Batch]], task: _Copying
) -> tuple[ShardEntry | None, list[Batch]]:
    """Copy rows into a shard, and `leave` the images whose rows cannot be used."""
    opened, shelf = [batch.open() for batch in task.batches], task.shelf
    images, rows = _joined([it for it, _ in opened]), shelf.local(np.concatenate([it for _, it in opened]))
    renaming = Renaming(images.entries, images.sources) if renames else None
    shard, copied = copy_shard(shelf.store, run, shelf.manifest, rows, renaming, fill, images.supplied)
    return shard, leave(images.take(~copied))


def _copy(
    crew: Crew, sizes: Sizes, shelf: Shelf, batches: list[Batch], renames: bool, fill: Fill | None = None
) -> tuple[list[ShardEntry], list[Batch]]:
    if not batches:
        return [], []
    job, groups = crew.job, packed(batches, crew.job.cluster.threads, sizes.filling if fill else sizes.copying)
    tasks = (_Copying(it, shelf.holding(first for batch in it for first in batch.shards)) for it in groups)
    desk = Desk(crew.keep, Held(-(-job.cluster.threads // len(groups))))
    work = partial(_copy_batches, job.run.id, renames, fill, partial(_to_encode, desk, sizes.encoding))
    job.stage("filling" if fill else "copying", images_in(batches))
    reads = (lambda task: urls_in(task.batches)) if fill else None
    done = [result for _, result in job.map(work, tasks, lambda task: images_in(task.batches), reads=reads)]
    return [shard for shard, _ in done if shard], [batch for _, left in done for batch in left]


def copy_stale(crew: Crew, sizes: Sizes, stored: Shelf, batches: list[Batch]) -> list[ShardEntry]:
    """Copy rows as they are, but for what is supplied to them."""
    return sorted(_copy(crew, sizes, stored, batches, renames=False)[0], key=lambda shard: shard.prefix)


def write_images(crew: Crew, profile: Profile, sizes: Sizes, donors: Shelf, orders: Sequence[Orders]) -> Written:
    """Write images as new shards. An image is encoded if it has no donor, or if its donor's row cannot be used."""
    job, shards = crew.job, []
    fresh, copies, fills = ([batch for it in orders for batch in it[kind]] for kind in range(3))
    fill = partial(fill_rows, job.run.id, profile, job.roots, image_seconds())
    for batches, how in (copies, None), (fills, fill):
        made, left = _copy(crew, sizes, donors, batches, True, how)
        shards += made
        fresh += left
    written = _encode(job, profile, sizes.encoding, fresh) if fresh else Written([], 0, [])
    return written._replace(shards=sorted(shards + written.shards, key=lambda shard: shard.prefix))
