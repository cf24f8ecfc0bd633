"""Exhaustive distances, and the measures of a ranking."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from regionmatch.index.match.scorer import Scorer
from regionmatch.index.match.signatures import Signatures


def scan(scorers: Iterator[Scorer], stored: Sequence[np.ndarray], nearest: int = 0) -> np.ndarray:
    """IRM distances (queries, stored). With `nearest`, those that are surely not among so many may be infinite."""
    blocks = [Signatures.of(stored[start : start + 256]) for start in range(0, len(stored), 256)]
    rows = []
    for scorer in scorers:
        best = np.full(nearest, np.inf, np.float32)
        rows.append(np.concatenate([scorer.distances(block, best) for block in blocks]))
    return np.array(rows)


def precisions(distances: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's average precision and precision at 10, when it queries all the others."""
    others = np.where(np.eye(len(labels), dtype=bool), -np.inf, distances)
    relevant = labels[np.argsort(others, axis=1, kind="stable")[:, 1:]] == labels[:, None]
    precision = relevant.cumsum(axis=1) / np.arange(1, len(labels))
    return (precision * relevant).sum(axis=1) / relevant.sum(axis=1), precision[:, 9]


def same_pictures(pixels: Sequence[np.ndarray]) -> np.ndarray:
    """(n, n) bool: the pairs whose 8×8 grey thumbnails correlate above 0.998, and so are one picture saved twice."""
    greys = [Image.fromarray(image).convert("L").resize((8, 8), Image.Resampling.BOX) for image in pixels]
    return np.corrcoef([np.ravel(grey) for grey in greys]) > 0.998
