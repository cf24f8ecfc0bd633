"""Freeze a release: write small stores, with their signatures and hits, for every later release to be tested on.

Run it from the repository's root, with the interpreter in which the release is installed:

    RELEASE/.venv/bin/python -m tests.stores.freeze

It adds `tests/stores/format-N/` for the release's format. It never replaces a folder that exists.

    images.tar.gz          the sources and the queries, as they were under `ROOT` after the last run
    NAME/store.tar.gz      a store
    NAME/signatures.npz    `keys`, `offsets`, `regions` and `moments`, from `rm.segment` on each image
    NAME/expected.json     the store's profile, sources, ids and failures, and some searches with their hits
"""

import argparse
import contextlib
import gzip
import io
import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import regionmatch as rm
from tests.stores.drawing import gallery, saved, scene, tile, with_alpha

ROOT = Path("/tmp/regionmatch-frozen")  # Keys are absolute paths, so the images are indexed at a neutral one.
TIME = 1_700_000_000  # The modification time of every packed file, in seconds.
QUIET = {"workers": 1, "progress": False}

# Each small store's profile and parameters.
VARIANTS = {
    "default": ("default", {}),
    "default-size-48": ("default", {"size": 48}),
    "partition": ("partition", {}),
    "partition-rgb": ("partition", {"space": "rgb", "neighbours": 8, "sigma": 0.8, "scale": 200}),
    "partition-hsv": ("partition", {"space": "hsv", "size": 64, "smallest": 60, "ridge": 0.5}),
    "mixture": ("mixture", {}),
    "mixture-hsv": ("mixture", {"space": "hsv", "size": 48, "k_min": 2, "k_max": 5, "seed": 7, "tolerance": 0.001}),
    "slic": ("slic", {}),
    "slic-rgb": ("slic", {"space": "rgb", "segments": 12, "compactness": 8, "sigma": 1}),
    "moments": ("moments", {}),
    "moments-rgb": ("moments", {"space": "rgb", "size": 32}),
    "moments-lab": ("moments", {"space": "lab"}),
}

# Each profile's distances besides its default one.
GAUSSIAN = ["euclidean", "mahalanobis", "frobenius", "bhattacharyya", "kl", "jensen-shannon"]
DISTANCES = dict.fromkeys(["partition", "mixture", "slic"], GAUSSIAN)
DISTANCES |= {"default": [], "moments": ["chi-square", "wmv", "cosine", "minkowski:3", "minkowski:1.5"]}


def put(folder, files, time=TIME):
    """Write {name: bytes} below `ROOT / folder`."""
    for name, data in files.items():
        path = ROOT / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (time, time))


