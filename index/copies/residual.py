"""Whether what is left between a picture and a model of it is noise, or a change.

Noise from resizing and coding lies wherever the picture has contrast, and a change lies in one place. So each 8×8 block
may differ by a few times what the typical block of this same pair differs by, up to a cap. A pair that agrees exactly
everywhere else may therefore differ by almost nothing, whatever its size.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from regionmatch.index.copies.coding import Coding, Table

BLOCK = 8
_BAND = 512  # Rows at a time, which bounds the memory. It is a multiple of every JPEG's blocks.

_BLURS = (0.8, 1.5, 3.0)  # In pixels. The fine one sees a stroke of a digit, and the wide one a faint shade.
# In 8-bit levels, by blur, and then by plane: luma or opacity, and chroma.
_FLOORS = np.array([[2.5, 2.0], [1.5, 1.5], [0.8, 1.0]])
_KNOWN_CAPS = np.array([[4.0, 5.0], [3.0, 4.0], [1.5, 1.5]])
_UNKNOWN_CAPS = np.array([[16.0, 30.0], [10.0, 16.0], [5.0, 7.0]])
_PLAIN_CAPS = np.array([[6.0, 7.0], [3.5, 3.0], [2.0, 1.5]])
_TIMES_TYPICAL = 0.45  # Times the log of the number of blocks, since the largest noise among more blocks is larger.
_FEWEST_BLOCKS = 500
_UNSEEN_ROUNDS = 8
_TWO_CODINGS = 1.5  # Times the floors of chroma, whose blocks a decoder blends.
_LEAST_BACKDROP = 0.2  # The share of a plain picture's blocks that are flat, and equally light.
_LEAST_CONTRAST = 12  # A block with less says nothing about the noise.
_CONTRAST_FLOOR = 16
_MOST_SHIFT = 1.5  # Of a plane's mean.
_MOST_TINT, _TINT_BLOCKS = 4.0, 3  # Of the mean chroma over a square of this many blocks each way.

_YCC = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32)
_DCT = cv2.dct(np.eye(BLOCK, dtype=np.float32), flags=cv2.DCT_ROWS).T.copy()

Planes = list[np.ndarray]
"""float32 (height, width): Y, Cb and Cr, and opacity if either picture has any."""


def difference(first: np.ndarray, second: np.ndarray) -> Planes:
    """The planes of `first` − `second`, for uint8 RGB or RGBA. Colours count by their opacity."""
    if first.shape[2] == second.shape[2] == 3:
        return list(cv2.split(cv2.transform(cv2.subtract(first, second, dtype=cv2.CV_32F), _YCC)))
    (colours, opacity), (other_colours, other_opacity) = premultiplied(first), premultiplied(second)
    return [*difference(colours, other_colours), cv2.subtract(opacity, other_opacity, dtype=cv2.CV_32F)]


def premultiplied(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The colours, each times its opacity, and the opacity."""
    if pixels.shape[2] == 3:
        return pixels, np.full(pixels.shape[:2], 255, np.uint8)
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2mRGBA)[..., :3].copy(), pixels[..., 3].copy()


def coefficients(plane: np.ndarray) -> np.ndarray:
    """(rows, columns, 8, 8): the DCT of each block, as JPEG takes it. The last row and column are repeated to fit."""
    padded = cv2.copyMakeBorder(plane, 0, -plane.shape[0] % BLOCK, 0, -plane.shape[1] % BLOCK, cv2.BORDER_REPLICATE)
    rows, width = len(padded) // BLOCK, padded.shape[1]
    across = (_DCT @ padded.reshape(rows, BLOCK, width)).reshape(-1, BLOCK) @ _DCT.T
    return across.reshape(rows, BLOCK, -1, BLOCK).swapaxes(1, 2)


def steps(table: Table) -> np.ndarray:
    return np.array(table, np.float32).reshape(BLOCK, BLOCK)


