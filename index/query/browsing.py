"""Listing a store's images without a query."""

from typing import Any

import numpy as np

from regionmatch.index.query.filters import rows_within
from regionmatch.index.store import Snapshot


def browse(snapshot: Snapshot, span: slice, within: Any = None, seed: int | None = None) -> tuple[int, list[int]]:
    """How many images `within` allows, and the rows of a span of them. Each `seed` shuffles them in its own way."""
    rows = snapshot.rows if (allowed := rows_within(snapshot, within)) is None else allowed
    return len(rows), (rows if seed is None else np.random.default_rng(seed).permutation(rows))[span].tolist()
