"""Writing a shard, and finding those that were finished."""

import json
import os
import re
import secrets
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from regionmatch.index.errors import DamageError
from regionmatch.index.match import Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.store.backends import Files
from regionmatch.index.store.checksums import checksum, damage, seal, unseal
from regionmatch.index.store.gather import row_checks
from regionmatch.index.store.manifest import FORMAT, ShardEntry
from regionmatch.index.store.rows import Rows
from regionmatch.index.store.shard import RECORD, TEXT, layout


def unique_name(run: str) -> str:
    """A name that tells which run made a file, and that no retry of its task can collide with."""
    return f"{run}_{secrets.token_hex(6)}"


def maker(name: str) -> str | None:
    """The run in a `unique_name`, which may have an extension. None for a name that someone else gave."""
    return made[1] if (made := re.fullmatch(r"(\d{8}T\d+-\w+-[a-z]+)_[0-9a-f]{12}(\.\w+)?", name)) else None


def _texts(texts: list[str], skip: int = 0) -> np.ndarray:
    return np.frombuffer("".join([f"{text[skip:]}\0" for text in texts]).encode(*TEXT), np.uint8)


def _checks(signatures: Signatures) -> np.ndarray:
    offsets, regions, _ = signatures
    return row_checks(offsets, regions.view(np.uint8).reshape(-1), regions[0].nbytes)


def _zarr_files(arrays: dict[str, np.ndarray], attributes: dict[str, Any]) -> dict[str, bytes]:
    """The files of a Zarr group that holds each array as one raw chunk."""
    import zarr

    written: dict[str, Any] = {}
    group = zarr.create_group(zarr.storage.MemoryStore(written), zarr_format=3, attributes=attributes)
    for name, array in arrays.items():
        group.create_array(
            name,
            data=array,
            chunks=array.shape,
            compressors=None,
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True, "order": "C"},
        )
    contents = {name: buffer.to_bytes() for name, buffer in written.items()}
    # With its arrays' metadata inline, Zarr does not list the folder, where it would warn of the shard's record.
    members = {name: json.loads(contents[f"{name}/zarr.json"]) for name in arrays}
    inline = {"consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": members}}
    return contents | {"zarr.json": json.dumps(json.loads(contents["zarr.json"]) | inline).encode()}


def write_shard(files: Files, run: str, profile: Profile, rows: Rows) -> ShardEntry:
    """Write one or more images as a new shard. Its record goes last, once the rest is safe."""
    keys = rows.entries.keys
    rows = rows.take(np.array(sorted(range(len(keys)), key=keys.__getitem__)))
    entries = rows.entries
    prefix = os.path.commonprefix([entries.keys[0], entries.keys[-1]])  # noqa: RUF071 - any shared text saves room
    numbers = {source: number for number, source in enumerate(sorted(set(rows.sources)))}
    columns = {
        "regions": rows.signatures.regions,
        "offsets": rows.signatures.offsets,
        "checks": _checks(rows.signatures),
        "keys": _texts(entries.keys, len(prefix)),
        "ids": _texts(entries.ids),
        "sources": [numbers[source] for source in rows.sources],
        "files": np.column_stack([entries.sizes, entries.stamps, entries.positions]),
        "hashes": rows.hashes,
        "thumbnails": rows.thumbnails,
        "moments": rows.moments,
    }
    contents = _zarr_files(
        {name: np.ascontiguousarray(columns[name], dtype) for name, (dtype, _) in layout(profile).items()},
        {"prefix": prefix, "sources": list(numbers), "columns": ["weight", "area", *profile.columns]},
    )
    sums = {name: [len(data), checksum(data)] for name, data in sorted(contents.items())}
    entry = ShardEntry(unique_name(run), len(keys), prefix, list(numbers), sums)
    files.write({f"{entry.folder}/{name}": data for name, data in contents.items()})
    record = seal({"format": FORMAT, "profile": profile.record(), "shard": vars(entry)})
    files.write({f"{entry.folder}/{RECORD}": record})
    return entry


def read_finished(files: Files, name: str) -> tuple[dict[str, Any], ShardEntry]:
    """The profile and the entry in a shard's record. An unfinished shard is a `DamageError`."""
    path = f"shards/{name}/{RECORD}"
    record = unseal(path, files.read(path))
    if record["format"] != FORMAT or record["shard"]["name"] != name:
        raise damage(path, "is that of another shard")
    return record["profile"], ShardEntry(**record["shard"])


def finished_shards(files: Files, but: Container[str] = ()) -> Iterator[tuple[dict[str, Any], ShardEntry]]:
    """What `read_finished` gives for each finished shard in a store, the newest first."""
    for name in sorted(files.names("shards"), reverse=True):
        if name not in but and maker(name):
            with suppress(DamageError):
                yield read_finished(files, name)
