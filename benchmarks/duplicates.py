"""How well and how fast `duplicates` works: python -m benchmarks.duplicates [SECTION...]

planted: how many copies it finds in Wang and Caltech, and how many recoloured products it takes for copies.
speed:   `index` and `duplicates` together, against decoding with Pillow and hashing with PDQ.
scaling, lookalikes: ten times the images, of derived photos and of invoices.

Each time is given by the clock, and as processor time with the workers', which other programs disturb less.
"""

import resource
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import regionmatch as rm
from benchmarks.derived import derived
from benchmarks.measure import SHARE, data_folder, labelled, print_ratio, print_table
from benchmarks.timing import Timed, command, process
from tests.support.copying import COPIES, copy_of, invoice, recoloured, scaled

ASIDE = "JPEG at quality 15", "GIF"
CAMERA_PHOTOS = 48


def _product(path: Path, degrees: float) -> Image.Image:
    """A COIL object on white."""
    photo, shot = Image.open(path).convert("RGB"), Image.new("RGB", (256, 256), "white")
    shot.paste(recoloured(photo, degrees), (64, 64), Image.fromarray(np.asarray(photo).max(axis=2) > 60))
    return shot


def planted(scratch: Path) -> None:
    pairs: dict[str, list[tuple[Path, Path]]] = defaultdict(list)
    for number, path in enumerate(path.resolve() for name in ("wang", "caltech") for path in labelled(name).paths):
        change = list(COPIES)[number % len(COPIES)]
        ending, data = copy_of(Image.open(path).convert("RGB"), change)
        (copy := scratch / f"{number}.{ending}").write_bytes(data)
        pairs[change].append((path, copy))
    for number, path in enumerate(labelled("coil").paths[::18]):
        files = {turn: scratch / f"product-{number}-{turn}.jpg" for turn in (0, 40, 180)}
        for turn, file in files.items():
            _product(path, turn).save(file, quality=90)
            pairs[f"no copy: a product, its hue turned by {turn}°"] += [(files[0], file)] * bool(turn)
    rm.build([scratch, *(data_folder().resolve() / name for name in ("wang", "caltech"))], scratch / "store.rm")
    keepers = {Path(key): Path(group[0]) for group in rm.duplicates(scratch / "store.rm").groups for key in group}
    # The sets hold a few copies of their own, so an original may have another original as its keeper.
    grouped = {name: [keepers.get(a, a) == keepers.get(b) for a, b in both] for name, both in pairs.items() if both}
    kept = {name: [keepers.get(a, a) == keepers.get(b) != b for a, b in pairs[name]] for name in grouped}
    rows = [[name, str(len(it)), f"{np.mean(it):.1%}", f"{np.mean(kept[name]):.1%}"] for name, it in grouped.items()]
    print_table(["change", "pairs", "grouped", "with the original kept"], rows)
    found = np.concatenate([kept[change] for change in COPIES if change not in ASIDE])
    what = f"original kept, but for quality 15 and GIF: {found.sum():,} of {len(found):,}"
    print_ratio(what, found.mean(), at_least=0.99, form=SHARE)


def _camera_photos(folder: Path) -> Path:
    """Different crops of the four camera photos, each of about 10 megapixels."""
    photos = [Image.open(path).convert("RGB") for path in sorted((data_folder() / "camera").glob("*.jpg"))]
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(CAMERA_PHOTOS):
        photo = photos[number % len(photos)]
        left, top, right, bottom = (random.uniform(0, 0.1, 4) * (photo.size * 2)).astype(int)
        photo.crop((left, top, photo.width - right, photo.height - bottom)).save(folder / f"{number}.jpg", quality=90)
    return folder


def _seconds(*steps: Callable[[], Timed]) -> np.ndarray:
    """The seconds of some processes by the clock, and their processor seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    clock = sum(step().seconds for step in steps)
    return np.array([clock, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before])


def _print_ratios(what: str, first: np.ndarray, second: np.ndarray, **target: float) -> None:
    for measure, a, b in zip(("by the clock", "processor time"), first, second, strict=True):
        print_ratio(f"{what}, {measure}: {a:.1f} s and {b:.1f} s", a / b, **target)


def _ours(scratch: Path, folders: list[Path]) -> np.ndarray:
    store = Path(tempfile.mkdtemp(dir=scratch)) / "store.rm"
    return _seconds(
        partial(command, "index", *folders, "--store", store), partial(command, "duplicates", "--store", store)
    )


def speed(scratch: Path) -> None:
    sets = {
        "Wang and Caltech": [data_folder() / "wang", data_folder() / "caltech"],
        f"{CAMERA_PHOTOS} camera-sized photos": [_camera_photos(scratch / "camera")],
    }
    for name, folders in sets.items():
        rival = partial(process, sys.executable, "-m", "benchmarks.pdq", *folders)
        theirs, ours = np.min([(_seconds(rival), _ours(scratch, folders)) for _ in range(2)], axis=0)
        _print_ratios(f"PDQ and ours, {name}", theirs, ours, at_least=2)


def _invoices(folder: Path, count: int) -> list[Path]:
    """Pages that differ only in their totals. Every hundredth has a smaller copy."""
    folder.mkdir()
    for number in range(count):
        page = invoice(f"{number * 7919 % 100_000:05}")
        page.save(folder / f"{number}.jpg", quality=85)
        if number % 100 == 0:
            scaled(Image.open(folder / f"{number}.jpg"), 0.75).save(folder / f"{number}-copy.jpg", quality=75)
    return [folder]


def _tenfold(name: str, stores: list[Path]) -> None:
    def run(store: Path) -> Timed:
        timed = command("duplicates", "--store", store)
        print(f"{timed.json['images']:,} images: {len(timed.json['groups']):,} groups, {timed.json['copies']:,} copies")
        return timed

    few, many = (_seconds(partial(run, store)) for store in stores)
    _print_ratios(f"duplicates, ten times the {name}", many, few, at_most=12)


def scaling(scratch: Path) -> None:
    stores = {count: scratch / f"{count}.rm" for count in (10_000, 100_000)}
    for count, store in stores.items():
        rm.build(derived(count), store)
    _tenfold("10,000 photos", list(stores.values()))


def lookalikes(scratch: Path) -> None:
    stores = {count: scratch / f"{count}.rm" for count in (500, 5000)}
    for count, store in stores.items():
        rm.build(_invoices(scratch / f"invoices-{count}", count), store)
    _tenfold("500 invoices", list(stores.values()))


def main(*sections: str) -> None:
    known = {section.__name__: section for section in (planted, speed, scaling, lookalikes)}
    for name in sections or known:
        with tempfile.TemporaryDirectory() as scratch:
            known[name](Path(scratch).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:])
