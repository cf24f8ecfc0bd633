"""Whether the larger of two pictures has finer detail than the smaller, or is only an enlargement of it."""

from typing import NamedTuple

import cv2
import numpy as np

from regionmatch.index.copies.residual import premultiplied

_FINEST, _BEYOND = (0.7, 1.0), (1.1, 1.4)  # Bands, as shares of the highest frequency that the small picture can hold.


class Spectrum(NamedTuple):
    """The large picture's detail, as a share of the amplitude of the small picture's finest detail.

    kept:   that same detail. Resizing weakens it, so it is weaker in whichever picture came second.
    beyond: the next finer detail, which enlarging does not give. It is infinite if the sizes are too close to tell.
    shared: the correlation of the two pictures' finest detail. It is low if that is mostly noise.
    """

    kept: float
    beyond: float
    shared: float

    @property
    def weakened(self) -> bool:
        """Whether the large picture may be an enlargement. The small one may instead be sharpened, or noisy."""
        return self.kept < 0.85

    @property
    def enlarged(self) -> bool:
        return self.weakened and self.beyond < min(0.25, 0.4 * self.kept) and self.shared > 0.7


def _band(frequencies: np.ndarray, shape: tuple[int, ...], band: tuple[float, float]) -> np.ndarray:
    (top, left), (bottom, right) = np.ceil(np.outer(band, shape)).astype(int)
    return np.concatenate([frequencies[top:bottom, :right], frequencies[:top, left:right]], axis=None)


def spectrum(large: np.ndarray, small: np.ndarray) -> Spectrum:
    """Compare uint8 RGB or RGBA pictures of one shape. A coefficient of the DCT means the same at any size."""
    from scipy.fft import dctn

    greys = (cv2.cvtColor(premultiplied(pixels)[0], cv2.COLOR_RGB2GRAY) for pixels in (large, small))
    first, second = (dctn(grey.astype(np.float32), norm="forward", overwrite_x=True) for grey in greys)
    own, same, beyond = (
        _band(it, second.shape, band) for it, band in ((second, _FINEST), (first, _FINEST), (first, _BEYOND))
    )
    if not (own.any() and same.any()):
        return Spectrum(1.0, np.inf, 0.0)
    unit, kept = (float(np.sqrt(np.mean(it * it))) for it in (own, same))
    finer = float(np.sqrt(np.mean(beyond * beyond))) if beyond.size else np.inf
    return Spectrum(kept / unit, finer / unit, float(np.mean(own * same)) / (unit * kept))
