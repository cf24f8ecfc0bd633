"""Exact IRM under the default profile, beside NumPy's, on one core."""

import numpy as np

import regionmatch as rm
from benchmarks.measure import labelled, print_ratio
from benchmarks.timing import seconds_each
from regionmatch.index.match.signatures import Signatures
from regionmatch.index.profiles.default import KNEE
from tests.support.plain import plain_costs, plain_irm, shares


def main() -> None:
    signatures = [rm.segment(path).signature for path in labelled("wang").paths[::2]]
    images, profile = [signature.regions for signature in signatures], signatures[0].profile
    block, queries = Signatures.of(images), images[::25]

    def with_numpy(query: np.ndarray) -> list[float]:
        return [plain_irm(plain_costs(query, other, KNEE), shares(query), shares(other)) for other in images]

    ours = seconds_each(lambda query: profile.scorer(Signatures.of([query])).distances(block), queries, 10) / len(
        images
    )
    theirs = seconds_each(with_numpy, queries[:4]) / len(images)
    print_ratio(
        f"exact IRM ({ours * 1e6:.2f} µs a pair), against NumPy IRM ({theirs * 1e6:.0f} µs)",
        theirs / ours,
        at_least=300,
    )


if __name__ == "__main__":
    main()
