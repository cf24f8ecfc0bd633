"""SIFT keypoints (Lowe, 2004), with 128-bit codes that also match in a mirror, and the placement that matches agree on.

A descriptor is split into the part that a mirror keeps and the part that it negates. Each part gives 64 bits, the sides
of random planes (Charikar, 2002). So a mirror image has the same first word, and the complement of the second.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from regionmatch.index.edits.scene import Scene, shrunk
from regionmatch.index.runtime import bit_count, inline, kernel

_AREA = 128 * 96  # Pixels in which keypoints are sought. SIFT doubles each side first.
_MOST, _FEWEST = 96, 32  # Keypoints for a picture of that area, and for the smallest.
_CONTRAST = 0.01  # A quarter of SIFT's usual threshold, so that a faint picture has keypoints too.
_MARGIN = 0.1  # Round the subject, as a share of its size.
_LEAST_SIDE = 8

NEAR = 26
"""The most bits, of 128, in which the codes of one spot differ."""

_MOST_TURN, _MOST_SLIP = 0.35, 0.12  # Shares by which two matches may disagree: in turn and zoom, and in place.
_LOOSELY_NEAR = NEAR + 8  # Between two pictures there are few rivals, so a match may be looser.


class Keypoints(NamedTuple):
    """`spots` (n, 4) float32: x, y, size, and the angle in radians. `codes` (n, 2) uint64."""

    spots: np.ndarray
    codes: np.ndarray


def _descriptors(grey: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Spots (n, 4) and RootSIFT descriptors (n, 128) (Arandjelović and Zisserman, 2012)."""
    sift = cv2.SIFT.create(count, contrastThreshold=_CONTRAST)
    found, descriptors = sift.detectAndCompute(grey, None) if min(grey.shape) >= _LEAST_SIDE else ((), None)
    if descriptors is None or not found:
        return np.empty((0, 4), np.float32), np.empty((0, 128), np.float32)
    spots = np.array([(*point.pt, point.size, point.angle) for point in found[:count]], np.float32)
    spots[:, :2] += 0.25  # From SIFT's pixel centres, which its doubling shifts, to the picture's corner.
    spots[:, 3] *= np.pi / 180
    descriptors = descriptors[:count]
    return spots, np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))


@cache
def _planes() -> tuple[np.ndarray, np.ndarray]:
    """The mean descriptor, and (128, 128) planes: 64 for what a mirror keeps, then 64 for what it negates.

    All descriptors share a few strong directions, which would decide every bit. So the planes are partly whitened, on
    the keypoints of a seeded heap of discs, which has the statistics of a photo.
    """
    random = np.random.default_rng(0)
    heap = np.zeros((192, 192), np.uint8)
    for x, y, share, level in random.random((2500, 4)):
        cv2.circle(heap, (int(x * 192), int(y * 192)), int(min(40, 2 / (share + 1e-9) ** 0.5)), int(level * 256), -1)
    mirror = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()
    sample = _descriptors(heap, 4096)[1].astype(np.float64)
    sample = np.concatenate([sample, sample[:, mirror]])
    values, vectors = np.linalg.eigh(np.cov(sample.T))
    whiten = vectors * (values + values.mean()) ** -0.25 @ vectors.T
    first, second = random.standard_normal((2, 128, 64))
    halves = first + first[mirror], second - second[mirror]
    planes = [whiten @ left @ right for left, _, right in (np.linalg.svd(half, full_matrices=False) for half in halves)]
    return sample.mean(axis=0).astype(np.float32), np.hstack(planes).astype(np.float32)


