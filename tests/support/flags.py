"""A store of landscapes with flags in them, for tests of queries."""

from types import SimpleNamespace

import numpy as np
import pytest

import regionmatch as rm
from tests.support.painting import indexed, landscape, with_flag

FLAGS = {
    "red": [(220, 20, 20), (250, 250, 250), (20, 20, 200)],
    "green": [(10, 190, 40), (250, 220, 0), (10, 10, 10)],
    "pink": [(250, 60, 200), (0, 220, 230), (255, 130, 0)],
}


@pytest.fixture(scope="session")
def flags(tmp_path_factory):
    """Six landscapes for each flag, which lies anywhere at any size, and twelve without one."""
    folder, random, pictures, boxes = tmp_path_factory.mktemp("flags"), np.random.default_rng(0), {}, {}
    for flag, colours in FLAGS.items():
        for number, side in enumerate((30, 36, 44, 56, 80, 120)):
            left, top = random.integers((193 - side, 129 - side)).tolist()
            boxes[f"{flag}/{number}.png"] = box = left, top, left + side, top + side
            pictures[f"{flag}/{number}.png"] = with_flag(landscape(random), colours, box)
    pictures |= {f"red-less/{number}.png": landscape(random) for number in range(12)}
    store = indexed(folder, pictures)
    return SimpleNamespace(store=store, photos=folder / "photos", pictures=pictures, boxes=boxes)


@pytest.fixture
def collection(flags):
    with rm.open(flags.store, threads=2) as opened:
        yield opened
