"""Proposing pairs among many pictures from their keypoints, in time that grows about as their number does.

Each of several orders sorts all the codes by some of their bits, and a code meets only the few beside it. It keeps its
nearest. Two pictures are proposed if several such matches agree on a placement. Every step has a fixed limit for each
keypoint or picture, so a family of look-alikes costs no more than as many unrelated pictures' limits.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from regionmatch.index.edits.keypoints import NEAR, agreeing, bits_apart, placement
from regionmatch.index.runtime import inline, kernel

ORDERS = 24
PARTNERS = 12
"""The most pairs that are proposed for one picture."""

_WINDOW = 16
_KEPT = 8  # Matches for each keypoint.
_AHEAD = 1024  # Codes that are gathered at a time.
_KEY_BITS = 24
_WORTH = NEAR + 6  # A match counts for this, less its distance.
_LEAST_SCORE, _STRONG_SCORE = 28, 150


class Ballot(NamedTuple):
    """The keypoints of many pictures. Picture i has those from `offsets[i]` to `offsets[i + 1]`.

    spots:  as in `Keypoints`, but float16, which places them within a quarter of a pixel.
    border: if given, a picture before this one is paired only with those from this one on.
    """

    offsets: np.ndarray
    spots: np.ndarray
    codes: np.ndarray
    border: int | None = None


class _Matches(NamedTuple):
    """For some keypoints, (keypoints, `_KEPT`): the numbers of their nearest as int32 or −1, and uint8 distances."""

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
def _offer(matches: _Matches, own: int, other: int, distance: int) -> None:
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


@inline
def _count_near(codes: np.ndarray, own: int, low: int, high: int) -> int:
    """How many of the codes from `low` to `high` are near one."""
    count = 0
    for other in range(np.uint64(low), np.uint64(high)):
        count += bits_apart(codes, own, codes, other)[0] <= NEAR
    return count


@kernel
def _meet(
    order: np.ndarray, codes: np.ndarray, first: int, slots: np.ndarray, barred: np.ndarray, matches: _Matches
) -> None:
    """Offer some keypoints those that are just before and after them in an order.

    The keypoint `first + i` has the row `slots[i]` in `matches`, or −1. That row of `barred`, (rows, 2), has the range
    of the keypoints that it must not match.
    """
    ahead = _AHEAD if len(barred) * _WINDOW > len(order) else 0  # Otherwise few of the windows overlap.
    held, start, stop = np.empty((2 * _WINDOW + 1 + ahead, 2), np.uint64), 0, 0  # The codes of `order[start:stop]`.
    for place in range(len(order)):
        own = order[place]
        if np.uint64(own - first) >= np.uint64(len(slots)) or slots[own - first] < 0:
            continue
        low, high = max(0, place - _WINDOW), min(place + 1 + _WINDOW, len(order))
        if high > stop:
            start, stop = low, min(high + ahead, len(order))
            for at in range(stop - start):
                other = order[np.uint64(start + at)]
                held[at, 0], held[at, 1] = codes[other, 0], codes[other, 1]
        if _count_near(held, place - start, low - start, high - start) > 1:  # It is near itself.
            slot = slots[own - first]
            for near in range(low, high):
                distance = bits_apart(held, place - start, held, near - start)[0]
                if distance <= NEAR and not barred[slot, 0] <= order[near] < barred[slot, 1]:
                    _offer(matches, slot, order[near], distance)


def order_of(codes: np.ndarray, number: int) -> np.ndarray:
    """(keypoints,) uint32: their numbers in one of the `ORDERS`."""
    random = np.random.default_rng(number)
    pivot = 64 + random.integers(64)
    bits = np.append(random.permutation(np.delete(np.arange(128), pivot))[:_KEY_BITS], pivot)
    masks = np.zeros((len(bits), 2), np.uint64)
    masks[np.arange(len(bits)), bits // 64] = np.uint64(1) << (bits % 64).astype(np.uint64)
    keys = _sort_keys(codes, masks)
    keys.sort()
    order = keys.astype(np.uint32)
    order.flags.writeable = False  # Like one that is mapped from a file, so that `_meet` is compiled once.
    return order


def near_codes(ballot: Ballot, pictures: np.ndarray, orders: Iterable[np.ndarray]) -> list[np.ndarray]:
    """For each of some ascending pictures, (its keypoints, `_KEPT`) int32: the nearest that the orders find, or −1.

    A picture's answer does not depend on which others are asked for.
    """
    starts, stops = ballot.offsets[pictures], ballot.offsets[pictures + 1]
    counts, barred = stops - starts, np.column_stack([starts, stops])
    if ballot.border is not None:
        border, end = ballot.offsets[[ballot.border, -1]]
        barred = np.where(pictures[:, None] < ballot.border, [0, border], [border, end])
    ends, barred = np.cumsum(counts), np.repeat(barred.astype(np.uint32), counts, axis=0)
    slots, rows = np.full(stops[-1] - starts[0], -1, np.int32), np.arange(ends[-1])
    slots[rows + np.repeat(stops - ends - starts[0], counts)] = rows
    matches = _Matches(np.full((ends[-1], _KEPT), -1, np.int32), np.full((ends[-1], _KEPT), 255, np.uint8))
    for order in orders:
        _meet(order, ballot.codes, int(starts[0]), slots, barred, matches)
    return np.split(matches.nearest, ends[:-1])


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
    ballot: Ballot, picture: int, nearest: np.ndarray, few: bool = False
) -> Iterator[tuple[int, np.ndarray | None]]:
    """A picture's likeliest partners, the best first: each one's number, and a guess at its matrix.

    `nearest` is its `near_codes`. With `few`, it gives only the best, and the next two if they are strong.
    """
    own, places = np.nonzero(nearest >= 0)
    other = nearest[own, places].astype(np.int64)
    order = np.argsort(other)
    own, other = own[order] + ballot.offsets[picture], other[order]
    pictures, starts = np.unique(np.searchsorted(ballot.offsets, other, "right") - 1, return_index=True)
    starts = np.append(starts, len(own))
    spots = ballot.spots[np.array([own, other])].astype(np.float32)
    scores, agreed, mirrored = _tally(spots, ballot.codes, own, other, starts)
    most = np.clip(np.count_nonzero(scores >= _STRONG_SCORE), 1, 3) if few else PARTNERS
    for run in np.argsort(-scores, kind="stable")[: min(most, np.count_nonzero(scores >= _LEAST_SCORE))]:
        chosen = starts[run] + np.flatnonzero(agreed[starts[run] : starts[run + 1]])
        guess = placement(spots[0, chosen], spots[1, chosen], mirrored[chosen[0]])
        yield int(pictures[run]), guess
