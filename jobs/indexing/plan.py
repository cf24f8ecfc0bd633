"""Planning a run: from listings and what the store holds to what must be read and removed. Nothing here does I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.sources import Entries, Listing
from regionmatch.index.store import Failure, Source
from regionmatch.jobs.indexing.scope import Scope


class Images(NamedTuple):
    """Images, the source that answers for each, and each one's row in the store, or −1."""

    entries: Entries
    sources: list[str]
    rows: np.ndarray

    @property
    def number(self) -> int:
        return len(self.sources)

    def take(self, which: np.ndarray) -> Images:
        chosen = np.flatnonzero(which) if which.dtype == bool else which
        return Images(self.entries.take(chosen), [self.sources[at] for at in chosen.tolist()], self.rows[chosen])

    @classmethod
    def join(cls, parts: Sequence[Images]) -> Images:
        sources = [source for part in parts for source in part.sources]
        rows = np.concatenate([np.arange(0), *(part.rows for part in parts)])
        return cls(Entries.join([part.entries for part in parts]), sources, rows)


class Plan(NamedTuple):
    """What makes a store agree with its sources.

    pending:  the images to write, with the rows that they replace.
    handed:   the images that a list has let go and a folder still holds, to be written with that as their source.
    gone:     the stored images to remove.
    failures: the earlier failures that still stand.
    listed:   how many images the sources hold in all.
    """

    pending: Images
    handed: Images
    gone: Images
    failures: list[Failure]
    listed: int


def _found(listings: Sequence[Listing]) -> Images:
    """Each listed image once. A list comes before a folder, for its ids, and an outer folder before an inner one."""
    ordered = sorted(listings, key=lambda listing: (listing.kind != "list", listing.location))
    parts = [
        Images(it.entries, [it.location] * len(it.entries.keys), np.full(len(it.entries.keys), -1)) for it in ordered
    ]
    if len(parts) == 1:
        return parts[0]
    found = Images.join(parts)
    first = dict(zip(reversed(found.entries.keys), range(found.number - 1, -1, -1), strict=True))
    return found if len(first) == found.number else found.take(np.sort(np.fromiter(first.values(), np.int64)))


def make_plan(
    listings: Sequence[Listing],
    stored: Images,
    known: Mapping[str, Source],
    failures: Collection[Failure] = (),
    settled: Iterable[Failure] = (),
) -> Plan:
    """Compare listings with what a store has of images, sources and failures.

    A file with a failure among `settled` is left alone until it changes.
    """
    scope, found = Scope(listings, known), _found(listings)
    places = dict(zip(stored.entries.keys, range(stored.number), strict=True))
    at = np.fromiter(map(places.get, found.entries.keys, repeat(-1)), np.int64, found.number)
    del places
    held = np.flatnonzero(at >= 0)
    found.rows[held] = stored.rows[at[held]]
    same = np.zeros(found.number, bool)
    columns = zip(found.entries[2:], stored.entries[2:], strict=True)
    same[held] = np.logical_and.reduce([new[held] == old[at[held]] for new, old in columns])
    if "list" in scope.kinds.values():
        found, renamed = _named(found, stored, zip(held.tolist(), at[held].tolist(), strict=True), scope)
        same[renamed] = False
    pending, standing = _unsettled(found.take(~same), settled)

    unlisted = np.ones(stored.number, bool)
    unlisted[at[held]] = False
    missing = stored.take(unlisted)
    spoken = np.fromiter(map(scope.speaks_for, missing.entries.keys, missing.sources), bool, missing.number)
    gone, handed = hand_over(missing.take(spoken), scope)

    listed = {failure.key for failure in failures}.intersection(found.entries.keys) if failures else set()
    standing += [it for it in failures if it.key not in listed and not scope.speaks_for(it.key, it.source)]
    return Plan(pending, handed, gone, standing, found.number)


