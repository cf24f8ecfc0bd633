"""A large collection, derived from the real sets by seeded crops, flips and changes of tone, and cached on disk.

It is laid out as PART/FOLDER/sPHOTO_NUMBER.jpg, with 1,000 images in a folder and 100 folders in a part. Each image
whose number ends in 99 is a scaled and recompressed copy of the one before. Queries come from photos, and whole COIL
objects, that gave no image to the collection.
"""

import io
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import SETS, labelled
from regionmatch.index.runtime.cache import cache_folder
from regionmatch.index.runtime.threads import cores

FOLDER = 1000
PART = 100 * FOLDER
SIDE = 128


@cache
def split() -> tuple[list[Path], list[Path]]:
    """The photos that the collection is made from, and those kept for queries."""
    sources, queries = [], []
    for name in SETS:
        paths, labels = labelled(name)
        units = np.unique(labels, return_inverse=True)[1] if name == "coil" else np.arange(len(paths))
        held = np.random.default_rng(0).random(units.max() + 1) < 0.1
        for path, out in zip(paths, held[units], strict=True):
            (queries if out else sources).append(path)
    return sources, queries


@cache
def _photo(number: int) -> Image.Image:
    photo = Image.open(split()[0][number]).convert("RGB")
    photo.thumbnail((2 * SIDE, 2 * SIDE))
    return photo


def _derive(photo: Image.Image, random: np.random.Generator) -> Image.Image:
    width, height = random.uniform(0.45, 1, 2) * photo.size
    left, top = random.random(2) * (photo.width - width, photo.height - height)
    size = tuple(max(8, round(side * SIDE / max(width, height))) for side in (width, height))
    image = photo.resize(size, Image.Resampling.BILINEAR, (left, top, left + width, top + height))
    if random.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    gains = random.uniform(0.8, 1.2) * random.uniform(0.92, 1.08, (3, 1))
    tones = gains * np.linspace(0, 1, 256) ** random.uniform(0.75, 1.33)
    return image.point(np.rint(tones.clip(0, 1) * 255).astype(int).ravel().tolist())


def _fill(root: Path, number: int) -> None:
    folder = root / str(number // 100) / f"{number % 100:02d}"
    if folder.exists():
        return
    draft = root / f".{number}"
    draft.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng([1, number])
    for index in range(number * FOLDER, (number + 1) * FOLDER):
        if index % 100 < 99:
            photo = int(random.integers(len(split()[0])))
            image, quality = _derive(_photo(photo), random), 85
        else:
            image, quality = image.resize((image.width * 3 // 4, image.height * 3 // 4)), 60
        data = io.BytesIO()
        image.save(data, "JPEG", quality=quality)
        (draft / f"s{photo}_{index}.jpg").write_bytes(data.getbuffer())
    folder.parent.mkdir(exist_ok=True)
    draft.rename(folder)


def derived(count: int, processes: int = cores()) -> list[Path]:
    """The folders that hold the first `count` images: whole parts, or else folders of the first part."""
    root = cache_folder("benchmarks") / "derived"
    numbers = range(count // FOLDER)
    with ProcessPoolExecutor(processes) as pool:
        list(pool.map(_fill, [root] * len(numbers), numbers))
    if count % PART:
        return [root / "0" / f"{number:02d}" for number in numbers]
    return [root / str(part) for part in range(count // PART)]


if __name__ == "__main__":
    print(*derived(*map(int, sys.argv[1:])), sep="\n")
