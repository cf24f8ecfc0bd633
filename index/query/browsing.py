"""Listing a store's images without a query."""

from typing import Unpack

import numpy as np

from regionmatch.index.query.filters import rows_allowed
from regionmatch.index.query.options import FilterOptions
from regionmatch.index.store import Snapshot


def browse(
    snapshot: Snapshot, span: slice, seed: int | None = None, **options: Unpack[FilterOptions]
) -> tuple[int, list[int]]:
    """How many images the options allow, and the rows of a span of them. Each `seed` shuffles them in its own way."""
    rows = rows_allowed(snapshot, options)
    return len(rows), (rows if seed is None else np.random.default_rng(seed).permutation(rows))[span].tolist()
