"""Bringing samples of every depth and mode to 8 bits."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from regionmatch.index.images.geometry import strips
from regionmatch.index.images.pillow import Image

Convert = Callable[[Image.Image], Image.Image]


def stretched(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """`values` as uint8, with `black` at 0 and `white` at 255."""
    scaled = (np.nan_to_num(values.astype(np.float32), nan=black) - black) * (255 / (white - black))
    return scaled.clip(0, 255).round().astype(np.uint8)


def converter(image: Image.Image, raw_mode: str) -> Convert:
    """What turns any part of a loaded image into mode RGB, RGBA or CMYK. `raw_mode` is a PNG file's own."""
    key = image.info.get("transparency")
    if image.mode.startswith("I;16") or image.mode in ("I", "F"):
        white = 2 ** getattr(image, "tag_v2", {}).get(258, (16,))[0] - 1  # TIFF's BitsPerSample, which may be 12
        parts = (np.asarray(image.crop(strip)) for strip in strips((0, 0, *image.size)))
        ends = (0, min(white, 65535)) if image.mode.startswith("I;16") else levels(parts)
        return lambda part: _keyed(Image.fromarray(stretched(np.asarray(part), *ends)), part, key)
    if key is not None and image.mode in ("L", "RGB"):
        # Pillow scales these samples to 8 bits, but not always the value that marks the transparent ones.
        if raw_mode == "RGB;16B":
            key = tuple(value >> 8 for value in key)
        elif raw_mode in ("L;2", "L;4") and key < 2 ** int(raw_mode[2]):
            key *= 255 // (2 ** int(raw_mode[2]) - 1)
        return lambda part: _keyed(part, part, key)
    mode = "CMYK" if image.mode == "CMYK" else "RGBA" if image.has_transparency_data else "RGB"
    return lambda part: part if part.mode == mode else (part.convert("LA") if part.mode == "La" else part).convert(mode)


def levels(parts: Iterable[np.ndarray]) -> tuple[float, float]:
    """Black and white for samples that state no range: the first usual range that fits them, or else their own."""
    low = high = 0.0
    for values in parts:
        finite = np.isfinite(values)
        low = min(low, float(values.min(where=finite, initial=0)))
        high = max(high, float(values.max(where=finite, initial=0)))
    usual = (1, 255, 65535) if values.dtype.kind == "f" else (255, 65535)
    return next(((0, top) for top in usual if -0.1 * top <= low and high <= 1.1 * top), (low, high))


def _keyed(colours: Image.Image, samples: Image.Image, key: Any) -> Image.Image:
    """`colours` as RGB, or as RGBA that is transparent where `samples` equal `key`."""
    if key is None:
        return colours.convert("RGB")
    opaque = (np.atleast_3d(np.asarray(samples)) != key).any(axis=2)
    return Image.merge("RGBA", [*colours.convert("RGB").split(), Image.fromarray(opaque).convert("L")])
