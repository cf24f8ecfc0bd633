"""How well a box finds an object that is pasted into other photos, beside a whole-image query and the histogram."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.distance import cdist

import regionmatch as rm
from benchmarks.measure import bare_decode, histogram, labelled, print_table
from tests.support.changes import cut_out

SCENES = 20  # For each object.
LOOSE = 0.2  # What a loose box adds on each side, as a share of the tight one.
TARGET = 0.70


def paste(view: Image.Image, photo: Image.Image, random: np.random.Generator) -> tuple[Image.Image, np.ndarray]:
    """A photo with a COIL view's object anywhere, a quarter to a half of its height long, and the object's mask."""
    cut = cut_out(view)
    scale = random.uniform(0.25, 0.5) * photo.height / max(cut.size)
    cut = cut.resize((round(cut.width * scale), round(cut.height * scale)))
    layer = Image.new("RGBA", photo.size)
    layer.paste(cut, tuple(random.integers(np.subtract(photo.size, cut.size) + 1).tolist()))
    return Image.composite(layer.convert("RGB"), photo, layer), np.asarray(layer)[..., 3] > 127


def make_scenes(folder: Path) -> tuple[list[str], np.ndarray, list[np.ndarray]]:
    """The files, objects and masks of scenes with the 50 objects on which no constant was chosen."""
    coil, wang, random = labelled("coil"), labelled("wang"), np.random.default_rng(0)
    objects, paths, masks = np.repeat(np.unique(coil.labels[coil.unseen]), SCENES), [], []
    for number, label in enumerate(objects):
        files = coil.paths[random.choice(np.flatnonzero(coil.labels == label))], random.choice(wang.paths)
        scene, mask = paste(*(Image.open(file).convert("RGB") for file in files), random)
        paths.append(str(folder / f"{number:04}.jpg"))
        masks.append(mask)
        scene.save(paths[-1], quality=90)
    return paths, objects, masks


def main() -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve() / "scenes"
        folder.mkdir()
        paths, objects, masks = make_scenes(folder)
        boxes = np.array(tight := [Image.fromarray(mask).getbbox() for mask in masks])
        loose = boxes + np.tile(boxes[:, 2:] - boxes[:, :2], 2) * [-LOOSE, -LOOSE, LOOSE, LOOSE]
        rm.build(folder, f"{name}/store", workers=1)
        with rm.open(f"{name}/store", threads=1) as collection:

            def found(**each: list) -> list[list[int]]:
                options = ({option: values[at] for option, values in each.items()} for at in range(len(paths)))
                answers = (collection.similar(path, **own) for path, own in zip(paths, options, strict=True))
                return [[int(Path(hit.key).stem) for hit in hits] for hits in answers]

            hits = {"box": found(box=boxes), "loose box": found(box=loose), "mask": found(mask=masks)}
            hits["whole image"] = found()
        stored = [histogram(np.asarray(bare_decode(Path(path).read_bytes()))) for path in paths]
        cuts = [histogram(np.asarray(Image.open(path).crop(box))) for path, box in zip(paths, tight, strict=True)]
    distances = cdist(cuts, stored)
    np.fill_diagonal(distances, np.inf)
    hits["the box's histogram"] = distances.argsort(axis=1)[:, :10]
    precisions = {query: np.mean(objects[np.array(rows)] == objects[:, None]) for query, rows in hits.items()}
    rows = [[query, f"{precision:.3f}"] for query, precision in precisions.items()]
    print_table(["query", f"precision at 10 (target for the box: {TARGET:.2f})"], rows)
    return precisions["box"] >= TARGET


if __name__ == "__main__":
    sys.exit(not main())
