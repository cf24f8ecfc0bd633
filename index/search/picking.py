"""Which images a search scores: the prefilter's choice, or all that are allowed."""

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.query import Query, Terms
from regionmatch.index.store import PREFILTER_REVISION

STEADY_HITS = 100
"""Up to this many hits, a search scores the same candidates, so a shorter list is the start of a longer one."""

_LOOKUP_ROWS = 4000  # Scanning this many rows takes as long as asking the prefilter, and misses nothing.


def _why_not(terms: Terms, query: Query) -> str:
    """Why the prefilter cannot pick this query's candidates, or ""."""
    entry = terms.snapshot.manifest.prefilter
    if entry is None:
        return "the store is too small to have a prefilter"
    if entry.revision != PREFILTER_REVISION:
        return "another release made the store's prefilter, and the next `index` makes it again"
    return "" if query.prefiltered else "the prefilter serves only whole images, under the default distance and weights"


def candidates(terms: Terms, query: Query, k: int, wider: int = 1) -> np.ndarray:
    """The rows to score for k hits, the most promising first. `wider` multiplies the calibrated count."""
    snapshot, rows, forced = terms.snapshot, terms.rows, terms.options.get("prefilter")
    entry = snapshot.manifest.prefilter
    if (why := _why_not(terms, query)) or entry is None:
        if forced:
            raise UsageError(f"{why}; leave out ", Keyword("prefilter"))
        return rows
    more = max(1.0, k / STEADY_HITS) * wider
    count = int(entry.candidates * more * max(1.0, snapshot.images / entry.trained_on)) + 1
    if count >= len(rows) or (len(rows) <= 2 * count + _LOOKUP_ROWS and not forced):
        return rows

    from regionmatch.index.prefilter import Prefilter  # A search that scans need not load faiss.

    prefilter, mask, probes = snapshot.once(Prefilter), None, int(entry.probes * more**0.5)
    if terms.allowed is not None:
        mask, probes = np.zeros(len(snapshot.live), bool), prefilter.lists  # A filter's best may be in any list.
        mask[terms.allowed] = True
    found = prefilter.candidates(prefilter.embedding.vectors(terms.profile, query.signature), count, probes, mask)
    return found if len(found) > max(k, STEADY_HITS) else rows
