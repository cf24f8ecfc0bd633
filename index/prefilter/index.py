"""Picking a query's candidates: by faiss's fast scan, or from unpacked codes in a small file or under a filter."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import faiss
import numpy as np

from regionmatch.index.match import Rule
from regionmatch.index.prefilter.balance import scales_for
from regionmatch.index.prefilter.codes import NOTHING, Chosen, Codes, Quantiser, nearest, split, words_of
from regionmatch.index.prefilter.model import Model, read_index
from regionmatch.index.store import File, IndexFile, Ranking, Selection, Shard, Snapshot

Loaded = TypeVar("Loaded")
Scales = tuple[float, float]
_PLAIN = 1.0, 1.0
_MOST_UNPACKED = 1 << 17  # Rows of an index file. Unpacking more would keep the first search waiting.
_SPARE = 2.5  # Standard deviations of the number of witnesses within a radius.
_MOST_READ = 39_000  # Rows of unpacked codes for a query. Beyond that, the fast scan is quicker.


class _OpenModel:
    def __init__(self, file: File, data: np.ndarray, scales: Scales) -> None:
        self.model, self.scales = Model.load(file, data), scales
        self.embedding = self.model.embedding.for_queries(*scales)
        self.quantiser = Quantiser(read_index(self.model.empty, scales))

    @cached_property
    def _witnesses(self) -> Chosen | None:
        return None if self.model.witnesses is None else self.quantiser.by_list(self.model.witnesses)

    def radius(self, query: np.ndarray, lists: np.ndarray, share: float) -> float:
        """An estimate under which some lists very likely hold a share of the store, or else infinity."""
        if self._witnesses is None:
            return np.inf
        expected = share * len(self._witnesses.rows)
        furthest = max(nearest(self._witnesses, query, lists, int(expected + _SPARE * expected**0.5) + 3)[0].tolist())
        return (furthest >> 32) * float(self.quantiser.step) ** 2 if furthest < NOTHING else np.inf


class _OpenFile:
    """An index file. Its codes are unpacked for the first search that needs them.

    `plain` is the same file without scales, whose lists it shares.
    """

    def __init__(self, part: IndexFile, data: np.ndarray, model: _OpenModel, plain: "_OpenFile | None") -> None:
        self.index, self._ids, self._model = read_index(data, model.scales), sum(part.shards.values()), model
        if plain:
            self.index.replace_invlists(plain.index.invlists, False)
            self.index.referenced_objects.append(plain.index)

    @cached_property
    def codes(self) -> Codes:
        return self._model.quantiser.unpacked(self.index, self._ids)


_OPEN_FILES: WeakValueDictionary[tuple[File, Scales], _OpenFile] = WeakValueDictionary()


def _open_file(part: IndexFile, data: np.ndarray, model: _OpenModel, plain: _OpenFile | None) -> _OpenFile:
    """faiss copies the lists that it loads, so all the snapshots in a process share one copy."""
    part.file.check(data)  # faiss trusts what it loads.
    key = part.file, model.scales
    return _OPEN_FILES.get(key) or _OPEN_FILES.setdefault(key, _OpenFile(part, data, model, plain))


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
        load = partial(_open_file, part, data, model, plain.file if plain else None)
        self.file: _OpenFile = _shared([*own.values()], f"index {model.scales}", part.file, load)
        spans = [(*starts[at : at + 2], first_ids[shard.entry.name]) for at, shard in own.items()]
        self.spans = np.array(spans, np.int64).reshape(-1, 3)
        self._quantiser, self._ids, self._live = model.quantiser, ids, snapshot.live

    def chosen(self, rows: np.ndarray) -> Chosen:
        return self._quantiser.chosen(self.file.codes, self.spans, rows)

    @cached_property
    def unpacked(self) -> Chosen:
        return self.chosen(np.flatnonzero(self._live))

    @cached_property
    def _rows(self) -> tuple[np.ndarray, Any]:
        """Each id's row, and faiss's selector of the live ones."""
        rows, counted = np.zeros(self._ids, np.uint32), np.zeros(self._ids, bool)
        for start, stop, first in self.spans.tolist():
            numbers = slice(first, first + stop - start)
            rows[numbers], counted[numbers] = np.arange(start, stop), self._live[start:stop]
        return rows, None if counted.all() else faiss.IDSelectorBitmap(np.packbits(counted, bitorder="little"))

    def is_small(self, probes: int) -> bool:
        """Whether a search reads its unpacked codes sooner than faiss would scan it."""
        return self._ids <= _MOST_UNPACKED and self._ids * probes <= _MOST_READ * self._quantiser.lists

    def scan(self, vector: np.ndarray, lists: np.ndarray, count: int, radius: float) -> np.ndarray:
        """The words of one vector's live rows within a radius, or with an infinite one of its `count` nearest."""
        (rows, selector), settings = self._rows, faiss.SearchParametersIVF()
        only, among = faiss.IDSelectorArray(len(lists), faiss.swig_ptr(lists)), faiss.SearchParameters()
        among.sel, settings.nprobe, settings.quantizer_params = only, len(lists), among
        if selector is not None:
            settings.sel = selector
        if radius < np.inf:
            _, estimates, ids = self.file.index.range_search(vector, radius, params=settings)
        else:
            [estimates], [ids] = self.file.index.search(vector, min(count, self._ids), params=settings)
        return words_of(estimates, ids, rows, self._quantiser.step)


