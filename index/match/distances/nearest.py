"""The cost of a one-way match under Euclidean costs, without filling a block of them."""

import numpy as np

from regionmatch.index.match.distances.bounds import cost_of
from regionmatch.index.runtime import (
    LANES,
    floats,
    kernel,
    load,
    load_one,
    minimum,
    multiply_add,
    splat,
    total,
    zero_sums,
)


@kernel
def nearest_costs(
    query: np.ndarray,
    columns: np.ndarray,
    knee: np.float32,
    offsets: np.ndarray,
    regions: np.ndarray,
    demand: np.ndarray,
) -> np.ndarray:
    """(images,) float32: Σ demand · the cost of each query region's nearest partner.

    `query` and `columns` are as `fill_euclidean` takes them. Only each lane's least square needs a root and a division.
    """
    out, width, each = np.zeros(len(offsets) - 1, np.float32), regions.shape[1], 2 if query.itemsize == 2 else 1
    most = 0
    for image in range(len(out)):
        most = max(most, offsets[image + 1] - offsets[image])
    flat, tile = regions.reshape(-1), np.empty(most * width, query.dtype)
    for image in range(len(out)):
        start, size = offsets[image] * width, (offsets[image + 1] - offsets[image]) * width
        for index in range(size):
            tile[index] = flat[np.uint64(start + index)]
        for lane in range(0, len(demand), LANES):
            least, last = splat(np.inf), size - width
            for first in range(0, size, 4 * width):  # Four regions at a time. The last stands in for any beyond it.
                second, third = min(first + width, last), min(first + 2 * width, last)
                fourth = min(first + 3 * width, last)
                a = b = c = d = zero_sums(query)
                for index in range(len(columns)):
                    wanted, column = load(query, (index * len(demand) + lane) * each), columns[index]
                    one, two = wanted - load_one(tile, first + column), wanted - load_one(tile, second + column)
                    a, b = multiply_add(one, one, a), multiply_add(two, two, b)
                    one, two = wanted - load_one(tile, third + column), wanted - load_one(tile, fourth + column)
                    c, d = multiply_add(one, one, c), multiply_add(two, two, d)
                least = minimum(minimum(minimum(floats(a), floats(b)), minimum(floats(c), floats(d))), least)
            out[image] += total(cost_of(least, knee) * load(demand, lane))
    return out
