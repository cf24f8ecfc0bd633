"""How many planted copies `duplicates` finds in Wang and Caltech, and how many recoloured products it takes for copies.

python -m benchmarks.duplicates [DIR] also writes the report of the sets' own groups to DIR, to be looked at.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import regionmatch as rm
from benchmarks.measure import data_folder, labelled, print_ratio, print_table

COPIES = {  # Scale, extension and quality.
    "scaled to half": (0.5, "jpg", 85),
    "scaled to a quarter": (0.25, "jpg", 75),
    "scaled to double": (2, "jpg", 85),
    "JPEG at quality 30": (1, "jpg", 30),
    "JPEG at quality 15": (1, "jpg", 15),
    "scaled to half, JPEG at quality 40": (0.5, "jpg", 40),
    "PNG": (1, "png", 0),
    "WebP at quality 60": (1, "webp", 60),
    "GIF": (1, "gif", 0),
}


def save_copy(photo: Image.Image, change: str, stem: Path) -> Path:
    scale, ending, quality = COPIES[change]
    path = stem.with_name(f"{stem.name}.{ending}")
    photo.resize((round(photo.width * scale), round(photo.height * scale))).save(path, quality=quality)
    return path


def recoloured(photo: Image.Image, degrees: float) -> Image.Image:
    """Another hue at the same luma, which a grey thumbnail cannot see."""
    luma, blue, red = np.moveaxis(np.asarray(photo.convert("YCbCr"), np.float64) - (0, 128, 128), 2, 0)
    turned = (blue + 1j * red) * np.exp(1j * np.radians(degrees))
    planes = np.rint([luma, turned.real + 128, turned.imag + 128]).clip(0, 255).astype(np.uint8)
    return Image.merge("YCbCr", [Image.fromarray(plane) for plane in planes]).convert("RGB")


def _product(path: Path, degrees: float, stem: Path) -> Path:
    """A COIL object on white."""
    photo, shot = Image.open(path).convert("RGB"), Image.new("RGB", (256, 256), "white")
    shot.paste(recoloured(photo, degrees), (64, 64), Image.fromarray(np.asarray(photo).max(axis=2) > 60))
    return save_copy(shot, "PNG", stem)


def main(out: str | None = None) -> None:
    sets = [data_folder().resolve() / name for name in ("wang", "caltech")]
    photos = [path.resolve() for name in ("wang", "caltech") for path in labelled(name).paths]
    with tempfile.TemporaryDirectory() as temporary:
        folder, store = Path(temporary).resolve(), Path(temporary) / "store.rm"
        rm.build(sets, store)
        own = rm.duplicates(store, out=out)
        pairs: dict[str, list[tuple[Path, Path]]] = {change: [] for change in COPIES}
        for number, path in enumerate(photos):
            change = list(COPIES)[number % len(COPIES)]
            pairs[change].append((path, save_copy(Image.open(path).convert("RGB"), change, folder / str(number))))
        for number, path in enumerate(labelled("coil").paths[::18]):
            first, *others = (_product(path, turn, folder / f"product-{number}-{turn}") for turn in (0, 40, 180))
            for turn, other in zip((40, 180), others, strict=True):
                pairs.setdefault(f"no copy: a product, its hue turned by {turn}°", []).append((first, other))
        rm.build(folder, store)
        groups = {Path(key): at for at, group in enumerate(rm.duplicates(store).groups) for key in group}
    joined = {name: [groups.get(a, -1) == groups.get(b) for a, b in both] for name, both in pairs.items()}
    print_table(
        ["change", "pairs", "grouped"], [[name, str(len(j)), f"{np.mean(j):.1%}"] for name, j in joined.items()]
    )
    found = np.concatenate([joined[change] for change in COPIES])
    print_ratio(f"planted copies found: {found.sum():,} of {len(found):,}", found.mean(), at_least=0.99)
    print(f"the sets themselves hold {len(own.groups)} groups, with {own.copies + len(own.groups)} images")


if __name__ == "__main__":
    main(*sys.argv[1:])
