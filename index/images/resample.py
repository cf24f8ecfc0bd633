"""Shrinking pixels with an antialiasing filter."""

import functools

import numpy as np

from regionmatch.index.runtime import kernel, load_four, store

_ROWS = 4  # Filtered along their length together, which spares most of the loop's own work.


def resample(pixels: np.ndarray, extent: tuple[float, float], size: tuple[int, int]) -> np.ndarray:
    """Shrink (rows, columns, channels) to `size` with a triangle filter, which Pillow calls bilinear.

    `extent` is the picture's (width, height) in `pixels`, whose last row and column may be only partly inside it.
    """
    rows, columns, channels = pixels.shape
    out = np.empty((size[1], size[0], channels), pixels.dtype)
    half = np.float32(0.5 if pixels.dtype == np.uint8 else 0)
    _filter(pixels.reshape(rows, -1), *_taps(rows, extent[1], size[1]), *_taps(columns, extent[0], size[0]), half, out)
    return out


@functools.lru_cache(maxsize=1024)
def _taps(count: int, extent: float, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel, the first old one that it draws on, and the weights of that one and the next."""
    step = extent / wanted
    reach = max(step, 1.0)
    taps = min(count, int(np.ceil(2 * reach)))
    centres = (np.arange(wanted) + 0.5) * step - 0.5
    starts = np.clip(np.floor(centres - reach) + 1, 0, count - taps)
    weights = np.maximum(1 - np.abs(starts[:, None] + np.arange(taps) - centres[:, None]) / reach, 0)
    return starts.astype(np.uint32), (weights / weights.sum(axis=1, keepdims=True)).astype("f4")[..., None].repeat(4, 2)


@kernel
def _filter(
    source: np.ndarray,
    tops: np.ndarray,
    down: np.ndarray,
    lefts: np.ndarray,
    across: np.ndarray,
    half: np.float32,
    out: np.ndarray,
) -> None:
    """out[y, x, c] = half + Σᵢ Σⱼ down[y, i] · across[x, j] · source[tops[y] + i, (lefts[x] + j) · channels + c].

    `source` is (rows, columns · channels) and `out` (height, width, channels), both uint8 or both float32, with 3 or 4
    channels. Each weight is there four times, once for each channel. Of three channels the fourth sum is overwritten.
    """
    (height, width, channels), taps = out.shape, across.shape[1]
    long, wide = source.shape[1] + 1, width * channels + 1
    lines, sums = np.zeros((_ROWS, long), np.float32), np.empty((_ROWS, wide), np.float32)
    halves, rows = np.full(4, half), out.reshape(height, width * channels)
    for first in range(0, height, _ROWS):
        for y in range(first, min(height, first + _ROWS)):
            line, row, weight = lines[y - first], source[tops[y]], down[y, 0, 0]
            for n in range(len(row)):
                line[n] = weight * np.float32(row[n])
            for i in range(1, down.shape[1]):
                row, weight = source[tops[y] + i], down[y, i, 0]
                for n in range(len(row)):
                    line[n] += weight * np.float32(row[n])
        for x in range(width):
            a = b = c = d = load_four(halves, 0)
            at, tap = lefts[x] * channels, 4 * taps * x
            while tap < 4 * taps * (x + 1):
                weights = load_four(across, tap)
                a, b = a + weights * load_four(lines, at), b + weights * load_four(lines, long + at)
                c, d = c + weights * load_four(lines, 2 * long + at), d + weights * load_four(lines, 3 * long + at)
                at, tap = at + channels, tap + 4
            for k in range(_ROWS):
                store(sums, k * wide + x * channels, a)
                a, b, c = b, c, d
        for y in range(first, min(height, first + _ROWS)):
            row, line = rows[y], sums[y - first]
            for n in range(len(row)):
                row[n] = line[n]


@kernel
def weighted_boxes(pixels: np.ndarray, wide: int, tall: int) -> np.ndarray:
    """Mean of (α·R, α·G, α·B, α) in each box of `wide` × `tall` pixels: uint8 (rows, columns, 4) → float32."""
    rows, columns, _ = pixels.shape
    out = np.empty((-(-rows // tall), -(-columns // wide), 4), np.float32)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            red = green = blue = cover = count = np.int64(0)
            for row in range(y * tall, min(rows, (y + 1) * tall)):
                for column in range(x * wide, min(columns, (x + 1) * wide)):
                    alpha = np.int64(pixels[row, column, 3])
                    red += alpha * pixels[row, column, 0]
                    green += alpha * pixels[row, column, 1]
                    blue += alpha * pixels[row, column, 2]
                    cover += alpha
                    count += 1
            out[y, x, 0], out[y, x, 1], out[y, x, 2] = red / count, green / count, blue / count
            out[y, x, 3] = cover / count
    return out
