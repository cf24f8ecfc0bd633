"""The prefilter's model, and the making of its index files. They come from the shards, so losing one loses nothing."""

import io
from typing import Any, NamedTuple

import faiss
import numpy as np

from regionmatch.index.prefilter.embedding import DIMENSIONS, Embedding
from regionmatch.index.prefilter.sampling import topped_up, uncrowded
from regionmatch.index.prefilter.training import train_embedding
from regionmatch.index.store import FEWEST_IMAGES, PREFILTER_REVISION, File, Snapshot

_EMBEDDING_SAMPLE = 16384
_SAMPLE_PER_LIST, _LEAST_PER_LIST = 40, 20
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
        index = faiss.index_factory(embedding.dimensions, f"IVF{lists},PQ{embedding.dimensions}x4np")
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
            return cls(Embedding(*(arrays[name] for name in Embedding._fields if name in arrays)), arrays["empty"])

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
