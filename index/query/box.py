"""Searching by a part of a picture: cutting it out, and matching it one way."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from regionmatch.index.errors import TransparentError, UsageError
from regionmatch.index.images import BOX_GAP, Decodable, Picture, decode, shrunk, upright_size
from regionmatch.index.match import (
    REGIONS_ALONE,
    UNPRUNED,
    WEIGHT,
    Flows,
    Rule,
    Scorer,
    Signatures,
    works_in_place,
)
from regionmatch.index.profiles import Profile
from regionmatch.index.query.options import MatchOptions
from regionmatch.index.sources import AnyImage, Roots, named, source_of

SCALES = ((0.28, 1.0), (1.0, 1.12))
"""A part's longest side as a share of the profile's size, and what its costs are multiplied by there.

A larger picture has smoother regions, which are nearer to everything. The factor makes up for that.
"""

MOST_DECODED = 2**24  # The most pixels of a mask that are held as floats, at 16 bytes each.

_CLEAR = "that part of the image is wholly transparent; choose another"


def _finest_side(size: tuple[int, int]) -> int:
    """The longest side at which a mask is decoded."""
    step = math.ceil(math.sqrt(math.prod(size) / MOST_DECODED))
    return max(size) // (BOX_GAP * step) if step > 1 else max(size)


class Part(NamedTuple):
    """A box (left, top, right, bottom) in an upright image's pixels.

    A mask also gives `marks`, the chosen pixels of the box at any scale, and the `size` that the image must have.
    """

    box: tuple[float, ...]
    marks: np.ndarray | None = None
    size: tuple[int, int] | None = None

    def _within(self, size: tuple[int, int]) -> np.ndarray:
        """The box, trimmed to an image's size."""
        spelled = "{}×{}".format
        if self.size and self.size != size:
            given = spelled(*self.size)
            raise UsageError(f"the mask is {given} pixels, and must be {spelled(*size)}, as the upright image is")
        box = np.clip(self.box, 0, size * 2)
        if min(box[2:] - box[:2]) < 1:
            raise UsageError(f"the box lies outside the image, which is {spelled(*size)} pixels when upright")
        return box

    def cut(self, image: Decodable, size: tuple[int, int], side: int) -> Picture:
        """The part, at most `side` pixels long, of an image whose upright size is known."""
        try:
            window = decode(image, side, tuple(self._within(size) / (size * 2)))
        except TransparentError:
            decode(image, side)  # If all of it is transparent, the fault is the image's.
            raise UsageError(_CLEAR) from None
        pixels, shown = window.pixels, window.mask
        if self.marks is not None:
            marks = Image.fromarray(self.marks * np.uint8(255))
            cover = np.asarray(marks.resize(shown.shape[::-1], Image.Resampling.BOX))
            shown &= cover >= cover.max() / 2
        if not shown.any():
            raise UsageError(_CLEAR)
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


def _painted_mask(given: AnyImage, roots: Roots) -> tuple[np.ndarray, tuple[int, int]]:
    """A picture's marked pixels, and its size. Those are the opaque ones or, if all are opaque, the ones not black."""
    source = source_of(given, roots)
    with named(given):
        picture = decode(source, _finest_side(upright_size(source)))
    light = picture.pixels.max(axis=2)
    return light > light.max() // 8 if picture.mask.all() else picture.mask, picture.size  # JPEG greys black a little.


def _array_mask(given: Any) -> tuple[np.ndarray, tuple[int, int]]:
    """The same for an array, in which any value but zero counts."""
    try:
        values = np.asarray(given)
    except ValueError:
        values = np.empty(0)
    if values.dtype.kind not in "buif" or values.ndim not in (2, 3) or values.shape[2:] > (4,):
        raise UsageError("a mask is an image, or an array (height, width) that is not zero on the part to search for")
    marked = np.atleast_3d(np.nan_to_num(values) != 0)
    if marked.shape[2] in (2, 4):
        marked = marked[..., :-1] if marked[..., -1].all() else marked[..., -1:]
    return np.asarray(marked.any(axis=2)), (marked.shape[1], marked.shape[0])


