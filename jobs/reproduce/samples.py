"""Choosing each experiment's images from the keys of a source."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import SourceError

OBJECTS, VIEWS = 51, 18
CLASSES, MEMBERS = 5, 10

_STEP = 360 // VIEWS
_VIEW = re.compile(r"/obj(\d{1,4})_+(\d{1,3})\.\w+$", re.IGNORECASE)


class Pose(NamedTuple):
    """A COIL image: its object's number, and the turntable's angle in degrees."""

    number: int
    angle: int

    @property
    def in_gallery(self) -> bool:
        return self.angle % (2 * _STEP) == 0


def coil_views(keys: Iterable[str], source: str) -> dict[str, Pose]:
    """The views, every 20°, of the 51 objects with the lowest numbers, by key."""
    found: dict[Pose, str] = {}
    for key in keys:
        if (match := _VIEW.search(key)) and (view := Pose(*map(int, match.groups()))).angle in range(0, 360, _STEP):
            if view in found:
                raise SourceError(f"{found[view]} and {key} are the same view; give a folder with one copy of COIL")
            found[view] = key
    halves = ({view.number for view in found if view.in_gallery == half} for half in (False, True))
    objects = sorted(set.intersection(*halves))[:OBJECTS]
    if len(objects) < 2:
        raise SourceError(f"{source} is not COIL-100: give views of two or more objects, named like obj7__20.png")
    return {key: view for view, key in sorted(found.items()) if view.number in objects}


def class_sample(keys: Iterable[str], source: str, seed: int) -> dict[str, str]:
    """Choose 10 images from each of 5 folders. Returns each key's label: its folder's path within the source."""
    folders = defaultdict(list)
    for key in sorted(keys):
        folders[key.rpartition("/")[0]].append(key)
    large = sorted(folder for folder, members in folders.items() if len(members) >= MEMBERS and folder != source)
    if len(large) < CLASSES:
        raise SourceError(
            f"give {CLASSES} or more class folders of at least {MEMBERS} images; {source} has {len(large)}"
        )
    random = np.random.RandomState(seed)  # NumPy never changes this stream.
    chosen = [large[index] for index in sorted(random.permutation(len(large))[:CLASSES])]
    return {
        folders[folder][index]: folder.removeprefix(source + "/")
        for folder in chosen
        for index in sorted(random.permutation(len(folders[folder]))[:MEMBERS])
    }
