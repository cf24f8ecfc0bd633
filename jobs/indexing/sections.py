"""Cutting a run into sections. A section is a range of keys, with the listed and the stored images in it.

Nearly all that is decided for an image depends only on what has its key. So each section is planned by itself, and the
job adds up their counts. A small run is one section.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regionmatch.index.sources import END, Extent, Listing, Roots, SplitListing, folder_range
from regionmatch.index.store import FailureEntry, Shard, Snapshot, SourceEntry, map_arrays
from regionmatch.jobs.core import Shelf
from regionmatch.jobs.indexing.links import follow_moves, without
from regionmatch.jobs.indexing.plan import Inventory
from regionmatch.jobs.indexing.scope import Scope

SECTION_KEYS = (1 << 15, 1 << 18)
"""The fewest and the most keys of a section, listed and stored ones together."""
SECTION_BYTES = 1 << 26
"""A section has fewer keys if their attributes and vectors would take more than this."""

_COLUMNS = "keys", "ids", "files", "identities", "modified", "sources"


def _live(shard: Shard, first: int, span: range) -> Inventory:
    sources = shard.array("sources")[span.start : span.stop].tolist()
    images = Inventory(shard.entries(span), sources, first + np.arange(span.start, span.stop))
    return images.take(shard.entry.live()[span.start : span.stop]) if shard.entry.removed else images


def stored_images(snapshot: Snapshot) -> Inventory:
    """The live images, without their signatures."""
    map_arrays(snapshot.shards, _COLUMNS)
    pairs = zip(snapshot.shards, snapshot.starts.tolist(), strict=False)
    return Inventory.join([_live(shard, first, range(shard.entry.rows)) for shard, first in pairs])


class Stored(NamedTuple):
    """The store's side of a section, as if each source that has moved had been relocated.

    images:  without `doubles`, and with only the ids that their sources gave, not those from an attributes table.
    rewrite: (images,) bool: those to write again even if their files have not changed.
    doubles: the rows to remove because another key stands for the same file.
    """

    images: Inventory
    rewrite: np.ndarray
    doubles: Inventory


@dataclass(eq=False)
class Section:
    """The keys that are at least `low` and below `high`. A task that is given one reads its images itself.

    listings: every given source, with only the blocks that reach into the section.
    sources:  all that the store knows.
    moves:    pairs (old, new) for the sources that have moved and left a link behind.
    seconds:  the keys that are only links to another image's file.
    heirs:    for a double whose file has no other row yet, the key that is to replace it.
    """

    number: int
    low: str
    high: str
    listings: list[SplitListing]
    shelf: Shelf
    failures: list[FailureEntry]
    sources: Mapping[str, SourceEntry]
    moves: Roots
    seconds: set[str] = field(default_factory=set)
    heirs: dict[str, str] = field(default_factory=dict)

    @cached_property
    def scope(self) -> Scope:
        return Scope([it.head for it in self.listings], self.sources)

    @property
    def may_change(self) -> bool:
        """False if all its images are those of other sources."""
        given = {it.head.location for it in self.listings}
        if self.failures or self.seconds or self.moves or any(it.blocks for it in self.listings):
            return True
        owns = any(not given.isdisjoint(shard.sources) for shard in self.shelf.shards)
        return owns or any(place < self.high and folder_range(place)[1] > self.low for place in given)

    @cached_property
    def listed(self) -> list[Listing]:
        """What each given source holds here."""
        return [it.between(self.low, self.high) for it in self.listings]

    @cached_property
    def distinct(self) -> list[Listing]:
        """The same, without the `seconds`."""
        if not self.seconds:
            return self.listed
        return [it._replace(entries=it.entries.take(without(it.entries, self.seconds))) for it in self.listed]

    @cached_property
    def followed(self) -> Stored:
        """The store's side, with the `seconds` still among its images."""
        opened, parts, unfilled = list(self.shelf.opened()), [], [np.zeros(0, bool)]
        map_arrays([shard for shard, _ in opened], (*_COLUMNS, "revision", "table_ids"))
        for shard, first in opened:
            images = _live(shard, first, shard.span(self.low, self.high))
            if "table_ids" in shard.entry.columns:
                from_table = shard.array("table_ids")[images.rows - first] != ""
                ids = np.where(from_table, "", np.array(images.entries.ids, object)).tolist()
                images = images._replace(entries=images.entries._replace(ids=ids))
            parts.append(images)
            unfilled.append(shard.unfilled()[images.rows - first])
        stored = Inventory.join(parts)
        images, renamed, doubles = follow_moves(stored, self.moves)
        return Stored(images, renamed | np.concatenate(unfilled)[stored.rows.searchsorted(images.rows)], doubles)

    @cached_property
    def stored(self) -> Stored:
        images, rewrite, doubles = self.followed
        if not self.seconds:
            return self.followed
        stays = without(images.entries, self.seconds)
        return Stored(images.take(stays), rewrite[stays], Inventory.join([doubles, images.take(~stays)]))


def cuts_of(extents: Sequence[Extent], most: int) -> list[str]:
    """The keys at which to cut, so that each section has about as many keys, and about `most` at the most."""
    samples = sorted((key, it.number / len(it.samples)) for it in extents for key in it.samples)
    reached = np.cumsum([0, *(weight for _, weight in samples)])
    count = -(-round(reached[-1]) // most)
    places = np.searchsorted(reached, np.arange(1, count) * (reached[-1] / max(count, 1)) - 1e-6)
    return sorted({samples[at][0] for at in places.tolist() if at < len(samples)})


def cut_up(whole: Section, extents: Sequence[Extent], cuts: list[str]) -> list[Section]:
    """Cut a section that has every key. `extents` are those of its shards, and its failures are sorted."""
    if not cuts:
        return [whole]

    def reached(extent: Extent) -> range:
        return range(bisect_right(cuts, extent.first), bisect_right(cuts, extent.last) + 1)

    sections, failed = [], [failure.key for failure in whole.failures]
    shards: list[list[int]] = [[] for _ in range(len(cuts) + 1)]
    for at, extent in enumerate(extents):
        for number in reached(extent):
            shards[number].append(at)
    for number, (low, high) in enumerate(zip(["", *cuts], [*cuts, END], strict=True)):
        listings = [SplitListing(_reduced(it.head, low, high), []) for it in whole.listings]
        failures = whole.failures[bisect_left(failed, low) : bisect_left(failed, high)]
        shelf = whole.shelf.only(shards[number])
        sections.append(Section(number, low, high, listings, shelf, failures, whole.sources, whole.moves))
    for at, listing in enumerate(whole.listings):
        for block in listing.blocks:
            for number in reached(block.extent):
                sections[number].listings[at].blocks.append(block)
    return sections


def _reduced(head: Listing, low: str, high: str) -> Listing:
    """A listing's head, with only what a section needs."""
    passed = [folder for folder in head.passed if folder < high and folder_range(folder)[1] > low]
    return head._replace(passed=passed, mounts=[], attributes={}, vectors={})