def chosen_part(options: MatchOptions, roots: Roots = ()) -> Part | None:
    """The part that the options ask for, if they do."""
    if (given := options.get("mask")) is None:
        return Part(_box(options["box"])) if "box" in options else None
    painted = isinstance(given, str | os.PathLike | bytes | Image.Image)
    mask, size = _painted_mask(given, roots) if painted else _array_mask(given)
    if not (box := Image.fromarray(mask).getbbox()):
        raise UsageError("the mask is empty; make it white, or not zero, on the part to search for")
    left, top, right, bottom = box
    return Part(tuple(np.multiply(box, size * 2) / (mask.shape[::-1] * 2)), mask[top:bottom, left:right], size)


def _favour_inside(labels: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """A box's regions, with less weight for those that are common along its edge: they are mostly background."""
    if labels.min() < 0 or min(labels.shape) < 8:  # A mask has left the background out already.
        return regions
    inside = np.bincount(labels[1:-1, 1:-1].ravel(), minlength=len(regions))
    edge = np.bincount(labels.ravel(), minlength=len(regions)) - inside
    inside, edge = inside / inside.sum(), edge / edge.sum()
    weighed = regions.astype(np.float32)
    weighed[:, WEIGHT] *= (inside / (inside + edge) + 0.02) ** 2
    return weighed


class Scaled(NamedTuple):
    """A part at one of `SCALES`: its signature, the factor for its costs, and its labels."""

    signature: Signatures
    factor: float
    labels: np.ndarray


def scaled_parts(profile: Profile, large: Picture, extras: Mapping[str, np.ndarray]) -> list[Scaled]:
    """A part, segmented at each of `SCALES` that differs. `extras` describe it as a whole, at every scale."""
    parts: list[Scaled] = []
    for share, factor in SCALES:
        picture = shrunk(large, round(share * profile.size))
        if not parts or picture.mask.shape != parts[-1].labels.shape:
            [labels], signature = profile.encode([picture], REGIONS_ALONE)
            parts.append(Scaled(signature._replace(extras={**signature.extras, **extras}), factor, labels))
    return parts


class PartScorer:
    """Sends each region of a part to its nearest partner, wherever that lies and however large it is.

    Texture changes with size, so an image gets its least distance over the part's scales.
    """

    def __init__(self, profile: Profile, parts: Sequence[Scaled], rule: Rule) -> None:
        self._scales: list[tuple[Scorer, np.float32, np.ndarray]] = []
        for signature, factor, labels in parts:
            weighed = signature._replace(regions=_favour_inside(labels, signature.regions))
            self._scales.append((profile.scorer(weighed, rule._replace(part=True)), np.float32(factor), labels))
        self.in_place = all(works_in_place(scorer) for scorer, _ in self.scales)
        self.signature = parts[-1].signature
        self.width = max(scorer.width for scorer, _, _ in self._scales)
        self.extras = self._scales[0][0].extras

    @property
    def scales(self) -> list[tuple[Scorer, np.float32]]:
        """Each scale's scorer, and its factor."""
        return [scale[:2] for scale in self._scales]

    def distances(self, block: Signatures, best: np.ndarray = UNPRUNED) -> np.ndarray:
        out = reduce(np.minimum, [it.distances(block, best / factor) * factor for it, factor, _ in self._scales])
        best[:] = np.sort(np.concatenate([best, out]))[: len(best)]
        return out

    def _best_scale(self, image: Signatures) -> tuple[Scorer, np.float32, np.ndarray]:
        return min(self._scales, key=lambda scale: scale[0].flows(image).distance * scale[1])

    def labels(self, image: Signatures) -> np.ndarray:
        """The part's labels at the scale at which it matches an image."""
        return self._best_scale(image)[2]

    def flows(self, image: Signatures) -> Flows:
        scorer, factor, _ = self._best_scale(image)
        distance, weights, costs, extras = scorer.flows(image)
        scaled = {name: float(share * factor) for name, share in extras.items()}
        return Flows(float(np.float32(distance) * factor), weights, costs * factor, scaled)
