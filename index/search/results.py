"""What a search returns."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple, SupportsIndex, overload

from regionmatch.index.errors import Error
from regionmatch.index.io import Value, json_attributes
from regionmatch.index.query import Query, Terms
from regionmatch.index.render import View, notebook_html
from regionmatch.index.search.explanation import Explanation
from regionmatch.index.store import Original, Ranking, Snapshot, attributes_of, original_of, originals_in


class _HitFields(NamedTuple):
    key: str
    distance: float
    id: str | None = None


class Hit(_HitFields):
    """A stored image, its distance from the query, and its id if it has one. It unpacks and compares as those three.

    attributes: the image's attributes by name. An absent one is left out.
    """

    _among: tuple[Callable[[], Sequence[Mapping[str, Value]]], int] | None = None

    @property
    def attributes(self) -> Mapping[str, Value]:
        return self._among[0]()[self._among[1]] if self._among else MappingProxyType({})

    def __getstate__(self) -> dict[str, Any]:
        """A pickle has only this hit's attributes, and not those of all that were found with it."""
        return vars(self) | ({"_among": ([self.attributes].copy, 0)} if self._among else {})

    def json(self) -> dict[str, Any]:
        fields = {"key": self.key, "distance": self.distance} | ({} if self.id is None else {"id": self.id})
        return fields | {"attributes": json_attributes(self.attributes)}


class Hits(list[Hit]):
    """A list of hits, the best first. A notebook shows it, and any slice of it, as thumbnails.

    version:      that of the store which answered.
    query:        the path, key or palette that was searched for, if the query had a name.
    explanations: one for each hit, after a search with `explain=True`.
    columns:      the names of the store's attributes, without the built-in ones.
    error:        why there are no hits, after `search_many` with `on_error`.
    """

    version: int = 0
    query: str | None = None
    explanations: Sequence[Explanation] = ()
    columns: Sequence[str] = ()
    error: str | None = None
    view: View | None = None
    _originals: Callable[[], list[Original]] = list

    @property
    def originals(self) -> Mapping[str, Original]:
        return {original.key: original for original in self._originals()}

    @overload
    def __getitem__(self, which: SupportsIndex) -> Hit: ...
    @overload
    def __getitem__(self, which: slice) -> "Hits": ...
    def __getitem__(self, which: Any) -> Any:
        if not isinstance(which, slice):
            return super().__getitem__(which)
        some = copy.copy(self)
        some[:], some.explanations = super().__getitem__(which), self.explanations[which]
        return some

    def json(self) -> dict[str, Any]:
        hits = [hit.json() for hit in self]
        for hit, explanation in zip(hits, self.explanations, strict=False):
            hit |= {name: explanation.json()[name] for name in ("pairs", "extras")}
        return {"query": self.query, "version": self.version, "hits": hits} | (
            {"error": self.error} if self.error else {}
        )

    def _repr_html_(self) -> str:
        return notebook_html(self)


def _has_ids_and_urls(snapshot: Snapshot) -> tuple[bool, bool]:
    return any(shard.has_ids for shard in snapshot.shards), any(shard.has_urls for shard in snapshot.shards)


def hits_of(terms: Terms, query: Query, ranking: Ranking) -> Hits:
    """A ranking as users get it."""
    snapshot, rows = terms.snapshot, ranking.rows.tolist()
    attributes, (has_ids, has_urls) = attributes_of(snapshot), snapshot.once(_has_ids_and_urls)
    keys, copied = list(map(snapshot.key, rows)), attributes.copied(ranking.rows)
    fields = zip(keys, ranking.distances.tolist(), map(snapshot.id, rows) if has_ids else repeat(None), strict=False)
    hits = Hits(map(tuple.__new__, repeat(Hit), fields))
    decoded = copied.decoded
    for at, hit in enumerate(hits):
        hit._among = decoded, at
    hits.version, hits.query, hits.columns = snapshot.manifest.version, query.name, tuple(attributes.own)
    if has_urls:
        hits._originals = [original_of(snapshot, row) for row in rows].copy
    else:
        hits._originals = partial(originals_in, keys, copied.records, snapshot.roots)
    if terms.options.get("explain") or "out" in terms.options:
        hits.view = view = query.view()  # A small picture, so that many queries do not keep their whole images.
        query = query._replace(view=lambda: view)
    if terms.options.get("explain"):
        hits.explanations = [Explanation(snapshot, query, row) for row in rows]
    return hits


def unanswered(terms: Terms, name: str | None, error: Error) -> Hits:
    hits = Hits()
    hits.version, hits.query, hits.error = terms.snapshot.manifest.version, name, str(error)
    return hits
