"""A picture in flat float32 planes, and sums over its regions.

Each row is followed by `MARGIN` hidden pixels, and hidden rows lie above and below. A hidden neighbour counts as equal
to the pixel itself, so the edge of the picture needs no code of its own.
"""

import numpy as np

from regionmatch.index.runtime import LANES, aligned, inline, kernel, load, load_one, splat, store

f32 = np.float32

MARGIN = 8
MEASURES = 10
STRETCH = 16 * LANES  # Places measured and summed at a time; they stay in the first-level cache.

# The planes. The first three are L, a and b, and `VISIBLE` is 1 or 0. Each step uses the five from `SPARE` as it likes.
VISIBLE, SPARE, _PLANES = 3, 4, 9
_Y, _X_SQUARED = SPARE, SPARE + 1


@inline
def extent(height: int, width: int) -> tuple[int, int, int]:
    """The step from one row to the next, and where in a plane the picture starts and stops."""
    stride = width + MARGIN
    start = (MARGIN * stride // LANES + 2) * LANES
    return stride, start, start + height * stride


@kernel
def lay_out(colours: np.ndarray, mask: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The planes; each pixel's attention (n,); and room for its shares (n, `LANES`). All are float32.

    colours is (3, n), and mask uint8 (height, width). x and y run from −½ to ½. A visible pixel's attention is
    edge + (1 − 4x²)²(1 − 4y²)².
    """
    (height, width), u = mask.shape, np.uint64
    stride, start, stop = extent(height, width)
    length = (stop + start) // LANES * LANES + LANES
    # Allocate one block, because glibc then keeps it for the next picture. It would return several smaller ones to the
    # system, and getting those pages again doubles the time.
    block = aligned(_PLANES * length + (LANES + 1) * mask.size)
    planes, attention = block[: _PLANES * length].reshape(_PLANES, length), block[-mask.size :]
    for at in range(0, planes.size, LANES):
        store(planes, at, splat(0.0))
    squares = np.empty(width, f32)
    for column in range(width):
        x = f32(2 * column + 1 - width) / f32(2 * width)
        squares[column] = x * x
    for row in range(height):
        y, pixel, place = f32((row + 0.5) / height - 0.5), row * width, start + row * stride
        for column in range(width):
            spot, seen = u(place + column), f32(mask[row, column])
            bell = (f32(1) - f32(4) * squares[column]) * (f32(1) - f32(4) * y * y)
            planes[VISIBLE, spot], planes[_Y, spot], planes[_X_SQUARED, spot] = seen, y, squares[column]
            attention[u(pixel + column)] = (f32(edge) + bell * bell) * seen
        for plane in range(3):
            for column in range(width):
                planes[plane, u(place + column)] = colours[plane, u(pixel + column)]
    return planes, attention, block[planes.size : -mask.size].reshape(mask.size, LANES)


@inline
def add_stretch(shares: np.ndarray, width: int, first: int, measures: np.ndarray, sums: np.ndarray) -> None:
    """sums (`MEASURES`, `LANES`) += measures · shares, over the stretch that starts at the picture's place `first`.

    measures is (`MEASURES`, `STRETCH`). The margins have no shares, and are skipped. The stretches and the order of
    the additions decide the last bits of a sum, so changing either would change stored signatures.
    """
    stride = width + MARGIN
    last = min(first + STRETCH, len(shares) // width * stride)
    for group in range(0, MEASURES, 5):
        a = b = c = d = e = splat(0.0)
        for row in range(first // stride, (last - 1) // stride + 1):
            for place in range(max(first, row * stride), min(last, row * stride + width)):
                share, at = load(shares, (place - row * MARGIN) * LANES), group * STRETCH + place - first
                a = a + share * load_one(measures, at)
                b = b + share * load_one(measures, at + STRETCH)
                c = c + share * load_one(measures, at + 2 * STRETCH)
                d = d + share * load_one(measures, at + 3 * STRETCH)
                e = e + share * load_one(measures, at + 4 * STRETCH)
        for at in range(group * LANES, (group + 5) * LANES, LANES):
            store(sums, at, load(sums, at) + a)
            a, b, c, d = b, c, d, e


@kernel
def add_plain(planes: np.ndarray, height: int, width: int, shares: np.ndarray, sums: np.ndarray) -> None:
    """Add to sums (`MEASURES`, `LANES`): 1; L, a and b; their squares; y, y² and x². The planes must be as laid out."""
    (_, start, stop), length, out = extent(height, width), planes.shape[1], aligned(MEASURES * STRETCH)
    for first in range(start, stop, STRETCH):
        for offset in range(0, min(STRETCH, stop - first), LANES):
            for plane in range(3):
                value = load(planes, plane * length + first + offset)
                store(out, (1 + plane) * STRETCH + offset, value)
                store(out, (4 + plane) * STRETCH + offset, value * value)
            y = load(planes, _Y * length + first + offset)
            store(out, offset, splat(1.0))
            store(out, 7 * STRETCH + offset, y)
            store(out, 8 * STRETCH + offset, y * y)
            store(out, 9 * STRETCH + offset, load(planes, _X_SQUARED * length + first + offset))
        add_stretch(shares, width, first - start, out, sums)
