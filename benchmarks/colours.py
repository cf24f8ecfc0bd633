"""How well colour names find and describe shop products: python -m benchmarks.colours [SECTION...] [--store STORE]

The labels are the catalogue's `baseColour`. Only its twelve commonest article types are measured, and no constant is
fitted on those.
"""

import argparse
import csv
import io
import tarfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

import regionmatch as rm
from benchmarks.measure import SHARE, data_folder, print_ratio, print_table
from regionmatch.index.runtime.cache import cache_folder

LABELS = {"Navy Blue": "navy"} | {
    name.title(): name
    for name in "black white grey red maroon pink orange yellow beige brown olive green blue purple".split()  # noqa: SIM905
}
FEWEST, TOP = 30, 20
BACKDROPS = {"white": "#ffffff", "grey": "#c8c8c8", "black": "#000000", "pink": "#f4b6c2", "transparent": None}
PALETTES = ("navy", "white:0.3", "#c0392b:0.5,#ffd700:0.2")


class Product(NamedTuple):
    """`name` is its `label` as a colour name, if that is one of the fifteen."""

    id: str
    kind: str
    label: str
    name: str | None
    measured: bool


def catalogue() -> list[Product]:
    with open(data_folder() / "fashion/styles.csv", newline="") as file:
        rows = [(row["id"], row["articleType"], row["baseColour"]) for row in csv.DictReader(file)]
    commonest = dict(Counter(kind for _, kind, _ in rows).most_common(12))
    return [Product(number, kind, label, LABELS.get(label), kind in commonest) for number, kind, label in rows]


def photos(products: list[Product]) -> Iterator[np.ndarray]:
    with tarfile.open(data_folder() / "fashion/images.tar") as archive:
        members = {Path(member.name).stem: member for member in archive}
        for product in products:
            yield np.array(Image.open(io.BytesIO(archive.extractfile(members[product.id]).read())).convert("RGB"))


def on_backdrop(pixels: np.ndarray, backdrop: np.ndarray | None) -> np.ndarray:
    """A photo on white, moved to a colour or a picture, or made transparent. It also eats into a pure white product."""
    darkness = 255 - pixels.min(axis=2).astype(float)
    patches = ndimage.label(np.pad(darkness < 8, 1, constant_values=True))[0]
    outside = (patches == patches[0, 0])[1:-1, 1:-1]
    cover = np.where(ndimage.binary_dilation(outside), (darkness / 100).clip(0, 1) * ~outside, 1)[..., None]
    if backdrop is None:
        return np.dstack([pixels, 255 * cover]).astype(np.uint8)
    return (pixels - (1 - cover) * (255 - backdrop)).clip(0, 255).astype(np.uint8)


def fashion_store() -> Path:
    store = cache_folder("benchmarks") / "fashion.rm"
    if not store.exists():
        rm.build(data_folder() / "fashion/images.tar", store)
    return store


def _keys(collection: rm.Collection) -> dict[str, str]:
    return {Path(key).stem: key for key in collection.keys()}  # noqa: SIM118


def precisions(collection: rm.Collection, products: list[Product], share: str = "") -> dict[tuple[str, str], float]:
    """The precision at 20 of each article type and name that has 30 products, among that type's products."""
    keys, found = _keys(collection), {}
    for (kind, name), count in Counter((product.kind, product.name) for product in products).items():
        if name and count >= FEWEST:
            names = {keys[product.id]: product.name for product in products if product.kind == kind}
            hits = collection.search_palette(name + share, TOP, within=list(names))
            found[kind, name] = sum(names[hit.key] == name for hit in hits) / TOP
    return found


def first_colours(collection: rm.Collection, products: list[Product]) -> float:
    """The share of the products with one of the fifteen names whose first colour has that name."""
    keys = _keys(collection)
    return np.mean([collection.colours(keys[it.id])[0].name == it.name for it in products if it.name])


def search(store: Path, products: list[Product]) -> None:
    with rm.open(store) as collection:
        found, partly = precisions(collection, products), precisions(collection, products, ":0.3")
    print_ratio(f"precision at 20, over {len(found)} queries", np.mean([*found.values()]), at_least=0.75, form=SHARE)
    print_ratio("the same, asking for 30% of the name", np.mean([*partly.values()]), form=SHARE)
    for part, title in enumerate(("article type", "name")):
        groups = {key[part]: [value for other, value in found.items() if other[part] == key[part]] for key in found}
        rows = [[group, str(len(values)), f"{np.mean(values):.2f}"] for group, values in sorted(groups.items())]
        print_table([title, "queries", "precision at 20"], rows)


def tags(store: Path, products: list[Product]) -> None:
    with rm.open(store) as collection:
        print_ratio("first colour is the label", first_colours(collection, products), at_least=0.62, form=SHARE)


def backdrops(_: Path, products: list[Product]) -> None:
    """Every twentieth product, moved to other backdrops."""
    some = [product for product in products if product.name][::20]
    originals = list(photos(some))
    for title, colour in BACKDROPS.items():
        backdrop = colour and np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)
        with TemporaryDirectory() as folder:
            for product, pixels in zip(some, originals, strict=True):
                Image.fromarray(on_backdrop(pixels, backdrop)).save(f"{folder}/{product.id}.png")
            rm.build(folder, f"{folder}/.store", workers=1)
            with rm.open(f"{folder}/.store") as collection:
                print_ratio(f"first colour of {len(some)}, on {title}", first_colours(collection, some), form=SHARE)


def speed(store: Path, _: list[Product]) -> None:
    """Processor time on one thread. The first search of a version also finds its backdrops."""

    def milliseconds(collection: rm.Collection, palette: str) -> float:
        start = time.process_time()
        collection.search_palette(palette)
        return 1000 * (time.process_time() - start)

    with rm.open(store, threads=1) as collection:
        rows = [[it, f"{min(milliseconds(collection, it) for _ in range(15)):.1f}"] for it in PALETTES]
    with rm.open(store, threads=1) as collection:
        rows.append([f"{PALETTES[0]}, the first search", f"{milliseconds(collection, PALETTES[0]):.1f}"])
        print_table([f"palette, in {len(collection):,} images", "ms"], rows)


def main() -> None:
    sections = {section.__name__: section for section in (search, tags, backdrops, speed)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.colours", description=__doc__)
    parser.add_argument("sections", nargs="*", default=sections, help=f"any of {', '.join(sections)}; all by default")
    parser.add_argument("--store", type=Path, help="a store of fashion/images.tar, or for `speed` any store")
    asked, products = parser.parse_args(), [product for product in catalogue() if product.measured]
    for name in asked.sections:
        sections[name](asked.store or fashion_store(), products)


if __name__ == "__main__":
    main()
