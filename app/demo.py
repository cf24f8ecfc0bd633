"""A tour of the main job, on the user's photos or on those that ship inside scikit-image."""

import hashlib
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.search import Collection, Hits
from regionmatch.index.sources import Roots, locate, normalise, parse_roots, under
from regionmatch.jobs.core import JobOptions
from regionmatch.jobs.evaluate import Evaluation, evaluate
from regionmatch.jobs.indexing import BuildReport, build
from regionmatch.jobs.reports import Tile, hits_picture, output_folder, stored_pictures

DEFAULT_OUT = "regionmatch-demo"

# scikit-image downloads its other photos on demand. These are in its wheel.
_SAMPLES = ["astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "grass.png"]
_SAMPLES += ["hubble_deep_field.jpg", "ihc.png", "motorcycle_left.png", "rocket.jpg"]
_MARKER = ".regionmatch-demo"
_VIEWS = 12
_MOST_PHOTOS = 10
_MOST_QUERIES = 1000
_SHOWN_QUERIES, _SHOWN_HITS = 5, 7


class Demo(NamedTuple):
    """`evaluated` says what the evaluation's classes are."""

    store: str
    built: BuildReport
    queries: list[Hits]
    evaluation: Evaluation
    evaluated: str
    picture: str

    def json(self) -> dict[str, Any]:
        queries = [hits.json() for hits in self.queries]
        parts = {"index": self.built.json(), "queries": queries, "evaluation": self.evaluation.json()}
        return {"store": self.store, "images": self.built.images, "picture": self.picture} | parts


def _workspace(source: str | None, out: str | None, roots: Roots) -> Path:
    """A folder of the demo's own for each source, and never inside it."""
    name = "samples"
    if source:
        plain = re.sub(r"[^\w-]", "_", os.path.basename(source))[:40]
        name = f"{plain}-{hashlib.sha256(os.fsencode(source)).hexdigest()[:8]}"
    folder = os.path.join(DEFAULT_OUT if out is None else out, name)
    if source and under(os.path.realpath(os.path.expanduser(folder)), locate(source, roots)):
        if out is not None or under(os.path.realpath(tempfile.gettempdir()), locate(source, roots)):
            raise UsageError(f"the demo never writes into {source}; give ", Keyword("out"), " a folder outside it")
        folder = tempfile.mkdtemp(prefix=f"{DEFAULT_OUT}-")
    made = output_folder(folder)
    if not (made / _MARKER).exists() and any(made.iterdir()):
        raise UsageError(f"{made} holds files that the demo did not make; give another ", Keyword("out"))
    (made / _MARKER).touch()
    return made


def _cut_views(photos: Iterable[tuple[str, Image.Image]], folder: Path) -> Path:
    """Write seeded crops of each photo, mirrored and lit differently, to a folder of its name."""
    for old in folder.glob("*/view-[0-9][0-9].jpg"):
        old.unlink()
    random = np.random.default_rng(0)
    for name, photo in photos:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(1, _VIEWS + 1):
            size = np.array(photo.size) * random.uniform(0.4, 0.8)
            corner = (photo.size - size) * random.random(2)
            shape = np.ceil(size * 256 / size.max()).astype(int).tolist()
            view = photo.resize(shape, Image.Resampling.BICUBIC, (*corner, *(corner + size)))
            view = ImageOps.mirror(view) if random.random() < 0.5 else view
            view = ImageEnhance.Brightness(view).enhance(random.uniform(0.8, 1.2))
            view.save(folder / name / f"view-{number:02}.jpg", quality=88)
    return folder


def _samples() -> Iterable[tuple[str, Image.Image]]:
    for name in _SAMPLES:
        with (files("skimage") / "data" / name).open("rb") as file:
            yield Path(name).stem, Image.open(file).convert("RGB")


def _spread(keys: list[str], count: int) -> list[str]:
    return list(dict.fromkeys(keys[len(keys) * at // count] for at in range(count)))


def _label(key: str) -> str:
    return key.rsplit("/", 2)[-2]


def _show(store: Path, roots: Roots, labelled: bool, path: Path) -> list[Hits]:
    """Search for a few of a store's images, and draw their hits."""
    with Collection(store, root=roots) as collection:
        snapshot = collection.snapshot
        found = {key: collection.similar(key, _SHOWN_HITS) for key in _spread(collection.keys(), _SHOWN_QUERIES)}
    rows = []
    for key, hits in found.items():
        query, *pictures = stored_pictures(snapshot, [key, *(hit.key for hit in hits)])
        row = [Tile(query, f"{_label(key)}\n{os.path.basename(key)}" if labelled else os.path.basename(key))]
        for hit, picture in zip(hits, pictures, strict=True):
            name, good = (_label(hit.key), _label(hit.key) == _label(key)) if labelled else (Path(hit.key).name, None)
            row.append(Tile(picture, f"{name}\n{hit.distance:.3f}", good))
        rows.append(row)
    hits_picture(rows, path)
    return list(found.values())


def demo(
    folder: str | None = None,
    out: str | None = None,
    tell: Callable[[str], None] = print,
    **options: Unpack[JobOptions],
) -> Demo:
    """Index, search, evaluate and draw. Photos not sorted into folders are evaluated by views cut from them."""
    roots = parse_roots(options.get("root"))
    source = None if folder is None else normalise(folder, roots)
    if source and "://" not in source and not os.path.exists(locate(source, roots)):
        raise UsageError(f"there is no folder {folder}; give one that holds photos, or none for the samples")
    place = _workspace(source, out, roots)
    store, picture = place / "store.rm", place / "hits.png"
    source = source or str(_cut_views(_samples(), place / "views"))
    tell(f"indexing {source} into {store}")
    built = build(source, store, max_removed=1, **options)
    with Collection(store, root=roots) as collection:
        keys, snapshot = collection.keys(), collection.snapshot
    labelled = sum(size > 1 for size in Counter(map(_label, keys)).values()) > 1
    judged, classes = store, "the views of one photo are a class" if folder is None else "each folder is a class"
    if not labelled:
        photos = filter(None, stored_pictures(snapshot, _spread(keys, _MOST_PHOTOS), 640))
        views = _cut_views(((f"photo-{at}", photo) for at, photo in enumerate(photos, 1)), place / "views")
        judged, classes = place / "views.rm", "no folders tell classes, so views were cut from some of the photos"
        build(views, judged, max_removed=1, **options)
    tell("searching and evaluating")
    queries = _show(store, roots, labelled, picture) if len(keys) > 1 else _show(judged, roots, True, picture)
    evaluation = evaluate(judged, "folder", queries=_MOST_QUERIES, out=place / "evaluation", **options)
    return Demo(str(store), built, queries, evaluation, classes, str(picture))
