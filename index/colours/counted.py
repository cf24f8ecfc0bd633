"""What palettes and `colours` need of each stored region: how much of it counts, and its cell of colour."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from regionmatch.index.colours.backdrop import find_backdrops, lumas_of
from regionmatch.index.colours.cells import BLOCK, BLOCKS, cells_of, tones_of
from regionmatch.index.colours.fitted import fitted
from regionmatch.index.colours.subject import FEATURES, Network, region_weights, subject_features
from regionmatch.index.match import AREA, Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import kernel
from regionmatch.index.store import Recipe, Shard, Sketches, Snapshot, array_of, open_sketches, read_ahead
from regionmatch.index.version import __version__

OFFSETS, CELLS, AMOUNTS, SCALES, LARGEST, USED = range(6)
"""A sketch's arrays. The first three are those of `Counted`, with uint32 offsets.

SCALES:  float32 (images,): what turns an image's amounts into shares of 65,535.
LARGEST: uint16 (images, `SLOTS`, 2): the blocks that hold most of each image, as four times their numbers, and shares.
USED:    a bit for each cell that the shard uses.
"""
SLOTS = 16

_BATCH_REGIONS = 16384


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


@kernel
def _largest(regions: Counted, scales: np.ndarray) -> np.ndarray:
    """A sketch's `LARGEST`. A slot that is left over repeats a block, with no share."""
    out, totals = np.empty((len(scales), SLOTS, 2), np.uint16), np.zeros(BLOCKS, np.int64)
    top = np.empty(SLOTS, np.int64)  # Each holds a total and then its block, in descending order.
    for image in range(len(scales)):
        start, stop = regions.offsets[image], regions.offsets[image + 1]
        for region in range(start, stop):
            totals[regions.cells[region] // BLOCK] += regions.amounts[region]
        top[:] = regions.cells[start] // BLOCK
        for region in range(start, stop):
            block = regions.cells[region] // BLOCK
            entry, totals[block] = totals[block] << 16 | block, 0
            for slot in range(SLOTS):
                top[slot], entry = max(top[slot], entry), min(top[slot], entry)
        for slot in range(SLOTS):
            out[image, slot, 0], out[image, slot, 1] = 4 * (top[slot] & 0xFFFF), (top[slot] >> 16) * scales[image]
    return out


def _sketch(profile: Profile, backdrop: bool, shard: Shard) -> tuple[np.ndarray, ...]:
    """With `backdrop` the amounts are the areas, rounded down, and so never more than their true shares."""
    offsets, regions, _ = shard.signatures()
    step, pieces = max(1, _BATCH_REGIONS * shard.entry.rows // len(regions)), []
    for first in range(0, shard.entry.rows, step):
        ends = offsets[first : first + step + 1]
        block = Signatures(ends - ends[0], regions[ends[0] : ends[-1]])
        if backdrop:
            areas = block.regions[:, AREA].astype(np.float64)
            areas = areas * 255 / np.maximum.reduceat(areas, block.offsets[:-1]).repeat(np.diff(ends))
            cells = cells_of(tones_of(profile.lab(block.regions)))
        else:
            _, areas, cells = _worked_out(profile, block, shard.array("thumbnails")[first : first + step])
        pieces.append((cells, areas.astype(np.uint8), np.add.reduceat(areas, block.offsets[:-1], dtype=np.float64)))
    cells, amounts, sums = map(np.concatenate, zip(*pieces, strict=True))
    used = np.bincount(cells, minlength=BLOCKS * BLOCK) > 0
    scales = (65535 / sums).astype(np.float32)
    largest = _largest(Counted(offsets, amounts, cells), scales)
    return offsets.astype(np.uint32), cells, amounts, scales, largest, np.packbits(used)


@functools.cache
def _method() -> str:
    """A hash of this package's code and constants, so that no sketch outlives them."""
    files = sorted(path for path in Path(__file__).parent.iterdir() if path.suffix in (".py", ".json"))
    return __version__ + xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in files))


@functools.lru_cache(maxsize=8)
def colour_recipe(profile: Profile, backdrop: bool = False) -> Recipe:
    """How palettes sketch a shard."""
    kind, reads = "areas" if backdrop else "colours", ("offsets", "regions", *["thumbnails"] * (not backdrop))
    return Recipe(kind, f"{_method()} {profile!r}", reads, functools.partial(_sketch, profile, backdrop))


@kernel
def _copy(sketches: np.ndarray, starts: np.ndarray, shards: np.ndarray, rows: np.ndarray, out: Counted) -> None:
    firsts = np.empty(len(rows), np.uint64)
    for at in range(len(rows)):
        shard = shards[at] - 1
        firsts[at] = array_of(sketches, shard, OFFSETS, np.uint32)[rows[at] - starts[shard]]
        read_ahead(array_of(sketches, shard, CELLS, np.uint16), firsts[at])
        read_ahead(array_of(sketches, shard, AMOUNTS, np.uint8), firsts[at])
    for at in range(len(rows)):
        shard, start, to = shards[at] - 1, firsts[at], np.uint64(out.offsets[at])
        cells, amounts = array_of(sketches, shard, CELLS, np.uint16), array_of(sketches, shard, AMOUNTS, np.uint8)
        for step in range(np.uint64(out.offsets[at + 1]) - to):
            out.amounts[to + step], out.cells[to + step] = amounts[start + step], cells[start + step]


def copied(sketches: Sketches, rows: np.ndarray, block: Signatures) -> Counted:
    """The amounts and cells that the sketches hold for some rows, whose signatures are `block`."""
    found = Counted(block.offsets, np.empty(len(block.regions), np.uint8), np.empty(len(block.regions), np.uint16))
    _copy(sketches.table, sketches.starts, sketches.starts.searchsorted(rows, "right"), rows, found)
    return found


def counted(snapshot: Snapshot, rows: np.ndarray, block: Signatures) -> Counted:
    """The amounts and cells of some rows, whose signatures are `block`. It uses the sketches if they are open."""
    if sketches := open_sketches(snapshot, colour_recipe(snapshot.profile).kind):
        return copied(sketches, rows, block)
    return _worked_out(snapshot.profile, block, snapshot.column("thumbnails", rows))
