"""The memory that decoding takes in each format, beside what `peak_memory` expects. Linux only.

python -m benchmarks.memory [MEGAPIXELS]
"""

import io
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pillow_heif
import tifffile

from tests.support.making import photo, saved
from tests.support.memory import peaks

REQUESTS = {"small": (128, None), "window": (128, (0.1, 0.1, 0.2, 0.2)), "large": (2048, None)}


def files(megapixels: float) -> Iterator[tuple[str, bytes]]:
    import imagecodecs

    height = round((megapixels * 10**6 * 3 / 4) ** 0.5)
    rgb = photo(height * 4 // 3, height)
    rgba, deep = rgb.copy(), np.asarray(rgb) * np.uint16(257)
    rgba.putalpha(rgb.getchannel("G"))
    yield "JPEG", saved(rgb, "JPEG")
    yield "JPEG, progressive", saved(rgb, "JPEG", progressive=True)
    yield "JPEG, progressive CMYK", saved(rgb.convert("CMYK"), "JPEG", progressive=True)
    yield "PNG", saved(rgb, compress_level=1)
    yield "PNG, alpha", saved(rgba, compress_level=1)
    yield "GIF", saved(rgb.convert("L"), "GIF", transparency=100)
    yield "BMP", saved(rgb, "BMP")
    yield "WebP", saved(rgb, "WEBP", method=0)
    yield "WebP, lossless alpha", saved(rgba, "WEBP", lossless=True, method=0, quality=0)
    yield "AVIF", saved(rgb, "AVIF", speed=10)
    alpha = np.asarray(rgba) * np.uint16(4)
    yield (
        "AVIF, 10-bit PQ alpha",
        imagecodecs.avif_encode(alpha, 50, speed=10, bitspersample=10, pixelformat="444", primaries=9, transfer=16),
    )
    pillow_heif.from_pillow(rgb).save(file := io.BytesIO(), enc_params={"preset": "ultrafast"})
    yield "HEIC", file.getvalue()
    yield "TIFF, turned", saved(rgb, "TIFF", tiffinfo={274: 6})
    tiffs = {
        "one 16-bit strip": (deep, {"compression": "packbits", "rowsperstrip": height}),
        "16-bit planes": (np.moveaxis(deep, 2, 0), {"photometric": "rgb"}),
        "grey floats": (deep[..., 0].astype(np.float32), {}),
    }
    for name, (samples, options) in tiffs.items():
        tifffile.imwrite(file := io.BytesIO(), samples, **options)
        yield f"TIFF, {name}", file.getvalue()


def main(megapixels: float = 24) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for name, data in files(megapixels):
            paths.append(Path(folder, name))
            paths[-1].write_bytes(data)
        results = iter(peaks([(path, *request) for path in paths for request in REQUESTS.values()]))
    print(f"{'MB used / expected':24}", *(f"{name:>12}" for name in REQUESTS))
    for path in paths:
        row = (next(results) for _ in REQUESTS)
        print(f"{path.name:24}", *(f"{used / 1e6:6.0f} /{expected / 1e6:4.0f}" for expected, used in row))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
