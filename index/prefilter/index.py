"""Picking a query's candidates from a version's index files."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import TypeVar
from weakref import WeakValueDictionary

import numpy as np

from regionmatch.index.match import Rule
from regionmatch.index.prefilter.balance import scales_for
from regionmatch.index.prefilter.codes import codes_of
from regionmatch.index.prefilter.model import Model, read_index
from regionmatch.index.prefilter.nearest import Lists, nearest, nearest_in_order, one_list, split
from regionmatch.index.store import File, IndexFile, Ranking, Selection, Shard, Snapshot

Loaded = TypeVar("Loaded")
Scales = tuple[float, float]
_PLAIN = 1.0, 1.0


class _OpenModel:
    def __init__(self, file: File, data: np.ndarray) -> None:
        self.model = Model.load(file, data)
        self.embedding, self.empty = self.model.embedding.for_queries(), read_index(self.model.empty)
        self.centres = one_list(self.empty.quantizer.reconstruct_n(0, self.empty.nlist))


class _OpenFile:
    def __init__(self, part: IndexFile, data: np.ndarray) -> None:
        self.codes = codes_of(read_index(data), data, sum(part.shards.values()))


_OPEN_FILES: WeakValueDictionary[File, _OpenFile] = WeakValueDictionary()


def _open_file(part: IndexFile, data: np.ndarray) -> _OpenFile:
    """All the snapshots in a process share one copy of a file's tables."""
    part.file.check(data)  # faiss and the kernels trust what they load.
    return _OPEN_FILES.get(part.file) or _OPEN_FILES.setdefault(part.file, _OpenFile(part, data))


def _shared(shards: Sequence[Shard], slot: str, file: File, load: Callable[[], Loaded]) -> Loaded:
    """What `load` gives for a file. Versions share their shards, so the next one finds it in those that it serves."""
    held = (shard.cache[slot] for shard in shards if slot in shard.cache)
    loaded = next((it for of, it in held if of == file), None) or load()
    for shard in shards:
        shard.cache[slot] = file, loaded
    return loaded


class _Part:
    """An index file as one version sees it."""

    def __init__(self, part: IndexFile, data: np.ndarray, snapshot: Snapshot) -> None:
        first_ids = dict(zip(part.shards, accumulate(part.shards.values(), initial=0), strict=False))
        own = {at: shard for at, shard in enumerate(snapshot.shards) if shard.entry.name in first_ids}
        self._file: _OpenFile = _shared([*own.values()], "index", part.file, partial(_open_file, part, data))
        starts, self._live = snapshot.starts.tolist(), snapshot.live
        spans = [(*starts[at : at + 2], first_ids[shard.entry.name]) for at, shard in own.items()]
        self._spans = np.array(spans, np.int64).reshape(-1, 3)

    def of_rows(self, rows: np.ndarray) -> Lists:
        return self._file.codes.of_rows(self._spans, rows)

    @cached_property
    def live(self) -> Lists:
        first, stop = self._spans[:, 0].min(initial=len(self._live)), self._spans[:, 1].max(initial=0)
        return self.of_rows(np.flatnonzero(self._live[first:stop]) + first)


def _unpadded(rows: np.ndarray, estimates: np.ndarray) -> Ranking:
    found = Ranking(rows, estimates)
    return found if rows[-1] >= 0 else found.take(rows >= 0)