def tar(files):
    """The bytes of an archive of {name: (bytes, modification time)}. It names no owner."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, (data, time) in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), time
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def pack(folder, target):
    """Times are kept, as `index` compares them. Later ones become a day after `TIME`, so no lease is still held."""
    paths = [path for path in folder.rglob("*") if path.is_file()]
    files = {
        str(path.relative_to(folder)): (path.read_bytes(), min(int(path.stat().st_mtime), TIME + 86400))
        for path in paths
    }
    target.write_bytes(gzip.compress(tar(files), mtime=0))


def tiles(pattern, seeds):
    return {pattern.format(seed): saved(tile(seed)) for seed in seeds}


def build_full(store):
    """Build a store with every feature of the format, in several runs. Return its ids, by key."""
    put("photos", tiles("2023/{:03}.png", range(300)) | tiles("2024/{:03}.png", range(300, 560)))
    put("photos", tiles("odd names/été, 東京 #{}%.png", [560]) | tiles("copy-of-{:03}.png", [7]))
    clear = saved(with_alpha(tile(0), lambda y, _: 0 * y))
    put("photos/bad", {"empty.jpg": b"", "cut.png": saved(scene(30, 40, 30, 3))[:120], "clear.png": clear})
    put("photos", {"notes.txt": b"Not an image.\n"})
    members = tiles("members/{}.png", range(600, 630)) | {"members/text.png": b"Not an image.\n"}
    put(".", {"archive.tar": tar({name: (data, TIME) for name, data in members.items()})})
    put("products", tiles("{}.png", range(700, 712)))

    # The list also names images of the other sources, an image with no id, and a file that is missing.
    ids = {f"products/{seed}.png": f"SKU-{seed}" for seed in range(700, 710)} | {"products/710.png": "chaise-é-椅"}
    ids |= {"photos/2023/005.png": "in-folder", "archive.tar/members/605.png": "in-archive"}
    rows = ["url,id", *map(",".join, ids.items()), "products/711.png,", "products/missing.png,SKU-missing", ""]
    put(".", {"catalogue.csv": "\n".join(rows).encode()})

    sources = [ROOT / name for name in ("photos", "archive.tar", "catalogue.csv")]
    rm.build(sources, store, **QUIET)
    for seed in range(20, 560, 45):
        next(ROOT.glob(f"photos/*/{seed:03}.png")).unlink()
    (ROOT / "photos/2023/001.png").rename(ROOT / "photos/2024/moved.png")
    put("photos", tiles("2025/{}.png", range(800, 820)) | {"2023/002.png": saved(tile(900))}, TIME + 60)
    rm.build(sources, store, **QUIET)
    with contextlib.suppress(rm.SourceError):  # This leaves the record of a failed run.
        rm.build(ROOT / "absent", store, **QUIET)
    rm.verify(store, **QUIET)
    return {str(ROOT / name): given for name, given in ids.items()}


def searches(collection, queries, ways, k):
    """Each query, as ("key" or "image", its path below `ROOT`), with its hits under each set of options."""
    for options in ways:
        for kind, name in queries:
            ask = collection.similar if kind == "key" else collection.search
            hits = ask(str(ROOT / name), k=k, **options)
            found = [[str(Path(hit.key).relative_to(ROOT)), hit.distance] for hit in hits]
            yield {kind: name, "options": {"k": k} | options, "hits": found}


def save_signatures(keys, status, target):
    signatures = [rm.segment(key, profile=status.profile, set=status.parameters).signature for key in keys]
    np.savez_compressed(
        target,
        keys=[str(Path(key).relative_to(ROOT)) for key in keys],
        offsets=np.cumsum([0, *map(len, signatures)]),
        regions=np.concatenate([signature.regions for signature in signatures]),
        moments=[signature.moments for signature in signatures],
    )


def freeze(store, folder, queries, k, ids):
    """Write a store's three files to `folder`. Paths in them are relative to `ROOT`."""
    folder.mkdir()
    status = rm.status(store)
    ways = [{}, {"exhaustive": True}, {"weights": "area"}, {"weights": "uniform"}]
    ways += [{"distance": name} for name in DISTANCES[status.profile]]
    ways += [{"prefilter": True}] if status.prefilter else []
    with rm.open(store) as collection:
        save_signatures(collection.keys(), status, folder / "signatures.npz")
        lines = ",\n".join(json.dumps(search) for search in searches(collection, queries, ways, k))
    facts = {
        "release": rm.__version__,
        "root": str(ROOT),
        "profile": status.profile,
        "parameters": status.parameters,
        "version": status.version,
        "prefilter": status.prefilter,
        "sources": [str(Path(source).relative_to(ROOT)) for source in status.sources],
        "ids": {str(Path(key).relative_to(ROOT)): given for key, given in ids.items()},
        "failures": {str(Path(failure["key"]).relative_to(ROOT)): failure["reason"] for failure in status.failed},
    }
    head = json.dumps(facts, indent=1).removesuffix("\n}")
    (folder / "expected.json").write_text(f'{head},\n "searches": [\n{lines}\n]}}\n')  # One search to a line.
    pack(store, folder / "store.tar.gz")


def freeze_all(stores, out):
    """Build the stores under `stores`, and freeze them under `out`. Return their format."""
    put("gallery", gallery())
    put("queries", {"scene.png": saved(scene(40, 140, 105, 7))} | tiles("tile-{}.png", [1000, 1001]))
    queries = [("key", "gallery/scene-0.png"), ("key", "gallery/cut-out.png")]
    queries += [("image", "gallery/scene-6.png"), ("image", "queries/scene.png")]
    for name, (profile, parameters) in VARIANTS.items():
        rm.build(ROOT / "gallery", stores / name, profile=profile, set=parameters, **QUIET)
        freeze(stores / name, out / name, queries, 5, {})

    ids = build_full(stores / "full")
    keys = ["photos/2023/007.png", "photos/2023/002.png", "archive.tar/members/605.png", "products/703.png"]
    images = ["photos/2025/810.png", "archive.tar/members/611.png", "queries/tile-1000.png", "queries/tile-1001.png"]
    queries = [("key", key) for key in keys] + [("image", image) for image in images]
    freeze(stores / "full", out / "full", queries, 10, ids)
    pack(ROOT, out / "images.tar.gz")
    return rm.status(stores / "full").format


@contextlib.contextmanager
def anonymous():
    """Keep this computer's name and its process namespace out of the runs' records."""
    readlink = os.readlink

    def neutral_link(path, **options):
        return "pid:[0]" if path == "/proc/self/ns/pid" else readlink(path, **options)

    with mock.patch("socket.gethostname", return_value="localhost"), mock.patch("os.readlink", neutral_link):
        yield


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--into", type=Path, default=Path(__file__).parent, help="where to add format-N/")
    into = parser.parse_args().into
    if ROOT.exists():
        parser.error(f"{ROOT} exists; remove it first")
    ROOT.mkdir()
    try:
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as stores, anonymous():
            target = into / f"format-{freeze_all(Path(stores), Path(out))}"
            if target.exists():
                parser.error(f"{target} is frozen already")
            shutil.copytree(out, target)
            target.chmod(0o755)
    finally:
        shutil.rmtree(ROOT)
    print(f"wrote {target} with {Path(rm.__file__).parent}")


if __name__ == "__main__":
    main()
