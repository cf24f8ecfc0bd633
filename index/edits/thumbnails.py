"""Telling from the store's 8×8 grey thumbnails which images may hold a query's picture, or be part of it."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from regionmatch.index.edits.finding import flips

_CELLS, _SIDE = 8, 64  # Along a thumbnail, and along the query as it is sampled.
_ZOOM, _ZOOMS, _STEP = 1.12, 9, 1 / 16  # Parts are tried at sizes this far apart, and in steps of half a cell.
_NOISE = 4.0  # The squared difference between cells that a coarse placement leaves.


class _Placements(NamedTuple):
    """Ways to lay the query on a thumbnail, as pairs of placements along one axis.

    sampling: (spans · 8, `_SIDE`), each cell's mean over the query's pixels, for each placement along an axis.
    down, across: (placements,), which of those each placement has.
    weights: (placements, 64), summing to 1. A cell counts by how fully the query covers it.
    trust: (placements,), which grows with the cells that are covered.
    """

    sampling: np.ndarray
    down: np.ndarray
    across: np.ndarray
    weights: np.ndarray
    trust: np.ndarray


@cache
def _placements(inside: bool) -> _Placements:
    """The query as a part of the stored picture if `inside`, and else the stored picture as a part of the query."""
    parts = _ZOOM ** -np.arange(_ZOOMS, dtype=np.float64)
    spans = [(part, start) for part in parts for start in np.linspace(0, 1 - part, round((1 - part) / _STEP) + 1)]
    sizes, starts = np.array(spans).T[..., None]
    lines = np.arange(_CELLS + 1) / _CELLS
    edges = ((lines - starts) / sizes if inside else starts + lines * sizes)[..., None] * _SIDE
    pixels = np.arange(_SIDE)
    overlaps = np.maximum(np.minimum(edges[:, 1:], pixels + 1) - np.maximum(edges[:, :-1], pixels), 0)
    covered = overlaps.sum(axis=2, keepdims=True)
    shares = (covered / np.diff(edges, axis=1))[..., 0] ** 4
    longer, shorter = np.maximum(sizes, sizes.T), np.minimum(sizes, sizes.T)
    down, across = np.nonzero((longer < shorter * _ZOOM**1.5) | (longer > 0.85) & (shorter > 0.5))
    weights = (shares[down, :, None] * shares[across, None]).reshape(len(down), -1).astype(np.float32)
    cells = weights.sum(axis=1, keepdims=True)
    sampling = (overlaps / np.maximum(covered, 1e-9)).reshape(-1, _SIDE).astype(np.float32)
    return _Placements(sampling, down, across, weights / cells, (cells[:, 0] / 16) ** 0.25)


def _resized(grey: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)


def part_evidence(grey: np.ndarray, thumbnails: np.ndarray, inside: bool) -> np.ndarray:
    """(images,): how much better each uint8 thumbnail fits the query, at its best placement, than the others do there.

    It is the log of a ratio of squared differences. The query is also tried in a mirror.
    """
    sampling, down, across, weights, trust = _placements(inside)
    means = sampling @ (_resized(grey, _SIDE) - 128) @ sampling.T
    expected = means.reshape(-1, _CELLS, len(means) // _CELLS, _CELLS)[down, :, across].reshape(len(down), -1)
    squares = thumbnails.reshape(-1, _CELLS, _CELLS).astype(np.float32) - 128
    stored = np.concatenate([squares, squares[..., ::-1]]).reshape(-1, _CELLS**2)
    errors = np.hstack([weights, -2 * weights * expected]) @ np.hstack([stored * stored, stored]).T
    errors += (weights * expected * expected).sum(axis=1, keepdims=True) + _NOISE
    np.log(errors, out=errors)
    errors -= errors.mean(axis=1, keepdims=True)
    errors *= trust[:, None]
    return -errors.min(axis=0).reshape(2, -1).min(axis=0)


def _unit_vectors(thumbnails: np.ndarray) -> np.ndarray:
    """float32 (images, 64): the thumbnails without their brightness and contrast."""
    vectors = thumbnails.astype(np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1)[:, None]
    return vectors


def whole_likeness(greys: list[np.ndarray], thumbnails: np.ndarray) -> np.ndarray:
    """(images,): each thumbnail's greatest correlation with any of some pictures, under any flip or turn."""
    turned = np.array([flip.ravel() for grey in greys for flip, _ in flips(_resized(grey, _CELLS))])
    return (_unit_vectors(turned) @ _unit_vectors(thumbnails).T).max(axis=0)
