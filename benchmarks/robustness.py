"""Among the three sets together, find the original of each changed Wang or Caltech photo.

python -m benchmarks.robustness [--queries N]
"""

import argparse

import numpy as np
from PIL import Image
from scipy.spatial.distance import cdist

from benchmarks.measure import SETS, histogram, labelled, print_table
from benchmarks.scores import same_pictures, scan
from regionmatch.index.images.picture import Picture, decode
from regionmatch.index.match.signatures import Signatures
from regionmatch.index.profiles.default import DefaultProfile
from tests.support.changes import CHANGES

DEFAULT = DefaultProfile()


def _describe(pictures: list[Picture]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    regions = [DEFAULT.segment(picture)[1] for picture in pictures]
    return regions, [histogram(picture.pixels) for picture in pictures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, help="change a seeded sample of the photos; all by default")
    sample, random = parser.parse_args().queries, np.random.default_rng(1)
    sets = [labelled(name) for name in SETS]
    paths = [path for images in sets for path in images.paths]
    photos = random.permutation(np.arange(len(sets[0].paths), len(paths)))[:sample]
    unseen = np.concatenate([images.unseen for images in sets])[photos]
    pictures = [decode(path.read_bytes(), DEFAULT.size) for path in paths]
    same = same_pictures([picture.pixels for picture in pictures])
    stored, stored_histograms = _describe(pictures)
    rows = []
    for name, change in CHANGES.items():
        copies = (change(Image.open(paths[photo]).convert("RGB"), random) for photo in photos)
        queries, histograms = _describe([decode(copy, DEFAULT.size) for copy in copies])
        found = same[
            photos, scan((DEFAULT.scorer(Signatures.of([query])) for query in queries), stored, 1).argmin(axis=1)
        ]
        by_histogram = same[photos, cdist(histograms, stored_histograms).argmin(axis=1)]
        rows.append([name, *(f"{hits.mean():.3f}" for hits in (found, found[unseen], by_histogram))])
    print_table([f"recall at 1, {len(photos):,} photos", "default", "default, unseen classes", "histogram"], rows)


if __name__ == "__main__":
    main()
