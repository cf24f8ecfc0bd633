"""Whether two overlaid pictures show the same thing, and what was done to their colours or written on them."""

import cv2
import numpy as np

from regionmatch.index.edits.overlay import Overlay, detail
from regionmatch.index.edits.recolouring import GREY, greyed, largest, recoloured, soft
from regionmatch.index.edits.surround import near

_CELL = 6  # Pixels along the side of the squares in which detail is compared.
_NOISE = 1.5  # The variance of detail that JPEG and resampling add.
_BUSY = 4.0  # A cell with this variance shows something.
_AGREES = 0.8  # The correlation from which a cell shows the same in both pictures.
_FEWEST_CELLS = 12
_LEAST_AGREEMENT, _LEAST_PLAIN_AGREEMENT = 0.9, 0.93  # Of the busy cells, outside captions.
_LEAST_EXCUSED_AGREEMENT = 0.98  # A caption and a recolouring together could explain another shot of the scene.
_WITH_CAPTIONS = 0.4  # The least agreement before the captions are known.

_TOLERANCE, _PLAIN_TOLERANCE, _HUE_TOLERANCE = 22.0, 14.0, 7.0  # Levels by which colours may differ at any one spot.
_EDGE_SHARE = 0.2  # What an edge adds to that, as a share of its height.
_LOOSER = 1.6  # After a recolouring, which no smooth rule follows exactly.
_LEAST_BACKDROP = 0.08  # Of the shared pixels.
_SMALL_PIXELS = 90 * 90  # Below this size, a product in another shade looks just like a change of contrast.
_SMALL_TOLERANCE, _SMALL_HUE_TOLERANCE, _TINT_TOLERANCE = 6.5, 6.5, 2.6  # Of luma, of hue, and of a wide patch's hue.
_MOST_CAPTION = 0.55  # Of the height, with the rows spared round each line.

_SQUARE = np.ones((3, 3), np.uint8)


def _cells(values: np.ndarray) -> np.ndarray:
    """The mean of float32 (height, width) over each cell."""
    return cv2.blur(values, (_CELL, _CELL))[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL]


def _compare_cells(overlay: Overlay) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each cell: whether it is shared, whether both pictures are flat there, and the detail's correlation.

    The correlation is NaN where it says nothing: in a flat cell, or one that more contrast has burnt out.
    """
    a, b = detail(overlay.base), detail(overlay.other)
    first, second, product = _cells(a * a), _cells(b * b), _cells(a * b)
    shared, flat = _cells(overlay.shared.astype(np.float32)) > 0.9, np.maximum(first, second) < _BUSY
    levels = [_cells(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)) for pixels in overlay[:2]]
    low, high = np.minimum(*levels), np.maximum(*levels)
    burnt = ((high > 250) & (low > 195) | (low < 6) & (high < 70)) & (np.minimum(first, second) < _BUSY)
    correlation = (product + _NOISE) / np.sqrt((first + _NOISE) * (second + _NOISE))
    return shared, flat, np.where(shared & ~flat & ~burnt, correlation, np.nan)


def _agreement(correlation: np.ndarray) -> float:
    agreeing = np.count_nonzero(correlation >= _AGREES)
    return agreeing / np.count_nonzero(~np.isnan(correlation)) if agreeing >= _FEWEST_CELLS else 0.0


def _is_plain(overlay: Overlay, backdrops: list[np.ndarray], shared: np.ndarray, flat: np.ndarray) -> bool:
    """Whether the pictures share a plain backdrop, as shop photos, documents and drawings do.

    It is one of the colours along their outlines, or else a smooth one, which shows in the cells.
    """
    for colour in backdrops:
        if max(near(pixels, colour)[overlay.shared].mean() for pixels in overlay[:2]) >= _LEAST_BACKDROP:
            return True
    rim = shared & (cv2.erode(shared.view(np.uint8), _SQUARE, borderValue=0) == 0)
    return bool(flat[rim].mean() >= 0.55 and flat[shared].mean() >= 0.2)


def _edges(pixels: np.ndarray, side: int = 3) -> np.ndarray:
    """The range of the most varied channel round each pixel."""
    return largest(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8)))


def _hues(pixels: np.ndarray) -> np.ndarray:
    return pixels - cv2.transform(pixels, GREY)


def _changed_in_small(a: np.ndarray, b: np.ndarray, inside: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Where two small, softened pictures differ.

    JPEG moves hues across edges, and a small picture is nearly all edges. But it keeps the luma, and the mean hue of a
    wide patch, which another shade does not.
    """
    hues, hue_edges = _hues(a - b), np.minimum(_edges(_hues(a), 5), _edges(_hues(b), 5))
    changed = np.abs(a - b - hues)[..., 0] > _SMALL_TOLERANCE + 0.1 * edges
    changed |= largest(np.abs(cv2.blur(hues, (3, 3)))) > _SMALL_HUE_TOLERANCE + 0.15 * hue_edges
    tints = cv2.blur(hues * (inside & ~changed)[..., None], (9, 9))
    return changed | (largest(np.abs(tints)) > _TINT_TOLERANCE + 0.03 * hue_edges)


