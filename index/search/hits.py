"""What a search returns."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from regionmatch.index.search.explain import Explanation, View
    from regionmatch.index.search.rerank import Ranking
    from regionmatch.index.sources.locations import Roots
    from regionmatch.index.store.snapshot import Snapshot


class Hit(NamedTuple):
    """A stored image, its distance from the query, and its id if a list gave it one."""

    key: str
    distance: float
    id: str | None = None

    def json(self) -> dict[str, Any]:
        return {"key": self.key, "distance": self.distance} | ({} if self.id is None else {"id": self.id})


class Hits(list[Hit]):
    """A list of hits, the best first. A notebook shows it, and any slice of it, as thumbnails.

    version:      that of the store which answered.
    query:        the path, key or palette that was searched for, if the query had a name.
    explanations: one for each hit, after a search with `explain=True`.
    error:        why there are no hits, after `search_many` with `on_error`.
    """

    version = 0
    query: str | None = None
    explanations: Sequence[Explanation] = ()
    error: str | None = None
    view: View | None = None
    roots: Roots = ()

    @classmethod
    def of(cls, snapshot: Snapshot, ranking: Ranking) -> Hits:
        pairs = zip(ranking.rows.tolist(), ranking.distances.tolist(), strict=True)
        hits = cls(Hit(snapshot.key(row), distance, snapshot.id(row)) for row, distance in pairs)
        hits.version = snapshot.manifest.version
        return hits

    def __getitem__(self, which: Any) -> Any:
        if not isinstance(which, slice):
            return super().__getitem__(which)
        some = copy.copy(self)
        some[:], some.explanations = super().__getitem__(which), self.explanations[which]
        return some

    def json(self) -> dict[str, Any]:
        hits = [hit.json() for hit in self]
        for hit, explanation in zip(hits, self.explanations, strict=False):
            hit["pairs"] = explanation.json()["pairs"]
        return {"query": self.query, "version": self.version, "hits": hits} | (
            {"error": self.error} if self.error else {}
        )

    def _repr_html_(self) -> str:
        from regionmatch.index.search.sheet import notebook_html

        return notebook_html(self)
