"""Exact IRM under the default profile, on one core: a pair beside NumPy's, and a scan beside the release's.

python -m benchmarks.matching [STORE]

With a store, which the release must have written, only the scans are timed. Otherwise the release indexes 100,000
derived images for them, once.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

import regionmatch as rm
from benchmarks.beside_release import RELEASE, beside_release, processor
from benchmarks.derived import derived, split
from benchmarks.measure import core_seconds, labelled, print_ratio
from regionmatch.index.match.signatures import Signatures
from regionmatch.index.profiles.default import KNEE
from regionmatch.index.runtime.cache import cache_folder
from tests.support.plain import plain_costs, plain_irm, shares


def pairs() -> None:
    signatures = [rm.segment(path).signature for path in labelled("wang").paths[::2]]
    images, profile = [signature.regions for signature in signatures], signatures[0].profile
    block, queries = Signatures.of(images), images[::25]

    def with_numpy(query: np.ndarray) -> list[float]:
        return [plain_irm(plain_costs(query, other, KNEE), shares(query), shares(other)) for other in images]

    [ours] = core_seconds([lambda query: profile.scorer(Signatures.of([query])).distances(block)], queries, 10)
    [theirs] = core_seconds([with_numpy], queries[:4])
    ours, theirs = ours / len(images), theirs / len(images)
    name = f"exact IRM ({ours * 1e6:.2f} µs a pair), against NumPy IRM ({theirs * 1e6:.0f} µs)"
    print_ratio(name, theirs / ours, at_least=300)


def scans(store: Path) -> None:
    """The top 10, for photos that gave no image to the derived collection."""
    images, wide = rm.status(store).images, "avx512f, compiled for itself" in processor()
    for task, target in (("scan", 1.3 if wide else 3), ("box", None)):
        ours, theirs = beside_release(task, split()[1][::24], store, rounds=5) / images
        name = f"exact {task} of {images:,} ({ours * 1e9:.0f} ns an image), against the release ({theirs * 1e9:.0f} ns)"
        print_ratio(name, theirs / ours, at_least=target)


def main(stores: list[str]) -> None:
    print(processor())
    if not stores:
        pairs()
    if not RELEASE:
        print("to time the scans, set REGIONMATCH_RELEASE to the Python of an environment that holds the release")
        return
    store = Path(stores[0]) if stores else cache_folder("benchmarks") / "release-100000.rm"
    if not stores and not store.exists():
        subprocess.run(
            [Path(RELEASE).with_name("regionmatch"), "index", *derived(100_000), "--store", store], check=True
        )
    scans(store)


if __name__ == "__main__":
    main(sys.argv[1:])
