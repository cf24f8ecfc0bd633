"""Rank COIL, Wang and Caltech by every profile, the first recipe and the histogram.

python -m benchmarks.ranking [METHOD...]
"""

import argparse
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import sem

from benchmarks.first_recipe import FIRST_RECIPE
from benchmarks.measure import SETS, histogram, labelled, print_table
from benchmarks.scores import precisions, scan
from regionmatch.index.images.picture import decode
from regionmatch.index.match.signatures import Signatures
from regionmatch.index.profiles.registry import PROFILES, get_profile

METHODS = (*(name for name in PROFILES if name != "neural"), "first-recipe", "histogram")


def all_distances(method: str, files: Sequence[bytes]) -> np.ndarray:
    """(files, files), by the method's default distance and parameters."""
    if method == "histogram":
        histograms = [histogram(decode(file, 128).pixels) for file in files]
        return cdist(histograms, histograms)
    profile = FIRST_RECIPE if method == "first-recipe" else get_profile(method)
    stored = [profile.segment(decode(file, profile.size))[1] for file in files]
    return scan((profile.scorer(Signatures.of([regions])) for regions in stored), stored)


def interval(values: np.ndarray) -> str:
    """The mean over the queries, and half the width of its 95% confidence interval."""
    return f"{values.mean():.3f} ± {1.96 * sem(values):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS, help=f"any of {', '.join(METHODS)}; all by default")
    methods = parser.parse_args().methods
    for name in SETS:
        images = labelled(name)
        files, unseen, rows = [path.read_bytes() for path in images.paths], images.unseen, []
        for method in methods:
            distances = all_distances(method, files)
            average, at_ten = precisions(distances, images.labels)
            alone = precisions(distances[unseen][:, unseen], images.labels[unseen])[0]
            rows.append([method, *map(interval, (average, at_ten, average[unseen], alone))])
        print_table([name, "mAP", "P@10", "mAP, unseen queries", "mAP, unseen half alone"], rows)


if __name__ == "__main__":
    main()