def _named(found: Images, stored: Images, pairs: Iterable[tuple[int, int]], scope: Scope) -> tuple[Images, list[int]]:
    """The found images with the ids and sources that they are to have, and the stored ones for which that is news."""
    ids, sources, renamed = list(found.entries.ids), list(found.sources), []
    for new, old in pairs:
        name, owner = stored.entries.ids[old], stored.sources[old]
        if scope.is_list(owner) and owner not in scope.given and ids[new] in ("", name):
            ids[new], sources[new] = name, owner  # A list keeps its images through the runs that are not given it.
        elif ids[new] != name or (owner != sources[new] and (scope.is_list(owner) or scope.is_list(sources[new]))):
            renamed.append(new)
    return Images(found.entries._replace(ids=ids), sources, found.rows), renamed


def _unsettled(images: Images, settled: Iterable[Failure]) -> tuple[Images, list[Failure]]:
    """The images that are worth a try, and the failures of the others."""
    failures = {(failure.key, failure.size, failure.stamp): failure for failure in settled}
    if not failures:
        return images, []
    keys, _, sizes, stamps, _ = images.entries
    earlier = list(map(failures.get, zip(keys, sizes.tolist(), stamps.tolist(), strict=True)))
    return images.take(np.array([failure is None for failure in earlier], bool)), list(filter(None, earlier))


def hand_over(dropped: Images, scope: Scope) -> tuple[Images, Images]:
    """Split the images that their source lets go: those that go, and those that pass to an heir, without their ids."""
    heirs = list(map(scope.heir, dropped.entries.keys))
    stays = np.array(list(map(bool, heirs)), bool)
    handed = Images(dropped.entries._replace(ids=[""] * dropped.number), heirs, dropped.rows)
    return dropped.take(~stays), handed.take(stays)


def check_removals(lost: Images, stored: Images, scope: Scope, most: float) -> None:
    """Refuse to remove more than the share `most` of any source's images. `lost` leaves out those that only moved."""
    if not lost.number or most >= 1:
        return

    def by_source(images: Images) -> Counter[str]:
        """How many images each listed source has. Those of one folder count alike, unless they are sources."""
        groups = Counter(
            (key if key in scope.kinds else key.rpartition("/")[0] + "/", source)
            for key, source in zip(images.entries.keys, images.sources, strict=True)
        )
        counts: Counter[str] = Counter()
        for (place, source), count in groups.items():
            counts.update(dict.fromkeys(scope.given.keys() & {source, *scope.holders(place)}, count))
        return counts

    totals = by_source(stored)
    for source, count in sorted(by_source(lost).items()):
        if count > most * totals[source]:
            raise SourceError(
                f"{count:,} of the {totals[source]:,} images of {source} are gone, so nothing was changed; "
                "if that is right, run again with ",
                Keyword("max_removed", 1),
            )


def sources_to_record(listings: Sequence[Listing], known: Mapping[str, Source]) -> tuple[dict[str, Source], bool]:
    """The store's sources after a run, and whether a new one, or a new mount inside one, is worth a version.

    A source that is new and has no image is a mistake, unless it is a stray file among those of a shell pattern.
    """
    some = any(listing.entries.keys for listing in listings)
    sources, news = dict(known), False
    for listing in listings:
        earlier = known.get(listing.location)
        if earlier or listing.entries.keys:
            sources[listing.location] = Source(listing.kind, listing.mounts)
            news |= not (earlier and {listing.location, *earlier.mounts}.issuperset(listing.mounts))
        elif not (some and listing.kind == "file"):
            raise SourceError(f"there are no images in {listing.location}; check the path, and that it is mounted")
    return sources, news


def batches(sizes: np.ndarray, threads: int, most_images: int, most_bytes: int, fewest: int) -> list[np.ndarray]:
    """Cut files into runs of about equal work: within the limits, and otherwise several for each thread."""
    if not len(sizes):
        return []
    work = np.maximum(sizes / most_bytes, 1 / most_images).clip(max=1).cumsum()
    count = max(int(np.ceil(work[-1] - 1e-9)), min(8 * threads, int(np.ceil(work[-1] * most_images / fewest))))
    if count > threads:
        count += -count % threads  # So that no thread idles through the last round.
    cuts = np.searchsorted(work, np.arange(1, count) * (work[-1] / count) + 1e-12, "right")
    return [batch for batch in np.split(np.arange(len(sizes)), cuts) if len(batch)]
