import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import regionmatch as rm
from tests.support.serving import serving

COLOURS = {"red": (192, 57, 43), "green": (46, 112, 56), "blue": (36, 87, 176)}
MARKUP = '<img src=x onerror=alert(1)> "&#+%41.png'
NOT_UTF8 = os.fsdecode(b"caf\xe9 \xf0\x9f\x92\xa9.png")
TOKEN = "a-token-for-tests"


def picture(colour, seed):
    """120 × 90 pixels of one colour, with a patch of another."""
    random = np.random.default_rng(seed)
    pixels = np.full((90, 120, 3), colour, np.uint8)
    left, top = random.integers(0, 60, 2)
    pixels[top : top + 30, left : left + 40] = random.integers(0, 256, 3)
    return Image.fromarray(pixels)


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """A store of 39 pictures: twelve of each colour, two with awkward names, and one with an id. One file failed.

    The coloured ones have the attributes `range`, such as Red, and `price`, which is 10 more than their number.
    """
    root = tmp_path_factory.mktemp("library").resolve()
    photos, store = root / "photos", root / "store"
    for place, (name, colour) in enumerate(COLOURS.items()):
        (photos / name).mkdir(parents=True)
        for number in range(12):
            picture(colour, 12 * place + number).save(photos / name / f"{name}{number}.png")
    for seed, name in enumerate((MARKUP, NOT_UTF8), 100):
        picture(COLOURS["blue"], seed).save(photos / "blue" / name)
    (photos / "<b>broken.jpg").write_text("no image")
    picture((250, 250, 250), 102).save(root / "listed.png")
    (root / "list.csv").write_text(f"url,id\n{root / 'listed.png'},sku-1\n")
    rows = (f"{name}{number},{name.title()},{10 + number}" for name in COLOURS for number in range(12))
    (root / "table.csv").write_text("\n".join(["image,range,price", *rows, 'sku-1,"<b>a=b</b>",']))
    rm.build([photos, root / "list.csv"], store, attributes=root / "table.csv", workers=1, progress=False)
    red = photos / "red" / "red0.png"
    return SimpleNamespace(root=root, photos=photos, store=store, key=str(red), image=red.read_bytes())


@pytest.fixture(scope="session")
def server(library):
    with serving(library.store, "--max-upload", "1", "--allowed-host", "*.example.org", "--refresh", "0.1") as client:
        yield client


@pytest.fixture(scope="session")
def locked(library):
    """A server that asks for a token."""
    with serving(library.store, token=TOKEN + "\n") as client:
        yield client


@pytest.fixture
def own_store(library, tmp_path):
    return shutil.copytree(library.store, tmp_path / "store")
