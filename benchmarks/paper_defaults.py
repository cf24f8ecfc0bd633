"""Choose the default parameters of the first paper's profiles, on COIL objects 52 to 100.

    REGIONMATCH_DATA=... python -m benchmarks.paper_defaults partition|mixture|slic

The paper's experiments are run on objects 1 to 51, which this never reads. Every setting in a grid is scored by
recognition under Fréchet, as the mean of the paper's split and its reverse. The best wins, and in a tie the one with
the fewest regions. Nothing is random but the EM's start, which has a fixed seed.
"""

import itertools
import sys

import numpy as np

from benchmarks.measure import data_folder
from benchmarks.papers import frechet_irm
from regionmatch.index.images.picture import decode
from regionmatch.index.match.signatures import Signatures
from regionmatch.index.profiles.registry import get_profile

GRIDS = {
    "partition": {"neighbours": (4, 8), "scale": (10, 25, 50, 100, 200), "smallest": (25, 50, 100, 150)},
    "mixture": {"k_max": (8, 12, 16), "ridge": (0.1, 1, 4)},
    "slic": {"segments": (16, 32, 64), "compactness": (5, 10, 20)},
}


def recognition(images, objects, even):
    """The percentage of views whose nearest view in the other half shows the same object."""
    tests, gallery = np.flatnonzero(~even), np.flatnonzero(even)
    block = Signatures.of([images[index] for index in gallery])
    distances = np.array([frechet_irm(images[index], block) for index in tests])
    right = objects[gallery][distances.argmin(axis=1)] == objects[tests]
    reverse = objects[tests][distances.argmin(axis=0)] == objects[gallery]
    return 100 * np.mean([right, reverse])


def main(name):
    views = list(itertools.product(range(52, 101), range(0, 360, 20)))
    pictures = [decode((data_folder() / f"coil/obj{n}__{angle}.png").read_bytes(), 128) for n, angle in views]
    (objects, angles), results = np.transpose(views), []
    for values in itertools.product(*GRIDS[name].values()):
        given = dict(zip(GRIDS[name], values, strict=True))
        profile = get_profile(name, given)
        images = [profile.segment(picture)[1] for picture in pictures]
        score, count = recognition(images, objects, angles % 40 == 0), np.mean([*map(len, images)])
        print(f"{score:6.2f}%  {count:5.1f} regions  {given}", flush=True)
        results.append((-score, count, str(given)))
    print("chosen:", min(results)[2])


if __name__ == "__main__":
    main(sys.argv[1])
