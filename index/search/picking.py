"""Which images a search scores: the prefilter's choice, or all that are allowed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index import prefilter  # Its names load faiss on first use, which a search that scans is spared.
from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.match import Signatures
from regionmatch.index.query import Query, Terms
from regionmatch.index.search.parts import part_picker
from regionmatch.index.store import READABLE_REVISIONS, Ranking

_LOOKUP_ROWS = 4000  # Scanning this many rows takes as long as asking the prefilter, and misses nothing.


class Reach(NamedTuple):
    """The prefilter to ask, for how many candidates, and from how many lists."""

    opened: "prefilter.Prefilter"
    candidates: int
    probes: int


def _why_not(terms: Terms, prefiltered: bool) -> str:
    """Why the prefilter cannot pick a query's candidates, or ""."""
    entry = terms.snapshot.manifest.prefilter
    if entry is None:
        return "the store is too small to have a prefilter"
    if entry.revision not in READABLE_REVISIONS:
        return "another release made the store's prefilter, and the next `index` makes it again"
    return "" if prefiltered else "the prefilter serves only the default distance and weights"


def reach_of(terms: Terms, prefiltered: bool, wider: int = 1) -> Reach | None:
    """How to get `wider` times the usual number of candidates, or None if the search should scan."""
    snapshot, allowed, forced = terms.snapshot, len(terms.rows), terms.options.get("prefilter")
    entry = snapshot.manifest.prefilter
    if (why := _why_not(terms, prefiltered)) or entry is None:
        if forced:
            raise UsageError(f"{why}; leave out ", Keyword("prefilter"))
        return None
    count, probes = prefilter.reach_under(snapshot, terms.rule, wider)
    halved = terms.allowed is not None and wider > 1  # Under a filter, half of the candidates are often enough.
    if allowed <= (count // 2 if halved else count) or (snapshot.images <= 2 * count + _LOOKUP_ROWS and not forced):
        return None

    return Reach(prefilter.prefilter_under(snapshot, terms.rule), count, probes)


def picker(terms: Terms, query: Query, threads: int = 1) -> Callable[[int], Ranking | None]:
    """Gives the prefilter's choice of so many times the usual number of rows, or None if the search should scan."""
    return part_picker(terms, query, threads) if terms.part or query.scales else partial(_candidates, terms, query)


def _candidates(terms: Terms, query: Query, wider: int) -> Ranking | None:
    if (reach := reach_of(terms, query.prefiltered, wider)) is None:
        return None
    index, count, probes = reach
    vector = index.embedding.vectors(terms.profile, query.signature)
    return index.candidates(vector, count, probes, terms.allowed)


def candidates_of_many(terms: Terms, queries: Sequence[Query]) -> Sequence[Ranking | None]:
    """The usual candidates for one or more queries of one kind, with one call to the prefilter."""
    if terms.part or (reach := reach_of(terms, queries[0].prefiltered)) is None:
        return [None] * len(queries)
    index, count, probes = reach
    vectors = index.embedding.vectors(terms.profile, _joined([query.signature for query in queries]))
    return index.candidates_of_many(vectors, count, probes, terms.allowed)


def unindexed(terms: Terms, query: Query) -> np.ndarray:
    """The allowed rows that are too new for the prefilter. A part's sketches cover every row."""
    if query.scales:
        return terms.rows[:0]
    return terms.snapshot.once(prefilter.Prefilter).unindexed(terms.allowed)


def _joined(signatures: Sequence[Signatures]) -> Signatures:
    extras = {name: np.concatenate([it.extras[name] for it in signatures]) for name in signatures[0].extras}
    return Signatures.of([it.regions for it in signatures], extras)
