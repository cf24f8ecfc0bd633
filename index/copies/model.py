"""A model of one picture: another picture, put through the same resizing and coding."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property, partial

import cv2
import numpy as np
from PIL import Image

from regionmatch.index.copies.coding import Coding, is_webp_of
from regionmatch.index.copies.residual import (
    BLOCK,
    beyond,
    block_peaks,
    coefficients,
    contrast,
    difference,
    noise_caps,
    overshoots,
    steps,
)

_SAMPLE_PIXELS = 1 << 18
_ROWS = 2 * BLOCK  # A JPEG's blocks of chroma are at most this tall.
_SLOW = np.isin(np.add.outer(np.arange(BLOCK), np.arange(BLOCK)), (1, 2, 3))  # Frequencies that filters leave alone.
_UNEXPLAINED = 0.09  # The share of a JPEG's error that clipping at black and white may add.
_MOST_RECODED = 1 << 22  # Pixels. Coding a larger picture as WebP a dozen times takes too long.
_NOISY = 12.0  # WebP at a low quality leaves up to this many times the noise that `holds` allows.
_HOPELESS = 24.0  # No other filter mends a root mean square error of this many levels.

Resize = Callable[[np.ndarray, tuple[int, int], slice], np.ndarray]
"""Gives some rows of a picture as it would be at another width and height."""


def _by_pillow(method: Image.Resampling, pixels: np.ndarray, size: tuple[int, int], rows: slice) -> np.ndarray:
    top, bottom, _ = rows.indices(size[1])
    step = len(pixels) / size[1]
    reach = 4 * max(step, 1)
    first, last = max(0, int(top * step - reach)), min(len(pixels), int(bottom * step + reach) + 1)
    box = 0, top * step - first, pixels.shape[1], min(bottom * step, len(pixels)) - first
    return np.asarray(Image.fromarray(pixels[first:last]).resize((size[0], bottom - top), method, box))


def _by_opencv(method: int, pixels: np.ndarray, size: tuple[int, int], rows: slice) -> np.ndarray:
    return cv2.resize(pixels, size, interpolation=method)[rows]


def _by_factor(method: int, factor: float, pixels: np.ndarray, _: tuple[int, int], rows: slice) -> np.ndarray:
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=method)[rows]


# The commonest first. OpenCV's do not smooth before they shrink.
_PILLOW_FILTERS = "BICUBIC", "LANCZOS", "BILINEAR", "BOX", "HAMMING", "NEAREST"
_FILTERS: list[Resize] = [
    *(partial(_by_pillow, Image.Resampling[name]) for name in _PILLOW_FILTERS),
    *(
        partial(_by_opencv, method)
        for method in (cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA, cv2.INTER_LANCZOS4)
    ),
]


def _filters(source: tuple[int, int], size: tuple[int, int]) -> Iterator[Resize]:
    """The filters that can give this size. Scaling an odd side by a factor such as ½ moves its pixels a little."""
    yield from _FILTERS
    factor = Fraction(max(size), max(source)).limit_denominator(10)
    exact = tuple(side * factor for side in source)
    if exact != size and tuple(round(side * float(factor)) for side in source) == size:
        for method in (cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA):
            yield partial(_by_factor, method, float(factor))
    if exact != size and factor.numerator == 1 and tuple(map(math.ceil, exact)) == size:
        yield lambda pixels, _, rows: np.asarray(Image.fromarray(pixels).reduce(factor.denominator))[rows]


def as_stored(pixels: np.ndarray, turn: int) -> np.ndarray:
    """Upright pixels as a file with this EXIF orientation holds them, which is how its blocks lie."""
    pixels = pixels[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]
    return np.ascontiguousarray(pixels.swapaxes(0, 1) if turn > 4 else pixels)


def _rms(plane: np.ndarray) -> float:
    return float(cv2.norm(plane) / plane.size**0.5)


def _sample(pixels: np.ndarray) -> slice:
    """The rows with the most detail, or all the rows of a small picture."""
    height, width = pixels.shape[:2]
    count = max(2, _SAMPLE_PIXELS // (width * _ROWS))
    if count * _ROWS >= height:
        return slice(0, height)
    lines = pixels[_ROWS // 2 :: _ROWS]
    detail = cv2.absdiff(lines, np.roll(lines, 1, axis=1)).sum(axis=(1, 2))
    top = int(np.convolve(detail, np.ones(count), "valid").argmax()) * _ROWS
    return slice(top, top + count * _ROWS)


class Model:
    """The guess that `target` was made from `source`. Both are uint8 RGB or RGBA, as the target's file holds them.

    The filter is chosen on a sample of the rows, and the measures are taken there. `holds` looks at every pixel.

    `webp` is the target's file, if that is one lossy WebP picture.

    error: the root mean square difference between the target and the resized, coded source.
    exact: whether the two are equal.
    """

    def __init__(
        self, source: np.ndarray, source_coding: Coding, target: np.ndarray, coding: Coding, webp: bytes = b""
    ) -> None:
        self._webp = webp
        self._source, self._source_coding, self._target, self.coding = source, source_coding, target, coding
        self._same_size = source.shape[:2] == target.shape[:2]
        self._rows, self.error = _sample(target), np.inf
        self._size = target.shape[1], target.shape[0]
        self._whole = self._rows == slice(0, len(target))
        for resize in _filters((source.shape[1], source.shape[0]), self._size):
            resized = self._resized(resize, self._rows)
            coded = coding.applied(resized)
            error = float(np.linalg.norm([_rms(plane) for plane in difference(target[self._rows], coded)]))
            if error < self.error:
                self.error, self._resize, self._sampled = error, resize, (resized, coded)
                # A sample's edges are resized and coded a little differently from the whole picture.
                self.exact = error == 0 or (not self._whole and _equal_share(target[self._rows], coded) > 0.7)
            if self._same_size or self.exact or self.error > _HOPELESS:
                break

    def _resized(self, resize: Resize, rows: slice) -> np.ndarray:
        return self._source[rows] if self._same_size else resize(self._source, self._size, rows)

    @property
    def resized(self) -> np.ndarray:
        """The whole source at the target's size."""
        return self._sampled[0] if self._whole else self._resized(self._resize, slice(None))

    @cached_property
    def _luma(self) -> np.ndarray:
        return difference(self._target[self._rows], self._sampled[0])[0]

    @property
    def distance(self) -> float:
        """The root mean square difference in luma between the target and the source, resized but not coded."""
        return _rms(self._luma)

    @cached_property
    def _rounding(self) -> tuple[np.ndarray, np.ndarray]:
        """For each coefficient that the target's JPEG kept: whether it is slow, and the steps it was rounded by."""
        if self.coding.kind != "jpeg":
            return np.zeros(0, bool), np.zeros(0)
        step = steps(self.coding.luma)
        own = coefficients(cv2.cvtColor(self._target[self._rows], cv2.COLOR_RGB2GRAY).astype(np.float32))
        kept = np.abs(own) > step / 2
        kept[..., 0, 0] = False
        return np.broadcast_to(_SLOW, kept.shape)[kept], np.minimum(np.abs(coefficients(self._luma) / step)[kept], 0.5)

    @property
    def already_rounded(self) -> bool:
        """Whether the source's coefficients lie near the target's, which shows that the source was made from it.

        Those of a source that came first lie anywhere within half a step, so a quarter of a step away on average.
        """
        slow, rounding = self._rounding
        return any(  # By three standard errors.
            len(it) >= 16 and it.mean() < 0.24 - 0.45 / len(it) ** 0.5
            for it in (rounding[slow], rounding)[: 1 + self._same_size]
        )

    @property
    def only_coded(self) -> bool:
        """Whether the target's JPEG coding can have caused nearly all of `distance`."""
        if self.coding.kind != "jpeg" or self.already_rounded:
            return False
        return _rms(beyond(self._luma, steps(self.coding.luma))) < _UNEXPLAINED * self.distance

    @cached_property
    def reproduced(self) -> bool:
        """Whether coding the source as WebP gives the target's very file.

        WebP smooths, so a softer filter may fit better than the true one. The two commonest are tried as well.
        """
        if not self._webp or math.prod(self._size) > _MOST_RECODED:
            return False
        filters = dict.fromkeys([self._resize] if self._same_size else [*_FILTERS[:2], self._resize])
        return any(is_webp_of(self._webp, self._resized(resize, slice(None))) for resize in filters)

    def holds(self) -> bool:
        """Whether the target differs from the model only by noise, in every block."""
        excess = self._excess()
        return excess <= 1 or (excess <= _NOISY and self.reproduced)

    def _excess(self) -> float:
        """The worst block's difference, as a share of what noise may be."""
        target, coding, other, resized = self._target, self.coding, self._source_coding, self.resized
        coded = self._sampled[1] if self._whole else coding.applied(resized)
        if np.array_equal(target, coded):
            return 0
        if self._same_size and coding == other and coding.kind == "jpeg":
            return np.inf  # With the same tables there was nothing new to round, so the two were drawn separately.
        # A model that is exact nearly everywhere is the right one, so what is left is a change. Another JPEG coder
        # gets most blocks right as well.
        if _equal_share(target, coded) > (0.9 if coding.kind == "jpeg" else 0.5):
            return np.inf
        caps = noise_caps(resized, not self._same_size, {coding.kind, other.kind} <= {"jpeg", "lossless"})
        judge = partial(overshoots, target, caps=caps)
        shares = judge(coded)
        if shares.max() <= 1 or coding.kind == "lossless":
            return float(shares.max())
        if coding.kind == "palette":
            second = judge(resized)
        elif coding.kind == "lossy":
            second = judge(Coding("jpeg", subsampling=2).applied(resized))
        else:
            # Another coder rounds some coefficients the other way. Two JPEG files of one size may have one source.
            codings = [coding, other] if self._same_size and other.kind == "jpeg" else [coding]
            second = judge(Coding("jpeg", subsampling=coding.subsampling).applied(resized), codings)
        return float(np.minimum(shares, second).max())


def _equal_share(target: np.ndarray, coded: np.ndarray) -> float:
    """The share of the blocks with any detail in which two pictures are equal."""
    detailed = contrast(target) > 0
    if target.shape != coded.shape or not detailed.any():
        return 0.0
    return float(np.mean(block_peaks(cv2.absdiff(target, coded)).max(axis=2)[detailed] == 0))
