"""Whether two files are copies, and which one to keep."""

from collections.abc import Iterable
from enum import IntEnum

import cv2
import numpy as np
from PIL import Image

from regionmatch.index.copies.coding import Coding, coded_bytes
from regionmatch.index.copies.model import Model, as_stored
from regionmatch.index.copies.specimen import Specimen
from regionmatch.index.copies.spectrum import Spectrum, spectrum
from regionmatch.index.images import Frame

_LEAST_SIDE = 16  # A smaller picture looks like a shrunken copy of too many others.
_FRAME_MILLISECONDS = 10  # GIF counts in hundredths of a second.
_ENLARGED = 1.25  # Enlarging the small file misses a true original by more than this many times what shrinking does.
_SOME_RIPPLES, _SAME_RIPPLES, _ALL_KEPT = 0.3, 0.75, 0.92  # Of `Spectrum.shared`, and of `Spectrum.kept`.
_MORE_BYTES = 1.1  # Of two lossy files of one format and size, one with this many times the bytes is the finer.
_GROSS = 100  # No coding changes the mean of 3×3 pixels by this many levels of luma.


class Verdict(IntEnum):
    """Whether two files are copies, and if so which has more real detail."""

    DIFFERENT = 0
    EQUAL = 1
    FIRST = 2
    SECOND = 3

    @property
    def swapped(self) -> "Verdict":
        """The verdict on the same files in the other order."""
        return {Verdict.FIRST: Verdict.SECOND, Verdict.SECOND: Verdict.FIRST}.get(self, self)


def same_picture(first: Specimen, second: Specimen) -> bool:
    """Whether keeping the better of two files loses no picture. Raises `ImageError`."""
    return compare(first, second) != Verdict.DIFFERENT


def compare(first: Specimen, second: Specimen) -> Verdict:
    """Compare two files on every pixel of every frame. Raises `ImageError`.

    They are copies if the worse one is what resizing and coding would make of the better one.
    """
    if first.data == second.data:
        return Verdict.EQUAL
    if (first.frames, first.views) != (second.frames, second.views) or not same_shape(first.size, second.size):
        return Verdict.DIFFERENT
    if first.deep and second.deep:
        return _compare_deep(first, second)
    verdict, ranked = _by_format(first, second), False
    for (a, a_lasts), (b, b_lasts) in _frame_pairs(first, second):
        if abs(a_lasts - b_lasts) >= _FRAME_MILLISECONDS or not same_shape(a.shape[:2], b.shape[:2]):
            return Verdict.DIFFERENT
        if np.array_equal(a, b):
            continue
        if a.shape == b.shape and first.deep == second.deep and _plainly_differ(a, first.coding, b, second.coding):
            return Verdict.DIFFERENT
        b_from_a, a_from_b = _model(first, a, second, b), _model(second, b, first, a)
        if not ranked:  # The first frame that differs decides, and the later ones must bear it out.
            verdict, ranked = _ranking(first, second, _by_detail(a, b, b_from_a, a_from_b)), True
        if verdict == Verdict.DIFFERENT:
            return verdict
        if not ((verdict == Verdict.SECOND or b_from_a.holds()) and (verdict == Verdict.FIRST or a_from_b.holds())):
            return Verdict.DIFFERENT
        if verdict != Verdict.SECOND and _recoded(second, a_from_b, b_from_a):
            return Verdict.SECOND
        if verdict != Verdict.FIRST and _recoded(first, b_from_a, a_from_b):
            return Verdict.FIRST
    return verdict


def _frame_pairs(first: Specimen, second: Specimen) -> Iterable[tuple[Frame, Frame]]:
    if first.profile and first.profile == second.profile and first.frames == 1:
        return [(first.unconverted, second.unconverted)]  # In sRGB, two vivid shades could be clipped to one.
    return zip(first.all_frames(), second.all_frames(), strict=True)


