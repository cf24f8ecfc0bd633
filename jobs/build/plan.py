"""Planning a run: from listings and what the store holds to what must be read and removed. Nothing here does I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import SourceError
from regionmatch.index.sources.entries import Entries, Listing
from regionmatch.index.store.manifest import Failure, Source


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
    gone:     the stored images to remove.
    failures: the earlier failures that still stand.
    listed:   how many images the sources hold in all.
    """

    pending: Images
    gone: Images
    failures: list[Failure]
    listed: int


def ancestors(key: str) -> Iterator[str]:
    """A key, and then each folder above it."""
    while key:
        yield key
        key = key.rpartition("/")[0]
    yield "/"


class Scope:
    """Which stored images a run speaks for. A list speaks for those it brought, and a folder for what lies in it."""

    def __init__(self, listings: Sequence[Listing], known: Mapping[str, Source]) -> None:
        self.given = {listing.location: listing for listing in listings}
        self.kinds = {at: source.kind for at, source in known.items()} | {it.location: it.kind for it in listings}
        self._passed = {listing.location: set(listing.passed) for listing in listings}

    def is_list(self, source: str) -> bool:
        return self.kinds.get(source) == "list"

    def holders(self, key: str) -> list[str]:
        """The sources that a key lies in, the innermost first."""
        return [place for place in ancestors(key) if self.kinds.get(place, "list") != "list"]

    def speaker(self, key: str, source: str) -> str | None:
        """The listed source whose silence about an image means that it is gone."""
        if self.is_list(source):
            return source if source in self.given else None
        holders = self.holders(key)
        for holder in holders:
            if holder in self.given:
                # A source of its own inside a folder that this one passes over, such as a hidden one, is not seen.
                unseen = holder != holders[0] and not self._passed[holder].isdisjoint(ancestors(key))
                return None if unseen else holder
        return None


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
    failures: Iterable[Failure] = (),
    decoders: str | None = None,
) -> Plan:
    """Compare listings with the store. A file that these very `decoders` refused is left alone until it changes."""
    scope, found = Scope(listings, known), _found(listings)
    places = dict(zip(stored.entries.keys, range(stored.number), strict=True))
    at = np.fromiter(map(places.get, found.entries.keys, repeat(-1)), np.int64, found.number)
    del places
    held = np.flatnonzero(at >= 0)
    same = np.zeros(found.number, bool)
    columns = zip(found.entries[2:], stored.entries[2:], strict=True)
    same[held] = np.logical_and.reduce([new[held] == old[at[held]] for new, old in columns])
    rows = np.full(found.number, -1)
    rows[held] = stored.rows[at[held]]

    ids, sources = found.entries.ids, found.sources
    if "list" in scope.kinds.values():
        ids, sources = list(ids), list(sources)
        for new, old in zip(held.tolist(), at[held].tolist(), strict=True):
            owner = stored.sources[old]
            if scope.is_list(owner) and owner not in scope.given and not ids[new]:
                ids[new], sources[new] = stored.entries.ids[old], owner
            elif ids[new] != stored.entries.ids[old] or (owner != sources[new] and scope.is_list(owner)):
                same[new] = False
    pending = Images(found.entries._replace(ids=ids), sources, rows).take(~same)

    unlisted = np.ones(stored.number, bool)
    unlisted[at[held]] = False
    missing = stored.take(unlisted)
    spoken = [bool(scope.speaker(*image)) for image in zip(missing.entries.keys, missing.sources, strict=True)]
    gone, kept = hand_over(missing.take(np.array(spoken, bool)), scope, lists_only=True)

    standing, tried = _sort_failures(
        list(failures), pending, set(found.entries.keys) if failures else set(), scope, decoders
    )
    return Plan(Images.join([pending.take(tried), kept]), gone, standing, found.number)


def hand_over(dropped: Images, scope: Scope, lists_only: bool) -> tuple[Images, Images]:
    """Split dropped images into those that go, and those that an unlisted source holds too and now answers for."""
    heirs = [
        next((holder for holder in scope.holders(key) if holder not in scope.given), "")
        if not lists_only or (scope.is_list(source) and scope.given.keys().isdisjoint(scope.holders(key)))
        else ""
        for key, source in zip(dropped.entries.keys, dropped.sources, strict=True)
    ]
    stays = np.array(list(map(bool, heirs)), bool)
    kept = Images(dropped.entries._replace(ids=[""] * dropped.number), heirs, dropped.rows).take(stays)
    return dropped.take(~stays), kept


def _sort_failures(
    failures: list[Failure], pending: Images, listed: set[str], scope: Scope, decoders: str | None
) -> tuple[list[Failure], np.ndarray]:
    """The failures that stand without another try, and which pending images are tried."""
    tried = np.ones(pending.number, bool)
    places = dict(zip(pending.entries.keys, range(pending.number), strict=True)) if failures else {}
    standing = []
    for failure in failures:
        if (at := places.get(failure.key)) is not None:
            now = (pending.entries.sizes[at], pending.entries.stamps[at], decoders)
            if (failure.size, failure.stamp, failure.decoders) == now:
                tried[at] = False
                standing.append(failure)
        elif failure.key not in listed and not scope.speaker(failure.key, failure.source):
            standing.append(failure)
    return standing, tried


def check_removals(lost: Images, stored: Images, scope: Scope, most: float) -> None:
    """Refuse to remove more than the share `most` of any source's images. `lost` leaves out those that only moved."""
    if not lost.number:
        return

    def by_source(images: Images) -> Counter[str]:
        """How many images each listed source has. Those of one folder count alike, unless they are sources."""
        groups = Counter(
            (key if key in scope.kinds else key.rpartition("/")[0] + "/", source)
            for key, source in zip(images.entries.keys, images.sources, strict=True)
        )
        counts: Counter[str] = Counter()
        for (place, source), count in groups.items():
            counts[scope.speaker(place, source) or ""] += count
        return counts

    totals = by_source(stored)
    for source, count in by_source(lost).items():
        if count > most * totals[source]:
            raise SourceError(
                f"{count:,} of the {totals[source]:,} images of {source} are gone, so nothing was changed; "
                "if that is right, run again with --max-removed 1"
            )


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
