"""Searching the faiss indexes that pick a query's candidates."""

from functools import cached_property

import faiss
import numpy as np

from regionmatch.index.prefilter.model import Model, read_index
from regionmatch.index.store import IndexFile, Ranking, Snapshot


class _OpenIndex:
    """A part's index, with the snapshot's row for each of its ids, or −1 where the shard is gone."""

    def __init__(self, part: IndexFile, data: np.ndarray, snapshot: Snapshot) -> None:
        part.file.check(data)  # faiss trusts what it loads.
        self.index = read_index(data)
        firsts = {shard.entry.name: first for shard, first in zip(snapshot.shards, snapshot.starts, strict=False)}
        self.rows = np.concatenate(
            [
                np.arange(firsts[name], firsts[name] + count) if name in firsts else np.full(count, -1)
                for name, count in part.shards.items()
            ]
        )
        self.live = self.bitmap(snapshot.live)

    def bitmap(self, allowed: np.ndarray) -> np.ndarray | None:
        """The ids whose rows are allowed, as faiss reads them, or None for all."""
        chosen = np.append(allowed, False)[self.rows]
        return None if chosen.all() else np.packbits(chosen, bitorder="little")

    def search(self, vector: np.ndarray, count: int, probes: int, bits: np.ndarray | None) -> Ranking:
        selector = None if bits is None else faiss.IDSelectorBitmap(bits)
        settings = faiss.SearchParametersIVF(nprobe=min(probes, self.index.nlist), sel=selector)
        distances, ids = self.index.search(vector, max(1, min(count, self.index.ntotal)), params=settings)
        found = ids[0] >= 0
        return Ranking(self.rows[ids[0][found]], distances[0][found])


class Prefilter:
    """A snapshot's prefilter, open for searching."""

    def __init__(self, snapshot: Snapshot) -> None:
        assert snapshot.manifest.prefilter
        self.entry = snapshot.manifest.prefilter
        model, *views = snapshot.derived()
        self.embedding = Model.load(self.entry.model, model).embedding
        self._parts = [_OpenIndex(part, view, snapshot) for part, view in zip(self.entry.parts, views, strict=True)]

    @cached_property
    def lists(self) -> int:
        return int(self._parts[0].index.nlist)

    def probes_to(self, vector: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How many lists a search from a vector visits before it has seen each of some other vectors."""
        centres = self._parts[0].index.quantizer
        homes = centres.search(others, 1)[1][:, 0]
        return np.argsort(centres.search(vector, self.lists)[1][0])[homes] + 1

    def candidates(self, vector: np.ndarray, count: int, probes: int, allowed: np.ndarray | None = None) -> Ranking:
        """Up to `count` rows, among the live ones or those where `allowed` is true, with their estimated distances."""
        faiss.omp_set_num_threads(1)  # Each thread has its own setting, and OpenMP's threads do not survive a fork.
        found = [
            part.search(vector, count, probes, part.live if allowed is None else part.bitmap(allowed))
            for part in self._parts
        ]
        if len(found) == 1:
            return found[0]
        joined = Ranking(*map(np.concatenate, zip(*found, strict=True)))
        return joined.take(np.argsort(joined.distances, kind="stable")[:count])
