"""The distances that are typical of copies, similar pictures and unrelated ones: python -m benchmarks.distances"""

import io
import tempfile

import numpy as np
from PIL import Image

import regionmatch as rm
from benchmarks.measure import data_folder, labelled, print_table

PAIRS = 100


def copy_of(path: object) -> bytes:
    """Half the size, as a JPEG of quality 75."""
    data = io.BytesIO()
    Image.open(path).reduce(2).save(data, "JPEG", quality=75)
    return data.getvalue()


def main() -> None:
    (paths, labels), random = labelled("wang"), np.random.default_rng(0)
    chosen = random.choice(len(paths), PAIRS, replace=False)
    photos = [paths[at] for at in chosen]
    alike = [paths[random.choice(np.setdiff1d(np.flatnonzero(labels == labels[at]), at))] for at in chosen]
    unlike = [paths[random.choice(np.flatnonzero(labels != labels[at]))] for at in chosen]
    coil, objects = labelled("coil")
    views = [[coil[at] for at in np.flatnonzero(objects == number)[:2]] for number in range(PAIRS)]
    with tempfile.TemporaryDirectory() as folder:
        rm.build(data_folder() / "wang", f"{folder}/wang.rm", progress=False)
        collection = rm.open(f"{folder}/wang.rm")
        colours = [[tuple(colour) for colour in random.integers(0, 256, (2, 3)).tolist()] for _ in photos]
        measured = {
            "a copy": [rm.distance(path, copy_of(path)) for path in photos],
            "an object, turned by 100°": [rm.distance(*pair) for pair in views],
            "the nearest other photo": [collection.similar(path)[0].distance for path in photos],
            "a photo of the same class": list(map(rm.distance, photos, alike)),
            "a photo of another class": list(map(rm.distance, photos, unlike)),
            "a box, from its own photo": [collection.explain(it, it, box=(64, 64, 192, 192)).distance for it in photos],
            "the best hit of a palette": [collection.search_palette(two)[0].distance for two in colours],
        }
    moments = [rm.distance(*pair, profile="moments") for pair in zip(photos, unlike, strict=True)]
    measured["a photo of another class, by the profile moments"] = moments
    rows = [
        [name, *(f"{it:.2f}" for it in np.quantile(values, [0.05, 0.5, 0.95]))] for name, values in measured.items()
    ]
    print_table(["distance", "5%", "median", "95%"], rows)


if __name__ == "__main__":
    main()
