"""Proposing pairs among many pictures from their keypoints, in time that grows about as their number does.

Each of several orders sorts all the codes by some of their bits, and a code meets only the next few. It keeps its
nearest. Two pictures are proposed if several such matches agree on a placement. Every step has a fixed limit for each
keypoint or picture, so a family of look-alikes costs no more than as many unrelated pictures' limits.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regionmatch.index.edits.keypoints import NEAR, agreeing, bits_apart, placement
from regionmatch.index.runtime import inline, kernel

ORDERS = 24
PARTNERS = 12
"""The most pairs that are proposed for one picture."""

_WINDOW = 16
_KEPT = 8  # Matches for each keypoint.
_STRETCH = 1 << 16  # Codes that are gathered at a time.
_KEY_BITS = 24
_WORTH = NEAR + 6  # A match counts for this, less its distance.
_LEAST_SCORE, _STRONG_SCORE = 28, 150


class Ballot(NamedTuple):
    """The keypoints of many pictures. Picture i has those from `offsets[i]` to `offsets[i + 1]`.

    spots: as in `Keypoints`, but float16, which places them within a quarter of a pixel.
    camps: (pictures,) int32. Two pictures of one camp are never paired.
    """

    offsets: np.ndarray
    spots: np.ndarray
    codes: np.ndarray
    camps: np.ndarray


class NearCodes(NamedTuple):
    """For each keypoint, (keypoints, `_KEPT`): its nearest in other camps as int32 or −1, and their uint8 distances."""

    nearest: np.ndarray
    distances: np.ndarray


@kernel
def _sort_keys(codes: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """(keypoints,) uint64: the bits that `masks` (bits, 2) picks, above the keypoint's number.

    A mirror negates the second word, so that word is first negated if it has the bit in the last row of `masks`.
    """
    keys = np.empty(len(codes), np.uint64)
    for at in range(len(codes)):
        kept, negated, key = codes[at, 0], codes[at, 1], np.uint64(0)
        negated = ~negated if negated & masks[-1, 1] else negated
        for bit in range(len(masks) - 1):
            key = key << np.uint64(1) | np.uint64((kept & masks[bit, 0] | negated & masks[bit, 1]) != 0)
        keys[at] = key << np.uint64(32) | np.uint64(at)
    return keys


@inline
def _offer(matches: NearCodes, own: int, other: int, distance: int) -> None:
    """Put a match among a keypoint's nearest, unless it is there already or they are all nearer."""
    nearest, distances = matches
    place = nearest.shape[1] - 1
    if distance < distances[own, place]:
        for at in range(nearest.shape[1]):
            if nearest[own, at] == other:
                return
        while place and distances[own, place - 1] > distance:
            nearest[own, place], distances[own, place] = nearest[own, place - 1], distances[own, place - 1]
            place -= 1
        nearest[own, place], distances[own, place] = other, distance


@kernel
def _meet(order: np.ndarray, codes: np.ndarray, camps: np.ndarray, matches: NearCodes, count: int) -> None:
    """Offer each of an order's first `count` keypoints the next few. `codes` and `camps` are in that order."""
    for a in range(min(count, len(order))):
        for b in range(a + 1, min(a + 1 + _WINDOW, len(order))):
            distance = bits_apart(codes, a, codes, b)[0]
            if distance <= NEAR and camps[a] != camps[b]:
                _offer(matches, order[a], order[b], distance)
                _offer(matches, order[b], order[a], distance)


def no_matches(ballot: Ballot) -> NearCodes:
    shape = len(ballot.codes), _KEPT
    return NearCodes(np.full(shape, -1, np.int32), np.full(shape, 255, np.uint8))


def add_matches(ballot: Ballot, matches: NearCodes, number: int) -> None:
    """Add the matches that one of the `ORDERS` finds."""
    random = np.random.default_rng(number)
    pivot = 64 + random.integers(64)
    bits = np.append(random.permutation(np.delete(np.arange(128), pivot))[:_KEY_BITS], pivot)
    masks = np.zeros((len(bits), 2), np.uint64)
    masks[np.arange(len(bits)), bits // 64] = np.uint64(1) << (bits % 64).astype(np.uint64)
    keys, camps = _sort_keys(ballot.codes, masks), np.repeat(ballot.camps, np.diff(ballot.offsets))
    keys.sort()
    for start in range(0, len(keys), _STRETCH):
        order = keys[start : start + _STRETCH + _WINDOW].astype(np.uint32)
        _meet(order, ballot.codes.take(order, axis=0), camps[order], matches, _STRETCH)


@kernel
def _tally(spots: np.ndarray, codes: np.ndarray, own: np.ndarray, other: np.ndarray, starts: np.ndarray) -> tuple:
    """For runs of matches with one other picture: each run's score, and for each match if it agrees and is mirrored.

    `spots` is (2, matches, 4): those of `own`, and those of `other`.
    """
    scores = np.zeros(len(starts) - 1, np.int64)
    agreed, mirrored, worth = np.zeros(len(own), np.bool_), np.empty(len(own), np.bool_), np.empty(len(own), np.int64)
    for at in range(len(own)):
        distance, mirrored[at] = bits_apart(codes, own[at], codes, other[at])
        worth[at] = _WORTH - distance
    for run in range(len(scores)):
        low, high = starts[run], starts[run + 1]
        if worth[low:high].sum() >= _LEAST_SCORE:
            chosen = agreeing(spots[0, low:high], spots[1, low:high], mirrored[low:high])
            for at in range(low, high):
                agreed[at] = chosen[at - low]
                scores[run] += worth[at] * agreed[at]
    return scores, agreed, mirrored


def partners(
    ballot: Ballot, matches: NearCodes, picture: int, few: bool = False
) -> Iterator[tuple[int, np.ndarray | None]]:
    """A picture's likeliest partners, the best first: each one's number, and a guess at its matrix.

    With `few`, it gives only the best, and the next two if they are strong.
    """
    low, high = ballot.offsets[picture : picture + 2]
    own, places = np.nonzero(matches.nearest[low:high] >= 0)
    other = matches.nearest[low + own, places].astype(np.int64)
    order = np.argsort(other)
    own, other = own[order] + low, other[order]
    pictures, starts = np.unique(np.searchsorted(ballot.offsets, other, "right") - 1, return_index=True)
    starts = np.append(starts, len(own))
    spots = ballot.spots[np.array([own, other])].astype(np.float32)
    scores, agreed, mirrored = _tally(spots, ballot.codes, own, other, starts)
    most = np.clip(np.count_nonzero(scores >= _STRONG_SCORE), 1, 3) if few else PARTNERS
    for run in np.argsort(-scores, kind="stable")[: min(most, np.count_nonzero(scores >= _LEAST_SCORE))]:
        chosen = starts[run] + np.flatnonzero(agreed[starts[run] : starts[run + 1]])
        guess = placement(spots[0, chosen], spots[1, chosen], mirrored[chosen[0]])
        yield int(pictures[run]), guess
