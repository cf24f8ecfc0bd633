"""Which attributes a store has, and what their columns and arrays are called. Nothing here reads a shard."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from regionmatch.index.io import Kind, common_dtype, kind_of, plain_header
from regionmatch.index.store.manifest import ShardEntry

ATTRIBUTE = "attribute:"
"""Before an attribute's name, this names its column."""
ARRAY = "attribute_"
"""How the name of an attribute's array begins."""

BUILT_IN = {
    "width": np.dtype("<i8"),
    "height": np.dtype("<i8"),
    "bytes": np.dtype("<i8"),
    "modified": np.dtype("<M8[s]"),
    "taken": np.dtype("<M8[s]"),
}


def attribute_arrays(columns: Iterable[str]) -> dict[str, str]:
    """The array of each attribute among a shard's columns.

    An attribute may have any name. Its array's name is safe in a path, also on a disk that ignores case.
    """
    arrays: dict[str, str] = {}
    taken = set()
    for name in sorted(column.removeprefix(ATTRIBUTE) for column in columns if column.startswith(ATTRIBUTE)):
        array = ARRAY + re.sub(r"\W+", "_", name, flags=re.ASCII)[:48]
        while array.lower() in taken:
            array += f"_{len(arrays)}"
        taken.add(array.lower())
        arrays[name] = array
    return arrays


def array_names(columns: Iterable[str]) -> dict[str, str]:
    """The array of each of a shard's columns."""
    names = {column: column for column in columns}
    return names | {ATTRIBUTE + name: array for name, array in attribute_arrays(names).items()}


def attribute_dtypes(shards: Iterable[ShardEntry]) -> dict[str, np.dtype]:
    """The attributes that tables and uploads gave to some shards, each with the dtype that holds all its values."""
    found = defaultdict(set)
    for shard in shards:
        for column, (dtype, *_) in shard.columns.items():
            if column.startswith(ATTRIBUTE):
                found[column].add(dtype)
    return {column.removeprefix(ATTRIBUTE): common_dtype(map(np.dtype, dtypes)) for column, dtypes in found.items()}


def free_name(name: str, taken: Iterable[str]) -> str:
    """One of our own names, with `image_` in front if a user's attribute has it in any spelling, such as `Width`."""
    plain = set(map(plain_header, taken))
    while plain_header(name) in plain:
        name = f"image_{name}"
    return name


def respelt(names: Collection[str], known: Collection[str]) -> list[str]:
    """Each name as `known` spells it, so that `Gender` and `gender` are one attribute.

    Case, spaces and punctuation count only where they tell two of the names, or two of the known ones, apart.
    """
    uses = Counter(map(plain_header, names)) | Counter(map(plain_header, known))
    spellings = {plain: name for name in known if uses[plain := plain_header(name)] == 1}
    return [spellings.get(plain_header(name), name) for name in names]


def attribute_kinds(shards: Iterable[ShardEntry]) -> dict[str, Kind]:
    """Every attribute of some shards with its kind, the built-in ones last."""
    own = attribute_dtypes(shards)
    return {
        name: kind_of(it) for name, it in (own | {free_name(name, own): it for name, it in BUILT_IN.items()}).items()
    }
