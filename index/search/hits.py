"""What a search returns."""

from typing import Any, NamedTuple

from regionmatch.index.search.rerank import Ranking
from regionmatch.index.store.snapshot import Snapshot


class Hit(NamedTuple):
    """A stored image, its distance from the query, and its id if a list gave it one."""

    key: str
    distance: float
    id: str | None = None

    def json(self) -> dict[str, Any]:
        return {"key": self.key, "distance": self.distance} | ({} if self.id is None else {"id": self.id})


class Hits(list[Hit]):
    """A list of hits, the best first. `version` is that of the store which answered."""

    version = 0

    @classmethod
    def of(cls, snapshot: Snapshot, ranking: Ranking) -> "Hits":
        pairs = zip(ranking.rows.tolist(), ranking.distances.tolist(), strict=True)
        hits = cls(Hit(snapshot.key(row), distance, snapshot.id(row)) for row, distance in pairs)
        hits.version = snapshot.manifest.version
        return hits
