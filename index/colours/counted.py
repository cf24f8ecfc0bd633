"""What palettes and `colours` need of each stored region: how much of it counts, and its cell of colour."""

import functools
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from regionmatch.index.colours.backdrop import find_backdrops, lumas_of
from regionmatch.index.colours.cells import cells_of, tones_of
from regionmatch.index.colours.fitted import fitted
from regionmatch.index.colours.subject import FEATURES, Network, region_weights, subject_features
from regionmatch.index.match import AREA, Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import kernel
from regionmatch.index.store import Shard, Snapshot


class Counted(NamedTuple):
    """Some images' regions: uint8 `amounts`, of which each image's largest is 255, and uint16 `cells`."""

    offsets: np.ndarray
    amounts: np.ndarray
    cells: np.ndarray


class Subjects(NamedTuple):
    """What `subject_features` gives, and the regions' tones."""

    found: np.ndarray
    shares: np.ndarray
    features: np.ndarray
    tones: np.ndarray


@functools.cache
def _network() -> Network:
    table = fitted()["subject"]
    inputs = np.array([table[name] for name in FEATURES], np.float32).T.copy()
    biases, outputs = np.array([table["biases"], table["outputs"]], np.float32)
    return Network(inputs, biases, outputs, np.float32(table["offset"]))


def subjects_of(profile: Profile, block: Signatures, thumbnails: np.ndarray) -> Subjects:
    lab, areas = profile.lab(block.regions), block.regions[:, AREA].astype(np.float32)
    tones, lumas = tones_of(lab), lumas_of(lab)
    backdrops = find_backdrops(profile, block, thumbnails, lab, lumas, areas)
    return Subjects(*subject_features(thumbnails, block.offsets, tones, lumas, areas, backdrops), tones)


@kernel
def _amounts(offsets: np.ndarray, weighed: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """uint8 (regions,): the shares, times the weights in the images that are `weighed`, scaled to a largest of 255."""
    amounts = np.empty(len(shares), np.uint8)
    for image in range(len(weighed)):
        largest = np.float32(0)
        for region in range(offsets[image], offsets[image + 1]):
            shares[region] *= weights[region] if weighed[image] else np.float32(1)
            largest = max(largest, shares[region])
        scale = np.float32(255) / largest
        for region in range(offsets[image], offsets[image + 1]):
            amounts[region] = np.int32(shares[region] * scale + np.float32(0.5))
    return amounts


def _worked_out(profile: Profile, block: Signatures, thumbnails: np.ndarray) -> Counted:
    """An image's answer does not depend on the others in its block."""
    found, shares, features, tones = subjects_of(profile, block, thumbnails)
    amounts = _amounts(block.offsets, found, shares, region_weights(features, _network()))
    return Counted(block.offsets, amounts, cells_of(tones))


class _Table(NamedTuple):
    """What a shard remembers: which rows are `known`, and its regions' amounts and cells, in the shard's own order."""

    known: np.ndarray
    regions: Counted


def _table(shard: Shard, region_bytes: int) -> _Table:
    if _Table not in shard.cache:
        offsets = shard.unchecked("offsets").view("<u4").astype(np.int64)  # A row's are checked with its signature.
        count = len(shard.unchecked("regions")) // region_bytes
        regions = Counted(offsets, np.empty(count, np.uint8), np.empty(count, np.uint16))
        shard.cache.setdefault(_Table, _Table(np.zeros(len(offsets) - 1, bool), regions))
    return shard.cache[_Table]


@kernel
def _copy(source: Counted, images: np.ndarray, target: Counted, places: np.ndarray) -> None:
    """Copy the regions of `images` in the source to those of `places` in the target."""
    for at in range(len(images)):
        start, to = np.uint64(source.offsets[images[at]]), np.uint64(target.offsets[places[at]])
        for step in range(np.uint64(source.offsets[images[at] + 1]) - start):
            target.amounts[to + step] = source.amounts[start + step]
            target.cells[to + step] = source.cells[start + step]


def counted(snapshot: Snapshot, rows: np.ndarray, block: Signatures) -> Counted:
    """The amounts and cells of some rows, whose signatures are `block`.

    Shards remember them, so each row is worked out once however many versions share it. Threads need no lock: two that
    work out the same row write the same bytes.
    """
    numbers = np.searchsorted(snapshot.starts, rows, "right") - 1
    places, ends = rows - snapshot.starts[numbers], [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(rows)]
    shards, runs = [snapshot.shards[numbers[start]] for start in ends[:-1]], [np.arange(*run) for run in pairwise(ends)]
    tables = [(_table(shard, block.regions[0].nbytes), run) for shard, run in zip(shards, runs, strict=True)]
    if all(table.known[places[run]].all() for table, run in tables):
        found = Counted(block.offsets, np.empty(len(block.regions), np.uint8), np.empty(len(block.regions), np.uint16))
        for table, run in tables:
            _copy(table.regions, places[run], found, run)
        return found
    thumbnails = [shard.array("thumbnails").take(places[run], axis=0) for shard, run in zip(shards, runs, strict=True)]
    found = _worked_out(snapshot.profile, block, np.concatenate(thumbnails))
    for table, run in tables:
        _copy(found, run, table.regions, places[run])
        table.known[places[run]] = True
    return found
