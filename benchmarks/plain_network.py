"""The plain network: DINOv2-small's class token in PyTorch, resized to 256 and cut to 224, by cosine.

It needs `pip install torch transformers`.
"""

import csv
import functools
import io
import tarfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from benchmarks.measure import SETS, data_folder, labelled
from regionmatch.index.runtime.cache import cache_folder
from tests.support.making import saved

ALL_SETS = (*SETS, "fashion", "shots")
FASHION_SAMPLE = 1500
SCENES, SHOTS = 200, 3
CHUNK = 100


class Photos(NamedTuple):
    """A set's files, and each one's class. No constant is fitted on the classes with odd numbers."""

    files: list[bytes]
    labels: np.ndarray


def _shot(file: bytes, random: np.random.Generator) -> bytes:
    """A simulated shot of a photo's scene: a window of 45 to 75% of each side, seen askew, and in another light."""
    image, share = Image.open(io.BytesIO(file)).convert("RGB"), random.uniform(0.45, 0.75)
    corners = share * (np.array([(0, 0), (0, 1), (1, 1), (1, 0)]) + random.uniform(-0.12, 0.12, (4, 2)))
    corners += random.uniform(-corners.min(axis=0), 1 - corners.max(axis=0))
    window = image.transform(image.size, Image.Transform.QUAD, (corners * image.size).ravel(), Image.Resampling.BICUBIC)
    light = 2 ** random.uniform(-0.7, 0.7) * 2 ** random.uniform(-0.2, 0.2, 3)  # Exposure and white balance, in stops.
    pixels = (np.asarray(window) * light ** (1 / 2.2)).clip(0, 255).astype(np.uint8)
    return saved(Image.fromarray(pixels), "JPEG", quality=85)


@functools.cache
def photos(name: str) -> Photos:
    """A labelled set, in an order that makes its first images a fair subset.

    COIL goes object by object. In Wang and Caltech the classes take turns. `tiny` is shuffled. `fashion` starts with a
    seeded sample, and its classes are the pairs of type and colour. Each class of `shots` is made from one Wang photo.
    """
    if name == "shots":
        random, labels = np.random.default_rng(0), np.arange(SCENES).repeat(SHOTS)
        return Photos([_shot(photos("wang").files[scene], random) for scene in labels], labels)
    if name in SETS:
        paths, labels = labelled(name)
        turns = np.array([np.count_nonzero(labels[:at] == label) for at, label in enumerate(labels)])
        order = np.argsort(labels if name == "coil" else turns, kind="stable")
        return Photos([paths[at].read_bytes() for at in order], labels[order])
    with tarfile.open(data_folder() / ("tiny.tar" if name == "tiny" else "fashion/images.tar")) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    random = np.random.default_rng(0)
    if name == "tiny":
        names = random.permutation(sorted(files)).tolist()
        classes = {file: file.partition("/")[0] for file in names}
    else:
        with open(data_folder() / "fashion/styles.csv", encoding="utf-8", newline="") as table:
            classes = {f"{row['id']}.jpg": f"{row['articleType']}/{row['baseColour']}" for row in csv.DictReader(table)}
        names = sorted(random.choice(sorted(files.keys() & classes), FASHION_SAMPLE, replace=False).tolist())
        names += random.permutation(sorted((files.keys() & classes) - set(names))).tolist()
    numbers = {label: number for number, label in enumerate(dict.fromkeys(classes[file] for file in names))}
    return Photos([files[file] for file in names], np.array([numbers[classes[file]] for file in names]))


def kept(name: str, files: Sequence[bytes], compute: Callable[[Sequence[bytes]], np.ndarray]) -> np.ndarray:
    """`compute(files)`, saved in chunks under `name`, so that a later run goes on where this one stops."""
    folder = cache_folder("benchmarks") / "neural" / name
    folder.mkdir(parents=True, exist_ok=True)
    paths = {start: folder / f"{start}.npy" for start in range(0, len(files), CHUNK)}
    for start, path in paths.items():
        chunk = files[start : start + CHUNK]
        if not path.exists() or len(np.load(path)) < len(chunk):
            np.save(path, compute(chunk))
    return np.concatenate([np.load(path) for path in paths.values()])[: len(files)]


@functools.cache
def _network() -> Any:
    import torch
    from transformers import AutoModel

    torch.set_num_threads(1)
    return AutoModel.from_pretrained("facebook/dinov2-small").eval().requires_grad_(False)


def _cut(file: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(file)).convert("RGB")
    width, height = (int(256 * side / min(image.size)) for side in image.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))[top : top + 224, left : left + 224]
    return ((pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).astype(np.float32).transpose(2, 0, 1)


def embed(files: Sequence[bytes]) -> np.ndarray:
    """(files, 384), of length 1."""
    import torch

    batches = (np.stack([_cut(file) for file in files[start : start + 4]]) for start in range(0, len(files), 4))
    vectors = np.concatenate([_network()(torch.from_numpy(batch)).pooler_output.numpy() for batch in batches])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def plain_vectors(name: str, count: int | None) -> np.ndarray:
    """The vectors of a set's first images."""
    return kept(f"plain-{name}", photos(name).files[:count], embed)
