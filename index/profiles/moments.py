"""The profile of Khidher and Ismail (2007): the whole image as one region, with six colour moments."""

import numpy as np
from PIL import Image

from regionmatch.index.encode.colour import lab
from regionmatch.index.encode.moments import colour_moments
from regionmatch.index.images import Picture
from regionmatch.index.match.moments import DISTANCES
from regionmatch.index.profiles.profile import Parameter, Parameters, Profile

_AXES = {"hsv": ("hue", "saturation", "value"), "rgb": ("red", "green", "blue"), "lab": ("lightness", "a", "b")}


class _SquareProfile(Profile):
    """Its `size` is the side of the square that the paper resizes every image to, and `space` names its columns."""

    def __post_init__(self) -> None:
        super().__post_init__()
        axes = _AXES[self.parameters["space"]]
        object.__setattr__(self, "columns", (*axes, *(f"{axis}_spread" for axis in axes)))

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


def _moments(picture: Picture, space: str) -> np.ndarray:
    """Every axis is put within [0, 1], since chi-square and cosine take no negative values."""
    if space == "hsv":
        return colour_moments(picture)
    pixels = picture.pixels[picture.mask]
    colours = pixels / 255 if space == "rgb" else (lab(pixels) + np.array([0, 128, 128])) / np.array([100, 255, 255])
    rounded = colours.clip(0, 1).astype(np.float32).astype(np.float64)  # So a flat picture's spread is exactly 0.
    return np.concatenate([rounded.mean(axis=0), rounded.std(axis=0)]).astype(np.float32)


def _segment(picture: Picture, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    moments = _moments(_square(picture, parameters["size"]), parameters["space"])
    return picture.mask.astype(np.int32) - 1, np.array([[1, 1, *moments]], np.float32)


def _colours(colours: np.ndarray, parameters: Parameters) -> np.ndarray:
    dots = (Picture(np.array([[colour]], np.uint8), np.ones((1, 1), bool), (1, 1)) for colour in colours)
    return np.array([_moments(dot, parameters["space"])[:3] for dot in dots])


MOMENTS = _SquareProfile(
    name="moments",
    revision=1,
    settings={"size": Parameter(128, 8, 512), "space": Parameter("hsv", choices=tuple(_AXES))},
    columns=(),
    dtype="float32",
    segment=_segment,
    distances=DISTANCES,
    gaussians=lambda values: (values[:, :3], values[:, 3:, None] ** 2 * np.eye(3)),
    points=lambda values: 100 * values.astype(np.float32),  # On the scale of Lab, as the other profiles' are.
    colours=_colours,
)
