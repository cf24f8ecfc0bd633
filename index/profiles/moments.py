"""The profile of Khidher and Ismail (2007): the whole image as one region, with six colour moments."""

import numpy as np
from PIL import Image

from regionmatch.index.encode.moments import colour_moments
from regionmatch.index.images import Picture
from regionmatch.index.match.moments import DISTANCES
from regionmatch.index.profiles.profile import Parameter, Parameters, Profile


class _SquareProfile(Profile):
    """Its `size` is the side of the square that the paper resizes every image to."""

    @property
    def size(self) -> int:
        """Decode larger than the square, or the short side would be stretched and its colours blurred together."""
        return 4 * super().size


def _resize(plane: np.ndarray, side: int) -> np.ndarray:
    return np.array(Image.fromarray(plane).resize((side, side), Image.Resampling.BILINEAR))


def _square(picture: Picture, side: int) -> Picture:
    if picture.mask.all():
        return Picture(_resize(picture.pixels, side), np.ones((side, side), bool), picture.size)
    shown = picture.mask.astype(np.float32)
    cover = _resize(shown, side)
    sums = np.dstack([_resize(picture.pixels[..., channel] * shown, side) for channel in range(3)])
    pixels = np.rint(sums / np.maximum(cover, 1e-9)[..., None]).astype(np.uint8)  # Hidden colours have no part in it.
    return Picture(pixels, cover >= cover.max() / 2, picture.size)


def _segment(picture: Picture, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    moments = colour_moments(_square(picture, parameters["size"]))
    return picture.mask.astype(np.int32) - 1, np.array([[1, 1, *moments]], np.float32)


def _colours(colours: np.ndarray, _: Parameters) -> np.ndarray:
    dots = (Picture(np.array([[colour]], np.uint8), np.ones((1, 1), bool), (1, 1)) for colour in colours)
    return np.array([colour_moments(dot)[:3] for dot in dots])


MOMENTS = _SquareProfile(
    name="moments",
    revision=1,
    settings={"size": Parameter(128, 8, 512)},
    columns=("hue", "saturation", "value", "hue_spread", "saturation_spread", "value_spread"),
    dtype="float32",
    segment=_segment,
    distances=DISTANCES,
    gaussians=lambda values: (values[:, :3], values[:, 3:, None] ** 2 * np.eye(3)),
    points=lambda values: 100 * values.astype(np.float32),  # On the scale of Lab, as the other profiles' are.
    colours=_colours,
)