class Prefilter:
    """A snapshot's prefilter, open for searching. It never picks a row of a shard that no index file holds yet.

    `embedding` gives the vectors of queries, and `model.embedding` those of stored images.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        assert snapshot.manifest.prefilter
        self.entry = entry = snapshot.manifest.prefilter
        data, *views = snapshot.derived()[: 1 + len(entry.parts)]
        self._model = model = _shared(snapshot.shards, "model", entry.model, partial(_OpenModel, entry.model, data))
        self.model, self.embedding = model.model, model.embedding
        self.lists, self._images = len(model.centres.rows), snapshot.images
        self._scales = np.ones_like(model.centres.units)
        self._parts = [_Part(part, view, snapshot) for part, view in zip(entry.parts, views, strict=True)]
        indexed = {name for part in entry.parts for name in part.shards}
        fresh = [at for at, shard in enumerate(snapshot.shards) if shard.entry.name not in indexed]
        rows = np.concatenate([np.arange(0), *(np.arange(*snapshot.starts[at : at + 2]) for at in fresh)])
        self._unindexed = rows[snapshot.live[rows]]

    def scaled(self, colour: float, meaning: float) -> "Prefilter":
        """This prefilter with each part of its vectors multiplied by a scale."""
        other = copy(self)
        other._scales = np.array([colour] + [meaning] * (len(self._scales) - 1), np.float32)
        return other

    def _unindexed_among(self, rows: np.ndarray) -> np.ndarray:
        return self._unindexed[rows.take(np.searchsorted(rows, self._unindexed), mode="clip") == self._unindexed]

    def unindexed(self, allowed: Selection | None) -> np.ndarray:
        """The live or allowed rows that no index file holds. A search scores them all."""
        return self._unindexed if allowed is None else allowed.once(self._unindexed_among)

    def _order(self, vectors: np.ndarray, count: int) -> np.ndarray:
        """(vectors, up to `count`): the lists for each, the nearest first."""
        return nearest_in_order(self._model.centres, vectors, self._scales, min(count, self.lists))

    def probes_to(self, vector: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How many lists a search from a query's vector visits before it has seen each of some stored vectors."""
        homes = self._model.empty.quantizer.search(others, 1)[1][:, 0]
        return np.argsort(self._order(vector, self.lists)[0])[homes] + 1

    def _of_rows(self, rows: np.ndarray) -> tuple[list[Lists], np.ndarray]:
        """Each file's vectors for some rows, and how many of them each list has in all."""
        files = [part.of_rows(rows) for part in self._parts]
        return files, np.diff(np.sum([lists.starts for lists in files], axis=0))

    def table_of_candidates(self, vectors: np.ndarray, count: int, probes: int, allowed: Selection | None) -> Ranking:
        """(vectors, up to `count`): live or allowed rows with their estimated distances, the nearest first, then −1.

        Under a filter, it visits more lists than `probes`, until it has seen as many rows as those would hold.
        """
        count = min(count, self._images)
        if allowed is None:
            files, visits = [part.live for part in self._parts], self._order(vectors, probes)
        else:
            (files, sizes), visits = allowed.once(self._of_rows), self._order(vectors, self.lists)
            if (seen := max(self._images * probes / self.lists, count)) < len(allowed.rows):
                visits[:, 1:][sizes[visits[:, :-1]].cumsum(axis=1) >= seen] = -1
        found = [nearest(lists, vectors, self._scales, visits, count) for lists in files]
        words = found[0] if len(found) == 1 else np.concatenate(found, axis=1)
        words.sort()
        return Ranking(*split(words, count))

    def candidates_of_many(
        self, vectors: np.ndarray, count: int, probes: int, allowed: Selection | None = None
    ) -> list[Ranking]:
        """Each row of that table, without its padding."""
        return list(map(_unpadded, *self.table_of_candidates(vectors, count, probes, allowed)))

    def candidates(self, vector: np.ndarray, count: int, probes: int, allowed: Selection | None = None) -> Ranking:
        """`candidates_of_many` for one vector, (1, dimensions)."""
        rows, estimates = self.table_of_candidates(vector, count, probes, allowed)
        return _unpadded(rows[0], estimates[0])


@cache
def _opener(scales: Scales) -> Callable[[Snapshot], Prefilter]:
    return Prefilter if scales == _PLAIN else lambda snapshot: snapshot.once(Prefilter).scaled(*scales)


def prefilter_under(snapshot: Snapshot, rule: Rule) -> Prefilter:
    """The snapshot's prefilter, in the balance that suits a rule. Ask it for as much as `reach_under` says."""
    return snapshot.once(_opener(scales_for(snapshot.profile, rule)))
