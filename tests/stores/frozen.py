"""Copies of the frozen stores, and checks of what they hold. Only the public API and the documented layout are used."""

import base64
import functools
import json
import os
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import zarr
import zarr.buffer

import regionmatch as rm
from tests.support.minio import shared_client

ANYWHERE = ("disk", "s3")
QUIET = {"workers": 1, "progress": False}
PROFILES = {"default", "partition", "mixture", "slic", "moments"}
FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("format-*/*/expected.json"))
FULL = [folder for folder in FOLDERS if folder.name == "full"]
PLAIN = [folder for folder in FOLDERS if folder.name in PROFILES]  # Each profile with its default parameters.
IMAGE_COLUMNS = ("moments", "hashes", "thumbnails")  # Arrays with one row an image, which depend only on its file.

_fetched = {}  # Objects' bytes by ETag, which is a hash of them.


def each(folders, places=("disk",)):
    """Run a test once for each of some frozen stores, in each place."""
    cases = [pytest.param(it, place, id=f"{it.parent.name}/{it.name}-{place}") for it in folders for place in places]
    return lambda test: pytest.mark.parametrize(("folder", "place"), cases)(pytest.mark.usefixtures("place")(test))


@functools.cache
def packed_files(archive):
    """{name: (bytes, modification time)} for the files in a .tar.gz."""
    with tarfile.open(archive) as packed:
        return {member.name: (packed.extractfile(member).read(), member.mtime) for member in packed}


def unpack(archive, folder):
    for name, (data, time) in packed_files(archive).items():
        write_file(folder, name, data)
        os.utime(folder / name, (time, time))
    return folder


def _bucket_and_prefix(url):
    return url.removeprefix("s3://").split("/", 1)


def upload(archive, url):
    """Unpack an archive below an s3:// URL. MinIO does that itself, in one request."""
    bucket, prefix = _bucket_and_prefix(url)
    extract = {"snowball-auto-extract": "true", "minio-snowball-prefix": prefix}
    shared_client(os.environ["AWS_ENDPOINT_URL"]).put_object(
        Bucket=bucket, Key=archive.name, Body=archive.read_bytes(), Metadata=extract
    )
    return url


def write_file(store, name, data):
    """Write a file below a Path or an s3:// URL."""
    if isinstance(store, Path):
        (store / name).parent.mkdir(parents=True, exist_ok=True)
        (store / name).write_bytes(data)
    else:
        bucket, prefix = _bucket_and_prefix(store)
        shared_client(os.environ["AWS_ENDPOINT_URL"]).put_object(Bucket=bucket, Key=f"{prefix}/{name}", Body=data)


def read_files(store):
    """{name: bytes} for every file below a Path or an s3:// URL."""
    if isinstance(store, Path):
        return {str(path.relative_to(store)): path.read_bytes() for path in store.rglob("*") if path.is_file()}
    s3, (bucket, prefix) = shared_client(os.environ["AWS_ENDPOINT_URL"]), _bucket_and_prefix(store)
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{prefix}/")
    files = {}
    for key, tag in pages.search("Contents[].[Key, ETag]"):
        if tag not in _fetched:
            _fetched[tag] = s3.get_object(Bucket=bucket, Key=key)["Body"].read()
        files[key.removeprefix(f"{prefix}/")] = _fetched[tag]
    return files


def newest_manifest(files):
    return json.loads(files[max(name for name in files if name.startswith("manifests/"))])


def _shard_rows(files, shard):
    """{key: {column: value}} for the rows of one shard that are not removed."""
    folder = f"shards/{shard['name']}"
    held = {name: zarr.buffer.cpu.Buffer.from_bytes(data) for name, data in files.items() if name.startswith(folder)}
    group = zarr.open_group(zarr.storage.MemoryStore(held), path=folder, mode="r")
    arrays = {name: group[name][:] for name in ("keys", "offsets", "regions", *IMAGE_COLUMNS)}
    keys = [group.attrs["prefix"] + os.fsdecode(rest) for rest in arrays["keys"].tobytes().split(b"\0")[:-1]]
    arrays["regions"] = np.split(arrays["regions"], arrays["offsets"][1:-1])
    removed = np.zeros(len(keys))
    if shard["removed"]:
        removed = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(shard["removed"])), np.uint8))
    return {
        key: {name: arrays[name][row].tolist() for name in ("regions", *IMAGE_COLUMNS)}
        for row, key in enumerate(keys)
        if not removed[row]
    }


