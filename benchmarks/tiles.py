"""A collection of any size, as tar archives of very small generated pictures.

Each picture is a BMP file of 12×12 pixels, cut into five patches by the nearest of five random points. The patches'
colours scatter around those of one of 50,000 themes, so a picture has near neighbours but no copy.
"""

import io
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from regionmatch.index.runtime.cache import cache_folder

ARCHIVE = 10_000
SIDE, PATCHES, THEMES = 12, 5, 50_000
_BLOCK = tarfile.BLOCKSIZE


@cache
def _themes() -> np.ndarray:
    return np.random.default_rng(0).uniform(0, 255, (THEMES, PATCHES, 3))


def pictures(count: int, *seed: int) -> np.ndarray:
    """(count, bytes) uint8: whole BMP files."""
    random, blank = np.random.default_rng(seed), io.BytesIO()
    colours = _themes()[random.integers(THEMES, size=count)] + random.normal(0, 20, (count, PATCHES, 3))
    points, steps = random.random((2, count, 1, PATCHES), np.float32) * SIDE, np.arange(SIDE, dtype=np.float32)[:, None]
    patches = (((points[0] - steps) ** 2)[:, :, None] + ((points[1] - steps) ** 2)[:, None]).argmin(axis=3)
    pixels = colours.clip(0, 255).astype(np.uint8)[np.arange(count)[:, None, None], patches].reshape(count, -1)
    Image.new("RGB", (SIDE, SIDE)).save(blank, "BMP")
    header = np.frombuffer(blank.getvalue()[: -pixels.shape[1]], np.uint8)
    return np.column_stack([np.tile(header, (count, 1)), pixels])


@cache
def _headers(size: int) -> np.ndarray:
    members = [tarfile.TarInfo(f"{number:05d}.bmp") for number in range(ARCHIVE)]
    for member in members:
        member.size = size
    return np.frombuffer(b"".join(member.tobuf() for member in members), np.uint8).reshape(-1, _BLOCK)


def write_archive(folder: Path, number: int, changed: int = 0) -> None:
    """Write one archive, with other pictures in its first `changed` members."""
    files = pictures(ARCHIVE, 1, number)
    if changed:
        files[:changed] = pictures(changed, 2, number)
    blocks = np.zeros((ARCHIVE + 1, 2 * _BLOCK), np.uint8)  # The last row is the end marker.
    blocks[:-1, :_BLOCK], blocks[:-1, _BLOCK:][:, : files.shape[1]] = _headers(files.shape[1]), files
    blocks.tofile(draft := folder / "draft")
    draft.rename(folder / f"{number:05d}.tar")


def tiles(count: int) -> Path:
    """The folder that holds `count` pictures. It takes 1 KiB for each, in the cache folder."""
    folder = cache_folder("benchmarks") / "tiles" / str(count)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count // ARCHIVE):
        if not (folder / f"{number:05d}.tar").exists():
            write_archive(folder, number)
    return folder
