"""The neural profile beside the plain network: ranking, speed, boxes, and the recall, time and size of a large store.

python -m benchmarks.neural [ROW...] [--first SET=COUNT...] [--size PIXELS]

Both networks' vectors are kept in the cache, so a run that is stopped goes on where it was.
"""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import regionmatch as rm
from benchmarks.measure import SHARE, core_seconds, labelled, print_ratio, print_table
from benchmarks.parts import paste
from benchmarks.plain_network import ALL_SETS, FASHION_SAMPLE, embed, kept, photos, plain_vectors
from regionmatch.index.match.rule import Rule
from regionmatch.index.neural.network import LoadedModel
from regionmatch.index.profiles.registry import get_profile
from regionmatch.index.runtime.cache import cache_folder
from tests.support.crowds import archive
from tests.support.making import saved
from tests.support.world import in_this_thread

QUERIES = 100


def build(source: Path, store: Path, **settings: object) -> None:
    with in_this_thread(4096):
        rm.build(source, store, progress=False, **settings)


def our_vectors(name: str, count: int | None, size: int) -> np.ndarray:
    """The stored vectors of a set's first images."""
    profile = get_profile("neural", {"size": size})

    def compute(files: Sequence[bytes]) -> np.ndarray:
        return profile.describe([profile.decode(file) for file in files])["vector"]

    return kept(f"{profile.parameters['size']}-{name}", photos(name).files[:count], compute)