def _of_subject(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """As `_descriptors`, for a scene's subject, with the spots in the scene's own pixels."""
    left, top, right, bottom = scene.subject
    across, down = round(_MARGIN * (right - left)), round(_MARGIN * (bottom - top))
    left, top = max(0, left - across), max(0, top - down)
    part = scene.grey[top : bottom + down, left : right + across]
    small = shrunk(part, (_AREA / part.size) ** 0.5)
    spots, descriptors = _descriptors(small, max(_FEWEST, round(_MOST * min(1, small.size / _AREA))))
    zoom = np.divide(part.shape, small.shape)
    return (spots * (zoom[1], zoom[0], zoom.mean(), 1) + (left, top, 0, 0)).astype(np.float32), descriptors


def find_keypoints(scene: Scene) -> Keypoints:
    """A scene's strongest keypoints. A cut-out has those of its outline on both white and black."""
    if scene.cut_out:
        white, black = find_keypoints(scene.on(255)), find_keypoints(scene.on(0))
        return Keypoints(np.concatenate([white.spots, black.spots]), np.concatenate([white.codes, black.codes]))
    (spots, descriptors), (mean, planes) = _of_subject(scene), _planes()
    return Keypoints(spots, np.packbits((descriptors - mean) @ planes > 0, axis=1).view(np.uint64))


@inline
def bits_apart(first: np.ndarray, a: int, second: np.ndarray, b: int) -> tuple[int, bool]:
    """The Hamming distance between rows of two arrays of codes, and whether it is that of the mirror image."""
    negated = bit_count(first[a, 1] ^ second[b, 1])
    return bit_count(first[a, 0] ^ second[b, 0]) + min(negated, 64 - negated), negated > 32


@inline
def _similarity(to: np.ndarray, source: np.ndarray, mirrored: bool) -> complex:
    """The turn and zoom, as a complex number, that take one spot to another after any mirroring of y."""
    angle = to[3] + source[3] if mirrored else to[3] - source[3]
    return to[2] / source[2] * complex(np.cos(angle), np.sin(angle))


@kernel
def agreeing(first: np.ndarray, second: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """(matches,) bool: the largest set of matches that agree with one of them on where the second picture lies.

    `first` and `second` are the matched spots, (matches, 4). SIFT gives some places twice; they count once.
    """
    count = len(first)
    turns, to, source = np.empty((3, count), np.complex128)
    for at in range(count):
        turns[at], to[at] = _similarity(first[at], second[at], mirrored[at]), complex(first[at, 0], first[at, 1])
        source[at] = complex(second[at, 0], -second[at, 1] if mirrored[at] else second[at, 1])
    best, chosen, most = np.zeros(count, np.bool_), np.zeros(count, np.bool_), 0
    for seed in range(count):
        if best[seed] and most > 8:
            continue
        votes = 0
        for at in range(count):
            chosen[at] = False
            if mirrored[at] == mirrored[seed] and abs(turns[at] - turns[seed]) <= _MOST_TURN * abs(turns[seed]):
                expected = (turns[at] + turns[seed]) / 2 * (source[at] - source[seed])
                if abs(to[at] - to[seed] - expected) <= _MOST_SLIP * abs(expected) + first[at, 2] / 2:
                    chosen[at] = True
                    for earlier in range(at):
                        if chosen[earlier] and (to[earlier] == to[at] or source[earlier] == source[at]):
                            chosen[at] = False
                    votes += chosen[at]
        if votes > most:
            best[:], most = chosen, votes
    return best


def placement(first: np.ndarray, second: np.ndarray, mirrored: bool) -> np.ndarray | None:
    """The 3×3 similarity that takes the spots `second` to the spots `first`. None if there is just one."""
    if len(first) < 2:
        return None
    flip = np.array([1, -1 if mirrored else 1, 1], np.float32)
    slack = float(np.median(first[:, 2])) / 2
    matrix, _ = cv2.estimateAffinePartial2D(second[:, :2] * flip[:2], first[:, :2].copy(), ransacReprojThreshold=slack)
    return None if matrix is None else np.vstack([matrix, [0, 0, 1]]) * flip


@kernel
def _nearest(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(matches, 3): for each code of `second` that has a near one in `first`, the two rows and whether mirrored."""
    matches, count = np.empty((len(second), 3), np.int64), 0
    for b in range(len(second)):
        least = _LOOSELY_NEAR + 1
        for a in range(len(first)):
            apart, mirrored = bits_apart(first, a, second, b)
            if apart < least:
                least, matches[count, 0], matches[count, 1], matches[count, 2] = apart, a, b, mirrored
        count += least <= _LOOSELY_NEAR
    return matches[:count]


def matched(first: Keypoints, second: Keypoints) -> np.ndarray | None:
    """Where the second picture's keypoints say that it lies in the first, or None if no two agree."""
    a, b, mirrored = _nearest(first.codes, second.codes).T
    chosen = agreeing(first.spots[a], second.spots[b], mirrored > 0)
    if chosen.sum() < 2:
        return None
    return placement(first.spots[a[chosen]], second.spots[b[chosen]], mirrored[chosen][0])
