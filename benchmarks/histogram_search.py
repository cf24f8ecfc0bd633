"""The peer for search: the histogram in a faiss IVF index, tuned to find 0.99 of its own exact top 10."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from benchmarks.derived import derived
from benchmarks.measure import bare_decode, histogram
from regionmatch.index.runtime.cache import cache_folder
from regionmatch.index.runtime.threads import cores


def histograms(paths: list[Path]) -> np.ndarray:
    return np.array([histogram(np.asarray(bare_decode(path.read_bytes()))) for path in paths])


def _of_folder(folder: Path) -> np.ndarray:
    return histograms(sorted(folder.iterdir()))


def histogram_index(count: int, processes: int = cores()) -> Any:
    """The index of the derived collection's first `count` images, with 4√count lists. It is cached."""
    path = cache_folder("benchmarks") / f"histograms-{count}.faiss"
    if not path.exists():
        folders = [folder for part in derived(count) for folder in sorted(part.iterdir())]
        with ProcessPoolExecutor(processes) as pool:
            vectors = np.concatenate(list(pool.map(_of_folder, folders)))
        index = faiss.index_factory(vectors.shape[1], f"IVF{round(4 * count**0.5)},Flat")
        index.cp.max_points_per_centroid = 40
        index.train(vectors)
        index.add(vectors)
        faiss.write_index(index, str(path))
    return faiss.read_index(str(path))


def tune(index: Any, queries: np.ndarray) -> None:
    """Set the fewest probes that find 0.99 of the queries' exact top 10."""
    index.nprobe = index.nlist
    tenth = index.search(queries, 10)[0][:, -1:]
    index.nprobe = 1
    while np.mean(index.search(queries, 10)[0] <= tenth) < 0.99:
        index.nprobe += 1 + index.nprobe // 10


if __name__ == "__main__":
    histogram_index(*map(int, sys.argv[1:]))