def beyond(plane: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The part of a difference that rounding each DCT coefficient to its (8, 8) `step` cannot have caused."""
    whole = coefficients(plane)
    left = (whole - np.clip(whole, -step / 2, step / 2)).swapaxes(1, 2)
    back = _DCT.T @ (left.reshape(-1, BLOCK) @ _DCT).reshape(len(left), BLOCK, -1)
    return back.reshape(len(left) * BLOCK, -1)[: plane.shape[0], : plane.shape[1]]


def _beyond_unseen(plane: np.ndarray, step: np.ndarray, target: np.ndarray) -> np.ndarray:
    """As `beyond`, for luma, allowing for the ripples that a decoder cuts off: past white, black and the edges."""
    height, width = plane.shape
    margins, channels = ((0, -height % BLOCK), (0, -width % BLOCK)), cv2.split(target)[:3]
    highest = np.pad(np.maximum.reduce(channels) == 255, margins, constant_values=True) * np.float32(255)
    lowest = np.pad(np.minimum.reduce(channels) == 0, margins, constant_values=True) * np.float32(-255)
    plane = np.pad(plane, margins, "edge")
    left, unseen = beyond(plane, step), np.zeros_like(plane)
    for _ in range(_UNSEEN_ROUNDS):
        if np.abs(left[highest > lowest]).max(initial=0) < 0.5:
            break
        unseen = np.clip(unseen - 1.9 * left, lowest, highest)  # A step of nearly twice the gap converges soonest.
        left = beyond(plane + unseen, step)
    return left[:height, :width]


def _beyond_jpeg(planes: Planes, codings: Sequence[Coding], target: np.ndarray) -> Planes:
    """The part of a difference that no JPEG coder with these tables can have caused, however it rounds."""
    size = planes[0].shape[::-1]
    cell = np.max([coding.chroma_cell for coding in codings], axis=0)
    luma, chroma = np.sum([(steps(coding.luma), steps(coding.chroma)) for coding in codings], axis=0)

    def of_chroma(plane: np.ndarray) -> np.ndarray:
        padded = cv2.copyMakeBorder(plane, 0, -size[1] % cell[1], 0, -size[0] % cell[0], cv2.BORDER_REPLICATE)
        sampled = cv2.resize(padded, None, fx=1 / cell[0], fy=1 / cell[1], interpolation=cv2.INTER_AREA)
        return cv2.resize(beyond(sampled, chroma), size)

    return [_beyond_unseen(planes[0], luma, target), of_chroma(planes[1]), of_chroma(planes[2]), *planes[3:]]


def block_peaks(plane: np.ndarray) -> np.ndarray:
    """(rows, columns): the largest value in each block."""
    return cv2.dilate(plane, np.ones((BLOCK, BLOCK), np.uint8), anchor=(0, 0))[::BLOCK, ::BLOCK]


def contrast(pixels: np.ndarray) -> np.ndarray:
    """(rows, columns) float32: the range of the most varied channel in each block."""
    return (block_peaks(pixels).astype(np.float32) + block_peaks(~pixels) - 255).max(axis=2)


def _is_plain(pixels: np.ndarray) -> bool:
    """Whether much of a picture is one flat colour, as in a document, a drawing or a shop photo."""
    levels = pixels[::BLOCK, ::BLOCK, 1][contrast(pixels) <= 2]
    alike = np.convolve(np.bincount(levels, minlength=256), np.ones(3))
    return bool(alike.max() >= _LEAST_BACKDROP * pixels[::BLOCK, ::BLOCK, 1].size)


def noise_caps(model: np.ndarray, resized: bool, known: bool) -> np.ndarray:
    """The most that noise may be. `known` tells that each file is lossless or a JPEG, whose loss can be repeated.

    On a plain backdrop the noise of an unknown filter or coder is as strong as all that parts two shades of a product,
    or two shrunken invoices. So less of it is allowed there.
    """
    if known and not resized:
        return _KNOWN_CAPS
    return np.where([resized, True], _PLAIN_CAPS, _UNKNOWN_CAPS) if _is_plain(model) else _UNKNOWN_CAPS


def _peaks(planes: Planes) -> np.ndarray:
    """(blurs, 2, rows, columns): each block's largest blurred difference, in luma or opacity and in chroma."""
    peaks = []
    for blur in _BLURS:
        side = 2 * int(2.5 * blur) + 1
        luma, blue, red, *opacity = (cv2.GaussianBlur(plane, (side, side), blur) for plane in planes)
        grey = np.abs([luma, *opacity]).max(axis=0) if opacity else np.abs(luma)
        peaks.append([block_peaks(grey), block_peaks(cv2.magnitude(blue, red))])
    return np.array(peaks)


def _tints(planes: Planes) -> np.ndarray:
    """(rows, columns, 2): each block's mean difference in Cb and Cr."""
    return np.dstack([cv2.blur(plane, (BLOCK, BLOCK), anchor=(0, 0))[::BLOCK, ::BLOCK] for plane in planes[1:3]])


def overshoots(
    target: np.ndarray, model: np.ndarray, forgiven: Sequence[Coding] = (), *, caps: np.ndarray
) -> np.ndarray:
    """(rows, columns): each block's difference as a share of what noise may be.

    What the JPEG codings in `forgiven` can have caused is left out.
    """
    peaks, tints, sums = [], [], np.zeros(3)
    for top in range(0, len(target), _BAND):
        planes = difference(target[top : top + _BAND], model[top : top + _BAND])
        planes = _beyond_jpeg(planes, forgiven, target[top : top + _BAND]) if forgiven else planes
        peaks.append(_peaks(planes))
        tints.append(_tints(planes))
        sums += [cv2.sumElems(plane)[0] for plane in planes[:3]]
    found, own = np.concatenate(peaks, axis=2), contrast(target)
    scale = np.sqrt(cv2.dilate(own, np.ones((3, 3), np.uint8)) + _CONTRAST_FLOOR)  # A blur reaches the next block.
    telling = own >= _LEAST_CONTRAST
    typical = np.median((found / scale)[..., telling], axis=2) if telling.any() else np.zeros(caps.shape)
    floors = _FLOORS * min(1, (int(np.ptp(target)) + 1) / _CONTRAST_FLOOR)  # A mask may hold only the levels 0 and 1.
    floors = floors * (1, _TWO_CODINGS if len(forgiven) > 1 else 1)
    times = _TIMES_TYPICAL * np.log(max(own.size, _FEWEST_BLOCKS))
    allowed = floors[..., None, None] + times * typical[..., None, None] * scale
    shift = np.abs(sums).max() / (target.shape[0] * target.shape[1]) / _MOST_SHIFT
    # A new shade over most of a product raises the typical difference. Unlike noise, it does not average out.
    tint = np.linalg.norm(cv2.blur(np.concatenate(tints), (_TINT_BLOCKS, _TINT_BLOCKS)), axis=2) / _MOST_TINT
    return np.maximum((found / np.minimum(allowed, caps[..., None, None])).max(axis=(0, 1)), np.maximum(tint, shift))
