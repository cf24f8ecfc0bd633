"""Planning a run: comparing the listings with the store, to find what to write and remove. Nothing here does I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.sources import Entries, Listing, SplitListing, is_uploads, same_identity
from regionmatch.index.store import FailureEntry, SourceEntry
from regionmatch.jobs.core import Supplied
from regionmatch.jobs.indexing.scope import Scope


class Inventory(NamedTuple):
    """Some images, each with the source that owns it and its row in the store. The row is −1 for a new image.

    supplied: what is to be written with them. It is decided last, so `join` does not keep it.
    """

    entries: Entries
    sources: list[str]
    rows: np.ndarray
    supplied: Supplied | None = None

    @property
    def number(self) -> int:
        return len(self.sources)

    def take(self, which: np.ndarray) -> Inventory:
        chosen = np.flatnonzero(which) if which.dtype == bool else which
        sources, supplied = [self.sources[at] for at in chosen.tolist()], self.supplied and self.supplied.take(chosen)
        return Inventory(self.entries.take(chosen), sources, self.rows[chosen], supplied)

    @classmethod
    def join(cls, parts: Sequence[Inventory]) -> Inventory:
        sources = [source for part in parts for source in part.sources]
        rows = np.concatenate([np.arange(0), *(part.rows for part in parts)])
        return cls(Entries.join([part.entries for part in parts]), sources, rows)


class Plan(NamedTuple):
    """What makes a store agree with its sources.

    pending:  the images to write, because they are new, have changed or lack a column. Each replaces its old row.
    doubted:  the images whose files look unchanged, but have another inode or change time. Only a hash can tell.
    handed:   the images that a list no longer names, but that lie in another source. That source becomes their owner.
    gone:     the stored images to remove.
    failures: the earlier failures that stay on record.
    listed:   how many images the sources hold in all.
    """

    pending: Inventory
    doubted: Inventory
    handed: Inventory
    gone: Inventory
    failures: list[FailureEntry]
    listed: int


def _found(listings: Sequence[Listing]) -> Inventory:
    """Return each listed image once, with its owner.

    If several sources hold an image, a list wins over a folder, since it may give an id. An outer folder wins over an
    inner one.
    """
    ordered = sorted(listings, key=lambda listing: (listing.kind != "list", listing.location))
    parts = [
        Inventory(it.entries, [it.location] * len(it.entries.keys), np.full(len(it.entries.keys), -1)) for it in ordered
    ]
    if len(parts) == 1:
        return parts[0]
    found = Inventory.join(parts)
    first = dict(zip(reversed(found.entries.keys), range(found.number - 1, -1, -1), strict=True))
    return found if len(first) == found.number else found.take(np.sort(np.fromiter(first.values(), np.int64)))


def places_among(keys: list[str], among: list[str]) -> np.ndarray:
    """Each key's place in `among`, or −1."""
    if keys == among:  # Often so when nothing has changed, and far quicker to find.
        return np.arange(len(keys))
    places = dict(zip(among, range(len(among)), strict=True))
    return np.fromiter(map(places.get, keys, repeat(-1)), np.int64, len(keys))


def make_plan(
    listings: Sequence[Listing],
    stored: Inventory,
    known: Mapping[str, SourceEntry],
    failures: Collection[FailureEntry] = (),
    settled: Collection[FailureEntry] = (),
    rewrite: np.ndarray | None = None,
) -> Plan:
    """Compare listings with a store's images, its `known` sources and its failures.

    settled:  the failures that another try would only repeat. Their files are skipped until they change.
    rewrite:  (stored,) bool: the images to write again even if they have not changed.
    """
    scope, found = Scope(listings, known), _found(listings)
    at = places_among(found.entries.keys, stored.entries.keys)
    held = np.flatnonzero(at >= 0)
    found.rows[held] = stored.rows[at[held]]
    same = np.zeros(found.number, bool)
    same[held] = (found.entries.files[held] == stored.entries.files[at[held]]).all(axis=1)
    if rewrite is not None:
        same[held] &= ~rewrite[at[held]]
    if any(map(scope.is_list, scope.kinds)):
        found, renamed = _named(found, stored, zip(held.tolist(), at[held].tolist(), strict=True), scope)
        same[renamed] = False
    replaced = np.zeros(found.number, bool)
    replaced[held] = ~same_identity(stored.entries.identities[at[held]], found.entries.identities[held])
    pending, standing = _unsettled(found.take(~same), settled)
    doubted, also_standing = _unsettled(found.take(same & replaced), settled)
    standing += also_standing

    unlisted = np.ones(stored.number, bool)
    unlisted[at[held]] = False
    missing = stored.take(unlisted)
    dropped = np.fromiter(map(scope.covers, missing.entries.keys, missing.sources), bool, missing.number)
    gone, handed = hand_over(missing.take(dropped), scope)

    listed = {failure.key for failure in failures}.intersection(found.entries.keys) if failures else set()
    standing += [it for it in failures if it.key not in listed and not scope.covers(it.key, it.source)]
    return Plan(pending, doubted, handed, gone, standing, found.number)


