"""Seeded pictures of several kinds for the prefilter, and its recall as a user would measure it."""

import numpy as np
from PIL import Image, ImageDraw

from tests.support.making import saved, tar


def smooth(seed):
    """Three colours that run into each other."""
    random = np.random.default_rng(seed)
    colours = random.integers(0, 256, (3, 3), np.uint8)[random.integers(0, 3, (3, 3))]
    return Image.fromarray(colours).resize((32, 24), Image.Resampling.BILINEAR)


def drawing(seed):
    """Dark lines on white paper."""
    random, image = np.random.default_rng(seed), Image.new("RGB", (32, 32), "white")
    for _ in range(3):
        ImageDraw.Draw(image).line(random.integers(0, 32, 4).tolist(), (int(random.integers(120)),) * 3, 3)
    return image


def placeholder(seed):
    """The same picture for every seed."""
    image = Image.new("RGB", (32, 32), (235, 235, 235))
    ImageDraw.Draw(image).rectangle((8, 9, 24, 23), (170, 170, 175))
    return image


def near_blank(seed):
    """An empty page, with its own tint and grain."""
    random = np.random.default_rng(seed)
    pixels = random.uniform(235, 252) + random.normal(0, 1.5, 3) + random.normal(0, 2, (32, 32, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def pictures(kind, seeds):
    """The files' bytes, by name."""
    return {f"{seed:05}.png": saved(kind(seed)) for seed in seeds}


def archive(path, files):
    path.write_bytes(tar(files))
    return path


def recall(collection, queries):
    """The share of the true ten nearest that the forced prefilter finds. A hit that ties with one of them counts."""
    queries = list(queries)
    exact = collection.search_many(queries, exhaustive=True)
    quick = collection.search_many(queries, prefilter=True)
    return np.mean([hit.distance <= best[-1].distance for best, hits in zip(exact, quick, strict=True) for hit in hits])
