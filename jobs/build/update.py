"""One attempt to make a version agree with its sources: list, plan, reuse, encode."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from regionmatch.cluster.guard import end_children, start_children
from regionmatch.index.errors import ClusterError, Error, ImageError, SourceError
from regionmatch.index.pixels.opening import decoder_versions
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.sources.entries import Entries, Listing
from regionmatch.index.sources.listing import list_source
from regionmatch.index.sources.locations import Roots, under
from regionmatch.index.sources.reading import read_many
from regionmatch.index.store.manifest import Failure, Manifest, ShardEntry, Source
from regionmatch.index.store.snapshot import Snapshot
from regionmatch.jobs.build.encoding import encode_files, encode_shard
from regionmatch.jobs.build.plan import Images, Plan, Scope, batches, check_removals, make_plan
from regionmatch.jobs.build.reuse import Donors, as_digests, find_donors
from regionmatch.jobs.build.stored import stored_images
from regionmatch.jobs.copying import copy_rows
from regionmatch.jobs.job import Job

SHARD_IMAGES = 8192
SHARD_BYTES = 2 << 30
FEWEST_IMAGES = 128
_WATCHED_IMAGES = 20_000  # A local job of this size is worth Dask's dashboard.


def image_seconds() -> float:
    """How long one image may take before it counts as hung."""
    try:
        return max(float(os.environ.get("REGIONMATCH_IMAGE_SECONDS") or 120), 0.1)
    except ValueError:
        raise ClusterError("REGIONMATCH_IMAGE_SECONDS must be a number of seconds") from None


def _keys_from(source: str, stored: Images) -> list[str]:
    owned = zip(stored.entries.keys, stored.sources, strict=True)
    return [key for key, owner in owned if owner == source or under(key, source)]


def _readable(entries: Entries, roots: Roots) -> bool:
    return any(not isinstance(data, Error) for data in read_many(entries, roots))


def _require_visible(source: str, entries: Entries, roots: Roots) -> None:
    if not _readable(entries, roots):
        raise SourceError(f"it cannot read the images of {source}; mount them there, or give it credentials")


@dataclass
class Tally:
    """What an attempt changes. `encoded` goes on counting through the attempts of a run."""

    added: int = 0
    changed: int = 0
    removed: int = 0
    moved: int = 0
    unchanged: int = 0
    encoded: int = 0
    failed: list[Failure] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)
    unreadable: list[tuple[str, str]] = field(default_factory=list)  # Sources, each with a key of theirs.


@dataclass
class Update:
    """Makes a draft from a base version. With `dry_run` it only counts, and the draft is the base."""

    job: Job
    locations: Sequence[str]
    exclude: Sequence[str]
    roots: Roots
    max_removed: float
    retry_failed: bool
    dry_run: bool
    tally: Tally = field(default_factory=Tally)

    def draft(self, base: Manifest) -> Manifest:
        snapshot = Snapshot(self.job.store, base)
        stored = stored_images(snapshot)
        listings = self._list(base, stored)
        plan = make_plan(
            listings, stored, base.sources, base.failures, None if self.retry_failed else decoder_versions()
        )
        pending = plan.pending
        self._prepare(snapshot.profile, pending, listings)
        donors = find_donors(self.job, snapshot, pending.entries, self.roots)
        moved, touched = self._same_bytes(snapshot, stored, plan, donors)
        check_removals(plan.gone.take(~moved), stored, Scope(listings, base.sources), self.max_removed)
        del stored

        shards, written, failures = self._write(snapshot.profile, pending, donors)
        failures = sorted(plan.failures + failures)
        self._count(listings, plan, failures, written, touched, int(moved.sum()))
        if self.dry_run:
            return base
        replaced = pending.rows[written]
        draft = base.without(np.concatenate([plan.gone.rows, replaced[replaced >= 0]]))
        sources = {it.location: Source(it.kind, it.mounts) for it in listings}
        prefilter = base.prefilter and replace(base.prefilter, added=base.prefilter.added + self._news())
        shards = draft.shards + sorted(shards, key=lambda shard: shard.prefix)
        return replace(draft, sources=base.sources | sources, shards=shards, failures=failures, prefilter=prefilter)

    def _news(self) -> int:
        return max(0, self.tally.added + self.tally.changed - self.tally.moved)

    def _list(self, base: Manifest, stored: Images) -> list[Listing]:
        self.job.stage("listing", len(self.locations), "sources")
        lister = partial(list_source, exclude=self.exclude, roots=self.roots, store=self.job.store.location)
        listings = []
        for location in self.locations:
            mounts = base.sources[location].mounts if location in base.sources else ()
            listings.append(lister(location, mounts=mounts, known=partial(_keys_from, location, stored)))
            self.job.advance(1)
        self.job.progress.close()
        # A stray text file among the files that a shell pattern gave is no fault. An empty folder may be a lost disk.
        some = any(listing.entries.keys for listing in listings)
        for listing in listings:
            emptied = listing.location in base.sources and self.max_removed >= 1
            if not (listing.entries.keys or emptied or (some and listing.kind == "file")):
                advice = "; to remove its images, use --max-removed 1" if listing.location in base.sources else ""
                raise SourceError(f"there are no images in {listing.location}{advice}")
        return listings

    def _prepare(self, profile: Profile, pending: Images, listings: Sequence[Listing]) -> None:
        """Make the store if it is new, and tell the cluster, which has not started, what it will need."""
        job, cluster = self.job, self.job.cluster
        if self.dry_run:
            cluster.checks.clear()
        else:
            job.write()
        if pending.number and cluster.local and not self.dry_run:
            work = float(np.maximum(pending.entries.sizes / (SHARD_BYTES / SHARD_IMAGES), 1).sum())
            cluster.want_dashboard |= work > _WATCHED_IMAGES
            count = min(cluster.workers, int(np.ceil(work / FEWEST_IMAGES)))
            start_children(job.run.id, count, partial(encode_files, profile, self.roots, Entries.of([])))
        elif pending.number and not cluster.local:
            for listing in listings[:16]:
                count = len(listing.entries.keys)
                sample = listing.entries.take(np.arange(0, count, count // 3 + 1))
                if _readable(sample, self.roots):
                    cluster.checks.append(partial(_require_visible, listing.location, sample, self.roots))
        cluster.at_exit(end_children, job.run.id)

    def _same_bytes(
        self, snapshot: Snapshot, stored: Images, plan: Plan, donors: Donors
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which gone images have only moved, and which pending ones have only been touched."""
        pending, found = plan.pending, donors.rows >= 0
        moved, touched = np.zeros(plan.gone.number, bool), found & (pending.rows >= 0)
        if touched.any():
            before = stored.take(np.searchsorted(stored.rows, pending.rows[touched])).entries.ids
            same_id = np.array(before, object) == np.array(pending.entries.take(touched).ids, object)
            touched[touched] = same_id & (
                as_digests(snapshot.column("hashes", pending.rows[touched])) == donors.hashes[touched]
            )
        if plan.gone.number and found.any():
            arrived = Counter(donors.hashes[found & ~touched].tolist())
            for at, digest in enumerate(as_digests(snapshot.column("hashes", plan.gone.rows)).tolist()):
                moved[at], arrived[digest] = arrived[digest] > 0, arrived[digest] - 1
        return moved, touched

    def _write(
        self, profile: Profile, pending: Images, donors: Donors
    ) -> tuple[list[ShardEntry], np.ndarray, list[Failure]]:
        """The new shards, which of the pending images are in them, and the failures of the rest."""
        job, written = self.job, np.ones(pending.number, bool)
        if self.dry_run:
            return [], written, []
        known = np.flatnonzero(donors.rows >= 0)
        reused = pending.take(known)
        shards, copied = copy_rows(job, donors.shards, donors.rows[known], (reused.entries, reused.sources))
        fresh = np.setdiff1d(np.arange(pending.number), known[copied], assume_unique=True)
        failures: list[Failure] = []
        if not len(fresh):
            return shards, written, failures

        groups = batches(pending.entries.sizes[fresh], job.cluster.threads, SHARD_IMAGES, SHARD_BYTES, FEWEST_IMAGES)
        work = partial(encode_shard, job.store, job.run.id, profile, self.roots, image_seconds())
        places = pending._replace(rows=np.arange(pending.number))  # A task's `rows` lead back to `pending`.
        decoders = decoder_versions()

        def fail(images: Images, errors: dict[int, Error]) -> None:
            for at, error in errors.items():
                key, _, size, stamp, _ = (column[at] for column in images.entries)
                final = decoders if isinstance(error, ImageError) else ""
                failures.append(Failure(key, str(error), images.sources[at], int(size), int(stamp), final))
                written[images.rows[at]] = False

        def split(images: Images) -> list[Images]:
            if images.number == 1:
                fail(images, {0: ImageError("killed every worker that tried it")})
                return []
            return [images.take(part) for part in np.array_split(np.arange(images.number), min(8, images.number))]

        job.cluster.start()
        job.stage("encoding", len(fresh))
        tasks = (places.take(fresh[group]) for group in groups)
        for images, (shard, errors) in job.map(work, tasks, lambda images: images.number, split):
            fail(images, errors)
            shards += [shard] if shard else []
            self.tally.encoded += images.number - len(errors)
        return shards, written, failures

    def _count(
        self,
        listings: Sequence[Listing],
        plan: Plan,
        failures: list[Failure],
        written: np.ndarray,
        touched: np.ndarray,
        moved: int,
    ) -> None:
        tally, new = self.tally, plan.pending.rows < 0
        tally.added, tally.changed = int((written & new).sum()), int((written & ~new & ~touched).sum())
        tally.removed, tally.moved = plan.gone.number, moved
        bad = {failure.key for failure in failures}
        listed = {key for listing in listings for key in listing.entries.keys if key in bad} if bad else bad
        tally.failed = [failure for failure in failures if failure.key in listed]
        tally.unchanged = max(0, plan.listed - len(listed) - tally.added - tally.changed)
        tally.ignored = sum((listing.ignored for listing in listings), Counter())
        held = ((listing.location, listing.entries.keys) for listing in listings)
        tally.unreadable = [(location, keys[0]) for location, keys in held if keys and bad.issuperset(keys)]