def _unpadded(rows: np.ndarray, estimates: np.ndarray) -> Ranking:
    found = Ranking(rows, estimates)
    return found if rows[-1] >= 0 else found.take(rows >= 0)


class Prefilter:
    """A snapshot's prefilter, open for searching. It never picks a row of a shard that no index file holds yet.

    `embedding` gives the vectors of queries, and `model.embedding` those of stored images.
    """

    def __init__(self, snapshot: Snapshot, scales: Scales = _PLAIN) -> None:
        assert snapshot.manifest.prefilter
        self.entry = entry = snapshot.manifest.prefilter
        data, *views = snapshot.derived()[: 1 + len(entry.parts)]
        load = partial(_OpenModel, entry.model, data, scales)
        model = _shared(snapshot.shards, f"model {scales}", entry.model, load)
        self.model, self.embedding, self._quantiser = model.model, model.embedding, model.quantiser
        self._model, self.lists, self._images = model, model.quantiser.lists, snapshot.images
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

    def probes_to(self, vector: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How many lists a search from a query's vector visits before it has seen each of some stored vectors."""
        homes = self._parts[0].file.index.quantizer.search(others, 1)[1][:, 0]
        return np.argsort(self._quantiser.order(self._quantiser.queries(vector), self.lists)[0])[homes] + 1

    def _chosen(self, rows: np.ndarray) -> tuple[list[Chosen], np.ndarray]:
        """Each file's codes for some rows, and how many of them each list has in all."""
        tables = [part.chosen(rows) for part in self._parts]
        return tables, np.diff(np.sum([table.starts for table in tables], axis=0))

    def _among(self, allowed: Selection, queries: np.ndarray, count: int, seen: float) -> list[np.ndarray]:
        """Each file's nearest allowed codes, in the nearest lists that hold `seen` of them."""
        (tables, sizes), lists = allowed.once(self._chosen), None
        if seen < len(allowed.rows):
            lists = self._quantiser.order(queries, self.lists)
            lists[:, 1:][sizes[lists[:, :-1]].cumsum(axis=1) >= seen] = -1
        return [nearest(table, queries, lists, count) for table in tables]

    def _scanned(self, parts: list[_Part], vectors: np.ndarray, lists: np.ndarray, count: int) -> np.ndarray:
        """(vectors, `count`): the words of the nearest rows in some files, by faiss's fast scan.

        Keeping the nearest in order takes faiss longer than the scan does, so it is asked for all within a radius.
        """
        faiss.omp_set_num_threads(1)  # Each thread has its own setting, and OpenMP's threads do not survive a fork.
        out, queries = np.full((len(vectors), count), NOTHING), self._quantiser.queries(vectors)
        for at, words in enumerate(out):
            one = slice(at, at + 1)
            for radius in dict.fromkeys([self._model.radius(queries[one], lists[one], count / self._images), np.inf]):
                found = np.concatenate([part.scan(vectors[one], lists[at], count, radius) for part in parts])
                if len(found) >= count:
                    break
            found.sort()
            words[: len(found)] = found[:count]
        return out

    def table_of_candidates(self, vectors: np.ndarray, count: int, probes: int, allowed: Selection | None) -> Ranking:
        """(vectors, up to `count`): live or allowed rows with their estimated distances, the nearest first, then −1.

        Under a filter, it visits more lists than `probes`, until it has seen as many rows as those would hold.
        """
        queries, count = self._quantiser.queries(vectors), min(count, self._images)
        if allowed is None:
            lists = self._quantiser.order(queries, probes)
            large = [part for part in self._parts if not part.is_small(lists.shape[1])]
            found = [nearest(part.unpacked, queries, lists, count) for part in self._parts if part not in large]
            if large:
                found.append(self._scanned(large, vectors, lists, count))
        else:
            found = self._among(allowed, queries, count, max(self._images * probes / self.lists, count))
        words = found[0] if len(found) == 1 else np.concatenate(found, axis=1)
        words.sort()
        return Ranking(*split(words, count, self._quantiser.step))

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
    return Prefilter if scales == _PLAIN else partial(Prefilter, scales=scales)


def prefilter_under(snapshot: Snapshot, rule: Rule) -> Prefilter:
    """The snapshot's prefilter, in the balance that suits a rule. Ask it for as much as `reach_under` says."""
    return snapshot.once(_opener(scales_for(snapshot.profile, rule)))
