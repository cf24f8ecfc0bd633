"""What the constants are fitted on, or tried on: half of each set's classes, changed copies, and pasted objects."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.measure import SETS, labelled
from benchmarks.scores import same_pictures
from regionmatch.index.images.picture import Picture, decode
from regionmatch.index.profiles.default import DefaultProfile
from tests.support.changes import CHANGES, cut_out

DEFAULT = DefaultProfile()

COPIES = 4  # Of each photo, by changes drawn at random.
CROPS = 3  # Further copies of each, as a crop is the hardest change.
SCENES = 20  # For each object. Every second one gives a box.


class Examples(NamedTuple):
    """Pictures, and indices among them. The sets' own images come first.

    sets:   each set's images.
    labels: each picture's class within its set. A scene or a box has its object's.
    source: for a copy its original, for a box its scene, and otherwise the picture itself.
    photos: the images of Wang and Caltech.
    same:   (images, images): which are one picture saved twice.
    scenes: Wang photos with a COIL object pasted in.
    boxes:  the part of a scene that holds its object.
    """

    pictures: list[Picture]
    sets: list[np.ndarray]
    labels: np.ndarray
    source: np.ndarray
    photos: np.ndarray
    same: np.ndarray
    copies: np.ndarray
    scenes: np.ndarray
    boxes: np.ndarray


def _paste(view: Image.Image, photo: Image.Image, random: np.random.Generator) -> tuple[Picture, Picture]:
    """A scene with the view's object anywhere, at a quarter to a half of the height, and the box around it."""
    cut = cut_out(view)
    side = random.uniform(0.25, 0.5) * photo.height
    cut.thumbnail((side, side))
    corner = random.integers(np.subtract(photo.size, cut.size) + 1)
    pasted = photo.copy()
    pasted.paste(cut, tuple(corner.tolist()), cut)
    scene = decode(pasted, DEFAULT.size)
    left, top, right, bottom = np.rint(np.r_[corner, corner + cut.size] * DEFAULT.size / max(photo.size)).astype(int)
    return scene, decode(scene.pixels[top:bottom, left:right].copy(), DEFAULT.size)


def gather(unseen: bool, random: np.random.Generator) -> Examples:
    """The half that the fit sees, or the other."""
    paths, labels, sets = [], [], []
    for whole in map(labelled, SETS):
        half = np.flatnonzero(whole.unseen == unseen)
        sets.append(len(paths) + np.arange(len(half)))
        paths += [whole.paths[image] for image in half]
        labels += list(whole.labels[half])
    pictures, source = [decode(path.read_bytes(), DEFAULT.size) for path in paths], list(range(len(paths)))
    coil, wang, caltech = sets
    photos, same = np.r_[wang, caltech], same_pictures([picture.pixels for picture in pictures])

    def opened(image: int) -> Image.Image:
        return Image.open(paths[image]).convert("RGB")

    def add(picture: Picture, label: int, made_from: int | None = None) -> int:
        source.append(len(pictures) if made_from is None else made_from)
        pictures.append(picture)
        labels.append(label)
        return len(pictures) - 1

    changes = [change for name, change in CHANGES.items() if name != "mirrored"]  # No feature can tell a mirror.
    copies, scenes, boxes = [], [], []
    for photo in photos:
        original = opened(photo)
        for change in (*random.choice(changes, COPIES, replace=False), *CROPS * [CHANGES["cropped to 70%, anywhere"]]):
            copies.append(add(decode(change(original, random), DEFAULT.size), labels[photo], photo))
    objects = np.take(labels, coil)
    for label in np.unique(objects):
        for number in range(SCENES):
            scene, box = _paste(opened(random.choice(coil[objects == label])), opened(random.choice(wang)), random)
            scenes.append(add(scene, label))
            if number % 2:
                boxes.append(add(box, label, scenes[-1]))
    return Examples(pictures, sets, *map(np.array, (labels, source, photos, same, copies, scenes, boxes)))
