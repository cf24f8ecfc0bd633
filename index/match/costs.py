"""The shape that every distance has.

A distance looks at a query once, and returns a function that fills blocks of cost matrices for it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Fill = Callable[[np.ndarray, np.ndarray], None]
"""`fill(regions, out)` sets `out[j, i]` to the cost between stored region j and the query's region i.

`regions` is (stored regions, 2 + values) in the profile's dtype, and may be read-only. `out` is float32 and contiguous,
(stored regions, query regions padded to a multiple of `LANES`). Every entry, the padding too, must be left finite and
not negative.
"""


class Setting(NamedTuple):
    """What a distance may need besides the query.

    columns:  the indices, among the values, of those that count.
    argument: what follows the colon in a name such as `minkowski:3`, or "".
    spread:   gives each value's standard deviation over the collection, and raises where there is no collection.
    """

    columns: np.ndarray
    argument: str
    spread: Callable[[], np.ndarray]


Distance = Callable[[np.ndarray, Setting], Fill]
"""`distance(query, setting)`, where the query is (regions, 2 + values) in the profile's dtype."""
