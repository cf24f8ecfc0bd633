"""Seeded pictures for the frozen stores, in lossless formats."""

import io

import numpy as np
from PIL import Image


def _texture(random, y, x):
    """Stripes, checks, speckle, rings or nothing, from −1 to 1. `y` and `x` are in pixels."""
    period, angle = random.choice([2, 3, 5, 9, 17]), random.uniform(0, np.pi)
    textures = [
        np.sign(np.sin((x * np.cos(angle) + y * np.sin(angle)) * 2 * np.pi / period + 0.5)),
        (x // period + y // period) % 2 * 2 - 1,
        random.integers(-1, 2, x.shape),
        np.rint(2 * np.cos(np.hypot(x - x.mean(), y - y.mean()) * 2 / period)) / 2,
        0 * x,
    ]
    return textures[random.integers(len(textures))]


def _shape(random, y, x):
    """The mask of an ellipse or a box. `y` and `x` run from 0 to 1."""
    down, across = ((axis - random.uniform(0.1, 0.9)) / random.uniform(0.12, 0.45) for axis in (y, x))
    return (np.hypot(down, across) if random.random() < 0.5 else np.maximum(abs(down), abs(across))) < 1


def scene(seed, width, height, shapes):
    """Textured shapes over a gradient."""
    random = np.random.default_rng([1, seed])
    y, x = np.indices((height, width))
    first, last = random.uniform(0, 255, (2, 3))
    along = (y / height if seed % 2 else x / width)[..., None]
    pixels = first + along * (last - first)
    for _ in range(shapes):
        fill = random.uniform(0, 255, 3) + _texture(random, y, x)[..., None] * random.uniform(4, 45, 3)
        inside = _shape(random, y / height, x / width)
        pixels[inside] = fill[inside]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def tile(seed):
    """A tiny picture with at most three colours, from one of 24 families of similar pictures."""
    random = np.random.default_rng([2, seed])
    colours = np.random.default_rng([3, seed % 24]).integers(0, 256, (3, 3)) + random.integers(-25, 26, (3, 3))
    y, x = np.indices((10, 12))
    which = np.where(_shape(random, y / 10, x / 12), 2, y >= random.integers(2, 8))
    return Image.fromarray(colours.clip(0, 255).astype(np.uint8)[which])


def with_alpha(image, opacity):
    """`opacity(y, x)` takes places from 0 to 1, and gives values from 0 to 1."""
    y, x = np.indices((image.height, image.width))
    image.putalpha(Image.fromarray((255 * opacity(y / image.height, x / image.width)).astype(np.uint8)))
    return image


def saved(image, kind="PNG"):
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def gallery():
    """{name: bytes}: pictures of many shapes and kinds. Some are larger than a profile's working size."""
    sizes = [(128, 96), (96, 128), (128, 128), (100, 75), (67, 45), (48, 64), (200, 150), (560, 140), (128, 9)]
    pictures = {f"scene-{seed}": scene(seed, *size, shapes=3 + seed) for seed, size in enumerate(sizes)}
    pictures |= {
        "crowded": scene(10, 112, 84, shapes=40),
        "gradient": scene(11, 90, 60, shapes=0),
        "grey": scene(12, 80, 60, shapes=6).convert("L"),
        "dark": scene(13, 72, 54, shapes=6).point(lambda value: value // 12),
        "palette": scene(14, 64, 64, shapes=6).convert("P", dither=Image.Dither.NONE),
        "cut-out": with_alpha(scene(15, 110, 90, shapes=8), lambda y, x: np.hypot(y - 0.45, x - 0.55) < 0.35),
        "fading": with_alpha(scene(16, 160, 80, shapes=8), lambda y, x: x * (abs(y - 0.5) > 0.1)),
        "flat": Image.new("RGB", (40, 30), (200, 40, 90)),
        "dot": Image.new("RGB", (1, 1), (10, 130, 250)),
    }
    files = {f"{name}.png": saved(picture) for name, picture in pictures.items()}
    return files | {"bitmap.bmp": saved(scene(17, 33, 21, 4), "BMP"), "scan.tif": saved(scene(18, 30, 40, 4), "TIFF")}
