"""Finding one rule that turns a picture's colours into another's."""

from collections.abc import Iterator

import cv2
import numpy as np

from regionmatch.index.edits.overlay import Overlay

Softened = tuple[np.ndarray, np.ndarray]
"""An overlay's two pictures as `soft` gives them."""

GREY = np.array([[0.299, 0.587, 0.114]] * 3, np.float32)
"""The matrix that puts a colour's luma in all three channels."""

_LEAST_COLOUR = 6  # Levels between channels, from which a picture is not grey.
_LEAST_GAIN, _MOST_GAIN = 1.12, 3.0
_SAME_TONE = 2.0  # A recolouring must explain this many levels, on average.


def largest(values: np.ndarray) -> np.ndarray:
    """The largest of three channels. NumPy's `max` along so short an axis is far slower."""
    return np.maximum(np.maximum(values[..., 0], values[..., 1]), values[..., 2])


def soft(pixels: np.ndarray) -> np.ndarray:
    """float32, blurred, at half the size."""
    return cv2.pyrDown(pixels).astype(np.float32)


def _by_gain(source: np.ndarray, target: np.ndarray, taken: np.ndarray) -> np.ndarray | None:
    """The uint8 source under one clear gain and an offset, softened. They are fitted where neither is burnt out."""
    x, y = (pixels[::2, ::2][taken].ravel().astype(np.float32) for pixels in (source, target))
    usable = (np.maximum(x, y) < 245) & (np.minimum(x, y) > 10)
    if usable.sum() < 30:
        return None
    x, y = x[usable], y[usable]
    gain = float(y.std() / (x.std() + 1e-3))
    if not _LEAST_GAIN <= gain <= _MOST_GAIN:
        return None
    return soft(cv2.LUT(source, np.clip((np.arange(256) - x.mean()) * gain + y.mean(), 0, 255).astype(np.uint8)))


def _by_curves(source: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The softened source under the smooth map of all three channels that takes it nearest to the target."""
    unit = source.reshape(-1, 3).T / 128 - 1
    features = np.concatenate([np.ones_like(unit[:1]), unit, unit * unit, unit * unit * unit])
    weighed = (features * weights.ravel()).astype(np.float64)
    matrix = np.linalg.solve(weighed @ features.T + 1e-2 * np.eye(len(features)), weighed @ target.reshape(-1, 3))
    return np.clip(features.T @ matrix.astype(np.float32), 0, 255).reshape(source.shape)


def _recolourings(
    overlay: Overlay, a: np.ndarray, b: np.ndarray, weights: np.ndarray, plain: bool
) -> Iterator[Softened]:
    """The softened pictures, with one recoloured like the other in each way that is allowed.

    On a plain backdrop a new hue or shade is a new product, so only a gain is allowed there.
    """
    for source, target, goal in ((overlay.base, overlay.other, b), (overlay.other, overlay.base, a)):
        if (mapped := _by_gain(source, target, weights == 1)) is not None:
            yield mapped, goal
    if not plain:
        yield _by_curves(a, b, weights), b
        yield _by_curves(b, a, weights), a


def recoloured(overlay: Overlay, a: np.ndarray, b: np.ndarray, busy: np.ndarray, plain: bool) -> Softened | None:
    """The softened pictures with one recoloured like the other, if that explains much of what differs between them.

    On a plain backdrop only the `busy` pixels count, since the backdrop would outweigh them.
    """
    weights = overlay.shared[::2, ::2].astype(np.float32)
    weights[: len(a) // 5] *= 0.02  # The top and the bottom may hold captions.
    weights[len(a) * 4 // 5 :] *= 0.02
    scored = weights * busy if plain else weights

    def apart(pair: Softened) -> float:
        return float((largest(np.abs(pair[0] - pair[1])) * scored).sum() / (scored.sum() + 1e-3))

    before = apart((a, b))
    least, best = min(0.7 * before, before - _SAME_TONE), None
    for pair in _recolourings(overlay, a, b, weights, plain) if least > 0 else ():
        if (left := apart(pair)) < least:
            least, best = left, pair
            if left < 0.25 * before:
                break
    return best


def greyed(a: np.ndarray, b: np.ndarray, inside: np.ndarray) -> Softened | None:
    """Both softened pictures in grey, if just one of them has no colour at all."""
    less, more = sorted(largest(np.abs(it - it[..., 1:2]))[inside].max() for it in (a, b))
    if less <= 1 and more > _LEAST_COLOUR:
        return cv2.transform(a, GREY), cv2.transform(b, GREY)
    return None
