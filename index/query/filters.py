"""Which images a search may give: those that lie `within` some places, and those that meet `where`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from regionmatch.index.errors import Keyword, UnknownKeyError, UsageError
from regionmatch.index.io import is_web
from regionmatch.index.query.attribute_filters import conditions_of, meeting
from regionmatch.index.query.folders import folders_named
from regionmatch.index.query.options import FilterOptions
from regionmatch.index.redaction import without_secrets
from regionmatch.index.sources import Verbatim, locate, normalise
from regionmatch.index.store import Selection, Snapshot

_LAST = chr(0x10FFFF)
_NAMES_PER_TABLE = 32  # For more names than this, a table of every id is quicker than a scan for each.


def _places(snapshot: Snapshot, name: str) -> Iterator[list[str]]:
    """What a path may mean, the likeliest first: itself, or if it is relative, a place in or beside each source."""
    yield [without_secrets(name) if is_web(name) else normalise(name, snapshot.roots)]
    if not (os.path.isabs(name) or "://" in name):
        sources, tail = snapshot.manifest.sources, os.path.normpath(name)
        if tail != "." and not tail.startswith(".."):
            yield [f"{folder}/{tail}" for source in sources for folder in (source, os.path.dirname(source))]


def _exact(snapshot: Snapshot, names: set[str]) -> dict[int, str]:
    """The rows that have one of some names for a key or id, each with that name."""
    found = {}
    if len(names) <= max(_NAMES_PER_TABLE, snapshot.images // 1000):
        with suppress(UsageError):  # Several images share an id, and the tables give them all.
            for name in names:
                with suppress(UnknownKeyError):
                    found[snapshot.find(name)] = name
            return found
    for column in ("keys", "ids"):
        if names := names - {"", *found.values()}:
            texts = snapshot.texts(column)
            found |= {row: text for row, text in enumerate(texts) if text in names and snapshot.live[row]}
    return found


def _below(snapshot: Snapshot, name: str, partial: bool) -> np.ndarray:
    """The rows at or below a place.

    Failing those, with `partial`, the rows in any folder of that name, or else those whose keys start that way.
    """
    groups = list(_places(snapshot, name))
    for places in groups:
        if len(rows := np.concatenate([np.arange(0), *map(snapshot.under, places)])):
            return rows
    if partial and (named := folders_named(snapshot, name)):
        return np.concatenate([snapshot.under(folder) for folder in named])
    place = locate(groups[0][0], snapshot.roots)
    if partial and not name.endswith("/") and (isinstance(name, Verbatim) or not os.path.isdir(place)):
        for places in groups:
            if len(rows := np.concatenate([np.arange(0), *(snapshot.between(at, at + _LAST) for at in places)])):
                return rows
    return np.arange(0)


def rows_within(snapshot: Snapshot, within: Any) -> np.ndarray | None:
    """The rows that `within` allows, in order. None stands for all.

    In a list, a name that the store lacks is passed over, since users' catalogues also hold files that were never
    indexed. A list of nothing but such names is a mistake.
    """
    if within is None:
        return None
    one = isinstance(within, str | os.PathLike)
    if isinstance(within, bytes) or not (one or isinstance(within, Iterable)):
        raise UsageError(Keyword("within"), f" takes a folder, a prefix, or a list of keys or ids, not {within!r}")
    names = [os.fspath(within)] if one else [str(getattr(name, "key", name)) for name in within]
    found = _exact(snapshot, set(names))
    places = (_below(snapshot, name, partial=one) for name in set(names) - set(found.values()) if name or one)
    rows = np.sort(np.concatenate([np.fromiter(found, np.int64), *places]), kind="stable")
    rows = rows[np.diff(rows, prepend=-1) > 0]  # `np.unique` hashes, which takes longer than the search.
    if names and not one and not len(rows):
        raise UnknownKeyError(f"the store has none of the keys, ids or folders in within, such as {names[0]!r}")
    return rows


def selection_of(snapshot: Snapshot, options: FilterOptions) -> Selection | None:
    """The images that some options allow, or None for all."""
    conditions, rows = conditions_of(snapshot, options.get("where")), rows_within(snapshot, options.get("within"))
    selection = meeting(snapshot, conditions) if conditions else None
    if rows is not None:
        selection = Selection(rows if selection is None else np.intersect1d(rows, selection.rows, assume_unique=True))
    return None if selection is None or len(selection.rows) == snapshot.images else selection


def rows_allowed(snapshot: Snapshot, options: FilterOptions) -> np.ndarray:
    """The rows that some options allow, ascending."""
    return (selection_of(snapshot, options) or snapshot).rows
