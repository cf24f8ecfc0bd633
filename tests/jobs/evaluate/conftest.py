import numpy as np
import pytest
from PIL import Image

import regionmatch as rm
from regionmatch.cluster.connect import local_client

CLASSES = {"cats": 9, "dogs": 7, "=caf\u00e9 $\\x$": 8, "alone": 1}


def blotches(random, tint, side=24):
    """Blotches round a colour, so mixed that classes overlap."""
    coarse = np.clip(tint + random.normal(0, 45, (3, 3, 3)), 0, 255).astype(np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


@pytest.fixture(scope="package")
def where():
    with local_client(2, dashboard=False) as client:
        yield {"client": client, "progress": False}


@pytest.fixture(scope="package")
def photos(tmp_path_factory):
    """Class folders with the same file names, and one picture that lies in three of them, so that distances tie."""
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    shared = blotches(random, 128)
    for name, count in CLASSES.items():
        (folder / name).mkdir()
        tint = random.uniform(90, 160, 3)
        for number in range(count):
            (shared if number == 3 else blotches(random, tint)).save(folder / name / f"{number}.png")
    return folder


@pytest.fixture(scope="package")
def store(photos, where, tmp_path_factory):
    """Built in steps, so that its rows are not in key order and one is removed."""
    store, extra = tmp_path_factory.mktemp("store") / "s.rm", photos / "dogs" / "extra.png"
    Image.new("RGB", (8, 8)).save(extra)
    rm.build(photos / "dogs", store, **where)
    extra.unlink()
    rm.build([photos / name for name in CLASSES], store, **where)
    return store


@pytest.fixture(scope="package")
def moments(photos, where, tmp_path_factory):
    store = tmp_path_factory.mktemp("moments") / "s.rm"
    rm.build(photos, store, profile="moments", **where)
    return store
