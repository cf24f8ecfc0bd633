"""Boxes and palettes beside the release: python -m benchmarks.sketches STORE RELEASE_STORE [QUERIES]

Both stores hold the same images, and the release wrote the second. The queries come from photos that are in neither the
real nor the derived collection. Each side makes the public call with default options, on one thread, and the time
includes reading the part from its JPEG. Recall is against this code's own exhaustive search.
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

import regionmatch as rm
from benchmarks.beside_release import call_of, processor, searches_beside_release
from benchmarks.derived import split
from benchmarks.measure import print_table
from regionmatch.index.colours.names import NAMES

RECALL, TIMES, TIMES_AT_A_MILLION = 0.98, 4, 15

Search = tuple[str, dict[str, Any]]


def box(photo: Path, random: np.random.Generator) -> Search:
    """A box anywhere, whose sides are from an eighth of the photo's to nearly all of them."""
    size = np.array(Image.open(photo).size)
    sides = size * random.uniform(0.15, 0.8) * random.uniform(0.8, 1.2, 2)
    corner = random.random(2) * (size - sides)
    return str(photo), {"box": [*corner, *(corner + sides)]}


def palette(photo: Path, random: np.random.Generator) -> Search:
    """One to five basic names, CSS names, random codes or a photo's colours, in equal, given or partial shares."""
    count = int(random.integers(1, 6))
    main = Image.open(photo).convert("RGB").resize((32, 32)).quantize(count).getpalette()[: 3 * count]
    codes = [["#" + code for code in data.hex(" ", 3).split()] for data in (random.bytes(3 * count), bytes(main))]
    names = [random.choice(known, count, replace=False).tolist() for known in (NAMES, sorted(ImageColor.colormap))]
    colours, whole = (names + codes)[random.integers(4)], (0, 1, random.uniform(0.2, 0.9))[random.integers(3)]
    shares = random.dirichlet([3] * len(colours)) * whole
    return ",".join(f"{it}:{share:.4f}" if whole else it for it, share in zip(colours, shares, strict=True)), {}


def places(collection: rm.Collection) -> list[str]:
    """The folders and archives just below the place that holds every image."""
    keys = [collection.snapshot.key(row) for row in collection.snapshot.rows[:: len(collection) // 200]]
    top = os.path.commonpath(keys)
    return sorted({f"{top}/{Path(key).relative_to(top).parts[0]}" for key in keys})


def main(store: str, release_store: str, count: str = "200") -> bool:
    collection, random, photos, rows, met = rm.open(store), np.random.default_rng(1), split()[1], [], True
    target, folders = TIMES_AT_A_MILLION if len(collection) >= 1_000_000 else TIMES, places(collection)
    kinds: dict[str, Callable[[Path, np.random.Generator], Search]] = {"box": box, "palette": palette}
    for name, make in kinds.items():
        for filtered in (False, True):
            searches = [
                make(photos[at], random) for at in random.integers(len(photos), size=int(count) // (1 + filtered))
            ]
            for _, options in searches if filtered else ():
                options["within"] = folders[random.integers(len(folders))]
            texts = [json.dumps(search) for search in searches]
            (ours, theirs), (found, _) = searches_beside_release("call", texts, [Path(store), Path(release_store)], 2)
            tenths = [[call_of(collection, text)(exhaustive=True)[-1].distance] for text in texts]
            recall = np.mean(found <= np.array(tenths))
            met &= recall >= RECALL and (filtered or theirs >= target * ours)
            times = f"{ours * 1e3:.2f} ms", f"{theirs * 1e3:.1f} ms", f"{theirs / ours:.1f}×"
            rows.append([name + f", within one of {len(folders)} folders" * filtered, *times, f"{recall:.4f}"])
    print(f"{len(collection):,} images; {processor()}")
    print_table(
        ["query", "time", "the release", f"as fast (target {target}×)", f"recall at 10 (target {RECALL})"], rows
    )
    return met


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
