"""Made-up pictures whose right answers are known."""

import numpy as np
from PIL import Image

import regionmatch as rm
from tests.support.world import in_this_thread


def stripes(colours, shares, random, size=(96, 64), noise=4):
    """Upright stripes in a random order, with some grain."""
    order = random.permutation(len(colours))
    stripe = np.searchsorted(np.cumsum(np.take(shares, order)), (np.arange(size[0]) + 0.5) / size[0])
    flat = np.array(colours, float)[order][stripe]
    return (flat + random.normal(0, noise, (size[1], size[0], 3))).clip(0, 255).astype(np.uint8)


def landscape(random, size=(192, 128)):
    """Smooth, dull colours."""
    return np.array(Image.fromarray(random.integers(70, 170, (3, 4, 3), np.uint8)).resize(size))


def with_flag(pixels, colours, box):
    """A picture with level bands of some colours in a box."""
    left, top, right, bottom = box
    bands = np.array(colours, np.uint8)[np.arange(bottom - top) * len(colours) // (bottom - top)]
    pixels[top:bottom, left:right] = bands[:, None]
    return pixels


def indexed(folder, pictures, **options):
    """The store of {name: pixels}, which are saved in `folder`/photos."""
    for name, pixels in pictures.items():
        path = folder / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    with in_this_thread():
        rm.build(folder / "photos", folder / "store", **options)
    return folder / "store"


def keys(hits):
    return [hit.key for hit in hits]


def names(hits):
    return [hit.key.partition("/photos/")[2] for hit in hits]