def stored_rows(files, root):
    """{key relative to `root`: {column: value}} for each image of the newest version, as Zarr reads it."""
    shards = [_shard_rows(files, shard) for shard in newest_manifest(files)["shards"]]
    return {key.removeprefix(f"{root}/"): row for rows in shards for key, row in rows.items()}


class Frozen:
    """What a frozen store is expected to hold. A test changes these fields to match what it asks a job to change.

    Keys and sources are relative to `root`.
    """

    def __init__(self, folder):
        facts = json.loads((folder / "expected.json").read_bytes())
        self.archive = folder / "store.tar.gz"
        self.files = {name: data for name, (data, _) in packed_files(self.archive).items()}
        self.root, self.version, self.prefilter = facts["root"], facts["version"], facts["prefilter"]
        self.profile, self.parameters = facts["profile"], facts["parameters"]
        self.sources, self.ids, self.failures = facts["sources"], facts["ids"], facts["failures"]
        self.searches = facts["searches"]
        self.rows = stored_rows(self.files, self.root)
        with np.load(folder / "signatures.npz") as saved:
            regions = np.split(saved["regions"], saved["offsets"][1:-1])
            self.signatures = {
                key: {"regions": values.tolist(), "moments": moments.tolist()}
                for key, values, moments in zip(saved["keys"].tolist(), regions, saved["moments"], strict=True)
            }

    def key(self, name):
        return f"{self.root}/{name}"

    def name(self, key):
        assert key.startswith(f"{self.root}/")
        return key.removeprefix(f"{self.root}/")

    def remove(self, names):
        """Expect some images to be gone. The other hits of each search still come first."""
        gone = set(names)
        assert gone
        for name in gone:
            del self.rows[name], self.signatures[name]
            self.ids.pop(name, None)
        self.searches = [
            search | {"hits": [hit for hit in search["hits"] if hit[0] not in gone]}
            for search in self.searches
            if search.get("key") not in gone
        ]

    def index(self, store, images, **options):
        """Index the store's sources again, reading them from the folder `images`."""
        root = None if self.root == str(images) else f"{self.root}={images}"
        report = rm.build([self.key(source) for source in self.sources], store, root=root, **QUIET, **options)
        # A run may try a failed file again, and word its reason differently.
        self.failures |= {self.name(key): reason for key, reason in report.failed if self.name(key) in self.failures}
        return report

    def check(self, store, images):
        """Assert that the store holds what is expected, and no more. Query files are read from `images`."""
        status = rm.status(store)
        assert status.profile == self.profile
        assert status.parameters.items() >= self.parameters.items()
        assert [self.name(source) for source in status.sources] == self.sources
        assert {self.name(failure["key"]): failure["reason"] for failure in status.failed} == self.failures
        assert bool(status.prefilter) == bool(self.prefilter)

        files = read_files(store)
        assert stored_rows(files, self.root) == self.rows
        records = {name: data for name, data in self.files.items() if name.startswith("runs/")}
        assert {name: files.get(name) for name in records} == records

        with rm.open(store, threads=1) as collection:
            self._check_images(collection, images)
            for search in self.searches:
                self._check_search(collection, images, search)

    def _check_images(self, collection, images):
        assert [self.name(key) for key in collection.keys()] == sorted(self.signatures)  # noqa: SIM118
        for name, signature in self.signatures.items():
            assert collection.signature(self.key(name)).regions.tolist() == signature["regions"], name
        everything = collection.search(images / "queries/scene.png", k=len(collection), exhaustive=True)
        assert {self.name(hit.key): hit.id for hit in everything if hit.id is not None} == self.ids
        for name, given in self.ids.items():
            assert collection.signature(given) == collection.signature(self.key(name))

    def _check_search(self, collection, images, search):
        if "key" in search:
            hits = collection.similar(self.key(search["key"]), **search["options"])
        else:
            hits = collection.search(images / search["image"], **search["options"])
        assert len(hits) == search["options"]["k"], search
        expected = [[name, pytest.approx(distance, rel=1e-6, abs=1e-7)] for name, distance in search["hits"]]
        assert [[self.name(hit.key), hit.distance] for hit in hits[: len(expected)]] == expected, search
