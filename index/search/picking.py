"""Which images a search scores: the prefilter's choice, or all that are allowed."""

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.query import Query, Terms
from regionmatch.index.store import PREFILTER_REVISION, Ranking

_LOOKUP_ROWS = 4000  # Scanning this many rows takes as long as asking the prefilter, and misses nothing.


def _why_not(terms: Terms, query: Query) -> str:
    """Why the prefilter cannot pick this query's candidates, or ""."""
    entry = terms.snapshot.manifest.prefilter
    if entry is None:
        return "the store is too small to have a prefilter"
    if entry.revision != PREFILTER_REVISION:
        return "another release made the store's prefilter, and the next `index` makes it again"
    return "" if query.prefiltered else "the prefilter serves only whole images, under the default distance and weights"


def candidates(terms: Terms, query: Query, wider: int = 1) -> Ranking | None:
    """The prefilter's choice of `wider` times the usual number of rows, or None if the search should scan them all."""
    snapshot, allowed, forced = terms.snapshot, len(terms.rows), terms.options.get("prefilter")
    entry = snapshot.manifest.prefilter
    if (why := _why_not(terms, query)) or entry is None:
        if forced:
            raise UsageError(f"{why}; leave out ", Keyword("prefilter"))
        return None
    count, probes = entry.reach(snapshot.images, wider)
    if count >= allowed or (allowed <= 2 * count + _LOOKUP_ROWS and not forced):
        return None

    from regionmatch.index.prefilter import Prefilter  # A search that scans need not load faiss.

    prefilter, mask = snapshot.once(Prefilter), None
    if terms.allowed is not None:
        mask, probes = np.zeros(len(snapshot.live), bool), prefilter.lists  # A filter's best may be in any list.
        mask[terms.allowed] = True
    return prefilter.candidates(prefilter.embedding.vectors(terms.profile, query.signature), count, probes, mask)
