"""What palettes and `colours` need of each stored region: how much of it counts, and its cell of colour."""

import functools
from typing import NamedTuple

import numpy as np

from regionmatch.index.colours.backdrop import find_backdrops, lumas_of
from regionmatch.index.colours.cells import cells_of, tones_of
from regionmatch.index.colours.fitted import fitted
from regionmatch.index.colours.subject import FEATURES, Network, region_weights, subject_features
from regionmatch.index.match import AREA, Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.runtime import kernel
from regionmatch.index.store import Snapshot

_BLOCK_REGIONS = 8192  # Their features stay in the processor's cache.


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
    return Network(
        inputs, *(np.array(table[name], np.float32) for name in ("biases", "outputs")), np.float32(table["offset"])
    )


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
            shares[region] *= max(weights[region], np.float32(1e-6)) if weighed[image] else np.float32(1)
            largest = max(largest, shares[region])
        scale = np.float32(255) / largest
        for region in range(offsets[image], offsets[image + 1]):
            amounts[region] = np.int32(shares[region] * scale + np.float32(0.5))
    return amounts


def counted(snapshot: Snapshot, rows: np.ndarray, block: Signatures) -> Counted:
    """Work it out for some rows, whose signatures are `block`. An image's answer does not depend on the others."""
    found, shares, features, tones = subjects_of(snapshot.profile, block, snapshot.column("thumbnails", rows))
    amounts = _amounts(block.offsets, found, shares, region_weights(features, _network()))
    return Counted(block.offsets, amounts, cells_of(tones))


def in_blocks(snapshot: Snapshot, rows: np.ndarray) -> list[np.ndarray]:
    step = max(1, int(_BLOCK_REGIONS / snapshot.mean_regions))
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def _joined(parts: list[Counted]) -> Counted:
    offsets = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum()
    return Counted(offsets, np.concatenate([it.amounts for it in parts]), np.concatenate([it.cells for it in parts]))


def _every_row(snapshot: Snapshot) -> Counted:
    """A shard keeps its part, so a new version works out only its new shards."""
    for shard, first, last in zip(snapshot.shards, snapshot.starts, snapshot.starts[1:], strict=False):
        if Counted not in shard.cache:
            blocks = in_blocks(snapshot, np.arange(first, last))
            shard.cache[Counted] = _joined([counted(snapshot, rows, snapshot.signatures(rows)) for rows in blocks])
    return _joined([shard.cache[Counted] for shard in snapshot.shards])


@kernel
def _take(table: Counted, rows: np.ndarray, out: Counted) -> None:
    for image, row in enumerate(rows):
        source, target = np.uint64(table.offsets[row]), np.uint64(out.offsets[image])
        for step in range(np.uint64(out.offsets[image + 1] - out.offsets[image])):
            out.amounts[target + step], out.cells[target + step] = (
                table.amounts[source + step],
                table.cells[source + step],
            )


def remembered(snapshot: Snapshot, rows: np.ndarray, block: Signatures) -> Counted:
    """What `counted` gives, from a table of the whole version that the first call makes."""
    out = Counted(block.offsets, np.empty(len(block.regions), np.uint8), np.empty(len(block.regions), np.uint16))
    _take(snapshot.once(_every_row), rows, out)
    return out
