"""The prefilter's model, and the making of its index files. They come from the shards, so losing one loses nothing."""

import io
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import faiss
import numpy as np

from regionmatch.index.prefilter.embedding import DIMENSIONS, Embedding
from regionmatch.index.prefilter.sampling import topped_up, uncrowded
from regionmatch.index.prefilter.training import train_embedding
from regionmatch.index.runtime import across, cores
from regionmatch.index.store import FEWEST_IMAGES, PREFILTER_REVISION, File, Snapshot

_SAMPLE_SHARE, _SAMPLE = 1 / 16, (16384, 65536)  # The embedding is fitted to this share of a store, within this range.
_SAMPLE_PER_LIST, _LEAST_PER_LIST = 25, 20
_MANY_LISTS = 2048  # Finding an image's list then takes a fifth as long as embedding it.
_RANGE = 3.0  # The codes reach so many standard deviations from their list's centre.
_MOST_OFFSETS = 8192  # Enough to measure their spread.
_LEAST_SPREAD = 0.1  # Of the vectors' own. A few images that are repeated often would otherwise leave the codes none.
_BATCH = 256


def read_index(data: Any) -> Any:
    """The index in a buffer, which it points into and so keeps alive."""
    view = np.frombuffer(data, np.uint8)
    index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(view), len(view)))
    index.referenced_objects = [view]
    return index


def _empty_index(vectors: np.ndarray, lists: int) -> tuple[np.ndarray, Any]:
    """A turn for each block of some vectors, and an empty index for the vectors when so turned.

    A code holds a vector's offset from its list's centre. A block's turn is PCA and then a Hadamard matrix, which gives
    every number of those offsets the same spread. So one step suits all the numbers, and kernels need no table.
    """
    kmeans = faiss.Kmeans(vectors.shape[1], lists, niter=6, min_points_per_centroid=1)
    kmeans.train(vectors)
    some = vectors[:_MOST_OFFSETS]
    offsets = np.stack(np.hsplit(some - kmeans.centroids[kmeans.assign(some)[1]], some.shape[1] // DIMENSIONS))
    variances, axes = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets / len(some))
    hadamard = reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32) / 2**0.5] * (DIMENSIONS.bit_length() - 1))
    turns, index = axes @ hadamard, faiss.index_factory(vectors.shape[1], f"IVF{lists},SQ4")
    index.quantizer.add(np.hstack(np.stack(np.hsplit(kmeans.centroids, len(turns))) @ turns))
    least = _LEAST_SPREAD**2 * vectors.var(axis=0).reshape(len(turns), -1).mean(axis=1) + 1e-12
    reach = _RANGE * np.sqrt(variances.mean(axis=1).clip(least)).repeat(DIMENSIONS)
    faiss.copy_array_to_vector(np.concatenate([-reach, reach * 15 / 8], dtype=np.float32), index.sq.trained)
    index.is_trained = True
    return turns, index


class Model(NamedTuple):
    """The embedding, and a trained and empty faiss index, from which every index file is made."""

    embedding: Embedding
    empty: np.ndarray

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
        turns, index = _empty_index(embed_rows(embedding, snapshot, sample, cores()), lists)
        return cls(embedding.turned(turns), faiss.serialize_index(index))

    def dump(self) -> bytes:
        buffer = io.BytesIO()
        arrays: dict[str, Any] = self.embedding._asdict() | {"empty": self.empty}
        np.savez(buffer, revision=PREFILTER_REVISION, **arrays)
        return buffer.getvalue()

    @classmethod
    def load(cls, file: File, data: np.ndarray) -> "Model":
        file.check(data)
        with np.load(io.BytesIO(data.data)) as arrays:
            maps = {name: arrays[name] for name in Embedding._fields if name in arrays}
            same = {"query_projection": maps["projection"], "query_shift": maps["shift"]}  # Revision 1 had one map.
            maps["softness"] = float(maps["softness"])
            return cls(Embedding(**same | maps), arrays["empty"])

    def codes(self, snapshot: Snapshot, rows: np.ndarray) -> np.ndarray:
        """(rows, bytes) uint8: each row's list and its 4-bit values."""
        faiss.omp_set_num_threads(1)
        return read_index(self.empty).sa_encode(embed_rows(self.embedding, snapshot, rows))

    def part(self, codes: Iterable[np.ndarray], rows: np.ndarray) -> bytes:
        """The file of an index of some rows, with their numbers as ids.

        `codes` gives the bytes of the rows' codes, some rows at a time.
        """
        faiss.omp_set_num_threads(1)
        index = faiss.deserialize_index(self.empty)
        for data in codes:
            some = data.reshape(-1, index.sa_code_size())
            index.add_sa_codes(some, rows[index.ntotal : index.ntotal + len(some)])
        return faiss.serialize_index(index).tobytes()


def embed_rows(embedding: Embedding, snapshot: Snapshot, rows: np.ndarray, threads: int = 1) -> np.ndarray:
    """The vectors of one or more stored images."""

    def embed(first: int) -> np.ndarray:
        batch = snapshot.signatures(rows[first : first + _BATCH], snapshot.profile.extras)
        return embedding.vectors(snapshot.profile, batch)

    return np.concatenate(across(threads, embed, range(0, len(rows), _BATCH)))
