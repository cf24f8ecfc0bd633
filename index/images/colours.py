"""Bringing every depth, mode and colour profile to 8-bit sRGB."""

import functools
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from regionmatch.index.errors import ImageError
from regionmatch.index.images.pillow import Image, module

Convert = Callable[[Image.Image], Image.Image]


def from_array(array: np.ndarray) -> Image.Image:
    """An array as an 8-bit image. Floats run from 0 to 1, or from 0 to 255 if any is well above 1."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (2, 3, 4))) or not array.size:
        raise ImageError(f"an array must be (height, width) or (height, width, 3 or 4), not {array.shape}")
    if array.dtype.kind not in "buif":
        raise ImageError(f"an array must hold numbers, not {array.dtype}")
    if array.dtype.kind == "u" and array.itemsize == 2:
        array = array >> 8
    elif array.dtype != np.uint8:
        low, high = float(array.min()), float(array.max())
        top = 1 if array.dtype.kind in "bf" and high < 1.5 else 255
        if not -0.1 * top <= low <= high <= 1.1 * top + 0.4:  # Sharp resampling filters overshoot a little.
            raise ImageError(f"an array's values must be 0 to 1, 0 to 255, or uint16, not {low:g} to {high:g}")
        array = _stretched(array, 0, top)
    return Image.fromarray(np.ascontiguousarray(array, np.uint8))


def _stretched(values: np.ndarray, black: float, white: float) -> np.ndarray:
    scaled = (np.nan_to_num(values.astype(np.float32), nan=black) - black) * (255 / (white - black))
    return scaled.clip(0, 255).round().astype(np.uint8)


def converter(image: Image.Image, raw_mode: str) -> Convert:
    """What turns any part of a loaded image into mode RGB, RGBA or CMYK. `raw_mode` is a PNG file's own."""
    key = image.info.get("transparency")
    if image.mode.startswith("I;16") or image.mode in ("I", "F"):
        white = 2 ** getattr(image, "tag_v2", {}).get(258, (16,))[0] - 1  # TIFF's BitsPerSample, which may be 12
        levels = (0, min(white, 65535)) if image.mode.startswith("I;16") else _levels(np.asarray(image))
        return lambda part: _keyed(Image.fromarray(_stretched(np.asarray(part), *levels)), part, key)
    if key is not None and image.mode in ("L", "RGB"):
        # Pillow scales these samples to 8 bits, but not always the value that marks the transparent ones.
        if raw_mode == "RGB;16B":
            key = tuple(value >> 8 for value in key)
        elif raw_mode in ("L;2", "L;4") and key < 2 ** int(raw_mode[2]):
            key *= 255 // (2 ** int(raw_mode[2]) - 1)
        return lambda part: _keyed(part, part, key)
    mode = "CMYK" if image.mode == "CMYK" else "RGBA" if image.has_transparency_data else "RGB"
    return lambda part: part if part.mode == mode else (part.convert("LA") if part.mode == "La" else part).convert(mode)


def _levels(values: np.ndarray) -> tuple[float, float]:
    """Black and white for 32-bit samples, which state no range: the usual one that fits, or else their own."""
    finite = np.isfinite(values)
    low, high = (float(pick(values, where=finite, initial=0)) for pick in (np.min, np.max))
    usual = (1, 255, 65535) if values.dtype.kind == "f" else (255, 65535)
    return next(((0, top) for top in usual if -0.1 * top <= low and high <= 1.1 * top), (low, high))


def _keyed(colours: Image.Image, samples: Image.Image, key: Any) -> Image.Image:
    """`colours` as RGB, or as RGBA that is transparent where `samples` equal `key`."""
    if key is None:
        return colours.convert("RGB")
    opaque = (np.atleast_3d(np.asarray(samples)) != key).any(axis=2)
    return Image.merge("RGBA", [*colours.convert("RGB").split(), Image.fromarray(opaque).convert("L")])


def to_srgb(pixels: np.ndarray, profile: object) -> np.ndarray:
    """uint8 RGB or CMYK pixels as sRGB. A profile that is damaged, or is for other channels, is ignored."""
    cmyk = pixels.shape[2] == 4
    transform = _transform(profile, cmyk) if profile and isinstance(profile, bytes) else None
    if transform is None and not cmyk:
        return pixels
    image = Image.frombytes("CMYK" if cmyk else "RGB", pixels.shape[1::-1], pixels.tobytes())
    return np.array(image.convert("RGB") if transform is None else transform(image))


@functools.lru_cache(maxsize=32)
def _transform(profile: bytes, cmyk: bool) -> Convert | None:
    """The conversion from a profile, or None if it has none or needs none."""
    cms = module("ImageCms")
    mode = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}.get(profile[16:20])
    if mode is None or (mode == "CMYK") != cmyk:
        return None
    try:
        source, srgb = cms.ImageCmsProfile(io.BytesIO(profile)), cms.createProfile("sRGB")
        exact = cms.Flags.NOOPTIMIZE if mode == "L" else cms.Flags.NONE  # Its short cut is coarse for greys.
        built = cms.buildTransform(source, srgb, mode, "RGB", flags=cms.Flags.NOCACHE | exact)
    except (OSError, cms.PyCMSError):
        return None

    def transform(image: Image.Image) -> Image.Image:
        return built.apply(image if image.mode == mode else image.convert(mode))

    if mode == "RGB":  # Most profiles are sRGB under one name or another.
        probe = (np.indices((6, 6, 6)).T.reshape(1, -1, 3) * 51).astype(np.uint8)
        if np.abs(np.asarray(transform(Image.fromarray(probe)), int) - probe).max() <= 2:
            return None
    return transform
