"""The profiles of Vergés-Llahí and Sanfeliu (2005): a segmenter, and a full Gaussian for each region's colours."""

from collections.abc import Callable

import numpy as np

from regionmatch.index.encode.colour import lab
from regionmatch.index.encode.mixture import fit_mixture
from regionmatch.index.encode.partition import grid_edges, partition
from regionmatch.index.encode.regions import region_statistics
from regionmatch.index.encode.slic import smooth, superpixels
from regionmatch.index.errors import ImageError, UsageError
from regionmatch.index.images import Picture
from regionmatch.index.match.gaussian import DISTANCES
from regionmatch.index.profiles.profile import Parameter, Parameters, Profile

Segmenter = Callable[[Picture, np.ndarray, Parameters], np.ndarray]
"""(picture, its pixels in the colour space, parameters) → labels, −1 where masked. Some labels may go unused."""

MOST_REGIONS = 4096  # The costs between two such images take 64 MB.

_UPPER = np.triu_indices(3)
_COLUMNS = (*(f"mean_{axis}" for axis in range(3)), *(f"covariance_{i}{j}" for i, j in zip(*_UPPER, strict=True)))


class _Checked(Profile):
    def __post_init__(self) -> None:
        super().__post_init__()
        least, most = self.parameters.get("k_min", 1), self.parameters.get("k_max", 1)
        if least > most:
            raise UsageError(f"k_min ({least}) must not be above k_max ({most}); set both")


def _hsv(pixels: np.ndarray) -> np.ndarray:
    from skimage.color import rgb2hsv

    return (100 * rgb2hsv(pixels)).astype(np.float32)


# uint8 sRGB (..., 3) → float32. RGB and HSV run from 0 to 100, as L does, so that a parameter suits every space.
SPACES = {"lab": lab, "rgb": lambda pixels: pixels * np.float32(100 / 255), "hsv": _hsv}


def _colours(pixels: np.ndarray, parameters: Parameters) -> np.ndarray:
    return SPACES[parameters["space"]](pixels)


def _partition(picture: Picture, image: np.ndarray, parameters: Parameters) -> np.ndarray:
    edges = grid_edges(smooth(image, picture.mask, parameters["sigma"]), picture.mask, parameters["neighbours"])
    return partition(edges, picture.mask, parameters["scale"], parameters["smallest"])[0]


def _mixture(picture: Picture, image: np.ndarray, parameters: Parameters) -> np.ndarray:
    """Fit each different colour once, weighed by its pixels: the same mixture for a fraction of the work."""
    visible = np.flatnonzero(picture.mask)
    codes = picture.pixels.reshape(-1, 3)[visible] @ np.array([1 << 16, 1 << 8, 1], np.int32)
    _, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
    examples = np.empty_like(counts)
    examples[inverse] = visible
    options = {name: parameters[name] for name in ("k_min", "k_max", "ridge", "tolerance", "seed")}
    labels = np.full(picture.mask.shape, -1)
    labels[picture.mask] = fit_mixture(image.reshape(-1, 3)[examples], counts, **options).labels[inverse]
    return labels


def _slic(picture: Picture, image: np.ndarray, parameters: Parameters) -> np.ndarray:
    smoothed = smooth(image, picture.mask, parameters["sigma"])
    return superpixels(smoothed, picture.mask, parameters["segments"], parameters["compactness"])


def _gaussians(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return values[:, :3], values[:, [[3, 4, 5], [4, 6, 7], [5, 7, 8]]]


def _points(values: np.ndarray) -> np.ndarray:
    """The mean and Σ^½. Their Euclidean distance is Fréchet's where covariances commute, and within √2 of it always."""
    means, covariances = _gaussians(values.astype(np.float64))
    variances, axes = np.linalg.eigh(covariances)
    roots = axes * np.sqrt(np.maximum(variances, 0))[:, None] @ axes.mT
    return np.column_stack([means, (roots * np.sqrt(2 - np.eye(3)))[:, *_UPPER]]).astype(np.float32)


def _profile(name: str, segmenter: Segmenter, **settings: Parameter) -> Profile:
    def segment(picture: Picture, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        image = _colours(picture.pixels, parameters)
        found = segmenter(picture, image, parameters)
        used = np.bincount(found[picture.mask]) > 0
        labels, count = np.where(picture.mask, used.cumsum()[found] - 1, -1).astype(np.int32), int(used.sum())
        if count > MOST_REGIONS:
            raise ImageError(f"it has {count} regions, above the limit of {MOST_REGIONS}; set coarser parameters")
        areas, means, covariances = region_statistics(labels, image, count)
        shares, covariances = areas / areas.sum(), covariances + parameters["ridge"] * np.eye(3)
        return labels, np.column_stack([shares, shares, means, covariances[:, *_UPPER]]).astype(np.float32, order="C")

    common = {
        "size": Parameter(128, 8, 1024),
        "space": Parameter("lab", choices=tuple(SPACES)),
        # Rounding to float32 moves an eigenvalue by under 0.002 in any of the spaces, so covariances stay definite.
        "ridge": Parameter(1.0, 0.01, 1000),
    }
    return _Checked(name, 1, common | settings, _COLUMNS, "float32", segment, DISTANCES, _gaussians, _points, _colours)


# The segmenters' defaults are those that benchmarks/paper_defaults.py chooses.
PARTITION = _profile(
    "partition",
    _partition,
    scale=Parameter(10.0, 0, 1e6),
    smallest=Parameter(100, 1, 2**20),
    neighbours=Parameter(4, choices=(4, 8)),
    sigma=Parameter(0.0, 0, 20),
)
MIXTURE = _profile(
    "mixture",
    _mixture,
    k_min=Parameter(1, 1, 64),
    k_max=Parameter(12, 1, 64),
    tolerance=Parameter(1e-4, 1e-7, 0.1),
    seed=Parameter(0, 0, 2**32 - 1),
)
SLIC = _profile(
    "slic",
    _slic,
    segments=Parameter(32, 1, 2000),
    compactness=Parameter(20.0, 0.01, 1e4),
    sigma=Parameter(0.0, 0, 20),
)
