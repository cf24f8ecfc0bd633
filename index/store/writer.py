"""Writing a shard, and finding those that were finished."""

import json
import os
import re
import secrets
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from regionmatch.index.errors import DamageError
from regionmatch.index.profiles import Profile
from regionmatch.index.store.arrays import column_types, shard_arrays
from regionmatch.index.store.backends import Files
from regionmatch.index.store.checksums import checksum, damage, seal, unseal
from regionmatch.index.store.manifest import FORMAT, NewerFormatError, ShardEntry, require_format
from regionmatch.index.store.rows import Rows
from regionmatch.index.store.schema import attribute_arrays
from regionmatch.index.store.shard import FINISHED

_compact = json.JSONEncoder(separators=(",", ":")).encode


def unique_name(run: str) -> str:
    """A new name for a file. It includes the run, and a random part so that a retried task gets another name."""
    return f"{run}_{secrets.token_hex(6)}"


def maker(name: str) -> str | None:
    """The run that made a `unique_name`, with or without an extension. None for any other name."""
    return made[1] if (made := re.fullmatch(r"(\d{8}T\d+-\w+-[a-z]+)_[0-9a-f]{12}(\.\w+)?", name)) else None


@lru_cache(maxsize=256)
def _array_metadata(dtype: str, dimensions: int) -> dict[str, Any]:
    """Zarr's own metadata for a raw array. Asking it for each array takes longer than the rest of a small shard."""
    import zarr

    written: dict[str, Any] = {}
    dated = np.dtype(dtype).kind == "M"  # Zarr's core has no dates. xarray reads these as dates by their units.
    units = "days" if dtype == "<M8[D]" else "seconds"
    zarr.create_array(
        zarr.storage.MemoryStore(written),
        shape=(1,) * dimensions,
        dtype="<i8" if dated else dtype,
        zarr_format=3,
        compressors=None,
        attributes={"units": f"{units} since 1970-01-01"} if dated else {},
        chunk_key_encoding={"name": "default", "separator": "."},
    )
    return json.loads(written["zarr.json"].to_bytes())


def _zarr_files(arrays: dict[str, tuple[np.ndarray, list[str]]], attributes: dict[str, Any]) -> dict[str, bytes]:
    """The files of a Zarr group that holds each array as one raw chunk. Each array comes with its dimensions' names."""
    contents, members = {}, {}
    for name, (array, dimensions) in arrays.items():
        grid = {"name": "regular", "configuration": {"chunk_shape": array.shape}}
        own = {"shape": array.shape, "chunk_grid": grid, "dimension_names": dimensions}
        members[name] = _array_metadata(array.dtype.str, array.ndim) | own
        contents[f"{name}/c{'.0' * array.ndim}"] = array.tobytes()
        contents[f"{name}/zarr.json"] = _compact(members[name]).encode()
    # With its arrays' metadata inline, Zarr does not list the folder, where it would warn of `finished.json`.
    inline = {"kind": "inline", "must_understand": False, "metadata": members}
    group = {"attributes": attributes, "zarr_format": 3, "node_type": "group", "consolidated_metadata": inline}
    return contents | {"zarr.json": _compact(group).encode()}


def shard_files(name: str, profile: Profile, rows: Rows) -> tuple[ShardEntry, dict[str, bytes]]:
    """The entry and the files of a shard of one or more images."""
    keys = rows.columns["keys"].tolist()
    rows = rows.take(np.array(sorted(range(len(keys)), key=keys.__getitem__)))
    prefix = os.path.commonprefix(keys)  # noqa: RUF071 - any shared text saves room
    sources = sorted(set(rows.columns["sources"].tolist()))
    arrays, types = shard_arrays(rows, prefix, sources), column_types(rows)
    attributes = {"prefix": prefix, "sources": sources, "columns": ["weight", "area", *profile.columns]}
    contents = _zarr_files(arrays, attributes | {"attributes": attribute_arrays(types)})
    sums = {file: [len(data), checksum(data)] for file, data in sorted(contents.items())}
    return ShardEntry(name, len(keys), prefix, sources, sums, columns=types), contents


def write_shard(files: Files, run: str, profile: Profile, rows: Rows) -> ShardEntry:
    """Write one or more images as a new shard. `finished.json` is written last, once the rest is safe."""
    entry, contents = shard_files(unique_name(run), profile, rows)
    files.write({f"{entry.folder}/{name}": data for name, data in contents.items()})
    finished = seal({"format": FORMAT, "profile": profile.record(), "shard": vars(entry)})
    files.write({f"{entry.folder}/{FINISHED}": finished})
    return entry


def read_finished(files: Files, name: str) -> tuple[dict[str, Any], ShardEntry]:
    """The profile and the entry in a shard's `finished.json`. Raises `DamageError` if the shard is unfinished."""
    path = f"shards/{name}/{FINISHED}"
    finished = unseal(path, files.read(path))
    require_format(finished["format"])
    if finished["shard"]["name"] != name:
        raise damage(path, "is that of another shard")
    return finished["profile"], ShardEntry(**finished["shard"])


def finished_shards(files: Files, but: Container[str] = ()) -> Iterator[tuple[dict[str, Any], ShardEntry]]:
    """The profile and the entry of each finished shard that is not in `but`, the newest first."""
    for name in sorted(files.names("shards"), reverse=True):
        if name not in but and maker(name):
            with suppress(DamageError, NewerFormatError):  # A newer release may have been killed as it migrated.
                yield read_finished(files, name)
