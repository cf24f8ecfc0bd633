"""Which images a search may give: those in a folder, with a prefix, or with some keys or ids."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from regionmatch.index.errors import UnknownKeyError, UsageError
from regionmatch.index.search.searcher import Searcher
from regionmatch.index.sources.locations import Verbatim, locate, normalise

_LAST = chr(0x10FFFF)
_NAMES_PER_TABLE = 32  # For more names than this, a table of every id is quicker than a scan for each.


def _places(searcher: Searcher, name: str) -> Iterator[list[str]]:
    """What a path may mean, the likeliest first: itself, or if it is relative, a place in or beside each source."""
    yield [normalise(name, searcher.roots)]
    if not (os.path.isabs(name) or "://" in name):
        sources, tail = searcher.snapshot.manifest.sources, os.path.normpath(name)
        if tail != "." and not tail.startswith(".."):
            yield [f"{folder}/{tail}" for source in sources for folder in (source, os.path.dirname(source))]


def _named(searcher: Searcher, name: str, partial: bool) -> np.ndarray:
    """The rows of a key, an id or a folder. Failing those, with `partial`, the rows whose keys start that way."""
    snapshot = searcher.snapshot
    try:
        return np.array([snapshot.find(name, searcher.roots)])
    except UnknownKeyError:
        pass
    groups = list(_places(searcher, name))
    for places in groups:
        if len(rows := np.concatenate([np.arange(0), *map(snapshot.under, places)])):
            return rows
    place = locate(groups[0][0], searcher.roots)
    if partial and not name.endswith("/") and (isinstance(name, Verbatim) or not os.path.isdir(place)):
        for places in groups:
            if len(rows := np.concatenate([np.arange(0), *(snapshot.between(at, at + _LAST) for at in places)])):
                return rows
    return np.arange(0)


def rows_within(searcher: Searcher, within: Any) -> np.ndarray | None:
    """The rows that `within` allows, in order. None stands for all.

    In a list, a name that the store lacks is passed over, since users' catalogues also hold files that were never
    indexed. A list of nothing but such names is a mistake.
    """
    if within is None:
        return None
    if isinstance(within, str | os.PathLike):
        return np.unique(_named(searcher, os.fspath(within), partial=True))
    if isinstance(within, bytes) or not isinstance(within, Iterable):
        raise UsageError(f"within takes a folder, a prefix, or a list of keys or ids, not {within!r}")
    snapshot, names = searcher.snapshot, [str(getattr(name, "key", name)) for name in within]
    found, rest = [np.arange(0)], set(names)
    if len(rest) > max(_NAMES_PER_TABLE, snapshot.images // 1000):
        for texts in (snapshot.keys, snapshot.ids):
            if rest:
                matches = {
                    row: text for row, text in enumerate(texts()) if text in rest and text and snapshot.live[row]
                }
                found.append(np.fromiter(matches, np.int64))
                rest.difference_update(matches.values())
    rows = np.unique(np.concatenate([*found, *(_named(searcher, name, partial=False) for name in rest if name)]))
    if names and not len(rows):
        raise UnknownKeyError(f"the store has none of the keys, ids or folders in within, such as {names[0]!r}")
    return rows