def same_shape(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether one size can be the other, scaled and then rounded to whole pixels."""
    small, large = sorted([first, second], key=lambda size: size[0] * size[1])
    if small == large:
        return True
    return max(small) >= _LEAST_SIDE and abs(small[0] * large[1] - small[1] * large[0]) < large[0] + large[1]


def _model(source: Specimen, source_pixels: np.ndarray, target: Specimen, pixels: np.ndarray) -> Model:
    webp = target.data if (target.format, target.coding.kind, target.frames) == ("WEBP", "lossy", 1) else b""
    return Model(
        as_stored(source_pixels, target.turn), source.coding, as_stored(pixels, target.turn), target.coding, webp
    )


def _plainly_differ(a: np.ndarray, a_coding: Coding, b: np.ndarray, b_coding: Coding) -> bool:
    """A quick test of unequal pictures of one size, which spares most look-alikes the models."""
    kinds = {a_coding.kind, b_coding.kind}
    if kinds <= {"lossless", "palette"}:  # Only having too many colours for a palette changes a pixel.
        return len(kinds) == 1 or all(Image.fromarray(pixels).getcolors(256) for pixels in (a, b))
    if a.shape[2] == 4:
        return False
    grey = (cv2.blur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (3, 3)) for pixels in (a, b))
    same_tables = a_coding == b_coding and a_coding.kind == "jpeg"
    return bool(cv2.absdiff(*grey).max() > (_GROSS / 6 if same_tables else _GROSS))


def _compare_deep(first: Specimen, second: Specimen) -> Verdict:
    """Models work in 8 bits, so two files with more bits are copies only if all their samples are equal."""
    pairs = zip(first.all_frames(), second.all_frames(), strict=True)
    equal = all(np.array_equal(a.pixels, b.pixels) and a.milliseconds == b.milliseconds for a, b in pairs)
    if equal and {first.format, second.format} & {"PNG", "TIFF"}:
        samples = zip(first.samples(), second.samples(), strict=True)
        equal = all(np.array_equal(a, b, equal_nan=True) for a, b in samples)
    return Verdict.EQUAL if equal else Verdict.DIFFERENT


def _better(first: float, second: float) -> Verdict:
    return Verdict.EQUAL if first == second else Verdict.FIRST if first > second else Verdict.SECOND


def _by_format(first: Specimen, second: Specimen) -> Verdict:
    """Which file to keep if their 8-bit pixels are equal: the deeper one, or else the lossy one, which came first."""
    lossy = (specimen.coding.kind in ("jpeg", "lossy") for specimen in (first, second))
    return _better(first.deep, second.deep) if first.deep != second.deep else _better(*lossy)


def _ranking(first: Specimen, second: Specimen, by_detail: Verdict) -> Verdict:
    """Which file to keep, given the one whose 8-bit pixels have more detail."""
    if first.deep != second.deep:
        deeper = _better(first.deep, second.deep)
        return Verdict.DIFFERENT if by_detail == deeper.swapped else deeper  # Each may hold what the other lacks.
    if by_detail == Verdict.EQUAL and first.format == second.format and first.coding.kind == "lossy":
        sizes = [len(coded_bytes(specimen.data)) for specimen in (first, second)]
        return _better(*sizes) if max(sizes) > _MORE_BYTES * min(sizes) else Verdict.EQUAL
    return by_detail


def _recoded(other: Specimen, from_other: Model, to_other: Model) -> bool:
    """Whether a WebP file was made from the other file, where neither has JPEG tables that would show it."""
    return other.coding.kind != "jpeg" and from_other.distance < 2 * to_other.distance + 1 and from_other.reproduced


def _by_detail(a: np.ndarray, b: np.ndarray, b_from_a: Model, a_from_b: Model) -> Verdict:
    """Which of two pictures has more real detail, which is the one that the other was made from."""
    a_size, b_size = a.shape[0] * a.shape[1], b.shape[0] * b.shape[1]
    if a_size < b_size or (a_size == b_size and _fineness(a_from_b) < _fineness(b_from_a)):
        return _by_detail(b, a, a_from_b, b_from_a).swapped
    # Now `a` claims more detail, by its size or its coding. The claim stands unless `a` was made from `b`.
    if a_size == b_size and _fineness(a_from_b) == _fineness(b_from_a):
        if b_from_a.exact or a_from_b.exact:
            return _better(a_from_b.error, b_from_a.error)
        if a_from_b.coding.kind == "lossy":  # Its noise would count as sharpness.
            return Verdict.EQUAL
        return _better(round(_sharpness(a) / _sharpness(b), 1), 1)
    if a_from_b.exact or (b_from_a.already_rounded and a_from_b.error < 2 * b_from_a.error + 1):
        return Verdict.SECOND
    if b_from_a.exact:
        return Verdict.FIRST
    if a_size == b_size or b_from_a.coding.kind == "palette":
        made = a_from_b.only_coded and not (b_from_a.only_coded or b_from_a.reproduced)
        return Verdict.SECOND if made else Verdict.FIRST
    return _by_size(a, b, b_from_a, a_from_b)


def _by_size(a: np.ndarray, b: np.ndarray, b_from_a: Model, a_from_b: Model) -> Verdict:
    """Whether the larger picture, `a`, is the original or an enlargement. If that is in doubt, neither may be lost.

    The noise of WebP, AVIF and HEIC hides which model fits better, but hardly changes the spectrum.
    """
    a_lossy, b_lossy = (model.coding.kind == "lossy" for model in (a_from_b, b_from_a))
    fits_both_ways = a_from_b.distance < _ENLARGED * b_from_a.distance
    if fits_both_ways and b_from_a.coding.kind == "jpeg" and not a_lossy:
        return _by_ripples(spectrum(a, b), b_from_a, a_from_b)
    found = spectrum(a, b) if a_lossy or b_lossy else None
    if found and found.enlarged and not b_from_a.reproduced:
        return Verdict.SECOND
    if b_from_a.only_coded:
        return Verdict.FIRST
    if a_from_b.only_coded if b_lossy else fits_both_ways:
        return Verdict.SECOND
    if found and found.weakened and a_lossy and not b_from_a.reproduced:
        return Verdict.SECOND if a_from_b.reproduced else Verdict.DIFFERENT
    return Verdict.FIRST


def _by_ripples(found: Spectrum, b_from_a: Model, a_from_b: Model) -> Verdict:
    """The same for a small JPEG that fits an enlargement, as that of any smooth picture does.

    An enlargement has the small file's ripples too, though weakened, unless its own coding has removed them.
    """
    if found.weakened and found.shared > _SAME_RIPPLES:
        return Verdict.SECOND
    if b_from_a.only_coded:
        return Verdict.FIRST
    if a_from_b.only_coded or found.shared > (_SOME_RIPPLES if found.weakened else _SAME_RIPPLES):
        return Verdict.SECOND
    return Verdict.FIRST if found.kept >= _ALL_KEPT else Verdict.DIFFERENT


def _fineness(model: Model) -> tuple[int, float, int]:
    """How much detail a target's coding could hold. Larger is more."""
    coding = model.coding
    return ("palette", "lossy", "jpeg", "lossless").index(coding.kind), -coding.step, -coding.subsampling


def _sharpness(pixels: np.ndarray) -> float:
    return float(cv2.norm(cv2.Laplacian(pixels, cv2.CV_16S), cv2.NORM_L1)) + 1
