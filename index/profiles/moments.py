"""The profile of Khidher and Ismail (2007): the whole image as one region, with six colour moments."""

from typing import ClassVar

import numpy as np
from PIL import Image

from regionmatch.index.encode import colour_moments, lab
from regionmatch.index.images import Picture
from regionmatch.index.match import VALUES
from regionmatch.index.match.distances import MOMENT_DISTANCES
from regionmatch.index.profiles.parameters import Parameter, Parameters
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.profiles.spaces import to_lab

_AXES = {"hsv": ("hue", "saturation", "value"), "rgb": ("red", "green", "blue"), "lab": ("lightness", "a", "b")}
_LAB_ZERO, _LAB_SPAN = np.array([0, 128, 128]), np.array([100, 255, 255])


def _resize(plane: np.ndarray, side: int) -> np.ndarray:
    return np.array(Image.fromarray(plane).resize((side, side), Image.Resampling.BILINEAR))


def _square(picture: Picture, side: int) -> Picture:
    if picture.mask.all():
        return Picture(_resize(picture.pixels, side), np.ones((side, side), bool), picture.size)
    shown = picture.mask.astype(np.float32)
    cover = _resize(shown, side)
    sums = np.dstack([_resize(picture.pixels[..., channel] * shown, side) for channel in range(3)])
    pixels = np.rint(sums / np.maximum(cover, 1e-9)[..., None]).astype(np.uint8)  # Masked pixels add no colour.
    return Picture(pixels, cover >= cover.max() / 2, picture.size)


def _moments(picture: Picture, space: str) -> np.ndarray:
    """The three means, then the three spreads. Axes are scaled to [0, 1], since chi-square needs values ≥ 0."""
    if space == "hsv":
        return colour_moments(picture)
    pixels = picture.pixels[picture.mask]
    colours = pixels / 255 if space == "rgb" else (lab(pixels) + _LAB_ZERO) / _LAB_SPAN
    rounded = colours.clip(0, 1).astype(np.float32).astype(np.float64)  # So a flat picture's spread is exactly 0.
    return np.concatenate([rounded.mean(axis=0), rounded.std(axis=0)]).astype(np.float32)


class MomentsProfile(Profile):
    """Its parameter `size` is the side of the square that the paper resizes every image to."""

    name = "moments"
    settings: ClassVar = {"size": Parameter(128, 8, 512), "space": Parameter("hsv", choices=tuple(_AXES))}
    distances = MOMENT_DISTANCES
    with_argument = ("minkowski",)
    has_regions = False

    def __init__(self, parameters: Parameters | None = None) -> None:
        super().__init__(parameters)
        self._space = self.parameters["space"]
        self.columns = (*_AXES[self._space], *(f"{axis}_spread" for axis in _AXES[self._space]))

    @property
    def size(self) -> int:
        """Images are decoded larger than the square, so that their short side need not be stretched to fill it."""
        return 4 * super().size

    def segment(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        moments = _moments(_square(picture, self.parameters["size"]), self._space)
        return picture.mask.astype(np.int32) - 1, np.array([[1, 1, *moments]], np.float32)

    def points(self, values: np.ndarray) -> np.ndarray:
        return 100 * values.astype(np.float32)  # On the scale of Lab, as the other profiles' are.

    def gaussians(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values[:, :3], values[:, 3:, None] ** 2 * np.eye(3)

    def lab(self, regions: np.ndarray) -> np.ndarray:
        means = regions[:, VALUES : VALUES + 3]
        return to_lab(means * _LAB_SPAN - _LAB_ZERO if self._space == "lab" else 100 * means, self._space)

    def flat_colours(self, colours: np.ndarray) -> np.ndarray:
        dots = (Picture(np.array([[colour]], np.uint8), np.ones((1, 1), bool), (1, 1)) for colour in colours)
        return np.array([_moments(dot, self._space)[:3] for dot in dots])