def _named(
    found: Inventory, stored: Inventory, pairs: Iterable[tuple[int, int]], scope: Scope
) -> tuple[Inventory, list[int]]:
    """Give the found images their ids and owners. Also return the places of those whose id or owner changes.

    `pairs` has the place in `found` and the place in `stored` of each image that is in both.
    """
    ids, sources, renamed = list(found.entries.ids), list(found.sources), []
    for new, old in pairs:
        name, owner = stored.entries.ids[old], stored.sources[old]
        if scope.is_list(owner) and owner not in scope.given and ids[new] in ("", name):
            ids[new], sources[new] = name, owner  # A run without the list leaves the list's images as they are.
        elif ids[new] != name or (owner != sources[new] and (scope.is_list(owner) or scope.is_list(sources[new]))):
            renamed.append(new)
    return Inventory(found.entries._replace(ids=ids), sources, found.rows), renamed


def _unsettled(images: Inventory, settled: Collection[FailureEntry]) -> tuple[Inventory, list[FailureEntry]]:
    """Leave out the images that failed before and have not changed. Return the rest, and those failures."""
    failures = {(failure.key, failure.size, failure.stamp, failure.changed): failure for failure in settled}
    if not failures:
        return images, []
    keys, sizes, stamps = images.entries.keys, images.entries.sizes, images.entries.stamps
    changed = images.entries.identities[:, 2]
    earlier = list(map(failures.get, zip(keys, sizes.tolist(), stamps.tolist(), changed.tolist(), strict=True)))
    return images.take(np.array([failure is None for failure in earlier], bool)), list(filter(None, earlier))


def hand_over(dropped: Inventory, scope: Scope) -> tuple[Inventory, Inventory]:
    """Split images that their owner no longer has into those to remove, and those that get a new owner and no id."""
    owners = list(map(scope.next_owner, dropped.entries.keys))
    stays = np.array(list(map(bool, owners)), bool)
    handed = Inventory(dropped.entries._replace(ids=[""] * dropped.number), owners, dropped.rows)
    return dropped.take(~stays), handed.take(stays)


def by_source(images: Inventory, scope: Scope) -> Counter[str]:
    """Count the images that each given source owns or holds. For speed, a folder's images are looked up as one."""
    groups = Counter(
        (key if key in scope.kinds else key.rpartition("/")[0] + "/", source)
        for key, source in zip(images.entries.keys, images.sources, strict=True)
    )
    counts: Counter[str] = Counter()
    for (place, source), count in groups.items():
        holders = [] if is_uploads(source) else scope.holders(place)
        counts.update(dict.fromkeys(scope.given.keys() & {source, *holders}, count))
    return counts


def check_removals(lost: Mapping[str, int], totals: Mapping[str, int], most: float) -> None:
    """Refuse to remove more than the share `most` of any source's images. `lost` leaves out those that only moved."""
    for source, count in sorted(lost.items()):
        if count > most * totals[source]:
            raise SourceError(
                f"{count:,} of the {totals[source]:,} images of {source} are gone, so nothing was changed; "
                "if that is right, run again with ",
                Keyword("max_removed", 1),
            )


def sources_to_record(
    listings: Sequence[SplitListing], known: Mapping[str, SourceEntry]
) -> tuple[dict[str, SourceEntry], bool]:
    """Return the store's sources after a run, and whether there is a new source or a new mount inside one.

    A new source with no image is refused. The exceptions are a file such as `notes.txt` that a shell's `*` matched, a
    folder of uploads, and a folder that holds one.
    """
    some = any(listing.blocks for listing in listings)
    sources, news = dict(known), False
    for listing, blocks in listings:
        earlier = known.get(listing.location)
        if earlier or blocks or listing.kind == "uploads":
            sources[listing.location] = SourceEntry(listing.kind, listing.mounts)
            news |= not (earlier and {listing.location, *earlier.mounts}.issuperset(listing.mounts))
        elif not (some and listing.kind == "file") and not any(map(is_uploads, listing.passed)):
            raise SourceError(f"there are no images in {listing.location}; check the path, and that it is mounted")
    return sources, news