def _changed(overlay: Overlay, plain: bool, small: bool) -> tuple[np.ndarray, bool]:
    """At half the size, where the colours differ by more than coding explains; and whether one was recoloured."""
    a, b, inside = soft(overlay.base), soft(overlay.other), overlay.shared[::2, ::2]
    grey = greyed(a, b, inside)
    a, b = grey or (a, b)
    edges = np.minimum(_edges(a), _edges(b))
    if small and grey:  # A shop's black version of a product has no colour either, but is seldom just as light.
        return (np.abs(cv2.blur((a - b)[..., 0] * inside, (5, 5))) > _TINT_TOLERANCE) & inside, True
    if small:
        return _changed_in_small(a, b, inside, edges) & inside, False
    toned = None if grey and plain else recoloured(overlay, a, b, edges > 8, plain)
    apart, slack = np.subtract(*(toned or (a, b))), _LOOSER if toned else 1
    changed = largest(np.abs(apart)) > ((_PLAIN_TOLERANCE if plain else _TOLERANCE) + _EDGE_SHARE * edges) * slack
    if plain:  # JPEG blurs hues across edges.
        allowed = (_HUE_TOLERANCE + 0.1 * cv2.dilate(edges, _SQUARE)) * slack**2
        changed |= largest(np.abs(cv2.blur(_hues(apart), (3, 3)))) > allowed
    return changed & inside, bool(grey or toned)


def _caption_rows(changed: np.ndarray, plain: bool, small: bool) -> np.ndarray | None:
    """(height,) bool: the rows that hold bars or lines of text. None if anything else has changed.

    A caption is a wide strip, or a logo in a corner. In the middle, where a row of moving figures makes a strip too, it
    must be as low as one line of text. On a plain backdrop it must be a strip in the top or bottom quarter, and in a
    small picture there it must be wider than most products.
    """
    height, width = changed.shape
    joined = cv2.morphologyEx(changed.view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, width // 8 * 2 + 1), np.uint8))
    rows, narrowest = np.zeros(height, bool), (0.7 if small else 0.2) * width
    for left, top, across, down, _ in cv2.connectedComponentsWithStats(joined)[2][1:].tolist():
        outer = top + down <= 0.27 * height or top >= 0.73 * height
        strip = across >= (max(2 * down, narrowest) if outer else max(6 * down, 0.35 * width))
        corner = outer and (left + across <= 0.27 * width or left >= 0.73 * width)
        if (strip and outer) if plain else (strip or corner):
            spare = height // 16 + 1
            rows[max(0, top - spare) : top + down + spare] = True
    return None if changed[~rows].any() or rows.mean() > _MOST_CAPTION else rows


def surface_changes(overlay: Overlay, backdrops: list[np.ndarray]) -> tuple[list[str], bool] | None:
    """Any of "captioned" and "recoloured", and whether the backdrop is plain. None if the pictures are different.

    `backdrops` are the colours that make up much of either picture's outline.
    """
    shared, flat, correlation = _compare_cells(overlay)
    if _agreement(correlation) < _WITH_CAPTIONS:
        return None
    plain = _is_plain(overlay, backdrops, shared, flat)
    small = plain and overlay.shared.sum() < _SMALL_PIXELS
    changed, toned = _changed(overlay, plain, small)
    if (rows := _caption_rows(changed, plain, small)) is None:
        return None
    changes = ["captioned"] * bool(rows.any()) + ["recoloured"] * toned
    captions = np.repeat(rows, 2)[_CELL // 2 :: _CELL][: len(correlation)]
    least = _LEAST_PLAIN_AGREEMENT if plain else _LEAST_AGREEMENT
    least = 1 if small else _LEAST_EXCUSED_AGREEMENT if len(changes) > 1 else least
    return None if _agreement(correlation[~captions]) < least else (changes, plain)
