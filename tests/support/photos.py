"""Small seeded collections."""

import numpy as np
from PIL import Image


def write_image(path, kind, variant, change=12):
    """Four noisy squares, whose colours depend on `kind` and move by about `change` with `variant`."""
    random = np.random.default_rng([kind, variant])
    colours = np.random.default_rng(kind).uniform(30, 225, (2, 2, 3)) + random.normal(0, change, (2, 2, 3))
    pixels = colours.repeat(16, axis=0).repeat(16, axis=1) + random.normal(0, 3, (32, 32, 3))
    path.parent.mkdir(exist_ok=True, parents=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def write_classes(folder, classes, members, change=2):
    for kind, variant in np.ndindex(classes, members):
        write_image(folder / f"class{kind}" / f"{variant:02}.png", kind, variant, change)
    return folder
