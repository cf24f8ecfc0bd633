"""Choose the default parameters of the first paper's profiles, on COIL objects 52 to 100.

    REGIONMATCH_DATA=... python -m benchmarks.paper_defaults partition|mixture|slic

The paper's experiments are run on objects 1 to 51, which this never reads. Every setting in a grid is scored by
recognition under Fréchet, as the mean of the paper's split and its reverse. Nothing is random but the EM's own seed.
"""

import itertools
import os
import sys
import time
from pathlib import Path

import numpy as np

from regionmatch.index.images import decode
from regionmatch.index.match.costs import Setting
from regionmatch.index.match.matcher import Matcher
from regionmatch.index.profiles import get_profile
from regionmatch.index.signatures import WEIGHT, Signatures

GRIDS = {
    "partition": {"neighbours": (4, 8), "scale": (10, 25, 50, 100, 200), "smallest": (25, 50, 100, 150)},
    "mixture": {"k_max": (8, 12, 16), "ridge": (0.1, 1, 4), "tolerance": (1e-3, 1e-4)},
    "slic": {"segments": (16, 32, 64), "compactness": (5, 10, 20)},
}


def recognition(profile, regions, objects, even):
    """The percentage of views whose nearest view in the other half shows the same object."""
    tests, gallery = np.flatnonzero(~even), np.flatnonzero(even)
    block, rows = Signatures.of([regions[index] for index in gallery]), []
    for index in tests:
        fill = profile.distances["frechet"](regions[index], Setting(np.arange(9), "", None))
        matcher = Matcher(regions[index], lambda block, out, fill=fill: fill(block.regions, out), WEIGHT)
        rows.append(matcher.distances(block))
    right = objects[gallery][np.argmin(rows, axis=1)] == objects[tests]
    reverse = objects[tests][np.argmin(rows, axis=0)] == objects[gallery]
    return 100 * np.mean([right, reverse])


def main(name):
    views = list(itertools.product(range(52, 101), range(0, 360, 20)))
    folder = Path(os.environ["REGIONMATCH_DATA"]) / "coil"
    pictures = [decode((folder / f"obj{number}__{angle}.png").read_bytes(), 128) for number, angle in views]
    objects, angles = np.transpose(views)
    for values in itertools.product(*GRIDS[name].values()):
        given = dict(zip(GRIDS[name], values, strict=True))
        profile, start = get_profile(name, given), time.process_time()
        regions = [profile.segment(picture, profile.parameters)[1] for picture in pictures]
        each = (time.process_time() - start) / len(pictures) * 1e3
        score, count = recognition(profile, regions, objects, angles % 40 == 0), np.mean([*map(len, regions)])
        print(f"{score:6.2f}%  {count:5.1f} regions  {each:5.1f} ms an image  {given}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
