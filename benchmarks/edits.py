"""Find ten kinds of edit of Wang and Caltech photos, in a store that also holds fashion/ and tiny.tar.

python -m benchmarks.edits [--photos N] [--absent N] [--fitted] [--folder FOLDER] [job] [copies] [hashes] [scaling]

The constants were fitted on photos at even places in the sorted list, and the others are scored. Some photos of these
sets were really made from one another. edits-twins.csv lists those, model-labelled, and they are not false hits.
Times are processor times, of the command and its workers together.
"""

import argparse
import csv
import json
import resource
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import Any

import imagehash
import numpy as np
import pdqhash
from PIL import Image

import regionmatch as rm
from benchmarks.measure import SHARE, core_seconds, data_folder, labelled, print_ratio, print_table
from regionmatch.index.runtime.cache import cache_folder
from tests.support.editing import EDITS, edited

PARTS = ("job", "copies", "hashes", "scaling")
ARCHIVES = ("fashion/images.tar", "tiny.tar")
TWINS = Path(__file__).with_name("edits-twins.csv")

Made = dict[Path, tuple[Path, str]]
"""Each edit's file, with its photo and its kind."""


def make_edits(photos: list[Path], folder: Path) -> Made:
    folder.mkdir(exist_ok=True, parents=True)
    made = {
        folder / f"{photo.parent.name}-{photo.stem}-{kind}.jpg": (photo, kind) for photo in photos for kind in EDITS
    }
    for path, (photo, kind) in made.items():
        if not path.exists():
            path.write_bytes(edited(Image.open(photo), kind, path.stem))
    for stale in set(folder.iterdir()) - made.keys():
        stale.unlink()
    return made


def command(*arguments: object) -> tuple[Any, float]:
    """A command's JSON, and its processor seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    line = [sys.executable, "-m", "regionmatch", *map(str, arguments), "--json", "--workers", "2"]
    answer = json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)
    return answer, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def index_and_find(sources: Iterable[Path], store: Path) -> tuple[Any, float, float]:
    """The answer of `duplicates --edits` on a new store, and the seconds of `index` and of that command."""
    shutil.rmtree(store, ignore_errors=True)
    indexing = command("index", *sources, "--store", store)[1]
    answer, finding = command("duplicates", "--store", store, "--edits")
    store.with_suffix(".json").write_text(json.dumps(answer | {"cpu": finding}))
    return answer, indexing, finding


def short(key: object) -> str:
    return str(key).removeprefix(f"{data_folder()}/")


def print_false_hits(what: str, pairs: Iterable[tuple[str, str]], absent: set[str]) -> None:
    """The share of the absent photos that have a hit which is not a known twin."""
    with TWINS.open() as file:
        twins = {frozenset(row) for row in csv.reader(file)}
    false = sorted({pair for pair in pairs if pair[0] in absent and frozenset(map(short, pair)) not in twins})
    count = len({first for first, _ in false})
    print_ratio(f"{what}: {count} of {len(absent):,} get a false hit", count / len(absent), at_most=0.001, form=SHARE)
    for pair in false:
        print("   ", *map(short, pair))


def by_job(made: Made, photos: list[Path], sources: list[Path], folder: Path) -> dict[Path, list[str]]:
    """The changes with which `--edits` joins each edit to its photo. Grey made of a grey photo is rightly a copy."""
    answer, indexing, finding = index_and_find([*sources, folder / "edits"], folder / "both.rm")
    print_ratio(f"--edits against index, {answer['images']:,} images", finding / indexing, at_most=15)
    keeper = {key: group[0] for group in answer["groups"] for key in group}
    joined: dict[tuple[str, str], list[str]] = {(key, key): [] for key in keeper.values()}
    for edit in answer["edits"]:
        joined[edit["first"], edit["second"]] = joined[edit["second"], edit["first"]] = edit["changes"]
    origin = {str(path): str(photo) for path, (photo, _) in made.items()}
    strangers = {(origin.get(first, first), origin.get(second, second)) for first, second in joined}
    strangers = {
        (first, second) for first, second in strangers if keeper.get(first, first) != keeper.get(second, second)
    }
    print_false_hits("--edits, Wang and Caltech photos", strangers, set(map(str, photos)))
    for archive in ARCHIVES:
        inside = [pair for pair in strangers if pair[0] < pair[1] and archive in pair[0]]
        print(f"--edits gives {len(inside)} pairs in {archive}")
    pairs = {path: tuple(keeper.get(str(it), str(it)) for it in (photo, path)) for path, (photo, _) in made.items()}
    return {path: joined[pair] for path, pair in pairs.items() if pair in joined}


def by_copies(made: Made, absent: list[Path], sources: list[Path], folder: Path) -> dict[Path, list[str]]:
    """The changes with which `copies` finds each edit's photo. A photo is absent if its own row is not counted."""
    command("index", *sources, "--store", folder / "photos.rm")
    with rm.open(folder / "photos.rm", threads=1) as collection:
        plain, copies = core_seconds([collection.search, collection.copies], list(made)[:100], 1)
        print_ratio(f"copies ({copies * 1000:.0f} ms) against a plain search", copies / plain, at_most=100)
        with ThreadPoolExecutor(2) as pool:
            answers = zip(made, pool.map(collection.copies, made), strict=True)
            found = {path: {hit.key: hit.changes for hit in hits} for path, hits in answers}
            print(f"copies: {sum(str(made[it][0]) in found[it] for it in made):,} of {len(made):,} edits", flush=True)
            asked = zip(map(str, absent), pool.map(collection.copies, absent), strict=True)
            strangers = [(photo, hit.key) for photo, hits in asked for hit in hits if hit.key != photo]
    if absent:
        print_false_hits("copies, absent photos", strangers, set(map(str, absent)))
    return {path: found[path][str(photo)] for path, (photo, _) in made.items() if str(photo) in found[path]}


