"""Fit the default profile's constants on half of each set's classes, and report on the other half.

python -m benchmarks.tuning [--seed N] [--write] [--ablate]
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np

from benchmarks.first_recipe import FIRST_RECIPE
from benchmarks.measure import SETS, print_table
from benchmarks.scores import precisions, scan
from benchmarks.tuning.examples import Examples, gather
from benchmarks.tuning.fit import fit
from regionmatch.index.encode.default.features import FEATURES, PLACE, region_features
from regionmatch.index.encode.default.projection import Projection, project
from regionmatch.index.match.rule import Rule
from regionmatch.index.match.signatures import Signatures
from regionmatch.index.profiles.default import EDGE_ATTENTION, DefaultProfile
from regionmatch.index.profiles.profile import Profile

DEFAULT = DefaultProfile()

# What each variant changes. `without` matches the features that it lacks.
ABLATIONS = {
    "without texture": {"without": r".*_\d"},
    "texture at the finest scale alone": {"without": r".*_[248]"},
    "without place and extent": {"without": "|".join(PLACE[:-2])},
    "without the whole picture's features": {"without": "picture_.*"},
    "weights from mass alone": {"weighs": False},
    "equal attention everywhere": {"edge": 100.0},
}


def score(profile: Profile, regions: list[np.ndarray], examples: Examples) -> list[str]:
    """mAP on each set, recall at 1 of the copies' originals, and the boxes' precision at 10."""
    figures, labels, source = [], examples.labels, examples.source
    for images in examples.sets:
        stored = [regions[image] for image in images]
        distances = scan((profile.scorer(Signatures.of([query])) for query in stored), stored)
        figures.append(precisions(distances, labels[images])[0].mean())
    scorers = (profile.scorer(Signatures.of([regions[copy]])) for copy in examples.copies)
    found = examples.photos[scan(scorers, [regions[photo] for photo in examples.photos], 1).argmin(axis=1)]
    figures.append(examples.same[source[examples.copies], found].mean())
    boxes = [regions[box] for box in examples.boxes]
    scorers = (profile.scorer(Signatures.of([box]), Rule(part=True)) for box in boxes)
    distances = scan(scorers, [regions[scene] for scene in examples.scenes])
    distances[source[examples.boxes, None] == examples.scenes] = np.inf
    figures.append(np.mean(labels[examples.scenes[distances.argsort(axis=1)[:, :10]]] == labels[examples.boxes, None]))
    return [f"{figure:.3f}" for figure in figures]


def trial(
    seen: Examples, unseen: Examples, seed: int, without: str = "", weighs: bool = True, edge: float = EDGE_ATTENTION
) -> tuple[Projection, list[str]]:
    """A projection fitted on one half, and its scores on the other."""
    used = np.array([not re.fullmatch(without, name) for name in FEATURES])
    features = [region_features(picture.pixels, picture.mask, edge)[2] for picture in seen.pictures]
    projection = fit(seen, features, used, weighs, np.random.default_rng(seed))
    described = (region_features(picture.pixels, picture.mask, edge) for picture in unseen.pictures)
    return projection, score(DEFAULT, [project(values, areas, projection) for _, areas, values in described], unseen)


def write(projection: Projection) -> None:
    rows = np.column_stack([projection.exponents, projection.matrix]).tolist()
    table = {"offsets": projection.offsets.tolist(), **dict(zip(FEATURES, rows, strict=True))}
    Path("new-profile.json").write_text(json.dumps(table).replace("], ", "],\n ") + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="write the constants to new-profile.json")
    parser.add_argument("--ablate", action="store_true", help="also fit again without each part of the recipe")
    options = parser.parse_args()
    seen, unseen = (gather(half, np.random.default_rng([options.seed, half])) for half in (False, True))
    projection, figures = trial(seen, unseen, options.seed)
    if options.write:
        write(projection)
    rows = [["the default", *figures]]
    if options.ablate:
        rows += [[name, *trial(seen, unseen, options.seed, **changes)[1]] for name, changes in ABLATIONS.items()]
    first = [FIRST_RECIPE.segment(picture, {})[1] for picture in unseen.pictures]
    rows.append(["the first recipe", *score(FIRST_RECIPE, first, unseen)])
    print_table(["on the unseen classes", *(f"{name} mAP" for name in SETS), "copies found", "boxes P@10"], rows)


if __name__ == "__main__":
    main()
