"""The prefilter's model, and the making of its index files. They come from the shards, so losing one loses nothing."""

import io
from collections.abc import Iterable
from typing import Any, NamedTuple

import faiss
import numpy as np

from regionmatch.index.prefilter.codes import encoded
from regionmatch.index.prefilter.embedding import DIMENSIONS, Embedding
from regionmatch.index.prefilter.sampling import topped_up, uncrowded
from regionmatch.index.prefilter.training import train_embedding
from regionmatch.index.runtime import across, cores
from regionmatch.index.store import FEWEST_IMAGES, PREFILTER_REVISION, File, Snapshot

_SAMPLE_SHARE, _SAMPLE = 1 / 16, (16384, 65536)  # The embedding is fitted to this share of a store, within this range.
_SAMPLE_PER_LIST, _LEAST_PER_LIST = 25, 20
_MANY_LISTS = 2048  # Finding an image's list then takes a fifth as long as embedding it.
_IMAGES_PER_WITNESS = 48
_BATCH = 256


def read_index(data: Any, scales: tuple[float, float] = (1, 1)) -> Any:
    """The index in a buffer, which it points into and so keeps alive.

    `scales` multiply the values that the codes of the colour part and of the meaning part stand for.
    """
    view = np.frombuffer(data, np.uint8)
    index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(view), len(view)))
    index.referenced_objects = [view]
    levels = faiss.vector_to_array(index.pq.centroids).reshape(index.d, -1)
    levels[:DIMENSIONS] *= scales[0]
    levels[DIMENSIONS:] *= scales[1]
    faiss.copy_array_to_vector(levels.ravel(), index.pq.centroids)
    return index


class Model(NamedTuple):
    """The embedding, and a trained and empty faiss index, from which every index file is made.

    `witnesses` has the codes of a random few of the store's images. Revision 1 has none.
    """

    embedding: Embedding
    empty: np.ndarray
    witnesses: np.ndarray | None = None

    @classmethod
    def train(cls, snapshot: Snapshot) -> "Model":
        """Fit a model to a sample without crowds, which would take most of its words and lists for themselves."""
        faiss.omp_set_num_threads(1)
        root, random = round(snapshot.images**0.5), np.random.default_rng(0)
        lists, fitted = max(root, min(2 * root, _MANY_LISTS)), int(np.clip(_SAMPLE_SHARE * snapshot.images, *_SAMPLE))
        sample = uncrowded(snapshot, snapshot.rows, max(fitted, lists * _SAMPLE_PER_LIST), random)
        sample = topped_up(sample, snapshot.rows, FEWEST_IMAGES, random)
        lists = min(lists, len(sample) // _LEAST_PER_LIST)
        embedding = train_embedding(snapshot, sample[:fitted])
        index = faiss.index_factory(embedding.dimensions, f"IVF{lists},PQ{embedding.dimensions}x4np")
        index.by_residual = False
        index.cp.min_points_per_centroid = index.pq.cp.min_points_per_centroid = 1
        index.cp.niter, index.pq.cp.niter = 6, 8
        index.pq.cp.max_points_per_centroid = 128
        index.train(vectors := embed_rows(embedding, snapshot, sample, cores()))
        witnesses = encoded(index, vectors[: snapshot.images // _IMAGES_PER_WITNESS])
        return cls(embedding, faiss.serialize_index(index), witnesses)

    def dump(self) -> bytes:
        buffer = io.BytesIO()
        arrays: dict[str, Any] = self.embedding._asdict() | {"empty": self.empty, "witnesses": self.witnesses}
        np.savez(buffer, revision=PREFILTER_REVISION, **arrays)
        return buffer.getvalue()

    @classmethod
    def load(cls, file: File, data: np.ndarray) -> "Model":
        file.check(data)
        with np.load(io.BytesIO(data.data)) as arrays:
            maps = {name: arrays[name] for name in Embedding._fields if name in arrays}
            same = {"query_projection": maps["projection"], "query_shift": maps["shift"]}  # Revision 1 had one map.
            maps["softness"] = float(maps["softness"])
            return cls(Embedding(**same | maps), arrays["empty"], arrays.get("witnesses"))

    def codes(self, snapshot: Snapshot, rows: np.ndarray) -> np.ndarray:
        """(rows, bytes) uint8: each row's list and its 4-bit values."""
        faiss.omp_set_num_threads(1)
        return encoded(read_index(self.empty), embed_rows(self.embedding, snapshot, rows))

    def part(self, codes: Iterable[np.ndarray], rows: np.ndarray) -> bytes:
        """The file of an index of some rows, with their numbers as ids, laid out for faiss's fast scan.

        `codes` gives the bytes of the rows' codes, some rows at a time.
        Fast-scan indexes are never merged: `merge_from` corrupts memory once their lists are long.
        """
        faiss.omp_set_num_threads(1)
        index = faiss.deserialize_index(self.empty)
        for data in codes:
            some = data.reshape(-1, index.sa_code_size())
            index.add_sa_codes(some, rows[index.ntotal : index.ntotal + len(some)])
        return faiss.serialize_index(faiss.IndexIVFPQFastScan(index)).tobytes()


def embed_rows(embedding: Embedding, snapshot: Snapshot, rows: np.ndarray, threads: int = 1) -> np.ndarray:
    """The vectors of one or more stored images."""

    def embed(first: int) -> np.ndarray:
        batch = snapshot.signatures(rows[first : first + _BATCH], snapshot.profile.extras)
        return embedding.vectors(snapshot.profile, batch)

    return np.concatenate(across(threads, embed, range(0, len(rows), _BATCH)))
