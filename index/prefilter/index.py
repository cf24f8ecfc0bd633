"""The faiss indexes that pick a query's candidates. They are made from the shards, so losing one loses nothing."""

import io
from functools import cached_property
from typing import Any, NamedTuple

import faiss
import numpy as np

from regionmatch.index.prefilter.embedding import DIMENSIONS, Embedding
from regionmatch.index.prefilter.sampling import topped_up, uncrowded
from regionmatch.index.prefilter.training import train_embedding
from regionmatch.index.store import FEWEST_IMAGES, PREFILTER_REVISION, File, IndexFile, Ranking, Snapshot

_EMBEDDING_SAMPLE = 16384
_SAMPLE_PER_LIST, _LEAST_PER_LIST = 40, 20
_BATCH = 256


def read_index(data: Any) -> Any:
    """The index in a buffer, which it points into and so keeps alive."""
    view = np.frombuffer(data, np.uint8)
    index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(view), len(view)))
    index.referenced_objects = [view]
    return index


class Model(NamedTuple):
    """The embedding, and a trained and empty faiss index, from which every index file is made."""

    embedding: Embedding
    empty: np.ndarray

    @classmethod
    def train(cls, snapshot: Snapshot) -> "Model":
        """Fit a model to a sample without crowds, which would take most of its words and lists for themselves."""
        faiss.omp_set_num_threads(1)
        lists, random = round(snapshot.images**0.5), np.random.default_rng(0)
        sample = uncrowded(snapshot, snapshot.rows, max(_EMBEDDING_SAMPLE, lists * _SAMPLE_PER_LIST), random)
        sample = topped_up(sample, snapshot.rows, FEWEST_IMAGES, random)
        lists = min(lists, len(sample) // _LEAST_PER_LIST)
        embedding = train_embedding(snapshot, sample[:_EMBEDDING_SAMPLE])
        index = faiss.index_factory(DIMENSIONS, f"IVF{lists},PQ{DIMENSIONS}x4np")
        index.by_residual = False
        index.cp.min_points_per_centroid = index.pq.cp.min_points_per_centroid = 1
        index.pq.cp.niter = 8
        index.train(embed_rows(embedding, snapshot, sample))
        return cls(embedding, faiss.serialize_index(index))

    def dump(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, revision=PREFILTER_REVISION, empty=self.empty, **self.embedding._asdict())
        return buffer.getvalue()

    @classmethod
    def load(cls, file: File, data: np.ndarray) -> "Model":
        file.check(data)
        with np.load(io.BytesIO(data.data)) as arrays:
            return cls(Embedding(*(arrays[name] for name in Embedding._fields)), arrays["empty"])

    def codes(self, snapshot: Snapshot, rows: np.ndarray) -> np.ndarray:
        """(rows, bytes) uint8: each row's list and its 4-bit values."""
        faiss.omp_set_num_threads(1)
        return read_index(self.empty).sa_encode(embed_rows(self.embedding, snapshot, rows))

    def part(self, codes: np.ndarray, rows: np.ndarray) -> bytes:
        """The file of an index of some rows, with their numbers as ids, laid out for faiss's fast scan.

        Fast-scan indexes are never merged: `merge_from` corrupts memory once their lists are long.
        """
        faiss.omp_set_num_threads(1)
        index = faiss.deserialize_index(self.empty)
        index.add_sa_codes(codes, rows)
        return faiss.serialize_index(faiss.IndexIVFPQFastScan(index)).tobytes()


def embed_rows(embedding: Embedding, snapshot: Snapshot, rows: np.ndarray) -> np.ndarray:
    """The vectors of one or more stored images."""
    profile = snapshot.profile
    batches = (snapshot.signatures(rows[at : at + _BATCH], profile.extras) for at in range(0, len(rows), _BATCH))
    return np.concatenate([embedding.vectors(profile, batch) for batch in batches])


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