def by_hashes(made: Made) -> tuple[set[Path], set[Path]]:
    """The edits within 10 bits of their photo's pHash, and within 31 of its PDQ under any flip or turn."""
    by_phash, by_pdq = set(), set()
    pictures = {photo: Image.open(photo).convert("RGB") for photo, _ in made.values()}
    known = {photo: (imagehash.phash(it), pdqhash.compute(np.array(it))[0]) for photo, it in pictures.items()}
    for path, (photo, _) in made.items():
        edit, (phash, pdq) = Image.open(path).convert("RGB"), known[photo]
        if imagehash.phash(edit) - phash <= 10:
            by_phash.add(path)
        if min((turned != pdq).sum() for turned in pdqhash.compute_dihedral(np.array(edit))[0]) <= 31:
            by_pdq.add(path)
    return by_phash, by_pdq


def scaling(made: Made, photos: list[Path], folder: Path) -> None:
    """Time `--edits` on a tenth of the store that `by_job` has made, against the whole."""
    tenth = folder / "tenth"
    shutil.rmtree(tenth, ignore_errors=True)
    tenth.mkdir()
    edited_photos = list(dict.fromkeys(photo for photo, _ in made.values()))
    kept = {*edited_photos[::10], *[photo for photo in photos if photo not in edited_photos][::10]}
    for number, path in enumerate([*kept, *(path for path, (photo, _) in made.items() if photo in kept)]):
        shutil.copy(path, tenth / f"{number}.jpg")
    for name in ARCHIVES:
        with tarfile.open(data_folder() / name) as whole, tarfile.open(tenth / Path(name).name, "w") as part:
            for member in [member for member in whole if member.isfile()][::10]:
                part.addfile(member, whole.extractfile(member))
    sources = [tenth, *tenth.glob("*.tar")]
    answer, _, few = index_and_find(sources, folder / "tenth.rm")
    many = json.loads((folder / "both.json").read_text())
    print_ratio(f"--edits on {many['images']:,} images against {answer['images']:,}", many["cpu"] / few, at_most=12)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--photos", type=int, default=300, help="how many photos are edited")
    parser.add_argument("--absent", type=int, help="how many absent photos `copies` is asked for; all by default")
    parser.add_argument("--fitted", action="store_true", help="take the half on which the constants were fitted")
    parser.add_argument("--folder", type=Path, default=cache_folder("benchmarks") / "edits")
    asked = parser.parse_args()
    parts, folder = asked.parts or PARTS, asked.folder.resolve()
    everything = labelled("wang").paths + labelled("caltech").paths
    photos = everything[not asked.fitted :: 2]
    Random(0).shuffle(photos)
    made = make_edits(photos[: asked.photos], folder / "edits")
    sources = [data_folder() / name for name in ("wang", "caltech", *ARCHIVES)]
    named = {}
    if "job" in parts:
        named["--edits"] = by_job(made, photos, sources, folder)
    if "scaling" in parts:
        scaling(made, everything, folder)
    if "copies" in parts:
        named["copies"] = by_copies(made, photos[: asked.absent], sources, folder)
    found = {name: set(changes) for name, changes in named.items()}
    for name, changes in named.items():
        found[f"{name}, and named"] = {path for path, it in changes.items() if not it or EDITS[made[path][1]][0] in it}
    if "hashes" in parts:
        found["pHash"], found["PDQ"] = by_hashes(made)
    kinds = {kind: {path for path in made if made[path][1] == kind} for kind in EDITS} | {"all": set(made)}
    rows = [[kind, *(f"{len(it & paths) / len(paths):.1%}" for it in found.values())] for kind, paths in kinds.items()]
    print_table([f"edits of {len(made) // len(EDITS)} photos", *found], rows)


if __name__ == "__main__":
    main()
