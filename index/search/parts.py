"""Searching by a part of a picture: cutting it out, and matching it one way."""

import math
import os
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from regionmatch.index.errors import UsageError
from regionmatch.index.images import Decodable, Picture, decode
from regionmatch.index.limits import MAX_SIDE
from regionmatch.index.match.matcher import Matcher
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.search.options import Options, weight_column
from regionmatch.index.search.pairs import load_picture
from regionmatch.index.search.query import Query, cost_fill
from regionmatch.index.sources.locations import Roots

UNLIMITED = 1e6  # A capacity at which no region runs out.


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
        whole = decode(image, round(max(size) * side / max(box[2:] - box[:2])))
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


def part_query(profile: Profile, image: Decodable, size: tuple[int, int], part: Part, options: Options) -> Any:
    """Each region of the part goes to its nearest partner, wherever that lies and however large it is."""
    labels, signature = profile.encode(part.cut(image, size, 48))
    regions, columns = signature.regions, np.flatnonzero(~np.isin(profile.columns, profile.placed))
    fill = cost_fill(profile, regions, options.distance, columns=columns)
    return Query(regions, Matcher(regions, fill, weight_column(options.weights), capacity=UNLIMITED)), labels
