"""What the benchmarks share: the labelled sets, the baselines, and a way to time and print a ratio."""

import io
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

SHARE = "{:8.4f} "
SETS = ("coil", "wang", "caltech")


def data_folder() -> Path:
    if not os.environ.get("REGIONMATCH_DATA"):
        sys.exit("set REGIONMATCH_DATA to the folder that holds coil/, wang/, caltech/ and camera/")
    return Path(os.environ["REGIONMATCH_DATA"])


class Labelled(NamedTuple):
    """A set's files, and each one's class, numbered in the order of the classes' names."""

    paths: list[Path]
    labels: np.ndarray

    @property
    def unseen(self) -> np.ndarray:
        """True for the images of every second class. No constant is fitted on them."""
        return self.labels % 2 == 1


def labelled(name: str) -> Labelled:
    paths = sorted(path for path in (data_folder() / name).rglob("*") if path.suffix in (".jpg", ".png"))
    classes = [path.name.split("_")[0] if name == "coil" else path.parent.name for path in paths]
    return Labelled(paths, np.unique(classes, return_inverse=True)[1])


def bare_decode(data: bytes) -> Image.Image:
    """The least that Pillow must do to give 128 pixels."""
    image = Image.open(io.BytesIO(data))
    image.draft("RGB", (128, 128))
    small = image.convert("RGB")
    small.thumbnail((128, 128), Image.Resampling.BILINEAR)
    return small


def histogram(pixels: np.ndarray) -> np.ndarray:
    """The square roots of the shares of 18×3×3 HSV bins, float32, to be compared by Euclidean distance."""
    hue, saturation, value = (np.asarray(band, np.uint16) for band in Image.fromarray(pixels).convert("HSV").split())
    bins = (hue * 18 >> 8) * 9 + (saturation * 3 >> 8) * 3 + (value * 3 >> 8)
    return np.sqrt(np.bincount(bins.ravel(), minlength=162) / bins.size).astype(np.float32)


def core_seconds(rivals: Sequence[Callable[[Any], object]], items: Sequence[Any], rounds: int = 3) -> np.ndarray:
    """Each rival's processor seconds an item. They take turns on runs of 20 items, and a run's best round counts."""
    runs = [items[start : start + 20] for start in range(0, len(items), 20)]
    seconds = np.empty((rounds, len(runs), len(rivals)))
    for rival in rivals:
        rival(items[0])
    for turn, run, rival_number in np.ndindex(seconds.shape):
        start = time.process_time()
        for item in runs[run]:
            rivals[rival_number](item)
        seconds[turn, run, rival_number] = time.process_time() - start
    return seconds.min(axis=0).sum(axis=0) / len(items)


def print_ratio(
    what: str, ratio: float, *, at_most: float | None = None, at_least: float | None = None, form: str = "{:8.2f}×"
) -> bool:
    """Print a ratio beside its target, and tell whether it meets it."""
    met = (at_most is None or ratio <= at_most) and (at_least is None or ratio >= at_least)
    target = f"at most {at_most:g}" if at_most else f"at least {at_least:g}" if at_least else ""
    print(f"{what:<72} {form.format(ratio)}  {target}{'' if met else '  MISSED'}", flush=True)
    return met


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)
