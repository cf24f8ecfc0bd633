"""Picking a query's candidates: from the faiss indexes, or under a filter from the allowed rows' codes."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import TypeVar

import faiss
import numpy as np

from regionmatch.index.match import Rule
from regionmatch.index.prefilter.balance import scales_for
from regionmatch.index.prefilter.codes import NOTHING, Chosen, Codes, Quantiser, nearest
from regionmatch.index.prefilter.model import Model, read_index
from regionmatch.index.store import File, IndexFile, Ranking, Selection, Shard, Snapshot

Loaded = TypeVar("Loaded")
Scales = tuple[float, float]
_PLAIN = 1.0, 1.0


class _OpenModel:
    def __init__(self, file: File, data: np.ndarray, scales: Scales) -> None:
        self.model, self.scales = Model.load(file, data), scales
        self.embedding = self.model.embedding.scaled(*scales)

    @cached_property
    def quantiser(self) -> Quantiser:
        return Quantiser(read_index(self.model.empty, self.scales))


class _OpenFile:
    """An index file. Its codes are unpacked for the first search that has a filter.

    `plain` is the same file without scales, whose lists it shares.
    """

    def __init__(self, part: IndexFile, data: np.ndarray, model: _OpenModel, plain: "_OpenFile | None") -> None:
        part.file.check(data)  # faiss trusts what it loads.
        self.index, self._ids, self._model = read_index(data, model.scales), sum(part.shards.values()), model
        if plain:
            self.index.replace_invlists(plain.index.invlists, False)
            self.index.referenced_objects.append(plain.index)

    @cached_property
    def codes(self) -> Codes:
        return self._model.quantiser.unpacked(self.index, self._ids)


def _shared(shards: Sequence[Shard], slot: str, file: File, load: Callable[[], Loaded]) -> Loaded:
    """What `load` gives for a file. Versions share their shards, so the next one finds it in those that it serves."""
    held = (shard.cache[slot] for shard in shards if slot in shard.cache)
    loaded = next((it for of, it in held if of == file), None) or load()
    for shard in shards:
        shard.cache[slot] = file, loaded
    return loaded


class _Part:
    """An index file as one version sees it: with the row of each id, and the ids whose rows are live.

    spans: (shards, 3): the first row, end row and first id of each of its shards that the version has.
    """

    def __init__(
        self, part: IndexFile, data: np.ndarray, model: _OpenModel, snapshot: Snapshot, plain: "_Part | None"
    ) -> None:
        *firsts, ids = accumulate(part.shards.values(), initial=0)
        first_ids, starts = dict(zip(part.shards, firsts, strict=True)), snapshot.starts.tolist()
        own = {at: shard for at, shard in enumerate(snapshot.shards) if shard.entry.name in first_ids}
        load = partial(_OpenFile, part, data, model, plain.file if plain else None)
        self.file: _OpenFile = _shared([*own.values()], f"index {model.scales}", part.file, load)
        spans = [(*starts[at : at + 2], first_ids[shard.entry.name]) for at, shard in own.items()]
        self.spans = np.array(spans, np.int64).reshape(-1, 3)
        self._rows, counted = np.full(ids + 1, -1), np.zeros(ids, bool)  # faiss pads its answers with the id −1.
        for start, stop, first in spans:
            numbers = slice(first, first + stop - start)
            self._rows[numbers], counted[numbers] = np.arange(start, stop), snapshot.live[start:stop]
        self._selector = None if counted.all() else faiss.IDSelectorBitmap(np.packbits(counted, bitorder="little"))

    def search(self, vectors: np.ndarray, count: int, probes: int) -> Ranking:
        index = self.file.index
        settings = faiss.SearchParametersIVF(nprobe=min(probes, index.nlist), sel=self._selector)
        distances, ids = index.search(vectors, max(1, min(count, index.ntotal)), params=settings)
        return Ranking(self._rows[ids], distances)


class Prefilter:
    """A snapshot's prefilter, open for searching. It never picks a row of a shard that no index file holds yet."""

    def __init__(self, snapshot: Snapshot, scales: Scales = _PLAIN) -> None:
        assert snapshot.manifest.prefilter
        self.entry = entry = snapshot.manifest.prefilter
        data, *views = snapshot.derived()
        load = partial(_OpenModel, entry.model, data, scales)
        self._model = model = _shared(snapshot.shards, f"model {scales}", entry.model, load)
        self.embedding, self._images = model.embedding, snapshot.images
        plain: Sequence[_Part | None] = [None] * len(views) if scales == _PLAIN else snapshot.once(Prefilter)._parts
        parts = zip(entry.parts, views, plain, strict=True)
        self._parts: list[_Part] = [_Part(part, view, model, snapshot, same) for part, view, same in parts]
        indexed = {name for part in entry.parts for name in part.shards}
        fresh = [at for at, shard in enumerate(snapshot.shards) if shard.entry.name not in indexed]
        rows = np.concatenate([np.arange(0), *(np.arange(*snapshot.starts[at : at + 2]) for at in fresh)])
        self._unindexed = rows[snapshot.live[rows]]

    def _unindexed_among(self, rows: np.ndarray) -> np.ndarray:
        return self._unindexed[rows.take(np.searchsorted(rows, self._unindexed), mode="clip") == self._unindexed]

    def unindexed(self, allowed: Selection | None) -> np.ndarray:
        """The live or allowed rows that no index file holds. A search scores them all."""
        return self._unindexed if allowed is None else allowed.once(self._unindexed_among)

    @cached_property
    def lists(self) -> int:
        return int(self._parts[0].file.index.nlist)

    def probes_to(self, vector: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How many lists a search from a vector visits before it has seen each of some other vectors."""
        centres = self._parts[0].file.index.quantizer
        homes = centres.search(others, 1)[1][:, 0]
        return np.argsort(centres.search(vector, self.lists)[1][0])[homes] + 1

    def _chosen(self, rows: np.ndarray) -> list[Chosen]:
        return [self._model.quantiser.chosen(part.file.codes, part.spans, rows) for part in self._parts]

    def _among(self, tables: Sequence[Chosen], vectors: np.ndarray, count: int, seen: float) -> Ranking:
        """The nearest codes in the nearest lists that hold `seen` of them. The arrays are (vectors, count)."""
        quantiser = self._model.quantiser
        queries, lists = quantiser.queries(vectors), None
        if seen < sum(len(table.rows) for table in tables):
            starts, lists = np.sum([it.starts for it in tables], axis=0), quantiser.order(queries)
            lists[:, 1:][(starts[1:] - starts[:-1])[lists[:, :-1]].cumsum(axis=1) >= seen] = -1
        words = np.sort(np.concatenate([nearest(table, queries, lists, count) for table in tables], axis=1))[:, :count]
        estimates = (words >> 32).astype(np.float32) * quantiser.step**2
        return Ranking(np.where(words < NOTHING, words & 0xFFFFFFFF, -1), estimates)

    def table_of_candidates(self, vectors: np.ndarray, count: int, probes: int, allowed: Selection | None) -> Ranking:
        """(vectors, up to `count`): live or allowed rows with their estimated distances, the nearest first, then −1.

        Under a filter, it visits more lists than `probes`, until it has seen as many rows as those would hold.
        """
        faiss.omp_set_num_threads(1)  # Each thread has its own setting, and OpenMP's threads do not survive a fork.
        if allowed is not None:
            seen = max(self._images * probes / self.lists, count)
            found = [self._among(allowed.once(self._chosen), vectors, count, seen)]
        else:
            found = [part.search(vectors, count, probes) for part in self._parts]
        rows, estimates = found[0]
        if len(found) > 1:
            rows, estimates = map(np.hstack, zip(*found, strict=True))
            order = np.argsort(np.where(rows < 0, np.inf, estimates), kind="stable")[:, :count]
            rows, estimates = np.take_along_axis(rows, order, 1), np.take_along_axis(estimates, order, 1)
        return Ranking(rows, estimates)

    def candidates_of_many(
        self, vectors: np.ndarray, count: int, probes: int, allowed: Selection | None = None
    ) -> list[Ranking]:
        """Each row of that table, without its padding."""
        rows, estimates = self.table_of_candidates(vectors, count, probes, allowed)
        return [it if it.rows[-1] >= 0 else it.take(it.rows >= 0) for it in map(Ranking, rows, estimates)]

    def candidates(self, vector: np.ndarray, count: int, probes: int, allowed: Selection | None = None) -> Ranking:
        """`candidates_of_many` for one vector, (1, dimensions)."""
        return self.candidates_of_many(vector, count, probes, allowed)[0]


@cache
def _opener(scales: Scales) -> Callable[[Snapshot], Prefilter]:
    return Prefilter if scales == _PLAIN else partial(Prefilter, scales=scales)


def prefilter_under(snapshot: Snapshot, rule: Rule) -> Prefilter:
    """The snapshot's prefilter, in the balance that suits a rule. Ask it for as much as `reach_under` says."""
    return snapshot.once(_opener(scales_for(snapshot.profile, rule)))
