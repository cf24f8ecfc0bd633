"""Searching by a part of a picture: cutting it out, and matching it one way."""

import math
import os
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from regionmatch.index.errors import UsageError
from regionmatch.index.images import Decodable, Picture, decode
from regionmatch.index.limits import MAX_SIDE
from regionmatch.index.match.matcher import Flows, Matcher
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.search.options import Options, weight_column
from regionmatch.index.search.pairs import load_picture
from regionmatch.index.search.query import cost_fill
from regionmatch.index.signatures import WEIGHT, Signatures
from regionmatch.index.sources.locations import Roots

SCALES = ((0.28, 1.0), (1.0, 1.12))
"""A part's longest side as a share of the profile's size, and what its costs are multiplied by there.

A larger picture has smoother regions, which are nearer to everything; the factor evens that out.
"""

UNLIMITED = 1e6  # A capacity at which no region runs out.
MOST_DECODED = 2**24  # The pixels of the whole image, at the scale at which a part is cut from it.

_UNPRUNED = np.empty(0, np.float32)


class Part(NamedTuple):
    """A box (left, top, right, bottom) in an upright image's pixels, and any mask, shaped like the whole image."""

    box: tuple[float, ...]
    mask: np.ndarray | None = None

    def within(self, size: tuple[int, int]) -> np.ndarray:
        """The box, trimmed to an image's size."""
        width, height = size
        if self.mask is not None and self.mask.shape != (height, width):
            given = "{1}×{0}".format(*self.mask.shape)
            raise UsageError(f"the mask is {given} pixels, and must be {width}×{height}, as the upright image is")
        box = np.clip(self.box, 0, size * 2)
        if min(box[2:] - box[:2]) < 1:
            raise UsageError(f"the box lies outside the image, which is {width}×{height} pixels when upright")
        return box

    def cut(self, image: Decodable, size: tuple[int, int], side: int) -> Picture:
        """The part, at most `side` pixels long. The image, of a known size, is decoded as finely as that takes."""
        box = self.within(size)
        scale = min(side / max(box[2:] - box[:2]), math.sqrt(MOST_DECODED / math.prod(size)))
        whole = decode(image, round(max(size) * scale))
        edges = box * np.tile(np.divide(whole.mask.shape[::-1], size), 2)
        left, top = np.minimum(np.rint(edges[:2]), np.subtract(whole.mask.shape[::-1], 1)).astype(int)
        right, bottom = np.maximum(np.rint(edges[2:]), (left + 1, top + 1)).astype(int)
        pixels, shown = whole.pixels[top:bottom, left:right].copy(), whole.mask[top:bottom, left:right].copy()
        if self.mask is not None:
            left, top, right, bottom = box.astype(int)
            marks = Image.fromarray(self.mask[top:bottom, left:right] * np.uint8(255))
            cover = np.asarray(marks.resize(shown.shape[::-1], Image.Resampling.BOX))
            shown &= cover >= cover.max() / 2
        if not shown.any():
            raise UsageError("that part of the image is wholly transparent; choose another")
        return Picture(pixels, shown, size)


def _shrunk(picture: Picture, side: int) -> Picture:
    return decode(np.dstack([picture.pixels, picture.mask * np.uint8(255)]), side)


def _box(given: Any) -> tuple[float, ...]:
    try:
        edges = given.strip("()[] ").replace(",", " ").split() if isinstance(given, str) else given
        left, top, right, bottom = box = tuple(map(float, edges))
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"a box is four numbers, LEFT,TOP,RIGHT,BOTTOM, not {given!r}") from None
    if not (all(map(math.isfinite, box)) and right - left >= 1 and bottom - top >= 1):
        raise UsageError(f"a box is LEFT,TOP,RIGHT,BOTTOM in pixels, at least one wide and one high, not {given!r}")
    return box


def _mask(given: Any, roots: Roots) -> np.ndarray:
    """An array's pixels that are not zero. A picture's that are opaque or, if all are, not black."""
    if isinstance(given, str | os.PathLike | bytes | Image.Image):
        picture = load_picture(given, MAX_SIDE, roots)
        light = picture.pixels.max(axis=2)
        return light > light.max() // 8 if picture.mask.all() else picture.mask  # JPEG leaves black a little grey.
    try:
        values = np.asarray(given)
    except ValueError:
        values = np.empty(0)
    if values.dtype.kind in "buif" and values.ndim == 2:
        return np.nan_to_num(values) != 0
    if values.dtype.kind in "buif" and values.ndim == 3 and values.shape[2] <= 4:
        return _mask(Image.fromarray(np.squeeze((values != 0) * np.uint8(255))), roots)
    raise UsageError("a mask is an image, or an array (height, width) that is not zero on the part to search for")


def chosen_part(options: Options, roots: Roots = ()) -> Part | None:
    """The part that the options ask for, if they do."""
    if options.mask is None:
        return None if options.box is None else Part(_box(options.box))
    mask = _mask(options.mask, roots)
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        raise UsageError("the mask is empty; make it white, or not zero, on the part to search for")
    return Part((columns[0], rows[0], columns[-1] + 1, rows[-1] + 1), mask)


def _favour_inside(labels: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """A box's regions, with less weight for those that are common along its edge: they are mostly background."""
    if labels.min() < 0 or min(labels.shape) < 8:  # A mask has told the background already.
        return regions
    inside = np.bincount(labels[1:-1, 1:-1].ravel(), minlength=len(regions))
    edge = np.bincount(labels.ravel(), minlength=len(regions)) - inside
    inside, edge = inside / inside.sum(), edge / edge.sum()
    weighed = regions.astype(np.float32)
    weighed[:, WEIGHT] *= (inside / (inside + edge) + 0.02) ** 2
    return weighed


class PartMatcher(Matcher):
    """Sends each region of a part to its nearest partner, wherever that lies and however large it is.

    Texture changes with size, so the part is segmented at each of `SCALES`, and an image is matched at its best.
    """

    def __init__(self, profile: Profile, large: Picture, options: Options) -> None:
        columns = np.flatnonzero(~np.isin(profile.columns, profile.placed))
        self._scales: list[tuple[Matcher, np.float32]] = []
        self.labels: list[np.ndarray] = []
        for share, handicap in SCALES:
            picture = _shrunk(large, round(share * profile.size))
            if not self.labels or picture.mask.shape != self.labels[-1].shape:
                labels, signature = profile.encode(picture)
                self.regions = signature.regions
                fill = cost_fill(profile, self.regions, options.distance, columns=columns)
                weighed, column = _favour_inside(labels, self.regions), weight_column(options.weights)
                self._scales.append((Matcher(weighed, fill, column, capacity=UNLIMITED), np.float32(handicap)))
                self.labels.append(labels)
        self.width = max(matcher.width for matcher, _ in self._scales)

    def distances(self, block: Signatures, best: np.ndarray = _UNPRUNED) -> np.ndarray:
        out = np.min([matcher.distances(block, best / factor) * factor for matcher, factor in self._scales], axis=0)
        best[:] = np.sort(np.concatenate([best, out]))[: len(best)]
        return out

    def scale_for(self, regions: np.ndarray) -> int:
        """Which of `labels` an image is matched with."""
        return int(np.argmin([matcher.flows(regions).distance * factor for matcher, factor in self._scales]))

    def flows(self, regions: np.ndarray) -> Flows:
        matcher, factor = self._scales[self.scale_for(regions)]
        distance, weights, costs = matcher.flows(regions)
        return Flows(float(np.float32(distance) * factor), weights, costs * factor)