def average_precisions(distances: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """For `distances` (queries, images), that of each query whose class has another image."""
    others = np.where(queries[:, None] == np.arange(len(labels)), -np.inf, distances)
    relevant = labels[np.argsort(others, axis=1, kind="stable")[:, 1:]] == labels[queries, None]
    relevant = relevant[relevant.any(axis=1)]
    return (relevant.cumsum(axis=1) / np.arange(1, len(labels)) * relevant).sum(axis=1) / relevant.sum(axis=1)


def _ranking_rows(name: str, count: int | None, options: argparse.Namespace) -> list[list[str]]:
    vectors, default = our_vectors(name, count, options.size), get_profile()
    files, labels = (every[: len(vectors)] for every in photos(name))
    stored = default.encode([default.decode(file) for file in files])[1]._replace(extras={"vector": vectors})
    profile, everyone = get_profile("neural", {"vectors": "kept"}), np.arange(len(files))
    usual = get_profile("neural", {"size": options.size}).colour_weight
    methods = {
        method: np.array(
            [profile.scorer(stored.only(at), Rule(colour_weight=weight)).distances(stored) for at in everyone]
        )
        for method, weight in (("regions alone", 1), ("vector alone", 0), ("neural", usual))
    }
    if name not in options.without_plain:
        plain = plain_vectors(name, count)
        methods["the plain network"] = 1 - plain @ plain.T
    halves = everyone, np.flatnonzero(labels % 2)
    return [
        [
            f"{name}, {len(files):,}",
            method,
            *(f"{average_precisions(it[some], labels, some).mean():.3f}" for some in halves),
        ]
        for method, it in methods.items()
    ]


def ranking(options: argparse.Namespace) -> None:
    first = {"fashion": FASHION_SAMPLE} | options.first
    rows = [row for name in ALL_SETS if (count := first.get(name)) != 0 for row in _ranking_rows(name, count, options)]
    print_table(["set, images", "method", "mAP", "mAP, unseen queries"], rows)


def speed(options: argparse.Namespace) -> None:
    """From a file's bytes to its signature or vector, on one core; and how far the 8-bit products move a vector."""
    profile, files = get_profile("neural", {"size": options.size}), photos("wang").files
    batches = [files[start : start + 4] for start in range(0, 20, 4)]
    rivals = embed, lambda batch: profile.encode([profile.decode(file) for file in batch])
    plain, ours = core_seconds(rivals, batches, rounds=2) / 4
    print_ratio(f"images a second: {1 / ours:.1f}, and the plain network {1 / plain:.1f}", plain / ours, at_least=4)
    pictures = [profile.decode(file) for name in ALL_SETS for file in photos(name).files[:100:4]]
    rounded, exact = (LoadedModel(profile._model, exact).vectors(pictures) for exact in (False, True))
    cosines = (rounded * exact).sum(axis=1) / np.linalg.norm(rounded, axis=1) / np.linalg.norm(exact, axis=1)
    print_ratio(f"least cosine with the exact vector, of {len(cosines)}", cosines.min(), at_least=0.99, form=SHARE)
    print_ratio("mean cosine", cosines.mean(), form=SHARE)


def _large_stores(options: argparse.Namespace) -> list[rm.Collection]:
    """A neural store and a default one of the same images. The neural one takes the kept vectors from a table."""
    counts = {name: len(photos(name).files[: options.first.get(name)]) for name in options.sets}
    folder = cache_folder("benchmarks") / "neural" / "-".join(f"{name}{count}" for name, count in counts.items())
    folder.mkdir(parents=True, exist_ok=True)
    files = {f"{name}/{at}.jpg": photos(name).files[at] for name, count in counts.items() for at in range(count)}
    if not (folder / "default.rm").exists():
        build(archive(folder / "images.tar", files), folder / "default.rm")
    if options.rebuild or not (folder / "neural.rm").exists():
        shutil.rmtree(folder / "neural.rm", ignore_errors=True)
        vectors = np.concatenate([our_vectors(name, count, options.size) for name, count in counts.items()])
        pq.write_table(pa.table({"file": list(files), "kept": list(vectors)}), table := folder / "vectors.parquet")
        settings = {"profile": "neural", "set": "vectors=kept", "attributes": table}
        build(folder / "images.tar", folder / "neural.rm", **settings)
    return [rm.open(folder / name, threads=1) for name in ("neural.rm", "default.rm")]


def large(options: argparse.Namespace) -> None:
    neural, default = _large_stores(options)
    keys = np.random.default_rng(7).choice(neural.keys(), QUERIES, replace=False).tolist()
    print(f"{len(neural):,} images; prefilter {rm.status(neural.store.location).prefilter}")
    for weight in (0, 0.1, 0.37, None, 0.63, 0.9, 1):
        exact, quick = (
            neural.similar_many(keys, colour_weight=weight, **{how: True}) for how in ("exhaustive", "prefilter")
        )
        found = [hit.distance <= best[-1].distance for best, hits in zip(exact, quick, strict=True) for hit in hits]
        print_ratio(f"recall at 10, colour weight {weight}", float(np.mean(found)), at_least=0.99, form=SHARE)
    ours, theirs = core_seconds([lambda key, it=it: it.similar(key, prefilter=True) for it in (neural, default)], keys)
    print_ratio(
        f"search by key: {ours * 1e3:.2f} ms, and the default profile {theirs * 1e3:.2f}", ours / theirs, at_most=2
    )
    size = sum(path.stat().st_size for path in Path(neural.store.location).rglob("*") if path.is_file())
    print_ratio("bytes an image", size / len(neural), at_most=1200, form="{:8.0f} ")


def _boxed(kind: str) -> tuple[list[Image.Image], np.ndarray, list[tuple[float, ...]]]:
    """Six pictures of each of 49 classes, their classes, and a box around each one's subject."""
    random, (paths, labels) = np.random.default_rng(0), labelled("caltech" if kind == "real" else "coil")
    chosen = np.concatenate([random.choice(np.flatnonzero(labels == label), 6, False) for label in range(0, 98, 2)])
    images = [Image.open(paths[at]).convert("RGB") for at in chosen]
    if kind == "real":  # Caltech's subjects fill the middle of their photos.
        return images, labels[chosen], [tuple(np.multiply(it.size * 2, (0.15, 0.15, 0.85, 0.85))) for it in images]
    scenes = [
        paste(image, Image.open(random.choice(labelled("wang").paths)).convert("RGB"), random) for image in images
    ]
    return [scene for scene, _ in scenes], labels[chosen], [Image.fromarray(mask).getbbox() for _, mask in scenes]


def boxes(options: argparse.Namespace) -> None:
    rows = []
    for kind in ("real", "pasted"):
        images, labels, edges = _boxed(kind)
        folder, queries = cache_folder("benchmarks") / "neural" / f"boxes-{kind}", np.arange(0, len(images), 3)
        if not (folder / "store").exists():
            folder.mkdir(parents=True, exist_ok=True)
            files = {f"{at:03}.jpg": saved(image, "JPEG", quality=90) for at, image in enumerate(images)}
            build(archive(folder / "images.tar", files), folder / "store", profile="neural")
        collection, row = rm.open(folder / "store", threads=1), [kind]
        keys = collection.keys()
        for weight in (1, None):
            answers = (collection.similar(keys[at], len(keys), box=edges[at], colour_weight=weight) for at in queries)
            found = [{hit.key: hit.distance for hit in hits} for hits in answers]
            distances = np.array([[hits.get(key, 0) for key in keys] for hits in found])
            row.append(f"{average_precisions(distances, labels, queries).mean():.3f}")
        rows.append(row)
    print_table(["mAP of a box", "regions alone", "neural"], rows)


ROWS = {row.__name__: row for row in (ranking, speed, boxes, large)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", default=ROWS, help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--first", nargs="+", default=[], metavar="SET=COUNT", help="use only a set's first images")
    parser.add_argument("--size", type=int, default=0, help="the side of the network's picture")
    parser.add_argument("--without-plain", nargs="+", default=[], metavar="SET", help="skip the plain network there")
    parser.add_argument("--sets", nargs="+", default=["fashion", "tiny"], help="those in the large store")
    parser.add_argument("--rebuild", action="store_true", help="build the large store and its prefilter again")
    options = parser.parse_args()
    options.first = {name: int(count) for name, _, count in (text.partition("=") for text in options.first)}
    for name in options.rows:
        ROWS[name](options)


if __name__ == "__main__":
    main()
